"""The references of a gauge field with fermions."""

import math
from collections.abc import Iterator

import numpy as np

from certmc.certification.certificate import Finding
from certmc.certification.fields import solvers
from certmc.certification.fields.gauge_reference import GaugeReference
from certmc.certification.fields.references import Fragment, Reference, reference_of
from certmc.exact import gauge, wilson_dirac
from certmc.kernels.base import Kernel
from certmc.kernels.fields.fermions.weighing import Weighing
from certmc.kernels.schedule import Schedule
from certmc.models.fields.gauge import Gauge
from certmc.models.fields.links import reals_of

_STARTS = {"u1": 3000, "su2": 1200, "su3": 600}
_POOL = 4  # draws without the determinant, for each start, before the next count of them
_HEADROOM = 1.2  # over the largest weight in a pool


@reference_of.register(Gauge)
def _reference(system: Gauge) -> Reference:
    return FermionReference(system) if system.flavours else GaugeReference(system)


class FermionReference(GaugeReference):
    """Its `action` is that of the links alone."""

    checks = solvers.CHECKS

    @property
    def name(self) -> str:
        assert self.system.fermions
        return f"{super().name}, kappa={self.system.fermions.kappa:.3g}"

    def log_weights(self, links: np.ndarray) -> np.ndarray:
        system = self.system
        assert system.fermions
        logs = wilson_dirac.log_determinant(links, system.wraps, system.fermions.kappa)
        return np.asarray(system.flavours * logs)

    def weighed(self, kernel: Kernel, values: np.ndarray) -> float:
        direct = isinstance(kernel, Weighing) and not kernel.solves
        links = self.system.configuration(values)
        return float(self.action(values) - (self.log_weights(links) if direct else 0.0))

    def battery(self, values: np.ndarray) -> dict[str, np.ndarray]:
        links = self.system.configuration(values)
        return super().battery(values) | {
            "the log determinant": self.log_weights(links),
            "the Polyakov loop": gauge.polyakov_lines(links).real.mean(axis=1),
        }

    def fragments(self, schedule: Schedule, rng: np.random.Generator) -> list[Fragment]:
        """A torus on which draws without the determinant can be kept or dropped by it."""
        model = self.system
        assert model.fermions
        # A site keeps the sum of its hops, so far as the weights then stay within a modest range.
        heaviest = 0.25 / math.sqrt(max(1, model.flavours * model.colours / 2))
        kappa = min(model.fermions.kappa * model.dimension / 2, heaviest)
        shape = (2, 2) if wilson_dirac.has_parities(model.lattice.shape) else (3, 2)
        torus = model.resized(shape, (True, True)).variant(
            beta=min(model.beta, 1.0), fermions=model.fermions.replace(kappa=kappa)
        )
        count, pools, logs = _STARTS[model.group], [], np.empty(0)
        while not logs.size or np.exp(logs - logs.max()).sum() < _HEADROOM * count:
            pools.append(
                gauge.small_torus_draws(rng, _POOL * count, shape, model.colours, torus.beta)
            )
            logs = np.append(logs, FermionReference(torus).log_weights(pools[-1]))
        kept = _HEADROOM * rng.random(len(logs)) < np.exp(logs - logs.max())
        starts = reals_of(np.concatenate(pools)[kept][:count])
        return [Fragment(torus, schedule, starts.reshape(len(starts), -1))]

    def findings(
        self, schedule: Schedule, keys: Iterator[int], rng: np.random.Generator
    ) -> Iterator[Finding]:
        return solvers.findings(self.system, self.full_size, schedule, keys, rng)
