import math

import pytest

import certmc as mc
from certmc.certification import electron_defects as broken

CUBE = {"lattice": mc.cubic((3, 3, 3)), "temperature": 0.13}
PARTICLES = {"lattice": mc.square((6, 6)), "temperature": 0.15, "u": 4}
FALICOV_KIMBALL, MAGNET = mc.FalicovKimball(**PARTICLES), mc.DoubleExchange(**CUBE, hund=16, mu=-8)
OWN = mc.Model(mc.square((4, 4)), components=2, beta=0.01, energy=lambda spins: spins.sum())
WALK = {"surrogate": {"j1": 0.07, "j2": -0.01}, "steps": 100}
SCREENED = {"surrogate": WALK["surrogate"] | {"coarse": 0.9, "coarse_j1": -0.02}, "steps": 100}


def failed(certificate):
    return {name for name, gate in certificate.gates.items() if gate.status == "fail"}


@pytest.mark.parametrize(
    ("model", "kernel", "claim"),
    [
        (FALICOV_KIMBALL, mc.SLMC(**WALK), "exact on sites"),
        (mc.FalicovKimball(mc.kagome((2, 2)), beta=900, u=1e3), mc.Metropolis(), "exact on sites"),
        (MAGNET, mc.SLMC(**SCREENED, screens=4), "no drift"),
        (mc.DoubleExchange(**CUBE, hund=1e5, mu=-5e4), mc.Metropolis(step=1), "no drift"),
    ],
)
def test_a_right_kernel_passes(model, kernel, claim):
    certificate = mc.certify(model, kernel)
    assert certificate.passed, certificate
    assert claim in certificate.claim


@pytest.mark.parametrize(
    ("model", "kernel", "gates"),
    [
        (FALICOV_KIMBALL, mc.defects.Uncorrected(**WALK), {"stationarity", "local_change"}),
        (FALICOV_KIMBALL, broken.StaleEnergy(**WALK), {"measurement"}),
        (broken.MissingHop(**PARTICLES), mc.Metropolis(), {"stationarity", "measurement"}),
        (MAGNET, broken.UncorrectedWalk(**WALK), {"stationarity", "local_change"}),
        (MAGNET, broken.MismatchedWalk(**WALK), {"stationarity", "local_change"}),
        (MAGNET, broken.UncorrectedScreen(**SCREENED, screens=2), {"stationarity"}),
        (broken.NoBerryPhase(**CUBE, hund=math.inf, mu=0), mc.SLMC(**WALK), {"measurement"}),
        (OWN, broken.UncorrectedWalk(**WALK), {"stationarity"}),  # far too weak, as it is given
    ],
)
def test_a_defect_fails(model, kernel, gates):
    assert gates <= failed(mc.certify(model, kernel))
