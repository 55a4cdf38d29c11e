"""Monte Carlo that certifies its kernels before it samples."""

from certmc.analysis.diagnosis import diagnose
from certmc.analysis.estimates import Estimate, estimate
from certmc.analysis.mlmc import mlmc
from certmc.api import assert_certified, certify, compare, export, load, run, sample
from certmc.certification import (  # noqa: F401
    defects,
    electron_defects,
    opaque_vector_gates,
    vector_defects,
    vector_gates,
)
from certmc.certification.certificate import Certificate, CertificateError
from certmc.certification.fields import defects as field_defects
from certmc.certification.fields import fermion_defects
from certmc.certification.fields import fermions as _fermion_gates  # noqa: F401 - registers
from certmc.certification.fields import gates as _field_gates  # noqa: F401 - registers
from certmc.certification.markov import stationary_law
from certmc.certification.moves import acceptance, energy, energy_changes, transition_matrix
from certmc.certification.posteriors import defects as posterior_defects
from certmc.certification.posteriors import gates as _posterior_gates  # noqa: F401 - registers
from certmc.certification.samplers.dynamics import certify_force, certify_integrator
from certmc.ensemble.campaign import Campaign
from certmc.ensemble.ensemble import Ensemble
from certmc.ensemble.gauge_files.reading import GaugeFile, read_gauge
from certmc.ensemble.gauge_files.writing import write_gauge
from certmc.ensemble.posteriors import summary as _posterior_summary  # noqa: F401 - registers
from certmc.ensemble.posteriors.control import controlled_means
from certmc.ensemble.reweighted import reweight
from certmc.ensemble.verification import verify
from certmc.errors import CertmcError, InputError, IntegrityError, StoppedError
from certmc.exact import electrons as _exact_electrons  # noqa: F401 - registers its energies
from certmc.exact import multistate as _exact_multistate  # noqa: F401 - registers its energies
from certmc.exact.enumeration import Enumeration
from certmc.exact.kaufman import kaufman
from certmc.kernels import embedded as _embedded  # noqa: F401 - registers its kernels
from certmc.kernels import screening as _screening  # noqa: F401 - registers its kernels
from certmc.kernels.clusters import SwendsenWang, Wolff
from certmc.kernels.fields import clusters as _field_clusters  # noqa: F401 - registers
from certmc.kernels.fields.fermions import winding as _fermion_winding  # noqa: F401 - registers
from certmc.kernels.fields.hastings import MetropolisHastings
from certmc.kernels.fields.hmc import HMC
from certmc.kernels.fields.multilevel import Multilevel
from certmc.kernels.fields.winding import Winding
from certmc.kernels.kawasaki import Kawasaki
from certmc.kernels.local import HeatBath, Metropolis
from certmc.kernels.overrelax import Overrelax
from certmc.kernels.posteriors.dram import DRAM
from certmc.kernels.schedule import Schedule
from certmc.kernels.slmc import SLMC
from certmc.lattices.lattice import Lattice
from certmc.lattices.named import (
    chain,
    cubic,
    graph,
    honeycomb,
    hypercubic,
    kagome,
    square,
    triangular,
)
from certmc.models.blume_capel import BlumeCapel
from certmc.models.clock import Clock
from certmc.models.custom import Model
from certmc.models.double_exchange import DoubleExchange
from certmc.models.falicov_kimball import FalicovKimball
from certmc.models.fields.fermions.flavours import Fermions
from certmc.models.fields.gauge import Gauge
from certmc.models.fields.phi4 import Phi4
from certmc.models.ising import Ising, Term
from certmc.models.posteriors.likelihood import EvaluationError
from certmc.models.posteriors.posterior import Posterior
from certmc.models.potts import Potts
from certmc.models.vector import Vector
from certmc.runner import field_defaults as _field_defaults  # noqa: F401 - registers
from certmc.runner import multistate_defaults as _multistate_defaults  # noqa: F401 - registers
from certmc.runner import vector_defaults  # noqa: F401
from certmc.runner.posteriors import run as _posterior_run  # noqa: F401 - registers

__all__ = [
    "DRAM",
    "HMC",
    "SLMC",
    "BlumeCapel",
    "Campaign",
    "Certificate",
    "CertificateError",
    "CertmcError",
    "Clock",
    "DoubleExchange",
    "Ensemble",
    "Enumeration",
    "Estimate",
    "EvaluationError",
    "FalicovKimball",
    "Fermions",
    "Gauge",
    "GaugeFile",
    "HeatBath",
    "InputError",
    "IntegrityError",
    "Ising",
    "Kawasaki",
    "Lattice",
    "Metropolis",
    "MetropolisHastings",
    "Model",
    "Multilevel",
    "Overrelax",
    "Phi4",
    "Posterior",
    "Potts",
    "Schedule",
    "StoppedError",
    "SwendsenWang",
    "Term",
    "Vector",
    "Winding",
    "Wolff",
    "acceptance",
    "assert_certified",
    "certify",
    "certify_force",
    "certify_integrator",
    "chain",
    "compare",
    "controlled_means",
    "cubic",
    "defects",
    "diagnose",
    "electron_defects",
    "energy",
    "energy_changes",
    "estimate",
    "export",
    "fermion_defects",
    "field_defects",
    "graph",
    "honeycomb",
    "hypercubic",
    "kagome",
    "kaufman",
    "load",
    "mlmc",
    "posterior_defects",
    "read_gauge",
    "reweight",
    "run",
    "sample",
    "square",
    "stationary_law",
    "transition_matrix",
    "triangular",
    "vector_defects",
    "verify",
    "write_gauge",
]
