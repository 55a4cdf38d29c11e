"""Models with a unit vector at each site, whatever their energy."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from certmc.compute.intrinsics import pointer_at
from certmc.compute.memory import aligned_zeros, require_memory
from certmc.compute.routine import Pointer, routine
from certmc.errors import InputError
from certmc.models.base import Start, State
from certmc.models.thermal import LatticeModel
from certmc.models.vector_fields import QUAD
from certmc.rng.continuous import uniform_directions
from certmc.rng.stream import stream

_ROUNDING, _LENGTH_TOLERANCE = 1e-14, 1e-5


class SphereModel(LatticeModel):
    """Its vectors have `embedding_size` components."""

    @property
    def site_bytes(self) -> int:
        return 8 * self.embedding_size

    def ordered_spin(self, opposed: bool) -> np.ndarray:
        """What every site holds in an ordered start."""
        spin = np.zeros(self.embedding_size)
        spin[-1] = -1.0 if opposed else 1.0
        return spin

    def start(self, how: Start, chain: int, key: int) -> np.ndarray:
        """Separated starts go round: aligned, aligned the other way, random, random."""
        if how == "hot" or (how == "separated" and chain % 4 >= 2):
            return uniform_directions(stream(key), self.site_count, self.embedding_size).ravel()
        return np.tile(self.ordered_spin(how == "separated" and chain % 4 == 1), self.site_count)

    def compress(self, values: np.ndarray) -> np.ndarray:
        return values.copy()

    def expand(self, stored: np.ndarray) -> np.ndarray:
        return stored

    def configuration(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(*values.shape[:-1], *self.lattice.array_shape, self.embedding_size)

    def values_of(self, configuration: Any) -> np.ndarray:
        """Lengths that are off by single-precision rounding are put right."""
        shape = (*self.lattice.array_shape, self.embedding_size)
        wrong = f"a configuration of this model is an array of unit vectors, of shape {shape}"
        try:
            given = np.array(configuration, np.float64)
        except (TypeError, ValueError):
            raise InputError(wrong) from None
        if given.shape not in (shape, (self.site_count, shape[-1]), (self.site_count * shape[-1],)):
            raise InputError(f"{wrong}, not {given.shape}")
        spins = given.reshape(-1, self.embedding_size)
        lengths = np.linalg.norm(spins, axis=1, keepdims=True)
        for site in np.flatnonzero(~(np.abs(lengths - 1) <= _LENGTH_TOLERANCE))[:1]:
            raise InputError(f"{wrong}, but site {site} has length {lengths[site, 0]:.6g}")
        return np.asarray(spins / np.where(np.abs(lengths - 1) > _ROUNDING, lengths, 1.0)).ravel()


class Vectors(NamedTuple):
    values: Pointer
    sites: int
    components: int


class SphereState(State):
    """`values` is (site, component), flattened, and is always up to date."""

    def __init__(self, model: SphereModel) -> None:
        size = model.site_count * model.embedding_size
        require_memory(8 * size, "one chain", "Use a smaller lattice, or fewer components")
        self.values, self.faults = aligned_zeros(size + QUAD, np.float64)[:size], []
        self.buffers = [self.values]
        self.vectors = Vectors(self.values, model.site_count, model.embedding_size)
        self.expose = self.adopt = _nothing.bind(self.vectors)
        self.embed = _embed.bind(self.vectors)

    def save(self) -> dict[str, np.ndarray]:
        return {"values": self.values.copy()}

    def restore(self, saved: Mapping[str, np.ndarray]) -> None:
        self.values[:] = saved["values"]


@routine
def _nothing(_vectors: Vectors) -> float:
    return 0.0


@routine
def _embed(vectors: Vectors, address: int) -> float:
    out = pointer_at(address, np.float64)
    for index in range(vectors.components):
        for site in range(vectors.sites):
            out[index * vectors.sites + site] = vectors.values[site * vectors.components + index]
    return 0.0
