"""The certificate of a vector model: what is particular to spins on spheres."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from certmc.certification import betting, identities, statistical_level, vector_reflections
from certmc.certification.betting import Evidence
from certmc.certification.certificate import Certificate, Check, Finding, finding, judge
from certmc.certification.certifier import certify_schedule
from certmc.exact.vector_draws import ExactDraws
from certmc.exact.vectors import bond_law, bonds, by_component
from certmc.exact.weights import declared_energies
from certmc.kernels.local import HeatBath, Metropolis
from certmc.kernels.overrelax import Overrelax
from certmc.kernels.schedule import Schedule
from certmc.models.spheres import SphereModel
from certmc.models.vector import Vector
from certmc.rng.keys import Purpose, derive_key

_FRAGMENT_SITES, _LEDGER_SITES, _FULL_VALUES = 4, 1 << 10, 1 << 19
_STARTS, _PAIR_STARTS = 16_000, 8_000
_MANY_COMPONENTS = 8  # from here on, every count runs the same code
_LEAST_ACCEPTANCE = 0.1  # of exact draws; below it, a fragment is warmed
_SQUARES = "the sum of squared last components"
Spheres = TypeVar("Spheres", bound=SphereModel)

CHECKS = {
    **statistical_level.CHECKS,
    **{name: check for name, check in identities.CHECKS.items() if name != "determinism"},
    "fast_path": identities.CHECKS["fast_path"].replace(
        checks="components in which the SIMD and threaded code differs from one site at a time"
    ),
    "unit_length": Check(
        stage="invariance",
        threshold=1e-14,
        checks="the largest | |S| - 1 | after a pass",
        likely_cause="a move that does not normalise its result",
        mandatory=True,
    ),
    **vector_reflections.CHECKS,
}


@certify_schedule.register
def _certify_vectors(model: Vector, schedule: Schedule, seed: int, threads: int) -> Certificate:
    keys = (derive_key(seed, Purpose.CERTIFICATE, each) for each in itertools.count(3))
    system = model.full_size_system(_FULL_VALUES // model.components)
    findings = list(identities.run(system, schedule, seed, threads))
    findings.append(unit_length(system, schedule, keys))
    for kernel in _reflections(schedule):
        findings += vector_reflections.at_full_size(system, kernel, next(keys))
    small = with_few_components(model)
    fragments = small.small_systems(_FRAGMENT_SITES).models
    for kernel in _reflections(schedule):
        findings += [vector_reflections.jacobian(each, kernel, next(keys)) for each in fragments]
    for each, passes in ((fragments[0], 8), (model.full_size_system(_LEDGER_SITES), 2)):
        name = each.system_name
        findings.append(statistical_level.addresses(each, name, schedule, passes, next(keys)))

    rng, evidence, tested = np.random.default_rng(next(keys) % 2**64), [], []
    for fragment in fragments:
        betas = []
        for each in _temperatures(fragment, rng):
            betas.append(f"{each.inverse_temperature:.4g}")
            drifts, coverage = statistical_level.examine(
                each,
                f"{each.system_name}, at beta={betas[-1]}",
                _rescaled(schedule, model, each),
                ExactDraws(each).draw(rng, _STARTS),
                functools.partial(_battery, each),
                next(keys),
            )
            evidence += drifts
            findings.append(coverage)
            if len(betas) == 1 and each.inverse_temperature < model.inverse_temperature:
                betas[-1] += " (colder exact draws are too rare)"
        tested.append(f"{fragment.system_name} at beta={' and '.join(betas)}")
    evidence += _single_bond(small, schedule, rng, next(keys))
    findings += betting.findings(evidence)
    if not model.clusters_suffice:
        # Random starts cannot show this, as the states that trap the chain have measure zero.
        local = any(isinstance(each, Metropolis | HeatBath) for each in schedule.kernels)
        witness = "reflections keep aligned spins exactly on the last axis, or exactly across it"
        findings.append(finding("coverage", not local, model.system_name, witness))

    fewer = f", with {small.components} components" * (small.components < model.components)
    slab = ", a slab of the full lattice" * (system.site_count < model.site_count)
    return Certificate(
        claim=claim(_STARTS, "; ".join(tested) + fewer, system.system_name + slab),
        gates=judge(CHECKS, findings),
        contracts=tuple(kernel.contract(model) for kernel in schedule.kernels),
    )


def _reflections(schedule: Schedule) -> list[Overrelax]:
    return [each for each in schedule.kernels if isinstance(each, Overrelax)]


def claim(starts: int, tested: str, full_size: str) -> str:
    return (
        f"no drift and no conserved statistic seen from {starts:,} exact starts on {tested} "
        f"(a statistical test: false alarms below {betting.FALSE_ALARMS:g}, and a small bias can "
        f"pass); identities checked on {full_size}"
    )


def with_few_components(model: Spheres) -> Spheres:
    count = model.embedding_size
    if count <= _MANY_COMPONENTS:
        return model.bare
    return model.bare.variant(components=_MANY_COMPONENTS - -count % 4)


def unit_length(system: SphereModel, schedule: Schedule, keys: Iterator[int]) -> Finding:
    build = statistical_level.briefly(schedule, 1).builder(system)
    one_pass = statistical_level.mapping(system, lambda chain: build(chain).move, next(keys))
    spins = one_pass(system.start("hot", 0, next(keys))[None]).reshape(system.site_count, -1)
    errors = np.abs(np.linalg.norm(spins, axis=1) - 1)
    witness = f"the length of spin {errors.argmax()} is off by {errors.max():.3g}"
    return finding("unit_length", errors.max(), system.system_name, witness)


def _temperatures(fragment: Vector, rng: np.random.Generator) -> list[Vector]:
    """The fragment at its own temperature, and at one where its terms just bind.

    Hot spins are almost free, and cold ones are seldom parted by a cluster. Either hides a fault.
    """
    binding = fragment.components / (fragment.strongest_coupling or math.inf)

    def drawable(beta: float) -> Vector:
        system = fragment.variant(temperature=None, beta=beta)
        if ExactDraws(system).acceptance(rng) >= _LEAST_ACCEPTANCE:
            return system
        return drawable(beta * (0.7 if beta < 4 * binding else 0.25))

    own, other = drawable(fragment.inverse_temperature), drawable(binding)
    alike = math.isclose(own.inverse_temperature, other.inverse_temperature, rel_tol=0.25)
    return [own] if alike or not binding else [own, other]


def _rescaled(schedule: Schedule, model: Vector, system: Vector) -> Schedule:
    """On a fragment that is warmer, steps grow with the thermal motion."""
    if system.inverse_temperature >= model.inverse_temperature:
        return schedule
    growth = math.sqrt(model.inverse_temperature / system.inverse_temperature)
    kernels = (
        each.replace(step=each.step * growth)
        if isinstance(each, Metropolis) and each.step
        else each
        for each in schedule.kernels
    )
    return replace(schedule, kernels=tuple(kernels))


def _battery(system: Vector, states: np.ndarray) -> dict[str, np.ndarray]:
    unit, others = system.strongest_coupling or 1.0, spin_statistics(system, states)
    found = {"the energy": declared_energies(system, states) / unit}
    if system.single_ion:
        single_ion = system.single_ion / unit * others[_SQUARES]
        found["the energy of bonds and field"] = found["the energy"] + single_ion
    return found | others


def spin_statistics(system: SphereModel, states: np.ndarray) -> dict[str, np.ndarray]:
    spins, sites = by_component(system, states), system.lattice.subset or range(system.site_count)
    x, y, z = spins[0], spins[1], spins[-1]
    found = {
        _SQUARES: (z * z).sum(axis=0),
        "the sum of first components": x.sum(axis=0),
        "the sum of last components": z.sum(axis=0),
        "the squared sum of last components": z.sum(axis=0) ** 2,
        "the sum of first times second components": (x * y).sum(axis=0),
        "the twist": (x[:-1] * y[1:] - y[:-1] * x[1:]).sum(axis=0),
    }
    for index, site in enumerate(sites):
        found[f"the last component at site {site}"] = z[index]
        for place, other in enumerate(sites[:index]):
            product = np.einsum("ij,ij->j", spins[:, place], spins[:, index])
            found[f"the product of spins {other} and {site}"] = product
    return found


def _single_bond(
    model: Vector, schedule: Schedule, rng: np.random.Generator, key: int
) -> Iterator[Evidence]:
    """One isotropic bond, whose law is known, and can be drawn at any temperature."""
    isotropic = model.variant(anisotropy=1.0, field=0.0, single_ion=0.0)
    pairs = isotropic.small_systems(2).models
    system = max(pairs, key=lambda each: abs(bonds(each)[1].sum()))
    coupling = float(bonds(system)[1].sum())
    if not coupling:
        return
    stiffness = abs(coupling) * system.inverse_temperature
    drops, probabilities = bond_law(system.components, stiffness)
    scale = probabilities @ drops
    mean = probabilities @ np.exp(-drops / scale)

    def excess(states: np.ndarray) -> np.ndarray:
        first, second = by_component(system, states).swapaxes(0, 1)
        drop = ((first - np.sign(coupling) * second) ** 2).sum(axis=0) / 2
        return np.asarray(np.exp(-drop / scale) - mean)

    starts, name = ExactDraws(system).draw(rng, _PAIR_STARTS), f"{system.system_name}, isotropic"
    yield from statistical_level.against_mean(system, name, schedule, starts, excess, key)
