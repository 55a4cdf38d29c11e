"""The NERSC archive format: lines of `KEY = value`, then the links."""

import codecs
import os
import re
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from certmc.ensemble.gauge_files.checksums import WordSum
from certmc.ensemble.gauge_files.header import (
    MOST_TEXT,
    Fields,
    Header,
    Labels,
    count,
    real,
    word,
)
from certmc.ensemble.gauge_files.layout import Layout
from certmc.ensemble.gauge_files.unitarity import deviations
from certmc.errors import InputError, IntegrityError
from certmc.spec import unknown

SUFFIXES: tuple[str, ...] = (".nersc",)
COLOUR_COUNTS: tuple[int, ...] = (2, 3)
_END = re.compile(rb"\n[ \t]*END_HEADER[ \t]*\r?\n", re.IGNORECASE)
_DATATYPES = {  # colours, and stored rows
    "4D_SU3_GAUGE": (3, 2),
    "4D_SU3_GAUGE_3X3": (3, 3),
    "4D_SU2_GAUGE": (2, 1),
    "4D_SU2_GAUGE_2X2": (2, 2),
}
_NUMBERS = {  # bits, and the byte orders that codes mean by the name
    f"IEEE{bits}{ending}": (bits, orders)
    for bits in (32, 64)
    for ending, orders in {"BIG": ">", "LITTLE": "<", "": "><"}.items()
}
_SAMPLED_SITES = 64


def recognises(start: bytes) -> bool:
    return start.removeprefix(codecs.BOM_UTF8).lstrip().upper().startswith(b"BEGIN_HEADER")


def read_header(file: BinaryIO, given: tuple[int, ...] | None) -> Header:
    start = file.read(MOST_TEXT)
    end = _END.search(start)
    if end is None:
        raise IntegrityError("its header is truncated or damaged, as no line END_HEADER follows it")
    header = start[: end.start()].decode(errors="replace")
    lines = (line.partition("=") for line in header.split("\n"))
    fields = Fields("header", ((key.strip().upper(), text) for key, _, text in lines))
    datatype = fields.require("DATATYPE", str.upper)
    if datatype not in _DATATYPES:
        raise unknown("DATATYPE", datatype[:40], _DATATYPES)
    numbers = fields.get("FLOATING_POINT", str.upper) or "IEEE32BIG"
    if numbers not in _NUMBERS:
        raise unknown("FLOATING_POINT", numbers[:40], _NUMBERS)
    if fields.get("DIMENSION_5", count):
        raise InputError("it has five dimensions, and a gauge file has four")
    shape = tuple(fields.require(f"DIMENSION_{axis}", count) for axis in range(1, 5))
    precision, orders = _NUMBERS[numbers]
    layout = Layout(shape, *_DATATYPES[datatype], precision, orders[0])
    size = file.seek(0, os.SEEK_END) - end.end()
    if len(orders) > 1 and size == layout.size:
        # The first links suggest the order, and the checksum and the plaquette then judge it.
        choices = [replace(layout, byte_order=order) for order in orders]
        layout = min(choices, key=lambda each: _usual_deviation(file, end.end(), each))
    checksum = fields.get("CHECKSUM", word)
    averages = {key: fields.get(key.upper(), real) for key in ("plaquette", "link_trace")}
    return Header(
        layout, end.end(), size, WordSum, None if checksum is None else (checksum,), averages
    )


def _usual_deviation(file: BinaryIO, offset: int, layout: Layout) -> float:
    file.seek(offset)
    links = layout.decode(layout.read(file, min(layout.sites, _SAMPLED_SITES)))
    return float(np.quantile(deviations(links), 0.5, method="lower"))


def write(file: BinaryIO, links: np.ndarray, layout: Layout, labels: Labels) -> None:
    file.write(_header(layout, labels, 0))
    checksum = WordSum()
    for stored in layout.encode(links):
        checksum.add(stored)
        file.write(stored.data)
    file.seek(0)
    file.write(_header(layout, labels, *checksum.words))


def _header(layout: Layout, labels: Labels, checksum: int) -> bytes:
    """Its length does not depend on the checksum. MILC needs exactly one space after `=`."""
    colours, axes = layout.colours, list(enumerate(layout.shape, start=1))
    fields = {
        "HDR_VERSION": "1.0",
        "DATATYPE": f"4D_SU{colours}_GAUGE_{colours}x{colours}",
        "STORAGE_FORMAT": "1.0",
        **{f"DIMENSION_{axis}": side for axis, side in axes},
        **{f"BOUNDARY_{axis}": "PERIODIC" for axis, _ in axes},
        "CHECKSUM": f"{checksum:08x}",
        "LINK_TRACE": f"{labels.link_trace:.12g}",
        "PLAQUETTE": f"{labels.plaquette:.12g}",
        "ENSEMBLE_ID": labels.ensemble,
        "ENSEMBLE_LABEL": labels.ensemble,
        "SEQUENCE_NUMBER": labels.sequence_number,
        "CREATOR": "certmc",
        "FLOATING_POINT": f"IEEE{layout.precision}BIG",
    }
    lines = "".join(f"{key} = {value}\n" for key, value in fields.items())
    return f"BEGIN_HEADER\n{lines}END_HEADER\n".encode()
