"""Evaluations are counted, kept, and never trusted when they fail."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command_line import certmc

import certmc as mc
from certmc.digests import json_digest


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Counted:
    """A normal density that can be made to fail at one call."""

    def __init__(self, fail_at=0, shift=0.0):
        self.calls, self.fail_at, self.shift = 0, fail_at, shift

    def __call__(self, x):
        self.calls += 1
        if self.calls == self.fail_at:
            raise RuntimeError("the solver diverged")
        return -(x - self.shift) @ (x - self.shift) / 2


def sample(function, budget=600, kernel=None, **options):
    posterior = mc.Posterior(function, start={"a": 0.5, "b": 1.0})
    return mc.sample(posterior, kernel, max_evaluations=budget, **{"seed": 1} | options)


@pytest.mark.parametrize("kernel", [None, mc.DRAM()])
@pytest.mark.parametrize("budget", [51, 137, 600])
def test_the_budget_covers_everything_and_is_used(kernel, budget):
    function = Counted()
    summary = sample(function, budget, kernel).summary()
    assert budget - 16 <= function.calls <= summary["true_evaluations"]["total"] <= budget
    assert summary["complete"]


@pytest.mark.parametrize("fail_at", [5, 60, 450])
def test_an_exception_shows_the_parameters_and_loses_nothing(fail_at):
    function = Counted(fail_at)
    with pytest.raises(
        mc.StoppedError, match=r"at a = .*, b = .*RuntimeError: the solver diverged"
    ):
        sample(function, out="run")
    with Path("run/evaluations.csv").open("a") as journal:
        journal.write("0.25,1.")  # as a kill may leave it
    whole = Counted()
    assert sample(function, out="run", seed=None).content == sample(whole).content
    assert function.calls <= whole.calls + 2  # the one that failed, and a check
    assert mc.verify("run")["verified"]


def test_a_larger_budget_extends_with_the_frozen_kernel():
    function = Counted()
    first = sample(function, out="run")
    before, kernel = first.history("x"), json_digest(first.schedule.record())
    assert sample(function, out="run").draws == first.draws
    second = sample(function, 1500, out="run")
    assert 1480 < function.calls <= 1500
    assert np.array_equal(second.history("x")[:, : before.shape[1]], before)
    stored = mc.load("run")
    assert json_digest(stored.schedule.record()) == kernel
    assert stored.summary() == second.summary()
    assert stored.history("x").shape == (4, stored.draws, 2)
    assert mc.compare("run", sample(Counted(), 4000, mc.DRAM(), start=[-1, 2])).agree


def test_another_function_or_a_damaged_journal_is_refused():
    sample(Counted(), out="run")
    with pytest.raises(mc.InputError, match="has changed since"):
        sample(Counted(shift=0.01), 900, out="run")
    with pytest.raises(mc.StoppedError):
        sample(Counted(30), out="early")
    with pytest.raises(mc.InputError, match="has changed"):
        sample(Counted(shift=0.01), out="early")
    with pytest.raises(mc.InputError, match='evaluations = "early"'):
        sample(Counted(), out="early", chains=2)
    journal = Path("run/evaluations.csv")
    journal.write_text(journal.read_text().replace("\n0.5,", "\n0.6,", 1))
    with pytest.raises(mc.IntegrityError, match=r"line 3 of .*evaluations\.csv"):
        mc.verify("run")


@pytest.mark.parametrize(
    "scale", [lambda x: 1, lambda x: x[0] - 0.5], ids=["always", "off the start"]
)
def test_a_noisy_likelihood_is_refused(scale):
    rng = np.random.default_rng(0)
    with pytest.raises(mc.InputError, match="noisy"):
        sample(lambda x: -x @ x / 2 + 1e-3 * scale(x) * rng.normal(), out="run")
    assert not Path("run/head.json").exists()


@pytest.mark.parametrize("kernel", [None, mc.HMC(), mc.DRAM()])
def test_nan_and_declared_exceptions_are_counted_rejections(kernel):
    def cut(x):
        return math.nan if x[0] < 0 else -x @ x / 2 + 0 * math.sqrt(x[1])

    posterior = mc.Posterior(cut, start=[1, 1], rejects=ValueError)
    ensemble = mc.sample(posterior, kernel, max_evaluations=6000, seed=1)
    summary = ensemble.summary()
    outcomes = summary["posterior"]["outcomes"]
    assert min(outcomes["nan"], outcomes["declared_exception"]) > 0
    assert summary["kernels"][0]["not_finite"] == outcomes["nan"] + outcomes["declared_exception"]
    assert ensemble.history("x").min() >= 0
    for name in ("x[0]", "x[1]"):
        found = ensemble.estimate(name)
        assert abs(found.mean - math.sqrt(2 / math.pi)) < 4 * found.error < 0.25


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: math.nan, r"not finite \(nan\) at the start"),
        (lambda x: -math.inf, "not finite .* at the start"),
        (lambda x: math.inf if x[0] < 0 else -x @ x, r"\+inf at a = -"),
        (lambda x: -x * x, "must return one real number"),
        (lambda x: x[0], "cannot be normalised"),
        (lambda x: x @ x, "cannot be normalised"),
        (lambda x: None, "must return one real number"),
    ],
)
def test_a_value_that_cannot_be_sampled_is_an_error(function, message):
    with pytest.raises(mc.InputError, match=message):
        sample(function)


@pytest.mark.parametrize("function", [lambda x: 0.0, lambda x: -(x[0] ** 2)])
def test_an_improper_posterior_is_never_reliable(function):
    observables = sample(function, 1500).summary()["observables"]
    assert not (observables["a"]["reliable"] or observables["b"]["reliable"])


@pytest.mark.parametrize("form", ["folder", "csv", "array"])
def test_imported_evaluations_shorten_warm_up(form):
    first = sample(Counted(shift=30), out="old")
    table = np.dstack([first.history("x"), first.history("log_density")]).reshape(-1, 3)
    lines = ["\ufeffa,b,log p", *(",".join(f"{value:.6f}" for value in row) for row in table)]
    Path("old.csv").write_text("\r\n".join(lines))
    given = {"folder": "old", "csv": Path("old.csv"), "array": table}[form]
    second = sample(Counted(shift=30), seed=2, evaluations=given)
    spent = [each.summary()["posterior"]["warmup_evaluations"] for each in (first, second)]
    assert spent[1] < 0.7 * spent[0]
    assert abs(second.estimate("a").mean - 30) < 4 * second.estimate("a").error < 0.3
    with pytest.raises(mc.InputError, match="of another function"):
        sample(Counted(shift=25), evaluations=given)


SIMULATOR = """
import os, signal, time
from pathlib import Path

