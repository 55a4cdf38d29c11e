import gzip
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from command_line import certmc
from gauge_bytes import (
    SHAPE,
    bare,
    field,
    flipped,
    ildg,
    ildg_records,
    lime,
    link_trace,
    nersc,
    plaquette,
    saved,
)

import certmc as mc

SMALL = field(3, (2, 1, 2, 3))


def refused(content, words, error=mc.IntegrityError, **given):
    with pytest.raises(error, match=f"^damaged.cfg: .*{words}"):
        mc.read_gauge(saved(content, "damaged.cfg"), **given)


@pytest.mark.parametrize(
    ("build", "colours", "code", "rows"),
    [
        (nersc, 3, ">d", None),
        (nersc, 3, "<d", 2),
        (nersc, 3, ">f", 2),
        (nersc, 3, "<f", None),
        (nersc, 2, ">d", None),
        (nersc, 2, ">f", 1),
        (ildg, 3, ">d", None),
        (ildg, 3, ">f", 2),
        (ildg, 2, ">f", None),
        (ildg, 1, ">d", None),
    ],
)
def test_each_layout_gives_its_links(build, colours, code, rows):
    links, tolerance = field(colours), 3e-7 if "f" in code else 1e-14
    found = mc.read_gauge(saved(build(links, code, rows)))
    assert found.links.dtype == np.complex128
    np.testing.assert_allclose(found, links, rtol=0, atol=tolerance)
    assert found.plaquette == pytest.approx(plaquette(links), abs=tolerance)
    assert found.link_trace == pytest.approx(link_trace(links), abs=tolerance)
    assert (found.format, found.shape, found.cautions) == (build.__name__, SHAPE, ())
    assert "checksum" in found.verified


@pytest.mark.parametrize("build", [nersc, ildg])
def test_checksums_run_on_from_block_to_block(build):
    links = field(2, (7, 5, 6, 5))
    content = build(links)
    found = mc.read_gauge(saved(content))
    assert np.array_equal(found, links)
    assert found.plaquette == pytest.approx(plaquette(links), abs=1e-14)
    refused(flipped(content, 8 * (len(content) - 400)), "checksum")


@pytest.mark.parametrize("code", [">f", "<f", ">d", "<d"])
@pytest.mark.parametrize("links", [SMALL, 0 * SMALL + np.eye(3)], ids=["hot", "cold"])
def test_a_bare_ieee_name_is_read_in_either_byte_order(links, code):
    content = nersc(links, code, FLOATING_POINT="IEEE32" if "f" in code else "IEEE64")
    found = mc.read_gauge(saved(content))
    assert found.byte_order == ("big" if ">" in code else "little")
    np.testing.assert_allclose(found, links, atol=1e-7)
    refused(flipped(content, 8 * content.index(b"END_HEADER") + 100), "checksum")


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", "\n\n", 3),
        lambda text: text.replace(" = ", "="),
        lambda text: text.replace(" = ", "\t=   ").replace("\n", "  \n"),
        lambda text: text.replace("\n", "\n  ", 5),
        lambda text: text.replace(" = ", "\u00a0=\u00a0"),
        lambda text: text.lower(),
        lambda text: text.replace("CHECKSUM = ", "CHECKSUM = 0x"),
        lambda text: text.replace("\n", "\nCREATOR = Jürgen\n# a note\nEMPTY =\nX = 1\nX = 2\n", 1),
        lambda text: text.replace("\n", "\nDIMENSION_1 = 02\nNOTE = up to END_HEADER\n", 1),
    ],
)
def test_a_retyped_header_reads_the_same(retype):
    text, end, payload = nersc(SMALL).partition(b"END_HEADER\n")
    found = mc.read_gauge(saved(retype((text + end).decode()).encode() + payload))
    assert np.array_equal(found, SMALL)
    assert found.verified == ("size", "checksum", "unitarity", "plaquette", "link_trace")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"PLAQUETTE": plaquette(SMALL) + 2e-6}, "plaquette is"),
        ({"LINK_TRACE": link_trace(SMALL) - 2e-6}, "link trace is"),
        ({"PLAQUETTE": "nan"}, "PLAQUETTE as 'nan'"),
        ({"PLAQUETTE": "0,5"}, "PLAQUETTE as '0,5'"),
        ({"CHECKSUM": "0"}, "NERSC checksum"),
        ({"CHECKSUM": "xyz"}, "CHECKSUM as 'xyz'"),
        ({"DIMENSION_1": 3, "DIMENSION_4": 2}, "plaquette is"),
        ({"DIMENSION_2": None}, "no DIMENSION_2"),
        ({"DIMENSION_2": -1, "DIMENSION_3": -2}, "DIMENSION_2 as '-1'"),
        ({"DIMENSION_2": "9" * 5000}, "DIMENSION_2 as '999"),
        ({"dimension_2": 2}, "DIMENSION_2 twice"),
        ({"DIMENSION_4": 2}, "too long"),
        ({"FLOATING_POINT": "IEEE64LITTLE"}, "checksum"),
    ],
)
def test_a_wrong_header_is_named(changes, words):
    refused(nersc(SMALL, **changes), words)


