"""Check every stored byte against the record."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from certmc.digests import json_digest
from certmc.ensemble.campaign_folder import CampaignFolder, is_campaign
from certmc.ensemble.folder import ANALYSES, SEGMENTS, SUMS, Folder
from certmc.errors import IntegrityError
from certmc.models.posteriors.journal import JOURNAL, Journal


def verify(path: str | Path) -> dict[str, Any]:
    """The report on an intact ensemble or campaign; or `IntegrityError`, naming each bad file."""
    path = Path(path)
    return _verify_campaign(path) if is_campaign(path) else _verify_ensemble(path)


def _verify_campaign(path: Path) -> dict[str, Any]:
    campaign, reports = CampaignFolder(path), []
    problems: list[str] = []
    for point in campaign.read()["points"]:
        with _collecting(problems):
            campaign.store(point)
    for folder in campaign.folders():
        with _collecting(problems):
            reports.append(_verify_ensemble(folder))
    analyses = _analyses(campaign.files)
    problems += _altered(campaign.files, analyses)
    if problems:
        raise IntegrityError("\n".join(dict.fromkeys(problems)))
    return {
        "verified": True,
        "identity": json_digest(sorted(each["identity"] for each in reports)),
        "tip": json_digest(sorted(each["tip"] for each in reports)),
        "files": 1 + len(analyses) + sum(each["files"] for each in reports),
        "points": len(reports),
        "draws": sum(each["draws"] for each in reports),
    }


def _verify_ensemble(path: Path) -> dict[str, Any]:
    folder = Folder.load(path)
    checksums, analyses = folder.checksums(), _analyses(folder)
    problems = _altered(folder, checksums | analyses)
    with _collecting(problems):
        Journal(path / JOURNAL)  # if there is one, each line has a checksum of its own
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


def _analyses(folder: Folder) -> dict[str, str]:
    found = (folder.path / ANALYSES).glob("*.json")
    return {f"{ANALYSES}/{each.name}": each.stem for each in found}


def _altered(folder: Folder, checksums: dict[str, str]) -> list[str]:
    problems: list[str] = []
    for name, expected in checksums.items():
        with _collecting(problems):
            folder.check_file(name, expected)
    return problems


@contextlib.contextmanager
def _collecting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except IntegrityError as problem:
        problems.append(str(problem))
