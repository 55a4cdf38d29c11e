"""A field's further observables, against their definitions in `exact`."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from certmc.certification.certificate import Finding, finding
from certmc.certification.fields.references import reference_of
from certmc.compute.team import Team
from certmc.exact import correlations, flow, wilson_dirac
from certmc.models.fields.base import FieldModel
from certmc.models.fields.correlators import Propagator, SliceCorrelator
from certmc.models.fields.fermions.pion import Pion
from certmc.models.fields.flow import DEFAULT_STEP, Flow
from certmc.models.fields.loops import PolyakovCorrelator, WilsonLoops
from certmc.models.fields.measures import Measure, fitted

_NUMBERS = 1 << 15  # in the field that is checked


def with_measures(model: FieldModel) -> FieldModel:
    """A small system with the same measures, at a few separations, and with two steps of flow."""
    system = model.full_size_system(_NUMBERS // model.site_shape[0] // model.site_shape[1])
    *space, duration = system.lattice.shape
    keys: dict[str, object] = {
        "distances": fitted(model.distances, min(space)) if space else None,
        "times": fitted(model.times, duration),
    }
    if "flow_times" in model.measure_keys:
        step = getattr(model, "flow_step", None) or DEFAULT_STEP
        keys |= {"flow_times": (2 * step,), "flow_step": step}
    return system.variant(measure=model.measure, **keys)


def findings(model: FieldModel, key: int, rng: np.random.Generator) -> Iterator[Finding]:
    if not model.measure:
        return
    system = with_measures(model)
    state, values = system.new_state(Team.of(1)), system.start("hot", 0, key)
    state.assign(values)
    measured = system.observables.split(state.measure())
    for name, fresh in fresh_measurements(system, values).items():
        witness = f"{name} is measured as {measured[name]:.12g}, but is {fresh:.12g}"
        error = abs(float(measured[name]) - fresh) / max(1.0, abs(fresh))
        yield finding("measurement", error, system.system_name, witness)
    yield from reference_of(system).identities(values, rng)


def fresh_measurements(system: FieldModel, values: np.ndarray) -> dict[str, float]:
    field = system.configuration(values)
    parts = (_fresh(each, field, system.wraps) for each in system.measures)
    found = {name: value for part in parts for name, value in part.items()}
    return {name: found[name] for each in system.measures for name in each.observables.measured}


@functools.singledispatch
def _fresh(measure: Measure, field: np.ndarray, wraps: tuple[bool, ...]) -> dict[str, float]:
    raise NotImplementedError(f"no reference is registered for {type(measure).__name__}")


@_fresh.register
def _(measure: SliceCorrelator, phi: np.ndarray, wraps: tuple[bool, ...]) -> dict[str, float]:
    return {
        f"correlator_{each}": correlations.slice_correlator(phi, wraps[-1], each)
        for each in measure.times
    }


@_fresh.register
def _(measure: Propagator, phi: np.ndarray, wraps: tuple[bool, ...]) -> dict[str, float]:
    return {
        "propagator" + "".join(f"_{step}" for step in each): correlations.propagator(
            phi, wraps, each
        )
        for each in itertools.product(*measure.steps)
    }


@_fresh.register
def _(measure: PolyakovCorrelator, links: np.ndarray, wraps: tuple[bool, ...]) -> dict[str, float]:
    return {
        f"polyakov_correlator_{each}": correlations.polyakov_correlator(links, wraps, each)
        for each in measure.distances
    }


@_fresh.register
def _(measure: WilsonLoops, links: np.ndarray, wraps: tuple[bool, ...]) -> dict[str, float]:
    return {
        f"wilson_{distance}_{time}": correlations.wilson_loop(links, wraps, distance, time)
        for distance, time in itertools.product(measure.distances, measure.times)
    }


@_fresh.register
def _(measure: Flow, links: np.ndarray, wraps: tuple[bool, ...]) -> dict[str, float]:
    found, now, number = {}, 0.0, 0
    for time, steps in zip(measure.times, measure.steps, strict=True):
        for step in steps:
            links, now, number = flow.flow_step(links, step), now + step, number + 1
            clover, plaquette = flow.energies(links)
            found[f"t2e_step_{number}"] = now**2 * clover
        found[f"t2e_{time:.15g}"] = time**2 * clover
        found[f"t2e_plaquette_{time:.15g}"] = time**2 * plaquette
    return found | ({"q": flow.charge(links)} if len(wraps) == 4 else {})


@_fresh.register
def _(measure: Pion, links: np.ndarray, wraps: tuple[bool, ...]) -> dict[str, float]:
    found = wilson_dirac.pion_correlator(links, wraps, measure.kappa)
    return {f"pion_{time}": (found[time] + found[-time]) / 2 for time in range(len(found))}
