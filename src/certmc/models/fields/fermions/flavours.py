"""The fermions of a gauge model, as a run file gives them."""

from pydantic import Field

from certmc.errors import InputError
from certmc.spec import Integer, Real, Spec


class Fermions(Spec):
    """D = 1 - kappa sum [(1 - g_mu) U_mu(x) d(x + mu) + (1 + g_mu) U_mu(x - mu)^+ d(x - mu)]."""

    kappa: Real = Field(gt=0, le=1, description="1 / (2 m + 2 d), in d dimensions.")
    flavours: Integer = Field(
        default=2, ge=0, le=16, description="The power of det D; 0 to only measure with them."
    )

    def check(self, dimension: int) -> None:
        if dimension not in (2, 4):
            raise InputError(
                f"fermions need a lattice of two or four axes, not {dimension}, since only those "
                "have a gamma_5 that makes the determinant real"
            )
        if self.flavours % 2 and self.kappa > 1 / (2 * dimension):
            raise InputError(
                f"fermions: with an odd number of flavours the weight has the sign of det D, which "
                f"is assured only up to kappa = 1 / (2 d) = {1 / (2 * dimension):g}. At kappa = "
                f"{self.kappa:g} a real eigenvalue can cross zero, and sampling |det D| would give "
                "wrong results. Lower kappa, or take an even number of flavours"
            )

    @property
    def vectors(self) -> int:
        """Roughly how many a chain holds, each on half of the sites."""
        return 40 + 60 * (self.flavours % 2) + self.flavours

    def describe(self) -> str:
        plural = "s" * (self.flavours != 1)
        return f"{self.flavours} Wilson flavour{plural} at kappa={self.kappa:g}"
