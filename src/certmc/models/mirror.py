"""Models whose sites can be reflected, so that cluster moves apply to them by embedding.

A *mirror* is a `NamedTuple` of one state's arrays, and of room for the reflection R now chosen. R
is an involution of a site's values that keeps their measure and the pair function M, where a bond
has the energy -J M(a, b). Compiled code calls the mirror's static methods:

`choose(mirror, source, seed)`
    Draw R. `seed` is the first site of a single cluster, or -1 for a sweep. R may depend on the
    seed's value a, provided that it is as likely for R a.
`pair(mirror, site, other)`
    M(a, b), for the two sites' values.
`gap(mirror, site, other)`
    M(a, b) - M(R a, b).
`own_change(mirror, site)`
    What reflecting the site would add to the log weight of the single-site terms, beta included.
`reflect(mirror, site)`
    Replace a by R a.
"""

import abc
from typing import Any

from certmc.compute.routine import method
from certmc.models.base import State
from certmc.models.shells import ShellModel

choose, pair, gap, own_change, reflect = map(
    method, ("choose", "pair", "gap", "own_change", "reflect")
)


class Reflectable(ShellModel):
    @abc.abstractmethod
    def new_mirror(self, state: State) -> Any:
        """A mirror on the state's own arrays, which must always be up to date."""

    @property
    def clusters_suffice(self) -> bool:
        """Whether reflections alone lead from every state to every other."""
        return True

    @property
    @abc.abstractmethod
    def has_site_terms(self) -> bool:
        """Whether `own_change` can be other than zero."""
