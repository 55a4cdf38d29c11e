"""Small samplers, as different people write them. Each takes `wrong`, which plants a subtle fault.

Each returns (step, states, log_weight).
"""

import bisect
import itertools
import math
from dataclasses import dataclass

import numpy as np

ZOO = {}
RING = [np.array(each) for each in itertools.product((1, -1), repeat=4)]
WEIGHTS = np.array([0.7, 2.0, 1.1, 3.3, 0.4])
BETA = 0.4


def sampler(method="exact", gate="stationarity"):
    return lambda make: ZOO.setdefault(make.__name__, (make, method, gate))[0]


def energy(spins):
    return -sum(spins[i] * spins[i - 1] for i in range(len(spins))) - 0.3 * sum(spins)


def on_ring(step):
    return step, RING, lambda spins: -BETA * energy(spins)


def on_line(step):
    return step, range(5), lambda x: math.log(WEIGHTS[x])


def flipped(spins, site):
    new = np.array(spins)
    new[site] *= -1
    return new


def gain(spins, site):
    return -BETA * (energy(flipped(spins, site)) - energy(spins))


def true_energy(spins, j1=1.0, j2=0.2):
    return -j1 * np.sum(spins * np.roll(spins, 1)) - j2 * np.sum(spins[:2] * spins[2:])


def surrogate_energy(spins):
    return true_energy(spins, 1.25, 0.0)


@sampler()
def self_learning(wrong):
    def step(spins, rng):
        cluster = [rng.integers(4)]
        for site in cluster:
            for other in ((site + 1) % 4, (site - 1) % 4):
                joins = other not in cluster and spins[other] == spins[site]
                if joins and rng.random() < 1 - np.exp(-2 * 1.25):
                    cluster.append(other)
        proposed = flipped(spins, cluster)
        change = true_energy(proposed) - true_energy(spins)
        if not wrong:
            change -= surrogate_energy(proposed) - surrogate_energy(spins)
        return proposed if rng.random() < np.exp(-change) else spins

    return step, RING, lambda spins: -true_energy(spins)


@sampler()
def in_place_without_a_result(wrong):
    def step(spins, rng):
        site = rng.integers(0, 4)
        right = spins[(site + 1) % 4] * (site < 3 or not wrong)
        cost = 2 * spins[site] * (spins[site - 1] + right + 0.3)
        if cost <= 0 or math.exp(-BETA * cost) > rng.uniform():
            spins[site] *= -1

    return on_ring(step)


@sampler()
def numpy_log(wrong):
    def step(x, rng):
        new = min(max(x + rng.choice([-1, 1]), 0), 4) if not wrong else abs(x + rng.choice([-1, 1]))
        inside = new < 5
        return new if inside and np.log(rng.random()) < np.log(WEIGHTS[new] / WEIGHTS[x]) else x

    return on_line(step)


@sampler("numerical")
def math_log(wrong):
    def step(spins, rng):
        site = int(4 * rng.random())
        accepted = math.log(rng.random()) < gain(spins, site) * (1 + 1e-7 * wrong)
        return flipped(spins, site) if accepted else spins

    return on_ring(step)


@sampler()
def exponential_threshold(wrong):
    def step(spins, rng):
        site = rng.choice(4)
        threshold = rng.exponential(BETA if wrong else 1 / BETA)
        return flipped(spins, site) if -gain(spins, site) / BETA < threshold else spins

    return on_ring(step)


@sampler()
def weighted_proposal(wrong):
    chances = np.array([0.1, 0.2, 0.3, 0.25, 0.15])

    def step(x, rng):
        new = rng.choice(5, p=chances)
        ratio = WEIGHTS[new] / WEIGHTS[x] * (chances[x] / chances[new]) ** (-1 if wrong else 1)
        return x if rng.random() >= min(1, ratio) else new

    return on_line(step)


@sampler()
def vectorised_heat_bath(wrong):
    def step(spins, rng):
        for sites in [np.arange(4)] if wrong else [np.array([0, 2]), np.array([1, 3])]:
            field = np.roll(spins, 1) + np.roll(spins, -1) + 0.3
            up = 1 / (1 + np.exp(-2 * BETA * field[sites]))
            spins[sites] = np.where(rng.random(size=len(sites)) < up, 1, -1)
        return spins

    return on_ring(step)


@sampler()
def one_uniform_for_a_sweep(wrong):
    def step(spins, rng):
        logs = np.log(rng.uniform(size=4))
        for site in rng.permutation(4):
            if logs[0 if wrong else site] < -np.logaddexp(0, -gain(spins, site)):
                spins = flipped(spins, site)
        return spins

    return on_ring(step)


@sampler()
def shuffled_tuples(wrong):
    def cost(order):
        return 0.5 * sum(abs(value - place) for place, value in enumerate(order)) + 0.2 * order[0]

    def step(order, rng):
        new = list(order)
        if wrong:
            for place in range(3):
                other = rng.integers(3)
                new[place], new[other] = new[other], new[place]
        else:
            rng.shuffle(new)
        return tuple(new) if rng.random() < math.exp(cost(order) - cost(new)) else order

    return step, itertools.permutations(range(3)), lambda order: -cost(order)


@sampler()
def redrawn_until_different(wrong):
    def step(x, rng):
        while (new := (x + rng.integers(-1, 2)) % 5) == x or (wrong and new - x == 4):
            pass
        return new if rng.random() * WEIGHTS[x] < WEIGHTS[new] else x

    return on_line(step)


