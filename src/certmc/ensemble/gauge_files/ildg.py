"""The ILDG format: links in a LIME record, among records of XML that describe them."""

import re
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from certmc.ensemble.gauge_files import lime
from certmc.ensemble.gauge_files.checksums import RotatedCrcs
from certmc.ensemble.gauge_files.header import (
    MOST_TEXT,
    Fields,
    Header,
    Labels,
    count,
    real,
    word,
)
from certmc.ensemble.gauge_files.layout import COLOURS, GROUPS, Layout
from certmc.errors import InputError, IntegrityError
from certmc.spec import unknown

SUFFIXES: tuple[str, ...] = (".ildg", ".lime")
COLOUR_COUNTS = tuple(GROUPS)
_DATA, _FORMAT, _CHECKSUM = "ildg-binary-data", "ildg-format", "scidac-checksum"
_FILE, _RECORD, _INFO = "scidac-private-file-xml", "scidac-private-record-xml", "scidac-record-xml"
_FIELDS = {f"{group}gauge": colours for group, colours in COLOURS.items()}
_SIDES = ("lx", "ly", "lz", "lt")
_LETTERS = {32: "F", 64: "D"}
# Files in circulation hold XML that is not well formed, so only its innermost elements are read.
_ELEMENT = re.compile(r"<(?:\w+:)?(\w+)\s*>([^<]*)</")


def recognises(start: bytes) -> bool:
    return start.startswith(lime.MAGIC)


def read_header(file: BinaryIO, given: tuple[int, ...] | None) -> Header:
    records = lime.records(file)
    data = _data_record(records)
    ildg, lattice, record, info, sums = (
        _fields(file, records, kind) for kind in (_FORMAT, _FILE, _RECORD, _INFO, _CHECKSUM)
    )
    kinds, checksum = {each.kind for each in records}, None
    if _CHECKSUM in kinds:
        checksum = sums.require("suma", word), sums.require("sumb", word)
    elif _RECORD in kinds or not any(
        each.flags & lime.ENDS for each in records[records.index(data) :]
    ):
        raise IntegrityError(f"it is truncated or damaged: the {_CHECKSUM} record is missing")
    stated = _stated_shape(ildg, lattice)
    if not (shape := stated or given):
        raise InputError(
            f"it has no {_FORMAT} record to say what it holds. Give its shape and group, as in "
            "--shape 4,4,4,4 --group su2"
        )
    layout = _layout(ildg, record, shape, data.length)
    averages = {"plaquette": info.get("plaq", real), "link_trace": info.get("linktr", real)}
    return Header(layout, data.offset, data.length, RotatedCrcs, checksum, averages, not stated)


def _data_record(records: list[lime.Record]) -> lime.Record:
    found = [each for each in records if each.kind in (_DATA, "scidac-binary-data")]
    if not found:
        raise IntegrityError(f"it is truncated, or holds no gauge field: it has no {_DATA} record")
    if len(found) > 1:
        raise InputError(f"it holds {len(found):,} fields. Extract one into a file of its own")
    return found[0]


def _fields(file: BinaryIO, records: list[lime.Record], kind: str) -> Fields:
    text = ""
    for record in records:
        if record.kind == kind:
            file.seek(record.offset)
            text += file.read(min(record.length, MOST_TEXT - len(text))).decode("latin-1")
    if kind == _INFO:  # free for any use, and only USQCD's has a known meaning
        text = text.partition("<usqcdInfo")[2].partition("<info>")[0]
    return Fields(f"{kind} record", _ELEMENT.findall(text))


def _stated_shape(ildg: Fields, lattice: Fields) -> tuple[int, ...] | None:
    shape = lattice.get("dims", _sides)
    if not any(ildg.get(side, count) for side in _SIDES):
        return shape
    sides = tuple(ildg.require(side, count) for side in _SIDES)
    if shape not in (None, sides):
        raise IntegrityError(f"its records claim two lattices, {sides} and {shape}")
    return sides


