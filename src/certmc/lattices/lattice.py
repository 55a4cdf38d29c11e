"""The one type that describes every lattice and graph."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from certmc.errors import InputError
from certmc.lattices.cells import DIMENSIONS, Cell, unit_cell
from certmc.lattices.edges import SITE_LIMIT, Edges, read_edges
from certmc.spec import AnyCase, Integer, Spec, fold_keys

Kind = Literal[
    "chain", "square", "cubic", "hypercubic", "triangular", "honeycomb", "kagome", "graph"
]
_EdgeField = Annotated[
    Edges,
    PlainValidator(lambda edges: edges, json_schema_input_type=str | list[list[float]]),
    PlainSerializer(Edges.record),
]
_AXIS_LIMIT = 6


class Lattice(Spec):
    """Sites are numbered in C order over the cells, then over the sites of a cell."""

    kind: Annotated[Kind, AnyCase]
    shape: tuple[Annotated[Integer, Field(ge=1)], ...] = Field(
        default=(), description="Unit cells along each axis."
    )
    periodic: bool | tuple[bool, ...] = Field(
        default=True, description="One flag, or one for each axis."
    )
    double_bonds: Annotated[Literal["keep", "merge"] | None, AnyCase] = Field(
        default=None,
        description="Whether terms that a short periodic axis makes coincide all count.",
    )
    edges: _EdgeField | None = Field(
        default=None,
        description="For a graph: a file, or rows, of site, site and an optional coupling.",
    )
    sites: Integer | None = Field(
        default=None,
        ge=1,
        le=SITE_LIMIT,
        description="For a graph with isolated sites: how many in all.",
    )
    first_site: Literal[0, 1] = Field(
        default=0,
        description="For a graph: the number that `edges` gives the first site.",
        exclude=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        fields = fold_keys(given)
        if isinstance(fields.get("shape"), int):
            fields["shape"] = (fields["shape"],)
        sites, first_site = fields.get("sites"), fields.get("first_site", 0)
        if fields.get("edges") is not None:
            if not isinstance(sites, int | None) or first_site not in (0, 1):
                raise InputError("sites must be a whole number, and first_site 0 or 1")
            fields["edges"] = edges = read_edges(fields["edges"], sites, first_site)
            fields["sites"] = int(edges.pairs.max()) + 1 if sites is None else sites
        return fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        graph = self.kind == "graph"
        for key in ("shape", "double_bonds") if graph else ("edges", "sites", "first_site"):
            if getattr(self, key):
                raise InputError(f"{key} does not apply to a {self.kind} lattice. Remove it")
        if graph:
            if self.edges is None or self.periodic is not True:
                raise InputError("a graph takes `edges`, and no `periodic`")
            return self
        axes = DIMENSIONS.get(self.kind)
        if len(self.shape) not in ([axes] if axes else range(1, _AXIS_LIMIT + 1)):
            raise InputError(
                f"the shape of a {self.kind} lattice has {axes or f'1 to {_AXIS_LIMIT}'} "
                f"length(s), such as {[16] * (axes or 4)}; got {list(self.shape)}"
            )
        if len(self.wraps) != len(self.shape):
            raise InputError(f"periodic needs one flag, or {len(self.shape)}: one for each axis")
        if self.site_count > SITE_LIMIT:
            raise InputError(
                f"{self.site_count:,} sites are past the limit of {SITE_LIMIT:,}. "
                "Use a smaller shape"
            )
        return self

    def record(self) -> dict[str, Any]:
        fields = super().record()
        if self.edges:
            return {key: fields[key] for key in ("kind", "edges", "sites")}
        return fields | {"periodic": list(self.wraps)}

    @property
    def extent(self) -> tuple[int, ...]:
        """Cells along each axis. A graph counts as one open axis."""
        return (self.sites,) if self.sites else self.shape

    @property
    def wraps(self) -> tuple[bool, ...]:
        if isinstance(self.periodic, tuple):
            return self.periodic
        return (self.periodic and not self.edges,) * len(self.extent)

    @property
    def cell(self) -> Cell:
        return unit_cell(self.kind, len(self.extent))

    @property
    def grid(self) -> tuple[int, ...]:
        """The extent, then the number of sites in a cell."""
        return (*self.extent, len(self.cell.basis))

    @property
    def site_count(self) -> int:
        return math.prod(self.array_shape)

    @property
    def array_shape(self) -> tuple[int, ...]:
        """The shape of a configuration. Cells of several sites add a last axis."""
        return self.grid if self.grid[-1] > 1 else self.extent

    @property
    def subset(self) -> tuple[int, ...] | None:
        """For a fragment, which sites of the whole lattice it holds."""
        return None

    @property
    def whole(self) -> "Lattice":
        return self

    def fragment(self, sites: tuple[int, ...]) -> "Lattice":
        """These sites alone, with the terms that lie wholly among them."""
        return _Fragment.model_construct(**dict(self), kept=sites, parent=self)

    def describe(self) -> str:
        if self.edges:
            return f"graph of {self.site_count} sites"
        return f"{'x'.join(map(str, self.shape))} {self.kind}"


class _Fragment(Lattice):
    kept: tuple[int, ...]
    parent: Lattice

    @property
    def array_shape(self) -> tuple[int, ...]:
        return (len(self.kept),)

    @property
    def subset(self) -> tuple[int, ...]:
        return self.kept

    @property
    def whole(self) -> Lattice:
        return self.parent

    def describe(self) -> str:
        return f"sites {', '.join(map(str, self.kept))} of the {self.parent.describe()}"
