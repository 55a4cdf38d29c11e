"""Time the kernels of scalar and gauge fields, and print Markdown tables.

    python benchmarks/fields.py [gauge] [scalar] [threads] [plaquettes]

Each runs through `mc.sample`, and is charged for all of production, measurements included. JAX is
timed in the same run; the gauge codes were timed separately, on the same kind of machine. Use a
quiet machine.
"""

import math
import os
import sys
import time
from typing import Any

import numpy as np
from tables import heading, row

import certmc as mc
from certmc.certification.fields.dynamics import Bench
from certmc.models.fields import motion

BETA = {"su2": 2.4, "su3": 6.0}
SHAPES = [(8,) * 4, (6,) * 4, (12,) * 4, (16, 16, 16, 8), (10, 6, 14, 8), (7,) * 4, (11,) * 4]
# The peer, and its ns a link on 8^4.
PEERS = {
    ("su3", "heat bath"): ("MILC", 500),
    ("su3", "overrelaxation"): ("MILC", 300),
    ("su3", "force"): ("openQCD", 92),
    ("su3", "HMC, for each force"): ("openQCD", 170),
    ("su2", "heat bath"): ("Bonati", 110),
    ("su2", "overrelaxation"): ("Bonati", 67),
}
# From Bonati's code: group, side, beta, plaquette and error.
PLAQUETTES = [
    ("su3", 4, 5.7, 0.55978, 16e-5),
    ("su3", 4, 6.0, 0.59675, 8e-5),
    ("su3", 8, 5.7, 0.54898, 30e-5),
    ("su3", 8, 6.0, 0.59422, 11e-5),
    ("su2", 8, 2.3, 0.60238, 12e-5),
    ("su2", 8, 2.4, 0.63032, 10e-5),
    ("su2", 8, 2.5, 0.65237, 8e-5),
]
ONE_CHAIN = {"chains": 1, "warmup": 4, "save_every": 0, "seed": 1}
STEPS, M2, LAM = 20, -4.0, 27.432


def _gauge(group: str, shape: tuple[int, ...]) -> mc.Gauge:
    return mc.Gauge(mc.hypercubic(shape), group=group, beta=BETA[group])


