import pickle

import pytest
from command_line import certmc

import certmc as mc
from certmc.runner.runfile import read_job

JOB = """
[lattice]
kind = "chain"
shape = [5]

[model]
kind = "custom"
beta = 0.5
energy = "ring.py:energy"
depends_on = ["coupling.txt"]

[[kernel]]
kind = "heat_bath"

[run]
seed = 1
warmup = 2
draws = 20
"""
SOURCE = """
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
(HERE / "ran").touch()
COUPLING = float((HERE / "coupling.txt").read_text())


def bonds(spins):
    return spins @ np.roll(spins, 1)


def energy(spins):
    return -COUPLING * bonds(spins)
"""


@pytest.fixture
def job(tmp_path, monkeypatch):
    """A run file in a folder other than the current one."""
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "my project"
    folder.mkdir()
    (folder / "ring.py").write_bytes(("\ufeff" + SOURCE.replace("\n", "\r\n")).encode())
    (folder / "coupling.txt").write_text("0.7")
    (folder / "job.toml").write_text(JOB)
    return folder / "job.toml"


def edit(path, old, new):
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


def test_a_run_file_samples_the_function_and_opening_the_ensemble_runs_nothing(job):
    summary = certmc("run", str(job), "--out", "run", "--json")
    direct = mc.Model(mc.chain(5), beta=0.5, energy=lambda s: -0.7 * (s @ s[[4, 0, 1, 2, 3]]))
    assert (
        summary["content"] == mc.sample(direct, mc.HeatBath(), seed=1, warmup=2, draws=20).content
    )
    (job.parent / "ran").unlink()
    certmc("verify", "run")
    assert certmc("analyze", "run", "--json")["content"] == summary["content"]
    record = mc.load("run").request["target"]
    assert "def bonds" in record["energy"]
    assert not (job.parent / "ran").exists()


@pytest.mark.parametrize(
    ("name", "old", "new", "field"),
    [
        ("ring.py", "spins, 1", "spins, -1", "energy"),
        ("coupling.txt", "0.7", "0.70", "depends_on"),
        ("job.toml", "beta", 'version = "2"\nbeta', "version"),
    ],
)
def test_whatever_the_function_rests_on_is_part_of_the_request(job, name, old, new, field):
    mc.run(job, out="run")
    edit(job.parent / name, old, new)
    with pytest.raises(mc.InputError, match=f"different run: its target.{field}"):
        mc.run(job, out="run")


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("job.toml", ":energy", ":enrgy", "Did you mean 'energy'"),
        ("job.toml", ":energy", "", 'as "file.py:function"'),
        ("job.toml", "ring.py", "rings.py", "no file .*rings.py"),
        ("job.toml", "coupling.txt", "absent.txt", "no file .*absent.txt"),
        ("ring.py", "import numpy", "import nompy", "at line 4: ModuleNotFoundError"),
        ("ring.py", "def bonds(spins):", "def bonds(spins)", "SyntaxError.*line 11"),
    ],
)
def test_a_mistake_is_named(job, name, old, new, message):
    edit(job.parent / name, old, new)
    with pytest.raises(mc.InputError, match=message):
        read_job(job)


def test_text_names_no_function_outside_a_run_file(job):
    with pytest.raises(mc.InputError, match="function itself"):
        mc.Model(mc.chain(5), beta=1, energy=f"{job.parent}/ring.py:energy")
    assert not (job.parent / "ran").exists()


def test_the_function_can_go_to_another_process(job):
    model = read_job(job).model
    copy = model.replace(energy=pickle.loads(pickle.dumps(model.energy)))
    assert mc.energy(copy, [1] * 5) == -3.5
    assert copy.record() == model.record()


def test_the_example_brings_its_python_file_and_overwrites_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "custom.py").write_text("mine")
    assert "custom.py already exists" in certmc("init", "custom", code=2)
    assert [each.name for each in tmp_path.iterdir()] == ["custom.py"]
    (tmp_path / "custom.py").unlink()
    certmc("init", "custom")
    edit(tmp_path / "custom.toml", "draws = 2000", "draws = 10\nwarmup = 4")
    edit(tmp_path / "custom.toml", "# features", "features")
    edit(tmp_path / "custom.toml", "shells = 3", "steps = 5")
    assert "einstein" in certmc("run", "custom.toml", "--json")["surrogate"]
