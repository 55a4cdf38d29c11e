"""The injected defects, each with the gate that must respond. A new family adds its rows here."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

import certmc as mc
from certmc import defects, fermion_defects, field_defects, posterior_defects, vector_defects
from certmc.certification import electron_defects
from certmc.certification.certificate import Certificate
from certmc.certification.certifier import certify_schedule
from certmc.exact import phi4
from certmc.models.ladder import Ladder
from certmc.selftest.references import RING, SCALARS
from certmc.selftest.sensitivity import Defect

_STATISTICAL = 0.004, 1.0  # sizes between which a statistical gate's limit lies
_LEAPFROG: dict[str, Any] = {"steps": 10, "integrator": "leapfrog"}
_LOOPS: dict[str, Any] = {"measure": "wilson_loops", "distances": 1, "times": 2}
_PARTICLES: dict[str, Any] = {"lattice": mc.square((4, 4)), "temperature": 0.15, "u": 4}
_WALK = field_defects.AskewWalk(step=1.0)
_PLANE = mc.Phi4(lattice=mc.square((4, 4)), m2=SCALARS.m2, lam=SCALARS.lam)
_SPHERES = mc.Vector(lattice=mc.square((4, 4)), components=3, beta=0.7)
_CIRCLES = mc.Gauge(lattice=mc.square((4, 4)), group="u1", beta=2)
_POSTERIOR = mc.Posterior(log_density=lambda x: -x @ x / 2, start=[0, 0])
_SCHWINGER = _CIRCLES.replace(fermions={"kappa": 0.2, "flavours": 2})


def _certify(model: Any, kernel: Any = None, **options: Any) -> Certificate:
    certificate = mc.certify(model, kernel, seed=1, **options)
    assert isinstance(certificate, Certificate)
    return certificate


def _on(model: Any, kernel: Callable[[float], Any]) -> Callable[[float], Certificate]:
    return lambda size: _certify(model, kernel(size))


def _either(model: Any, right: Any, wrong: Any) -> Callable[[float], Certificate]:
    return _on(model, lambda size: wrong if size else right)


@functools.cache
def _typical_values() -> np.ndarray:
    return phi4.open_chain_draws(np.random.default_rng(0), 20_000, 2, SCALARS.m2, SCALARS.lam)


def _with_a_hole(mass: float) -> Any:
    return _WALK.replace(edge=np.quantile(_typical_values(), mass)) if mass else _WALK


def _one_sided_swaps(share: float) -> Certificate:
    sweeps = (mc.Schedule.of(mc.HeatBath(order="fixed")),) * 2
    ladder = Ladder.of(RING, "beta", [0.4, 0.8])
    return certify_schedule(ladder, defects.OneSidedSwaps(sweeps, share), 1, 1)


def _discrete_step(error: float) -> Certificate:
    def step(x: int, rng: np.random.Generator) -> int:
        new = int(rng.integers(4))
        return new if new <= x or rng.random() < (1 - error) * math.exp(x - new) else x

    return _certify(step, states=range(4), log_weight=lambda x: -x)


def _gaussian_step(error: float) -> Certificate:
    def step(x: float, rng: np.random.Generator) -> float:
        new = x + 2 * rng.normal()
        return new if -rng.exponential() < (x * x - new * new) / (2 + 2 * error) else x

    return _certify(step, draw=lambda rng: rng.normal())


DEFECTS = [
    # The six kinds of fault that any generator must be shown to catch.
    Defect(
        "action sign: Metropolis accepts on exp(+dS)",
        "detailed_balance",
        _on(RING, lambda size: defects.WrongSign(order="random", share=size)),
        "share of the way from -dS to +dS",
    ),
    Defect(
        "jacobian: HMC scales one coordinate",
        "jacobian",
        _on(
            _PLANE, lambda size: field_defects.DroppedJacobian(excess=size, length=0.2, **_LEAPFROG)
        ),
        "scale, less 1",
        (1e-10, 0.05),
    ),
    Defect(
        "solver: the endpoint solve is loose",
        "tolerance_stability",
        _on(
            _SCHWINGER,
            lambda size: fermion_defects.LooseEndpoint(steps=4, residual=size or 1e-12),
        ),
        "relative residual",
        (1e-6, 0.1),
    ),
    Defect(
        "reversibility: HMC lacks its last half-kick",
        "reversal",
        _on(_PLANE, lambda size: field_defects.MissingHalfKick(fraction=size, **_LEAPFROG)),
        "share of the kick",
        (1e-10, 1.0),
    ),
    Defect(
        "support: no proposal enters the lowest values",
        "stationarity",
        _on(_PLANE, _with_a_hole),
        "their probability",
        (0.001, 0.5),
    ),
    Defect(
        "boundary: the heat bath omits the periodic bond",
        "stationarity",
        _on(RING, lambda size: defects.MissingBond(share=size)),
        "share of the bond",
    ),
    # Negative controls, by kernel.
    Defect(
        "metropolis: no proposal ratio",
        "stationarity",
        _on(_PLANE, lambda size: _WALK.replace(lean=size)),
        "mean of a unit step",
        (0.002, 0.5),
    ),
    Defect(
        "metropolis: proposals keep to one sector",
        "coverage",
        _either(_PLANE, _WALK, _WALK.replace(one_sector=True)),
    ),
    Defect(
        "metropolis: a fixed order accepts every tie",
        "coverage",
        _either(RING, mc.Metropolis(order="fixed"), defects.UnscaledMetropolis(order="fixed")),
    ),
    Defect(
        "heat bath: a wrong local field",
        "stationarity",
        _on(RING, lambda size: defects.WrongField(field=size)),
        "beta times the field added",
    ),
    Defect(
        "heat bath: a reused random address",
        "addresses",
        _either(RING, mc.HeatBath(order="palindromic"), defects.ReusedDraws()),
    ),
    Defect(
        "heat bath: vector spins at a wrong temperature",
        "stationarity",
        _on(_SPHERES, lambda size: vector_defects.WrongTemperature(factor=1 + size)),
        "relative error in beta",
        _STATISTICAL,
    ),
    Defect(
        "heat bath: links at a wrong beta",
        "conditional_law",
        _on(_CIRCLES, lambda size: field_defects.WrongBeta(factor=1 + size)),
        "relative error in beta",
        _STATISTICAL,
    ),
    Defect(
        "cluster: Wolff omits the periodic bond",
        "stationarity",
        _on(RING, lambda size: defects.MissingClusterBond(share=size)),
        "share of the bond",
    ),
    Defect(
        "cluster: the ferromagnetic rule on frustrated bonds",
        "stationarity",
        lambda size: _certify(RING.replace(j2=-size), defects.NaiveWolff()),
        "-j2",
    ),
    Defect(
        "cluster: a global flip alone",
        "coverage",
        _either(RING, [defects.GlobalFlip(), mc.HeatBath()], defects.GlobalFlip()),
    ),
    Defect(
        "overrelax: no refreshment",
        "coverage",
        _either(_SPHERES, [mc.Overrelax(), mc.HeatBath()], mc.Overrelax()),
    ),
    Defect(
        "overrelax: the reflection is pushed aside",
        "energy_conservation",
        _on(_SPHERES, lambda size: [vector_defects.StretchedReflection(bias=size), mc.HeatBath()]),
        "length of the push",
        (1e-15, 0.01),
    ),
    Defect(
        "hmc: it stops by a forward-only condition",
        "reversal",
        _on(_PLANE, lambda size: field_defects.ForwardStop(fraction=size, **_LEAPFROG)),
        "share of the last step",
        (1e-10, 1.0),
    ),
    Defect(
        "hmc: a wrong force",
        "force",
        _on(_PLANE, lambda size: field_defects.WrongForce(factor=1 + size, **_LEAPFROG)),
        "relative error in the hopping",
        (1e-9, 0.1),
    ),
    Defect(
        "pseudofermions: a stale solution",
        "solver_history",
        _either(_SCHWINGER, mc.HMC(steps=4), fermion_defects.StaleSolution(steps=4)),
    ),
    Defect(
        "pseudofermions: the spectrum leaves the interval",
        "rational_interval",
        _on(
            _CIRCLES.replace(fermions={"kappa": 0.2, "flavours": 1}),
            lambda size: fermion_defects.IntervalExcursion(steps=4, share=size),
        ),
        "share of the interval, in log x",
        (0.05, 0.75),
    ),
    Defect(
        "tempering: a swap omits one replica's factor",
        "swap_balance",
        _one_sided_swaps,
        "share of its exponent",
    ),
    Defect(
        "multilevel: links on a boundary move",
        "factorisation",
        _either(_CIRCLES, mc.Multilevel(**_LOOPS), field_defects.LeakyBoundaries(**_LOOPS)),
    ),
    Defect(
        "self-learning: no correction for the surrogate",
        "stationarity",
        _on(
            RING.replace(j2=0.2),
            lambda size: defects.Uncorrected(move="wolff", surrogate={"j1": 1.25}, share=size),
        ),
        "share of the correction",
    ),
    Defect(
        "electrons: the matrix lacks a periodic hop",
        "measurement",
        lambda size: _certify(
            (electron_defects.MissingHop if size else mc.FalicovKimball)(**_PARTICLES),
            mc.Metropolis(),
        ),
    ),
    Defect(
        "delayed acceptance: no correction for the surrogate",
        "stationarity",
        _on(_POSTERIOR, lambda size: posterior_defects.NoCorrection(factor=1 - size)),
        "share of the correction",
        _STATISTICAL,
    ),
    Defect(
        "dram: no second-stage factor",
        "stationarity",
        _on(_POSTERIOR, lambda size: posterior_defects.NoSecondStageFactor(factor=1 - size)),
        "share of its logarithm",
        _STATISTICAL,
    ),
    Defect(
        "dram: NaN is accepted",
        "support",
        _either(_POSTERIOR, mc.DRAM(), posterior_defects.AcceptsNaN()),
    ),
    Defect(
        "your step: a wrong acceptance, enumerated",
        "stationarity",
        _discrete_step,
        "relative error",
        (1e-17, 0.5),
    ),
    Defect(
        "your step: a wrong temperature, on a Gaussian",
        "stationarity",
        _gaussian_step,
        "relative error",
        _STATISTICAL,
    ),
]
