"""Time the spin kernels beside mcising, and print Markdown tables.

    python benchmarks/spins.py [kernels] [learning] [threads] [overheads]

certmc runs through `mc.sample`, and is charged for all of production, measurements included. The
peer is charged for its sweeps alone. Use a quiet machine.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from baseline import plaquette_metropolis
from mcising._core import IsingSimulation
from tables import heading, row

import certmc as mc

CRITICAL, CRITICAL_J1_J2 = 2.269185314213022, 2.897
WARMER = 1.25  # local sweeps resolve their autocorrelation only this far above the critical point
SECONDS = 1.0
_MEASURED = """import atexit, pathlib
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
from certmc.cli.main import main
main()"""


class Rate(NamedTuple):
    nanoseconds: float  # for each site attempted, or for each site of a cluster
    samples: float  # independent ones of abs_m, in a second


def samples_per_second(series: np.ndarray, seconds: float) -> float:
    return series.size / (2 * mc.estimate(series).tau_int) / seconds


def ours(model: mc.Ising, kernel: Any, thin: int, draws: int, **options: Any) -> Rate:
    options = {"chains": 1, "warmup": draws // 4, "save_every": 0, "seed": 1} | options
    ensemble = mc.sample(model, kernel, thin=thin, draws=draws, **options)
    summary = ensemble.summary()
    work = summary["kernels"][0]
    sites, seconds = work["proposals"] * work["mean_move_size"], summary["cpu_seconds"]
    return Rate(seconds / sites * 1e9, samples_per_second(ensemble.history("abs_m"), seconds))


def peer(model: mc.Ising, algorithm: str, thin: int, draws: int) -> Rate:
    side, kind = model.lattice.shape[0], model.lattice.kind
    simulation = IsingSimulation(side, 1.0, model.j2, 0.0, 0.0, 1, algorithm, kind)
    simulation.set_spins(np.ones_like(simulation.get_spins()))
    simulation.sweep(thin * draws // 4, temperature=model.temperature)
    seconds, sites, series = 0.0, 0, np.empty(draws)
    for draw in range(draws):
        began = time.perf_counter()
        sites += simulation.sweep(thin, temperature=model.temperature)[1]
        seconds += time.perf_counter() - began
        series[draw] = abs(simulation.magnetization())
    return Rate(seconds / sites * 1e9, samples_per_second(series, seconds))


def square(side: int, temperature: float = CRITICAL, **couplings: float) -> mc.Ising:
    return mc.Ising(mc.square((side, side)), temperature=temperature, **couplings)


def random_graph(sites: int, degree: int, spread: float) -> mc.Lattice:
    rng = np.random.default_rng(1)
    pairs = np.unique(np.sort(rng.integers(sites, size=(sites * degree // 2, 2))), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return mc.graph(np.column_stack([pairs, rng.normal(1, spread, len(pairs))]), sites=sites)


def local_rate(run: Callable[[mc.Ising, int, int], Rate], model: mc.Ising, cost: float) -> Rate:
    """Speed at the model's temperature, and samples at a warmer one. `cost` only sizes the runs."""
    sweeps = SECONDS / (cost * 1e-9 * model.site_count)
    speed = run(model, 10, max(12, int(sweeps / 10))).nanoseconds
    warmer = model.replace(temperature=WARMER * model.temperature)
    return Rate(speed, run(warmer, 4, max(400, int(sweeps / 4))).samples)


def kernels() -> None:
    heading("Work", "ns", "mcising ns", "Ratio", "Samples/s", "mcising samples/s")

    def show(name: str, own: Rate, other: Rate, same_model: bool = True) -> None:
        ratio = f"{other.nanoseconds / own.nanoseconds:.1f}x"
        samples = f"{other.samples:,.0f}" if same_model else "-"
        row(
            name,
            f"{own.nanoseconds:.3g}",
            f"{other.nanoseconds:.3g}",
            ratio,
            f"{own.samples:,.0f}",
            samples,
        )

    def own_sweeps(model: mc.Ising) -> Rate:
        cost = 0.2 if model.block_plan else 3.0
        return local_rate(lambda each, *sizes: ours(each, mc.Metropolis(), *sizes), model, cost)

    def peer_sweeps(model: mc.Ising) -> Rate:
        return local_rate(lambda each, *sizes: peer(each, "metropolis", *sizes), model, 5.0)

    for side in (32, 1024):
        show(f"Metropolis, {side}x{side}", own_sweeps(square(side)), peer_sweeps(square(side)))
    j1_j2 = square(64, CRITICAL_J1_J2, j2=0.2)
    yardstick = peer_sweeps(j1_j2)
    show("Metropolis, J1-J2, 64x64", own_sweeps(j1_j2), yardstick)
    others = {
        "plaquette, 64x64": square(64, 2.493, plaquette=0.2),
        "64x64x64": mc.Ising(mc.cubic((64,) * 3), temperature=1 / 0.221654626),
        "100x100": square(100),
        "101x101": square(101),
        "J1-J2, 63x63": square(63, CRITICAL_J1_J2, j2=0.2),
        "15x15x15": mc.Ising(mc.cubic((15,) * 3), temperature=1 / 0.221654626),
        "kagome, 21x21": mc.Ising(mc.kagome((21, 21)), temperature=2.143),
        "random graph, 10,000 sites, mean degree 4": mc.Ising(
            random_graph(10_000, 4, 0), temperature=3.9
        ),
        "the same, Gaussian couplings": mc.Ising(random_graph(10_000, 4, 1), temperature=3.5),
    }
    for name, model in others.items():
        show(f"Metropolis, {name}", own_sweeps(model), yardstick, same_model=False)
    for name, kernel in (("wolff", mc.Wolff()), ("swendsen_wang", mc.SwendsenWang())):
        for side in (32, 128, 1024):
            thin, draws = 4 if name == "wolff" else 1, max(600, int(SECONDS * 4e7 / side**2))
            rates = (
                ours(square(side), kernel, thin, 2 * draws),
                peer(square(side), name, thin, draws),
            )
            show(f"{type(kernel).__name__}, {side}x{side}", *rates)


