import numpy as np
import pytest
from field_support import with_fermions
from hypothesis import given
from hypothesis import strategies as st

from certmc.exact import gauge, wilson_dirac
from certmc.kernels.fields.fermions.ratios import pair, zolotarev
from certmc.kernels.fields.fermions.settings import Rational, assured_interval


def test_zolotarevs_error_is_the_published_one_and_alternates():
    ratio, x = zolotarev((1e-6, 1.0), 16), np.geomspace(1e-6, 1, 20_001)
    assert ratio.error((1e-6, 1.0)) == pytest.approx(1.2e-8, rel=0.05)
    errors = np.sqrt(x) * ratio(x) - 1
    assert np.count_nonzero(np.diff(np.sign(errors))) == 2 * 16 + 1  # so no ratio does better
    assert ratio.error((1e-7, 1.0)) > 1e-3


@given(
    st.floats(1e-8, 0.5), st.integers(1, 30), st.lists(st.floats(0.01, 3), max_size=3, unique=True)
)
def test_the_fractions_and_the_root_are_the_ratio(low, degree, masses):
    q = np.sqrt(np.geomspace(low, 4, 50)) * (-1) ** np.arange(50)
    for ratio in [zolotarev((low, 4.0), degree), *pair(sorted(masses))]:
        constant, residues = ratio.fractions()
        summed = constant + (residues / np.add.outer(q * q, ratio.poles)).sum(axis=1)
        assert summed == pytest.approx(ratio(q * q), rel=1e-12)
        parts, (a, b) = np.vstack([q**0, 1 / np.add.outer(ratio.zeros, q * q)]), ratio.root().T
        assert np.abs(a @ parts + 1j * q * (b @ parts)) ** 2 * ratio(q * q) == pytest.approx(
            1, 1e-9
        )
    assert np.prod([each(q * q) for each in pair(sorted(masses))], axis=0) == pytest.approx(q**-2)


@pytest.mark.parametrize("shape", [(4, 4), (3, 4)])
@pytest.mark.parametrize("kappa", [0.01, 0.2, 0.249])
def test_the_default_interval_holds_even_the_extreme_spectrum(shape, kappa):
    model = with_fermions(shape, kappa=kappa, flavours=1)
    low, high = assured_interval(model)
    lightest = np.ones((*shape, 2, 1, 1), complex)
    lightest[:, -1, 1] = -1  # which makes time periodic
    for links in (lightest, gauge.haar(np.random.default_rng(1), (*shape, 2), 1)):
        squares = (
            np.linalg.eigvalsh(wilson_dirac.hermitian_matrix(links, model.wraps, kappa)[0]) ** 2
        )
        assert low <= squares.min() and squares.max() <= high
        assert links is not lightest or squares.min() < 1.03 * low
    settled = Rational().settled(model)
    assert settled.largest_error <= 1e-10
    assert (
        settled.degree == 1 or zolotarev((low, high), settled.degree - 1).error((low, high)) > 1e-10
    )
