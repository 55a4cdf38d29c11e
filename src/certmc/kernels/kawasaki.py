"""Kawasaki exchange, and the sector to which it confines a chain."""

import functools
import itertools
import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from certmc.errors import InputError
from certmc.kernels.acceptance import Rule
from certmc.kernels.base import KERNELS, Builder, Contract, Kernel
from certmc.kernels.bond_exchange import exchanges
from certmc.kernels.local import Metropolis
from certmc.kernels.multistate import NUMERICS
from certmc.lattices.links import links, piece_leaders
from certmc.models.base import Target
from certmc.models.couplings import Table
from certmc.models.ising import Ising
from certmc.models.multistate import MultistateModel
from certmc.models.pair_table import PairTable
from certmc.spec import Real

COMPOSITION = "composition"  # in a contract: the number of sites with each value


def _exchangeable(model: Target) -> Ising | MultistateModel:
    if not isinstance(model, Ising | MultistateModel):
        raise InputError("kawasaki applies to ising, potts, clock and blume_capel models")
    return model


@KERNELS.register
class Kawasaki(Kernel):
    """Exchange the values at the ends of a random nearest-neighbour bond.

    Alone, it samples the ensemble with a fixed number of sites of each value.
    """

    kind: Literal["kawasaki"] = "kawasaki"
    magnetisation: Real | None = Field(
        default=None, ge=-1, le=1, description="For Ising spins: the fixed m. The default is 0."
    )
    fractions: tuple[Annotated[Real, Field(ge=0, le=1)], ...] | None = Field(
        default=None,
        description="For other models: each value's share of the sites. By default, all equal.",
    )
    scale: Real = Field(default=0.9, gt=0, le=0.99, description="Multiplies every acceptance.")
    unit = "sweep: as many attempted exchanges as there are sites"

    @property
    def confined(self) -> bool:
        """Whether it names a sector."""
        return self.magnetisation is not None or self.fractions is not None

    def resolve(self, model: Target) -> Self:
        model = _exchangeable(model)
        if model.site_count < 2:
            raise InputError("kawasaki needs two sites to exchange. Use a larger lattice")
        if len(leaders := piece_leaders(model.lattice)) > 1:
            raise InputError(
                f"kawasaki cannot carry values between the {len(leaders)} separate pieces of the "
                f"{model.lattice.describe()}, as from site 0 to site {leaders[1]}. "
                "Use a graph that joins them, by edges with coupling 0"
            )
        return self.confined_to(self.composition(model), model) if self.confined else self

    def composition(self, model: Target) -> tuple[int, ...]:
        """The number of sites with each value, as near to what was asked as whole sites allow."""
        shares = self._shares(_exchangeable(model)) * model.site_count
        whole = np.floor(shares).astype(np.int64)
        whole[np.argsort(whole - shares, kind="stable")[: model.site_count - whole.sum()]] += 1
        return tuple(whole.tolist())

    def _shares(self, model: Ising | MultistateModel) -> np.ndarray:
        if isinstance(model, Ising):
            if self.fractions is not None:
                raise InputError("kawasaki: for Ising spins, give magnetisation, not fractions")
            return np.asarray((1 + np.array(model.levels) * (self.magnetisation or 0.0)) / 2)
        count = len(model.levels)
        fractions = (1 / count,) * count if self.fractions is None else self.fractions
        total = math.fsum(fractions)
        if self.magnetisation is not None or len(fractions) != count or abs(total - 1) > 0.011:
            raise InputError(
                f"kawasaki: a {model.kind} model takes fractions, and no magnetisation: {count} "
                f"numbers that sum to 1, for the values {model.site_values} in turn"
            )
        return np.array([each / total for each in fractions])

    def confined_to(self, composition: tuple[int, ...], model: Target) -> Self:
        """The kernel, with keys that name exactly this sector."""
        if isinstance(model, Ising):
            return self.replace(magnetisation=(composition[0] - composition[1]) / model.site_count)
        return self.replace(fractions=[each / model.site_count for each in composition])

    def contract(self, model: Target) -> Contract:
        contract = Contract(
            target="the model's weight exp(-beta H), at each fixed number of sites of each value",
            proposal="exchange the values at the ends of a nearest-neighbour bond",
            correction=f"{self.scale} min(1, r)",
            coverage="the bonds connect the lattice; every exchange can be accepted and rejected",
            schedule="as many attempts as there are sites, each at a random bond",
            conserves=("m",),
            reversible=True,
        )
        if isinstance(model, Ising):
            return contract
        return contract.replace(conserves=(COMPOSITION,), numerics=NUMERICS)

    def table(self, model: Ising | MultistateModel) -> Table | PairTable:
        """The log weight, as this kernel sees it."""
        if isinstance(model, Ising):
            return Metropolis().table(model)
        return model.pair_table(model.inverse_temperature)

    def builder(self, model: Target) -> Builder:
        model = _exchangeable(model)
        pairs = links(model.lattice)
        if model.lattice.subset is not None:
            # The whole lattice joins a fragment's pieces through sites that it leaves out.
            leaders = piece_leaders(model.lattice).tolist()
            pairs = np.array([*pairs, *itertools.pairwise(leaders)] or [(0, 0)], np.int32)
        return functools.partial(exchanges, pairs, self.table(model), Rule(False, self.scale))

    def summary(self, totals: np.ndarray, model: Target) -> dict[str, Any]:
        sector = None
        if self.confined:
            values = _exchangeable(model).site_values
            sector = {"values": list(values), "sites": list(self.composition(model))}
        return super().summary(totals, model) | {"sector": sector}
