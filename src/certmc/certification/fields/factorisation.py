"""The gates of the multilevel estimator."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from certmc.certification.certificate import Check, Finding, finding
from certmc.certification.statistical_level import applied, mapping
from certmc.compute.team import Team
from certmc.exact import gauge, multilevel
from certmc.kernels.base import Chain
from certmc.kernels.fields.multilevel import Multilevel
from certmc.kernels.schedule import Schedule
from certmc.models.fields.base import FieldModel
from certmc.models.fields.gauge import Gauge
from certmc.rng.stream import stream

_SITES, _SAMPLES = 1 << 10, 3
_UNUSED = "no kernel is multilevel"

CHECKS = {
    "factorisation": Check(
        stage="invariance",
        threshold=0,
        checks="links on a slab's boundary that inner updates move, or within it that depend on "
        "another slab",
        likely_cause="the links that are frozen do not part the slabs that are averaged",
        if_unused=_UNUSED,
    ),
    "multilevel_estimate": Check(
        stage="invariance",
        threshold=1e-12,
        checks="the estimates, against products of tensors from the same inner samples",
        likely_cause="a two-link operator is averaged, or multiplied, in the wrong way",
        if_unused=_UNUSED,
    ),
}


def with_inner_kernels(schedule: Schedule) -> Schedule:
    """So that the sweeps within a multilevel kernel meet their own gates too."""
    nested = (each.inner_kernels() for each in schedule.kernels if isinstance(each, Multilevel))
    return replace(schedule, kernels=(*schedule.kernels, *itertools.chain(*nested)))


def findings(
    model: FieldModel, schedule: Schedule, key: int, rng: np.random.Generator
) -> Iterator[Finding]:
    """Space shrinks. The time axis, and so every slab, is the run's own."""
    for kernel in schedule.kernels:
        if isinstance(kernel, Multilevel) and isinstance(model, Gauge):
            *space, duration = model.lattice.shape
            room = 2 * max(1, _SITES // duration)
            thin = model.resized((*space, 2), model.wraps).full_size_system(room)
            system = model.resized((*thin.lattice.shape[:-1], duration), model.wraps)
            small, start = kernel.shrunk(system), system.start("hot", 0, key + 1)
            yield from _independence(system, small, start, key, rng)
            yield from _estimates(system, small.replace(samples=_SAMPLES), start, key)


def _independence(
    system: Gauge, kernel: Multilevel, start: np.ndarray, key: int, rng: np.random.Generator
) -> Iterator[Finding]:
    """With the same random numbers, a slab must end the same whatever its neighbours hold."""
    boundaries, duration = kernel.layout(system).boundaries, system.lattice.shape[-1]
    slabs, build = len(boundaries) - 1, kernel.estimation(system)
    slab_of = np.full((*system.lattice.shape, system.dimension), -1)  # -1 on a boundary
    for slab, (first, last) in enumerate(itertools.pairwise(boundaries)):
        slab_of[..., first:last, -1] = slab_of[..., first + 1 : last, :] = slab

    def outcome(links: np.ndarray) -> np.ndarray:
        return system.configuration(mapping(system, build, key)(system.values_of(links)[None])[0])

    def differences(first: np.ndarray, second: np.ndarray, among: np.ndarray) -> np.ndarray:
        return np.argwhere((first != second).any(axis=(-2, -1)) & among)

    links, name = system.configuration(start), system.system_name
    end, frozen = outcome(links), slab_of < 0
    frozen[..., duration - 1, -1] = False  # on an open axis, it joins nothing
    moved = differences(end, links, frozen)
    witness = f"the link at (site, direction) {moved[:1].tolist()} is on a boundary, and moves"
    yield finding("factorisation", len(moved), name, witness)
    # Any two slabs differ in some binary digit of their numbers.
    for digit, value in itertools.product(range((slabs - 1).bit_length()), (0, 1)):
        changed = (slab_of >= 0) & ((slab_of >> digit) % 2 == value)
        other = links.copy()
        other[changed] = gauge.haar(rng, (changed.sum(),), system.colours)
        moved = differences(outcome(other), end, (slab_of >= 0) & ~changed)
        witness = f"the link at (site, direction) {moved[:1].tolist()} depends on another slab"
        yield finding("factorisation", len(moved), name, witness)


def inner_samples(
    system: Gauge, kernel: Multilevel, start: np.ndarray, key: int
) -> tuple[np.ndarray, dict[str, float]]:
    """The configurations that one estimation goes through, and what it records."""
    team = Team.of(1)
    chain = Chain(system.new_state(team), stream(key), team)
    move, rows = kernel.estimation(system)(chain), [start[None]]
    applied(chain.state, move.routine, rows[0])
    update = mapping(system, kernel.update(system, kernel.free(system)), key)
    for _ in range(kernel.samples):
        rows.append(update(rows[-1]))
    assert move.records is not None
    records = dict(zip(kernel.recorded(system).measured, move.records.tolist(), strict=True))
    return system.configuration(np.concatenate(rows[1:])), records


def _estimates(system: Gauge, kernel: Multilevel, start: np.ndarray, key: int) -> Iterator[Finding]:
    samples, records = inner_samples(system, kernel, start, key)
    boundaries, distances, polyakov, times = kernel.layout(system)
    for distance in distances:
        pair, loops = multilevel.estimates(samples, system.wraps, boundaries, distance, times)
        fresh = {f"wilson_{distance}_{time}": each for time, each in zip(times, loops, strict=True)}
        fresh |= {f"polyakov_correlator_{distance}": pair} if polyakov else {}
        for name, value in fresh.items():
            found = records[f"multilevel_{name}"]
            witness = f"{name} is estimated as {found:.12g}, but is {value:.12g}"
            yield finding("multilevel_estimate", abs(found - value), system.system_name, witness)
