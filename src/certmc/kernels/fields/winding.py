"""A move between the topological sectors of U(1) in two dimensions."""

import math
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from certmc.compute.routine import Pointer, Routine, call, present, routine
from certmc.errors import InputError
from certmc.kernels import counts
from certmc.kernels.base import KERNELS, Builder, Chain, Contract, Move
from certmc.kernels.fields.fermions.settings import Solving
from certmc.kernels.fields.hmc import Terms, own_terms
from certmc.kernels.fields.local import FIELD
from certmc.kernels.fields.trajectory import Undo, remember, settle
from certmc.kernels.fields.update import field_state
from certmc.models.base import Target
from certmc.models.fields import motion
from certmc.models.fields.gauge import Gauge
from certmc.rng.draws import Source, bernoulli
from certmc.spec import Integer


class _Winding(NamedTuple):
    auxiliary: Routine | None
    action: Routine
    drift: Routine
    undo: Undo
    source: Source
    counts: Pointer
    work: int
    stages: int


@routine
def _wind(data: _Winding) -> float:
    remember(data.undo)
    step, change = (1.0 if bernoulli(data.source, 0.5) else -1.0) / data.stages, 0.0
    for _ in range(data.stages):
        if present(data.auxiliary):
            call(data.auxiliary)
        before = call(data.action)
        call(data.drift, step)
        change += call(data.action) - before
    settle(data.undo, data.source, data.counts, change)
    data.counts[counts.WORK] += data.work * data.stages
    return 0.0


def instanton(shape: tuple[int, ...]) -> np.ndarray:
    """The links' angles that give every plaquette the same share of one turn."""
    angles, flux = np.zeros((*shape, 2)), 2 * math.pi / math.prod(shape)
    angles[:, :, 1] = flux * np.arange(shape[0])[:, None]
    angles[-1, :, 0] = -flux * shape[0] * np.arange(shape[1])
    return np.asarray((angles + math.pi) % (2 * math.pi) - math.pi)


@KERNELS.register
class Winding(Solving):
    """Add or remove one unit of flux, spread evenly.

    The action changes by about 2 pi^2 beta (2 |Q| + 1) / V, just as the sectors' weights do. So the
    move is accepted at any beta at which other sectors matter.
    """

    kind: Literal["winding"] = "winding"
    stages: Integer | None = Field(
        default=None, ge=1, le=10_000, description="With fermions: draws of them along the way."
    )
    unit = "one unit of flux"

    def resolve(self, model: Target) -> Self:
        if not (isinstance(model, Gauge) and model.has_windings):
            raise InputError(
                "winding needs U(1) gauge theory on a periodic square lattice. Remove it"
            )
        self.refuse_unused("stages")
        return self

    def contract(self, model: Target) -> Contract:
        return Contract(
            proposal="multiply the links by the uniform field of charge +1 or -1, equally often",
            correction="min(1, r)",
            geometry="a translation of each link's angle; unit Jacobian",
            coverage="none alone; it joins the sectors that local moves sample",
            schedule="one proposal",
            reversible=True,
            **FIELD,
        )

    def terms(self, model: Gauge, chain: Chain, tally: np.ndarray) -> Terms:
        return own_terms(chain, model.theory, [])

    def angles(self, model: Gauge) -> np.ndarray:
        return instanton(model.lattice.shape)

    def builder(self, model: Target) -> Builder:
        assert isinstance(model, Gauge)
        angles, work = self.angles(model), 16 * model.variable_work * model.site_count

        def build(chain: Chain) -> Move:
            state, tally = field_state(chain), counts.new()
            state.copiers(flux := state.new_field(1), angles)[0]()
            drift = motion.drift(state, model.theory, state.field, flux)
            auxiliary, action, *_ = self.terms(model, chain, tally)
            parts = auxiliary, action, drift, Undo.of(state)
            data = _Winding(*parts, chain.source, tally, work, self.stages or 1)
            return Move(_wind.bind(data), tally)

        return build
