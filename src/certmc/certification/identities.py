"""The gates at production size: what the kernels compute, against full recomputation."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from certmc.certification.certificate import Check, Finding, finding
from certmc.compute.team import Team
from certmc.exact.weights import declared_energies, measurements, members
from certmc.kernels import counts
from certmc.kernels.base import Chain
from certmc.kernels.compose import counters, descendants
from certmc.kernels.schedule import Schedule
from certmc.models.thermal import LatticeModel
from certmc.rng.keys import Purpose, derive_key
from certmc.rng.stream import stream

SITES = 1 << 20  # larger lattices are checked on a slab
_TOLERANCE = 1e-11  # relative to the largest possible energy, so one wrong term in 10^7 shows
_PASSES = 3

CHECKS = {
    "local_change": Check(
        stage="invariance",
        threshold=_TOLERANCE,
        checks="each kernel's sum of local changes, against the change in the full energy",
        likely_cause="a term is missing from the kernel's tables, perhaps at a boundary",
        if_unused="no kernel offers its local changes",
    ),
    "colouring": Check(
        stage="invariance",
        threshold=0,
        checks="terms that hold two sites which a sweep would update together",
        likely_cause="a colouring that does not close round an odd periodic side",
        if_unused="no term joins two sites",
    ),
    "measurement": Check(
        stage="invariance",
        threshold=_TOLERANCE,
        checks="cached and measured values after each pass, against fresh ones",
        likely_cause="a cache that outlived a change of state",
        mandatory=True,
    ),
    "fast_path": Check(
        stage="invariance",
        threshold=0,
        checks="sites at which the packed, SIMD and threaded code differs from the enumerated code",
        likely_cause="a fault in compiled code for this processor. Please report it",
        mandatory=True,
    ),
    "determinism": Check(
        stage="invariance",
        threshold=0,
        checks="the user's energy gives the same value twice",
        likely_cause="the energy is noisy or keeps state. Make it a function of its argument alone",
        if_unused="the energy is built in",
    ),
}


def examine(
    model: LatticeModel, system: LatticeModel, schedule: Schedule, seed: int, threads: int
) -> tuple[list[Finding], int]:
    """All findings, with `system` at full size, and the true evaluations that they took."""
    spent: list[int] = []
    findings = list(run(system, schedule, seed, threads, spent))
    repeats, calls = determinism(model, seed)
    # A user's function has witnesses, and a stand-in takes its place in all else.
    return findings + repeats, calls or sum(spent)


def run(
    system: LatticeModel,
    schedule: Schedule,
    seed: int,
    threads: int,
    spent: list[int] | None = None,
) -> Iterator[Finding]:
    """`spent` receives the number of times that an opaque energy was evaluated."""
    kernels = tuple(each.replace(repeat=min(each.repeat, 2)) for each in schedule.kernels)
    build, name = replace(schedule, kernels=kernels).builder(system), system.system_name
    keys = [derive_key(seed, Purpose.CERTIFICATE, each) for each in range(3)]
    old, new = (system.start("hot", 0, key) for key in keys[:2])
    # Work is split as for two threads even on one, so the check is the same for every run.
    team, alone = Team.of(2), Team.of(1)
    fast = Chain(system.new_state(team), stream(keys[2]), team)
    reference = Chain(system.new_state(alone, reference=True), stream(keys[2]), alone)
    passes = [build(chain) for chain in (fast, reference)]
    scale = max(
        _energy_bound(system),
        *np.abs(declared_energies(system, np.stack([old, system.start("cold", 0, 0)]))),
    )

    beta = system.inverse_temperature
    change = -beta * float(np.diff(declared_energies(system, np.stack([old, new])))[0])
    for kernel, component in zip(kernels, passes[0].components, strict=True):
        for perceive in filter(None, (move.perceive for move in descendants(component))):
            seen = perceive(old, new)
            witness = f"{kernel.label()} sees a log weight change of {seen:.12g}, not {change:.12g}"
            error = abs(seen - change) / max(beta * scale, system.site_count)
            yield finding("local_change", error, name, witness)

    yield from colouring(system)
    for chain in (fast, reference):
        chain.state.assign(old)
    for _ in range(_PASSES):
        with (team if threads > 1 else alone).assembled():
            for each in passes:
                each.move.routine()
            measured = fast.state.measure()
        values = fast.state.read()
        wrong = np.flatnonzero(values != reference.state.read())
        yield finding("fast_path", len(wrong), name, f"they differ at sites {wrong[:5].tolist()}")
        fresh, scales = measurements(system, values[None])[0], np.ones(len(measured))
        scales[:2] = scale / system.site_count, max(1.0, abs(system.configuration(values)).max())
        scales *= system.sensitivity
        error = float(np.max(np.abs(measured - fresh) / scales))
        yield finding("measurement", error, name, f"measured {measured}, but it is {fresh}")
    if spent is not None and system.opaque:
        moved = (each[counts.TRUE_EVALUATIONS] for one in passes for each in counters(one.move))
        spent.append(int(sum(moved)) + len(passes) + 2 * _PASSES)  # with starts and fresh values


def colouring(system: LatticeModel) -> Iterator[Finding]:
    colours = system.site_colours()
    for family, _ in system.interactions:
        sites = members(system.lattice, family)[0]
        pairs = itertools.combinations((colours[column] for column in sites.T), 2)
        for first, second in pairs:
            clashes = sites[first == second]
            witness = f"the {family.name} term on sites {clashes[:1].tolist()}"
            yield finding("colouring", len(clashes), system.system_name, witness)


def _energy_bound(system: LatticeModel) -> float:
    if system.opaque:
        return system.site_count / (system.inverse_temperature or 1.0)
    return (
        sum(abs(coupling) * family.bulk(system.lattice) for family, coupling in system.interactions)
        or 1.0
    )


def determinism(model: LatticeModel, seed: int) -> tuple[list[Finding], int]:
    """Findings about a user's energy, and the evaluations spent on them."""
    first, second = model.witnesses(seed), model.witnesses(seed)
    differing = [f"{a} and then {b}" for a, b in zip(first, second, strict=True) if a != b]
    witness = f"one configuration gave {differing[:1]}"
    findings = [finding("determinism", len(differing), model.describe(), witness)] if first else []
    return findings, len(first) + len(second)
