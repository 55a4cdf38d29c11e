"""The multilevel estimator beside direct measurement, at equal cost; and the flow's scale t0."""

import sys

from spins import heading, row

import certmc as mc

OPTIONS = {"chains": 1, "save_every": 0, "seed": 1}
SU2 = {"group": "su2", "beta": 2.3, "distances": [5, 6]}
SU3 = {"group": "su3", "beta": 5.7, "distances": [5]}
CASES = [
    mc.Gauge(mc.hypercubic((12, 12, 12, 12)), measure="polyakov_correlator", **SU2),
    mc.Gauge(mc.hypercubic((12, 12, 12, 12)), measure="wilson_loops", times=[8], **SU2),
    mc.Gauge(mc.hypercubic((10, 10, 10, 8)), measure="polyakov_correlator", **SU3),
]


def cost(ensemble: mc.Ensemble, name: str) -> float:
    """The variance that one second of CPU time would leave."""
    return ensemble.estimate(name).error ** 2 * ensemble.summary()["cpu_seconds"]


def compare(model: mc.Gauge) -> None:
    """The direct estimate gets the better of two schedules."""
    nested = mc.sample(model, mc.Multilevel(), draws=120, warmup=2, **OPTIONS)
    schedules = None, [mc.HeatBath()]
    plain = [mc.sample(model, each, draws=2000, warmup=200, **OPTIONS) for each in schedules]
    for name in model.measures[0].observables.measured:
        reliable = (each for each in plain if each.estimate(name).reliable)
        direct = min(reliable, key=lambda each, name=name: cost(each, name))
        sides = (direct, name), (nested, f"multilevel_{name}")
        cells = (
            f"{run.estimate(key)} in {run.summary()['cpu_seconds']:.0f} s" for run, key in sides
        )
        shape = "x".join(map(str, model.lattice.shape))
        gain = cost(*sides[0]) / cost(*sides[1])
        row(f"{model.title}, beta={model.beta}, {shape}", f"`{name}`", *cells, f"{gain:,.0f}")


def scale() -> None:
    keys = {"measure": ["flow", "topological_charge"], "flow_times": 3.2, "flow_step": 0.1}
    model = mc.Gauge(mc.hypercubic((12, 12, 12, 12)), group="su3", beta=5.96, **keys)
    ensemble = mc.sample(model, draws=150, thin=20, warmup=10, **OPTIONS)
    heading("t0", "q2", "CPU seconds")
    seconds = ensemble.summary()["cpu_seconds"]
    row(ensemble.estimate("t0"), ensemble.estimate("q2"), f"{seconds:.0f}")


if __name__ == "__main__":
    if sys.argv[1:] == ["t0"]:
        scale()
    else:
        heading("Model", "Observable", "Direct", "Multilevel", "Gain at equal cost")
        for each in CASES:
            compare(each)
