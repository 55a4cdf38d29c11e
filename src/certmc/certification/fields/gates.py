"""The certificate of a field."""

import itertools
from collections.abc import Iterator

import numpy as np

from certmc.certification import (
    betting,
    hamiltonian,
    identities,
    statistical_level,
    vector_reflections,
)
from certmc.certification.certificate import Certificate, Finding, finding, judge
from certmc.certification.certifier import certify_schedule
from certmc.certification.fields import dynamics, factorisation, gauge_reference, measures
from certmc.certification.fields.references import reference_of
from certmc.certification.statistical_level import briefly, mapping
from certmc.compute.lanes import WIDTH
from certmc.compute.team import Team
from certmc.kernels import counts
from certmc.kernels.base import Chain, Kernel
from certmc.kernels.compose import descendants
from certmc.kernels.fields.hmc import HMC, own_terms
from certmc.kernels.fields.local import FieldOverrelax, FieldSweep
from certmc.kernels.fields.order import Order
from certmc.kernels.schedule import Schedule
from certmc.models.fields.base import FieldModel
from certmc.rng.keys import Purpose, derive_key
from certmc.rng.stream import stream

_LEDGER_VALUES, _PASSES = 1 << 12, 2
_REFLECTION_NUDGE = 2e-6
_SHARED, _REFLECTIONS = identities.CHECKS, vector_reflections.CHECKS

CHECKS = {
    **statistical_level.CHECKS,
    "coverage": statistical_level.CHECKS["coverage"].replace(
        likely_cause="no move refreshes them, or none is accepted. Add a heat_bath kernel, or give "
        "hmc more steps"
    ),
    "local_change": _SHARED["local_change"].replace(
        checks="the change in the action that a trajectory or a cluster sees, against the true one",
        if_unused="no kernel weighs the whole action, or grows clusters",
    ),
    "colouring": _SHARED["colouring"],
    "measurement": _SHARED["measurement"].replace(checks="measured values, against fresh ones"),
    "fast_path": _SHARED["fast_path"].replace(
        checks="numbers in which two runs differ, of which one splits the lattice among threads",
        likely_cause="a proposal takes randomness from elsewhere than the generator it is given",
    ),
    **dynamics.CHECKS,
    "jacobian": _REFLECTIONS["jacobian"].replace(
        checks="| |det| - 1 | of a trajectory or a sweep of reflections, by central differences",
        likely_cause="the map changes volumes, and no test corrects for that",
        if_unused="no kernel is hmc or an overrelaxation",
    ),
    "involution": _REFLECTIONS["involution"].replace(
        threshold=1e-11, likely_cause="the reflection depends on the variable itself"
    ),
    "action_conservation": _REFLECTIONS["energy_conservation"].replace(
        checks="the relative change in the action, in a sweep of reflections",
        likely_cause="a term is missing from what variables are reflected about",
    ),
    **gauge_reference.CHECKS,
    **factorisation.CHECKS,
}


