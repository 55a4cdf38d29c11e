"""The gates of molecular dynamics, on the very routines that a trajectory calls."""

import functools
from collections.abc import Iterator

import numpy as np

from certmc.certification import hamiltonian
from certmc.certification.certificate import Check, Finding, finding
from certmc.certification.fields.references import Reference, reference_of
from certmc.certification.statistical_level import mapping
from certmc.compute.routine import Routine
from certmc.compute.team import Team
from certmc.kernels import counts
from certmc.kernels.base import Chain, specialised
from certmc.kernels.fields.hmc import HMC, Terms
from certmc.kernels.fields.integrators import SCHEMES
from certmc.kernels.fields.trajectory import REVERSAL_TOLERANCE
from certmc.models.fields import motion
from certmc.models.fields.base import FieldModel
from certmc.rng.stream import stream

_UNUSED, _WARMING = "no kernel is hmc", 2
_DIRECTIONS, POINTS, _REFINEMENTS = 2, 5, (1, 2, 4, 8, 16, 32)
_FORCE_NUDGE, NUDGE, _ORDER_STEP = 3e-3, 2e-5, 0.8  # all over the fastest frequency
_FINER_NUDGES = 8, 64

CHECKS = {
    "force": Check(
        stage="invariance",
        threshold=1e-6,
        checks="each kernel's force or local field, against differences of the action",
        likely_cause="a term is missing from the force or is wrong, perhaps at a boundary",
        if_unused="no kernel uses local fields",
    ),
    "reversal": Check(
        stage="invariance",
        threshold=REVERSAL_TOLERANCE,
        checks="the largest miss when a trajectory is run again with its momenta flipped",
        likely_cause="the integrator is not symmetric; or the trajectory is so long that chaos "
        "amplifies rounding, and then shorten `length`, or with fermions lower `force_tolerance`",
        if_unused=_UNUSED,
    ),
    "order": Check(
        stage="invariance",
        threshold=0.5,
        checks="by how much the power of the step in dH falls short of the integrator's order",
        likely_cause="a wrong coefficient in the integrator, or a force of another action",
        if_unused=_UNUSED,
    ),
}


def warmed(system: FieldModel, values: np.ndarray, key: int) -> np.ndarray:
    """A state that is nearer to equilibrium, so that trajectories are like those of a run."""
    kernel = specialised(HMC(), system).resolve(system)
    assert isinstance(kernel, HMC)
    warm = mapping(system, kernel.relaxation(system), key)
    return np.asarray(
        functools.reduce(lambda rows, _: warm(rows), range(_WARMING), values[None])[0]
    )


