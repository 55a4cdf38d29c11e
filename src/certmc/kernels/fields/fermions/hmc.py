"""Hybrid Monte Carlo with pseudofermions, which is rational HMC for an odd number of flavours."""

from typing import Literal, Self

import numpy as np

from certmc.kernels.base import Chain, Contract, specialises
from certmc.kernels.fields.fermions.pseudofermions import RECORDS, summed, together
from certmc.kernels.fields.fermions.settings import FORCE_TOLERANCE
from certmc.kernels.fields.fermions.weighing import Weighing, gauge, has_flavours
from certmc.kernels.fields.hmc import HMC, Terms, own_terms
from certmc.models.base import Observables, Target
from certmc.models.fields.base import FieldModel
from certmc.models.fields.fermions.dirac import application_work
from certmc.models.fields.gauge import Gauge

_SUBSTEPS = 2  # the gauge field's force costs far less than a solve
_USUAL_APPLICATIONS = 100  # in a solve


@specialises(HMC, Gauge, when=has_flavours)
class FermionHMC(Weighing, HMC):
    """The time scales are, from the outermost: each group of pseudofermions, then the plaquettes.

    With fewer `substeps`, the outer ones share a scale.
    """

    kind: Literal["hmc"] = "hmc"

    def resolve(self, model: Target) -> Self:
        own = self.with_defaults(gauge(model))
        own = own.replace(force_tolerance=self.force_tolerance or FORCE_TOLERANCE)
        if not (self.steps or "substeps" in self.model_fields_set):
            own = own.replace(substeps=(1,) * bool(own.hasenbusch) + (_SUBSTEPS,))
        return HMC.resolve(own, model)

    def time_scales(self, model: FieldModel) -> int:
        return 2 + len(self.hasenbusch or ())

    def contract(self, model: Target) -> Contract:
        return self.declared(super().contract(model))

    def recorded(self, model: Target) -> Observables:
        own = RECORDS if self.rational else RECORDS[:1]
        return super().recorded(model) + Observables(own, auxiliary=own)

    def terms(self, model: FieldModel, chain: Chain, tally: np.ndarray) -> Terms:
        fermions = self.pseudofermions(gauge(model), chain, tally)
        links, inner = own_terms(chain, model.theory, [model.theory]), len(self.substeps)
        shared = len(fermions.groups) - max(0, inner - 1)
        scales = [[number for group in fermions.groups[:shared] for number in group]]
        kicks = [*map(fermions.kick, scales + fermions.groups[shared:]), *links.kicks]
        action = summed([links.action, fermions.action()], tally)
        kicks = kicks if inner else [together(kicks, tally)]
        return Terms(fermions.draw, action, kicks, fermions.series)

    def idealised(self) -> HMC:
        return self.tightened()

    def shrunk(self, model: Target) -> Self:
        return super().shrunk(model).refitted(gauge(model))

    def trajectory_work(self, model: FieldModel) -> int:
        solves = self.replace(substeps=()).program().kicks(self.steps or 1) + 2
        solves *= sum(map(len, self.ratios(gauge(model))))
        work = application_work(model.lattice.shape, gauge(model).colours)
        return super().trajectory_work(model) + solves * _USUAL_APPLICATIONS * work
