"""Metropolis and Hastings's update, with a proposal that the user writes."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator

from certmc.compute.routine import from_python
from certmc.errors import InputError
from certmc.kernels import counts
from certmc.kernels.base import KERNELS, Builder, Chain, Contract, Kernel, Move
from certmc.kernels.fields.local import FIELD, IN_ORDER, field_model
from certmc.kernels.fields.order import Order
from certmc.kernels.fields.proposals import Given
from certmc.kernels.fields.update import Rule, field_state, field_sweeps
from certmc.models.base import Target
from certmc.models.callables import Stored, source_of
from certmc.models.fields.base import FieldModel
from certmc.rng.draws import POSITION
from certmc.user_files import UserFunction

_CALL_WORK = 400_000


@KERNELS.register
class MetropolisHastings(Kernel):
    """`proposal(values, rng)` returns new values, and log q(old | new) - log q(new | old).

    `values` lists every scalar, or every link as a matrix. Each must be moved from its own value
    alone, by draws of its own from `rng`, which is a NumPy generator.
    """

    kind: Literal["metropolis_hastings"] = "metropolis_hastings"
    proposal: UserFunction = Field(exclude=True, description='In a run file, "file.py:function".')
    unit = "sweep: one update for each variable"
    fallible = True

    @field_validator("proposal", mode="before")
    @classmethod
    def _from_record(cls, given: Any) -> Any:
        return Stored(given["source"]) if isinstance(given, dict) and "source" in given else given

    def record(self) -> dict[str, Any]:
        return super().record() | {"proposal": {"source": source_of(self.proposal)}}

    def resolve(self, model: Target) -> Self:
        plane = field_model(model, self.kind).resized((8, 8), (True, True))
        alike = plane.start("separated", 0, 0)
        moved = self._propose(plane, alike, np.random.default_rng(0))[0]
        if (
            len(np.unique(moved.reshape(-1, plane.site_shape[1]), axis=0)) == 1
            and (moved != alike).any()
        ):
            raise InputError(
                "the proposal moves all values alike, which would bias them. Draw for each one, as "
                "in rng.normal(size=values.shape)"
            )
        return self

    def label(self) -> str:
        return f"{self.kind}({getattr(self.proposal, '__name__', 'a Python proposal')})"

    def contract(self, model: Target) -> Contract:
        return Contract(
            proposal="the user's, for each variable from its own value",
            correction="min(1, r), with the user's ratio of proposal densities",
            geometry="a density; any Jacobian is in the user's ratio",
            coverage="as far as the user's proposal reaches",
            schedule=IN_ORDER,
            failure_branches=("a value or a ratio that is NaN is rejected and counted",),
            reversible=False,
            **FIELD,
        )

    def builder(self, model: Target) -> Builder:
        field = field_model(model, self.kind)
        order, variables = Order.of(field), field.site_count * field.site_shape[0]

        def build(chain: Chain) -> Move:
            state, source = field_state(chain), chain.source
            values, ratios = np.empty_like(state.values), np.empty(variables)
            tiled = state.new_field(field.site_shape[1]), state.new_field(1)
            adopt = [state.copiers(*each)[0] for each in zip(tiled, (values, ratios), strict=True)]
            bits = np.random.Philox(key=source.key % 2**64)
            rng, origin = np.random.Generator(bits), bits.state

            def prepare() -> float:
                # One address of the chain's stream names this sweep's draws.
                origin["state"]["counter"][2] = source.cursor[POSITION]
                source.cursor[POSITION] += 1
                bits.state = origin
                values[:], ratios[:] = self._propose(field, state.read(), rng)
                tally[counts.NOT_FINITE] += np.count_nonzero(np.isnan(ratios))
                tally[counts.WORK] += _CALL_WORK
                return sum(each() for each in adopt)

            rule = Rule(field.theory, Given(tiled[0].reals, tiled[1].reals), 1.0)
            work, preparing = 4 * field.variable_work, from_python(prepare, state.faults)
            move = field_sweeps(chain, rule, [order], work, preparing)
            assert move.counts is not None
            tally = move.counts
            return move

        return build

    def _propose(
        self, model: FieldModel, values: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        whole = model.configuration(values)
        old = whole.reshape(
            model.site_count * model.site_shape[0], *whole.shape[model.dimension + 1 :]
        )
        returned = self.proposal(old.copy(), rng)
        try:
            new, log_ratios = returned
            ratios = np.broadcast_to(log_ratios, len(old)).astype(float, casting="same_kind")
            if np.shape(new) != old.shape or not isinstance(returned, tuple | list):
                raise ValueError
            finite = np.isfinite(new).reshape(len(old), -1).all(axis=1)
        except (TypeError, ValueError):
            raise InputError(
                f"the proposal must return new values of shape {old.shape}, and their "
                f"{len(old)} log ratios (or one for all), not {returned!r:.60}"
            ) from None
        if (ratios == np.inf).any():
            raise InputError(
                "the proposal gave a log ratio of +inf, for a move that it cannot make"
            )
        new = np.where(finite.reshape(-1, *[1] * (old.ndim - 1)), new, old)
        return model.values_of(new.reshape(whole.shape)), np.where(finite, ratios, np.nan)
