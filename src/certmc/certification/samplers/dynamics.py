"""Checks of a user's own force and integrator, by the gates that certmc's HMC must pass."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from certmc.certification import hamiltonian
from certmc.certification.certificate import Finding, finding, judge
from certmc.certification.fields import dynamics, gates
from certmc.certification.samplers.result import SamplerCertificate
from certmc.errors import InputError

Action = Callable[[Any], float]

_POINTS, _DIRECTIONS, _MOST_COORDINATES = 5, 32, 512
_NUDGES = 10.0 ** -np.arange(1, 8)  # no scale is known, so the best of these counts
_REFINEMENTS = (1, 2, 4, 8, 16, 32)

_FORCE = {
    "force": dynamics.CHECKS["force"].replace(
        checks="the force, against differences of the action", mandatory=True
    )
}
_INTEGRATOR = {
    "reversal": dynamics.CHECKS["reversal"].replace(
        likely_cause="a missing half-kick, a rule for stopping, or chaos in too long a trajectory",
        mandatory=True,
    ),
    "jacobian": gates.CHECKS["jacobian"].replace(
        checks="| |det| - 1 | of a trajectory, by central differences", mandatory=True
    ),
    "order": dynamics.CHECKS["order"].replace(mandatory=True),
}


def certify_force(
    force: Callable[[Any], Any], action: Action, at: Any, seed: int = 0
) -> SamplerCertificate:
    """Whether `force(q)` is minus the gradient of `action(q)`.

    `at` is a typical position, or a function that draws one from a generator.
    """
    rng = np.random.default_rng(seed)
    points = _points(at, action, rng)
    findings = [each for point in points for each in _slopes(force, action, point, rng)]
    claim = f"the force is minus the action's gradient, at {_counted(points)}"
    return SamplerCertificate(claim=claim, gates=judge(_FORCE, findings), method="numerical")


def certify_integrator(
    integrate: Callable[[Any, Any, float, int], tuple[Any, Any]],
    action: Action,
    at: Any,
    *,
    step: float = 0.1,
    steps: int = 10,
    order: int = 2,
    kinetic: Action = lambda momentum: np.sum(momentum**2) / 2,
    seed: int = 0,
) -> SamplerCertificate:
    """Whether `integrate(q, p, step, steps)`, which returns the new q and p, is fit for HMC.

    It must be reversible, keep volumes, and conserve `action(q) + kinetic(p)` to its `order`. It
    may end by flipping p. `at` is as in `certify_force`.
    """
    if not (step > 0 and steps >= 1 and order >= 1):
        raise InputError("step, steps and order must all be positive")
    rng = np.random.default_rng(seed)
    points = _points(at, action, rng)
    if points[0].size > _MOST_COORDINATES:
        raise InputError(
            f"a determinant can be taken of at most {_MOST_COORDINATES} coordinates. "
            "Check the integrator on a smaller system"
        )
    starts = [(each, rng.normal(size=each.shape)) for each in (points * _POINTS)[:_POINTS]]

    def flow(step: float, steps: int, sign: float = 1.0) -> hamiltonian.Flow:
        def follow(position: np.ndarray, momentum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            ends = integrate(_own(position), _own(momentum), step, steps)
            if not isinstance(ends, tuple | list) or len(ends) != 2:
                raise InputError("integrate must return the new position and momentum, as a pair")
            return _like(position, ends[0], "integrate"), sign * _like(
                position, ends[1], "integrate"
            )

        return follow

    def energy(position: np.ndarray, momentum: np.ndarray) -> float:
        return float(action(_own(position)) + kinetic(_own(momentum)))

    flips = np.sum(flow(1e-6 * step, 1)(*starts[0])[1] * starts[0][1]) < 0
    whole, name, findings = flow(step, steps, -1 if flips else 1), _counted(points), []
    for start in starts:
        if not abs(energy(*whole(*start)) - energy(*start)) < 1e3 * start[0].size:
            raise InputError(f"the trajectory blows up at step={step:g}. Give a smaller step")
        miss = hamiltonian.reversal_error(whole, *start)
        findings.append(finding("reversal", miss, name, f"it comes back {miss:.3g} from its start"))
        volume = _determinant(whole, *start)
        findings.append(finding("jacobian", abs(volume - 1), name, f"|det| is {volume:.9g}"))
    changes = [
        [energy(*flow(step / k, 2 * k)(*start)) - energy(*start) for k in _REFINEMENTS]
        for start in starts
    ]
    rounding = 1e-15 * max(abs(energy(*start)) + start[0].size for start in starts)
    seen = hamiltonian.observed_order(np.array(changes), rounding)
    witness = f"dH goes as the step to the power {seen:.2f}, not {order}"
    findings.append(finding("order", 0.0 if seen > order else order - seen, name, witness))
    return SamplerCertificate(
        claim=f"reversible, of unit Jacobian and of order {order}, from {name}",
        gates=judge(_INTEGRATOR, findings),
        method="numerical",
    )


def _points(at: Any, action: Action, rng: np.random.Generator) -> list[np.ndarray]:
    given = [at(rng) for _ in range(_POINTS)] if callable(at) else [at]
    if any(np.asarray(each).dtype.kind not in "iuf" or not np.size(each) for each in given):
        raise InputError("at must be an array of real numbers, or a function that draws one")
    points = [np.array(each, float) for each in given]
    if not all(np.size(value := action(_own(each))) == 1 and np.isfinite(value) for each in points):
        raise InputError("the action must be one finite number at each position. Move `at`")
    if not callable(at):  # at a point of symmetry, such as 0, most wrong forces are right
        centre, spread = points[0], 0.1 * np.where(points[0], abs(points[0]), 1)
        near = (centre + spread * rng.normal(size=centre.shape) for _ in range(_POINTS - 1))
        points += [each for each in near if np.isfinite(action(_own(each)))]
    return points


def _counted(points: list[np.ndarray]) -> str:
    return f"{len(points)} positions of size {points[0].size:,}"


def _own(array: np.ndarray) -> Any:
    """A copy that the user's function may change; a number, if the user's was one."""
    return np.array(array)[()]


def _like(position: np.ndarray, value: Any, name: str) -> np.ndarray:
    if np.shape(value) != np.shape(position):
        raise InputError(f"{name} must give the shape {np.shape(position)}, not {np.shape(value)}")
    return np.array(value, float)


def _slopes(
    force: Callable[[Any], Any], action: Action, point: np.ndarray, rng: np.random.Generator
) -> Iterator[Finding]:
    pull = _like(point, force(_own(point)), "force").ravel()
    few, size = point.size <= _DIRECTIONS, float(abs(point).max()) or 1.0
    directions = np.eye(point.size) if few else rng.normal(size=(_DIRECTIONS, point.size))
    floor = 1e-6 * (abs(action(_own(point))) + 1) / size  # what differences can resolve
    for number, direction in enumerate(directions):

        def along(time: float, shift: np.ndarray = direction.reshape(point.shape)) -> float:  # noqa: B008
            return float(action(_own(point + time * shift)))

        with np.errstate(all="ignore"):
            slopes = np.array([-hamiltonian.slope(along, each * size) for each in _NUDGES])
        found = pull @ direction
        # The slope that its neighbour in size confirms best, which does not depend on the force.
        expected = slopes[np.nan_to_num(abs(np.diff(slopes)), nan=np.inf).argmin() + 1]
        where = f"in component {number}" if few else "along a random direction"
        witness = f"{where} the force is {found:.9g}, not {expected:.9g}"
        if abs(found + expected) < 1e-6 * abs(found):
            witness += ": it is the gradient, and needs a minus sign"
        error = abs(found - expected) / (np.linalg.norm(pull) + floor)
        yield finding("force", error, f"a position of size {point.size:,}", witness)


def _determinant(flow: hamiltonian.Flow, position: np.ndarray, momentum: np.ndarray) -> float:
    def moved(nudge: np.ndarray) -> np.ndarray:
        shift, push = nudge.reshape(2, *position.shape)
        return np.ravel(flow(position + shift, momentum + push))

    scales = np.repeat([abs(position).max() or 1.0, 1.0], position.size)
    found = [abs(hamiltonian.determinant(moved, each * scales)) for each in _NUDGES[3:6]]
    return min(found, key=lambda each: abs(each - 1))
