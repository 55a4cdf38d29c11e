"""The move between topological sectors, with the determinant in its test.

The flux is added in stages, with fresh pseudofermions before each, and one test on the sum of the
changes. That keeps the weight, since the way back takes the same stages (Neal, 1996; Nilmeier and
others, 2011), and the noise in the determinants' ratio falls with their number.
"""

import math
from typing import Literal, Self

import numpy as np

from certmc.errors import InputError
from certmc.kernels.base import Chain, Contract, specialises
from certmc.kernels.fields.fermions.pseudofermions import summed
from certmc.kernels.fields.fermions.weighing import Weighing, gauge, has_flavours
from certmc.kernels.fields.hmc import Terms
from certmc.kernels.fields.winding import Winding
from certmc.models.base import Target
from certmc.models.fields.gauge import Gauge

_STAGES = 2.0  # for each unit of the noise: flavours times kappa^2 times the squared angles
_CHECKED_STAGES = 3


@specialises(Winding, Gauge, when=has_flavours)
class FermionWinding(Weighing, Winding):
    kind: Literal["winding"] = "winding"

    def resolve(self, model: Target) -> Self:
        own = Winding.resolve(self, model).with_defaults(field := gauge(model))
        if self.force_tolerance:
            raise InputError("force_tolerance is unused, as winding takes no forces. Remove it")
        assert field.fermions
        noise = field.flavours * field.fermions.kappa**2 * (self.angles(field) ** 2).sum()
        return own.replace(stages=self.stages or math.ceil(_STAGES * noise))

    def contract(self, model: Target) -> Contract:
        return self.declared(super().contract(model))

    def angles(self, model: Gauge) -> np.ndarray:
        """In Landau's gauge. There they are smallest, and so is the noise."""
        waves = np.fft.fft2(super().angles(model), axes=(0, 1))
        phases = np.meshgrid(*map(np.fft.fftfreq, model.lattice.shape), indexing="ij")
        slopes = np.exp(2j * np.pi * np.stack(phases, axis=-1)) - 1
        slopes[0, 0], waves[0, 0] = 1, 0
        along = (slopes.conj() * waves).sum(axis=-1) / (np.abs(slopes) ** 2).sum(axis=-1)
        return np.ascontiguousarray(
            np.fft.ifft2(waves - along[..., None] * slopes, axes=(0, 1)).real
        )

    def terms(self, model: Gauge, chain: Chain, tally: np.ndarray) -> Terms:
        fermions = self.pseudofermions(model, chain, tally)
        action = summed([super().terms(model, chain, tally).action, fermions.action()], tally)
        return Terms(fermions.draw, action, [])

    def shrunk(self, model: Target) -> Self:
        own = super().shrunk(model).refitted(gauge(model))
        return own.replace(stages=min(self.stages or 1, _CHECKED_STAGES))
