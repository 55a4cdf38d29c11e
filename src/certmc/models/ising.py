"""Ising-type models."""

import functools
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from certmc.compute.team import Team
from certmc.errors import InputError
from certmc.lattices.families import Family, pattern_family, single_term
from certmc.models.base import MODELS, Observables
from certmc.models.blocks import BlockPlan, plan_terms
from certmc.models.couplings import Interaction
from certmc.models.shells import ShellModel
from certmc.models.spin_state import SpinState
from certmc.models.spins import SpinModel
from certmc.models.thermal import Coupling
from certmc.spec import Integer, Spec

_REACH_LIMIT = 64


class Term(Spec):
    """Adds `-coupling` times a product of spins to H."""

    offsets: tuple[
        tuple[Annotated[Integer, Field(ge=-_REACH_LIMIT, le=_REACH_LIMIT)], ...], ...
    ] = Field(
        default=(), description="The spins' offsets from a cell. The term is placed at every cell."
    )
    sites: tuple[Annotated[Integer, Field(ge=0, lt=2**31)], ...] = Field(
        default=(), description="Or the numbers of the sites of a single term."
    )
    coupling: Coupling

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.offsets) == bool(self.sites):
            raise InputError("a term takes exactly one of offsets and sites")
        return self


@MODELS.register
class Ising(SpinModel, ShellModel):
    """Spins of +1 or -1, with the weight exp(-beta H) and no determinant.

    Each term adds minus its coupling times the product of its spins to H.
    """

    kind: Literal["ising"] = "ising"
    plaquette: Coupling = Field(
        default=0.0, description="The four spins of each elementary square."
    )
    field: Coupling = Field(default=0.0, description="Each spin alone.")
    terms: tuple[Term, ...] = Field(default=(), description="Any further products of spins.")

    @functools.cached_property
    def interactions(self) -> list[Interaction]:
        lattice = self.lattice.whole
        named = ((name, getattr(self, name)) for name in ("plaquette", "field"))
        found = self.shells + [Interaction(self.family(name), each) for name, each in named if each]
        listed: dict[int, list[tuple[np.ndarray, float]]] = {}
        for index, term in enumerate(self.terms):
            name = f"terms.{index}"
            if term.offsets:
                found.append(
                    Interaction(pattern_family(lattice, name, term.offsets), term.coupling)
                )
            else:
                sites = single_term(lattice, name, term.sites)
                listed.setdefault(len(sites), []).append((sites, term.coupling))
        for arity, terms in sorted(listed.items()):
            members, scales = (np.array(column) for column in zip(*terms, strict=True))
            found.append(Interaction(Family(f"{arity}-site terms", (), (), members, scales), 1.0))
        return [each for each in found if each.coupling]

    @functools.cached_property
    def block_plan(self) -> BlockPlan | None:
        return plan_terms(self.lattice, tuple(each.family for each in self.interactions))

    @property
    def even(self) -> bool:
        """Whether flipping every spin keeps the energy."""
        return all(each.family.arity % 2 == 0 for each in self.interactions)

    @property
    def own_observables(self) -> Observables:
        own = super().own_observables
        # Without that symmetry, the two signs of m differ in everything, so both must be visited.
        return (
            replace(own, vanishing=("m",)) if self.even else replace(own, guides=(*own.guides, "m"))
        )

    def own_state(self, team: Team, reference: bool) -> SpinState:
        return SpinState(self, team, reference)

    def describe(self) -> str:
        further = f" with {len(self.terms)} further term(s)" * bool(self.terms)
        return self._description(f"Ising model{further}", "plaquette", "field")
