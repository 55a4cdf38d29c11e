"""Small pieces of linear algebra for compiled code."""

import numpy as np

from certmc.compute.memory import aligned
from certmc.compute.routine import Pointer, portable


@portable
def multiply(matrix: Pointer, vector: Pointer, out: Pointer, size: int, scale: float) -> None:
    """Add `scale` times a square matrix's product with a vector."""
    for row in range(size):
        product = 0.0
        for column in range(size):
            product += matrix[row * size + column] * vector[column]
        out[row] += scale * product


def in_lanes(rows: np.ndarray, width: int, fill: float = 0.0) -> np.ndarray:
    """As (block, column, lane), with a row to a lane."""
    rows = rows.reshape(len(rows), -1)
    padded = np.pad(rows, ((0, -len(rows) % width), (0, 0)), constant_values=fill)
    return aligned(padded.reshape(-1, width, rows.shape[1]).mT.astype(float))
