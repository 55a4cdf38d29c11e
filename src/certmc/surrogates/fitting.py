"""The two fits of a linear surrogate. Each corrects a guess, and keeps it where data are silent."""

import numpy as np

_RELATIVE_CUTOFF = 1e-9


def least_squares(guess: np.ndarray, features: np.ndarray, energies: np.ndarray) -> np.ndarray:
    """The couplings for which `constant - features @ couplings` best matches the energies."""
    columns = np.column_stack([features, -energies - features @ guess])
    columns -= columns[0]  # so that a column that never varies is exactly zero
    columns -= columns.mean(axis=0)
    return least_variance(guess, np.einsum("si,sj->ij", columns, columns))


def refit(guess: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`least_variance`, and the moments as they would be about its answer, for adding more to."""
    couplings = least_variance(guess, moments)
    shift = np.eye(len(moments))
    shift[-1, :-1] = guess - couplings
    return couplings, shift @ moments @ shift.T


def least_variance(guess: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The couplings that minimise the mean square of what the surrogate misses.

    `moments` sums outer products of (the features, what `guess` missed of -H). Over proposals,
    where each is a change, this minimises the spread of dH_true - dH_eff about zero.
    """
    correction = np.linalg.lstsq(moments[:-1, :-1], moments[:-1, -1], rcond=_RELATIVE_CUTOFF)[0]
    # Rounding hides the last bits, which differ between builds of LAPACK.
    return np.array([float(f"{value:.9g}") + 0.0 for value in np.round(guess + correction, 12)])