def learning() -> None:
    heading("Plaquette model, 80x80", "Samples/s", "Ratio")
    model, spins = square(80, 2.493, plaquette=0.2), np.ones((80, 80), np.int8)
    plaquette_metropolis(spins, 1 / 2.493, 0.2, 200, 50, 1)
    began = time.process_time()
    series = plaquette_metropolis(spins, 1 / 2.493, 0.2, 30_000, 50, 2)
    seconds = time.process_time() - began
    plain = samples_per_second(series, seconds)
    row(
        f"Plain Metropolis loop, {seconds / 1.5e6 / 6400 * 1e9:.1f} ns a flip", f"{plain:.0f}", "1x"
    )
    for name, kernel in (("`slmc` alone", mc.SLMC()), ("Default schedule", None)):
        samples = ours(model, kernel, 1, 20_000, chains=4, warmup=None).samples
        row(name, f"{samples:,.0f}", f"{samples / plain:.0f}x")


def threads() -> None:
    heading("Work", "One thread, s", "Two, s", "Ratio")
    cases = {
        "8 chains, plaquette model, 80x80": (square(80, 2.493, plaquette=0.2), None, 8, 3000),
        "64 chains, Metropolis, 32x32": (square(32), mc.Metropolis(repeat=10), 64, 15_000),
        "One lattice, Metropolis, 1024x1024": (square(1024), mc.Metropolis(), 1, 15_000),
        "One lattice, Metropolis, 8192x8192": (square(8192), mc.Metropolis(), 1, 300),
        "One lattice, Swendsen-Wang, 1024x1024": (square(1024), mc.SwendsenWang(), 1, 400),
    }
    for name, (model, kernel, chains, draws) in cases.items():
        options = {"chains": chains, "draws": draws, "warmup": 50, "save_every": 0, "seed": 1}
        runs = [mc.sample(model, kernel, threads=count, **options) for count in (1, 2)]
        assert runs[0].content == runs[1].content
        one, two = (each.summary()["seconds"] for each in runs)
        row(name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}x")


def command(tables: str, cache: str) -> tuple[float, float]:
    """Seconds, and peak memory in MB, of `certmc run` in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.toml").write_text(tables)
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", _MEASURED, "run", "job.toml", "--threads", "1"],
            cwd=folder,
            env=os.environ | {"CERTMC_CACHE": cache},
            capture_output=True,
            text=True,
            check=True,
        )
        seconds = time.perf_counter() - began
    return seconds, int(done.stdout.split("VmHWM:")[1].split()[0]) / 1024


def overheads() -> None:
    heading("Measuring, as a share of one sweep", "Share")
    for name, model in {
        "32x32": square(32),
        "1024x1024": square(1024),
        "plaquette, 64x64": square(64, 2.493, plaquette=0.2),
        "random graph": mc.Ising(random_graph(10_000, 4, 0), temperature=3.9),
    }.items():
        sweeps = int(4e9 / (1 if model.block_plan else 10) / model.site_count)
        always, seldom = (ours(model, mc.Metropolis(), thin, sweeps // thin) for thin in (1, 50))
        row(name, f"{(always.nanoseconds / seldom.nanoseconds - 1) / 0.98:.2f}")

    def job(side: int, model: str, rest: str) -> str:
        lattice = f'[lattice]\nkind = "square"\nshape = [{side}, {side}]\n'
        return f'{lattice}[model]\nkind = "ising"\n{model}\n{rest}'

    heading("`certmc run`, one thread", "Seconds", "Peak MB")
    small = job(16, "temperature = 2.493\nplaquette = 0.2", "[run]\nseed = 1\ndraws = 2000")
    sweeps = '[[kernel]]\nkind = "metropolis"\n[run]\nchains = 1\nwarmup = 0\n'
    sweeps += "save_every = {}\ndraws = {}"
    with tempfile.TemporaryDirectory() as cache:
        for name, tables in {
            "Plaquette model, 16x16, 4 x 2,000 draws, first ever": small,
            "The same, with a warm cache": small,
            "512x512, 2,000 stored configurations": job(512, "beta = 0.4", sweeps.format(1, 2000)),
            "512x512, 20,000 stored configurations": job(
                512, "beta = 0.4", sweeps.format(1, 20_000)
            ),
            "8192x8192, 100 sweeps": job(8192, "beta = 0.4", sweeps.format(100, 100)),
        }.items():
            seconds, megabytes = command(tables, cache)
            row(name, f"{seconds:.1f}", f"{megabytes:.0f}")


if __name__ == "__main__":
    parts = {each.__name__: each for each in (overheads, kernels, learning, threads)}
    for part in sys.argv[1:] or parts:
        parts[part]()
