"""Kernels with fermions, against independent results and direct determinants."""

import numpy as np
import pytest
from field_support import leaning, with_fermions
from support import assert_agrees, references

import certmc as mc
from certmc.exact import gauge, wilson_dirac


@references("schwinger")
@pytest.mark.parametrize(
    "kernel", [None, [mc.HMC(hasenbusch=0.5), mc.Winding()]], ids=["default", "split"]
)
def test_the_schwinger_model(parameters, values, kernel):
    model = with_fermions(parameters["shape"], beta=parameters["beta"], kappa=parameters["kappa"])
    ensemble = mc.sample(model, kernel, draws=6000, seed=1)
    assert_agrees(ensemble.estimate("plaquette"), values["plaquette"], 0.0035)


def reweighted(model, draws):
    """The plaquette and the Polyakov loop, by direct determinants of fields drawn without them."""
    quenched = mc.sample(model.replace(fermions=None), draws=draws, chains=1, save_every=1, seed=2)
    links = np.array(list(quenched.configurations()))
    logs = [
        wilson_dirac.log_determinant(each, model.wraps, model.fermions.kappa)
        for each in np.array_split(links, 100)
    ]
    weights = np.exp(model.flavours * np.concatenate(logs))
    series = {
        "plaquette": quenched.history("plaquette")[0],
        "polyakov_real": gauge.polyakov_lines(links).real.reshape(draws, -1).mean(axis=1),
    }
    for name, values in series.items():
        mean = np.average(values, weights=weights)
        yield name, mean, mc.estimate(weights * (values - mean) / weights.mean()).error


@pytest.mark.parametrize(
    ("model", "draws", "direct"),
    [
        (with_fermions((2, 2), beta=1.0, kappa=0.25, flavours=1), 3000, 40_000),
        (with_fermions((3, 2), beta=1.0, kappa=0.15, flavours=3), 2000, 20_000),
        (with_fermions((2, 2, 2, 2), "su2", beta=0.8, kappa=0.1, flavours=1), 1000, 3000),
    ],
    ids=["2d", "odd", "4d"],
)
def test_odd_flavours_against_the_direct_determinant(model, draws, direct):
    ensemble = mc.sample(model, draws=draws, seed=1)
    for name, mean, error in reweighted(model, direct):
        found = ensemble.estimate(name)
        error = np.hypot(error, found.error)
        assert abs(found.mean - mean) < 4 * error < 0.06
    assert abs(mean) > 8 * error  # without the determinant, it would be zero
    rational = ensemble.store.founding["identity"]["schedule"]["kernels"][0]["rational"]
    assert 0 < rational["largest_error"] <= 1e-10
    assert len(rational["ratio"]["poles"]) == rational["degree"]
    low, high = rational["interval"]
    assert low <= ensemble.history("lowest_eigenvalue").min()
    assert ensemble.history("highest_eigenvalue").max() <= high
    assert 0 < ensemble.history("residual").max() <= 1e-10


def test_winding_joins_the_sectors_with_their_true_weights():
    model = with_fermions((4, 4), beta=2.6, kappa=0.24)
    alone = mc.sample(model, mc.HMC(), draws=6000, seed=1).estimate("q2")
    both = mc.sample(model, draws=2000, seed=1)
    assert [each["kind"] for each in both.summary()["kernels"]] == ["hmc", "winding"]
    found, quenched = both.estimate("q2"), mc.sample(model.replace(fermions=None), seed=1)
    error = np.hypot(alone.error, found.error)
    assert abs(found.mean - alone.mean) < 4 * error < quenched.estimate("q2").mean - found.mean
    assert found.tau_int < alone.tau_int / 2


def test_the_recorded_eigenvalues_are_the_extreme_ones():
    model = with_fermions((6, 6), kappa=0.24, flavours=1)
    ensemble = mc.sample(model, mc.HMC(steps=20), draws=2, chains=1, save_every=1, seed=1)
    ends = [
        wilson_dirac.hermitian_matrix(each, model.wraps, 0.24)[0]
        for each in ensemble.configurations()
    ]
    squares = np.linalg.eigvalsh(ends) ** 2
    assert ensemble.history("lowest_eigenvalue")[0, 1] == pytest.approx(squares.min(), 1e-4)
    assert ensemble.history("highest_eigenvalue")[0, 1] == pytest.approx(squares.max(), 1e-3)


