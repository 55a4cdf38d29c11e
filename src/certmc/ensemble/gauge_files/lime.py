"""LIME, the container of ILDG files: typed records, grouped into messages."""

import os
import struct
from dataclasses import dataclass
from typing import BinaryIO

from certmc.errors import InputError, IntegrityError

MAGIC = bytes.fromhex("456789ab")
BEGINS, ENDS = 0x8000, 0x4000  # a message
_HEADER = struct.Struct(">4sHHQ128s")  # magic, version, flags, length, type
_VERSION, _ALIGNMENT, _MOST_RECORDS = 1, 8, 4096


@dataclass(frozen=True)
class Record:
    kind: str
    flags: int
    offset: int  # of its content
    length: int


def records(file: BinaryIO) -> list[Record]:
    """Every record, by its header alone. Together they must fill the file exactly."""
    size, position = file.seek(0, os.SEEK_END), 0
    found: list[Record] = []
    while position < size:
        if len(found) == _MOST_RECORDS:
            raise InputError(f"it has over {_MOST_RECORDS:,} LIME records. Extract one field")
        file.seek(position)
        header = file.read(_HEADER.size)
        if not MAGIC.startswith(header[: len(MAGIC)]):
            raise IntegrityError(f"it has no LIME record at byte {position:,}, where one is due")
        if len(header) < _HEADER.size:
            raise IntegrityError(f"it is truncated, inside the LIME header at byte {position:,}")
        _, version, flags, length, kind = _HEADER.unpack(header)
        if version != _VERSION:
            raise IntegrityError(f"its record at byte {position:,} has LIME version {version}")
        name = kind.partition(b"\0")[0].decode("latin-1").strip()
        found.append(Record(name, flags, position + _HEADER.size, length))
        position += _HEADER.size + length + -length % _ALIGNMENT
        if position > size:
            raise IntegrityError(
                f"it is truncated: its record {name!r:.40} claims {length:,} bytes, which is "
                f"{position - size:,} past the end"
            )
    return found


def header(kind: str, flags: int, length: int) -> bytes:
    return _HEADER.pack(MAGIC, _VERSION, flags, length, kind.encode())


def text_record(kind: str, flags: int, text: str) -> bytes:
    """No NUL ends the text, as strict XML parsers refuse one."""
    content = text.encode()
    return header(kind, flags, len(content)) + content + bytes(-len(content) % _ALIGNMENT)
