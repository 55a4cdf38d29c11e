import errno
import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from gauge_bytes import SHAPE, field, nersc, plaquette, scidac_sums, sites, unpack_lime

import certmc as mc

CODES = {32: ">f", 64: ">d"}


def names():
    return sorted(each.name for each in Path().iterdir())


@pytest.mark.parametrize("precision", CODES)
@pytest.mark.parametrize("colours", [2, 3])
def test_a_nersc_file_is_as_other_codes_need_it(colours, precision):
    links = field(colours)
    written = mc.write_gauge("a.nersc", links, precision=precision, sequence_number=7).read_bytes()
    ours, theirs = (
        each.split(b"END_HEADER\n") for each in (written, nersc(links, CODES[precision]))
    )
    assert ours[1] == theirs[1]
    keys, wanted = (
        dict(line.split(" = ") for line in each[0].decode().splitlines()[1:])
        for each in (ours, theirs)
    )
    assert all(value and value == value.strip() for value in keys.values())
    assert keys["SEQUENCE_NUMBER"] == "7"
    assert int(keys["CHECKSUM"], 16) == int(wanted.pop("CHECKSUM"), 16)
    for key in ("PLAQUETTE", "LINK_TRACE"):
        assert float(keys[key]) == pytest.approx(float(wanted.pop(key)), abs=1e-10)
    assert wanted.items() <= keys.items()


@pytest.mark.parametrize("precision", CODES)
@pytest.mark.parametrize("colours", [1, 2, 3])
def test_an_ildg_file_is_as_other_codes_need_it(colours, precision):
    links = field(colours)
    records = unpack_lime(mc.write_gauge("a", links, "ILDG", precision).read_bytes())
    stored = sites(links, CODES[precision])

    def values(kind, *tags):
        root = ElementTree.fromstring(records[kind][1])
        return [root.findtext(f"{{*}}{tag}") for tag in tags]

    assert records["ildg-binary-data"][1] == b"".join(stored)
    assert [flags >> 14 for flags, _ in records.values()] == [2, 1, 2, 0, 0, 0, 0, 1]
    assert list(records)[4:] == [
        "ildg-format",
        "ildg-data-lfn",
        "ildg-binary-data",
        "scidac-checksum",
    ]
    sums = values("scidac-checksum", "suma", "sumb")
    assert [int(each, 16) for each in sums] == scidac_sums(stored)
    described = values("ildg-format", "precision", "lx", "ly", "lz", "lt")
    assert tuple(map(int, described)) == (precision, *SHAPE)
    assert values("scidac-private-record-xml", "typesize") == [str(len(stored[0]) // 4)]
    assert float(*values("scidac-record-xml", "plaq")) == pytest.approx(plaquette(links))


@pytest.mark.parametrize("name", ["a.nersc", "new/folder/a.lime"])
def test_a_round_trip_keeps_every_bit(name):
    links = np.asfortranarray(field(3, (7, 5, 6, 5)))
    first = mc.write_gauge(name, links).read_bytes()
    found = mc.read_gauge(name)
    assert np.array_equal(found.links, links)
    assert found.verified == ("size", "checksum", "unitarity", "plaquette", "link_trace")
    mc.write_gauge(name, found, precision="single", overwrite=True)
    assert np.array_equal(mc.read_gauge(name), links.astype(np.complex64))
    assert len(Path(name).read_bytes()) < 0.51 * len(first)


@pytest.mark.parametrize(
    ("path", "links", "options", "words"),
    [
        ("a.ildg", 1.001 * field(), {}, "unitarity"),
        ("a.ildg", 1j * field(), {}, "from su3"),
        ("a.ildg", field(1, (4, 4)), {}, "four dimensions"),
        ("a.ildg", np.moveaxis(field(), 4, 0), {}, "four dimensions"),
        ("a.ildg", "links", {}, "array of numbers"),
        ("a.nersc", field(1), {}, "cannot hold u1"),
        ("a.cfg", field(), {}, "tells no format"),
        ("a", field(), {"format": "nersk"}, "Did you mean 'nersc'"),
        ("a.ildg", field(), {"precision": 16}, "precision"),
        ("a.nersc", field(), {"ensemble": "a\nb"}, "ensemble"),
        ("a.nersc", field(), {"sequence_number": 1.5}, "sequence_number"),
        (".", field(), {"format": "ildg", "overwrite": True}, "not a file"),
    ],
)
def test_what_cannot_be_written_is_named_and_leaves_nothing(path, links, options, words):
    with pytest.raises(mc.InputError, match=words):
        mc.write_gauge(path, links, **options)
    assert not names()


def test_nothing_is_overwritten_even_if_it_appears_meanwhile(monkeypatch):
    path = Path("a.ildg")
    monkeypatch.setattr(os, "fsync", lambda descriptor: path.write_text("theirs"))
    with pytest.raises(mc.CertmcError, match="File exists"):
        mc.write_gauge(path, field())
    with pytest.raises(mc.InputError, match="already exists"):
        mc.write_gauge(path, field())
    with pytest.raises(mc.InputError, match="Not a directory"):
        mc.write_gauge(path / "b.ildg", field())
    assert (names(), path.read_text()) == (["a.ildg"], "theirs")


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space"), mc.CertmcError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_keeps_the_old_file(failure, raised, monkeypatch):
    old = mc.write_gauge("a.nersc", field(2)).read_bytes()

    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        mc.write_gauge("a.nersc", field(3), overwrite=True)
    assert (names(), Path("a.nersc").read_bytes()) == (["a.nersc"], old)
