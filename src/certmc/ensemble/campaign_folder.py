"""A campaign on disk: a sealed list of points, and an ensemble's folder for each."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

from certmc.digests import json_digest
from certmc.ensemble.atomic import PARTIAL
from certmc.ensemble.folder import HEAD, LOCK, Folder
from certmc.ensemble.store import Record
from certmc.errors import InputError, IntegrityError

FORMAT, VERSION = "certmc campaign", 1
INDEX, POINTS, RESULTS, AVERAGES = "campaign.json", "points", "results.csv", "averages.csv"


def is_campaign(path: Path) -> bool:
    return (path / INDEX).exists() or any((path / POINTS).glob(f"*/{HEAD}"))


class CampaignFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = Folder(path)  # for its durable writes and its checks

    @classmethod
    @contextlib.contextmanager
    def writing(cls, path: Path) -> Iterator["CampaignFolder"]:
        """The campaign at `path`, or a new one, held against other writers."""
        import filelock

        if path.is_file():
            raise InputError(f"{path} is a file. Choose a folder for the campaign")
        ours = {LOCK, INDEX + PARTIAL}
        if (
            path.exists()
            and not is_campaign(path)
            and {each.name for each in path.iterdir()} - ours
        ):
            raise InputError(f"{path} holds other files. Choose a new or empty folder for the scan")
        try:
            path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(path / LOCK).acquire(blocking=False)
        except OSError as error:
            busy = isinstance(error, filelock.Timeout)
            cause = "another run is writing there" if busy else error.strerror
            raise InputError(f"cannot write to {path}: {cause}. Use another folder") from None
        with lock:
            yield cls(path)

    def read(self) -> Record:
        try:
            stored = (self.path / INDEX).read_bytes()
        except FileNotFoundError:
            raise IntegrityError(
                f"{self.path / INDEX} is missing. Restore it from a copy"
            ) from None
        try:
            index = {key: value for key, value in json.loads(stored).items() if key != "checksum"}
        except (ValueError, AttributeError):
            index = {}
        if stored != _sealed(index):
            raise IntegrityError(
                f"{self.path / INDEX} does not match its checksum. Restore it from a copy"
            )
        if index["version"] > VERSION:
            raise InputError(f"{self.path} has a later format than this certmc reads. Upgrade it")
        return index

    def write(self, index: Record) -> None:
        self.put(INDEX, _sealed({"format": FORMAT, "version": VERSION} | index))

    def put(self, name: str, content: bytes) -> None:
        self.files.write(name, content)

    def place(self, point: Record) -> Path:
        return Path(self.path, POINTS, point["folder"])

    def folders(self) -> list[Path]:
        """Of every point ever begun here, whether or not the latest run file still lists it."""
        return sorted(head.parent for head in (self.path / POINTS).glob(f"*/{HEAD}"))

    def store(self, point: Record) -> Folder | None:
        """The ensemble of one of the index's points, or None if it is not yet begun."""
        path = self.place(point)
        if not (path / HEAD).exists():
            if point["identity"]:
                raise IntegrityError(
                    f"{path / HEAD} is missing. Restore it from a copy, or remove that point's "
                    "folder and run the scan again"
                )
            return None
        folder = Folder.load(path)
        identity = folder.founding["identity"]
        recorded = point["identity"] in (None, json_digest(identity))
        if identity["request"]["point"] != point["name"] or not recorded:
            raise IntegrityError(
                f"{path} is not the ensemble that {self.path / INDEX} lists. Restore it from a copy"
            )
        return folder


def _sealed(index: Record) -> bytes:
    # Not canonical JSON: the order of the keys is the user's, and a seed may pass 2**53.
    checksum = hashlib.sha256(json.dumps(index).encode()).hexdigest()
    return json.dumps(index | {"checksum": checksum}, indent=1).encode()
