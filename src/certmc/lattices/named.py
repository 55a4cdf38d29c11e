"""Lattices by name."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol

from certmc.lattices.lattice import Lattice


class _Builder(Protocol):
    def __call__(
        self,
        shape: int | Sequence[int],
        periodic: bool | Sequence[bool] = True,
        double_bonds: Literal["keep", "merge"] | None = None,
    ) -> Lattice: ...


def _named(kind: str, summary: str) -> _Builder:
    def build(
        shape: int | Sequence[int],
        periodic: bool | Sequence[bool] = True,
        double_bonds: Literal["keep", "merge"] | None = None,
    ) -> Lattice:
        fields: dict[str, Any] = {"kind": kind, "shape": shape, "periodic": periodic}
        return Lattice(**fields, double_bonds=double_bonds)

    build.__name__ = build.__qualname__ = kind
    build.__doc__ = f"{summary} `shape` counts unit cells; `periodic` is one flag, or one an axis."
    return build


chain = _named("chain", "Sites in a line or a ring.")
square = _named("square", "The square lattice.")
cubic = _named("cubic", "The simple cubic lattice.")
hypercubic = _named("hypercubic", "The right-angled lattice in one to six dimensions.")
triangular = _named("triangular", "The square lattice with the (+1, +1) diagonal as a third bond.")
honeycomb = _named("honeycomb", "The honeycomb lattice, with two sites to a cell.")
kagome = _named("kagome", "The kagome lattice, with three sites to a cell.")


def graph(edges: Any, sites: int | None = None, first_site: Literal[0, 1] = 0) -> Lattice:
    """Any graph, from a file or from rows of (site, site) or (site, site, coupling).

    An edge's coupling multiplies the model's `j1`. Give `sites` if some have no edge.
    """
    return Lattice(kind="graph", edges=edges, sites=sites, first_site=first_site)
