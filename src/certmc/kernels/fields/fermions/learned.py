"""Self-learning HMC with fermions, and the learning of its surrogate.

Loops can stand in for the whole determinant, and then the test takes the determinant itself: the
noise of pseudofermions would swamp any fit. Or the trajectory follows the same pseudofermions at a
heavier mass, where solves are shorter, and only the test solves at the true one.
"""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np

from certmc.compute.routine import Routine, from_python
from certmc.errors import InputError
from certmc.kernels import counts
from certmc.kernels.base import Chain, Contract, Pilot, specialises
from certmc.kernels.fields.fermions.hmc import FermionHMC
from certmc.kernels.fields.fermions.pseudofermions import summed, together
from certmc.kernels.fields.fermions.settings import Solving, modes
from certmc.kernels.fields.fermions.weighing import TARGET, gauge, has_flavours
from certmc.kernels.fields.hmc import HMC, MOST_STEPS, Terms
from certmc.kernels.fields.learned import LearnedHMC
from certmc.kernels.fields.update import field_state
from certmc.kernels.slmc import SLMC
from certmc.models.base import Observables, Target
from certmc.models.fields import paths
from certmc.models.fields.base import FieldModel
from certmc.models.fields.fermions.determinant import Determinant
from certmc.models.fields.fermions.dirac import Dirac
from certmc.models.fields.gauge import Gauge
from certmc.models.fields.totals import totals
from certmc.spec import AnyCase
from certmc.surrogates.fitting import least_variance

_USUAL_ORDER, _LARGEST_ORDER = 256, 2048  # of a matrix whose determinant decides
_LONGEST_LINE = 12
_ROUNDS, _MOST_DRAWS, _FEWEST_SAMPLES = 3, 150, 8  # the last, in a round for each coupling
# Finer steps keep the integrator's error out of the fit, and spare determinants from rejection.
_FITTING_STEPS, _DIRECT_STEPS = 3, 2
_STRETCHES = 1, 2, 1 / 2, 1 / 4
_FIRST_MASS, _TARGET_SPREAD = 0.1, 0.7  # of dH, beside the integrator's
_WILD = 10  # times the median; such a trajectory met a near-zero mode, and is left out of the fit
_PYTHON_WORK = 100_000


