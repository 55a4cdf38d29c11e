"""The statistical certificate's power and its false alarms, over many seeds, with its defaults."""

import math
import time

import numpy as np

import certmc as mc

WRONG_SEEDS, RIGHT_SEEDS = 100, 1000


def p_values(temperature: float, seeds: int) -> np.ndarray:
    """Random-walk Metropolis, against a unit Gaussian. An alarm on coverage counts as p = 0."""

    def step(x: float, rng: np.random.Generator) -> float:
        new = x + rng.standard_normal()
        return new if rng.random() < math.exp((x * x - new * new) / (2 * temperature)) else x

    began = time.thread_time()
    found = [mc.certify(step, draw=lambda rng: rng.normal(), seed=seed) for seed in range(seeds)]
    steps, seconds = np.mean([each.steps for each in found]), time.thread_time() - began
    print(f"T = {temperature:g}: {steps:,.0f} steps and {seconds / seeds:.2f} s a certificate")
    return np.array([each.p_value * each.passed for each in found])


def main() -> None:
    for temperature in (1.1, 0.9):
        caught = (p_values(temperature, WRONG_SEEDS) < 1e-6).sum()
        print(f"  caught in {caught} of {WRONG_SEEDS} seeds")
    # A p-value is the least that any batch gave, so one run serves every looser level too.
    right = p_values(1.0, RIGHT_SEEDS)
    for level in (1e-6, 0.01, 0.05):
        print(f"  {(right < level).sum()} alarms in {RIGHT_SEEDS:,} seeds, at level {level:g}")


if __name__ == "__main__":
    main()
