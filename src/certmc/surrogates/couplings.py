"""Surrogates that are linear in a few named couplings."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from certmc.lattices.stencil import stencil_of
from certmc.models.couplings import Interaction, Table, build_table
from certmc.models.opaque import FAMILIES, QUADRATIC
from certmc.models.spins import SpinModel
from certmc.models.thermal import LatticeModel

Couplings: TypeAlias = Mapping[str, float]


def interactions_of(model: LatticeModel, couplings: Couplings) -> list[Interaction]:
    names = [name for name in couplings if name in FAMILIES]
    return [Interaction(model.family(name), couplings[name]) for name in names]


def residual_of(model: LatticeModel, cheap: Sequence[Interaction]) -> list[Interaction]:
    """The model's declared terms minus the cheap ones, without those that cancel."""
    terms = {family.name: Interaction(family, coupling) for family, coupling in model.interactions}
    for family, coupling in cheap:
        declared = terms[family.name].coupling if family.name in terms else 0.0
        terms[family.name] = Interaction(family, declared - coupling)
    return [each for each in terms.values() if each.coupling]


def table_of(
    model: SpinModel, interactions: Sequence[Interaction], factor: float, quadratic: float = 0.0
) -> Table:
    """The table of `-factor * H`, for the H with these terms, on the model's lattice."""
    stencil = stencil_of(model.lattice, tuple(each.family for each in interactions))
    weights = [factor * each.coupling for each in interactions]
    largest = max(map(abs, model.levels))
    headroom = largest ** max((each.family.arity for each in interactions), default=1)
    return build_table(stencil, weights, headroom, factor * quadratic)


def feature_table(model: SpinModel, name: str, per_term: bool = False) -> Table:
    """The table of one feature; with `per_term`, in the form that `total` sums."""
    terms = interactions_of(model, {name: 1.0})
    factor = 1 / terms[0].family.arity if per_term and terms else 1.0
    return table_of(model, terms, factor, float(name == QUADRATIC))
