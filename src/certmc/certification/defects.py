"""Kernels with one part replaced by a wrong one. They show that the gates can fail."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.kernels import counts
from certmc.kernels.acceptance import METROPOLIS, Rule
from certmc.kernels.base import Builder, Chain, Contract, Kernel, Move
from certmc.kernels.clusters import Wolff
from certmc.kernels.correction import Corrector
from certmc.kernels.exchange import LadderSchedule
from certmc.kernels.local import HeatBath, Metropolis
from certmc.kernels.needs import spin_model, spin_state
from certmc.kernels.single_cluster import single_cluster
from certmc.kernels.slmc import SLMC
from certmc.lattices.named import graph
from certmc.models.base import Target
from certmc.models.couplings import Table
from certmc.models.ladder import Ladder
from certmc.models.spin_state import Spins, values_to_change
from certmc.models.spins import SpinModel
from certmc.models.thermal import LatticeModel
from certmc.rng.draws import BUFFERED, POSITION
from certmc.surrogates.couplings import Couplings


class Uncorrected(SLMC):
    """Accepts on dH_true alone, and so samples exp(-beta (H_true + H_eff))."""

    share: float = 1.0  # of the surrogate's term, that is left out

    def corrector(self, model: LatticeModel, surrogate: Couplings) -> Corrector:
        kept = {name: (1 - self.share) * each for name, each in surrogate.items()}
        return super().corrector(model, kept if self.share < 1 else {})


class UnscaledMetropolis(Metropolis):
    """The textbook sweep: stationary, but in fixed order not ergodic."""

    @property
    def rule(self) -> Rule:
        return METROPOLIS


class WrongTemperature(HeatBath):
    """Samples at `factor` times beta. With -1, it is the wrong sign in the exponent."""

    factor: float = -1.0

    def table(self, model: SpinModel) -> Table:
        right = super().table(model)
        return right._replace(unit=right.unit * self.factor)


class WrongSign(Metropolis):
    """Accepts on exp(+dS), or goes this share of the way there from exp(-dS)."""

    share: float = 1.0

    def table(self, model: SpinModel) -> Table:
        right = super().table(model)
        return right._replace(unit=right.unit * (1 - 2 * self.share))


class WrongField(HeatBath):
    """Adds `field` to each local field, in units of the temperature."""

    field: float = 0.1

    def table(self, model: SpinModel) -> Table:
        right = super().table(model)
        return right._replace(fields=right.fields + round(self.field / right.unit))


class MissingBond(HeatBath):
    """Updates as if the bond that wraps round from the first site to the last were absent."""

    share: float = 1.0  # of it, that is left out

    def table(self, model: SpinModel) -> Table:
        right = super().table(model)
        wraps = np.abs(right.pairs.steps) == model.site_count - 1
        weights = right.pairs.weights - (self.share * wraps * right.pairs.weights).astype(np.int64)
        return right._replace(pairs=right.pairs._replace(weights=weights))


class MissingClusterBond(Wolff):
    """On a ring, grows clusters as if the last bond lacked this share of its strength."""

    share: float = 1.0

    def builder(self, model: Target) -> Builder:
        last = model.site_count - 1
        edges = [(site, site + 1, 1.0) for site in range(last)] + [(last, 0, 1 - self.share)]
        return super().builder(model.variant(lattice=graph(edges)))


class NaiveWolff(Wolff):
    """Treats every bond as ferromagnetic, and ignores the field."""

    def builder(self, model: Target) -> Builder:
        spins, pairs, _ = self._parts(model)
        pairs = [each._replace(coupling=abs(each.coupling)) for each in pairs]
        return single_cluster(spins, pairs, Corrector(None))


class Replay(NamedTuple):
    forward: Routine
    backward: Routine
    cursor: Pointer


@routine
def replay(data: Replay) -> float:
    start = data.cursor[POSITION]
    call(data.forward)
    data.cursor[POSITION], data.cursor[BUFFERED] = start, 0
    call(data.backward)
    return 0.0


class ReusedDraws(HeatBath):
    """A palindromic sweep whose return pass takes the outward pass's uniforms again."""

    order: Literal["palindromic"] = "palindromic"

    def builder(self, model: Target) -> Builder:
        right = super().builder(model)

        def build(chain: Chain) -> Move:
            move = right(chain)
            forward, backward = (part.routine for part in move.parts)
            bound = replay.bind(Replay(forward, backward, chain.source.cursor))
            return replace(move, routine=bound, parts=(), combine=None)

        return build


@routine
def _flip_all(spins: Spins) -> float:
    values = values_to_change(spins)
    for site in range(spins.size):
        values[site] = -values[site]
    return 0.0


class GlobalFlip(Kernel):
    """Stationary wherever H is even, and it explores nothing."""

    kind: Literal["global_flip"] = "global_flip"
    unit = "one flip of every spin"

    def contract(self, model: Target) -> Contract:
        return Contract(
            proposal="flip every spin",
            correction="none",
            coverage="none",
            schedule="deterministic",
            reversible=True,
        )

    def builder(self, model: Target) -> Builder:
        spin_model(model, self.kind)
        return lambda chain: Move(_flip_all.bind(spin_state(chain).spins), counts.new())


@dataclass(frozen=True)
class OneSidedSwaps(LadderSchedule):
    """Tempering whose swaps leave out the upper replica's factor."""

    share: float = 1.0  # of its exponent, that is left out

    def factors(self, ladder: Ladder) -> np.ndarray:
        return np.asarray(super().factors(ladder) * [1.0, 1 - self.share])