def _per_link(model: mc.Gauge, work: str) -> float:
    """Sweeps are measured every tenth."""
    links = 4 * model.site_count
    rounds = max(2, round(2e6 / links))
    if work == "force":
        state = Bench(model, 1).state
        state.assign(model.start("hot", 0, 1))
        kick, began = (
            motion.kick(state, model.theory, state.field, state.momenta),
            time.thread_time(),
        )
        for _ in range(10 * rounds):
            kick(0.01)
        return (time.thread_time() - began) / (10 * rounds * links) * 1e9
    if work.startswith("HMC"):
        summary = mc.sample(model, mc.HMC(steps=10), draws=rounds, **ONE_CHAIN).summary()
        return summary["cpu_seconds"] / summary["kernels"][0]["force_evaluations"] / links * 1e9
    if work == "heat bath":
        summary = mc.sample(model, mc.HeatBath(repeat=10), draws=rounds, **ONE_CHAIN).summary()
        return summary["cpu_seconds"] / (10 * rounds * links) * 1e9
    # Overrelaxation alone fails its certificate, so it is also charged for a sweep of heat bath.
    kernels, rounds = [mc.HeatBath(), mc.Overrelax(repeat=50)], max(1, rounds // 5)
    summary = mc.sample(model, kernels, draws=rounds, **ONE_CHAIN | {"warmup": 1}).summary()
    return summary["cpu_seconds"] / (50 * rounds * links) * 1e9


def gauge() -> None:
    heading("Work", "Peer", "Ratio", *("x".join(map(str, each)) for each in SHAPES))
    for (group, work), (peer, theirs) in PEERS.items():
        ours = [_per_link(_gauge(group, shape), work) for shape in SHAPES]
        name = f"{_gauge(group, SHAPES[0]).title} {work}"
        row(
            name, f"{peer}: {theirs}", f"{theirs / ours[0]:.1f}x", *(f"{each:.3g}" for each in ours)
        )


def _jax_trajectories(shape: tuple[int, ...], count: int) -> float:
    """CPU seconds for one whole trajectory, with the loop over trajectories compiled too."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    axes, step = range(len(shape)), 0.5 / STEPS

    def action(phi: Any) -> Any:
        links = sum((phi - jnp.roll(phi, 1, axis)) ** 2 for axis in axes)
        return jnp.sum(links / 2 + M2 / 2 * phi**2 + LAM / 24 * phi**4)

    def force(phi: Any) -> Any:
        around = sum(jnp.roll(phi, each, axis) for axis in axes for each in (1, -1))
        return around - (2 * len(shape) + M2) * phi - LAM / 6 * phi**3

    def leap(_: int, state: Any) -> Any:
        phi = state[0] + step * state[1]
        return phi, state[1] + step * force(phi)

    def trajectory(phi: Any, key: Any) -> Any:
        first, second = jax.random.split(key)
        momenta = jax.random.normal(first, shape)
        new, last = jax.lax.fori_loop(0, STEPS, leap, (phi, momenta + step / 2 * force(phi)))
        last -= step / 2 * force(new)
        change = jnp.sum(last**2 - momenta**2) / 2 + action(new) - action(phi)
        return jnp.where(jnp.log(jax.random.uniform(second)) < -change, new, phi), change

    run = jax.jit(lambda phi, keys: jax.lax.scan(trajectory, phi, keys))
    keys = jax.random.split(jax.random.key(1), count)
    phi = jax.block_until_ready(run(jnp.zeros(shape), keys))[0]
    began = time.process_time()
    jax.block_until_ready(run(phi, keys))
    return (time.process_time() - began) / count


def scalar() -> None:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # JAX sizes its pool of threads by this
    heading("Lattice", "ns a site and step", "jax.jit", "Ratio")
    kernel = mc.HMC(steps=STEPS, length=0.5, integrator="leapfrog")
    for shape in [(64, 64), (16, 16), (101, 75), (512, 512), (24, 24, 24), (12,) * 4]:
        model, sites = mc.Phi4(mc.hypercubic(shape), m2=M2, lam=LAM), math.prod(shape)
        count = round(4e7 / sites)
        ours = mc.sample(model, kernel, draws=count, **ONE_CHAIN).summary()["cpu_seconds"] / count
        theirs, unit = _jax_trajectories(shape, count), 1e9 / sites / STEPS
        times = (f"{each * unit:.3g}" for each in (ours, theirs))
        row("x".join(map(str, shape)), *times, f"{theirs / ours:.1f}x")
    os.sched_setaffinity(0, cores)


def threads() -> None:
    heading("16x16x16x16", "Seconds, one thread", "Two", "Ratio", "Same bits")
    for group, kernels, draws in [
        ("su3", None, 20),
        ("su3", mc.HMC(steps=5, integrator="omelyan4"), 6),
        ("su2", None, 100),
    ]:
        model = _gauge(group, (16,) * 4)
        runs = [mc.sample(model, kernels, draws=draws, threads=n, **ONE_CHAIN) for n in (1, 2)]
        one, two = (each.summary()["seconds"] for each in runs)
        name = f"{model.title}, {'HMC' if kernels else 'default schedule'}"
        row(
            name,
            f"{one:.2f}",
            f"{two:.2f}",
            f"{one / two:.2f}x",
            runs[0].content == runs[1].content,
        )


def plaquettes() -> None:
    heading("Model", "Bonati's code", "Heat bath", "Sigmas", "HMC", "Sigmas")
    for group, side, beta, exact, error in PLAQUETTES:
        model, cells = _gauge(group, (side,) * 4).replace(beta=beta), []
        draws = {4: 8000, 8: 600}[side] * (3 if group == "su2" else 1)
        for kernels, more in ((None, 1), (mc.HMC(length=2), 3)):
            options = {"draws": more * draws, "save_every": 0, "seed": 1, "threads": 2}
            found = mc.sample(model, kernels, chains=2, warmup=300, **options).estimate("plaquette")
            cells += [found, f"{(found.mean - exact) / np.hypot(found.error, error):+.1f}"]
        row(f"{model.title}, {side}^4, beta {beta}", f"{exact}({error * 1e5:.0f})", *cells)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["gauge", "scalar", "threads", "plaquettes"]:
        globals()[name]()
