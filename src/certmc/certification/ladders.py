"""The gates of parallel tempering: the swap itself, and the schedules of the rungs."""

from collections.abc import Iterator

import numpy as np

from certmc.certification import identities, markov
from certmc.certification.certificate import Certificate, Check, Finding, Gate, finding
from certmc.certification.certifier import certify_schedule
from certmc.certification.exact_level import TOLERANCE
from certmc.certification.matrices import Enumerator
from certmc.compute.team import Team
from certmc.exact.weights import energies
from certmc.kernels import counts
from certmc.kernels.base import Chain, Move
from certmc.kernels.compose import counters, in_order
from certmc.kernels.exchange import CONTRACT, LadderSchedule, swapper
from certmc.lattices.named import chain
from certmc.models.discrete import DiscreteModel
from certmc.models.ising import Ising
from certmc.models.ladder import Ladder
from certmc.models.thermal import LatticeModel
from certmc.rng.keys import Purpose, derive_key
from certmc.rng.stream import stream
from certmc.rng.tape import Fault

_PRODUCT_STATES = 256
_LOG_WEIGHT_SPAN = 500.0
_SEVERITY = ("not checked", "pass", "fail")
_CHECKS = {
    "swap_balance": Check(
        stage="invariance",
        threshold=TOLERANCE,
        checks="detailed balance of a swap, on the enumerated product of two replicas",
        likely_cause="one replica's factor is missing from the ratio, or the swap copies",
        mandatory=True,
    ),
    "swap_identity": Check(
        stage="invariance",
        threshold=1e-9,
        checks="a swap's ratio, and both replicas after it, against full recomputation",
        likely_cause="an energy per site taken for the total, or a cache that stayed behind",
        mandatory=True,
    ),
}


@certify_schedule.register
def _certify_ladder(
    ladder: Ladder, schedule: LadderSchedule, seed: int, threads: int
) -> Certificate:
    """The rungs run the same code, so the two ends and the reported one stand for all."""
    chosen = sorted({0, ladder.reported, len(ladder.rungs) - 1})
    own = [
        certify_schedule(ladder.rungs[rung].bare, schedule.schedules[rung], seed, threads)
        for rung in chosen
    ]
    reported = own[chosen.index(ladder.reported)]
    if len(ladder.rungs) == 1:
        return reported
    gates = {name: _worst([each.gates[name] for each in own]) for name in reported.gates}
    pairs = [ladder.values[:2], ladder.values[-2:]]
    findings, spent = [], list[int]()
    for pair in pairs:
        findings += [
            *_balance(ladder, pair, schedule),
            *_identity(ladder, pair, schedule, seed, spent),
        ]
    gates |= {
        name: check.judge(each for each in findings if each.gate == name)
        for name, check in _CHECKS.items()
    }
    values = ", ".join(f"{ladder.values[rung]:.6g}" for rung in chosen)
    return reported.replace(
        claim=f"at {ladder.parameter} = {values}: {reported.claim}; "
        f"swaps exact on {findings[0].ran_on}",
        gates=dict(sorted(gates.items(), key=lambda item: item[1].stage == "coverage")),
        contracts=(*reported.contracts, CONTRACT),
        true_evaluations=sum(each.true_evaluations for each in own) + sum(spent),
    )


def _worst(gates: list[Gate]) -> Gate:
    skipped = [each for each in gates if each.mandatory and each.status == "not checked"]
    worst = max(gates, key=lambda each: (_SEVERITY.index(each.status), each.value or 0.0))
    return skipped[0] if skipped and worst.status != "fail" else worst


def _with_most_terms(ladder: Ladder) -> LatticeModel:
    return max(ladder.rungs, key=lambda rung: len(rung.interactions)).bare


def swap_matrix(pair: Ladder, schedule: LadderSchedule) -> tuple[np.ndarray, np.ndarray, Fault]:
    """The exchange's exact matrix on a small discrete ladder, and its states' log weights."""
    enumerator = Enumerator(pair, 1 << 22)  # type: ignore[arg-type]
    bound = enumerator.chain
    matrix = enumerator.played(
        in_order([schedule.exchange(pair, bound), Move(bound.state.expose)]).routine
    )
    shares = np.split(enumerator.states, len(pair.rungs), axis=1)
    log_weights = sum(
        -rung.inverse_temperature * energies(rung, share)
        for rung, share in zip(pair.rungs, shares, strict=True)
    )
    return matrix, np.asarray(log_weights), enumerator.fault