@specialises(SLMC, Gauge, when=has_flavours)
class LearnedFermionHMC(LearnedHMC, FermionHMC):
    kind: Literal["slmc"] = "slmc"  # type: ignore[assignment]
    follow: Annotated[Literal["loops", "mass"] | None, AnyCase] = None

    @property
    def solves(self) -> bool:
        return self.follow == "mass"

    @property
    def frozen(self) -> bool:
        return self.surrogate is not None and self.steps is not None

    def couplings(self, model: Target) -> list[str]:
        return [*super().couplings(model), "mass"]

    def resolve(self, model: Target) -> Self:
        self.check(model)
        order, mass = modes(gauge(model)), self.given.get("mass")
        direct = order <= _USUAL_ORDER if self.surrogate is None else mass is None
        own = self.replace(follow=self.follow or ("loops" if direct else "mass"))
        if self.surrogate is not None and own.solves == direct:
            raise InputError('a surrogate holds a mass just when follow = "mass". Remove follow')
        if mass is not None and not 0 < mass <= 1e4:
            raise InputError("surrogate: the mass must be positive, and at most 10,000")
        if self.hasenbusch:
            raise InputError(
                "hasenbusch is unused, as the surrogate holds no light part. Remove it"
            )
        if not own.solves:
            for name in Solving.own_keys():
                if getattr(self, name) is not None:
                    raise InputError(
                        f'{name} is unused unless follow = "mass". Remove it, or set that'
                    )
            if order > _LARGEST_ORDER:
                raise InputError(
                    f"loops need a determinant of order {order:,}, and the limit is "
                    f'{_LARGEST_ORDER:,}. Use follow = "mass", or hmc'
                )
        own = FermionHMC.resolve(own, model) if own.solves else HMC.resolve(own, model)
        return own if self.length or self.steps or own.solves else own.replace(length=None)

    def time_scales(self, model: FieldModel) -> int:
        return 1 + self.solves

    def contract(self, model: Target) -> Contract:
        own = super().contract(model)
        if self.solves:
            return self.declared(own)
        return own.replace(target=TARGET, numerics=f"{own.numerics}; the determinant by LU")

    def recorded(self, model: Target) -> Observables:
        return super().recorded(model) if self.solves else HMC.recorded(self, model)

    def bound(self, model: FieldModel, chain: Chain, tally: np.ndarray, true: bool) -> Terms:
        links = self.link_terms(model, chain, tally, true)
        if not self.solves:
            determinant = [_direct(gauge(model), chain, tally)] if true else []
            return links._replace(action=summed([links.action, *determinant], tally))
        fermions, mass = self.pseudofermions(gauge(model), chain, tally), self.given["mass"]
        kicks = [fermions.kick(fermions.groups[0], mass), *links.kicks]
        action = summed([links.action, fermions.action(0.0 if true else mass)], tally)
        kicks = kicks if self.substeps else [together(kicks, tally)]
        return Terms(fermions.draw, action, kicks, fermions.series)

    def idealised(self) -> HMC:
        return (self.tightened() if self.solves else self).alone()

    def trajectory_work(self, model: FieldModel) -> int:
        if self.solves:
            return super().trajectory_work(model)
        return HMC.trajectory_work(self, model) + _direct_work(gauge(model))

    def learn(self, pilot: Pilot) -> tuple[Self, dict[str, Any]]:
        model = gauge(pilot.model)
        plain = FermionHMC(tolerance=self.tolerance, max_iterations=self.max_iterations).resolve(
            model
        )
        plain.relax(pilot)
        own, findings = self.replace(length=self.length or plain.length), {}
        if self.surrogate is None:
            own = own.replace(surrogate=self._first_guess(model))._stepped(pilot, _FITTING_STEPS)
            for _ in range(_ROUNDS):
                own = own._refitted_to(pilot)
            findings = {"surrogate_least_squares": own.given}
        if self.steps:
            return own.replace(steps=self.steps), findings
        own = own._stepped(pilot, 1 if self.solves else _DIRECT_STEPS)
        return own if self.length else own._stretched(pilot), findings

    def _stepped(self, pilot: Pilot, factor: int) -> Self:
        """With a multiple of the steps that plain HMC of the surrogate would take."""
        return self.replace(steps=min(MOST_STEPS, factor * (self.alone().tuned(pilot).steps or 1)))

    def _stretched(self, pilot: Pilot) -> Self:
        """To the length that travels furthest for its work. Short ones are ballistic."""
        assert self.length and self.steps
        scores = {}
        for stretch in _STRETCHES:
            own = self.replace(length=self.length * stretch, steps=math.ceil(self.steps * stretch))
            work = own.trajectory_work(gauge(pilot.model))
            changes = own.watched(pilot, min(_MOST_DRAWS // 4, pilot.share(0.05, work)))
            acceptance = np.exp(-np.maximum(changes, 0)).mean()
            scores[acceptance**2 * stretch * min(1, stretch) / work] = own
        return scores[max(scores)]

    def _first_guess(self, model: Gauge) -> dict[str, float]:
        if self.solves:
            return {"plaquette": 0.0, "mass": _FIRST_MASS}
        *space, time = model.lattice.shape
        left_out = {"polyakov": time > _LONGEST_LINE, "winding": max(space) > _LONGEST_LINE}
        left_out |= {"square": model.dimension > 2, "mass": True}
        return {name: 0.0 for name in self.couplings(model) if not left_out.get(name)}

    def _refitted_to(self, pilot: Pilot) -> Self:
        """From trajectories that are all kept, so that a poor guess cannot stall its own fit."""
        model, loops = gauge(pilot.model), self.loops

        def sums(chain: Chain) -> list[Routine]:
            theories = (paths.Paths.of(model.theory, model.tiling, {name: -1.0}) for name in loops)
            true = [] if self.solves else [_direct(model, chain, counts.new())]
            return [*(totals(field_state(chain), each).routine for each in theories), *true]

        draws = pilot.share(0.2, self.trajectory_work(model))
        draws = min(max(draws, _FEWEST_SAMPLES * len(loops) // 2), _MOST_DRAWS)
        series = self.watched(pilot, draws, 0.0, sums)
        guess, changes = np.array(list(loops.values())), np.diff(series[..., 1:], axis=1)
        features = changes[..., : len(loops)]
        # A determinant's own change is free of the integrator's error, which dH is not.
        missed = series[:, 1:, 0] if self.solves else changes[..., -1] + features @ guess
        rows = np.dstack([features, -missed])[np.isfinite(missed)]
        if not len(rows):
            return self
        rows = rows[np.abs(rows[:, -1]) <= _WILD * np.median(np.abs(rows[:, -1]))]
        fitted = least_variance(guess, rows.T @ rows)
        surrogate = dict(zip(loops, fitted.tolist(), strict=True))
        if self.solves:  # what the surrogate misses goes as the square of its mass
            spread = np.sqrt(np.mean((rows[:, -1] - rows[:, :-1] @ (fitted - guess)) ** 2))
            growth = np.clip(math.sqrt(_TARGET_SPREAD / (spread + 1e-9)), 0.25, 2.0)
            surrogate["mass"] = float(f"{self.given['mass'] * growth:.3g}")
        return self.replace(surrogate=self.given | surrogate)


def _direct_work(model: Gauge) -> int:
    return modes(model) ** 3 // 2 + 50 * modes(model) ** 2 + _PYTHON_WORK


def _direct(model: Gauge, chain: Chain, tally: np.ndarray) -> Routine:
    """The fermions' action, -flavours log det D."""
    assert model.fermions
    state, work = field_state(chain), _direct_work(model)
    determinant = Determinant(Dirac(state, model.group, model.fermions.kappa))

    def action() -> float:
        logarithm, fresh = determinant.logarithm()
        tally[counts.TRUE_EVALUATIONS] += fresh
        tally[counts.WORK] += fresh * work
        return -model.flavours * logarithm

    return from_python(action, state.faults)
