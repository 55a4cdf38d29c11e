"""The multilevel estimator beside direct measurement, what measuring costs, and the scale t0.

python benchmarks/multilevel.py [gain] [costs] [t0]
"""

import functools
import sys
import time
import timeit

import numpy as np
from tables import heading, row

import certmc as mc
from certmc.certification.fields.dynamics import Bench
from certmc.kernels.schedule import Schedule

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
    kernel = mc.Multilevel(samples=30) if model.group == "su3" else mc.Multilevel()
    nested = mc.sample(model, kernel, draws=120, warmup=2, **OPTIONS)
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


def gain() -> None:
    heading("Model", "Observable", "Direct", "Multilevel", "Gain at equal cost")
    for each in CASES:
        compare(each)


def costs() -> None:
    """Each measure with its default separations, in heat-bath sweeps."""
    lattice, flow = mc.hypercubic((12, 12, 12, 12)), {"flow_times": 0.4}
    asked = [(mc.Phi4(lattice, m2=1.0, lam=1.0), each, {}) for each in ("correlator", "propagator")]
    for model in CASES[0].bare, CASES[2].bare.replace(lattice=lattice):
        asked += [(model, "polyakov_correlator", {}), (model, "wilson_loops", {})]
        asked += [(model, "topological_charge", flow), (model, "flow", flow)]
    heading("Model", "`measure`", "Values", "ns a site", "Sweeps")
    for bare, name, keys in asked:
        bench, (measure,) = Bench(bare, 1), bare.replace(measure=name, **keys).measures
        sweep = Schedule.of(mc.HeatBath()).resolve(bare).builder(bare)(bench.chain).move.routine
        out = np.empty(len(measure.observables.measured))
        probe = functools.partial(measure.probe(bench.chain.state), out.ctypes.data)
        unit, own = (
            min(timeit.repeat(each, timer=time.thread_time, number=1)) for each in (sweep, probe)
        )
        title, each_site = getattr(bare, "title", "phi^4"), own / bare.site_count * 1e9
        row(title, f"`{name}`", f"{len(out):,}", f"{each_site:,.1f}", f"{own / unit:.2g}")


def scale() -> None:
    keys = {"measure": ["flow", "topological_charge"], "flow_times": 3.2, "flow_step": 0.1}
    model = mc.Gauge(mc.hypercubic((12, 12, 12, 12)), group="su3", beta=5.96, **keys)
    ensemble = mc.sample(model, draws=150, thin=20, warmup=10, **OPTIONS)
    heading("t0", "q2", "CPU seconds")
    seconds = ensemble.summary()["cpu_seconds"]
    row(ensemble.estimate("t0"), ensemble.estimate("q2"), f"{seconds:.0f}")


if __name__ == "__main__":
    for name, table in {"gain": gain, "costs": costs, "t0": scale}.items():
        if name in (sys.argv[1:] or ["gain", "costs"]):
            table()
