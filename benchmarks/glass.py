"""Time the three-dimensional +-J glass with tempering, beside peapods."""

import time

import numpy as np
import peapods
from spins import samples_per_second
from tables import heading, row

import certmc as mc

RUNGS = np.geomspace(0.9, 1.8, 16)


def ours(side: int, sweeps: int) -> tuple[float, float]:
    """Two copies of the ladder, with swaps and all measurements after every sweep."""
    disorder = {"distribution": "bimodal", "seed": 1}
    model = mc.Ising(mc.cubic((side,) * 3), temperature=0.9, disorder=disorder, measure=["overlap"])
    options = {"draws": sweeps, "warmup": sweeps // 4, "chains": 1, "save_every": 0, "seed": 1}
    ensemble = mc.sample(model, mc.Metropolis(), tempering={"values": RUNGS}, **options)
    seconds = ensemble.summary()["cpu_seconds"]
    attempts = 2 * len(RUNGS) * sweeps * side**3
    return seconds / attempts * 1e9, samples_per_second(ensemble.history("q2"), seconds)


def peer(side: int, sweeps: int) -> float:
    simulation = peapods.Ising((side,) * 3, "bimodal", RUNGS, n_replicas=2)
    began = time.process_time()
    simulation.sample(sweeps, pt_interval=1, warmup_ratio=0.0, sequential=True)
    return (time.process_time() - began) / (2 * len(RUNGS) * sweeps * side**3) * 1e9


if __name__ == "__main__":
    heading("+-J glass, 16 temperatures", "ns", "peapods ns", "Ratio", "Samples of cold q2/s")
    for side in (6, 8, 11, 16):
        (own, samples), other = ours(side, 10**8 // side**3), peer(side, 4 * 10**6 // side**3)
        resolved = f"{samples:,.0f}" if side <= 8 else "-"
        row(f"{side}x{side}x{side}", f"{own:.3g}", f"{other:.3g}", f"{other / own:.0f}x", resolved)
