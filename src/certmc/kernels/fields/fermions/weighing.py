"""What the kernels that draw pseudofermions have in common."""

import math
from typing import Self

import numpy as np

from certmc.compute.routine import Routine
from certmc.kernels import counts
from certmc.kernels.base import Chain, Contract
from certmc.kernels.fields.fermions import pseudofermions
from certmc.kernels.fields.fermions.pseudofermions import Pseudofermions, Role
from certmc.kernels.fields.fermions.settings import Solving
from certmc.models.base import Target
from certmc.models.fields.fermions.solver import System, solve
from certmc.models.fields.gauge import Gauge

TARGET = "the model's weight exp(-S) (det D)^flavours"
_HARMLESS = 0.1  # a share of the moves, in units of the statistical error of a probability


def has_flavours(model: Target) -> bool:
    return bool(model.flavours)


def gauge(model: Target) -> Gauge:
    assert isinstance(model, Gauge)
    return model


class Weighing(Solving):
    fermionic = True
    own_counts = pseudofermions.OWN_COUNTS

    def solve(self, system: System, role: Role) -> Routine:
        return solve(system)

    def pseudofermions(self, model: Gauge, chain: Chain, tally: np.ndarray) -> Pseudofermions:
        return Pseudofermions(model, chain, tally, self, self.solve)

    def refitted(self, model: Gauge) -> Self:
        """For another system, whose spectrum the interval need not hold."""
        rational = self.rational and self.rational.replace(interval=None).settled(model)
        return self.replace(rational=rational)

    def declared(self, contract: Contract) -> Contract:
        """A contract for the gauge field alone, with what the fermions add."""
        numerics = f"conjugate gradients from zero, to true residuals of {self.tolerance:g}"
        numerics += f", and {self.force_tolerance:g} in forces" if self.force_tolerance else ""
        branches = ["a solve that misses its tolerance is counted, and rejects the move"]
        if self.rational:
            interval, error = self.rational.interval, self.rational.largest_error
            numerics += f"; Zolotarev's (Q^2)^(-1/2) on {interval}, within {error:.2g}"
            branches.append(
                "a spectrum that leaves the interval is counted, the move is decided on the "
                "approximation, and every estimate is then marked unreliable"
            )
        return contract.replace(
            target=TARGET,
            proposal=f"exact pseudofermions, and {contract.proposal}",
            numerics=f"{contract.numerics}; {numerics}",
            failure_branches=(*contract.failure_branches, *branches),
        )

    def doubts(self, totals: np.ndarray) -> list[str]:
        failures, found = int(totals[pseudofermions.FAILURES]), []
        if failures > _HARMLESS * math.sqrt(totals[counts.PROPOSALS]):
            found.append(
                f"the solver failed {failures:,} times in {self.kind}, which keeps the chains from "
                "the fields where it does; raise max_iterations"
            )
        if excursions := int(totals[pseudofermions.EXCURSIONS]):
            found.append(
                f"the spectrum left the rational approximation's interval {excursions:,} times in "
                f"{self.kind}; widen the interval"
            )
        return found
