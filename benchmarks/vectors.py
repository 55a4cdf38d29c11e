"""Time the kernels of vector spins, and print Markdown tables.

    python benchmarks/vectors.py [kernels] [threads] [certificates]

Each runs through `mc.sample` on one thread, and is charged for all of production, measurements
included. ALPS was timed separately, on the same kind of machine. Use a quiet machine.
"""

import sys
import time
from typing import Any

from spins import samples_per_second
from tables import heading, row

import certmc as mc

CRITICAL_3D = {2: 0.45416474, 3: 0.693003}
BETA_2D = {2: 1.1199, 3: 1.5}  # the Kosterlitz-Thouless point; a correlation length of 11
ALPS_LOCAL, ALPS_WOLFF = {2: 107, 3: 114}, {2: 137, 3: 147}  # ns a site
UPDATES = 1.5e8  # of a site, in one timing


def kernels() -> None:
    heading("Model", "Lattice", "Schedule", "ns a site", "Against ALPS", "Samples/s")
    for components, name in ((2, "XY"), (3, "Heisenberg")):
        local, wolff = ALPS_LOCAL[components], ALPS_WOLFF[components]
        for lattice in (mc.cubic((16,) * 3), mc.cubic((15,) * 3), mc.square((48, 48))):
            beta = (BETA_2D if lattice.kind == "square" else CRITICAL_3D)[components]
            model = mc.Vector(lattice, beta=beta, components=components)
            for label, schedule, thin, alps in (
                ("Metropolis, measured every sweep", mc.Metropolis(), 1, local),
                ("Metropolis", mc.Metropolis(), 10, local),
                ("Heat bath", mc.HeatBath(), 10, local),
                ("9 overrelaxations, heat bath", [mc.Overrelax(repeat=9), mc.HeatBath()], 1, local),
                ("Wolff", mc.Wolff(), 10, wolff),
                ("Swendsen-Wang", mc.SwendsenWang(), 2, None),
                ("Default", None, 1, None),
            ):
                nanoseconds, samples = rate(model, schedule, thin)
                ratio = f"{alps / nanoseconds:.1f}x" if alps else "-"
                row(name, lattice.describe(), label, f"{nanoseconds:.1f}", ratio, samples)


def rate(model: mc.Vector, schedule: Any, thin: int) -> tuple[float, str]:
    """Nanoseconds for each site attempted or flipped, and independent samples of abs_m a second."""

    def run(draws: int) -> tuple[mc.Ensemble, float, float]:
        options = {"chains": 1, "warmup": max(draws // 8, 50), "save_every": 0, "seed": 1}
        ensemble = mc.sample(model, schedule, thin=thin, draws=draws, **options)
        summary = ensemble.summary()
        sites = sum(each["proposals"] * each["mean_move_size"] for each in summary["kernels"])
        return ensemble, sites, summary["cpu_seconds"]

    ensemble, sites, seconds = run(int(UPDATES * 50 / run(50)[1]))
    samples = f"{samples_per_second(ensemble.history('abs_m'), seconds):,.0f}"
    return seconds / sites * 1e9, samples + " (rough)" * (not ensemble.estimate("abs_m").reliable)


def threads() -> None:
    heading("One 64x64x64 Heisenberg lattice", "One thread, s", "Two, s", "Ratio")
    model = mc.Vector(mc.cubic((64,) * 3), beta=CRITICAL_3D[3], components=3)
    options = {"chains": 1, "draws": 300, "warmup": 10, "save_every": 0, "seed": 1}
    for name, schedule in (("Heat bath", mc.HeatBath()), ("Default", None)):
        runs = [mc.sample(model, schedule, threads=count, **options) for count in (1, 2)]
        assert runs[0].content == runs[1].content
        one, two = (each.summary()["seconds"] for each in runs)
        row(name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}x")


def certificates() -> None:
    heading("Certificate, with a warm cache", "Wolff, s", "Default schedule, s")
    for model in (
        mc.Vector(mc.cubic((16,) * 3), beta=CRITICAL_3D[2], components=2),
        mc.Vector(mc.cubic((16,) * 3), beta=CRITICAL_3D[3], components=3),
        mc.Vector(mc.cubic((64,) * 3), beta=CRITICAL_3D[3], components=3),
        mc.Vector(mc.square((32, 32)), beta=20, components=3, j2=-0.6, field=0.5),
    ):
        seconds = []
        for schedule in (mc.Wolff(), None):
            mc.certify(model, schedule)
            began = time.process_time()
            assert mc.certify(model, schedule, seed=1).passed
            seconds.append(f"{time.process_time() - began:.2f}")
        row(model.describe(), *seconds)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (kernels, threads, certificates)}
    for part in sys.argv[1:] or parts:
        parts[part]()
