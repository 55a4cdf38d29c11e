"""Time Wilson fermions, and print Markdown tables.

    python benchmarks/fermions.py [operator] [trajectory] [learning]

All run on one thread. Urbach's code was timed separately, on the same kind of machine. Use a quiet
machine, as the larger lattices feel any other user of the cache.
"""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from tables import heading, row

import certmc as mc
from certmc.compute.intrinsics import offset
from certmc.compute.memory import aligned_zeros
from certmc.compute.reals import write_all
from certmc.compute.routine import Pointer, routine
from certmc.compute.team import Team
from certmc.compute.tracing import traced
from certmc.models.fields.fermions.dirac import Dirac, Operator, apply

URBACH_OPERATOR, URBACH_TRAJECTORY = 5.5, 40.0  # ns a site; ms
FLOPS = {"su2": 648, "su3": 1320}  # of the hopping term, at a site
CHAINS = 16  # of multiply-adds, which is enough to fill the pipelines


def schwinger(side: int, beta: float = 2.0, kappa: float = 0.25) -> mc.Gauge:
    return mc.Gauge(mc.square((side, side)), group="u1", beta=beta, fermions={"kappa": kappa})


def seconds_each(function: Callable[[int], Any], count: int) -> float:
    function(count)
    times = []
    for _ in range(40):
        start = time.thread_time()
        function(count)
        times.append(time.thread_time() - start)
    return min(times) / count


class Room(NamedTuple):
    doubles: Pointer


@traced
def first_values(doubles: Pointer) -> Any:
    return [doubles[index] for index in range(CHAINS)]


@traced
def multiply_add(values: Any) -> Any:
    return [each * 0.5 + 0.25 for each in values]


@routine
def spin(room: Room, count: int) -> float:
    values = first_values(room.doubles)
    for _ in range(count):
        values = multiply_add(values)
    write_all(room.doubles, 255, values)
    return 0.0


class Applying(NamedTuple):
    operator: Operator
    vectors: Pointer


@routine
def repeat(data: Applying, count: int) -> float:
    for _ in range(count):
        apply(data.operator, offset(data.vectors, data.operator.length), data.vectors)
    return 0.0


def operator() -> None:
    """Q hops once to the odd sites and once back, which is the work of D on all of them."""
    peak = 16 * CHAINS / seconds_each(spin.bind(Room(aligned_zeros(8 * CHAINS, float))), 10**6)
    print(f"\nThe core's peak, by a loop of multiply-adds: {peak / 1e9:.0f} GFLOP/s")
    heading("Group", "Lattice", "ns a site", "Against Urbach", "GFLOP/s", "Of the peak")
    for group, shape in (
        *(("u1", (side, side)) for side in (16, 32, 30, 64, 256)),
        ("su2", (8,) * 4),
        *(("su3", (side,) * 4) for side in (4, 6, 8, 12, 16)),
    ):
        model = mc.Gauge(mc.hypercubic(shape), group=group, beta=1)
        state = model.new_state(Team.of(1))
        state.assign(model.start("hot", 0, 1))
        dirac = Dirac(state, group, 0.12)
        dirac.load()
        vectors = dirac.vectors(2)
        vectors[0] = np.random.default_rng(1).normal(size=dirac.length)
        count = 1 + 200_000 // model.site_count
        seconds = seconds_each(repeat.bind(Applying(dirac.operator, vectors)), count)
        nanoseconds, lattice = 1e9 * seconds / model.site_count, "x".join(map(str, shape))
        if group == "u1":
            cells = f"{URBACH_OPERATOR / nanoseconds:.1f}x", "-", "-"
        else:
            rate = FLOPS[group] / nanoseconds
            cells = "-", f"{rate:.0f}", f"{1e9 * rate / peak:.0%}"
        row(model.title, lattice, f"{nanoseconds:.3g}", *cells)


def sampled(model: mc.Gauge, kernel: Any, draws: int) -> tuple[dict[str, Any], float]:
    """The summary, and the seconds of a draw."""
    summary = mc.sample(model, kernel, draws=draws, chains=2, seed=1, save_every=0).summary()
    return summary, summary["cpu_seconds"] / (2 * draws)


def trajectory() -> None:
    heading("Schwinger, 32x32", "Steps", "Acceptance", "Iterations", "ms", "Against Urbach")
    for label, kernel in (
        ("Default", None),
        (
            "Three steps, residuals of 1e-8",
            mc.HMC(steps=3, substeps=2, tolerance=1e-8, force_tolerance=1e-8),
        ),
        ("Leapfrog, one time scale", mc.HMC(integrator="leapfrog", substeps=[])),
    ):
        summary, seconds = sampled(schwinger(32), kernel, 500)
        own = summary["kernels"][0]
        iterations, ratio = own["solver_iterations"] / own["proposals"], URBACH_TRAJECTORY / seconds
        cells = f"{own['acceptance']:.2f}", f"{iterations:,.0f}", f"{1e3 * seconds:.2f}"
        row(label, str(own["steps"]), *cells, f"{ratio / 1e3:.1f}x")


def learning() -> None:
    heading("Schwinger", "Kernel", "Acceptance", "True evaluations a sample", "ms a sample")
    for side, draws in ((4, 20_000), (8, 5000), (16, 2000)):
        for label, kernel in (
            ("hmc", mc.HMC()),
            ("slmc, loops", mc.SLMC(follow="loops")),
            ("slmc, mass", mc.SLMC(follow="mass")),
        ):
            summary, seconds = sampled(schwinger(side), kernel, draws)
            own, found = summary["kernels"][0], summary["observables"]
            spacing = 2 * max(found[name]["tau_int"] for name in ("plaquette", "q2", "polyakov"))
            evaluations = spacing * own["true_evaluations"] / own["proposals"]
            cells = (
                f"{own['acceptance']:.2f}",
                f"{evaluations:.1f}",
                f"{1e3 * spacing * seconds:.2g}",
            )
            row(f"{side}x{side}", label, *cells)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("operator", "trajectory", "learning"):
        globals()[name]()
