import hashlib
from pathlib import Path

import numpy as np
import pytest
from command_line import certmc
from gauge_bytes import bare, field, flipped, nersc, saved

import certmc as mc

SHAPE = (2, 2, 2, 4)
LINKS = field(2, SHAPE)
MODEL = mc.Gauge(mc.hypercubic(SHAPE), group="su2", beta=2.0)


def sample(model=MODEL, **options):
    options = {"chains": 2, "draws": 6, "warmup": 0, "save_every": 2, "seed": 1} | options
    return mc.sample(model, mc.HeatBath(), **options)


def first_states(ensemble):
    return MODEL.configuration(ensemble.store.read(0, "restart.")["state.values"])


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return sample(out=tmp_path_factory.mktemp("stored") / "run")


def test_a_run_starts_from_a_file_which_its_identity_holds():
    content = nersc(LINKS, ">f", 1)
    ensemble = sample(start=saved(content), out="run")
    states = first_states(ensemble)
    np.testing.assert_allclose(states, [LINKS, LINKS], rtol=0, atol=1e-7)
    np.testing.assert_allclose(np.linalg.det(states), 1, rtol=0, atol=1e-14)
    assert ensemble.store.founding["identity"]["warm_start"] == {
        "format": "nersc",
        "checksum": mc.read_gauge("field").checksum,
        "file_sha256": hashlib.sha256(content).hexdigest(),
    }
    assert sample(start="field", out="run").identity == ensemble.identity

    saved(nersc(field(2, SHAPE, seed=2), ">f", 1))
    for draws in (6, 8):
        with pytest.raises(mc.InputError, match="its start, field, has changed"):
            sample(start="field", out="run", draws=draws)
    Path("field").unlink()
    assert sample(start="field", out="run", draws=8).draws == 8


def test_a_bare_record_takes_its_shape_and_group_from_the_model():
    Path("inputs").mkdir()
    saved(bare(LINKS), "inputs/bare")
    Path("inputs/job.toml").write_text(
        f'[lattice]\nkind = "hypercubic"\nshape = {list(SHAPE)}\n'
        '[model]\nkind = "gauge"\ngroup = "su2"\nbeta = 2.0\n[[kernel]]\nkind = "heat_bath"\n'
        '[run]\nstart = "bare"\nchains = 1\nwarmup = 0\ndraws = 2\nseed = 1'
    )
    np.testing.assert_allclose(first_states(mc.run("inputs/job.toml"))[0], LINKS, atol=1e-14)


def test_a_wrong_start_is_named_and_leaves_nothing():
    for content, error, words in [
        (nersc(field(2, (4, 2, 2, 2))), mc.InputError, "shape differs.*4x2x2x2 su2, not 2x2x2x4"),
        (nersc(field(3, SHAPE)), mc.InputError, "group differs.*su3, not 2x2x2x4 su2"),
        (bare(field(3, SHAPE)), mc.InputError, "do not fit 2x2x2x4 su2"),
        (flipped(nersc(LINKS), 9999), mc.IntegrityError, "checksum"),
    ]:
        with pytest.raises(error, match=f"field: .*{words}"):
            sample(start=saved(content), out="run")
        assert not Path("run").exists()
    with pytest.raises(mc.InputError, match="a gauge file or an ensemble's folder, not 'absent'"):
        sample(start="absent")


@pytest.mark.parametrize("format", ["nersc", "ildg"])
def test_an_export_holds_each_chosen_configuration(format, stored):
    words = "export", str(stored.path), "--format", format, "--to", "out"
    files = certmc(*words, "--draws", "3:", "--json")["files"]
    places = [(chain, draw) for chain in (0, 1) for draw in (3, 5)]
    assert files == [f"out/chain{chain}.{draw:06d}.{format}" for chain, draw in places]
    for file, (chain, draw) in zip(files, places, strict=True):
        found = mc.read_gauge(file)
        assert found.format == format
        assert np.array_equal(found, stored.configurations()[chain, draw // 2])
        assert found.plaquette == pytest.approx(stored.history("plaquette")[chain, draw], abs=1e-13)
        assert f"{stored.identity}/chain{chain}".encode() in Path(file).read_bytes()

    assert "already exists" in certmc(*words, code=2)
    assert len(list(Path("out").iterdir())) == 4
    assert "Wrote 6 files" in certmc(*words, "--overwrite", "--precision", "32")
    assert mc.read_gauge(files[0]).precision == 32


def test_a_lone_configuration_can_be_a_file():
    ensemble = sample(chains=1)
    assert mc.export(ensemble, "ildg", "last.lime", slice(-1, None)) == [Path("last.lime")]
    assert np.array_equal(mc.read_gauge("last.lime"), ensemble.last_configurations()[0])
    assert mc.export(ensemble, "ildg", "first", ":2") == [Path("first/chain0.000001.ildg")]


def test_what_cannot_be_exported_is_named(stored):
    spins = mc.load(Path(__file__).parents[1] / "released/1/graph")
    for source, options, words in [
        (stored, {"format": "nerse"}, "Did you mean 'nersc'"),
        (stored, {"draws": "2:3"}, "one every 2, from draw 1 to draw 5"),
        (stored, {"draws": "6:9"}, "holds draws 0:6"),
        (stored, {"draws": "3"}, "cannot read the draws"),
        (stored, {"draws": 3}, "cannot read the draws"),
        (stored, {"precision": 16}, "precision"),
        (stored, {"to": stored.path / "out"}, "inside the ensemble"),
        (sample(save_every=0), {}, "save_every"),
        (spins, {}, "periodic gauge fields"),
        (spins.path.with_name("scan"), {}, "one of its points"),
    ]:
        with pytest.raises(mc.InputError, match=words):
            mc.export(source, **{"format": "nersc", "to": "out"} | options)
    assert not Path("out").exists()
