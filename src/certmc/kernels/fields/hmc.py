"""Hybrid Monte Carlo: its parameters, and their tuning."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from certmc.compute.routine import Routine
from certmc.errors import InputError
from certmc.kernels import counts
from certmc.kernels.base import KERNELS, Builder, Chain, Contract, Move, Pilot
from certmc.kernels.compose import collectors
from certmc.kernels.fields import trajectory
from certmc.kernels.fields.following import Following, Jitter, Substeps
from certmc.kernels.fields.integrators import SCHEMES, Program, integrator
from certmc.kernels.fields.local import FIELD, field_model
from certmc.kernels.fields.update import field_state
from certmc.models.base import Observables, Target
from certmc.models.fields import motion
from certmc.models.fields.base import FieldModel
from certmc.models.fields.totals import totals
from certmc.spec import Integer

MOST_STEPS, _MOST_SUBSTEPS, _CHECKED_STEPS = 100_000, 1000, 16
_LONGEST_PHASE = 20.0  # of the fastest motion, over a trajectory of the default length
_FOURTH_ORDER_PAYS = 1 << 14  # degrees of freedom
_MARGIN = 0.6  # of the largest stable step
_TARGET_SPREAD = 0.5  # of dH, which gives an acceptance of 0.8
_TUNING_ROUNDS, _TUNING_TRAJECTORIES, _RELAXING_DRAWS = 5, 60, 12
_LENIENT_FREEDOM = 20  # while relaxing, dH counts as it would for so few degrees of freedom


class Terms(NamedTuple):
    """An action, bound to one chain."""

    auxiliary: Routine | None  # draws any further fields that it holds
    action: Routine
    kicks: list[Routine]  # for each time scale, from the outermost
    records: np.ndarray = np.empty(0)  # any series that it records


def own_terms(chain: Chain, theory: Any, parts: list[Any]) -> Terms:
    state = field_state(chain)
    kicks = [motion.kick(state, each, state.field, state.momenta) for each in parts]
    return Terms(None, totals(state, theory).routine, kicks)


@KERNELS.register
class HMC(Following):
    """Follow Hamilton's equations from fresh momenta, and accept on the change in H."""

    kind: Literal["hmc"] = "hmc"
    steps: Integer | None = Field(
        default=None, ge=1, le=MOST_STEPS, description="On average. By default it is tuned."
    )
    substeps: Substeps = Field(
        default=(), description="For each inner time scale, its steps in an outer drift."
    )
    jitter: Jitter = Field(default=0.5, description="Each length is uniform within this fraction.")
    unit = "trajectory"
    own_counts = trajectory.OWN_COUNTS

    def resolve(self, model: Target) -> Self:
        field = field_model(model, self.kind)
        self.refuse_unused()
        if len(self.substeps) >= (scales := self.time_scales(field)):
            raise InputError(
                f"substeps: this action splits into at most {scales} time scale(s), so give at "
                f"most {scales - 1} number(s)"
            )
        if math.prod(5 * each for each in self.substeps) > 5 * _MOST_SUBSTEPS:
            raise InputError(f"substeps: so many are past the limit, {_MOST_SUBSTEPS}. Use fewer")
        large = field.freedom >= _FOURTH_ORDER_PAYS and not self.steps
        resolved = self.replace(
            length=self.length or float(f"{min(1.0, _LONGEST_PHASE / field.frequency):.3g}"),
            integrator=self.integrator or ("omelyan4" if large else "omelyan2"),
        )
        if not self.steps and resolved.fewest_steps(field) > MOST_STEPS:
            raise InputError(f"length: it would take over {MOST_STEPS:,} steps. Shorten it")
        return resolved

    def time_scales(self, model: FieldModel) -> int:
        return len(model.theory_parts)

    @property
    def frozen(self) -> bool:
        return self.steps is not None

    def contract(self, model: Target) -> Contract:
        return Contract(
            proposal=f"normal momenta, then {self.integrator} for a length drawn beforehand",
            correction="min(1, exp(-dH))",
            geometry="a symmetric product of shears: reversible, with unit Jacobian",
            coverage="momenta are drawn afresh" + ", and so is the length" * bool(self.jitter),
            schedule="whole trajectories",
            failure_branches=("a dH that is not finite is rejected and counted",),
            reversible=True,
            **FIELD,
        )

    def recorded(self, model: Target) -> Observables:
        return Observables(trajectory.RECORDS, auxiliary=("reversal",))

    def program(self) -> Program:
        return Program.of(SCHEMES[str(self.integrator)], self.substeps)

    def terms(self, model: FieldModel, chain: Chain, tally: np.ndarray) -> Terms:
        """`tally` is for whatever more the terms count."""
        return own_terms(
            chain, model.theory, model.theory_parts if self.substeps else [model.theory]
        )

    def parts(self, model: FieldModel, chain: Chain, tally: np.ndarray) -> trajectory.Parts:
        state, terms = field_state(chain), self.terms(model, chain, tally)
        drift = motion.drift(state, model.theory, state.field, state.momenta)
        integrate = integrator(self.program(), terms.kicks, drift)
        energies = terms.action, motion.kinetic_energy(state)
        return trajectory.Parts(terms.auxiliary, *energies, integrate, 1.0, terms.records)

    def idealised(self) -> "HMC":
        """The kernel whose test is on the very action that its force follows, to rounding."""
        return self

    def kick_work(self, model: FieldModel) -> int:
        return 3 * model.variable_work * model.site_count * model.site_shape[0] // 2

    def trajectory_work(self, model: FieldModel) -> int:
        return self.program().kicks(self.steps or 1) * self.kick_work(model)

    def builder(self, model: Target, strictness: float = 1.0) -> Builder:
        field, program = field_model(model, self.kind), self.program()
        assert self.steps and self.length
        kicks = program.kicks(2) - program.kicks(1)
        timing = trajectory.Timing(
            self.steps,
            self.length,
            self.jitter,
            kicks,
            program.kicks(1) - kicks,
            self.kick_work(field),
        )

        def build(chain: Chain) -> Move:
            parts = self.parts(field, chain, tally := counts.new())
            parts = parts._replace(strictness=parts.strictness * strictness)
            return trajectory.trajectory(chain, parts, timing, tally)

        return build

    def fewest_steps(self, model: FieldModel) -> int:
        """That keep well within the integrator's stability."""
        largest = _MARGIN * SCHEMES[str(self.integrator)].stability / model.frequency
        return math.ceil((self.length or 1.0) / largest / math.prod(self.substeps) + 0.25)

    def _cautious_steps(self, model: FieldModel) -> int:
        fewest, order = self.fewest_steps(model), SCHEMES[str(self.integrator)].order
        return min(MOST_STEPS, math.ceil(fewest * model.freedom ** (0.5 / order) / 2) + fewest)

    def relaxation(self, model: FieldModel) -> Builder:
        """Far from equilibrium dH grows with the volume, and an exact test would never pass."""
        strictness = min(1.0, _LENIENT_FREEDOM / model.freedom)
        return self.replace(steps=self._cautious_steps(model)).builder(model, strictness)

    def shrunk(self, model: Target) -> Self:
        own, steps = super().shrunk(model), self.steps or 1
        shorter = {"steps": _CHECKED_STEPS, "length": (self.length or 1) * _CHECKED_STEPS / steps}
        return own if steps <= _CHECKED_STEPS else own.replace(**shorter)

    def learn(self, pilot: Pilot) -> tuple[Self, dict[str, Any]]:
        self.relax(pilot)
        return self if self.frozen else self.tuned(pilot), {}

    def relax(self, pilot: Pilot) -> None:
        pilot.relax(self.relaxation(field_model(pilot.model, self.kind)), _RELAXING_DRAWS)

    def tuned(self, pilot: Pilot) -> Self:
        model = field_model(pilot.model, self.kind)
        steps, fewest = self._cautious_steps(model), self.fewest_steps(model)
        order = SCHEMES[str(self.integrator)].order
        for left in reversed(range(_TUNING_ROUNDS)):
            spread = self.replace(steps=steps)._spread(pilot)
            # It ends on no fewer steps than were tried, since one fewer can be far worse.
            growth = np.clip((spread / _TARGET_SPREAD) ** (1 / order), 0.5 if left else 1.0, 3.0)
            steps = int(np.clip(math.ceil(steps * growth - 0.2), fewest, MOST_STEPS))
        return self.replace(steps=steps)

    def _spread(self, pilot: Pilot) -> float:
        """The root mean square of dH, in which a trajectory that blew up counts as a large one."""
        work = self.trajectory_work(field_model(pilot.model, self.kind))
        draws = min(_TUNING_TRAJECTORIES, pilot.share(1 / _TUNING_ROUNDS, work))
        return float(np.sqrt(np.mean(np.clip(self.watched(pilot, draws), -8, 8) ** 2)))

    def watched(
        self,
        pilot: Pilot,
        draws: int,
        strictness: float = 1.0,
        probe: Callable[[Chain], list[Routine]] = lambda _chain: [],
    ) -> np.ndarray:
        """By chain and draw: dH, and then what the probe's routines give."""
        build = self.builder(pilot.model, strictness)
        moves: dict[int, Move] = {}

        def noted(chain: Chain) -> Move:
            return moves.setdefault(id(chain), build(chain))

        def extras(chain: Chain) -> list[Routine]:
            return collectors(moves[id(chain)])[:1] + probe(chain)

        series = pilot.trial([noted], draws, extras).series
        return series[..., len(pilot.model.observables.measured) :]
