"""Count independent samples for each true evaluation, beside emcee, and print Markdown tables.

    python benchmarks/posteriors.py [DATA] [peers] [shapes] [few] [hard] [surrogates] [mlmc]

DATA is a folder with the lynx-hare and Darcy files, which docs/benchmarks.md describes. Without it,
those rows are left out. ESS is ArviZ's, and is the smallest over the parameters.
"""

import math
import sys
from pathlib import Path
from typing import Any

import emcee
import numpy as np
import posterior_problems as problems
from arviz_stats.base import array_stats
from posterior_problems import Problem
from tables import heading, row

import certmc as mc

BUDGET, MISS = 10_000, 4.0
_COLUMNS = "Bulk ESS", "Tail ESS", "Reliable and right", "Wrong", "Worst miss", "Warm-up", "ms"


def sizes(points: np.ndarray) -> list[float]:
    axes = {"chain_axis": 0, "draw_axis": 1}
    bulk = array_stats.ess(points, method="bulk", **axes)
    return [bulk.min(), array_stats.ess(points, method="tail", prob=(0.05, 0.95), **axes).min()]


def ours(problem: Problem, kernel: Any = None, budget: int = BUDGET, seeds: int = 10) -> list[str]:
    """Medians over seeds. The overhead is all of production's CPU time, the function's included."""
    found, verdicts = [], []
    for seed in range(101, 101 + seeds):
        ensemble = mc.sample(problem.posterior, kernel, max_evaluations=budget, seed=seed)
        summary = ensemble.summary()
        spent, warmup = (
            summary["posterior"][each] for each in ("evaluations", "warmup_evaluations")
        )
        each = 1e3 * summary["cpu_seconds"] / (spent - warmup)
        found.append([*sizes(ensemble.history("x")), warmup, each])
        verdicts.append(problems.judge(problem, ensemble))
    bulk, tail, warmup, each = np.median(found, axis=0)
    misses = np.array([max(verdict[1:]) for verdict in verdicts])
    right = sum(
        verdict.reliable and miss < MISS for verdict, miss in zip(verdicts, misses, strict=True)
    )
    counted = f"{right} of {seeds}", str((misses >= MISS).sum()), f"{misses.max():.1f}"
    return [f"{bulk:,.0f}", f"{tail:,.0f}", *counted, f"{warmup:,.0f}", f"{each:.2f}"]


def peer(problem: Problem, move: Any) -> str:
    """From a small ball at the start, with the first third dropped and the walkers as chains."""
    posterior, found = problem.posterior, []
    walkers = 2 * posterior.dimension + 4

    def finite(point: np.ndarray) -> float:
        value = posterior.log_density(point)
        return value if math.isfinite(value) else -math.inf

    for seed in range(101, 111):
        sampler = emcee.EnsembleSampler(walkers, posterior.dimension, finite, moves=move)
        rng = np.random.RandomState(seed)
        ball = posterior.starts[0] + 0.05 * rng.normal(size=(walkers, posterior.dimension))
        sampler.run_mcmc(emcee.State(ball, random_state=rng.get_state()), BUDGET // walkers - 1)
        found.append(sizes(sampler.get_chain(discard=BUDGET // walkers // 3).swapaxes(0, 1))[0])
    return f"{np.median(found):,.0f}"


def peers(data: Path | None) -> None:
    heading("Problem", *_COLUMNS, "emcee stretch", "emcee DE")
    named = {"Lynx-hare": problems.lynx_hare(data), "Darcy": problems.darcy(data)} if data else {}
    for name, problem in (named | {"Banana": problems.banana()}).items():
        moves = emcee.moves.StretchMove(), emcee.moves.DEMove()
        row(name, *ours(problem), *(peer(problem, move) for move in moves))


def shapes(_data: Path | None) -> None:
    heading("Problem", *_COLUMNS)
    for name, problem in {
        "Skewed, 3 parameters, gamma of shape 2": problems.skewed(3, shape=2),
        "Skewed, 7, correlations to 0.9999": problems.skewed(7, condition=300),
        "Skewed, 10, scales over 8 decades": problems.skewed(10, decades=8, condition=1000),
        "Cosine ridge, 8": problems.boomerang(),
        "Funnel, 5": problems.funnel(),
    }.items():
        row(name, *ours(problem, seeds=5))


def few(_data: Path | None) -> None:
    heading("Evaluations", *_COLUMNS)
    for budget in (500, 2000):
        row(f"{budget:,}", *ours(problems.skewed(5), budget=budget))


def hard(_data: Path | None) -> None:
    heading("Problem", *_COLUMNS, "Adaptive Metropolis")
    for name, problem in {
        "Skewed, 30 parameters, gamma of shape 20": problems.skewed(30, shape=20),
        "Skewed, 30, shape 5": problems.skewed(30),
        "Student, 5 parameters, 5 degrees of freedom": problems.student(),
        "Five independent Students": problems.heavy_product(),
        "Two bounds, declared": problems.walled(declared=True),
        "Two bounds, as -inf": problems.walled(declared=False),
    }.items():
        row(name, *ours(problem, seeds=3), ours(problem, mc.DRAM(stages=1), seeds=3)[0])


def surrogates(data: Path | None) -> None:
    if data:
        heading("Problem", *_COLUMNS)
        plain = problems.lynx_hare(data)
        for name, problem, kernel in (
            ("Lynx-hare, emulator", problems.lynx_hare(data, forward=True), None),
            ("Lynx-hare, network", plain, mc.SLMC(surrogate="network")),
            ("Lynx-hare, `hmc`", plain, mc.HMC()),
            ("Lynx-hare, `dram`", plain, mc.DRAM()),
            ("Darcy, emulator", problems.darcy(data, forward=True), None),
            ("Darcy, cheap models on 16 and 64 cells", problems.darcy(data, cheap=(16, 64)), None),
        ):
            row(name, *ours(problem, kernel, seeds=3))


def mlmc(_data: Path | None) -> None:
    heading("Error asked for", "Root mean square miss", "Cost x error^2", "Levels", "alpha", "beta")
    for error in (0.04, 0.02, 0.01, 0.005):
        found = [mc.mlmc(problems.growth, error, seed=seed) for seed in range(40)]
        miss = math.sqrt(np.mean([(each.mean - math.e) ** 2 for each in found]))
        facts = [(each.cost * error**2, len(each.levels), each.alpha, each.beta) for each in found]
        row(error, f"{miss:.2g}", *(f"{each:.3g}" for each in np.median(facts, axis=0)))


def main() -> None:
    tables = {each.__name__: each for each in (peers, shapes, few, hard, surrogates, mlmc)}
    data = next((Path(each) for each in sys.argv[1:] if each not in tables), None)
    for name in [each for each in sys.argv[1:] if each in tables] or tables:
        tables[name](data)


if __name__ == "__main__":
    main()