def log_density(x):
    with open("calls", "a") as calls:
        calls.write(f"{os.getpid()}\\n")
    if Path("kill").exists() and len(Path("calls").read_text().split()) == 350:
        os.kill(os.getpid(), signal.SIGKILL)
    return -x @ x / 2

def hangs(x):
    time.sleep(600 * (0.8 < x[0] < 0.83))
    return -x @ x / 2
"""


def write(function="log_density", budget=500):
    Path("model.py").write_text(SIMULATOR)
    Path("job.toml").write_text(
        f'[model]\nkind = "posterior"\nlog_density = "model.py:{function}"\nstart = [0, 0.5]\n'
        f"bounds = [[-inf, inf], [0, inf]]\n[run]\nseed = 1\nmax_evaluations = {budget}"
    )


def callers():
    called = Path("calls").read_text().split()
    Path("calls").unlink()
    return called


def test_a_kill_and_workers_change_no_draw():
    write()
    whole, calls = certmc("run", "job.toml", "--out", "whole", "--json"), callers()
    Path("kill").touch()
    killed = subprocess.run(
        [sys.executable, "-m", "certmc", "run", "job.toml"], capture_output=True
    )
    assert killed.returncode == -9
    Path("kill").unlink()
    assert certmc("run", "job.toml", "--json")["content"] == whole["content"]
    assert len(callers()) <= len(calls) + 2
    parallel = certmc("run", "job.toml", "--out", "parallel", "--workers", "2", "--json")
    assert parallel["content"] == whole["content"]
    in_warmup = set(callers()[:100])
    assert len(in_warmup) == 2
    assert str(os.getpid()) not in in_warmup
    text = certmc("analyze", "parallel")
    assert "tail ESS" in text
    assert "in a row" in text


def test_importing_scipy_first_changes_no_draw():
    call = (
        "import certmc as mc; posterior = mc.Posterior(lambda x: -(x**4).sum(), start=[0, 1, 2]);"
        "print(mc.sample(posterior, max_evaluations=1500, seed=1).content)"
    )
    contents = {
        subprocess.check_output([sys.executable, "-c", first + call])
        for first in ("", "import scipy.linalg;")
    }
    assert len(contents) == 1


def test_a_hung_simulator_is_a_counted_rejection():
    write("hangs", 300)
    certmc("run", "job.toml", "--timeout", "1", "--json")
    lines = Path("job/evaluations.csv").read_text().splitlines()
    assert json.loads(lines[0][2:].rpartition(",")[0])["budget"] == 300
    hung = [line for line in lines[2:] if 0.8 < float(line.split(",")[0]) < 0.83]
    assert hung
    assert all("timed_out" in line for line in hung)
    first = mc.load("job").history("x[0]")
    assert not ((first > 0.8) & (first < 0.83)).any()


def test_workers_refuse_what_they_cannot_import():
    with pytest.raises(mc.InputError, match="top level of a file"):
        sample(lambda x: -x @ x, workers=2)
