"""The Wilson flow (Luscher, 2010), and what is measured along it."""

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from certmc.compute.intrinsics import copy_bytes, offset, pointer_at
from certmc.compute.routine import Pointer, Routine, call, handles, keeping, pick, routine
from certmc.errors import InputError
from certmc.models.base import Observables
from certmc.models.crossing import Crossing
from certmc.models.fields import motion
from certmc.models.fields.clover import Clover
from certmc.models.fields.groups import GROUPS
from certmc.models.fields.measures import Measure, check_count
from certmc.models.fields.state import FieldState
from certmc.models.fields.totals import Totals, totals
from certmc.models.fields.wilson import Wilson

if TYPE_CHECKING:
    from certmc.models.fields.gauge import Gauge

USERS = {
    "flow_times": ("flow", "topological_charge"),
    "flow_step": ("flow", "topological_charge"),
    "flow_reference": ("flow",),
}
DEFAULT_STEP, LARGEST_STEP = 0.04, 0.125  # in four dimensions, it is stable up to 0.157
_REFERENCE, _LATEST_DEFAULT, _MOST_STEPS = 0.3, 4.0, 100_000
_SPACING = 1.03  # the largest ratio of times between which t0 is interpolated, if steps allow
# The third-order Runge-Kutta scheme. At each stage: the share of the last exponent that is kept,
# and that of the new force.
_KEPT, _SHARES = (0.0, -17 / 9, -1.0), (1 / 4, 8 / 9, 3 / 4)


class _Reading(NamedTuple):
    """A measurement after a step: `factor` times one of the clover's sums, plus `shift`."""

    step: int
    total: int
    factor: float
    shift: float = 0.0


class _Flow(NamedTuple):
    field: Pointer
    flowed: Pointer
    size: int
    exponents: Pointer
    exponent_size: int
    kicks: Pointer
    drift: Routine
    clover: Totals
    steps: Pointer
    readings: Pointer
    columns: int


@routine
def _flow(data: _Flow, address: int) -> float:
    copy_bytes(data.flowed, data.field, 8 * data.size)
    for index in range(data.exponent_size):  # a failed trajectory may have left NaN there
        data.exponents[index] = 0.0
    out, done = pointer_at(address, np.float64), 0
    for column in range(data.columns):
        reading = offset(data.readings, 4 * column)
        while done < reading[0]:
            for stage in range(len(_SHARES)):
                call(pick(data.kicks, stage), _SHARES[stage])
                call(data.drift, data.steps[done])
            done += 1
            if done == reading[0]:
                call(data.clover.routine)
        out[column] = reading[3] + reading[2] * data.clover.values[int(reading[1])]
    return data.columns


class Flow(Measure):
    """t^2 E at each time, and the topological charge at the last. The state is left as it was."""

    site_bytes = 0  # it works in the room that moves share

    def __init__(self, model: "Gauge") -> None:
        _check(model)
        # By default, until the smoothing radius sqrt(8 t) is half of the shortest side.
        latest = min(min(model.lattice.shape) ** 2 / 32, _LATEST_DEFAULT)
        self.times = model.flow_times or [latest * quarter / 4 for quarter in range(1, 5)]
        self._group, self._sites = GROUPS[model.group], model.site_count
        self._dimension = model.dimension
        self._coupling = 2.0 * model.colours if model.colours > 1 else 1.0  # beta at g = 1
        self._readings: dict[str, _Reading] = {}
        self.steps = _steps(self.times, model.flow_step or DEFAULT_STEP)
        self.observables = Observables(())
        if "flow" in model.measure:
            self.observables += self._energies(model.flow_reference or _REFERENCE)
        if "topological_charge" in model.measure:
            self.observables += self._charge()

    def _energies(self, reference: float) -> Observables:
        """In four dimensions the clover is also kept between the times, to find t0."""
        plaquettes, curve = math.comb(self._dimension, 2), {}
        step, latest = 0, 0.0
        for time, sizes in zip(self.times, self.steps, strict=True):
            for left in reversed(range(len(sizes))):
                step, now = step + 1, time - left * sizes[0]
                name = f"t2e_step_{step}" if left else f"t2e_{time:.15g}"
                if not left or (self._dimension == 4 and now + sizes[0] > _SPACING * latest):
                    factor = now**2 * (self._coupling / 4) ** 2 / 2 / self._sites
                    self._readings[name], curve[name] = _Reading(step, 0, factor), now
                    latest = now
            scale = time**2 * self._coupling
            plaquette = _Reading(step, 1, -scale / 4 / self._sites, scale * plaquettes)
            self._readings[f"t2e_plaquette_{time:.15g}"] = plaquette
        check_count(len(self._readings), "Give fewer flow_times")
        remedy = f"t^2 E does not cross {reference:g} by the last flow time; add a later one"
        t0 = Crossing(tuple(curve), tuple(curve.values()), reference, remedy)
        scales = {"t0": t0} if self._dimension == 4 else {}
        between = tuple(name for name in curve if name.startswith("t2e_step"))
        return Observables(tuple(self._readings), of_means=scales, auxiliary=between)

    def _charge(self) -> Observables:
        sites, norm = self._sites, self._group.element.colours / self._coupling  # tr T_a T_a
        factor = norm * (self._coupling / 4) ** 2 / (4 * math.pi**2)
        self._readings["q"] = _Reading(sum(map(len, self.steps)), 2, factor)
        return Observables(
            ("q",),
            per_draw={"q2": lambda q: q * q, "chi_top": lambda q: q * q / sites},
            vanishing=("q",),
            charges={"q": None},
        )

    def probe(self, state: FieldState) -> Routine:
        flowed, exponents = state.spare, state.momenta
        theory = Wilson.of(self._group, state.tiling, self._coupling)
        kicks = [motion.kick(state, theory, flowed, exponents, kept) for kept in _KEPT]
        data = _Flow(
            state.field.reals,
            flowed.reals,
            flowed.reals.size,
            exponents.reals,
            exponents.reals.size,
            handles(kicks),
            motion.drift(state, theory, flowed, exponents),
            totals(state, Clover.of(self._group, state.tiling), flowed),
            np.concatenate(self.steps),
            np.array(list(self._readings.values()), np.float64),
            len(self._readings),
        )
        return keeping(_flow.bind(data), kicks)


def _steps(times: Sequence[float], largest: float) -> list[list[float]]:
    """For each time, the fewest equal steps that lead there from the one before."""
    if times[-1] / largest + len(times) > _MOST_STEPS:
        raise InputError(
            f"flow_times: that is over {_MOST_STEPS:,} steps. Give earlier times, or a larger "
            "flow_step"
        )
    gaps = [late - early for early, late in itertools.pairwise([0.0, *times])]
    if min(gaps) < 1e-9:
        raise InputError("flow_times: two are all but equal. Keep one")
    counts = [math.ceil(gap / largest * (1 - 1e-9)) for gap in gaps]
    return [[gap / count] * count for gap, count in zip(gaps, counts, strict=True)]


def measures_of(model: "Gauge") -> list[Measure]:
    return [Flow(model)] if {*USERS["flow_times"]} & {*model.measure} else []


def _check(model: "Gauge") -> None:
    if model.dimension == 1 or not all(model.wraps):
        raise InputError("measure: the flow needs a lattice of two or more axes, all periodic")
    if "topological_charge" in model.measure and model.dimension != 4:
        raise InputError(
            "measure: the clover charge needs four axes. Remove it; U(1) on a periodic square "
            "lattice always measures its own charge, as q"
        )
    if model.flow_reference and model.dimension != 4:
        raise InputError("flow_reference: t0 is defined on four axes only. Remove the key")
