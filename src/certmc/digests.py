"""SHA-256, of files and of canonical JSON."""

import hashlib
from pathlib import Path
from typing import Any

import rfc8785


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def canonical(document: Any) -> bytes:
    """RFC 8785 JSON. Integers past 2**53 must already be strings."""
    return rfc8785.dumps(document)


def json_digest(document: Any) -> str:
    return hashlib.sha256(canonical(document)).hexdigest()
