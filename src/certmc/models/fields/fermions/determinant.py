"""The determinant itself, by LU, for lattices on which a dense matrix is affordable."""

import hashlib
from typing import NamedTuple

import numpy as np

from certmc.compute.intrinsics import offset
from certmc.compute.lanes import WIDTH
from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.models.fields.fermions.dirac import Dirac, Operator, apply


class _Columns(NamedTuple):
    load: Routine
    operator: Operator
    room: Pointer  # a vector of zeros, and one more
    places: Pointer  # of each component's real part
    order: int
    matrix: Pointer


@routine
def _fill(data: _Columns) -> float:
    call(data.load)
    unit, image = data.room, offset(data.room, data.operator.length)
    for column in range(data.order):
        unit[data.places[column]] = 1.0
        apply(data.operator, image, unit)
        unit[data.places[column]] = 0.0
        entries = offset(data.matrix, 2 * column * data.order)
        for row in range(data.order):
            place = data.places[row]
            entries[2 * row], entries[2 * row + 1] = image[place], image[place + WIDTH]
    return 0.0


class Determinant:
    """The state keeps the last two values, so a move's start costs nothing, even after a resume."""

    def __init__(self, dirac: Dirac) -> None:
        cosets, self._dirac = dirac.cosets, dirac
        components = np.arange(cosets.tiles * dirac.components[0] * dirac.components[1])
        places = np.add.outer(2 * WIDTH * components, np.arange(cosets.lanes)).ravel()
        self._matrix = np.empty((len(places),) * 2, complex)
        reals = self._matrix.view(float)
        self._fill = _fill.bind(
            _Columns(dirac.load, dirac.operator, dirac.vectors(2), places, len(places), reals)
        )
        # Rows of a digest of the links and a value, the latest first.
        self._known = dirac.state.kept.setdefault("determinants", np.zeros((2, 3), np.int64))

    def logarithm(self) -> tuple[float, bool]:
        """Of |det D| for the state's links, and whether it had to be computed."""
        digest = hashlib.blake2b(self._dirac.state.field.reals.data, digest_size=16)
        digest.update(self._dirac.operator.kappa.hex().encode())
        key, known = np.frombuffer(digest.digest(), np.int64), self._known
        if key.tobytes() != known[0, :2].tobytes():
            known[:] = known[::-1]
        if fresh := key.tobytes() != known[0, :2].tobytes():
            self._fill()
            with np.errstate(invalid="ignore"):  # links that blew up give NaN, and are rejected
                known[0] = *key, np.linalg.slogdet(self._matrix)[1].view(np.int64)
        return float(known[0, 2].view(float)), fresh
