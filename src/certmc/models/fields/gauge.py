"""Wilson's lattice gauge theory."""

import functools
import itertools
import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from certmc.compute.routine import Routine
from certmc.errors import InputError
from certmc.models.base import MODELS, Observables, Start, named
from certmc.models.fields import flow, loops
from certmc.models.fields.base import FieldModel
from certmc.models.fields.fermions.flavours import Fermions
from certmc.models.fields.fermions.pion import Pion
from certmc.models.fields.groups import GROUPS
from certmc.models.fields.links import haar_links, matrices_of, on_group, reals_of
from certmc.models.fields.measures import FlowTimes, Measure, OneOrMore
from certmc.models.fields.polyakov import Polyakov
from certmc.models.fields.state import FieldState
from certmc.models.fields.totals import Column, probe_of, totals
from certmc.models.fields.wilson import Wilson
from certmc.spec import AnyCase, Real

_STIFFEST = 1e6
_STAPLE_WORK = {"u1": 3, "su2": 8, "su3": 50}  # for each further dimension


def _group_name(name: object) -> object:
    return name.replace("(", "").replace(")", "") if isinstance(name, str) else name


_Measured = Annotated[
    Literal["wilson_loops", "polyakov_correlator", "flow", "topological_charge", "pion"], AnyCase
]


