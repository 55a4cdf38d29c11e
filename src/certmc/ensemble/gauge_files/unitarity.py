"""How far links are from their group."""

import itertools

import numpy as np

from certmc.ensemble.gauge_files.layout import last_row
from certmc.lattices.batches import batches

# Single precision's rounding, with room for some drift. It holds for 64-bit files too, as many
# were made in single precision and widened.
LIMIT = 1e-5
_OUTLIER = 100.0


def deviations(links: np.ndarray) -> np.ndarray:
    """For each link, the largest error in the products of its rows, and in a unit determinant."""
    colours = links.shape[-1]
    # Entry by entry over many links is several times faster than matrix by matrix.
    rows = np.ascontiguousarray(np.moveaxis(links, (-2, -1), (0, 1)), np.complex128)
    pairs = itertools.combinations_with_replacement(range(max(1, colours - 1)), 2)
    with np.errstate(all="ignore"):
        errors = [(rows[i] * rows[j].conj()).sum(axis=0) - (i == j) for i, j in pairs]
        if colours > 1:
            completed = last_row(np.moveaxis(rows, (0, 1), (-2, -1)))
            errors += list(rows[-1] - np.moveaxis(completed, -1, 0))
        worst: np.ndarray = np.abs(errors).max(axis=0)
    return np.where(np.isnan(worst), np.inf, worst)


def field_deviations(links: np.ndarray) -> np.ndarray:
    """The same for a whole field, by site and direction, with no temporary of its size."""
    found = np.empty(links.shape[:-2])
    for sites in batches(links.shape[:-3]):
        found[sites] = deviations(links[sites])
    return found


def unguarded_limit(found: np.ndarray, precision: int) -> float:
    """The limit where no checksum vouches for the links: none may be far worse than the rest."""
    usual = float(np.quantile(found, 0.75, method="lower"))
    return min(LIMIT, _OUTLIER * max(usual, float(np.finfo(f"float{precision}").eps)))


def fault(found: np.ndarray, group: str, limit: float = LIMIT) -> str | None:
    """The worst link in words, if it is past the limit. `found` is by site and direction."""
    *site, direction = map(int, np.unravel_index(found.argmax(), found.shape))
    if found.max() <= limit:
        return None
    return (
        f"the link at site {tuple(site)} in direction {direction} is {found.max():.2g} from "
        f"{group}, and {np.count_nonzero(found > limit):,} of {found.size:,} are past the "
        f"unitarity limit of {limit:.2g}"
    )
