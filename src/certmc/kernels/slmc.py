"""Self-learning Monte Carlo: propose with a cheap surrogate, and correct exactly."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator

from certmc.compute.routine import Routine
from certmc.errors import InputError
from certmc.kernels import counts
from certmc.kernels.acceptance import METROPOLIS
from certmc.kernels.all_clusters import all_clusters
from certmc.kernels.base import KERNELS, Builder, Chain, Contract, Kernel, Pilot
from certmc.kernels.clusters import BONDS, COVERAGE
from certmc.kernels.correction import Corrector, residual_table
from certmc.kernels.fields.following import Following
from certmc.kernels.learning import Fits, Observer, learn_surrogate, tune_size
from certmc.kernels.local import Metropolis, companion_sweeps
from certmc.kernels.needs import lattice_model, spin_model, two_valued
from certmc.kernels.random_sites import random_sites
from certmc.kernels.schedule import repeating
from certmc.kernels.single_cluster import single_cluster
from certmc.lattices.far import FAR_SHELLS
from certmc.models.base import Target
from certmc.models.couplings import Total, total
from certmc.models.opaque import QUADRATIC, TERMS
from certmc.models.thermal import Coupling, LatticeModel
from certmc.spec import AnyCase, Integer, Real, fold_keys, unknown
from certmc.surrogates.couplings import (
    Couplings,
    feature_table,
    interactions_of,
    table_of,
)

MoveName = Literal["wolff", "restricted_wolff", "swendsen_wang", "cumulative", "hmc"]
LearnedSurrogate = Literal["gaussian_process", "emulator", "network"]  # of a posterior
_SIZES = {"restricted_wolff": "radius", "cumulative": "steps"}
STEP_LIMIT = 1 << 24
_PROPOSALS = {
    "wolff": f"flip the surrogate cluster of a random site; {BONDS}",
    "restricted_wolff": f"flip a random site's surrogate cluster, within a radius; {BONDS}",
    "swendsen_wang": f"flip each surrogate cluster in turn; {BONDS}",
    "cumulative": "Metropolis updates of the surrogate, at random sites",
}


@KERNELS.register
class SLMC(Following):
    """A move that samples a surrogate, accepted on exp(-beta (dH_true - dH_eff))."""

    kind: Literal["slmc"] = "slmc"
    move: Annotated[MoveName | None, AnyCase] = Field(
        default=None, description="The default is swendsen_wang, or cumulative for a Python energy."
    )
    surrogate: dict[str, Coupling] | Annotated[LearnedSurrogate, AnyCase] | Path | None = Field(
        default=None,
        description="Couplings, or an ensemble to take them from; for a posterior, what to learn.",
    )
    shells: Integer | None = Field(
        default=None,
        ge=1,
        le=len(FAR_SHELLS),
        description="Shells to learn; by default 1, but more for electrons.",
    )
    radius: Integer | None = Field(
        default=None,
        ge=1,
        le=2**31,
        description="For restricted_wolff, in bonds. By default it is tuned.",
    )
    steps: Integer | None = Field(
        default=None,
        ge=1,
        le=STEP_LIMIT,
        description="Site updates in a cumulative move; tuned too.",
    )
    local_share: Real | None = Field(
        default=None,
        ge=0,
        le=0.5,
        description="For a cumulative move on a Python energy or electrons: the share of proposals "
        "that one site's update on the true weight follows; 1/8 by default.",
    )
    screens: Integer | None = Field(
        default=None,
        ge=0,
        le=1 << 16,
        description="For double exchange: the walks that infinite hund tests before each true "
        "evaluation. By default it is tuned.",
    )
    follow: Annotated[Literal["loops", "mass"] | None, AnyCase] = Field(
        default=None, description="With fermions: what stands in for them. By default, by size."
    )
    unit = "one proposal; for swendsen_wang, one for every cluster"
    bytes_per_site = 18

    @field_validator("surrogate", mode="before")
    @classmethod
    def _in_one_order(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        couplings = fold_keys(given)
        return {name: couplings[name] for name in (*TERMS, *sorted(couplings)) if name in couplings}

    def borrow(self, stored_surrogate: Callable[[Path], Couplings]) -> Self:
        if isinstance(self.surrogate, Path):
            return self.replace(surrogate=stored_surrogate(self.surrogate))
        return self

    def resolve(self, model: Target) -> Self:
        spins = lattice_model(model, self.kind)
        if isinstance(self.surrogate, str):
            raise InputError(f'{self.surrogate} is for posteriors. For a folder, begin with "./"')
        if self.move == "hmc":
            raise InputError(
                'move = "hmc" needs a continuous field: phi4 or gauge; or a posterior. Remove it'
            )
        for name in (*Following.own_keys(), "follow"):
            if getattr(self, name) is not None:
                raise InputError(f'{name} is unused unless move = "hmc", on a field. Remove it')
        known = [*TERMS, *self.further_couplings(model)]
        if self.screens and not getattr(model, "coarse", None):
            raise InputError("screens serves double exchange with a finite hund. Remove it")
        for name in self._beyond_bonds:
            if name not in known:
                raise unknown("coupling", name, known)
        implied = [move for move, size in _SIZES.items() if getattr(self, size)]
        usual = "cumulative" if model.opaque or self._beyond_bonds else "swendsen_wang"
        move = self.move or (implied[0] if implied else usual)
        for owner, size in _SIZES.items():
            if getattr(self, size) and move != owner:
                raise InputError(
                    f'{size} is unused unless move = "{owner}". Remove it, or set that'
                )
        if self.shells and self.surrogate is not None:
            raise InputError("shells is unused when the surrogate is given. Remove one of them")
        if move != "cumulative" and self._beyond_bonds:
            raise InputError(
                f"clusters grow on bonds, and cannot follow {self._beyond_bonds[0]}. Remove it "
                'from the surrogate (the correction still sees it), or use move = "cumulative"'
            )
        resolved = self.replace(move=move)
        if self.local_share is not None and not (move == "cumulative" and model.opaque):
            raise InputError(
                "local_share serves the cumulative move on a Python energy or on electrons. "
                "Remove it, and add a metropolis kernel"
            )
        resolved.check(spins)
        interactions_of(spins, resolved.first_guess(spins))  # refuses terms that do not exist
        return resolved

    def further_couplings(self, model: Target) -> list[str]:
        """What a surrogate of this model may hold, beside the built-in terms."""
        return []

    def check(self, model: LatticeModel) -> None:
        """Refuse a model that this move does not serve."""
        spin_model(model, self.kind)
        if self.move != "cumulative":
            two_valued(model, f'move = "{self.move}"', 'move = "cumulative"')

    @property
    def _beyond_bonds(self) -> list[str]:
        given = self.surrogate if isinstance(self.surrogate, dict) else {}
        return [name for name in given if name not in FAR_SHELLS]

    @property
    def _size(self) -> str | None:
        """The name of the move's size-like parameter."""
        return _SIZES.get(self.move or "")

    @property
    def frozen(self) -> bool:
        return isinstance(self.surrogate, dict) and bool(
            not self._size or getattr(self, self._size)
        )

    def first_guess(self, model: LatticeModel) -> Couplings:
        """The surrogate if it is given; else the model's own values of the couplings to learn."""
        if isinstance(self.surrogate, dict):
            return self.surrogate
        declared = {each.family.name: each.coupling for each in model.interactions}
        names = list(FAR_SHELLS[: self.shells]) if self.shells else self.usual_shells(model)
        names += self.usual_terms(model) if self.move == "cumulative" else []
        return {name: declared.get(name, 0.0) for name in names}

    def usual_shells(self, model: LatticeModel) -> list[str]:
        return existing(model, ["j1"])

    def usual_terms(self, model: LatticeModel) -> list[str]:
        """What a cumulative move learns beside the shells."""
        return [each.family.name for each in model.interactions if each.family.name == "field"]

    def contract(self, model: Target) -> Contract:
        in_turn = self.move == "swendsen_wang"
        blocked = ", times the weight ratio of blocked bonds" * (self.move == "restricted_wolff")
        return Contract(
            proposal=_PROPOSALS[self.move or "swendsen_wang"],
            correction=f"{'r / (1 + r)' if in_turn else 'min(1, r)'}, "
            f"with r = exp(-beta (dH_true - dH_eff)){blocked}",
            coverage="any one site can change alone" if self.move == "cumulative" else COVERAGE,
            schedule="the surrogate and all sizes are frozen before the first draw",
            failure_branches=("a NaN or +inf energy is rejected and counted",) * model.opaque,
            reversible=not in_turn,
        )

    def learn(self, pilot: Pilot) -> tuple[Self, dict[str, Any]]:
        model, size = lattice_model(pilot.model, self.kind), self._size
        kernel, findings = self, {}
        if self.surrogate is None:
            guess = dict(self.first_guess(model))
            fits = Fits(guess, guess)
            if guess and model.inverse_temperature:
                helpers = [repeating(each, model) for each in self.companions(pilot)]
                features = self.feature_probe(model, list(guess))
                fits = learn_surrogate(pilot, guess, self._learner(model), features, helpers)
            kernel = self.replace(surrogate=fits.frozen, shells=None)
            findings = {"surrogate_least_squares": fits.least_squares}
        if size and getattr(self, size) is None:
            largest = min(16 * model.site_count, STEP_LIMIT)
            if size == "radius":
                largest = min(max(model.lattice.extent), 128)
            best = tune_size(
                pilot, largest, lambda each: kernel.replace(**{size: each}).builder(model)
            )
            kernel = kernel.replace(**{size: best})
        return kernel, findings

    def companions(self, pilot: Pilot) -> list[Kernel]:
        """Local moves that keep the samples moving while the surrogate is still poor."""
        model = spin_model(pilot.model, self.kind)
        return [] if model.opaque else [companion_sweeps(model).resolve(model)]

    def feature_probe(
        self, model: LatticeModel, names: Sequence[str]
    ) -> Callable[[Chain], list[Routine]]:
        """Routines that sum, over a chain's lattice, what each coupling multiplies."""
        totals = [self.term_total(model, name) for name in names]
        return lambda chain: [each(chain) for each in totals]

    def term_total(self, model: LatticeModel, name: str) -> Callable[[Chain], Routine]:
        table = feature_table(spin_model(model, self.kind), name, per_term=True)
        return lambda chain: total.bind(Total(table, chain.state.values, model.site_count))

    def _learner(self, model: LatticeModel) -> Callable[..., Builder]:
        """Builders for the rounds of learning, with moderate values of sizes not yet tuned."""
        sizes = {"radius": 8, "steps": min(max(model.site_count // 4, 1), 64)}
        size = self._size
        working = self.replace(**{size: getattr(self, size) or sizes[size]}) if size else self
        return lambda couplings, observer: working.replace(surrogate=couplings).builder(
            model, observer
        )

    def shrunk(self, model: Target) -> Self:
        steps = 2 if len(getattr(model, "levels", ())) <= 4 else 1
        sizes = {"radius": 1, "steps": min(self.steps or steps, steps)}
        size = self._size
        return super().shrunk(model).replace(**{size: sizes[size]} if size else {})

    def table(self, model: LatticeModel, couplings: Couplings, factor: float) -> Any:
        """The table of `-factor * H`, for the built-in terms among the couplings."""
        spins = spin_model(model, self.kind)
        quadratic = couplings.get(QUADRATIC, 0.0)
        return table_of(spins, interactions_of(spins, couplings), factor, quadratic)

    def corrector(self, model: LatticeModel, surrogate: Couplings) -> Corrector:
        """The correction for what the surrogate's built-in terms leave out."""
        cheap, spins = interactions_of(model, surrogate), spin_model(model, self.kind)
        return Corrector(residual_table(spins, cheap, surrogate.get(QUADRATIC, 0.0)))

    def builder(self, model: Target, observer: Observer | None = None) -> Builder:
        surrogate, size = self.surrogate, self._size
        if not (self.frozen and isinstance(surrogate, dict)):
            raise InputError(
                "this kernel is not frozen, as only a run's warm-up learns and tunes. Give its "
                f"surrogate as couplings{f', and its {size}' if size else ''}"
            )
        return self.proposals(lattice_model(model, self.kind), surrogate, observer)

    def proposals(
        self, model: LatticeModel, surrogate: Couplings, observer: Observer | None
    ) -> Builder:
        """The corrected move, for this surrogate."""
        features = [self.table(model, {name: 1.0}, 1.0) for name in surrogate if observer]
        observing = observer.of(features) if observer else None
        corrector = Corrector(self.corrector(model, surrogate).residual, observing)
        if self.steps:
            return self.walk(model, surrogate, corrector)
        spins, cheap = spin_model(model, self.kind), interactions_of(model, surrogate)
        if self.move == "swendsen_wang":
            return all_clusters(spins, cheap, corrector)
        return single_cluster(spins, cheap, corrector, self.radius)

    def walk(self, model: LatticeModel, surrogate: Couplings, corrector: Corrector) -> Builder:
        """The cumulative move."""
        assert self.steps
        spins, inner = spin_model(model, self.kind), Metropolis().rule
        table = self.table(model, surrogate, model.inverse_temperature)
        return random_sites(spins, table, inner, self.steps, corrector, METROPOLIS, surrogate)

    def summary(self, totals: np.ndarray, model: Target) -> dict[str, Any]:
        """Adds what diagnosis needs: acceptance by sites, without global flips, and at best 1."""
        sites, proposed = model.site_count, int(totals[counts.PROPOSED_SITES])
        telling = proposed - sites * int(totals[counts.GLOBAL_PROPOSALS])
        flipped = int(totals[counts.FLIPPED_SITES]) - sites * int(totals[counts.GLOBAL_ACCEPTED])
        best = 0.5 if self.move == "swendsen_wang" else 1.0
        size = max(
            proposed / max(1, totals[counts.PROPOSALS]) / sites, 1 - telling / max(1, proposed)
        )
        return super().summary(totals, model) | {
            "effective_acceptance": min(1.0, flipped / telling / best) if telling else None,
            "move_fraction": 0.0 if self.move == "cumulative" else float(size),
        }


def existing(model: LatticeModel, names: Sequence[str]) -> list[str]:
    """The names, less those of terms that the lattice lacks, or leaves doubt about how to count."""
    found = []
    for name in names:
        with contextlib.suppress(InputError):
            interactions_of(model, {name: 1.0})
            found.append(name)
    return found