def test_what_is_no_supported_gauge_file_is_named():
    for content, words in [
        (b"", "is empty"),
        (b"[lattice]\n", "neither a NERSC"),
        (gzip.compress(nersc(SMALL)), "compressed"),
        (nersc(SMALL, DATATYPE="RANLUX48"), "DATATYPE 'RANLUX48'"),
        (nersc(SMALL, FLOATING_POINT="TIDSP32"), "FLOATING_POINT 'TIDSP32'"),
        (nersc(SMALL, DIMENSION_5=8), "five dimensions"),
        (ildg(SMALL, field="sp4gauge"), "field 'sp4gauge'"),
        (ildg(SMALL) * 2, "holds 2 fields"),
        (lime({"note": ""}) * 5000, "over 4,096 LIME records"),
    ]:
        refused(content, words, mc.InputError)
    for path, words in [("absent", "no such file"), (".", "not a file")]:
        with pytest.raises(mc.InputError, match=words):
            mc.read_gauge(path)


def test_ildg_records_are_checked_against_the_links_and_each_other():
    info = "<usqcdInfo><plaq>{}</plaq><linktr></linktr><info><plaq>3</plaq></info></usqcdInfo>"
    records = ildg_records(SMALL)
    right = lime({"scidac-record-xml": info.format(plaquette(SMALL))} | records)
    assert mc.read_gauge(saved(right)).verified[-1] == "plaquette"
    refused(lime({"scidac-record-xml": info.format(0.5)} | records), "header says 0.5")
    refused(lime({"scidac-private-file-xml": "<dims>3 1 2 2</dims>"} | records), "two lattices")
    refused(lime(records | {"scidac-checksum": "<suma>1</suma>"}), "no sumb")
    refused(ildg(SMALL, lz=None), "no lz")
    refused(ildg(SMALL, precision=16), "precision as '16'")
    refused(ildg(SMALL) + b"\n", "no LIME record at byte")


def test_a_scidac_file_needs_no_ildg_record():
    records = ildg_records(SMALL, ">f")
    content = lime(
        {
            "scidac-private-file-xml": "<dims>2 1 2 3 </dims>",
            "scidac-private-record-xml": "<precision>F</precision><colors>3</colors>",
            "scidac-binary-data": records["ildg-binary-data"],
            "scidac-checksum": records["scidac-checksum"],
        }
    )
    np.testing.assert_allclose(mc.read_gauge(saved(content)), SMALL, atol=1e-7)


@pytest.mark.parametrize("spoil", [1.001, np.exp(0.001j), np.nan, np.inf, 1e200])
@pytest.mark.parametrize("row", [0, 2])
def test_a_link_outside_the_group_is_named_though_the_checksum_holds(spoil, row):
    links = SMALL.copy()
    links[1, 0, 1, 2, 3, row] *= spoil
    refused(ildg(links), re.escape("site (1, 0, 1, 2) in direction 3") + ".*unitarity")