@sampler("numerical")
def kawasaki_until_unlike(wrong):
    def step(spins, rng):
        while True:
            first, second = rng.integers(4, size=2)
            second = (first + 1) % 4 if wrong else second
            if spins[first] != spins[second]:
                break
        new = flipped(spins, [first, second])
        return new if rng.random() < np.exp(BETA * (energy(spins) - energy(new))) else spins

    return step, [each for each in RING if not each.sum()], lambda spins: -BETA * energy(spins)


@sampler()
def inverse_distribution(wrong):
    def step(x, rng):
        left = rng.random() * WEIGHTS.sum()
        for new, weight in enumerate(WEIGHTS.round() + 0.1 if wrong else WEIGHTS):
            left -= weight
            if left < 0:
                return new
        return 4

    return on_line(step)


@sampler()
def searched_tables(wrong):
    totals = np.cumsum(WEIGHTS)

    def step(x, rng):
        if rng.integers(2):
            return bisect.bisect(totals.tolist(), rng.uniform(0, totals[-2 if wrong else -1]))
        return int(np.searchsorted(totals / totals[-1], rng.random()))

    return on_line(step)


@sampler()
def rounded_site(wrong):
    def step(x, rng):
        new = round(4 * rng.random()) if wrong else math.floor(5 * rng.random())
        return new if 1 - rng.random() <= WEIGHTS[new] / WEIGHTS[x] else x

    return on_line(step)


@sampler()
def recycled_remainder(wrong):
    def step(x, rng):
        drawn = 5 * rng.random()
        new = int(drawn)
        return new if (drawn / 5 if wrong else drawn % 1) < WEIGHTS[new] / WEIGHTS[x] else x

    return on_line(step)


@dataclass
class Walker:
    site: int
    heading: int


@sampler()
def lifted_walker(wrong):
    def step(walker, rng):
        if rng.geometric(0.8) > 1:
            return walker
        ahead = walker.site + walker.heading
        if 0 <= ahead < 5 and rng.binomial(1, 0.9 * min(1, WEIGHTS[ahead] / WEIGHTS[walker.site])):
            walker.site = ahead
        elif not (wrong and walker.site == 1):
            walker.heading *= -1
        return walker

    states = [Walker(site, heading) for site in range(5) for heading in (1, -1)]
    return step, states, lambda walker: math.log(WEIGHTS[walker.site])


@sampler(gate="memory")
def class_that_counts(wrong):
    class Chain:
        def __init__(self):
            self.calls = self.accepted = 0
            self.history = []

        def __call__(self, x, rng):
            self.calls += 1
            new = int(rng.integers(5))
            power = 2 if wrong and self.calls > 10**7 else 1
            accept = rng.random() < (WEIGHTS[new] / WEIGHTS[x]) ** power
            self.accepted += accept
            self.history.append(x)
            return new if accept else x

    return on_line(Chain())


@sampler(gate="coverage")
def typewriter(wrong):
    def step(spins, rng):
        for site in range(4):
            cost = 2 * spins[site] * (spins[site - 1] + spins[(site + 1) % 4])
            if rng.random() < (1 if wrong else 0.9) * min(1, math.exp(-BETA * cost)):
                spins[site] *= -1
        return spins

    return step, RING, lambda spins: BETA * spins @ np.roll(spins, 1)


@sampler()
def sets_of_particles(wrong):
    def step(occupied, rng):
        empty = sorted({0, 1, 2} - occupied)
        if rng.standard_normal() > 0:
            if empty and rng.random() < 0.6 * len(empty) / (len(occupied) + 1):
                return occupied | {rng.choice(empty)}
        elif occupied and rng.random() < len(occupied) / (0.6 * (len(empty) + (not wrong)) or 1):
            return occupied - {rng.choice(sorted(occupied))}
        return occupied

    states = [set(each) for size in range(4) for each in itertools.combinations(range(3), size)]
    return step, states, lambda occupied: len(occupied) * math.log(0.6)


@sampler()
def strings_and_pairs(wrong):
    def log_weight(word):
        return 0.8 * (word[0] == "a") + 0.5 * ("bc" in word)

    def step(word, rng):
        first, second = rng.choice(3, size=2, replace=False)
        letters = list(word)
        letters[first], letters[second] = letters[second], letters[first]
        new = "".join(letters)
        gap = log_weight(new) - log_weight(word)
        return new if rng.logistic(scale=1 + 0.01 * wrong) < gap else word

    return step, map("".join, itertools.permutations("abc")), log_weight


@sampler("numerical")
def sweep_with_plain_floats(wrong):
    def step(spins, rng):
        uniforms = np.asarray(rng.random(3), dtype=float)
        for site in (2, 0, 1):
            if uniforms[site // 2 if wrong else site] < 1 / (1 + math.exp(-gain(spins, site))):
                spins = flipped(spins, site)
        return spins

    states = [np.array(each) for each in itertools.product((1, -1), repeat=3)]
    return step, states, lambda spins: -BETA * energy(spins)


@sampler()
def grid_of_angles(wrong):
    def step(angle, rng):
        turns = rng.integers(-2, 2, endpoint=not wrong)
        new = (round(angle / (math.tau / 6)) + turns) % 6 * math.tau / 6
        return new if rng.random() ** 2 < math.exp(2 * (math.cos(new) - math.cos(angle))) else angle

    return step, np.linspace(0, math.tau, 6, endpoint=False), math.cos
