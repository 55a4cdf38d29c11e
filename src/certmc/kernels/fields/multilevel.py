"""The multilevel estimator of Luscher and Weisz (2001).

Given the links in space on some slices of time, the slabs between them are independent. So a long
loop's conditional mean is a product of means within slabs, and its noise is a product of small
noises. Every inner update is an exact move of the chain, so the estimate is unbiased for any number
of samples, and none has to be discarded.
"""

import math
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from certmc.compute.intrinsics import address_of
from certmc.compute.memory import aligned, require_memory
from certmc.compute.routine import Pointer, Routine, call, routine
from certmc.errors import InputError
from certmc.kernels import counts
from certmc.kernels.base import KERNELS, Builder, Chain, Contract, Kernel, Move
from certmc.kernels.compose import in_order, repeated
from certmc.kernels.fields.local import FIELD, FieldSweep, GaugeHeatBath, GaugeOverrelax
from certmc.kernels.fields.order import Order
from certmc.kernels.fields.two_link import BATCH, Estimator, Layout, estimator, operator_size
from certmc.kernels.fields.update import field_state
from certmc.kernels.fields.winding import Winding
from certmc.models.base import Observables, Target
from certmc.models.fields import loops
from certmc.models.fields.gauge import Gauge
from certmc.models.fields.groups import GROUPS
from certmc.models.fields.measures import OneOrMore, Steps, check_keys, fitted
from certmc.spec import AnyCase, Integer

_MOST = 100_000
_Loop = Annotated[Literal["polyakov_correlator", "wilson_loops"], AnyCase]


class _Sampling(NamedTuple):
    update: Routine
    estimator: Estimator
    samples: int
    records: Pointer
    counts: Pointer
    work: int


@routine
def _estimate(data: _Sampling) -> float:
    for sample in range(data.samples):
        call(data.update)
        call(data.estimator.keep, sample % BATCH)
        if sample % BATCH == BATCH - 1 or sample == data.samples - 1:
            call(data.estimator.add, sample)
    call(data.estimator.finish, address_of(data.records))
    data.counts[counts.OWN] += data.samples
    data.counts[counts.WORK] += data.work
    return 0.0


def _gauge(model: Target) -> Gauge:
    if not isinstance(model, Gauge):
        raise InputError("multilevel estimates the loops of a gauge field. Remove it")
    if model.flavours:
        raise InputError(
            "multilevel needs a local action, and the fermions' determinant joins all slabs. "
            "Remove it, and ask for the loops with measure under [model]"
        )
    return model