def test_without_a_checksum_the_links_are_held_to_the_precision_that_they_have(caplog):
    links = SMALL.copy()
    links[1, 0, 0, 0, 0, 0, 0] += 1e-11
    refused(nersc(links, CHECKSUM=None), re.escape("site (1, 0, 0, 0) in direction 0"))
    widened = SMALL.astype(np.complex64).astype(complex)
    found = mc.read_gauge(saved(nersc(widened, CHECKSUM=None)))
    assert found.checksum is None
    assert "checksum" not in found.verified
    assert "no checksum" in found.cautions[0]
    assert "no checksum" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        nersc(SMALL, DIMENSION_1=100_000, DIMENSION_4=2**63),
        nersc(SMALL, DIMENSION_1=1 << 20, FLOATING_POINT="IEEE64"),
        ildg(SMALL, lx=1 << 20),
        ildg(SMALL)[:8] + b"\xff" * 8 + ildg(SMALL)[16:],
    ],
    ids=["nersc", "nersc of either byte order", "ildg", "lime"],
)
def test_a_huge_claim_is_refused_before_allocating(content):
    tracemalloc.start()
    try:
        refused(content, "claims")
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()


def test_a_file_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr("os.sysconf", lambda name: 64)
    refused(nersc(SMALL), "GiB of memory", mc.InputError)


@pytest.mark.parametrize(("colours", "shape"), [(3, SHAPE), (2, (4, 2, 3)), (1, (6, 4))])
@pytest.mark.parametrize("code", [">f", ">d"])
def test_a_bare_record_takes_its_shape_from_the_caller(colours, shape, code):
    links = field(colours, shape)
    found = mc.read_gauge(saved(bare(links, code)), shape, ["U(1)", "su2", "SU3"][colours - 1])
    np.testing.assert_allclose(found, links, atol=1e-7)
    assert found.plaquette == pytest.approx(plaquette(links), abs=1e-7)
    assert "wrong order" in found.cautions[1]


def test_a_wrong_shape_or_group_is_named():
    for content, given, words in [
        (bare(SMALL), {}, "--shape 4,4,4,4"),
        (bare(SMALL), {"shape": (2, 2, 2, 2)}, "do not fit 2x2x2x2"),
        (bare(SMALL), {"shape": (2, 1, 2, 3), "group": "su2"}, "do not fit 2x1x2x3 su2"),
        (bare(SMALL), {"shape": (2, 2, 2, 3)}, "read as 2x2x2x3 su3 at 32 bits"),
        (ildg(SMALL), {"shape": (3, 1, 2, 2)}, "shape differs.*2x1x2x3 su3, not 3x1x2x2"),
        (nersc(SMALL), {"group": "su2"}, "group differs.*su3, not 2x1x2x3 su2"),
    ]:
        refused(content, words, mc.InputError, **given)
    for given in [{"shape": "4,four"}, {"shape": 4}, {"shape": (4, 0)}, {"group": "su4"}]:
        with pytest.raises(mc.InputError, match=next(iter(given))):
            mc.read_gauge("damaged.cfg", **given)


def test_inspect():
    name = saved(bare(field(2)))
    assert "--shape" in certmc("inspect", name, code=2)
    for shape in ["2,3,4,5", "2x3x4x5", "[2, 3, 4, 5]"]:
        found = certmc("inspect", name, "--shape", shape, "--group", "su2", "--json")
        assert (found["shape"], found["checksum"]) == ([2, 3, 4, 5], None)
        assert found["plaquette"] == pytest.approx(plaquette(field(2)), abs=1e-14)
    assert "no checksum" in certmc("inspect", name, "--shape", "2,3,4,5")
    assert f"{plaquette(SMALL):.12f}" in certmc("inspect", saved(nersc(SMALL)))
    Path(name).write_bytes(nersc(SMALL)[:-1])
    assert "field: it is truncated" in certmc("inspect", name, "--json", code=3)["error"]
