"""Check every stored byte against the record."""

from pathlib import Path
from typing import Any

from certmc.digests import json_digest
from certmc.ensemble.folder import ANALYSES, SEGMENTS, SUMS, Folder
from certmc.errors import IntegrityError


def verify(path: str | Path) -> dict[str, Any]:
    """The report on an intact ensemble. Otherwise `IntegrityError` names each faulty file."""
    folder = Folder.load(Path(path))
    checksums = folder.checksums()
    analyses = {
        f"{ANALYSES}/{each.name}": each.stem for each in (folder.path / ANALYSES).glob("*.json")
    }
    problems = []
    for name, expected in (checksums | analyses).items():
        try:
            folder.check_file(name, expected)
        except IntegrityError as problem:
            problems.append(str(problem))
    # A live or killed run may have segments past the head, and a list that is ahead or behind.
    for file in sorted((folder.path / SEGMENTS).glob("[!.]*")):
        number = file.name.partition(".")[0]
        pending = number.isdecimal() and int(number) >= len(folder.segments)
        if f"{SEGMENTS}/{file.name}" not in checksums and not pending:
            problems.append(f"{file} is no part of this ensemble. Move it away")
    sums = folder.path / SUMS
    listed, expected_list = sums.read_bytes() if sums.exists() else b"", folder.checksum_list()
    if not (listed.startswith(expected_list) or expected_list.startswith(listed)):
        problems.append(
            f"{sums} disagrees with the records. Run the same run file to write it anew"
        )
    if problems:
        raise IntegrityError("\n".join(problems))
    return {
        "verified": True,
        "identity": json_digest(folder.founding["identity"]),
        "tip": folder.tip,
        "files": len(checksums) + len(analyses),
        "draws": folder.draws,
    }