def _layout(ildg: Fields, record: Fields, shape: tuple[int, ...], size: int) -> Layout:
    """Whole matrices differ in size for each group and precision, so those need not be stated."""
    field = ildg.get("field", str.lower)
    if field and field not in _FIELDS:
        raise unknown("field", field[:40], _FIELDS)
    colours = _FIELDS[field] if field else record.get("colors", count)
    if colours and colours not in GROUPS:
        raise InputError(f"it has {colours} colours. Choose a field of {', '.join(COLOURS)}")
    precision = ildg.get("precision", _bits) or record.get("precision", _bits)
    rows = ildg.get("rows", count)
    if rows and colours not in (rows, rows + 1):
        raise IntegrityError(f"its {_FORMAT} record gives rows as {rows}")
    choices = [
        Layout(shape, each, rows or each, bits)
        for each in ([colours] if colours else GROUPS)
        for bits in ([precision] if precision else _LETTERS)
    ]
    return next((each for each in choices if each.size == size), choices[-1])


def _sides(text: str) -> tuple[int, ...]:
    if not 2 <= len(text.split()) <= len(_SIDES):
        raise ValueError
    return tuple(map(count, text.split()))


def _bits(text: str) -> int:
    return {name: bits for bits, letter in _LETTERS.items() for name in (str(bits), letter)}[text]


def write(file: BinaryIO, links: np.ndarray, layout: Layout, labels: Labels) -> None:
    """The records that QIO writes, in its order. Grid needs the name and the checksum."""
    letter, name = _LETTERS[layout.precision], f"{labels.ensemble}.{labels.sequence_number}"
    dims = " ".join(map(str, layout.shape))
    lattice = {"version": "1.1", "spacetime": len(layout.shape), "dims": dims, "volfmt": 0}
    record = {
        "version": "1.1",
        "date": "unknown",  # so that the same links always give the same file
        "recordtype": 0,
        "datatype": f"QDP_{letter}{layout.colours}_ColorMatrix",
        "precision": letter,
        "colors": layout.colours,
        "spins": 1,
        "typesize": layout.link_bytes,
        "datacount": len(layout.shape),
    }
    info = {
        "version": "1.0",
        "plaq": f"{labels.plaquette:.12g}",
        "linktr": f"{labels.link_trace:.12g}",
        "info": name,
    }
    ildg = {
        "version": "1.0",
        "field": f"{GROUPS[layout.colours]}gauge",
        "precision": layout.precision,
        **dict(zip(_SIDES, layout.shape, strict=True)),
    }
    for kind, flags, text in [
        (_FILE, lime.BEGINS, _xml("scidacFile", lattice)),
        ("scidac-file-xml", lime.ENDS, _xml("gauge", {"creator": "certmc"})),
        (_RECORD, lime.BEGINS, _xml("scidacRecord", record)),
        (_INFO, 0, _xml("usqcdInfo", info)),
        (_FORMAT, 0, _xml("ildgFormat", ildg, ' xmlns="http://www.lqcd.org/ildg"')),
        ("ildg-data-lfn", 0, f"lfn://{name}"),
    ]:
        file.write(lime.text_record(kind, flags, text))
    file.write(lime.header(_DATA, 0, layout.size))  # complex numbers leave nothing to pad
    checksum = RotatedCrcs()
    for stored in layout.encode(links):
        checksum.add(stored)
        file.write(stored.data)
    first_sum, second_sum = checksum.words
    sums = {"version": "1.0", "suma": f"{first_sum:x}", "sumb": f"{second_sum:x}"}
    file.write(lime.text_record(_CHECKSUM, lime.ENDS, _xml("scidacChecksum", sums)))


def _xml(root: str, elements: Mapping[str, object], attributes: str = "") -> str:
    inner = "".join(f"<{name}>{value}</{name}>" for name, value in elements.items())
    return f'<?xml version="1.0" encoding="UTF-8"?><{root}{attributes}>{inner}</{root}>'