@MODELS.register
class Gauge(FieldModel):
    """Links U in a group, with Haar's measure, and S = beta sum (1 - Re tr P / N) over plaquettes.

    The last axis is time. U(1) is compact, with N = 1. Fermions multiply the weight by det D for
    each flavour, with D = 1 - kappa H as Wilson defined it, and are antiperiodic in time.
    """

    kind: Literal["gauge"] = "gauge"
    fermions: Fermions | None = Field(default=None, description="Wilson's, antiperiodic in time.")
    group: Annotated[Literal["u1", "su2", "su3"], BeforeValidator(_group_name), AnyCase]
    beta: Real = Field(ge=0, le=_STIFFEST, description="2 N / g^2, or 1 / g^2 for U(1).")
    measure: Annotated[tuple[_Measured, ...], OneOrMore] = Field(
        default=(), description="Further built-in observables."
    )
    flow_times: FlowTimes | None = Field(default=None, description="At which to measure t^2 E.")
    flow_step: Real | None = Field(
        default=None, gt=0, le=flow.LARGEST_STEP, description=f"{flow.DEFAULT_STEP} by default."
    )
    flow_reference: Real | None = Field(
        default=None, gt=0, description="The value of t^2 E at t0; 0.3 by default."
    )
    measure_keys = loops.USERS | flow.USERS

    @model_validator(mode="after")
    def _check_gauge(self) -> Self:
        if min(self.lattice.shape) < 2:
            raise InputError(
                "a gauge field needs two sites or more along each axis. Drop the short one"
            )
        if self.lattice.double_bonds == "merge":
            raise InputError("links are separate variables, and cannot merge. Remove double_bonds")
        if self.dimension == 1 and not self.wraps[0]:
            raise InputError("an open chain of links has nothing to measure. Make it periodic")
        if self.fermions:
            self.fermions.check(self.dimension)
            if not (self.flavours or "pion" in self.measure):
                raise InputError('fermions of no flavours are unused. Add measure = "pion"')
        return self

    @property
    def flavours(self) -> int:
        return self.fermions.flavours if self.fermions else 0

    @property
    def site_bytes(self) -> int:
        spinors = self.fermions.vectors if self.fermions and self.flavours else 0
        return super().site_bytes + spinors * 8 * self.dimension * self.colours // 3

    @property
    def colours(self) -> int:
        return int(GROUPS[self.group].element.colours)

    @property
    def site_shape(self) -> tuple[int, int, int]:
        element = GROUPS[self.group].element
        return self.dimension, element.size, element.generators

    @property
    def inverse_temperature(self) -> float:
        """What multiplies `energy_per_site` in the action, so that it can be reweighted."""
        return self.beta

    @functools.cached_property
    def theory(self) -> Wilson:
        return Wilson.of(GROUPS[self.group], self.tiling, self.beta)

    @property
    def frequency(self) -> float:
        per_plaquette = self.beta / (2 * self.colours if self.colours > 1 else 1)
        return math.sqrt(4 * self.dimension * per_plaquette + 1)

    @property
    def variable_work(self) -> int:
        return _STAPLE_WORK[self.group] * max(1, self.dimension - 1)

    @property
    def plaquette_count(self) -> int:
        shape = self.lattice.shape
        kept = [(side - 1 + wraps, side) for side, wraps in zip(shape, self.wraps, strict=True)]
        planes = itertools.combinations(kept, 2)
        return sum(self.site_count // b // d * a * c for (a, b), (c, d) in planes)

    @property
    def has_windings(self) -> bool:
        """Whether the plaquettes' angles add up to a whole number of turns."""
        return self.group == "u1" and self.wraps == (True, True)

    @property
    def own_observables(self) -> Observables:
        found = Observables(())
        if self.plaquette_count:
            per_site = self.plaquette_count / self.site_count
            found += Observables(
                ("plaquette",),
                per_draw={"energy_per_site": lambda plaquette: per_site * (1 - plaquette)},
                auxiliary=("energy_per_site",),
                guides=("plaquette",),
            )
        if self.has_windings:
            sites = self.site_count
            # A sector's least action, which at small beta only understates its share.
            share = min(0.5, 2 * math.exp(-2 * math.pi**2 * self.beta / sites))
            found += Observables(
                ("q",),
                per_draw={"q2": lambda q: q * q, "chi_top": lambda q: q * q / sites},
                guides=("q2",),
                vanishing=("q",),
                charges={"q": share},
            )
        if self.wraps[-1]:
            parts = "polyakov_real", "polyakov_imaginary"
            vanishing = parts[bool(self.flavours) :]  # fermions break the centre symmetry
            modulus = {"polyakov": named(np.hypot, *parts), "polyakov2": named(_squared, *parts)}
            space = self.site_count // self.lattice.shape[-1]
            found += Observables(
                parts,
                per_draw=modulus,
                of_means={
                    "polyakov_susceptibility": lambda polyakov2, polyakov: (
                        space * (polyakov2 - polyakov**2)
                    )
                }
                if space > 1
                else {},
                auxiliary=(*vanishing, "polyakov2"),
                guides=("polyakov",),
                vanishing=vanishing,
            )
        return found

    @functools.cached_property
    def measures(self) -> list[Measure]:
        pions = [Pion(self)] if "pion" in self.measure else []
        return [*loops.measures_of(self), *flow.measures_of(self), *pions]

    def own_probes(self, state: FieldState) -> list[Routine]:
        probes = []
        if self.plaquette_count:
            columns = [Column(1, 1 / self.plaquette_count), Column(2, whole=True)]
            probes.append(probe_of(totals(state, self.theory), columns[: 1 + self.has_windings]))
        if self.wraps[-1]:
            lines = totals(state, Polyakov.of(self.theory, self.tiling))
            share = self.lattice.shape[-1] / self.site_count
            probes.append(probe_of(lines, [Column(0, share), Column(1, share)]))
        return probes

    def start(self, how: Start, chain: int, key: int) -> np.ndarray:
        """Separated starts go round: unit links, then random ones."""
        links = self.site_count * self.dimension
        if how == "hot" or (how == "separated" and chain % 2):
            return haar_links(self.group, links, key).ravel()
        return np.tile(reals_of(np.eye(self.colours, dtype=complex)), links)

    def configuration(self, values: np.ndarray) -> np.ndarray:
        shape = (*values.shape[:-1], *self.lattice.shape, *self.site_shape[:2])
        return matrices_of(values.reshape(shape))

    def values_of(self, configuration: Any) -> np.ndarray:
        """Links that are off the group by single-precision rounding are put right."""
        shape = (*self.lattice.shape, self.dimension, self.colours, self.colours)
        wrong = f"a configuration of this model is an array of {self.title} links, of shape {shape}"
        try:
            given = np.asarray(configuration, np.complex128)
        except (TypeError, ValueError):
            raise InputError(wrong) from None
        if given.shape == (2 * math.prod(shape),):  # as a run's `start` lists complex numbers
            given = given[::2] + 1j * given[1::2]
        if given.shape not in (shape, (math.prod(shape),)):
            raise InputError(f"{wrong}, not {given.shape}")
        given = given.reshape(-1, self.colours, self.colours)
        try:
            return on_group(self.group, given).ravel()
        except InputError as error:
            raise InputError(f"{wrong}, but {error}") from None

    @property
    def title(self) -> str:
        return f"{self.group[:-1].upper()}({self.colours})"

    def describe(self) -> str:
        fermions = f" with {self.fermions.describe()}," if self.fermions else ""
        return f"{self.title} gauge theory, beta={self.beta:g},{fermions} on {self.system_name}"


def _squared(real: np.ndarray, imaginary: np.ndarray) -> np.ndarray:
    return np.asarray(real**2 + imaginary**2)
