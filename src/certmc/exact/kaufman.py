"""Kaufman's closed form (1949) for the nearest-neighbour Ising ferromagnet on a finite torus."""

import numpy as np

from certmc.errors import InputError

_CONTOUR_POINTS = 64


def kaufman(shape: tuple[int, int], beta: float) -> dict[str, float]:
    """`log_z`, `energy_per_site` and `specific_heat` for j1 = 1, with double bonds kept."""
    if len(shape) != 2 or min(shape) < 2 or not 0 < beta < 10:
        raise InputError("Kaufman's solution needs two sides of at least 2, and 0 < beta < 10")
    sites = shape[0] * shape[1]
    # Derivatives by Cauchy's formula, on a circle well inside the nearest zero of Z.
    radius = min(beta / 4, 0.05 / max(shape))
    turns = np.exp(2j * np.pi * np.arange(_CONTOUR_POINTS) / _CONTOUR_POINTS)
    logs = np.array([_log_z(*shape, beta + radius * turn) for turn in turns])
    series = np.fft.fft(logs.real).real / _CONTOUR_POINTS
    return {
        "log_z": float(series[0]),
        "energy_per_site": float(-2 * series[1] / radius / sites),
        "specific_heat": float(beta**2 * 4 * series[2] / radius**2 / sites),
    }


def _log_z(rows: int, columns: int, coupling: complex) -> complex:
    angles = np.pi * np.arange(2 * columns) / columns
    sinh = np.sinh(2 * coupling)
    # cosh(gamma) - 1, in a form that keeps its digits at the critical point.
    excess = (sinh - 1) ** 2 / sinh + 2 * np.sin(angles / 2) ** 2
    gammas = 2 * np.arcsinh(np.sqrt(excess / 2))
    gammas[0] = 2 * coupling + np.log(np.tanh(coupling))  # this one changes sign there
    halves = rows * gammas / 2
    flipped = np.where(halves.real < 0, -1, 1)
    tails = np.exp(-2 * flipped * halves)
    terms = []
    for parity in (slice(0, None, 2), slice(1, None, 2)):
        common = (flipped * halves)[parity].sum()
        terms.append(common + np.log(1 + tails[parity]).sum())
        terms.append(common + np.log(flipped[parity] * (1 - tails[parity])).sum())
    largest = max(term.real for term in terms)
    total = largest + np.log(np.exp(np.array(terms) - largest).sum())
    return complex(total + rows * columns / 2 * np.log(2 * sinh) - np.log(2))
