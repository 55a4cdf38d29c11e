"""The pion correlator, from a point source at the origin."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from certmc.compute.intrinsics import address_of, offset, pointer_at
from certmc.compute.lanes import WIDTH
from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.errors import InputError
from certmc.models.base import Observables, named
from certmc.models.fields.fermions.dirac import Dirac, apply, extend
from certmc.models.fields.fermions.solver import COUNTS, Solver, System, solve
from certmc.models.fields.measures import Measure, check_count
from certmc.models.fields.state import FieldState

if TYPE_CHECKING:
    from certmc.models.fields.gauge import Gauge

_TOLERANCE = 1e-13  # since the correlator falls by many orders
_MOST_ITERATIONS = 100_000


class _Correlator(NamedTuple):
    load: Routine
    solver: Solver
    solve: Routine
    room: Pointer  # a source that is otherwise zero, and one more vector
    size: int  # real numbers in a spinor
    tiles: int
    lanes: int
    columns: Pointer  # (tile of either half, busy lane)
    shares: Pointer  # by column
    width: int


@routine
def _correlate(data: _Correlator, address: int) -> float:
    """M^-1 b is Q^-2 Q b, up to a sign. The odd sites follow, as the source has none."""
    operator, out, even = (
        data.solver.operator,
        pointer_at(address, np.float64),
        data.solver.solutions,
    )
    spare = offset(data.room, operator.length)
    call(data.load)
    for column in range(data.width):
        out[column] = 0.0
    for component in range(0, data.size, 2):
        data.room[component * WIDTH] = 1.0
        apply(operator, spare, data.room)
        data.room[component * WIDTH] = 0.0
        failure = 0.0 * call(data.solve, address_of(spare))
        for half in range(operator.halves):
            vector = extend(operator, spare, even) if half else even
            for tile in range(data.tiles):
                for lane in range(data.lanes):
                    spinor, square = offset(vector, tile * data.size * WIDTH + lane), failure
                    for index in range(0, data.size * WIDTH, WIDTH):
                        square += spinor[index] * spinor[index]
                    column = data.columns[(half * data.tiles + tile) * data.lanes + lane]
                    out[column] += data.shares[column] * square
    return data.width


def _mass(before: np.ndarray, now: np.ndarray, after: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.arccosh((before + after) / (2 * now)))


class Pion(Measure):
    """C(t), the sum over space of |D^-1(x, t; 0)|^2, averaged with C(T - t)."""

    def __init__(self, model: "Gauge") -> None:
        if not (model.fermions and model.wraps[-1]):
            raise InputError(
                "measure: a pion needs a periodic last axis, and fermions = {kappa = ...}. With "
                "flavours = 0 they stay out of the weight"
            )
        self.group, self.kappa = model.group, model.fermions.kappa
        names = [f"pion_{time}" for time in range(model.lattice.shape[-1] // 2 + 1)]
        check_count(len(names), "Shorten the last axis")
        masses = {
            f"pion_mass_{time}": named(_mass, *names[time - 1 : time + 2])
            for time in range(1, len(names) - 1)
        }
        self.observables = Observables(tuple(names), of_means=masses)
        self.site_bytes = 150 * model.dimension * model.colours

    def probe(self, state: FieldState) -> Routine:
        dirac = Dirac(state, self.group, self.kappa)
        cosets, duration = dirac.cosets, state.tiling.shape[-1]
        solver = Solver.of(dirac, 1, _MOST_ITERATIONS, np.zeros(len(COUNTS), np.int64))
        folded = np.minimum(np.arange(duration), duration - np.arange(duration))
        shares = 1 / np.bincount(folded)
        solving = dirac.load, solver, solve(System(solver, np.zeros(1), 1, _TOLERANCE))
        sizes = 2 * dirac.components[0] * dirac.components[1], cosets.tiles, cosets.lanes
        columns = folded[cosets.sites % duration], shares, len(shares)
        return _correlate.bind(_Correlator(*solving, dirac.vectors(2), *sizes, *columns))
