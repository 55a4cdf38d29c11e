"""What the gates need to know of each field, all from `exact`."""

import abc
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from certmc.certification.betting import Evidence
from certmc.certification.certificate import Check, Finding
from certmc.errors import InputError
from certmc.exact import phi4
from certmc.kernels.base import Kernel
from certmc.kernels.schedule import Schedule
from certmc.models.fields.base import FieldModel
from certmc.models.fields.phi4 import Phi4

_LOW_BARRIER = 2.0


class Fragment(NamedTuple):
    """A small system with exact draws."""

    system: FieldModel
    schedule: Schedule
    starts: np.ndarray
    # A statistic in [-1, 1] less its exact mean, if one is known.
    excess: Callable[[np.ndarray], np.ndarray] | None = None


class Reference(abc.ABC):
    """Of one system. Methods take states' values along the last axis."""

    full_size: int  # sites; larger lattices are checked on a smaller one
    varied: str
    checks: ClassVar[dict[str, Check]] = {}  # gates that only such a system has

    def __init__(self, system: Any) -> None:
        self.system = system

    @abc.abstractmethod
    def action(self, values: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def measurements(self, values: np.ndarray) -> dict[str, float]: ...

    @abc.abstractmethod
    def battery(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Statistics for the test of stationarity."""

    @abc.abstractmethod
    def fragments(self, schedule: Schedule, rng: np.random.Generator) -> list[Fragment]: ...

    @abc.abstractmethod
    def smallest(self, rng: np.random.Generator, count: int) -> tuple[FieldModel, np.ndarray]:
        """A system on which Jacobians are cheap, and exact draws of it."""

    @abc.abstractmethod
    def displaced(self, values: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """One state, moved a little, in coordinates in which the reference measure is flat."""

    @abc.abstractmethod
    def coordinates(self, values: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The inverse of `displaced`."""

    @property
    def name(self) -> str:
        """With the coupling that fragments may change."""
        return f"{self.system.system_name} at {self.varied}={getattr(self.system, self.varied):g}"

    @property
    def conserved_by_reflections(self) -> FieldModel:
        """The system, less any term that overrelaxation meets with a test."""
        return self.system  # type: ignore[no-any-return]

    def identities(self, values: np.ndarray, rng: np.random.Generator) -> Iterator[Finding]:
        """Any that are particular to this field, for a state that the kernels made."""
        yield from ()

    def weighed(self, kernel: Kernel, values: np.ndarray) -> float:
        """The action in a kernel's test, while any auxiliary fields are zero."""
        return float(self.action(values))

    def findings(
        self, schedule: Schedule, keys: Iterator[int], rng: np.random.Generator
    ) -> Iterator[Finding]:
        """For `checks`."""
        yield from ()

    def conditional_laws(self, schedule: Schedule, key: int) -> Iterator[Evidence]:
        yield from ()


@functools.singledispatch
def reference_of(system: FieldModel) -> Reference:
    raise InputError(f"no gates are registered for {type(system).__name__}")


@reference_of.register(Phi4)
class ScalarReference(Reference):
    system: Phi4
    full_size, varied, starts = 1 << 20, "m2", 16_000

    def action(self, values: np.ndarray) -> np.ndarray:
        system = self.system
        return phi4.action(system.configuration(values), system.m2, system.lam, system.wraps)

    def measurements(self, values: np.ndarray) -> dict[str, float]:
        action = float(self.action(values))
        return {"action": action, "phi": values.mean(), "phi_sq": (values**2).mean()}

    def battery(self, values: np.ndarray) -> dict[str, np.ndarray]:
        phi = values.T / (self.system.well + 1 / self.system.frequency)
        found = {
            "the action": self.action(values) / (1 + self.system.barrier),
            "the sum of the field": phi.sum(axis=0),
            "the sum of squares": (phi**2).sum(axis=0),
            "the largest |phi|": np.abs(phi).max(axis=0),
        }
        for site, each in enumerate(phi):
            found[f"phi at site {site}"] = each
            found[f"|phi| at site {site}"] = np.abs(each)
            if self.system.barrier < _LOW_BARRIER:
                found[f"the sign at site {site}"] = np.sign(each)
            for other in range(site):
                found[f"the product of sites {other} and {site}"] = each * phi[other]
                found[f"the gap between sites {other} and {site}"] = np.abs(each - phi[other])
        return found

    def _chain(self, sites: int, rng: np.random.Generator, count: int) -> tuple[Phi4, np.ndarray]:
        system = self.system.resized((sites,), (False,))
        return system, phi4.open_chain_draws(rng, count, sites, system.m2, system.lam)

    def fragments(self, schedule: Schedule, rng: np.random.Generator) -> list[Fragment]:
        three, starts = self._chain(3, rng, self.starts)
        pair, pair_starts = self._chain(2, rng, self.starts // 2)
        least = 2 * phi4.potential(np.array(pair.well), pair.m2, pair.lam)

        def weight(values: np.ndarray) -> np.ndarray:
            return np.asarray(np.exp(least - phi4.action(values, pair.m2, pair.lam, [False])))

        mean = phi4.two_site_mean(
            lambda *both: weight(np.stack(both, axis=-1)), pair.m2, pair.lam, tolerance=1e-6
        )
        excess = None if math.isnan(mean) else lambda values: weight(values) - mean
        found = [Fragment(three, schedule, starts), Fragment(pair, schedule, pair_starts, excess)]
        if (
            self.system.barrier >= _LOW_BARRIER
        ):  # a kernel may be slow to cross it, but must be able to
            shallow, starts = ScalarReference(three.variant(m2=0.0))._chain(3, rng, self.starts)
            found.append(Fragment(shallow, schedule, starts))
        return found

    def smallest(self, rng: np.random.Generator, count: int) -> tuple[FieldModel, np.ndarray]:
        return self._chain(3, rng, count)

    def displaced(self, values: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        return np.asarray(values + coordinates)

    def coordinates(self, values: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return np.asarray(values - centre)

    @property
    def conserved_by_reflections(self) -> FieldModel:
        return self.system.variant(m2=max(self.system.m2, 1.0), lam=0.0)
