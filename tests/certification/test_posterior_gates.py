import numpy as np
import pytest

import certmc as mc
from certmc.certification.posteriors.stand_in import PLANE, mislearned, sketch
from certmc.kernels.posteriors.delayed import DelayedAcceptance
from certmc.kernels.posteriors.densities import heights_of
from certmc.kernels.posteriors.mixture import mixture_density
from certmc.kernels.posteriors.proposals import jump, path
from certmc.models.posteriors.bounds import Bounds
from certmc.rng.stream import stream


def normal(x):
    return -x @ x / 2


PLAIN = mc.Posterior(normal, start=[0.5, 0.5, 0.5], bounds=[(0, None), (-1, 2), (None, 1e6)])
LAYERED = PLAIN.replace(cheap=[normal, normal])
FORWARD = mc.Posterior(forward=lambda x: x, data=[0, 0], noise=1, start=[0, 0])
DEFECTS = mc.posterior_defects


@pytest.mark.parametrize(
    ("model", "kernel"),
    [
        (PLAIN, None),
        (PLAIN, mc.SLMC(surrogate="network")),
        (PLAIN, mc.HMC()),
        (PLAIN, mc.SLMC(move="hmc", surrogate="network", length=1.0)),
        (PLAIN, mc.DRAM()),
        (PLAIN, [mc.DRAM(stages=1), mc.HMC(integrator="leapfrog")]),
        (LAYERED, None),
        (LAYERED, mc.HMC()),
        (FORWARD, None),
        (FORWARD, mc.HMC(integrator="omelyan4")),
    ],
)
def test_each_kernel_passes_with_a_wrong_surrogate(model, kernel):
    certificate = mc.certify(model, kernel)
    assert certificate.passed, certificate
    assert "stand-in" in certificate.claim
    assert certificate.true_evaluations <= 10


@pytest.mark.parametrize(
    ("kernel", "gate"),
    [
        (DEFECTS.NoCorrection(), "stationarity"),
        (DEFECTS.NoCorrection(factor=0.8), "stationarity"),
        (DEFECTS.NoKineticEnergy(), "stationarity"),
        (DEFECTS.MissingHalfKick(), "reversal"),
        (DEFECTS.NoSecondStageFactor(), "stationarity"),
        (DEFECTS.AcceptsNaN(), "support"),
    ],
)
def test_each_defect_fails(kernel, gate):
    assert mc.certify(PLAIN, kernel).gates[gate].status == "fail"


def test_a_defect_samples_nothing():
    with pytest.raises(mc.CertificateError, match="stationarity"):
        mc.sample(PLAIN, DEFECTS.NoSecondStageFactor(), max_evaluations=400, seed=1)


def test_a_dropped_jacobian_of_the_bounds_fails(monkeypatch):
    right = Bounds.parameters
    monkeypatch.setattr(Bounds, "parameters", lambda self, free: (right(self, free)[0], 0.0))
    assert mc.certify(PLAIN).gates["bounds"].status == "fail"


def test_certifying_costs_at_most_ten_evaluations():
    calls = []
    mc.certify(mc.Posterior(lambda x: calls.append(x) or normal(x), start=[0, 0]))
    assert 2 <= len(calls) <= 10


def test_a_mixture_has_the_density_and_the_draws_of_its_students():
    from scipy import stats

    mixture = mislearned(sketch(DelayedAcceptance(surrogate="network"), PLAIN)).surrogate.mixture
    parts = [
        stats.multivariate_t(mean, factor @ factor.T, freedom, seed=1)
        for mean, factor, freedom in zip(
            mixture.means, mixture.factors, mixture.freedoms, strict=True
        )
    ]
    ours = path(jump(stream(1), mixture), PLANE.centre, 50_000)
    expected = np.log(mixture.weights @ [each.pdf(ours[:500]) for each in parts])
    assert heights_of(mixture_density(mixture), ours[:500]) == pytest.approx(expected, abs=1e-9)
    theirs = np.vstack(
        [each.rvs(int(50_000 * share)) for each, share in zip(parts, mixture.weights, strict=True)]
    )
    for axis in range(2):
        assert stats.ks_2samp(ours[:, axis], theirs[:, axis]).pvalue > 1e-3
