import numpy as np
import pytest
from support import CRITICAL, assert_agrees, reference_model, references

import certmc as mc

PLAQUETTE = mc.Ising(mc.square((16, 16)), temperature=2.493, plaquette=0.2)
LARGEST_ERRORS = {"energy_per_site": 0.004, "specific_heat": 0.01, "binder": 0.03}


def check_sampled(parameters, values, kernel):
    ensemble = mc.sample(reference_model(parameters), kernel, draws=60_000, seed=1)
    for name in values.keys() & set(ensemble.model.observables.names):
        assert_agrees(ensemble.estimate(name), values[name], LARGEST_ERRORS.get(name, 0.02))


@pytest.mark.parametrize("kernel", [None, mc.SLMC(repeat=4)], ids=["default", "slmc"])
@references("ising_enumeration")
def test_small_lattices(parameters, values, kernel):
    check_sampled(parameters, values, kernel)


@references("ising_ring")
def test_rings(parameters, values):
    check_sampled(parameters, values, None)


@pytest.mark.parametrize(
    ("side", "kernel", "draws"),
    [
        *((side, None, 10_000) for side in (4, 8, 16, 32, 64, 128)),
        (15, mc.HeatBath(repeat=10), 50_000),
        (33, mc.Metropolis(repeat=50), 20_000),
        (64, mc.Wolff(repeat=2), 10_000),
        (32, mc.SLMC(surrogate={"j1": 0.98}), 20_000),
    ],
)
def test_kaufman_at_the_critical_point(side, kernel, draws):
    model = mc.Ising(mc.square((side, side)), temperature=CRITICAL)
    ensemble, exact = (
        mc.sample(model, kernel, draws=draws, seed=1),
        mc.kaufman((side, side), 1 / CRITICAL),
    )
    assert_agrees(ensemble.estimate("energy_per_site"), exact["energy_per_site"], 0.06 / side)
    assert_agrees(ensemble.estimate("specific_heat"), exact["specific_heat"], 0.06)


def test_self_learning_agrees_with_local_updates():
    plain = mc.sample(PLAQUETTE, mc.HeatBath(repeat=40), draws=30_000, seed=1).estimate("abs_m")
    for move in ("wolff", "restricted_wolff", "swendsen_wang", "cumulative"):
        repeat = 15 if move == "cumulative" else 4
        learned = mc.sample(
            PLAQUETTE, mc.SLMC(move=move, repeat=repeat), draws=8000, seed=2
        ).estimate("abs_m")
        error = np.hypot(learned.error, plain.error)
        assert error < 0.01
        assert abs(learned.mean - plain.mean) < 4 * error


@pytest.mark.parametrize(
    ("model", "chains"),
    [
        (PLAQUETTE, 3),
        (mc.Ising(mc.square((768, 769)), beta=0.4), 1),
        (
            mc.Ising(
                mc.graph(
                    [(site, (site * 7 + 1) % 30_001) for site in range(1, 14_000) if site % 2500],
                    sites=30_001,
                ),
                beta=0.4,
            ),
            1,
        ),
    ],
    ids=["many chains", "one packed lattice", "one graph"],
)
def test_threads_change_no_bit(model, chains):
    runs = [
        mc.sample(model, chains=chains, draws=30, warmup=10, seed=1, threads=each)
        for each in (1, 2, 3)
    ]
    assert len({(each.identity, each.content) for each in runs}) == 1
    assert runs[0].summary()["kernels"] == runs[2].summary()["kernels"]


def test_seeds_and_chains_differ():
    first, second = (mc.sample(PLAQUETTE, draws=50, start="cold", seed=seed) for seed in (1, 2))
    assert first.identity != second.identity
    assert len({each.tobytes() for each in [*first.history("m"), *second.history("m")]}) == 8


@pytest.mark.parametrize(
    "kernel",
    [
        None,
        mc.SLMC(move="restricted_wolff"),
        mc.Schedule([mc.SLMC(move="cumulative"), mc.HeatBath()], "random"),
    ],
)
def test_extending_equals_an_unbroken_run(tmp_path, kernel):
    for draws in (1, 37, 100):
        extended = mc.sample(
            PLAQUETTE, kernel, draws=draws, thin=2, save_every=9, out=tmp_path / "run"
        )
    whole = mc.sample(PLAQUETTE, kernel, draws=100, thin=2, save_every=9, seed=extended.seed)
    assert (extended.identity, extended.content) == (whole.identity, whole.content)
    assert (extended.configurations()[:] == whole.configurations()[:]).all()


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"model": PLAQUETTE.replace(plaquette=0.21)}, "target.plaquette is 0.2, not 0.21"),
        ({"kernel": mc.Metropolis(scale=0.8)}, "kernels.0.scale"),
        ({"seed": 2}, "seed"),
        ({"thin": 2}, "thin"),
    ],
)
def test_a_different_request_is_refused_by_name(tmp_path, change, field):
    request = {
        "model": PLAQUETTE,
        "kernel": mc.Metropolis(),
        "seed": 1,
        "draws": 10,
        "out": tmp_path / "run",
    }
    mc.sample(**request)
    with pytest.raises(mc.InputError, match=field):
        mc.sample(**request | change)


