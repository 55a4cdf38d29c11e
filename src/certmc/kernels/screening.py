"""Self-learning on two levels, for a model that has a coarse and much cheaper likeness.

Walks on the couplings are corrected to a middle weight, made of the coarse model's and of a few
couplings more. Several such moves together are one proposal, which the true weight then corrects.
"""

from typing import NamedTuple, Self

import numpy as np

from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.errors import InputError
from certmc.kernels import counts
from certmc.kernels.acceptance import METROPOLIS
from certmc.kernels.base import Builder, Chain, Contract, Move, Pilot, specialises
from certmc.kernels.correction import Corrector, Workspace
from certmc.kernels.opaque_vectors import VectorSLMC
from certmc.kernels.own_features import Own
from certmc.kernels.slmc import SLMC, STEP_LIMIT
from certmc.kernels.tuning import preferred
from certmc.kernels.vector_walk import turning_workspace, walk_on
from certmc.lattices.far import FAR_SHELLS
from certmc.models.base import Target
from certmc.models.double_exchange import DoubleExchange
from certmc.models.opaque import Opaque, refresh
from certmc.models.thermal import LatticeModel
from certmc.surrogates import fitting
from certmc.surrogates.couplings import Couplings

COARSE = "coarse"  # multiplies the coarse model's energy
_MIDDLE = {f"{COARSE}_{name}": name for name in FAR_SHELLS[:6]}
_FIT_SHARE, _TRIAL_SHARE = 1 / 12, 1 / 16
_WORTHWHILE = 0.5  # the most that the middle weight may leave of what the couplings miss, squared
_SCREENS = (2, 1, 1 / 2, 1 / 4)  # in units of as many as cost one true evaluation


def _coarse(model: Target) -> DoubleExchange:
    assert isinstance(model, DoubleExchange) and model.coarse
    return model.coarse


def _middle(surrogate: Couplings) -> dict[str, float]:
    return {name: surrogate[key] for key, name in _MIDDLE.items() if key in surrogate}


