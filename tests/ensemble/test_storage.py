import errno
import hashlib
import json
import os
import shutil
import tracemalloc

import numpy as np
import pytest

import certmc as mc
from certmc.ensemble import folder

MODEL = mc.Ising(mc.honeycomb((6, 5)), temperature=1.6, field=0.01)
OPTIONS = {"seed": 1, "chains": 2, "warmup": 20, "save_every": 7}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("original") / "run"
    for draws in (100, 250):
        mc.sample(MODEL, draws=draws, out=path, **OPTIONS)
    return path


@pytest.fixture
def stored(original, tmp_path):
    return shutil.copytree(original, tmp_path / "moved")


def test_a_moved_folder_is_the_ensemble_that_memory_holds(stored):
    loaded, direct = mc.load(stored), mc.sample(MODEL, draws=250, **OPTIONS)
    assert (loaded.identity, loaded.content) == (direct.identity, direct.content)
    assert loaded.summary()["kernels"] == direct.summary()["kernels"]
    assert (np.array(list(loaded.configurations())) == direct.configurations()[:]).all()
    assert loaded.model.record() == MODEL.record()
    assert mc.verify(stored)["draws"] == 250


def test_configurations_are_those_that_were_measured(stored):
    ensemble = mc.load(stored)
    configurations = ensemble.configurations()
    assert len(configurations) == 2 * 35
    assert configurations[1, -1].shape == (6, 5, 2)
    assert (configurations[1, 3] == configurations[38]).all()
    energies = ensemble.measure(lambda spins: mc.energy(MODEL, spins) / 60)
    assert np.asarray(energies) == pytest.approx(
        ensemble.history("energy_per_site")[:, configurations.draws]
    )


def test_a_flipped_bit_in_any_file_is_named(stored):
    rng = np.random.default_rng(1)
    files = [each for each in stored.rglob("*") if each.is_file() and each.stat().st_size]
    assert len(files) == 9
    for file in files:
        intact = file.read_bytes()
        for bit in rng.integers(8 * len(intact), size=25):
            damaged = bytearray(intact)
            damaged[bit // 8] ^= 1 << bit % 8
            file.write_bytes(damaged)
            with pytest.raises(mc.IntegrityError, match=file.name):
                mc.verify(stored)
        file.write_bytes(intact)
    assert mc.verify(stored)["verified"]


def test_damage_is_refused_on_reading_too(stored):
    segment = stored / "segments" / "000001.h5"
    segment.write_bytes(segment.read_bytes()[:-1] + b"\x55")
    with pytest.raises(mc.IntegrityError, match=r"000001\.h5"):
        mc.load(stored).estimate("m")


@pytest.mark.parametrize(
    "name", ["head.json", "identity.json", "segments/000001.h5", "segments/000002.json"]
)
def test_a_missing_file_is_named_and_nothing_is_overwritten(stored, name):
    (stored / name).unlink()
    with pytest.raises(mc.IntegrityError, match=f"{name} is missing"):
        mc.verify(stored)
    with pytest.raises(mc.IntegrityError, match=f"{name} is missing"):
        mc.sample(MODEL, draws=250, out=stored, **OPTIONS).summary()


def test_a_foreign_file_is_named(stored):
    (stored / "segments" / "extra.h5").touch()
    with pytest.raises(mc.IntegrityError, match=r"extra\.h5 is no part"):
        mc.verify(stored)


def test_the_checksum_list_needs_no_certmc(stored):
    lines = [line.split("  ") for line in (stored / "SHA256SUMS").read_text().splitlines()]
    assert len(lines) == 7
    for digest, name in lines:
        assert hashlib.sha256((stored / name).read_bytes()).hexdigest() == digest


def test_the_record_says_how_the_ensemble_was_made(stored):
    founding = json.loads((stored / "identity.json").read_text())
    identity, segment = (
        founding["identity"],
        json.loads((stored / "segments/000002.json").read_text()),
    )
    assert identity["request"]["target"]["lattice"] == {
        "kind": "honeycomb",
        "shape": [6, 5],
        "periodic": [True] * 2,
    }
    assert identity["schedule"]["kernels"][0]["scale"] == 0.99
    assert identity["generator"]["name"] == "Philox4x32-10"
    assert founding["warmup"]["draws"] == 20
    assert segment["draws"] == [100, 250]
    assert segment["environment"]["code"] == identity["code"]
    assert segment["environment"]["libraries"]["numpy"] == np.__version__


def test_a_newer_format_asks_for_an_upgrade(stored, monkeypatch):
    monkeypatch.setattr(folder, "VERSION", 0)
    with pytest.raises(mc.InputError, match="Upgrade certmc"):
        mc.load(stored)


def test_other_files_are_never_overwritten(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(mc.InputError, match="holds other files"):
        mc.sample(MODEL, out=tmp_path)
    with pytest.raises(mc.InputError, match="not an ensemble"):
        mc.load(tmp_path)


def test_a_second_writer_is_refused(stored):
    with folder.Folder.writing(stored), pytest.raises(mc.InputError, match="another run"):
        mc.sample(MODEL, draws=300, out=stored, **OPTIONS)


@pytest.mark.parametrize("failing", range(16))
def test_a_full_disk_at_any_write_loses_nothing_committed(original, tmp_path, monkeypatch, failing):
    sync, calls = os.fsync, iter(range(100))

    def full(descriptor):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(mc.CertmcError, match="No space left"):
        mc.sample(MODEL, draws=100, out=tmp_path / "run", **OPTIONS)
    assert (
        mc.sample(MODEL, draws=250, out=tmp_path / "run", **OPTIONS).content
        == mc.load(original).content
    )
    assert mc.verify(tmp_path / "run")["verified"]


def test_memory_does_not_grow_with_the_configurations_stored(tmp_path, monkeypatch):
    monkeypatch.setattr("certmc.runner.production._SEGMENT_BYTES", 1 << 19)
    monkeypatch.setattr("certmc.runner.chains._CHUNK_BYTES", 1 << 20)
    model, peaks = mc.Ising(mc.square((128, 128)), beta=0.3), []
    for draws in (10, 1000, 8000):
        tracemalloc.start()
        options = {"chains": 1, "warmup": 0, "save_every": 1, "out": tmp_path / str(draws)}
        mc.sample(model, mc.Metropolis(), draws=draws, seed=1, **options).measure(np.max)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 0.15 * 7000 * model.site_count / 8
