"""Pseudofermion HMC with a wrong solver or approximation. They show that the gates can fail."""

from typing import NamedTuple, Self

from certmc.compute.routine import Routine, routine
from certmc.kernels.fields.fermions.hmc import FermionHMC
from certmc.kernels.fields.fermions.pseudofermions import Role
from certmc.kernels.fields.fermions.ratios import Ratio
from certmc.kernels.fields.fermions.settings import Rational, assured_interval
from certmc.kernels.fields.fermions.weighing import gauge
from certmc.models.base import Target
from certmc.models.fields.fermions.solver import System, refine
from certmc.models.fields.gauge import Gauge


class LooseEndpoint(FermionHMC):
    """The solves in its test stop at this residual, whatever tolerance it declares."""

    residual: float = 1e-2

    def solve(self, system: System, role: Role) -> Routine:
        loose = system._replace(tolerance=self.residual)
        return super().solve(loose if role == "action" else system, role)


class _Nothing(NamedTuple):
    residual: float


@routine
def _claim(data: _Nothing, _address: int) -> float:
    return data.residual


class StaleSolution(FermionHMC):
    """Its test solves nothing, and takes whatever solution the last force left behind."""

    def solve(self, system: System, role: Role) -> Routine:
        return _claim.bind(_Nothing(0.0)) if role == "action" else super().solve(system, role)


class WarmStart(FermionHMC):
    """Each force starts from the last solution, and stops at this residual."""

    residual: float = 1e-4

    def solve(self, system: System, role: Role) -> Routine:
        warm = refine.bind(system._replace(tolerance=self.residual))
        return warm if role == "force" else super().solve(system, role)


class IntervalExcursion(FermionHMC):
    """For an odd number of flavours. Its interval lacks this share of the assured one, in log x."""

    share: float = 0.75

    def resolve(self, model: Target) -> Self:
        low, high = assured_interval(gauge(model))
        interval = low * (high / low) ** self.share, high
        return FermionHMC.resolve(self.replace(rational=Rational(interval=interval)), model)


class MissingFlavours(FermionHMC):
    """Leaves out the heaviest pseudofermion's determinant, by giving it this twisted mass."""

    mass: float = 10.0

    def ratios(self, model: Gauge) -> list[list[Ratio]]:
        *lighter, heaviest = super().ratios(model)
        return [*lighter, [*heaviest[:-1], Ratio(poles=(self.mass**2,))]]
