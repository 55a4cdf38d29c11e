"""A real scalar field with a quartic coupling."""

import functools
import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from certmc.compute.lanes import WIDTH
from certmc.compute.memory import aligned
from certmc.compute.routine import Routine
from certmc.errors import InputError
from certmc.lattices.families import named_family
from certmc.models.base import MODELS, Observables, Start
from certmc.models.fields import correlators
from certmc.models.fields.base import FieldModel
from certmc.models.fields.measures import Measure, OneOrMore
from certmc.models.fields.quartic import Quartic
from certmc.models.fields.state import FieldState
from certmc.models.fields.totals import Column, probe_of, totals
from certmc.rng.continuous import uniform_directions
from certmc.rng.stream import stream
from certmc.spec import Real

_LIMIT = 1e9
_HIGHEST_BARRIER = 1e6


@MODELS.register
class Phi4(FieldModel):
    """Each link adds (phi - phi')^2 / 2 to S, and each site m2 phi^2 / 2 + lam phi^4 / 24."""

    kind: Literal["phi4"] = "phi4"
    m2: Real = Field(
        ge=-_LIMIT, le=_LIMIT, description="The bare mass squared. It may be negative."
    )
    lam: Real = Field(default=0.0, ge=0, le=_LIMIT, description="The quartic coupling.")
    measure: Annotated[tuple[correlators.Name, ...], OneOrMore] = Field(
        default=(), description="Further built-in observables."
    )
    measure_keys = correlators.USERS

    @model_validator(mode="after")
    def _check_scalar(self) -> Self:
        if self.m2 <= 0 and not self.lam:
            raise InputError(
                "with lam = 0 the weight cannot be normalised unless m2 > 0. Raise one"
            )
        if max(self.m2, math.sqrt(self.lam)) < 1 / _LIMIT or self.barrier > _HIGHEST_BARRIER:
            raise InputError(
                "the field would grow so large that double precision loses its fluctuations. "
                "Raise m2 or lam"
            )
        if self.site_count > 1:
            named_family(self.lattice, "j1")  # which asks what a side of two sites is to mean
        return self

    @property
    def wraps(self) -> tuple[bool, ...]:
        shortest = 3 if self.lattice.double_bonds == "merge" else 2
        sides = zip(self.lattice.shape, self.lattice.wraps, strict=True)
        return tuple(wraps and side >= shortest for side, wraps in sides)

    @property
    def well(self) -> float:
        """Where the potential is least."""
        return math.sqrt(-6 * self.m2 / self.lam) if self.m2 < 0 else 0.0

    @property
    def barrier(self) -> float:
        """Between the wells, in the action of one site."""
        return -self.m2 * self.well**2 / 4

    @property
    def site_shape(self) -> tuple[int, int, int]:
        return 1, 1, 1

    @functools.cached_property
    def theory(self) -> Quartic:
        shape, axes = self.lattice.shape, np.eye(self.dimension, dtype=int)
        hops = self.tiling.hops(np.vstack([axes, -axes]).tolist())
        stiffness = self.m2 + 2.0 * self.dimension
        stiffnesses, stride = np.full(WIDTH, stiffness), 0
        if not all(self.wraps):
            by_site = np.full(shape, stiffness)
            for axis in np.flatnonzero(np.logical_not(self.wraps)):
                for end in (0, -1):
                    np.moveaxis(by_site, axis, 0)[end] -= 1
            # Idle lanes are given a well too, so that nothing in them overflows.
            stiffnesses, stride = self.tiling.spread(by_site - stiffness) + stiffness, WIDTH
        return Quartic((0,) * len(shape), hops, 1.0, aligned(stiffnesses), stride, self.lam)

    @property
    def theory_parts(self) -> list[Any]:
        """The quartic term, and the free field."""
        whole = self.theory
        quartic = whole._replace(hopping=0.0, stiffnesses=aligned(np.zeros(WIDTH)), stride=0)
        return [quartic, whole._replace(lam=0.0)]

    @property
    def frequency(self) -> float:
        curvature = max(self.m2, -2 * self.m2) + math.sqrt(self.lam)
        return math.sqrt(4 * sum(side > 1 for side in self.lattice.shape) + curvature)

    @property
    def variable_work(self) -> int:
        return 1 + self.dimension

    @property
    def own_observables(self) -> Observables:
        sites = self.site_count
        return Observables(
            ("action", "phi", "phi_sq"),
            per_draw={
                "abs_phi": lambda phi: abs(phi),
                "chi": lambda phi: sites * phi**2,
                "phi_mean4": lambda phi: phi**4,
            },
            of_means={
                "susceptibility": lambda chi, abs_phi: chi - sites * abs_phi**2,
                "binder": lambda chi, phi_mean4: 1 - phi_mean4 / (3 * (chi / sites) ** 2),
            },
            auxiliary=("phi_mean4",),
            guides=("action", "abs_phi", "phi_sq"),
            sector="phi",
            vanishing=("phi",),
        )

    @functools.cached_property
    def measures(self) -> list[Measure]:
        return correlators.measures_of(self)

    def own_probes(self, state: FieldState) -> list[Routine]:
        share = 1 / self.site_count
        return [
            probe_of(totals(state, self.theory), [Column(0), Column(1, share), Column(2, share)])
        ]

    def start(self, how: Start, chain: int, key: int) -> np.ndarray:
        """Separated starts go round: uniform, uniform with the other sign, random, random."""
        size = self.well + 1 / self.frequency
        if how == "hot" or (how == "separated" and chain % 4 >= 2):
            return np.asarray(size * uniform_directions(stream(key), self.site_count, 2)[:, 0])
        return np.full(self.site_count, self.well if how == "cold" else size * (-1) ** chain)

    def configuration(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(*values.shape[:-1], *self.lattice.shape)

    def values_of(self, configuration: Any) -> np.ndarray:
        shape = self.lattice.shape
        wrong = (
            f"a configuration of this model is an array of finite real numbers, of shape {shape}"
        )
        try:
            given = np.asarray(configuration).astype(np.float64, casting="same_kind")
        except (TypeError, ValueError):
            raise InputError(wrong) from None
        if given.shape not in (shape, (self.site_count,)) or not (np.abs(given) < 1e50).all():
            raise InputError(wrong)
        return given.ravel()

    def describe(self) -> str:
        return f"phi^4 theory, m2={self.m2:g}, lam={self.lam:g}, on {self.system_name}"
