import time
import tomllib

import numpy as np
import pytest

import certmc as mc
from certmc.runner.scan import read_axes

BASE = """
[lattice]
kind = "square"
shape = [4, 4]
[model]
kind = "ising"
temperature = 3
[[kernel]]
kind = "heat_bath"
[run]
chains = 1
warmup = 10
"""


def tables(scan, run="seed = 1\ndraws = 50"):
    return tomllib.loads(f"{BASE}{run}\n[scan]\n{scan}")


def stamps(path):
    return {each: each.stat().st_mtime_ns for each in path.glob("points/*/segments/*")}


def test_quotes_order_and_threads_change_no_point():
    one = mc.run(tables('"model.j2" = [0, 0.1]\n"kernel.repeat" = [1, 2]'))
    other = mc.run(tables("kernel.1.repeat = [2, 1]\nModel.J2 = [0.1, 0.0]"), threads=2)
    assert one.points[1] == {"model.j2": 0, "kernel.repeat": 2}
    assert one[1].schedule.kernels[0].repeat == 2
    assert one.summary()["content"] == other.summary()["content"]
    assert len({each.content for each in one}) == 4


def test_each_point_has_streams_of_its_own():
    # At these temperatures one stream would give the same spins.
    first, second = mc.run(tables('"model.temperature" = [1e9, 2e9]', "seed = 1\ndraws = 2000"))
    assert abs(np.corrcoef(first.history("m"), second.history("m"))[0, 1]) < 0.1


def test_a_finer_grid_holds_the_very_values_of_a_coarser_one():
    def values(given):
        return read_axes({"model.beta": given})["model.beta"]

    fine = values({"start": 0.1, "stop": 0.7, "count": 25})
    assert fine[::4] == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
    assert fine == values(np.linspace(0.1, 0.7, 25)) == values(np.arange(0.1, 0.71, 0.025))
    assert values([2.269185314213022]) == [2.269185314213022]
    assert repr(values({"start": 0, "stop": 4, "count": 3})) == "[0, 2, 4]"


def test_adding_points_and_keys_reruns_nothing_even_with_a_drawn_seed(tmp_path):
    first = mc.run(tables('"model.temperature" = [2.9, 3.1]', "draws = 50"), tmp_path)
    before = stamps(tmp_path)
    wider = '"model.j2" = [0.2, 0]\n"model.temperature" = {start = 2.9, stop = 3.1, count = 3}'
    second = mc.run(tables(wider, "draws = 50"), tmp_path)
    assert stamps(tmp_path).items() > before.items()
    assert len(list(tmp_path.glob("points/*"))) == len(mc.load(tmp_path)) == 6
    assert second.ensemble(j2=0, temperature=3.1).identity == first[1].identity
    extended = mc.run(tables(wider, "draws = 80"), tmp_path).summary()
    in_memory = mc.run(tables(wider, f"draws = 80\nseed = {first.seed}")).summary()
    assert extended["content"] == in_memory["content"]
    assert extended["table"] == mc.load(tmp_path).table() == in_memory["table"]


def test_a_folder_keeps_to_one_scan(tmp_path):
    mc.run(tables('"model.j2" = [0.1]'), tmp_path / "scan")
    mc.run(tables('"model.j2" = [0.3]'), tmp_path / "scan")
    with pytest.raises(mc.InputError, match="different scan: its seed is '1', not '2'"):
        mc.run(tables('"model.j2" = [0.3]', "seed = 2"), tmp_path / "scan")
    with pytest.raises(mc.InputError, match="holds other files"):
        mc.run(tables(""), tmp_path / "scan")
    mc.run(tables(""), tmp_path / "single")
    with pytest.raises(mc.InputError, match="holds other files"):
        mc.run(tables('"model.j2" = [0.1]'), tmp_path / "single")


@pytest.mark.parametrize("threads", [1, 2])
def test_a_time_limit_holds_for_the_whole_scan(tmp_path, threads):
    scan = '"model.j2" = {start = 0, stop = 0.3, count = 4}'
    with pytest.raises(mc.StoppedError, match="time limit"):
        mc.run(tables(scan, "seed = 1\ndraws = 10_000_000"), tmp_path, threads, time_limit=0.5)
    assert not mc.load(tmp_path).complete
    assert mc.verify(tmp_path)["points"] <= threads


@pytest.mark.parametrize("threads", [1, 2])
def test_a_failed_certificate_names_its_point(threads):
    given = tables('"model.beta" = [0.4, 0]') | {"kernel": {"kind": "wolff"}}
    del given["model"]["temperature"]
    with pytest.raises(mc.CertificateError, match="at beta=0: nothing was sampled"):
        mc.run(given, threads=threads)
    assert [each.passed for _, each in mc.certify(given).points] == [True, False]


@pytest.mark.parametrize(
    ("scan", "message"),
    [
        ('"model.temperature" = [3, -1]', r"at temperature=-1: \[model\] temperature: must be"),
        ('"model.temprature" = [3]', "Did you mean 'temperature'"),
        ("temperature = [3]", 'like "model.temperature"'),
        ('"modle.j1" = [3]', "Did you mean 'model'"),
        ('"model.j1" = 3', "give a list"),
        ('"model.j1" = []', "give a list"),
        ('"model.j1" = [nan]', "finite"),
        ('"model.j1" = [1, 1.0]', "the same run"),
        ('"run.draws" = [10, 20]', "the same run"),
        ('"model.j1" = [1]\nmodel.j1 = [2]', "given twice"),
        ('"model.j1" = {start = 1, stop = 2, step = 0.1}', "unknown key 'step'"),
        ('"model.j1" = {start = 1, stop = 2, count = 1}', "larger count"),
        ('"model.j1" = {start = 1, stop = 2, count = 1_000_000_000_000}', "count: must be"),
        ("\n".join(f"model.j{n} = {{start = 1, stop = 2, count = 999}}" for n in (1, 2)), "limit"),
        ('"kernel.0.repeat" = [1]', "from 1"),
        ('"model.temperature.low" = [1]', "has no key 'low'"),
        ('"kernel.kind" = ["heat_bath", "wolff"]\n"model.plaquette" = [0.2]', "kind=wolff"),
        ('"model.temperature" = [2, 3]\n[tempering]\nrange = [2, 3]', "already varies"),
    ],
)
def test_a_mistake_at_any_point_is_named_before_sampling(tmp_path, scan, message):
    began = time.process_time()
    with pytest.raises(mc.InputError, match=message):
        mc.run(tables(scan), tmp_path / "out")
    assert time.process_time() - began < 2
    assert not (tmp_path / "out").exists()