@specialises(SLMC, DoubleExchange)
class ScreenedSLMC(VectorSLMC):
    def further_couplings(self, model: Target) -> list[str]:
        return [COARSE, *_MIDDLE] if getattr(model, "coarse", None) else []

    def resolve(self, model: Target) -> Self:
        given = self.surrogate if isinstance(self.surrogate, dict) else None
        partly = given is not None and (self.screens or given.keys() & {COARSE, *_MIDDLE})
        if partly and (self.screens == 0 or not self._screened):
            raise InputError(
                f"screens above 0 and a surrogate with `{COARSE}` go together. Give both, or "
                "neither, or leave the surrogate to be learned"
            )
        return super().resolve(model)

    @property
    def _screened(self) -> bool:
        return isinstance(self.surrogate, dict) and COARSE in self.surrogate

    @property
    def frozen(self) -> bool:
        return super().frozen and bool(self.screens or not self._screened)

    def contract(self, model: Target) -> Contract:
        plain = super().contract(model)
        if not self._screened:
            return plain
        return plain.replace(
            proposal=f"several walks, each corrected to a coarse weight: {plain.proposal}",
            correction=f"{plain.correction}, where H_eff is that coarse one",
        )

    def shrunk(self, model: Target) -> Self:
        return super().shrunk(model).replace(screens=self.screens and min(self.screens, 2))

    def sized(self, pilot: Pilot, near: int | None) -> Self:
        kernel, model = self, pilot.model
        if near and self.screens != 0 and self.further_couplings(model):
            kernel = self._with_middle(pilot, near)
        if not kernel._screened:
            return super().sized(pilot, near)
        assert isinstance(model, LatticeModel) and isinstance(kernel.surrogate, dict)
        step, coarse = self.step_work(model, kernel.surrogate), _coarse(model).evaluation_work
        # A walk about as dear as its test, unless walks so long were rejected in learning.
        steps = self.steps or min(max(coarse // step, model.site_count), near or STEP_LIMIT)
        even = model.evaluation_work / (coarse + steps * step)
        options = sorted({self.screens or max(round(even * each), 1) for each in _SCREENS})[::-1]
        kernels = [kernel.replace(steps=steps, screens=each) for each in options]
        if len(kernels) == 1:
            return kernels[0]
        builders = [each.builder(model) for each in kernels]
        return kernels[preferred(pilot, builders, _TRIAL_SHARE, 1.2, long_moves=True)]

    def _with_middle(self, pilot: Pilot, steps: int) -> Self:
        """The kernel with the middle weight's couplings, if that is much the better fit."""
        model, walker = pilot.model, self.replace(steps=self.steps or steps, screens=None)
        assert isinstance(model, LatticeModel) and isinstance(self.surrogate, dict)
        names, totals = list(self.surrogate), self.feature_probe(model, list(self.surrogate))

        def probe(chain: Chain) -> list[Routine]:
            return [*totals(chain), _less_energy.bind(_coarse(model).opaque_part(chain.state))]

        draws = pilot.share(_FIT_SHARE, model.evaluation_work, 16 * len(_MIDDLE))
        series = pilot.trial([walker.builder(model)], draws, probe).series
        samples = series.reshape(-1, series.shape[-1])
        energies, sums = samples[:, 0] * model.site_count, samples[:, -len(names) - 1 :]
        keys = [key for key, name in _MIDDLE.items() if name in names]
        chosen = sums[:, [-1, *(names.index(_MIDDLE[key]) for key in keys)]]
        fit = fitting.least_squares(np.eye(len(keys) + 1)[0], chosen, energies)
        plain = np.var(energies + sums[:, :-1] @ list(self.surrogate.values()))
        if not self.screens and np.var(energies + chosen @ fit) >= _WORTHWHILE * plain:
            return self
        middle = dict(zip([COARSE, *keys], fit.tolist(), strict=True))
        return self.replace(surrogate=self.surrogate | middle)

    def corrector(self, model: LatticeModel, surrogate: Couplings) -> Corrector:
        return super().corrector(model, _middle(surrogate) if COARSE in surrogate else surrogate)

    def followed(self, surrogate: Couplings) -> float:
        """The factor of the coarse energy whose change a proposal returns."""
        return surrogate[COARSE]

    def walk(self, model: LatticeModel, surrogate: Couplings, corrector: Corrector) -> Builder:
        if COARSE not in surrogate:
            return super().walk(model, surrogate, corrector)
        steps, screens, beta = self.steps, self.screens, model.inverse_temperature
        assert steps and screens
        middle = _middle(surrogate)
        missed = {
            name: middle.get(name, 0.0) - surrogate.get(name, 0.0)
            for name in {**surrogate, **middle}
        }
        table, inner = (
            self.table(model, surrogate, beta),
            Corrector(self.table(model, missed, beta)),
        )
        own = Own.of(model, surrogate, beta)

        def build(chain: Chain) -> Move:
            coarse = _coarse(model).opaque_part(chain.state)._replace(beta=beta * surrogate[COARSE])
            within = turning_workspace(chain, steps)
            within = within._replace(spins=within.spins._replace(opaque=coarse))
            walk, at = walk_on(within, table, own, steps, inner), turning_workspace(chain)
            factor = beta * self.followed(surrogate)
            data = _Screens(at, coarse, factor, walk.routine, within.counts, screens)
            assert walk.perceive
            step = corrector.around(_screen.bind(data), at, METROPOLIS)
            return Move(step, at.counts, perceive=corrector.perceiving(walk.perceive))

        return build


@routine
def _less_energy(coarse: Opaque) -> float:
    refresh(coarse)
    return float(-coarse.results[0])


class _Screens(NamedTuple):
    at: Workspace
    coarse: Opaque
    factor: float
    walk: Routine
    counts: Pointer  # the walks' own, of which only the work is kept
    screens: int


@routine
def _screen(data: _Screens) -> float:
    """Returns the log proposal ratio that is owed to the coarse energy."""
    at, turns = data.at, data.at.changes
    values, components = at.spins.values, turns.components
    for index in range(at.spins.size * components):
        turns.others[index] = values[index]
    refresh(data.coarse)  # afresh, so that no cache has to follow the state
    before, length = data.coarse.results[0], 0
    for _ in range(data.screens):
        call(data.walk)
    for site in range(at.spins.size):
        turned = False
        for each in range(components):
            old = turns.others[length * components + each] = turns.others[site * components + each]
            turned |= old != values[site * components + each]
        turns.sites[length] = site
        length += turned
    turns.length[0] = length
    for kept in (counts.WORK, counts.LOCAL_EVALUATIONS):
        at.counts[kept] += data.counts[kept]
        data.counts[kept] = 0
    at.counts[counts.WORK] += data.coarse.work
    return float(data.factor * (data.coarse.results[0] - before))
