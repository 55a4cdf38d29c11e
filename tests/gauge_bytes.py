"""Gauge files built one number at a time, sharing no code with the package."""

import functools
import itertools
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

OTHERS = Path(
    os.environ.get("CERTMC_GAUGE_FILES", Path(__file__).parents[2] / "shared/data/gauge-files")
)
needs_others = pytest.mark.skipif(not OTHERS.is_dir(), reason="no files of other codes are here")
SHAPE = (2, 3, 4, 5)  # all different, so that no two axes can be confused


@functools.cache
def field(colours=3, shape=SHAPE, seed=1):
    """Random links of the group."""
    size = (*shape, len(shape), colours, colours)
    normal = np.random.default_rng(seed).normal(size=(2, *size))
    links = np.linalg.qr(normal[0] + 1j * normal[1]).Q
    if colours > 1:
        links /= np.linalg.det(links)[..., None, None] ** (1 / colours)
    links.flags.writeable = False
    return links


def plaquette(links):
    shape, traces = links.shape[:-3], []
    for site in np.ndindex(shape):
        for mu, nu in itertools.combinations(range(len(shape)), 2):
            steps = (site + np.eye(len(shape), dtype=int)) % shape
            there = links[site][mu] @ links[tuple(steps[mu])][nu]
            back = links[site][nu] @ links[tuple(steps[nu])][mu]
            traces.append(np.trace(there @ back.conj().T).real / links.shape[-1])
    return np.mean(traces)


def link_trace(links):
    return np.trace(links, axis1=-2, axis2=-1).real.mean() / links.shape[-1]


def sites(links, code=">d", rows=None):
    """Each site's bytes, with x fastest. `code` is that of `struct`."""
    return [
        b"".join(
            struct.pack(code, part)
            for entry in links[backwards[::-1]][:, :rows].ravel().tolist()
            for part in (entry.real, entry.imag)
        )
        for backwards in np.ndindex(links.shape[:-3][::-1])
    ]


def nersc(links, code=">d", rows=None, **changes):
    """A key that is changed to None is left out."""
    colours, payload = links.shape[-1], b"".join(sites(links, code, rows))
    total = sum(word for (word,) in struct.iter_unpack(f"{code[0]}I", payload))
    keys = {
        "DATATYPE": f"4D_SU{colours}_GAUGE" + ("" if rows else f"_{colours}x{colours}"),
        **{f"DIMENSION_{axis + 1}": links.shape[axis] for axis in range(4)},
        "CHECKSUM": f"{total % 2**32:x}",
        "PLAQUETTE": f"{plaquette(links):.10f}",
        "LINK_TRACE": f"{link_trace(links):.10f}",
        "FLOATING_POINT": f"IEEE{8 * struct.calcsize(code)}{'BIG' if '>' in code else 'LITTLE'}",
    } | changes
    lines = "".join(f"{key} = {value}\n" for key, value in keys.items() if value is not None)
    return f"BEGIN_HEADER\n{lines}END_HEADER\n".encode() + payload


def lime(records):
    """One message of the records, a dictionary of type and content."""
    pieces = []
    for number, (kind, content) in enumerate(records.items()):
        content = content.encode() if isinstance(content, str) else content
        flags = (number == 0) << 15 | (number == len(records) - 1) << 14
        pieces += [struct.pack(">IHHQ128s", 0x456789AB, 1, flags, len(content), kind.encode())]
        pieces += [content, bytes(-len(content) % 8)]
    return b"".join(pieces)


def unpack_lime(content):
    """Each record's type, with its flags and its content."""
    records = {}
    while content:
        magic, version, flags, length, kind = struct.unpack(">IHHQ128s", content[:144])
        assert (magic, version) == (0x456789AB, 1)
        records[kind.rstrip(b"\0").decode()] = flags, content[144 : 144 + length]
        content = content[144 + (length + 7) // 8 * 8 :]
    return records


def scidac_sums(stored):
    sums = [0, 0]
    for (rank, site), (index, period) in itertools.product(enumerate(stored), enumerate((29, 31))):
        digits = f"{zlib.crc32(site):032b}"
        sums[index] ^= int(digits[rank % period :] + digits[: rank % period], 2)
    return sums


def ildg_records(links, code=">d", rows=None, **changes):
    stored, colours = sites(links, code, rows), links.shape[-1]
    elements = {
        "field": f"su{colours}gauge" if colours > 1 else "u1gauge",
        "rows": rows,
        "precision": 8 * struct.calcsize(code),
        **dict(zip(("lx", "ly", "lz", "lt"), links.shape, strict=False)),
    } | changes
    inner = "".join(f"<{key}>{each}</{key}>" for key, each in elements.items() if each is not None)
    sums = "<suma>{:x}</suma><sumb>{:x}</sumb>".format(*scidac_sums(stored))
    return {
        "ildg-format": f"<ildgFormat>{inner}</ildgFormat>\0",
        "ildg-binary-data": b"".join(stored),
        "scidac-checksum": f"<scidacChecksum>{sums}</scidacChecksum>\0",
    }


def ildg(links, code=">d", rows=None, **changes):
    return lime(ildg_records(links, code, rows, **changes))


def bare(links, code=">d"):
    return lime({"ildg-binary-data": b"".join(sites(links, code))})


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def saved(content, name="field"):
    Path(name).write_bytes(content)
    return name
