"""Time self-learning against exact local updates for electrons, and print Markdown tables.

    python benchmarks/electrons.py [solver] [falicov_kimball] [small_magnet] [large_magnet]

Everything runs through `mc.sample` on one thread, and is timed by CPU time.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from tables import heading, row
from threadpoolctl import threadpool_limits

import certmc as mc
from certmc.compute.team import Team
from certmc.exact.weights import members

COLUMNS = (
    "Model", "Local tau", "On the proxy", "Local samples/s", "Learned tau", "Samples/s", "Ratio",
    "Training, s", "Ratio with it",
)  # fmt: skip
SAMPLES = 10_000  # independent ones, over which training is spread


def timed(model: Any, kernel: Any, **options: Any) -> tuple[mc.Ensemble, float, float]:
    """The ensemble, the seconds of one draw, and those of all that came before production."""
    began = time.process_time()
    ensemble = mc.sample(model, kernel, save_every=0, **{"seed": 1} | options)
    whole, production = time.process_time() - began, ensemble.summary()["cpu_seconds"]
    return ensemble, production / (ensemble.chains * ensemble.draws), whole - production


def proxy(model: mc.DoubleExchange, surrogate: dict[str, float]) -> mc.Model:
    """The fitted Heisenberg model, as a Python energy, so that the very same kernel sweeps it."""
    exchange = np.zeros((model.site_count,) * 2)
    for name in filter(lambda each: each.startswith("j"), surrogate):
        pairs, scales = members(model.lattice, model.family(name))
        np.add.at(exchange, tuple(pairs.T), surrogate[name] * scales)

    def energy(configuration: np.ndarray) -> float:
        spins = configuration.reshape(-1, 3)
        return -np.vdot(spins, exchange @ spins)

    return mc.Model(model.lattice, components=3, temperature=model.temperature, energy=energy)


def compare(model: Any, name: str, draws: int, sweeps: int, proxy_sweeps: int = 0) -> None:
    """With no `sweeps` to spare, the local autocorrelation time is the proxy's."""
    mc.sample(model.replace(lattice=model.lattice.replace(shape=[4] * len(model.lattice.shape))),
              draws=1, warmup=1, seed=1)  # fmt: skip
    learned, draw_seconds, training = timed(model, None, draws=draws)
    tau, kernel, on_proxy = learned.unguarded(name).tau_int, mc.Metropolis(), None
    if proxy_sweeps:
        cheap = mc.sample(proxy(model, learned.surrogate), kernel, draws=proxy_sweeps, seed=1)
        on_proxy, kernel = cheap.unguarded(name).tau_int, cheap.schedule.kernels[0]
    start = learned.last_configurations()[0]
    local, sweep_seconds, _ = timed(
        model, kernel, chains=1, warmup=0, draws=sweeps or 2, start=start
    )
    local_tau = local.unguarded(name).tau_int if sweeps else on_proxy
    slow, fast = 2 * local_tau * sweep_seconds, 2 * tau * draw_seconds
    row(
        model.describe(),
        f"{local_tau:.1f}" if sweeps else "-",
        f"{on_proxy:.1f}" if on_proxy else "-",
        f"{1 / slow:.3g}",
        f"{tau:.2f}",
        f"{1 / fast:,.0f}",
        f"{slow / fast:.0f}x",
        f"{training:.1f}",
        f"{slow / (fast + training / SAMPLES):.0f}x",
    )


def magnet(side: int, temperature: float, **fields: Any) -> mc.DoubleExchange:
    lattice = mc.cubic((side,) * 3)
    return mc.DoubleExchange(lattice, temperature=temperature, hund=16, mu=-8, **fields)


def falicov_kimball() -> None:
    heading(*COLUMNS)
    model = mc.FalicovKimball(mc.square((8, 8)), temperature=0.155, u=4)
    compare(model, "staggered_abs_m", 5000, 6000)


def small_magnet() -> None:
    heading(*COLUMNS)
    compare(magnet(4, 0.13), "abs_m", 2000, 2000, 2000)
    compare(magnet(4, 0.1), "abs_m", 2000, 2000, 2000)
    compare(magnet(4, 0.11, antiperiodic=(False, False, True)), "abs_m", 2000, 2000, 2000)


def large_magnet() -> None:
    heading(*COLUMNS)
    for temperature in (0.12, 0.1):
        compare(magnet(6, temperature), "abs_m", 500, 0, 1000)


def solver() -> None:
    heading("One weight", "Orbitals", "ms", "NumPy's eigvalsh alone, ms")
    rng = np.random.default_rng(1)
    for model in (
        mc.FalicovKimball(mc.square((8, 8)), temperature=0.155, u=4),
        mc.FalicovKimball(mc.square((16, 16)), temperature=0.155, u=4),
        magnet(4, 0.13),
        magnet(6, 0.13),
        magnet(6, 0.13).coarse,
    ):
        state, parts = model.new_state(Team.of(1)), [1, 1j] if model.is_complex else [1, 0]
        state.assign(model.start("hot", 0, 1))
        matrix = rng.normal(size=(model.orbitals, model.orbitals, 2)) @ parts
        with threadpool_limits(1):
            times = best(state.adopt), best(np.linalg.eigvalsh, matrix)
        row(model.describe(), str(model.orbitals), *(f"{1e3 * each:.3g}" for each in times))


def best(function: Callable[..., Any], *arguments: Any) -> float:
    times = []
    for _ in range(20):
        began = time.thread_time()
        function(*arguments)
        times.append(time.thread_time() - began)
    return min(times)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (solver, falicov_kimball, small_magnet, large_magnet)}
    for part in sys.argv[1:] or parts:
        parts[part]()
