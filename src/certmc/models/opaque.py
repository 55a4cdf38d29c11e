"""Models whose energy has no terms to read, and is known only by evaluating all of it."""

import abc
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import address_of, offset
from certmc.compute.memory import aligned_zeros
from certmc.compute.routine import Pointer, Routine, call, portable, present
from certmc.errors import InputError
from certmc.lattices.families import SHELLS, Family
from certmc.lattices.far import FAR_SHELLS, far_family
from certmc.models.base import State
from certmc.models.thermal import LatticeModel

USER_WORK = 2_000_000  # a user's function is taken to be the dearest part by far
MOST_FEATURES = 32
QUADRATIC = "quadratic"  # multiplies each site's squared level, or squared last component
FAMILIES = (*FAR_SHELLS, "plaquette", "field")
TERMS = (*FAMILIES, QUADRATIC)  # what a surrogate's couplings can multiply, in any model


class Opaque(NamedTuple):
    """A state's evaluations. Each gives the energy, then any totals that come with it for free."""

    results: Pointer  # the current state's, then a proposed one's
    width: int
    beta: float
    work: int
    evaluate: Routine | None  # (where the totals go): the energy of the values as they now are
    feature: Routine | None  # (index): one of the user's features of them

    @classmethod
    def of(
        cls,
        model: "OpaqueModel",
        evaluate: Routine,
        width: int = 1,
        feature: Routine | None = None,
    ) -> "Opaque":
        results, beta = aligned_zeros(2 * width, np.float64), float(model.inverse_temperature)
        return cls(results, width, beta, model.evaluation_work, evaluate, feature)

    @classmethod
    def absent(cls) -> "Opaque":
        return cls(aligned_zeros(2, np.float64), 1, 0.0, 0, None, None)

    @property
    def current(self) -> np.ndarray:
        return np.asarray(self.results[: self.width])

    def require_finite(self) -> None:
        if not math.isfinite(self.results[0]):
            raise InputError(
                f"the energy of a starting configuration is {self.results[0]}. "
                "It must be finite: give an allowed configuration as `start`"
            )


@portable
def weigh(opaque: Opaque) -> float:
    """Evaluate the values as a proposal. Returns the change in log weight, or NaN if forbidden."""
    proposed = offset(opaque.results, opaque.width)
    proposed[0] = call(opaque.evaluate, address_of(offset(proposed, 1)))
    change: float = -opaque.beta * (proposed[0] - opaque.results[0])
    return change if proposed[0] < np.inf else np.nan


@portable
def keep(opaque: Opaque) -> None:
    """The state that was last weighed becomes the current one."""
    for index in range(opaque.width):
        opaque.results[index] = opaque.results[opaque.width + index]


@portable
def refresh(opaque: Opaque) -> None:
    if present(opaque.evaluate):
        weigh(opaque)
        keep(opaque)


@portable
def write_totals(opaque: Opaque, out: Pointer, sites: int) -> int:
    """Write the totals that came with the current energy, per site, and return their number."""
    for index in range(1, opaque.width):
        out[index - 1] = opaque.results[index] / sites
    return opaque.width - 1


class OpaqueModel(LatticeModel):
    """Kernels reach its weight through the surrogate correction alone."""

    @property
    def opaque(self) -> bool:
        return True

    @property
    def evaluation_work(self) -> int:
        return USER_WORK

    @abc.abstractmethod
    def opaque_part(self, state: State) -> Opaque:
        """What evaluates the state's own `values`."""

    @property
    def own_features(self) -> dict[str, Callable[[np.ndarray], float]]:
        """Functions of a configuration that a surrogate may add up."""
        return {}

    @property
    def usual_shells(self) -> int:
        """How many a surrogate learns by default."""
        return 1

    @property
    def usual_terms(self) -> list[str]:
        """What a cumulative move's surrogate learns beside them."""
        return []

    def family(self, name: str) -> Family:
        """Shells serve surrogates alone here, so a short axis need not be explained."""
        try:
            return super().family(name)
        except InputError:
            if name not in SHELLS:
                raise
        return far_family(self.lattice.whole, name)
