"""The references, and the further gates, of a gauge field."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from certmc.certification import betting
from certmc.certification.betting import Evidence
from certmc.certification.certificate import Check, Finding, finding
from certmc.certification.fields.references import Fragment, Reference, reference_of
from certmc.certification.statistical_level import mapping, mean_evidence
from certmc.compute.lanes import WIDTH
from certmc.compute.team import Team
from certmc.exact import gauge
from certmc.kernels.fields.local import GaugeHeatBath
from certmc.kernels.fields.order import Order
from certmc.kernels.fields.winding import Winding
from certmc.kernels.schedule import Schedule
from certmc.models.fields.base import FieldModel
from certmc.models.fields.gauge import Gauge
from certmc.models.fields.links import reals_of

_PLANE, _PLANE_STARTS, _TORUS_STARTS = (4, 8), 1500, 4000  # the plane fills every lane
_CONDITIONAL_SITES, _CONDITIONAL_DRAWS = 1 << 10, 12_000
_NO_LINKS = "the field is a scalar"

CHECKS = {
    "unitarity": Check(
        stage="invariance",
        threshold=1e-13,
        checks="the largest entry of U U^+ - 1, and |det U - 1| in SU(N), after the kernels",
        likely_cause="a move that leaves the group",
        if_unused=_NO_LINKS,
    ),
    "gauge_invariance": Check(
        stage="invariance",
        threshold=1e-11,
        checks="the change in any measurement under a random gauge transformation",
        likely_cause="a path of links that does not close",
        if_unused=_NO_LINKS,
    ),
    "conditional_law": Check(
        stage="invariance",
        threshold=betting.THRESHOLD,
        checks="fresh links against their law given the staples, as -log10 of a bound on the "
        "p-value, corrected for all tests",
        likely_cause="the heat bath has a wrong staple, or a wrong beta",
        if_unused="no kernel is a gauge heat bath",
    ),
}


@reference_of.register(Gauge)
class GaugeReference(Reference):
    system: Gauge
    full_size, varied = 1 << 16, "beta"

    def _traces(self, values: np.ndarray) -> np.ndarray:
        return gauge.plaquette_traces(self.system.configuration(values), self.system.wraps)

    def action(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self.system.beta * (1 - self._traces(values).real).sum(axis=-1))

    def measurements(self, values: np.ndarray) -> dict[str, float]:
        traces, line = self._traces(values), gauge.polyakov_lines(self.system.configuration(values))
        return {
            "plaquette": traces.real.sum() / max(1, traces.size),
            "q": np.angle(traces).sum() / (2 * math.pi),
            "polyakov_real": line.real.mean(),
            "polyakov_imaginary": line.imag.mean(),
        }

    def battery(self, values: np.ndarray) -> dict[str, np.ndarray]:
        traces, links = self._traces(values), self.system.configuration(values)
        drops, entries = 1 - traces.real, links.reshape(len(links), -1, *links.shape[-2:])
        found = {
            "the mean plaquette": drops.mean(axis=1),
            "the mean square of 1 - P": (drops**2).mean(axis=1) * (1 + self.system.beta),
            "the mean root of 1 - P": np.sqrt(np.abs(drops)).mean(axis=1),
            "the least plaquette": drops.max(axis=1),
            "the product of neighbouring plaquettes": (traces[:, 1:] * traces[:, :-1]).real.mean(1),
            "the links' mean trace": gauge.trace(entries).real.mean(axis=1),
            "the imaginary part of a link's entry": entries[..., 0, -1].imag.mean(axis=1),
            "the square of a link's entry": (entries[..., -1, -1].real ** 2).mean(axis=1),
        }
        if self.system.colours != 2:
            found["the plaquettes' imaginary part"] = traces.imag.mean(axis=1)
        if self.system.has_windings:
            charge = np.rint(np.angle(traces).sum(axis=1) / (2 * math.pi))
            found |= {"the charge": charge, "the squared charge": charge**2}
        return found

    def _plane(
        self, shape: tuple[int, int], beta: float, rng: np.random.Generator, count: int
    ) -> tuple[Gauge, np.ndarray]:
        system = self.system.resized(shape, (False, False)).variant(beta=beta)
        links = gauge.open_plane_draws(rng, count, shape, system.colours, beta)
        return system, reals_of(links).reshape(count, -1)

    def fragments(self, schedule: Schedule, rng: np.random.Generator) -> list[Fragment]:
        """An open plane that holds a link as tightly as the model does; for windings, a torus."""
        found, local = [], [each for each in schedule.kernels if not isinstance(each, Winding)]
        if local:
            beta = self.system.beta * max(1, self.system.dimension - 1)
            plane, starts = self._plane(_PLANE, beta, rng, _PLANE_STARTS)
            drops, probabilities = gauge.lone_plaquette(plane.colours, beta)
            scale, traces = probabilities @ drops, GaugeReference(plane)._traces

            def excess(values: np.ndarray) -> np.ndarray:
                mean = probabilities @ np.exp(-drops / scale)
                return np.asarray(np.exp((traces(values).real - 1) / scale).mean(axis=1) - mean)

            found.append(Fragment(plane, replace(schedule, kernels=tuple(local)), starts, excess))
        if len(local) < len(schedule.kernels):
            torus = self.system.resized((2, 2), (True, True)).variant(beta=1.0)
            links = gauge.small_torus_draws(rng, _TORUS_STARTS, (2, 2), 1, 1.0)
            found.append(Fragment(torus, schedule, reals_of(links).reshape(len(links), -1)))
        return found

    def smallest(self, rng: np.random.Generator, count: int) -> tuple[FieldModel, np.ndarray]:
        return self._plane((2, 2), self.system.beta, rng, count)

    def displaced(self, values: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        links, basis = self.system.configuration(values), gauge.generators(self.system.colours)
        turn = 1j * np.tensordot(coordinates.reshape(*links.shape[:-2], -1), basis, 1)
        return reals_of(links + turn @ (links + turn @ links / 2)).ravel()

    def coordinates(self, values: np.ndarray, centre: np.ndarray) -> np.ndarray:
        new, old = map(self.system.configuration, (values, centre))
        basis = gauge.generators(self.system.colours)
        projections = np.einsum("...ij,aji->...a", new @ gauge.dagger(old), basis).imag
        return np.asarray(projections.ravel() * min(2, self.system.colours))

    def identities(self, values: np.ndarray, rng: np.random.Generator) -> Iterator[Finding]:
        system, name = self.system, self.system.system_name
        links = system.configuration(values)
        error = np.abs(links @ gauge.dagger(links) - np.eye(system.colours)).max()
        if system.colours > 1:
            error = np.max([error, np.abs(np.linalg.det(links) - 1).max()])
        yield finding("unitarity", error, name, f"a link is {error:.3g} away from the group")

        rotations = gauge.haar(rng, system.lattice.shape, system.colours)
        state, measured = system.new_state(Team.of(1)), []
        for each in (values, reals_of(gauge.transformed(links, rotations))):
            state.assign(each)
            measured.append(state.measure())
        changes = np.abs(measured[1] - measured[0]) / np.maximum(1, np.abs(measured[0]))
        witness = f"{system.observables.measured[changes.argmax()]} changes by {changes.max():.3g}"
        yield finding("gauge_invariance", changes.max(), name, witness)

    def conditional_laws(self, schedule: Schedule, key: int) -> Iterator[Evidence]:
        """From any start, independent links get their exact law in the last subgroup."""
        system = self.system.full_size_system(_CONDITIONAL_SITES)
        colours = system.tiling.colours[system.tiling.places // WIDTH]
        last = colours == colours.max()
        free = last[..., None] & (np.arange(system.dimension) == system.dimension - 1)
        rounds = math.ceil(_CONDITIONAL_DRAWS / last.sum())
        side = math.isqrt(rounds)
        for kernel in schedule.kernels:
            if isinstance(kernel, GaugeHeatBath):
                sweep = mapping(system, kernel.builder(system), key)
                redraw = mapping(system, kernel.sweeps(system, Order.of(system, free)), key + 1)
                states, found = np.tile(system.start("cold", 0, 0), (side, 1)), []
                for _ in range(rounds // side):
                    links = system.configuration(states := redraw(sweep(states)))
                    staples = gauge.staples(links, system.wraps, system.dimension - 1)[:, last]
                    found.append(_excess(links[..., -1, :, :][:, last] @ staples, system.beta))
                yield mean_evidence(
                    "conditional_law", np.ravel(found), system.system_name, kernel.label()
                )


def _excess(products: np.ndarray, beta: float) -> np.ndarray:
    """exp(-(the link's action above its least)), less its mean under the conditional law."""
    from scipy.special import ive

    colours = products.shape[-1]
    if colours == 1:
        along, size = products[..., 0, 0].real, np.abs(products[..., 0, 0])
    else:
        diagonal = products[..., 0, 0] + products[..., -1, -1].conj()
        across = products[..., 0, -1] - products[..., -1, 0].conj()
        along, size = diagonal.real / colours, np.hypot(abs(diagonal), abs(across)) / colours
    strength, order = beta * size + 1e-30, int(colours > 1)
    mean = ive(order, 2 * strength) / ive(order, strength) / 2**order
    return np.asarray(np.exp(beta * (along - size)) - mean)
