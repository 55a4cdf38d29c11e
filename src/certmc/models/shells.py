"""Models with couplings between neighbour shells, which may be disordered."""

import functools
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from certmc.errors import InputError
from certmc.lattices.families import SHELLS, Family, named_family
from certmc.lattices.lattice import Lattice
from certmc.models.couplings import Interaction
from certmc.models.thermal import Coupling, LatticeModel
from certmc.rng.keys import Purpose, derive_key
from certmc.rng.stream import stream, uniform_integers
from certmc.spec import AnyCase, Integer, Real, Spec

_GRID = 2.0**32


class Disorder(Spec):
    """A random factor on each nearest-neighbour bond."""

    distribution: Annotated[Literal["bimodal", "gaussian", "diluted"], AnyCase] = Field(
        description="+1 or -1; normal, with variance 1; or 1 or 0."
    )
    seed: Integer = Field(default=0, ge=0, lt=2**53)
    sample: Integer = Field(
        default=0, ge=0, lt=2**53, description="Which realisation of that seed."
    )
    fraction: Real | None = Field(
        default=None, ge=0, le=1, description="Of bonds that are -1, or 0. The default is a half."
    )
    mean: Coupling | None = Field(
        default=None, description="Of gaussian factors. The default is 0."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        unused = "fraction" if self.distribution == "gaussian" else "mean"
        if getattr(self, unused) is not None:
            raise InputError(f"{unused} does not apply to {self.distribution} disorder. Remove it")
        return self

    def factors(self, count: int) -> np.ndarray:
        """Lattices with different numbers of bonds are independent."""
        source = stream(derive_key(self.seed, Purpose.DISORDER, self.sample, str(count)))
        uniforms = (uniform_integers(source, 256, 4 * count).view("<u4") + 0.5) / _GRID
        if self.distribution == "gaussian":
            from scipy.special import ndtri

            # On a grid, so that the last bits of a library's function do not matter.
            return np.asarray(np.rint(ndtri(uniforms) * _GRID) / _GRID + (self.mean or 0.0))
        struck = uniforms < (0.5 if self.fraction is None else self.fraction)
        return np.where(struck, -1.0 if self.distribution == "bimodal" else 0.0, 1.0)


class ShellModel(LatticeModel):
    j1: Coupling = Field(default=1.0, description="Nearest neighbours. Positive is ferromagnetic.")
    j2: Coupling = Field(default=0.0, description="Second neighbours, by distance.")
    j3: Coupling = Field(default=0.0, description="Third neighbours, by distance.")
    disorder: Disorder | None = Field(default=None, description="Multiplies j1, bond by bond.")

    @model_validator(mode="after")
    def _check_disorder(self) -> Self:
        if self.disorder and not self.j1:
            raise InputError("disorder multiplies j1, which is 0. Remove one of them")
        return self

    def family(self, name: str) -> Family:
        if name == "j1" and self.disorder:
            return _disordered(self.lattice.whole, self.disorder)
        return super().family(name)

    @property
    def shells(self) -> list[Interaction]:
        return [
            Interaction(self.family(name), getattr(self, name))
            for name in SHELLS
            if getattr(self, name)
        ]

    @functools.cached_property
    def interactions(self) -> list[Interaction]:
        return self.shells

    def _description(self, title: str, *names: str) -> str:
        if self.disorder:
            title += f" with {self.disorder.distribution} bonds (sample {self.disorder.sample})"
        return super()._description(title, *SHELLS, *names)


@functools.lru_cache(maxsize=4)
def _disordered(lattice: Lattice, disorder: Disorder) -> Family:
    clean = named_family(lattice, "j1")
    if not clean.motifs:
        return replace(clean, scales=clean.scales * disorder.factors(len(clean.scales)))
    if lattice.double_bonds == "merge":
        raise InputError('disorder gives each bond its own factor. Use double_bonds = "keep"')
    return replace(clean, scales=disorder.factors(len(clean.motifs) * int(np.prod(lattice.extent))))
