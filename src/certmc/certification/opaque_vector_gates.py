"""The certificate of unit vectors whose energy is known only as a whole."""

import functools
import itertools
import math
from dataclasses import replace

import numpy as np

from certmc.certification import betting, identities, statistical_level, vector_gates
from certmc.certification.certificate import Certificate, judge
from certmc.certification.certifier import certify_schedule
from certmc.exact import opaque_draws
from certmc.kernels.base import Kernel
from certmc.kernels.schedule import Schedule
from certmc.kernels.slmc import SLMC
from certmc.models.opaque import TERMS
from certmc.models.opaque_vectors import OpaqueVectors
from certmc.rng.keys import Purpose, derive_key

_FRAGMENT_SITES, _STARTS, _LEDGER_PASSES = 3, 8_000, 64
_LEAST_ACCEPTANCE = 0.1  # of exact draws; below it, a fragment is warmed

CHECKS = {
    **{name: statistical_level.CHECKS[name] for name in ("addresses", "stationarity", "coverage")},
    **{name: identities.CHECKS[name] for name in ("local_change", "measurement", "determinism")},
    "unit_length": vector_gates.CHECKS["unit_length"],
}


@certify_schedule.register
def _certify(model: OpaqueVectors, schedule: Schedule, seed: int, threads: int) -> Certificate:
    keys = (derive_key(seed, Purpose.CERTIFICATE, each) for each in itertools.count(3))
    system = model.full_size_system(identities.SITES)
    findings, evaluations = identities.examine(model, system, schedule, seed, threads)
    rng, evidence, tested = np.random.default_rng(next(keys) % 2**64), [], []
    for fragment in vector_gates.with_few_components(model).small_systems(_FRAGMENT_SITES).models:
        while opaque_draws.acceptance(fragment, rng) < _LEAST_ACCEPTANCE:
            fragment = fragment.variant(temperature=None, beta=0.6 * fragment.inverse_temperature)
        name = f"{fragment.system_name}, at beta={fragment.inverse_temperature:.4g}"
        small, starts = schedule.shrunk(fragment), opaque_draws.draw(fragment, rng, _STARTS)
        findings += [
            statistical_level.addresses(fragment, name, small, _LEDGER_PASSES, next(keys)),
            vector_gates.unit_length(fragment, small, keys),
        ]
        battery = functools.partial(vector_gates.spin_statistics, fragment)
        binding = replace(small, kernels=tuple(_binding(each, fragment) for each in small.kernels))
        for each in [small] + [binding] * (binding != small):
            drifts, coverage = statistical_level.examine(
                fragment, name, each, starts, battery, next(keys)
            )
            evidence += drifts
            findings += [coverage] * (each is small)
        tested.append(name)
    return Certificate(
        claim=vector_gates.claim(_STARTS, "; ".join(tested), system.system_name),
        gates=judge(CHECKS, findings + betting.findings(evidence)),
        contracts=tuple(kernel.contract(model) for kernel in schedule.kernels),
        true_evaluations=evaluations,
    )


def _binding(kernel: Kernel, fragment: OpaqueVectors) -> Kernel:
    """With a surrogate that just binds. A weak one hides a fault, as does one that is rejected."""
    if not (isinstance(kernel, SLMC) and isinstance(kernel.surrogate, dict)):
        return kernel
    terms = {name: each for name, each in kernel.surrogate.items() if name in TERMS}
    strongest = max(map(abs, terms.values()), default=0.0) * fragment.inverse_temperature
    factor = fragment.embedding_size / 2 / (strongest or math.inf)
    if not factor or 0.75 < factor < 1.25:
        return kernel
    scaled = {name: factor * each for name, each in terms.items()}
    return kernel.replace(surrogate=kernel.surrogate | scaled)