class Bench:
    """A state whose field and momenta are set and read as arrays, in the lattice's order."""

    def __init__(self, system: FieldModel, key: int) -> None:
        team = Team.of(1)
        self.system, self.state = system, system.new_state(team)
        self.chain = Chain(self.state, stream(key), team)
        self._momenta = np.zeros(system.freedom)
        self._adopt, self._expose = self.state.copiers(self.state.momenta, self._momenta)

    def place(self, position: np.ndarray, momentum: np.ndarray | float = 0.0) -> None:
        self.state.assign(position)
        self._momenta[:] = momentum
        self._adopt()

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        self._expose()
        return self.state.read().copy(), self._momenta.copy()

    def flow(self, integrate: Routine, steps: int, step: float) -> hamiltonian.Flow:
        def follow(position: np.ndarray, momentum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            self.place(position, momentum)
            integrate(steps, step)
            return self.read()

        return follow


def force(
    bench: Bench, terms: Terms, label: str, values: np.ndarray, rng: np.random.Generator
) -> Iterator[Finding]:
    """Along random directions, so that every variable counts."""
    system, state = bench.system, bench.state
    drift = motion.drift(state, system.theory, state.field, state.momenta)
    bench.place(values)
    if terms.auxiliary:
        terms.auxiliary()
    for kick in terms.kicks:
        kick(1.0)
    pull = bench.read()[1]
    for direction in rng.normal(size=(_DIRECTIONS, system.freedom)):

        def action(time: float, direction: np.ndarray = direction) -> float:
            bench.place(values, direction)
            drift(time)
            return terms.action()

        nudge = _FORCE_NUDGE / system.frequency
        found, expected = -pull @ direction, hamiltonian.slope(action, nudge)
        # The second term is what rounding leaves of a force, in differences of a large action.
        scale = np.linalg.norm(pull) + 1e-9 * abs(action(0.0)) / nudge + 1e-3 * system.frequency
        for finer in _FINER_NUDGES:  # next to a zero of a determinant, the action bends sharply
            if abs(found - expected) > CHECKS["force"].threshold * scale:
                expected = hamiltonian.slope(action, nudge / finer)
        witness = f"{label} finds a slope of {found:.9g} in the action, not {expected:.9g}"
        yield finding("force", abs(found - expected) / scale, system.system_name, witness)


class Trajectories:
    """A kernel's integrator on one system."""

    def __init__(self, system: FieldModel, kernel: HMC, key: int) -> None:
        self.bench, self.kernel = Bench(system, key), kernel
        self.parts = kernel.parts(system, self.bench.chain, counts.new())

    def begin(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw any auxiliary fields, and return momenta."""
        self.bench.place(values)
        if self.parts.auxiliary:
            self.parts.auxiliary()
        return rng.normal(size=self.bench.system.freedom)

    def change(self, values: np.ndarray, momentum: np.ndarray, steps: int, step: float) -> float:
        self.bench.place(values, momentum)
        kinetic, action = self.parts.kinetic(), self.parts.action()
        self.parts.integrate(steps, step)
        return (self.parts.kinetic() - kinetic) + (self.parts.action() - action)

    def tame_step(self, values: np.ndarray, momentum: np.ndarray, steps: int) -> float:
        """The kernel's own; or a smaller one, if that blows up here and would be rejected."""
        step = (self.kernel.length or 1.0) / (self.kernel.steps or 1)
        for _ in range(40):
            if abs(self.change(values, momentum, steps, step)) < 20 + len(momentum) / 20:
                break
            step /= 2
        return step

    def reversal(self, values: np.ndarray, rng: np.random.Generator) -> Finding:
        steps, momentum = self.kernel.steps or 1, self.begin(values, rng)
        flow = self.bench.flow(self.parts.integrate, steps, self.tame_step(values, momentum, steps))
        error = hamiltonian.reversal_error(flow, values, momentum)
        witness = f"{self.kernel.label()} comes back {error:.3g} from its start"
        return finding("reversal", error, self.bench.system.system_name, witness)

    def order(self, points: np.ndarray, rng: np.random.Generator) -> Finding:
        system, changes = self.bench.system, []
        step, rounding = _ORDER_STEP / system.frequency, 0.0
        for values in points:
            momentum = self.begin(values, rng)
            changes.append([self.change(values, momentum, 2 * k, step / k) for k in _REFINEMENTS])
            terms = (
                abs(self.parts.action()) + system.freedom + system.frequency**2 * values @ values
            )
            rounding = max(rounding, 1e-15 * terms)
        seen = hamiltonian.observed_order(np.array(changes), rounding)
        claimed = SCHEMES[str(self.kernel.integrator)].order
        witness = f"dH of {self.kernel.label()} goes as the step to the power {seen:.2f}"
        shortfall = 0.0 if seen > claimed else claimed - seen
        return finding("order", shortfall, system.system_name, witness)

    def determinant(self, values: np.ndarray, rng: np.random.Generator) -> float:
        system, steps, momentum = (
            self.bench.system,
            min(self.kernel.steps or 1, 3),
            self.begin(values, rng),
        )
        chart: Reference = reference_of(system)
        flow = self.bench.flow(self.parts.integrate, steps, self.tame_step(values, momentum, steps))
        centre = flow(values, momentum)[0]

        def moved(nudge: np.ndarray) -> np.ndarray:
            shift, push = np.split(nudge, 2)
            end, last_momentum = flow(chart.displaced(values, shift), momentum + push)
            return np.append(chart.coordinates(end, centre), last_momentum)

        nudges = np.repeat([NUDGE / system.frequency, NUDGE], system.freedom)
        return hamiltonian.determinant(moved, nudges)