def test_an_excursion_during_the_run_is_counted_and_withholds_the_estimates():
    model = with_fermions((4, 4), kappa=0.25, flavours=1)
    ensemble = mc.sample(model, mc.HMC(rational={"interval": [0.02, 4.1]}), draws=1000, seed=1)
    outside = np.count_nonzero(ensemble.history("lowest_eigenvalue") < 0.02)
    assert 0 < outside <= ensemble.summary()["kernels"][0]["interval_excursions"] <= 2 * outside
    assert "left the rational approximation's interval" in ensemble.estimate("plaquette").reason


def test_failed_solves_are_rejected_and_counted_and_withhold_the_estimates():
    model = with_fermions((8, 8), kappa=0.2)
    ensemble = mc.sample(model, mc.HMC(steps=4, max_iterations=26), draws=2000, seed=1)
    counted, failed = ensemble.summary()["kernels"][0], np.isinf(ensemble.history("dH"))
    assert 10 < failed.sum() == counted["not_finite"] <= counted["solver_failures"]
    assert (np.diff(ensemble.history("plaquette"))[failed[:, 1:]] == 0).all()
    assert "raise max_iterations" in ensemble.estimate("plaquette").reason


@pytest.mark.parametrize(
    ("model", "kernels"),
    [
        (
            with_fermions((64, 72), kappa=0.1, flavours=3),
            [mc.HMC(steps=4, length=0.2, hasenbusch=1)],
        ),
        (with_fermions((6, 6, 6, 6), "su3", 5.0, 0.05), [mc.HMC(steps=2, length=0.05)]),
        (with_fermions((6, 6), beta=4.0), None),
    ],
    ids=["rational", "su3", "default"],
)
def test_threads_and_resuming_change_no_bit(model, kernels, tmp_path):
    options = {"chains": 1, "warmup": 0, "seed": 1, "start": "hot"}
    whole = mc.sample(model, kernels, draws=4, **options)
    mc.sample(model, kernels, draws=2, out=tmp_path / "run", threads=2, **options)
    resumed = mc.sample(model, kernels, draws=4, out=tmp_path / "run", **options)
    assert resumed.content == whole.content
    assert mc.load(tmp_path / "run").summary()["kernels"] == whole.summary()["kernels"]
    assert whole.summary()["kernels"][0]["acceptance"] > 0


@pytest.mark.parametrize(
    "kernel",
    [
        mc.HeatBath(),
        mc.Overrelax(),
        mc.Metropolis(),
        mc.MetropolisHastings(proposal=leaning),
        mc.field_defects.WrongOrder(),  # a subclass, as a user might write
    ],
    ids=lambda kernel: kernel.kind,
)
def test_kernels_that_ignore_the_determinant_refuse(kernel):
    with pytest.raises(mc.InputError, match="does not see the fermions' determinant"):
        mc.sample(with_fermions((4, 4)), [mc.HMC(), kernel])


@pytest.mark.parametrize(
    ("flavours", "kernel", "message"),
    [
        (None, mc.HMC(tolerance=1e-9), "tolerance is unused"),
        (None, mc.Winding(stages=2), "stages is unused"),
        (1, mc.HMC(hasenbusch=0.1), "splits pairs of flavours"),
        (2, mc.HMC(rational={"error": 1e-9}), "rational is unused"),
        (2, mc.HMC(substeps=[2, 2]), "at most 1 number"),
        (2, mc.Winding(force_tolerance=1e-6), "takes no forces"),
    ],
)
def test_keys_that_nothing_uses_are_refused(flavours, kernel, message):
    model = with_fermions((4, 4), flavours=flavours or 2)
    with pytest.raises(mc.InputError, match=message):
        mc.sample(model if flavours else model.replace(fermions=None), kernel)
