"""A posterior's certificate: the frozen kernels, on stand-ins that have exact draws."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from certmc.certification import betting, hamiltonian, statistical_level
from certmc.certification.certificate import Certificate, Check, Finding, finding, judge
from certmc.certification.certifier import certify_schedule
from certmc.certification.fields import dynamics
from certmc.certification.posteriors.stand_in import PLANE, StandIn, mislearned, sketch
from certmc.errors import InputError
from certmc.kernels.posteriors.base import PosteriorKernel
from certmc.kernels.posteriors.dram import DRAM
from certmc.kernels.posteriors.dynamics import Phase, flow
from certmc.kernels.posteriors.hmc import SurrogateHMC
from certmc.kernels.schedule import Schedule
from certmc.models.posteriors.posterior import Posterior
from certmc.rng.keys import Purpose, derive_key
from certmc.rng.stream import stream

_PLANE_STARTS, _FULL_STARTS, _PASSES = 30_000, 2_000, 50
_DRAM_STARTS = 500_000  # a wrong second stage shifts little, and its steps are cheap
CHECKS = {
    **{name: statistical_level.CHECKS[name] for name in ("addresses", "stationarity", "coverage")},
    "support": Check(
        stage="invariance",
        threshold=0,
        checks="the chains that end where the stand-in is NaN or -inf",
        likely_cause="a value that is not finite is accepted",
        mandatory=True,
    ),
    "bounds": Check(
        stage="invariance",
        threshold=1e-4,
        checks="the log Jacobian of your bounds, against differences",
        likely_cause="the map to free coordinates has the wrong Jacobian",
        if_unused="no parameter is bounded",
    ),
    "force": dynamics.CHECKS["force"].replace(
        checks="the surrogate's gradient, against differences", if_unused="no kernel is hmc"
    ),
    "reversal": dynamics.CHECKS["reversal"],
    "jacobian": Check(
        stage="invariance",
        threshold=1e-5,
        checks="by how much a trajectory's Jacobian determinant differs from 1",
        likely_cause="a step of the integrator is no shear",
        if_unused="no kernel is hmc",
    ),
}


@certify_schedule.register
def _certify(model: Posterior, schedule: Schedule, seed: int, threads: int) -> Certificate:
    kernels = [each for each in schedule.kernels if isinstance(each, PosteriorKernel)]
    if len(kernels) < len(schedule.kernels):
        raise InputError("a posterior takes the kernels slmc, hmc and dram")
    keys = (derive_key(seed, Purpose.CERTIFICATE, number) for number in range(1 << 20))
    rng = np.random.default_rng(next(keys) % 2**64)
    wrong = [
        each.replace(learned=mislearned(each.learned or sketch(each, model))) for each in kernels
    ]
    starts_needed = _DRAM_STARTS if any(isinstance(each, DRAM) for each in wrong) else _PLANE_STARTS
    trials = [(StandIn(frame=PLANE), wrong, starts_needed, "a wrong surrogate")]
    if schedule.frozen:
        trials.append(
            (StandIn(frame=kernels[0].tuned.frame), kernels, _FULL_STARTS, "your surrogate")
        )
    names, evidence, findings = [], [], list(_bounds(model, rng))
    for system, members, count, surrogate in trials:
        name = f"{system.describe()}, with {surrogate}"
        names.append(name)
        own = replace(schedule, kernels=tuple(members))
        outside = []

        def battery(points: np.ndarray) -> dict[str, np.ndarray]:
            outside.append(system.outside(points))  # noqa: B023
            return system.battery(points)  # noqa: B023

        starts = system.draws(count, rng)
        found, coverage = statistical_level.examine(system, name, own, starts, battery, next(keys))
        evidence += found
        findings += [
            # Your surrogate need not suit a stand-in, so there it may rightly never move.
            *[coverage] * (members is wrong),
            finding("support", sum(outside), name, f"{sum(outside):,} chains left the support"),
            statistical_level.addresses(system, name, own, _PASSES, next(keys)),
        ]
    for kernel in wrong:
        if isinstance(kernel, SurrogateHMC) and kernel.tuned.surrogate:
            findings += _dynamics(kernel.shrunk(model), rng)
    return Certificate(
        claim=f"statistically, on {', and on '.join(names)}; your function was only checked to be "
        "finite and repeatable",
        gates=judge(CHECKS, findings + betting.findings(evidence)),
        contracts=tuple(kernel.contract(model) for kernel in kernels),
    )


def _bounds(model: Posterior, rng: np.random.Generator) -> Iterator[Finding]:
    limits = model.limits
    if model.bounds:
        # Far enough from a large bound that differences keep their digits.
        edges = np.nan_to_num([limits.lower, limits.upper], posinf=0, neginf=0)
        single = np.isfinite(limits.lower) ^ np.isfinite(limits.upper)
        free = rng.normal(size=model.dimension) + single * np.log1p(np.abs(edges).max(axis=0))
        slopes = hamiltonian.slope(lambda time: limits.parameters(free + time)[0], 0.03)  # type: ignore[arg-type,return-value]
        miss = abs(np.log(np.abs(slopes)).sum() - limits.parameters(free)[1]) / model.dimension
        yield finding("bounds", miss, "your bounds", f"the log Jacobian is off by {miss:.3g}")


def _dynamics(kernel: SurrogateHMC, rng: np.random.Generator) -> Iterator[Finding]:
    learned, name = kernel.tuned, "a wrong surrogate of dimension 2"
    assert learned.surrogate
    smooth = replace(learned.surrogate, ceiling=50.0, walls=None)  # differences need no kinks
    phase = Phase.of(stream(0), smooth, learned.frame)
    integrate, step = flow(phase, kernel.program()), min(kernel.length / learned.steps, 0.5)

    def follow(position: np.ndarray, momentum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        phase.position[:], phase.momentum.values[:2] = position, momentum
        integrate(learned.steps, step)
        return phase.position.copy(), phase.momentum.values[:2].copy()

    def height(position: np.ndarray) -> float:
        return phase.density(position.ctypes.data, phase.gradient.ctypes.data)

    for start, momentum in rng.normal(size=(dynamics.POINTS, 2, 2)):
        position, direction = learned.frame.colour(start), learned.frame.factor @ momentum
        error = hamiltonian.reversal_error(follow, position, momentum)
        yield finding("reversal", error, name, f"{kernel.label()} comes back {error:.3g} away")
        centre = np.append(position, momentum)
        volume = hamiltonian.determinant(
            lambda nudge: np.concatenate(follow(*np.split(centre + nudge, 2))),  # noqa: B023
            np.full(4, 1e-7),
        )
        yield finding("jacobian", abs(volume - 1), name, f"the determinant is {volume:.9g}")
        expected = hamiltonian.slope(lambda time: height(position + time * direction), 1e-6)  # noqa: B023
        height(position)
        miss = abs(phase.gradient @ direction - expected) / (1 + abs(expected))
        yield finding("force", miss, name, f"a slope of {expected:.9g} is missed by {miss:.3g}")
