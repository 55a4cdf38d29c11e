import contextlib
import json
import os
import pty
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import jsonschema
import pytest
from command_line import certmc

import certmc as mc
from certmc.cli.main import _EXAMPLES

JOB = '[lattice]\nkind = "square"\nshape = [32, 32]\n[model]\nkind = "ising"\nbeta = {beta}\n{rest}'


def write(rest="[run]\nseed = 1\ndraws = 2000", beta=0.4):
    Path("job.toml").write_text(JOB.format(beta=beta, rest=rest))


@pytest.mark.parametrize(
    "name", [name for name, path in _EXAMPLES.items() if "[scan]" not in path.read_text()]
)
def test_each_example_runs_and_fits_the_schema(name):
    certmc("init", name)
    assert "already exists" in certmc("init", name, code=2)
    jsonschema.validate(tomllib.loads(Path(f"{name}.toml").read_text()), certmc("schema", "--json"))
    summary = certmc("run", f"{name}.toml", "--json")
    assert summary["complete"]
    assert summary["certificate"]["passed"]
    assert all(each["reliable"] for each in summary["observables"].values())
    assert summary["slowest"]["cpu_seconds_per_independent_sample"] > 0


def test_the_schema_rejects_an_unknown_key():
    tables = tomllib.loads(JOB.format(beta=1, rest="jay = 1"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tables, certmc("schema", "--json"))


def test_run_analyze_and_verify():
    write()
    text = certmc("run", "job.toml", "--out", "there")
    summary = certmc("analyze", "there", "--json")
    assert str(mc.load("there").estimate("binder")) in text
    assert "metropolis" in text
    (record,) = (json.loads(each.read_text()) for each in Path("there/analyses").iterdir())
    assert record["observables"] == summary["observables"]
    assert "segments/000001.h5" in record["checksums"]
    assert certmc("verify", "there", "--json")["identity"] == summary["identity"]
    Path("there/segments/000001.h5").write_bytes(b"")
    for command in ("verify", "analyze"):
        assert "000001.h5" in certmc(command, "there", "--json", code=3)["error"]


def test_an_unreliable_estimate_shows_no_error_bar():
    write("[run]\nseed = 1\ndraws = 12")
    (line,) = (each for each in certmc("run", "job.toml").splitlines() if each.startswith("abs_m"))
    assert "(?)" in line
    assert "UNRELIABLE" in line


def test_a_failed_certificate_exits_3_and_stores_nothing():
    write('[[kernel]]\nkind = "wolff"', beta=0)
    assert certmc("certify", "job.toml", "--json", code=3)["passed"] is False
    assert "period 2" in certmc("run", "job.toml", code=3)
    assert not Path("job").exists()
    write()
    assert "Certificate passed" in certmc("certify", "job.toml")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "absent.toml"], "cannot read the run file"),
        (["run", "job.toml", "--threads", "0"], "threads: must be"),
        (["run", "job.toml", "--time-limit", "soon"], "like 90, 30m"),
        (["run", "job.toml", "--out", "job.toml"], "is a file"),
        (["analyze", "nowhere"], "not an ensemble"),
        (["verify", "job.toml"], "not an ensemble"),
        (["init", "plaqette"], "Did you mean 'plaquette'"),
    ],
)
def test_bad_input_exits_2(words, message):
    write()
    assert message in certmc(*words, code=2)


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 75), (signal.SIGTERM, 75), (signal.SIGKILL, -9)]
)
def test_a_stopped_run_resumes_to_the_same_bits(number, code):
    write("[run]\nseed = 1\ndraws = 10_000_000")
    command = [sys.executable, "-m", "certmc", "run", "job.toml", "--checkpoint-every", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not Path("job/segments/000003.h5").exists():
            time.sleep(0.01)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == code
    stopped = certmc("analyze", "job", "--json")
    assert not stopped["complete"]
    write(f"[run]\nseed = 1\ndraws = {stopped['draws'] + 500}")
    assert certmc("run", "job.toml", "--json")["content"] == mc.run("job.toml").content
    certmc("verify", "job")


def test_a_time_limit_exits_75():
    write("[run]\nseed = 1\ndraws = 10_000_000")
    assert "time limit" in certmc("run", "job.toml", "--time-limit", "1s", code=75)


def test_a_terminal_shows_progress_and_the_drawn_seed():
    write("[run]\ndraws = 30_000")
    screen, terminal = pty.openpty()
    command, shown = [sys.executable, "-m", "certmc", "run", "job.toml", "--json"], b""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how a terminal reports its end
            while chunk := os.read(screen, 4096):
                shown += chunk
        summary = json.load(process.stdout)
    os.close(screen)
    assert b"Sampling" in shown
    assert b"Default schedule: metropolis" in shown
    assert f"Drew the seed {summary['seed']}".encode() in shown