def _balance(ladder: Ladder, values: list[float], schedule: LadderSchedule) -> Iterator[Finding]:
    model, parameter, prefix = _with_most_terms(ladder), ladder.parameter, ""
    sites = 0
    if isinstance(model, DiscreteModel):
        sites = int(np.log(_PRODUCT_STATES + 0.5) / np.log(len(model.levels)) / 2)
        model = model.small_systems(max(sites, 1)).models[0]
    if not 2 <= model.site_count <= sites:  # the swap's code is the same for every model
        model, prefix = (
            Ising(lattice=chain(4), beta=model.inverse_temperature),
            "Ising spins that stand in, on ",
        )
        parameter = parameter if ladder.alike else "field"
    pair = Ladder.of(model, parameter, values)
    matrix, log_weights, fault = swap_matrix(pair, schedule)
    span = max(np.ptp(log_weights), *(rung.rounding_span for rung in pair.rungs))
    if span > _LOG_WEIGHT_SPAN:  # colder weights would underflow
        scaled = [
            rung.variant(temperature=None, beta=rung.inverse_temperature * _LOG_WEIGHT_SPAN / span)
            for rung in pair.rungs
        ]
        matrix, log_weights, fault = swap_matrix(pair.variant(rungs=tuple(scaled)), schedule)
    law = np.exp(log_weights - log_weights.max())
    worst = max(markov.balance_residuals(matrix, law).max(), np.abs(matrix.sum(axis=1) - 1).max())
    name = f"two replicas of {prefix}{model.system_name}"
    witness = (
        f"between {values[0]:.6g} and {values[1]:.6g}, flows differ by {worst:.3g} of themselves"
    )
    yield finding("swap_balance", 1.0 if fault != Fault.NONE else worst, name, witness)


def _identity(
    ladder: Ladder, values: list[float], schedule: LadderSchedule, seed: int, spent: list[int]
) -> Iterator[Finding]:
    system = _with_most_terms(ladder).full_size_system(identities.SITES)
    pair, team = Ladder.of(system, ladder.parameter, values), Team.of(1)
    key, state, ratios = derive_key(seed, Purpose.CERTIFICATE), pair.new_state(team), np.zeros(2)
    starts = np.array([system.start("cold", 0, key), system.start("hot", 0, key)])
    table = np.array([energies(rung, starts) for rung in pair.rungs])  # by rung, then by start
    betas = np.array([rung.inverse_temperature for rung in pair.rungs])
    expected = betas @ (table.diagonal() - table[:, ::-1].diagonal())
    scale = max(np.abs(table).max(), 1e-300)

    state.assign(starts)
    exchange = schedule.exchange(pair, Chain(state, stream(key), team), ratios)
    exchange.routine()
    if not ladder.rungs[0].reweightable:  # any other opaque energy has a stand-in here
        # The table, two starts of both replicas, and the plain swap below.
        spent.append(table.size + 6 + int(counters(exchange)[0][counts.TRUE_EVALUATIONS]))
    error = abs(ratios[0] - expected) / max(scale * betas.max(), 1.0)
    yield finding(
        "swap_identity",
        error,
        system.system_name,
        f"the log ratio is {ratios[0]:.12g}, not {expected:.12g}",
    )

    state.assign(starts)
    state.measure()  # so that there are caches to exchange
    (first,), (second,) = state.parts
    swapper(first, second, ladder.alike)()
    measured = np.array([first.measure()[0], second.measure()[0]]) * system.site_count
    error = max(
        np.abs(measured - table[:, ::-1].diagonal()).max() / scale,
        np.abs(state.read() - starts[::-1].ravel()).max(),
    )
    yield finding(
        "swap_identity", error, system.system_name, f"after a swap, the energies are {measured}"
    )
