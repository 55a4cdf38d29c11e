"""What the further observables of fields have in common: their keys, and their limits."""

import abc
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from certmc.compute.routine import Routine
from certmc.errors import InputError
from certmc.models.base import MOST_MEASURED, Observables
from certmc.models.fields.state import FieldState
from certmc.spec import Integer, Real, Spec


def _listed(given: object) -> object:
    return [given] if isinstance(given, int | float | str) else given


def _rising(given: tuple[Any, ...]) -> tuple[Any, ...]:
    if not given:
        raise ValueError("the list is empty. Give a value, or remove the key")
    return tuple(sorted(set(given)))


OneOrMore = BeforeValidator(_listed)
Steps = Annotated[tuple[Annotated[Integer, Field(ge=0)], ...], OneOrMore, AfterValidator(_rising)]
FlowTimes = Annotated[
    tuple[Annotated[Real, Field(ge=1e-6)], ...], OneOrMore, AfterValidator(_rising)
]


class Measure(abc.ABC):
    """Further observables of one model. Making one refuses what cannot be measured."""

    observables: Observables
    site_bytes: int  # of working memory

    @abc.abstractmethod
    def probe(self, state: FieldState) -> Routine:
        """A routine that writes the measured values to an address, and returns their count."""


def check_keys(asker: Spec, asked: Sequence[str], users: Mapping[str, Sequence[str]]) -> None:
    """Refuse a key that none of the measures asked for would use."""
    for key, names in users.items():
        if getattr(asker, key) is not None and not {*names} & {*asked}:
            options = " or ".join(f'"{each}"' for each in names)
            raise InputError(f"{key} has no effect unless measure holds {options}. Add one")


def check_count(count: float, remedy: str = "Ask for fewer distances or times") -> None:
    if count > MOST_MEASURED:
        raise InputError(
            f"measure: that is {count:,.0f} values a draw, and the limit is {MOST_MEASURED:,}. "
            f"{remedy}"
        )


def separations(key: str, given: Sequence[int] | None, side: int, least: int) -> Sequence[int]:
    """Those that were given for an axis, or else all up to half of its side."""
    if given and not (least <= given[0] and given[-1] < side):
        raise InputError(
            f"{key}: along a side of {side} sites, each must lie from {least} to {side - 1}"
        )
    return given or range(least, side // 2 + 1)


def placements(side: int, wraps: bool, separation: int) -> int:
    """How many pairs of sites along an axis are so far apart."""
    return side if wraps else side - separation


def fitted(steps: Sequence[int] | None, side: int) -> tuple[int, ...]:
    """The first and the last of some separations, or of the default ones, on a shorter side."""
    ends = (steps[0], steps[-1]) if steps else (1, side // 2)
    return tuple(sorted({min(each, side - 1) for each in ends}))
