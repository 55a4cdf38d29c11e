"""An ensemble on disk. docs/ensembles.md gives the format."""

import contextlib
import hashlib
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py

from certmc.digests import canonical, file_digest, json_digest
from certmc.ensemble.atomic import PARTIAL, atomic_file
from certmc.ensemble.store import Arrays, Record, Store
from certmc.errors import CertmcError, InputError, IntegrityError
from certmc.models.posteriors.journal import JOURNAL

FORMAT, VERSION = "certmc ensemble", 1
HEAD, FOUNDING, SUMS, LOCK = "head.json", "identity.json", "SHA256SUMS", ".lock"
SEGMENTS, ANALYSES = "segments", "analyses"


def segment_name(index: int, suffix: str) -> str:
    return f"{SEGMENTS}/{index:06d}{suffix}"


class Folder(Store):
    path: Path

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._checked: set[int] = set()

    @classmethod
    def load(cls, path: Path) -> "Folder":
        """Read the records, from the head back along their hashes. This takes no lock."""
        folder = cls(path)
        if not any((path / name).exists() for name in (HEAD, FOUNDING, SEGMENTS)):
            raise InputError(f"{path} is not an ensemble. Give the folder that `certmc run` wrote")
        head = folder._read_head()
        expected = head["tip"]
        for index in reversed(range(head["segments"])):
            folder.segments.append(folder._read_record(segment_name(index, ".json"), expected))
            expected = folder.segments[-1]["previous"]
        folder.segments.reverse()
        folder.founding = folder._read_record(FOUNDING, expected)
        return folder

    @classmethod
    @contextlib.contextmanager
    def writing(cls, path: Path) -> Iterator["Folder"]:
        """The ensemble at `path`, or a new one, held against other writers."""
        import filelock

        _check_destination(path)
        created = not path.exists()
        try:
            path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(path / LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"another run is writing to {path}. Wait, or use another folder"
            ) from None
        except OSError as error:
            raise InputError(
                f"cannot write to {path}: {error.strerror}. Use another folder"
            ) from None
        with lock:
            try:
                folder = cls.load(path) if (path / HEAD).exists() else cls(path)
                if folder.segments:
                    folder.write(SUMS, folder.checksum_list())
                yield folder
            finally:
                if created and not (path / FOUNDING).exists():
                    (path / LOCK).unlink(missing_ok=True)
                    with contextlib.suppress(OSError):
                        path.rmdir()

    def found(self, founding: Record) -> None:
        super().found(founding)
        self.write(FOUNDING, canonical(founding))
        self.write(SUMS, self.checksum_list())

    def commit(self, record: Record, arrays: Arrays) -> None:
        """Only the last step, which replaces the head, makes the segment part of the ensemble."""
        # Built in memory, so that a full disk is an ordinary write error and not one inside HDF5.
        image, index = io.BytesIO(), len(self.segments)
        with h5py.File(image, "w") as file:
            for name, array in arrays.items():
                file.create_dataset(
                    name, data=array, dtype=array.dtype.newbyteorder("<"), track_times=False
                )
        record = record | {
            "previous": self.tip,
            "sha256": hashlib.sha256(image.getbuffer()).hexdigest(),
        }
        self.write(segment_name(index, ".h5"), image.getbuffer())
        self.write(segment_name(index, ".json"), canonical(record))
        head = {
            "format": FORMAT,
            "version": VERSION,
            "segments": index + 1,
            "tip": json_digest(record),
        }
        self.write(HEAD, _sealed(head))
        self.segments.append(record)
        self._checked.add(index)
        with (self.path / SUMS).open("ab") as sums:
            sums.write(_lines(self._segment_checksums(index)))

    @contextlib.contextmanager
    def opened(self, index: int) -> Iterator[Any]:
        name = segment_name(index, ".h5")
        if index not in self._checked:
            self.check_file(name, self.segments[index]["sha256"])
            self._checked.add(index)
        with h5py.File(self.path / name, "r", locking=False) as file:
            yield file

    def checksums(self) -> dict[str, str]:
        """Of every file that never changes, in the order of writing."""
        found = {FOUNDING: json_digest(self.founding)}
        for index in range(len(self.segments)):
            found |= self._segment_checksums(index)
        return found

    def checksum_list(self) -> bytes:
        return _lines(self.checksums())

    def add_analysis(self, analysis: Record) -> Path:
        """Store an analysis under its own hash, beside the ensemble and no part of it."""
        name = f"{ANALYSES}/{json_digest(analysis)}.json"
        self.write(name, canonical(analysis))
        return self.path / name

    def check_file(self, name: str, expected: str) -> None:
        with self._reading(name):
            if file_digest(self.path / name) != expected:
                raise self._altered(name)

    def _segment_checksums(self, index: int) -> dict[str, str]:
        record = self.segments[index]
        return {
            segment_name(index, ".h5"): record["sha256"],
            segment_name(index, ".json"): json_digest(record),
        }

    def _read_head(self) -> Record:
        with self._reading(HEAD):
            stored = (self.path / HEAD).read_bytes()
        try:
            head = {key: value for key, value in json.loads(stored).items() if key != "checksum"}
            intact = stored == _sealed(head)
        except (ValueError, AttributeError):
            intact = False
        if not intact:
            raise self._altered(HEAD)
        if head["version"] > VERSION:
            raise InputError(
                f"{self.path} has format version {head['version']}, and this certmc reads up to "
                f"{VERSION}. Upgrade certmc"
            )
        return head

    def _read_record(self, name: str, expected: str) -> Record:
        self.check_file(name, expected)
        record: Record = json.loads((self.path / name).read_bytes())
        return record

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise IntegrityError(f"{self.path / name} is missing. Restore it from a copy") from None

    def _altered(self, name: str) -> IntegrityError:
        return IntegrityError(
            f"{self.path / name} does not match its checksum. Restore it from a copy"
        )

    def write(self, name: str, content: bytes | memoryview) -> None:
        """Make a file appear whole and durably, or not at all."""
        target = self.path / name
        try:
            target.parent.mkdir(exist_ok=True)
            with atomic_file(target) as file:
                file.write(content)
        except OSError as error:
            raise CertmcError(
                f"cannot write {target}: {error.strerror}. All that was committed is intact; "
                "mend the cause and run the same command again"
            ) from None


def _check_destination(path: Path) -> None:
    """Refuse to write where that could destroy something."""
    if path.is_file():
        raise InputError(f"{path} is a file. Choose a folder for the ensemble")
    if not path.exists() or (path / HEAD).exists():
        return
    if (path / segment_name(1, ".h5")).exists():
        raise IntegrityError(f"{path / HEAD} is missing. Restore it from a copy")
    # Our own leftovers, from a run that died before its first commit, may be replaced.
    ours = {LOCK, FOUNDING, SUMS, SEGMENTS, HEAD, JOURNAL}
    if any(each.name.removesuffix(PARTIAL) not in ours for each in path.iterdir()):
        raise InputError(f"{path} holds other files. Choose a new or empty folder for the ensemble")


def _sealed(head: Record) -> bytes:
    return canonical(head | {"checksum": json_digest(head)})


def _lines(checksums: dict[str, str]) -> bytes:
    return "".join(f"{digest}  {name}\n" for name, digest in checksums.items()).encode()
