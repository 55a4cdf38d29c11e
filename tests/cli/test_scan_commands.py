import json
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import jsonschema
import pytest
from command_line import certmc
from support import assert_agrees

import certmc as mc
from certmc.cli.main import _EXAMPLES
from certmc.ensemble.scaling import estimate_of

HEAD = '[lattice]\nkind = "square"\nshape = [16, 16]\n[model]\nkind = "ising"\nbeta = 0.55\n'
# The published value, and the largest error that the example may state.
CRITICAL = {"j1j2": (2.897, 0.002), "ising3d": (0.221654626, 3e-4), "xy3d": (0.45416474, 1.5e-3)}


@pytest.mark.parametrize(
    "name", [name for name, path in _EXAMPLES.items() if "[scan]" in path.read_text()]
)
def test_each_example_gives_its_critical_point(name):
    certmc("init", name)
    jsonschema.validate(tomllib.loads(Path(f"{name}.toml").read_text()), certmc("schema", "--json"))
    summary = certmc("run", f"{name}.toml", "--threads", "1", "--json")
    assert summary["complete"]
    assert_agrees(estimate_of(summary["scaling"][0]["critical"]), *CRITICAL[name])


def test_every_command_takes_a_campaign():
    text = HEAD + "[scan]\nmodel.j2 = [0, -0.2]\nrun.seed = [9007199254740993]\n[run]\ndraws = 500"
    Path("job.toml").write_text(text)
    schema = certmc("schema", "--json")
    jsonschema.validate(tomllib.loads(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(text.replace("[0, -0.2]", "0")), schema)
    assert "passed at all 2 points" in certmc("certify", "job.toml")
    assert len(certmc("certify", "job.toml", "--json")["points"]) == 2
    printed = certmc("run", "job.toml")
    assert str(mc.load("job").ensemble(j2=-0.2).estimate("binder")) in printed
    summary = certmc("analyze", "job", "--json")
    assert len(Path("job/results.csv").read_text().splitlines()) == 1 + len(summary["table"])
    (record,) = (json.loads(each.read_text()) for each in Path("job/analyses").iterdir())
    assert set(record["tips"].values()) == {each.store.tip for each in mc.load("job")}
    assert certmc("verify", "job", "--json")["identity"] == summary["identity"]
    assert certmc("run", "job.toml", "--json") == summary


@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_signal_stops_a_scan_which_then_resumes(threads):
    scan = "[scan]\nmodel.j2 = {start = 0, stop = 0.2, count = 12}\n"
    Path("job.toml").write_text(HEAD + scan + "[run]\nchains = 1\ndraws = 1000\nwarmup = 10")
    command = [sys.executable, "-m", "certmc", "run", "job.toml", "--threads", threads]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(Path("job").glob("points/*/head.json")):
            time.sleep(0.002)
        process.send_signal(signal.SIGTERM)
        assert "stopped by SIGTERM" in process.communicate()[1]
    assert process.returncode == 75
    assert "UNFINISHED" in certmc("analyze", "job")
    resumed = certmc("run", "job.toml", "--json")
    Path("job.toml").write_text(Path("job.toml").read_text() + f"\nseed = {resumed['seed']}")
    assert resumed["content"] == mc.run("job.toml").summary()["content"]


def test_compare_exits_by_its_verdict():
    model = mc.Ising(mc.square((16, 16)), beta=0.55)
    mc.sample(model, mc.Wolff(), seed=1, draws=2000, out="wolff")
    mc.sample(model, mc.SwendsenWang(), seed=2, draws=2000, out="clusters")
    mc.sample(model, mc.Metropolis(), seed=3, draws=2000, start="cold", out="stuck")
    mc.sample(model.replace(beta=0.5), seed=4, draws=20, out="warmer")
    assert certmc("compare", "wolff", "clusters", "--json")["agree"] is True
    assert "DISAGREE on symmetry" in certmc("compare", "wolff", "stuck", code=3)
    assert "different targets: beta" in certmc("compare", "wolff", "warmer", code=2)
    assert "not an ensemble" in certmc("compare", "wolff", "nowhere", code=2)


def test_a_tempered_run_prints_its_ladder():
    ladder = "[tempering]\nrange = [2.2, 2.6]\nreplicas = 3\n[run]\nseed = 1\ndraws = 300"
    Path("job.toml").write_text(HEAD.replace("beta = 0.55", "") + ladder)
    printed = certmc("run", "job.toml")
    assert "T=2.2," in printed
    assert "Round trips" in printed
