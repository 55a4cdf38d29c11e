"""The gates of solvers and determinants, on the very routines that a kernel calls."""

from collections.abc import Iterator

import numpy as np

from certmc.certification import hamiltonian
from certmc.certification.certificate import Check, Finding, finding
from certmc.certification.fields import dynamics
from certmc.certification.fields.gauge_reference import GaugeReference
from certmc.exact import wilson_dirac
from certmc.kernels import counts
from certmc.kernels.fields.fermions import pseudofermions
from certmc.kernels.fields.fermions.learned import LearnedFermionHMC
from certmc.kernels.fields.fermions.settings import modes
from certmc.kernels.fields.fermions.weighing import Weighing
from certmc.kernels.schedule import Schedule
from certmc.models.fields.fermions.solver import System
from certmc.models.fields.gauge import Gauge
from certmc.models.fields.totals import totals

_WEIGHT_ERROR = 1e-4  # in a log weight; it would take 1e8 independent draws to show
_RESIDUAL_ROUNDING, _NUDGE = 1e-14, 1e-3
_NO_SOLVES = "no kernel draws pseudofermions"

CHECKS = {
    "convergence": Check(
        stage="invariance",
        threshold=0,
        checks="solves that failed, on a typical field",
        likely_cause="max_iterations is too small, or kappa is past its critical value",
        if_unused=_NO_SOLVES,
    ),
    "true_residual": Check(
        stage="invariance",
        threshold=1.01,
        checks="each solution's residual by an independent operator, over the declared tolerance",
        likely_cause="the solver stops early or returns an old solution; or the operator is wrong",
        if_unused=_NO_SOLVES,
    ),
    "tolerance_stability": Check(
        stage="invariance",
        threshold=_WEIGHT_ERROR,
        checks="the action of fresh pseudofermions, against the exact one that their draw implies",
        likely_cause="the endpoint solve is too loose. Lower `tolerance`",
        if_unused=_NO_SOLVES,
    ),
    "solver_history": Check(
        stage="invariance",
        threshold=0,
        checks="numbers in the action and the force that depend on what was solved before",
        likely_cause="a solve starts from, or reuses, an earlier solution",
        if_unused=_NO_SOLVES,
    ),
    "rational_interval": Check(
        stage="invariance",
        threshold=1,
        checks="the factor by which the spectrum of a typical field reaches past the interval",
        likely_cause="the interval is too narrow. Widen it, or leave it out",
        if_unused="no flavour needs a rational approximation",
    ),
    "rational_error": Check(
        stage="invariance",
        threshold=_WEIGHT_ERROR,
        checks="the approximation's largest relative error, times the number of eigenvalues",
        likely_cause="the approximation is too coarse. Lower its `error`, or leave that out",
        if_unused="no flavour needs a rational approximation",
    ),
    "determinant": Check(
        stage="invariance",
        threshold=_WEIGHT_ERROR,
        checks="the log weight, and the pseudofermions' action and force, against dense matrices",
        likely_cause="a loose solve, a poor approximation, or a missing factor of the determinant",
        mandatory=True,
    ),
}


def findings(
    model: Gauge, size: int, schedule: Schedule, keys: Iterator[int], rng: np.random.Generator
) -> Iterator[Finding]:
    system, shape = model.full_size_system(size), model.lattice.shape
    sides = [4] * 2 if model.dimension == 2 else [2] * 4
    sides[0] += not wilson_dirac.has_parities(shape)
    tiny = model.resized(tuple(sides), model.wraps)
    values, few = (
        dynamics.warmed(on, on.start("hot", 0, next(keys)), next(keys)) for on in (system, tiny)
    )
    for kernel in schedule.kernels:
        if isinstance(kernel, LearnedFermionHMC) and not kernel.solves:
            yield _direct(tiny, kernel, few)
        elif isinstance(kernel, Weighing):
            yield from _Trial(system, kernel, values, next(keys)).at_full_size()
            yield from _Trial(tiny, kernel.refitted(tiny), few, next(keys)).against_matrices(rng)
            if (rational := kernel.rational) and rational.ratio and rational.interval:
                error = rational.ratio.error(rational.interval)
                witness = f"{kernel.kind} has an error of {error:.3g} in each of {modes(model):,}"
                yield finding("rational_error", error * modes(model), model.system_name, witness)


def _direct(system: Gauge, kernel: LearnedFermionHMC, values: np.ndarray) -> Finding:
    assert system.fermions
    bench, links = dynamics.Bench(system, 0), system.configuration(values)
    bench.place(values)
    found = totals(bench.state, system.theory).routine()
    found -= kernel.terms(system, bench.chain, counts.new()).action()
    exact = system.flavours * wilson_dirac.log_determinant(
        links, system.wraps, system.fermions.kappa
    )
    witness = f"{kernel.kind} has a log weight of {found:.12g}, not {exact:.12g}"
    return finding("determinant", float(abs(found - exact)), system.system_name, witness)


