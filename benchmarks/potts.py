"""Time the kernels for models with q values at each site, and print a Markdown table.

    python benchmarks/potts.py

Each runs through `mc.sample` on one thread, and is charged for a measurement after every pass.
Local sweeps are timed at the transition, and their samples of abs_m are counted somewhat above it.
"""

import math
from typing import Any

from spins import CRITICAL, SECONDS, WARMER, ours
from tables import heading, row

import certmc as mc


def potts(q: int, side: int) -> mc.Potts:
    return mc.Potts(mc.square((side, side)), q=q, temperature=1 / math.log(1 + math.sqrt(q)))


def cubic_potts(q: int, side: int, beta: float) -> mc.Potts:
    return mc.Potts(mc.cubic((side,) * 3), q=q, temperature=1 / beta)


def show(name: str, model: Any, kernel: Any, cost: float, local: bool = True) -> None:
    """`cost`, in ns a site, only sizes the runs."""
    draws = int(SECONDS / (cost * 1e-9 * model.site_count))
    speed = counted = ours(model, kernel, 1, max(draws, 400))
    if local:
        warmer = model.replace(temperature=WARMER * model.temperature)
        counted = ours(warmer, kernel, 1, max(draws, 1500), start="hot")
    row(name, f"{speed.nanoseconds:.3g}", f"{counted.samples:,.0f}")


def main() -> None:
    heading("Work", "ns a site", "Samples/s")
    plane = mc.square((64, 64))
    tabulated = {
        **{f"q=3, {side}x{side}": potts(3, side) for side in (64, 256, 1024, 63, 101)},
        **{f"q=10, {side}x{side}": potts(10, side) for side in (64, 1024, 101)},
        **{f"q=3, {side}x{side}x{side}": cubic_potts(3, side, 0.5506) for side in (32, 15)},
        "q=3, +-J, 64x64": potts(3, 64).replace(disorder={"distribution": "bimodal"}),
        "clock, q=6, 64x64": mc.Clock(plane, q=6, temperature=0.9),
        "Blume-Capel, 64x64": mc.BlumeCapel(plane, temperature=1.694),
    }
    for name, model in tabulated.items():
        show(f"Heat bath, {name}", model, mc.HeatBath(), 2)
    show("Heat bath, q=20, 64x64", potts(20, 64), mc.HeatBath(), 50)
    show("Heat bath, q=10, 16x16x16", cubic_potts(10, 16, 0.85), mc.HeatBath(), 30)
    show("Heat bath, random order, q=3, 64x64", potts(3, 64), mc.HeatBath(order="random"), 60)
    for q in (3, 20):
        show(f"Metropolis, q={q}, 64x64", potts(q, 64), mc.Metropolis(), 7)
    show("Wolff, q=3, 64x64", potts(3, 64), mc.Wolff(repeat=4), 20, local=False)
    show("Swendsen-Wang, q=3, 64x64", potts(3, 64), mc.SwendsenWang(), 10, local=False)
    ising = mc.Ising(plane, temperature=CRITICAL)
    for name, model in (("Ising", ising), ("q=3", potts(3, 64))):
        # The order parameter is fixed, so there are no samples of it.
        ensemble = mc.sample(model, mc.Kawasaki(), chains=1, warmup=0, draws=5000, seed=1)
        cost = ensemble.summary()["cpu_seconds"] / (5000 * model.site_count)
        row(f"Kawasaki, {name}, 64x64", f"{cost * 1e9:.3g}", "-")


if __name__ == "__main__":
    main()