def test_other_code_may_read_an_ensemble_but_not_extend_it(tmp_path, monkeypatch):
    mc.sample(PLAQUETTE, draws=10, out=tmp_path / "run")
    monkeypatch.setattr("certmc.runner.identity.source_digest", lambda: "other")
    assert mc.sample(PLAQUETTE, draws=10, out=tmp_path / "run").draws == 10
    with pytest.raises(mc.InputError, match="another version"):
        mc.sample(PLAQUETTE, draws=20, out=tmp_path / "run")


def test_a_start_from_another_ensemble(tmp_path):
    source = mc.sample(PLAQUETTE, draws=10, save_every=10, seed=1, out=tmp_path / "source")
    barely = mc.Metropolis(scale=1e-12)
    following = mc.sample(
        PLAQUETTE, barely, draws=1, warmup=0, save_every=1, start=tmp_path / "source"
    )
    assert (following.configurations()[:] == source.configurations()[:]).all()
    assert following.store.founding["identity"]["warm_start"]["identity"] == source.identity
    with pytest.raises(mc.InputError, match="another lattice"):
        mc.sample(mc.Ising(mc.square((8, 32)), beta=1), start=tmp_path / "source")


@pytest.mark.parametrize(
    ("model", "cluster"),
    [
        (mc.Ising(mc.cubic((6, 6, 6)), beta=0.2, j2=0.1, field=0.1), ["swendsen_wang"]),
        (mc.Ising(mc.honeycomb((6, 6)), beta=0.6, j1=-1), ["swendsen_wang"]),
        (PLAQUETTE, ["slmc"]),
        (mc.Ising(mc.square((8, 8)), beta=0.5, j2=-0.2), ["slmc"]),
        (mc.Ising(mc.triangular((6, 6)), beta=1, j1=-1), []),
        (mc.Ising(mc.chain(5), beta=0), ["swendsen_wang"]),
        (mc.Ising(mc.chain(1, periodic=False), beta=1, j1=0, field=1), []),
    ],
)
def test_default_schedules(model, cluster):
    kernels = mc.sample(model, draws=10, seed=1).summary()["kernels"]
    assert [each["kind"] for each in kernels] == ["metropolis", *cluster]


def test_a_symmetry_that_the_kernel_cannot_restore_is_not_hidden():
    ensemble = mc.sample(mc.Ising(mc.square((32, 32)), temperature=1.8), mc.Metropolis(), seed=1)
    assert not ensemble.estimate("m").reliable
    assert_agrees(
        ensemble.estimate("energy_per_site"), mc.kaufman((32, 32), 1 / 1.8)["energy_per_site"], 1e-3
    )


def test_a_run_shorter_than_a_warm_up_that_never_settled_is_not_trusted():
    """These chains stick in disordered states whose energies agree, far from the true -0.921."""
    model = mc.Ising(mc.square((16, 16)), temperature=1, j2=-0.6)
    ensemble = mc.sample(model, mc.SLMC(surrogate={"j1": 1.13}), draws=20_000, seed=1)
    assert not ensemble.estimate("energy_per_site").reliable
    assert_agrees(
        mc.sample(model, mc.SLMC(), draws=40_000, seed=1).estimate("energy_per_site"),
        -0.9211,
        0.004,
    )


def test_derived_observables():
    ensemble = mc.sample(PLAQUETTE, draws=2000, seed=1)
    binder = ensemble.derived(lambda m2, m4: 1 - m4 / (3 * m2**2), "m2", "m4")
    assert binder == ensemble.estimate("binder")
    with pytest.raises(mc.InputError, match="Did you mean 'binder'"):
        ensemble.estimate("bindr")
    with pytest.raises(mc.InputError, match="function of means"):
        ensemble.history("binder")


@pytest.mark.parametrize("options", [{"draws": 10**13}, {"chains": 4096}])
def test_a_run_too_large_for_memory_is_refused(options):
    with pytest.raises(mc.InputError, match="GiB of memory"):
        mc.sample(mc.Ising(mc.square((40_000, 40_000)), beta=0.4), **options)
