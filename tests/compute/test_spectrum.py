import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from certmc.compute.spectrum import Hermitian, diagonalise


def eigenvalues(dense):
    matrix = Hermitian.with_room(len(dense), np.iscomplexobj(dense))
    matrix.diagonal[:] = dense.diagonal().real
    for row, start in enumerate(matrix.starts[:-1]):
        matrix.real[start : start + row] = dense[row, :row].real
        if matrix.is_complex:
            matrix.imaginary[start : start + row] = dense[row, :row].imag
    return np.sort(matrix.diagonal) if diagonalise.bind(matrix)() == 0 else None


@given(
    st.integers(1, 70), st.booleans(), st.sampled_from([0.0, 0.05, 0.3, 1.0]), st.integers(0, 99)
)
def test_a_random_matrix_of_any_sparsity(order, is_complex, density, seed):
    rng = np.random.default_rng(seed)
    dense = rng.normal(size=(order, order, 2)) @ ([1, 1j] if is_complex else [1, 0])
    dense *= rng.random((order, order)) < density
    dense = (dense + dense.conj().T) / np.sqrt(order)
    assert eigenvalues(dense) == pytest.approx(np.linalg.eigvalsh(dense), abs=5e-14, rel=0)


def _ring(order):
    return np.roll(np.eye(order), 1, 0) + np.roll(np.eye(order), -1, 0)


@pytest.mark.parametrize(
    "dense",
    [
        np.kron(_ring(12), np.eye(12)) + np.kron(np.eye(12), _ring(12)),  # degenerate
        np.ones((33, 33)) / 33,
        np.diag(abs(np.arange(21.0) - 10) / 10) + (np.eye(21, k=1) + np.eye(21, k=-1)) / 10,
        np.outer(*[10.0 ** -np.arange(0, 200, 5)] * 2) * (1 + _ring(40)),  # graded
        1j * (np.eye(17, k=1) - np.eye(17, k=-1)),
        np.eye(9) + 1e-170 * _ring(9),
    ],
)
def test_a_hard_matrix(dense):
    assert eigenvalues(dense) == pytest.approx(np.linalg.eigvalsh(dense), abs=5e-14, rel=0)


def test_a_failure_is_reported():
    assert eigenvalues(np.full((5, 5), np.nan)) is None
