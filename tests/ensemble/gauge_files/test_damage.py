"""However a file is damaged, it is refused by name or it gives the links that were written."""

import functools

import numpy as np
import pytest
from gauge_bytes import field, flipped, ildg, nersc, saved
from hypothesis import given, settings
from hypothesis import strategies as st

import certmc as mc

LINKS = field(2, (1, 1, 1, 2))
KINDS = ["nersc", "ildg", "their nersc", "their ildg"]
TOKENS = [b"0", b"-1", b"9" * 30, b"nan", b"1e999", b"\n", b"=", b"<", b"</", b"\0", b"\xff" * 8]


@functools.cache
def intact(kind):
    if kind in ("nersc", "ildg"):
        return mc.write_gauge("intact", LINKS, kind, 32, overwrite=True).read_bytes()
    return nersc(LINKS, ">f", FLOATING_POINT="IEEE32") if "nersc" in kind else ildg(LINKS, ">f")


def survives(content):
    try:
        found = mc.read_gauge(saved(content))
    except (mc.InputError, mc.IntegrityError) as error:
        assert str(error).startswith("field: ")
        return False
    # Several edits can take away the checksum and change last digits too. That must be said.
    assert found.checksum or "no checksum" in found.cautions[0]
    tolerance = 0 if found.checksum else 1e-2
    np.testing.assert_allclose(found, LINKS.astype(np.complex64), rtol=0, atol=tolerance)
    return True


@pytest.mark.parametrize("kind", ["nersc", "ildg"])
def test_every_truncation_is_refused(kind):
    content = intact(kind)
    assert survives(content)
    for length in range(len("BEGIN_HEADER"), len(content)):
        with pytest.raises(mc.IntegrityError, match="truncated"):
            mc.read_gauge(saved(content[:length]))


def test_a_lost_checksum_record_shows_in_a_file_with_no_scidac_records():
    content = intact("their ildg")
    with pytest.raises(mc.IntegrityError, match="truncated"):
        mc.read_gauge(saved(content[: content.index(b"scidac-checksum") - 16]))


@pytest.mark.parametrize("kind", ["nersc", "ildg"])
def test_a_flipped_bit_is_refused_in_the_links_and_elsewhere_changes_none(kind):
    content, payload = intact(kind), np.asarray(LINKS, ">c8").tobytes()
    start = content.index(payload)
    for byte in range(len(content)):
        damaged = flipped(content, 8 * byte + byte // 4 % 8)
        if start <= byte < start + len(payload):
            with pytest.raises(mc.IntegrityError, match="checksum"):
                mc.read_gauge(saved(damaged))
        elif content[byte] or kind == "nersc":  # the rest is padding
            survives(damaged)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=150)
@given(data=st.data())
def test_any_edits(kind, data):
    content = bytearray(intact(kind))
    for _ in range(data.draw(st.integers(1, 3))):
        new = data.draw(st.sampled_from(TOKENS) | st.binary(max_size=4))
        place = data.draw(st.integers(0, len(content)))
        content[place : place + data.draw(st.sampled_from([len(new), len(new), 0, 8]))] = new
    survives(content)
