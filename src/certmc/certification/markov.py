"""What a transition matrix says. Residuals are relative, so that rare states count in full."""

import math

import numpy as np

from certmc.errors import InputError

_NEGLIGIBLE_FLOW = 1e-30  # relative to the rarer of its two states; keeps clear of underflow
_DENSE_STATES = (
    1024  # up to here, squaring the matrix takes less time than importing SciPy's graphs
)
_BLOCK = 64


def stationarity_residuals(matrix: np.ndarray, law: np.ndarray) -> np.ndarray:
    """|(pi K)_j / pi_j - 1| for each state j."""
    arriving = np.array([math.fsum(column) for column in (matrix.T * law).tolist()])
    return np.asarray(np.abs(arriving / law - 1))


def balance_residuals(matrix: np.ndarray, law: np.ndarray) -> np.ndarray:
    """|pi_i K_ij - pi_j K_ji|, over the larger of the two."""
    flows = law[:, None] * matrix
    floor = _NEGLIGIBLE_FLOW * np.minimum.outer(law, law)
    return np.asarray(np.abs(flows - flows.T) / np.maximum(np.maximum(flows, flows.T), floor))


def communicating_classes(matrix: np.ndarray) -> np.ndarray:
    """For each state, the first state that it can both reach and be reached from."""
    if len(matrix) > _DENSE_STATES:
        from scipy.sparse.csgraph import connected_components

        labels = connected_components(matrix > 0, connection="strong")[1]
        return np.asarray(np.unique(labels, return_index=True)[1][labels])
    reach = (matrix > 0) | np.eye(len(matrix), dtype=bool)
    for _ in range(len(matrix).bit_length()):
        steps = reach.astype(np.float32)
        reach = steps @ steps > 0
    return np.asarray((reach & reach.T).argmax(axis=1))


def period(matrix: np.ndarray) -> int:
    """The period of a matrix with one communicating class."""
    depths = np.full(len(matrix), -1)
    frontier, depth = np.arange(len(matrix)) == 0, 0
    while frontier.any():
        depths[frontier] = depth
        frontier, depth = (matrix[frontier] > 0).any(axis=0) & (depths < 0), depth + 1
    starts, ends = np.nonzero(matrix > 0)
    return int(np.gcd.reduce(depths[starts] + 1 - depths[ends]))


def spectral_gap(matrix: np.ndarray) -> float:
    moduli = np.sort(np.abs(np.linalg.eigvals(matrix)))
    return max(0.0, float(1 - moduli[-2])) if len(matrix) > 1 else 1.0


def stationary_law(matrix: np.ndarray) -> np.ndarray:
    """The law that a chain with one communicating class converges to, rare states included.

    The elimination of Grassmann, Taksar and Heyman never subtracts, so each entry keeps its digits.
    """
    reduced = np.array(matrix, float)
    if communicating_classes(reduced).any():
        raise InputError("the matrix has several communicating classes, so no one stationary law")
    for stop in range(len(reduced), 1, -_BLOCK):
        start = max(stop - _BLOCK, 1)  # the states before it are updated once a block
        for last in range(stop - 1, start - 1, -1):
            reduced[:last, last] /= reduced[last, :last].sum()
            column, row = reduced[:last, last], reduced[last, :last]
            reduced[start:last, :last] += np.outer(column[start:], row)
            reduced[:start, start:last] += np.outer(column[:start], row[start:])
        reduced[:start, :start] += reduced[:start, start:stop] @ reduced[start:stop, :start]
    law = np.ones(len(reduced))
    for state in range(1, len(reduced)):
        law[state] = law[:state] @ reduced[:state, state]
    return np.asarray(law / law.sum())
