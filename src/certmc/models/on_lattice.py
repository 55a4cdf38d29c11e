"""What every model on a lattice has, whether or not it has a temperature."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from certmc.lattices.lattice import Lattice
from certmc.models.base import Target
from certmc.models.callables import not_stored, source_of


class OnLattice(Target):
    lattice: Lattice
    measure: tuple[str, ...] = ()
    # Further keys that only shape what is measured, each with the measures that use it.
    measure_keys: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    observe: SkipJsonSchema[dict[str, Callable[[np.ndarray], float]]] = Field(
        default={},
        exclude=True,
        description="Functions of a configuration, measured at every draw.",
    )

    def __init__(self, lattice: Any = None, **fields: Any) -> None:
        super().__init__(**fields if lattice is None else {"lattice": lattice, **fields})

    def record(self) -> dict[str, Any]:
        sources = {name: source_of(function) for name, function in self.observe.items()}
        return super().record() | {"lattice": self.lattice.record(), "observe": sources}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(**{**record, "observe": dict.fromkeys(record["observe"], not_stored)})

    @property
    def site_count(self) -> int:
        return self.lattice.site_count

    @property
    def fallible(self) -> bool:
        return self.opaque or bool(self.observe)

    @functools.cached_property
    def bare(self) -> Self:
        """The same distribution, with nothing further to measure."""
        if not (self.measure or self.observe):
            return self
        return self.variant(measure=(), observe={}, **dict.fromkeys(self.measure_keys))

    @property
    def system_name(self) -> str:
        """How a certificate names this model as a system that it checked."""
        return ("" if self.lattice.subset else "the ") + self.lattice.describe()
