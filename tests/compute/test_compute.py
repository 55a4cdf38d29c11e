import math
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import certmc as mc
from certmc.compute import blas
from certmc.compute.intrinsics import atomic_add, offset
from certmc.compute.routine import Pointer, Routine, call, from_python, routine
from certmc.compute.team import Team, launch
from certmc.kernels.acceptance import METROPOLIS, acceptance_chances


class Job(NamedTuple):
    team: Team
    work: Routine


class Visits(NamedTuple):
    counts: Pointer


@routine
def visit(data: Visits, first: int, end: int, amount: int) -> float:
    for index in range(first, end):
        atomic_add(offset(data.counts, index), amount)
    return 0.0


@routine
def share(job: Job, count: int, times: int) -> float:
    for _ in range(times):
        launch(job.team, job.work, 0, count, 3, 1)
    return 0.0


@routine
def twice(job: Job, value: float) -> float:
    return call(job.work, call(job.work, value))


@given(st.floats(-700, -1e-15))
def test_the_portable_exponential_is_within_two_ulp(exponent):
    exact = math.exp(exponent)
    assert abs(acceptance_chances(np.array([exponent]), METROPOLIS)[0] - exact) <= 2 * math.ulp(
        exact
    )


@pytest.mark.parametrize(("threads", "count"), [(1, 10), (2, 5), (2, 101), (5, 14), (5, 1000)])
def test_a_team_does_each_item_once(threads, count):
    team, visits = Team.of(threads), Visits(np.zeros(count, np.int64))
    with team.assembled():
        share.bind(Job(team, visit.bind(visits)))(count, 300)
    assert (visits.counts == 300).all()


def test_python_stands_in_for_a_routine_and_its_exception_is_kept():
    def invert(value: float) -> float:
        return 1 / value + 1

    faults = []
    bound = twice.bind(Job(Team.of(1), from_python(invert, faults, (float,))))
    assert bound(1.0) == 1.5
    assert math.isnan(bound(0.0))
    assert [type(each) for each in faults] == [ZeroDivisionError]


def test_a_routine_that_can_raise_is_refused():
    @routine
    def raising(data: Visits) -> float:
        if data.counts[0]:
            raise ValueError
        return 0.0

    with pytest.raises(TypeError, match="can raise"):
        raising.bind(Visits(np.zeros(1, np.int64)))


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_cache_announces_a_compilation_and_survives_damage(tmp_path):
    code = "from certmc.rng.stream import stream; print(stream(1).choose(1000))"
    first, second = (python(code, CERTMC_CACHE=str(tmp_path)) for _ in range(2))
    assert "Compiling" in first.stderr
    assert not second.stderr
    for entry in tmp_path.glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-9])
    third = python(code, CERTMC_CACHE=str(tmp_path))
    assert "Compiling" in third.stderr
    assert first.stdout == second.stdout == third.stdout


def test_blas_keeps_one_thread_until_the_last_run_ends():
    def threads():
        return {each["num_threads"] for each in threadpool_info()}

    with threadpool_limits(2):
        before, first, second = threads(), blas.one_thread(), blas.one_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == before


def test_a_processor_without_wide_vectors_gets_the_same_bits():
    call = (
        "mc.sample(mc.Ising(mc.square((33, 40)), temperature=2.5, plaquette=0.2),"
        "[mc.Metropolis(), mc.SLMC(), mc.SLMC(move='wolff', surrogate={'j1': 1.1})],"
        "seed=1, draws=50, warmup=50).content"
    )
    generic = python(
        f"import certmc as mc; print({call})", NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=""
    )
    assert generic.stdout.strip() == eval(call, {"mc": mc})


def test_so_does_a_field_with_fused_arithmetic_and_permuted_lanes():
    call = (
        "mc.sample(mc.Gauge(mc.square((5, 8)), group='su2', beta=3), mc.HMC(steps=3), seed=1,"
        "draws=20, warmup=0, start='cold').content"
    )
    generic = python(
        f"import certmc as mc; print({call})", NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=""
    )
    assert generic.stdout.strip() == eval(call, {"mc": mc})
