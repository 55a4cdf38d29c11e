"""From algebra to physics: the enumerated ring, the Gaussian, and two-site phi^4 theory."""

import math
from collections.abc import Callable, Iterator

import numpy as np

import certmc as mc
from certmc.certification import hamiltonian, markov
from certmc.certification.fields.dynamics import Trajectories
from certmc.exact import phi4
from certmc.kernels.acceptance import METROPOLIS, acceptance_chances
from certmc.spec import Spec

RING = mc.Ising(lattice=mc.chain(4, double_bonds="merge"), beta=0.4)
SCALARS = mc.Phi4(lattice=mc.chain(2, periodic=False), m2=1.0, lam=6.0)

_ROUNDING, _QUADRATURE = 1e-12, 1e-5
_CLEARLY, _DRAWS, _TAIL = 5.0, 25_000, 1.2
_MOST_ERROR = 0.02  # of a statistic's standard deviation; a larger error bar would prove little


class Agreement(Spec):
    system: str
    name: str
    value: float | None  # None, if it is not finite
    expected: float
    tolerance: float
    passed: bool


def _agreement(system: str, name: str, value: float, expected: float, within: float) -> Agreement:
    return Agreement(
        system=system,
        name=name,
        value=value if math.isfinite(value) else None,
        expected=expected,
        tolerance=within if math.isfinite(within) else 0.0,
        passed=bool(abs(value - expected) <= within),
    )


def ring() -> Iterator[Agreement]:
    """The law of the compiled kernel's own matrix, against closed forms."""
    exact, coupling = mc.Enumeration(RING), RING.inverse_temperature
    matrix = mc.transition_matrix(RING, mc.Metropolis(order="random"))
    law, partition = markov.stationary_law(matrix), 12 + 4 * math.cosh(4 * coupling)
    spins = exact.configurations
    bonds = (spins * np.roll(spins, 1, axis=1)).mean(axis=1)
    for name, value, expected in (
        ("row sums", abs(matrix.sum(axis=1) - 1).max(), 0),
        ("negative entries", np.maximum(-matrix, 0).max(), 0),
        ("pi K - pi", markov.stationarity_residuals(matrix, exact.probabilities).max(), 0),
        ("balance", markov.balance_residuals(matrix, exact.probabilities).max(), 0),
        ("bond correlation", law @ bonds, 4 * math.sinh(4 * coupling) / partition),
        ("P(Neel order)", law @ (bonds == -1), 2 * math.exp(-4 * coupling) / partition),
    ):
        yield _agreement("four-spin ring", name, value, expected, _ROUNDING)


def gaussian() -> Iterator[Agreement]:
    """One compiled leapfrog step of 1/2. Two free sites that move together are a unit Gaussian."""
    system, kernel = SCALARS.replace(lam=0.0), mc.HMC(steps=1, length=0.5, integrator="leapfrog")
    trajectories = Trajectories(system, kernel, 0)
    flow = trajectories.bench.flow(trajectories.parts.integrate, 1, 0.5)

    def moved(point: np.ndarray) -> np.ndarray:
        return np.array(flow(*np.repeat(point[:, None], 2, axis=1)))[:, 0]

    def accepted(changes: np.ndarray) -> np.ndarray:
        chances = acceptance_chances(-changes.ravel(), METROPOLIS).reshape(changes.shape)
        return np.asarray(chances + np.signbit(chances))

    end, change = (
        moved(np.array([0.0, 1.0])),
        trajectories.change(np.zeros(2), np.ones(2), 1, 0.5) / 2,
    )
    for name, value, expected in (
        ("q from (0, 1)", end[0], 1 / 2),
        ("p from (0, 1)", end[1], 7 / 8),
        ("determinant", hamiltonian.determinant(moved, np.ones(2)), 1),
        ("dH", change, 1 / 128),
        ("acceptance", accepted(np.array([change]))[0], math.exp(-1 / 128)),
    ):
        yield _agreement("unit Gaussian", name, value, expected, _ROUNDING)
    # The map is linear, so two trajectories give it on a whole grid.
    starts = np.array(np.meshgrid(*[np.linspace(-9, 9, 500)] * 2)).reshape(2, -1)
    ends = np.column_stack([*map(moved, np.eye(2))]) @ starts
    before, after = (starts**2).sum(axis=0) / 2, (ends**2).sum(axis=0) / 2
    weights, chances = np.exp(-before) / np.exp(-before).sum(), accepted(after - before)
    tests: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float]] = {
        "q^2": (np.square, 1),
        "q^4": (lambda q: q**4, 3),
        "cos q": (np.cos, math.exp(-1 / 2)),
    }
    for name, (function, expected) in tests.items():
        mean = weights @ (chances * function(ends[0]) + (1 - chances) * function(starts[0]))
        yield _agreement("unit Gaussian", f"<{name}> after a step", mean, expected, _QUADRATURE)


def two_sites() -> Iterator[Agreement]:
    """Metropolis weighs local fields and HMC the whole action, so they share no derivative."""
    m2, lam = SCALARS.m2, SCALARS.lam
    statistics: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
        "<phi1>": lambda first, _: first,
        "<phi1^2>": lambda first, _: first**2,
        "<phi1 phi2>": np.multiply,
        "<S>": lambda *both: phi4.action(np.stack(both, axis=-1), m2, lam, [False]),
        f"P(|phi1| > {_TAIL})": lambda first, _: 1.0 * (abs(first) > _TAIL),
    }
    fields = {}
    for kernel in (mc.Metropolis(), mc.HMC()):
        stored = mc.sample(SCALARS, kernel, draws=_DRAWS, save_every=1, seed=1).configurations()
        fields[kernel.kind] = np.moveaxis(np.array(list(stored)).reshape(-1, _DRAWS, 2), -1, 0)
    for name, function in statistics.items():
        exact = phi4.two_site_mean(function, m2, lam, breaks=[_TAIL])
        found = {kind: mc.estimate(function(*each)) for kind, each in fields.items()}
        for kind, each in found.items():
            error = each.error if each.error < _MOST_ERROR * np.std(each) else math.nan
            yield _agreement(
                "two-site phi^4", f"{name}, {kind}", each.mean, exact, _CLEARLY * error
            )
        first, second = found.values()
        within = _CLEARLY * math.hypot(first.error, second.error)
        yield _agreement(
            "two-site phi^4", f"{name}, their gap", first.mean - second.mean, 0, within
        )


LADDER = ring, gaussian, two_sites