@certify_schedule.register
def certify_field(model: FieldModel, schedule: Schedule, seed: int, threads: int) -> Certificate:
    keys = (derive_key(seed, Purpose.CERTIFICATE, each) for each in itertools.count())
    rng, reference = np.random.default_rng(next(keys) % 2**64), reference_of(model)
    schedule = factorisation.with_inner_kernels(schedule)
    system = model.full_size_system(reference.full_size)
    findings = list(_at_full_size(system, briefly(schedule, 1), keys, rng, threads))
    for kernel in schedule.kernels:
        findings += _geometry(model, kernel, next(keys), rng)
    findings += reference.findings(schedule, keys, rng)
    slab = model.full_size_system(_LEDGER_VALUES // model.site_shape[0])
    shrunk = schedule.shrunk(slab)
    findings.append(statistical_level.addresses(slab, slab.system_name, shrunk, 2, next(keys)))

    evidence, tested = list(reference.conditional_laws(schedule, next(keys))), []
    for small, own, starts, excess in reference.fragments(schedule, rng):
        name, battery = reference_of(small).name, reference_of(small).battery
        drifts, coverage = statistical_level.examine(
            small, name, own, starts, battery, next(keys), excess
        )
        evidence += drifts
        findings.append(coverage)
        tested.append(f"{len(starts):,} exact starts on {name}")
    findings += betting.findings(evidence)
    findings += measures.findings(model, next(keys), rng)
    findings += factorisation.findings(model, schedule, next(keys), rng)
    contracts = tuple(kernel.contract(model) for kernel in schedule.kernels)
    # Exact starts cannot show every orbit of moves that draw nothing continuous.
    partial = all(each.coverage.startswith("none alone") for each in contracts)
    findings.append(finding("coverage", partial, model.system_name, "no kernel draws new values"))

    smaller = ", which is smaller than the lattice" * (system.site_count < model.site_count)
    return Certificate(
        claim=f"no drift and no conserved statistic seen from {' and '.join(tested)} (a "
        f"statistical test: false alarms below {betting.FALSE_ALARMS:g}, and a small bias can "
        f"pass); identities checked on {system.system_name}{smaller}",
        gates=judge(reference.checks | CHECKS, findings),
        contracts=contracts,
    )


def _at_full_size(
    system: FieldModel,
    schedule: Schedule,
    keys: Iterator[int],
    rng: np.random.Generator,
    threads: int,
) -> Iterator[Finding]:
    reference, name, key = reference_of(system), system.system_name, next(keys)
    team, alone, hot = Team.of(2), Team.of(1), system.start("hot", 0, next(keys))
    chains = [Chain(system.new_state(each), stream(key), each) for each in (team, alone)]
    passes = list(map(schedule.shrunk(system).builder(system), chains))
    values = dynamics.warmed(system, hot, next(keys))
    for chain, each in zip(chains, passes, strict=True):
        chain.state.assign(values)
        with (chain.team if threads > 1 else alone).assembled():
            for _ in range(_PASSES):
                each.move.routine()
            measured = chain.state.measure()
        chain.state.raise_faults()
    ends = [chain.state.read() for chain in chains]
    wrong = np.flatnonzero(ends[0] != ends[1])
    yield finding("fast_path", len(wrong), name, f"they differ at {wrong[:5].tolist()}")
    fresh = reference.measurements(ends[-1])
    for observable, value in zip(system.observables.measured, measured, strict=True):
        size = max(abs(fresh[observable]), system.site_count if observable == "action" else 1)
        witness = f"{observable} is measured as {value:.12g}, but is {fresh[observable]:.12g}"
        yield finding("measurement", abs(value - fresh[observable]) / size, name, witness)
    yield from reference.identities(ends[0], rng)

    yield from _colouring(system)
    for kernel, component in zip(schedule.kernels, passes[0].components, strict=True):
        for perceive in filter(None, (move.perceive for move in descendants(component))):
            flipped = values * rng.choice([-1, 1], len(values))
            yield _local_change(system, kernel, -perceive(values, flipped), values, flipped)
        yield from _of_kernel(system, kernel, values, hot, next(keys), rng)


def _colouring(system: FieldModel) -> Iterator[Finding]:
    """Sites are updated at once if they are in one tile, or in different slices of one stage."""
    order, tiles = Order.of(system), system.tiling.places // WIDTH
    slices = np.empty(system.tiling.tiles, int)
    slices[order.items[:, 0]] = np.arange(len(order.bounds) - 1).repeat(np.diff(order.bounds))
    stages = np.searchsorted([end for _, end in order.stages], slices, side="right")
    for axis, wraps in enumerate(system.wraps):
        lines = np.moveaxis(tiles, axis, 0)
        here, there = lines[not wraps :], np.roll(lines, 1, 0)[not wraps :]
        together = (here == there) | (stages[here] == stages[there]) & (
            slices[here] != slices[there]
        )
        yield finding("colouring", together.sum(), system.system_name, f"neighbours on axis {axis}")


def _local_change(
    system: FieldModel, kernel: Kernel, seen: float, old: np.ndarray, new: np.ndarray
) -> Finding:
    before, after = (reference_of(system).weighed(kernel, each) for each in (old, new))
    error = abs(seen - (after - before)) / max(abs(before), abs(after), system.site_count)
    witness = f"{kernel.label()} sees the action change by {seen:.12g}, not {after - before:.12g}"
    return finding("local_change", error, system.system_name, witness)


def _of_kernel(
    system: FieldModel,
    kernel: Kernel,
    values: np.ndarray,
    other: np.ndarray,
    key: int,
    rng: np.random.Generator,
) -> Iterator[Finding]:
    if isinstance(kernel, HMC):
        trajectories = dynamics.Trajectories(system, kernel, key)
        bench, actions = trajectories.bench, []
        terms = kernel.terms(system, bench.chain, counts.new())
        followed = kernel.idealised().terms(system, bench.chain, counts.new())
        for each in (values, other):
            bench.place(each)
            actions.append(terms.action())
        yield _local_change(system, kernel, actions[1] - actions[0], values, other)
        yield from dynamics.force(bench, followed, kernel.label(), values, rng)
        yield trajectories.reversal(values, rng)
    if isinstance(kernel, FieldSweep):
        bench = dynamics.Bench(system, key)
        terms = own_terms(bench.chain, system.theory, [kernel.theory(system)])
        yield from dynamics.force(bench, terms, kernel.label(), values, rng)
    if isinstance(kernel, FieldOverrelax):
        name, twice = system.system_name, mapping(system, kernel.doubled(system), key)(values[None])
        error = float(np.abs(twice - values).max() / max(1.0, np.abs(values).max()))
        yield finding("involution", error, name, f"{kernel.label()} twice moves by {error:.3g}")
        free = reference_of(system).conserved_by_reflections
        once = mapping(free, kernel.builder(free), key)(values[None])[0]
        before, after = map(reference_of(free).action, (values, once))
        witness = f"{kernel.label()} changes the action by {after - before:.3g}"
        error = abs(after - before) / max(abs(before), system.site_count, system.frequency**2)
        yield finding("action_conservation", error, name, witness)


def _geometry(
    model: FieldModel, kernel: Kernel, key: int, rng: np.random.Generator
) -> Iterator[Finding]:
    """The best of a few points is judged, as differences fail where the map is chaotic."""
    if isinstance(kernel, HMC):
        system, points = reference_of(model).smallest(rng, dynamics.POINTS)
        trajectories = dynamics.Trajectories(system, kernel.idealised(), key)
        yield trajectories.order(points, rng)
        determinants = [trajectories.determinant(each, rng) for each in points]
    elif isinstance(kernel, FieldOverrelax):
        free = reference_of(model).conserved_by_reflections
        system, points = reference_of(free).smallest(rng, dynamics.POINTS)
        chart, sweep = reference_of(system), mapping(system, kernel.builder(system), key)
        nudges, determinants = np.full(system.freedom, _REFLECTION_NUDGE), []
        for point, centre in zip(points, sweep(points), strict=True):

            def moved(
                nudge: np.ndarray, at: np.ndarray = point, to: np.ndarray = centre
            ) -> np.ndarray:
                return chart.coordinates(sweep(chart.displaced(at, nudge)[None])[0], to)

            determinants.append(hamiltonian.determinant(moved, nudges))
    else:
        return
    error = float(np.min(np.abs(np.abs(determinants) - 1)))
    witness = f"the determinant of {kernel.label()} is at least {error:.3g} from 1"
    yield finding("jacobian", error, system.system_name, witness)
