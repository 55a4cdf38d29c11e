"""Ising-type models."""

import functools
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from certmc.compute.team import Team
from certmc.errors import InputError
from certmc.lattices import fragments
from certmc.lattices.families import SHELLS, Family, named_family, pattern_family, single_term
from certmc.models.base import MODELS
from certmc.models.blocks import BlockPlan, plan_blocks
from certmc.models.couplings import Interaction
from certmc.models.spin_state import SpinState
from certmc.models.spins import COUPLING_LIMIT, SmallSystems, SpinModel
from certmc.spec import Integer, Real, Spec

Coupling = Annotated[Real, Field(ge=-COUPLING_LIMIT, le=COUPLING_LIMIT)]
_NAMED = (*SHELLS, "plaquette", "field")
_REACH_LIMIT = 64
_LARGEST_ENUMERATED_TERM = 9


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
class Ising(SpinModel):
    """Spins of +1 or -1. Each term adds minus its coupling times the product of its spins to H."""

    kind: Literal["ising"] = "ising"
    j1: Coupling = Field(default=1.0, description="Nearest neighbours. Positive is ferromagnetic.")
    j2: Coupling = Field(default=0.0, description="Second neighbours, by distance.")
    j3: Coupling = Field(default=0.0, description="Third neighbours, by distance.")
    plaquette: Coupling = Field(
        default=0.0, description="The four spins of each elementary square."
    )
    field: Coupling = Field(default=0.0, description="Each spin alone.")
    terms: tuple[Term, ...] = Field(default=(), description="Any further products of spins.")

    @model_validator(mode="after")
    def _check_terms(self) -> Self:
        _ = self.interactions  # refuses terms that the lattice does not have
        return self

    @functools.cached_property
    def interactions(self) -> list[Interaction]:
        lattice = self.lattice.whole
        found = [
            Interaction(named_family(lattice, name), getattr(self, name))
            for name in _NAMED
            if getattr(self, name)
        ]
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
        return plan_blocks(self.stencil)

    def new_state(self, team: Team, reference: bool = False) -> SpinState:
        return SpinState(self, team, reference)

    def describe(self) -> str:
        couplings = [f"{name}={getattr(self, name):g}" for name in _NAMED if getattr(self, name)]
        further = [f"{len(self.terms)} further term(s)"] if self.terms else []
        return ", ".join(["Ising model", *couplings, *further, self._conditions()])

    def small_systems(self, size: int) -> SmallSystems:
        if self.site_count <= size:
            return SmallSystems([self], [])
        families = [each.family for each in self.interactions]
        omitted = [each.name for each in families if each.arity > _LARGEST_ENUMERATED_TERM]
        terms = [
            term
            for family in sorted(families, key=lambda each: -each.arity)
            if family.name not in omitted
            for term in fragments.example_terms(self.lattice, family)
        ]
        pieces: list[tuple[int, ...]] = []
        for term in terms or [(0,)]:
            if not any(set(term) <= set(piece) for piece in pieces):
                pieces.append(fragments.grow(self.lattice, families, term, size))
        models: list[SpinModel] = [
            self.variant(lattice=self.lattice.fragment(each)) for each in pieces
        ]
        return SmallSystems(models, omitted)

    def full_size_system(self, size: int) -> "Ising":
        if self.site_count <= size:
            return self
        families = [each.family for each in self.interactions]
        return self.variant(lattice=fragments.slab(self.lattice, families, size))