@KERNELS.register
class Multilevel(Kernel):
    """Renew the whole field, then estimate long loops from updates within slabs of time."""

    kind: Literal["multilevel"] = "multilevel"
    measure: Annotated[tuple[_Loop, ...], OneOrMore] = Field(
        default=(), description="By default the model's loops, or else the Polyakov correlator."
    )
    distances: Steps | None = Field(default=None, description="By default, the model's.")
    times: Steps | None = Field(
        default=None, description="Of Wilson loops, which start and end on slabs' boundaries."
    )
    thickness: Integer | None = Field(default=None, ge=1, description="Of a slab; 2 by default.")
    samples: Integer = Field(default=100, ge=1, le=_MOST, description="Updates within the slabs.")
    refresh: Integer = Field(
        default=10, ge=1, le=_MOST, description="Updates of the whole field, before those."
    )
    overrelax: Integer = Field(
        default=4, ge=0, le=100, description="An update is a heat bath, and so many reflections."
    )
    unit = "one set of boundaries"
    own_counts = ("inner_samples",)

    def resolve(self, model: Target) -> Self:
        gauge = _gauge(model)
        if self.repeat > 1:
            raise InputError("repeat: a draw keeps one estimate of each loop. Take more draws")
        inherited = tuple(each for each in gauge.measure if each in loops.USERS["distances"])
        usual = "polyakov_correlator" if gauge.wraps[-1] and not self.times else "wilson_loops"
        asked = self.measure or inherited or (usual,)
        check_keys(self, asked, loops.USERS)
        sizes = {key: getattr(self, key) or getattr(gauge, key) for key in loops.USERS}
        measures = loops.measures_of(gauge.variant(measure=asked, **sizes))  # which checks them
        duration = gauge.lattice.shape[-1]
        if (self.thickness or 0) >= duration:
            raise InputError(f"thickness: a slab must be thinner than the time axis, of {duration}")
        resolved = self.replace(
            measure=asked,
            distances=measures[-1].distances,
            thickness=self.thickness or min(2, duration // 2),
        )
        if isinstance(wilson := measures[-1], loops.WilsonLoops):
            layout = resolved.layout(gauge)
            times = [each for each in wilson.times if layout.starts(duration, each)]
            if not times or (self.times and len(times) < len(self.times)):
                raise InputError(
                    "times: a multilevel Wilson loop starts and ends on the boundaries of slabs. "
                    f"Give multiples of the thickness, {resolved.thickness}"
                )
            resolved = resolved.replace(times=times)
        require_memory(
            resolved.site_bytes(gauge) * gauge.site_count,
            "one chain's two-link operators",
            "Ask for fewer distances, or thicker slabs",
        )
        return resolved

    def followers(self, model: Target) -> list[Kernel]:
        return [Winding()] * _gauge(model).has_windings

    def layout(self, model: Gauge) -> Layout:
        """Where the thickness does not divide the time axis, the last slab is thinner."""
        assert self.thickness and self.distances
        end = model.lattice.shape[-1] - (not model.wraps[-1])
        boundaries = [*range(0, end, self.thickness), end]
        polyakov = "polyakov_correlator" in self.measure
        return Layout(boundaries, self.distances, polyakov, self.times or ())

    def site_bytes(self, model: Target) -> int:
        gauge = _gauge(model)
        layout, size = self.layout(gauge), gauge.site_shape[1]
        pairs = (gauge.dimension - 1) * len(layout.distances)
        reals = pairs * operator_size(GROUPS[gauge.group]) + (BATCH + gauge.dimension) * size
        return math.ceil(8 * reals * (len(layout.boundaries) - 1) / gauge.lattice.shape[-1])

    def recorded(self, model: Target) -> Observables:
        _, distances, polyakov, times = self.layout(_gauge(model))
        names = loops.polyakov_names(distances) * polyakov + loops.wilson_names(distances, times)
        return Observables(tuple(f"multilevel_{name}" for name in names))

    def contract(self, model: Target) -> Contract:
        return Contract(
            proposal="heat bath and overrelaxation; of all links, then with boundaries frozen",
            correction="none",
            geometry="exact conditional draws, and involutions that keep the measure",
            coverage="the first updates draw every link from a positive density",
            schedule="`refresh` updates of the whole field, then `samples` within the slabs",
            reversible=False,
            **FIELD,
        )

    def shrunk(self, model: Target) -> Self:
        gauge = _gauge(model)
        *space, duration = gauge.lattice.shape
        small = self.replace(
            distances=fitted(self.distances, min(space)),
            thickness=min(self.thickness or 1, duration - 1),
            samples=min(self.samples, 2),
            refresh=1,
            overrelax=min(self.overrelax, 1),
        )
        layout = small.layout(gauge)
        times = [each for each in self.times or () if each < duration]
        times = [each for each in times if layout.starts(duration, each)]
        asked = ("polyakov_correlator",) * (layout.polyakov and gauge.wraps[-1])
        times = times or [layout.boundaries[1]]
        return small.replace(measure=(*asked, "wilson_loops"), times=fitted(times, duration))

    def inner_kernels(self) -> list[FieldSweep]:
        reflections = [GaugeOverrelax(repeat=self.overrelax)] if self.overrelax else []
        return [GaugeHeatBath(order="fixed"), *reflections]

    def free(self, model: Gauge) -> np.ndarray:
        """By site and direction, the links that are updated within the slabs."""
        free = np.ones((*model.lattice.shape, model.dimension), bool)
        free[..., np.mod(self.layout(model).boundaries, model.lattice.shape[-1]), :-1] = False
        return free

    def update(self, model: Gauge, free: np.ndarray | None) -> Builder:
        order = Order.of(model, free)
        sweeps = [(each.sweeps(model, order), each.repeat) for each in self.inner_kernels()]
        return lambda chain: in_order([repeated(build(chain), times) for build, times in sweeps])

    def estimation(self, model: Gauge) -> Builder:
        """The updates within the slabs, and the estimates from them."""
        layout, update = self.layout(model), self.update(model, self.free(model))
        columns = len(self.recorded(model).measured)
        # Timed beside a sweep, a sample costs about a unit for each 16 bytes of the operators.
        work = (self.samples + BATCH) * self.site_bytes(model) * model.site_count // 16

        def build(chain: Chain) -> Move:
            inner, tally, records = update(chain), counts.new(), aligned(np.full(columns, np.nan))
            parts = estimator(field_state(chain), GROUPS[model.group], layout, self.samples)
            data = _Sampling(inner.routine, parts, self.samples, records, tally, work)
            return Move(_estimate.bind(data), tally, parts=(inner,), records=records)

        return build

    def builder(self, model: Target) -> Builder:
        whole, estimate = self.update(_gauge(model), None), self.estimation(_gauge(model))
        return lambda chain: in_order([repeated(whole(chain), self.refresh), estimate(chain)])