class _Trial:
    """One kernel's pseudofermions, freshly drawn on one field."""

    def __init__(self, system: Gauge, kernel: Weighing, values: np.ndarray, key: int) -> None:
        assert system.fermions
        self.system, self.kernel, self.values = system, kernel, values
        self.kappa, self.bench, self.tally = (
            system.fermions.kappa,
            dynamics.Bench(system, key),
            counts.new(),
        )
        forcing = kernel.replace(force_tolerance=kernel.force_tolerance or kernel.tolerance)
        self.fermions = forcing.pseudofermions(system, self.bench.chain, self.tally)
        self.bench.place(values)
        self.drawn, self.action = self.fermions.draw(), self.fermions.action()

    def _finding(self, gate: str, value: float, witness: str) -> Finding:
        return finding(gate, value, self.system.system_name, f"{self.kernel.kind} {witness}")

    def _force(self, values: np.ndarray) -> np.ndarray:
        self.bench.place(values)
        self.fermions.kick(range(len(self.fermions.ratios)))(1.0)
        return self.bench.read()[1]

    def at_full_size(self) -> Iterator[Finding]:
        action, force = self.action(), self._force(self.values)
        failures = int(self.tally[pseudofermions.FAILURES])
        yield self._finding("convergence", failures, "could not reach its tolerance")
        if failures:
            return
        witness = f"finds an action of {action:.12g}, not {self.drawn:.12g}"
        yield self._finding("tolerance_stability", abs(action - self.drawn), witness)
        if self.kernel.rational and (interval := self.kernel.rational.interval):
            low, high = self.fermions.records[1:]
            witness = f"meets eigenvalues from {low:.4g} to {high:.4g}, outside {list(interval)}"
            yield self._finding(
                "rational_interval", max(interval[0] / low, high / interval[1]), witness
            )
        yield from self._residuals()
        self._force(self.system.start("hot", 0, 0))
        self.bench.place(self.values)
        changed = int(self.action() != action)
        self._force(self.system.start("hot", 0, 0))
        changed += int(np.count_nonzero(self._force(self.values) != force))
        yield self._finding("solver_history", changed, "gives other results for the same field")

    def _residuals(self) -> Iterator[Finding]:
        """Of the first and the last shift, for the lightest and the heaviest pseudofermion."""
        fermions, links = self.fermions, self.system.configuration(self.values)
        tolerance = float(self.kernel.tolerance or 0)
        for number in {0, len(fermions.ratios) - 1}:
            shifts, field = np.array(fermions.ratios[number].poles), fermions.fields[number]
            system = System(fermions.solver, shifts, len(shifts), tolerance)
            self.kernel.solve(system, "action")(field.ctypes.data)
            source = fermions.dirac.spinors(field)
            for shift in {0, len(shifts) - 1}:
                product = x = fermions.dirac.spinors(fermions.solver.solutions[shift])
                for _ in range(2):
                    product = wilson_dirac.hermitian(links, self.system.wraps, self.kappa, product)
                missed, size = map(np.linalg.norm, (source - product - shifts[shift] * x, source))
                allowed = tolerance * size + _RESIDUAL_ROUNDING * np.linalg.norm(x)
                witness = f"leaves a residual of {missed / size:.3g}, and declares {tolerance:g}"
                yield self._finding("true_residual", float(missed / allowed), witness)

    def _dense(self, values: np.ndarray) -> tuple[float, float]:
        """The action of the pseudofermions, and the log of its integral over them."""
        links, action, log_weight = self.system.configuration(values), 0.0, 0.0
        operator, kept = wilson_dirac.hermitian_matrix(links, self.system.wraps, self.kappa)
        roots, vectors = np.linalg.eigh(operator)
        for ratio, field in zip(self.fermions.ratios, self.fermions.fields, strict=True):
            amplitudes = self.fermions.dirac.spinors(field).ravel()[kept] @ vectors.conj()
            action += ratio(roots**2) @ np.abs(amplitudes) ** 2
            log_weight -= np.log(ratio(roots**2)).sum()
        return action, log_weight

    def against_matrices(self, rng: np.random.Generator) -> Iterator[Finding]:
        system, chart = self.system, GaugeReference(self.system)
        links = system.configuration(self.values)
        exact = system.flavours * wilson_dirac.log_determinant(links, system.wraps, self.kappa)
        action, log_weight = self._dense(self.values)
        compared = {
            "log weight": (log_weight, exact),
            "draw's action": (self.drawn, action),
            "action": (self.action(), action),
        }
        if self.kernel.force_tolerance:
            direction = rng.normal(size=system.freedom) / np.sqrt(system.freedom)
            slope = hamiltonian.slope(
                lambda time: self._dense(chart.displaced(self.values, time * direction))[0], _NUDGE
            )
            fields, tight = self.fermions.fields, self.kernel.tightened()
            self.fermions = tight.pseudofermions(system, self.bench.chain, self.tally)
            self.fermions.fields[:] = fields
            found, scale = -self._force(self.values) @ direction, 1 + abs(slope)
            compared["force"] = found / scale, slope / scale
        for name, (found, expected) in compared.items():
            witness = f"has a {name} of {found:.12g}, not {expected:.12g}"
            yield self._finding("determinant", abs(found - expected), witness)
