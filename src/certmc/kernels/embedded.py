"""Wolff, Swendsen-Wang and self-learning for every model that can be reflected."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from certmc.compute.routine import Routine
from certmc.compute.team import Team
from certmc.errors import InputError
from certmc.kernels.base import (
    Builder,
    Chain,
    Contract,
    Kernel,
    Move,
    Pilot,
    specialised,
    specialises,
)
from certmc.kernels.bonds import Bonds, each_row, row_bonds, site_bonds
from certmc.kernels.clusters import SwendsenWang, Wolff
from certmc.kernels.correction import Corrector
from certmc.kernels.embedded_cluster import embedded_cluster
from certmc.kernels.embedded_sweep import embedded_sweep
from certmc.kernels.embedding import EmbeddedTable, PairTotal, pair_total, sign_workspace
from certmc.kernels.learning import Observer
from certmc.kernels.local import HeatBath, Metropolis
from certmc.kernels.slmc import SLMC
from certmc.models.base import Target
from certmc.models.mirror import Reflectable
from certmc.models.thermal import LatticeModel
from certmc.surrogates.couplings import Couplings, interactions_of, residual_of


def _reflectable(model: Target) -> Reflectable:
    assert isinstance(model, Reflectable)
    return model


def _embedded(
    model: Reflectable, surrogate: Couplings | None, sweep: bool, observer: Observer | None = None
) -> Builder:
    """Clusters on the surrogate's bonds, or on the model's own, corrected for all else."""
    cheap = model.shells if surrogate is None else interactions_of(model, surrogate)
    missed = residual_of(model, cheap)
    bonds, residual = site_bonds(model, cheap), site_bonds(model, missed)
    bonds_only = not (model.has_site_terms or any(model.site_couplings))
    perceive = _perceiver(model, [bonds, residual]) if bonds_only else None
    bonds = each_row(row_bonds(bonds)) if sweep else bonds
    features = _features(model, list(surrogate or ())) if observer else []

    def build(chain: Chain) -> Move:
        at, mirror = sign_workspace(chain, model.site_count), model.new_mirror(chain.state)
        corrector = Corrector(
            EmbeddedTable(mirror, residual, model.has_site_terms)
            if missed or model.has_site_terms
            else None,
            observer.of([EmbeddedTable(mirror, each, False) for each in features])
            if observer
            else None,
        )
        if sweep:
            step = embedded_sweep(at, bonds, mirror, corrector, chain.team)
        else:
            step = embedded_cluster(at, bonds, mirror, corrector)
        return Move(step, at.counts, perceive=perceive)

    return build


def _perceiver(
    model: Reflectable, tables: list[Bonds]
) -> Callable[[np.ndarray, np.ndarray], float]:
    def log_weight(values: np.ndarray) -> float:
        state = model.bare.new_state(Team.of(1), reference=True)
        state.assign(values)
        parts = (EmbeddedTable(model.new_mirror(state), each, False) for each in tables)
        return sum(pair_total.bind(PairTotal(each, model.site_count))() for each in parts)

    return lambda old, new: log_weight(new) - log_weight(old)


def _features(model: Reflectable, names: Sequence[str]) -> list[Bonds]:
    """Each shell's bonds, with strength 1."""
    unit = 1 / model.inverse_temperature
    return [site_bonds(model, interactions_of(model, {name: unit})) for name in names]


def _contract(plain: Contract) -> Contract:
    return plain.replace(
        proposal=f"choose a reflection, and in the Ising model that it embeds, {plain.proposal}",
        correction=plain.correction.replace("the field", "the single-site terms"),
        geometry="a reflection: an involution that keeps the measure",
        numerics="double precision; chances are realised exactly",
        coverage="any site can be reflected alone",
    )


@specialises(Wolff, Reflectable)
class EmbeddedWolff(Wolff):
    def resolve(self, model: Target) -> Self:
        return self

    def contract(self, model: Target) -> Contract:
        return _contract(super().contract(model))

    def builder(self, model: Target) -> Builder:
        return _embedded(_reflectable(model), None, sweep=False)


@specialises(SwendsenWang, Reflectable)
class EmbeddedSwendsenWang(SwendsenWang):
    bytes_per_site = 100

    def resolve(self, model: Target) -> Self:
        return self

    def contract(self, model: Target) -> Contract:
        return _contract(super().contract(model))

    def builder(self, model: Target) -> Builder:
        return _embedded(_reflectable(model), None, sweep=True)


@specialises(SLMC, Reflectable)
class EmbeddedSLMC(SLMC):
    bytes_per_site = 100

    def check(self, model: LatticeModel) -> None:
        if self.move not in ("wolff", "swendsen_wang"):
            raise InputError(
                f'for a {model.kind} model, slmc has move = "wolff" or "swendsen_wang", '
                "with a surrogate of j1, j2 and j3"
            )

    def contract(self, model: Target) -> Contract:
        return _contract(super().contract(model))

    def followers(self, model: Target) -> list[Kernel]:
        """With no move named, the choice is ours, and must be valid by itself."""
        return [] if self.move or _reflectable(model).clusters_suffice else [HeatBath()]

    def companions(self, pilot: Pilot) -> list[Kernel]:
        return [specialised(Metropolis(), pilot.model).resolve(pilot.model).learn(pilot)[0]]

    def feature_probe(
        self, model: LatticeModel, names: Sequence[str]
    ) -> Callable[[Chain], list[Routine]]:
        reflectable = _reflectable(model)
        features = _features(reflectable, names)

        def probe(chain: Chain) -> list[Routine]:
            mirror = reflectable.new_mirror(chain.state)
            return [
                pair_total.bind(PairTotal(EmbeddedTable(mirror, each, False), model.site_count))
                for each in features
            ]

        return probe

    def proposals(
        self, model: LatticeModel, surrogate: Couplings, observer: Observer | None
    ) -> Builder:
        return _embedded(_reflectable(model), surrogate, self.move == "swendsen_wang", observer)
