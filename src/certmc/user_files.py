"""Keys that name a user's files: a function, as "file.py:function", or a file that one reads.

A field of either type reads its path against the folder given to `beside`, which is the run file's.
Text names a function only within `beside`, so no stored record can ever make one run.
"""

import contextlib
import hashlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from certmc.errors import InputError
from certmc.spec import unknown


class Folder(NamedTuple):
    """Where paths are read from. Each file is run once for it, so its functions share globals."""

    path: Path
    modules: dict[Path, tuple[ModuleType, str]]


_folder: ContextVar[Folder | None] = ContextVar("folder", default=None)


@contextlib.contextmanager
def beside(folder: Folder) -> Iterator[None]:
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


class FileFunction:
    """A function from a file. Its `source` is the whole file's, as it may call any of it."""

    def __init__(self, reference: str) -> None:
        file, _, name = (part.strip() for part in reference.rpartition(":"))
        if not (file and name.isidentifier()):
            raise InputError(f'name a function as "file.py:function", not {reference!r}')
        folder = _folder.get() or Folder(Path(), {})
        self._path, self.__name__ = _existing(file).resolve(), name
        if self._path not in folder.modules:
            folder.modules[self._path] = _run(self._path)
        module, text = folder.modules[self._path]
        functions = {key: each for key, each in vars(module).items() if callable(each)}
        if name not in functions:
            raise unknown(f"function in {file}:", name, functions)
        self._function: Callable[..., Any] = functions[name]
        self.source = f"{text.strip()}\n# function = {name}"

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (f"{self._path}:{self.__name__}",)


def _run(path: Path) -> tuple[ModuleType, str]:
    """The file as a module, and the very text that ran: no bytecode is read or left behind."""
    module = ModuleType(f"_certmc_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import the files beside it
    try:
        text = importlib.util.decode_source(path.read_bytes())
        exec(compile(text, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" at line {each.lineno}" for each in frames if each.filename == str(path)]
        raise InputError(
            f"running {path.name} failed{''.join(lines[-1:])}: {type(error).__name__}: {error}"
        ) from None
    return module, text


def _existing(given: str | Path) -> Path:
    folder = _folder.get()
    path = Path(folder.path if folder else "", Path(given).expanduser())
    if not os.path.isfile(path):  # noqa: PTH113 - which, unlike Path's, never raises
        raise InputError(f"there is no file {path}. Paths in a run file start from its own folder")
    return path


def _function(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if _folder.get() is None:
        raise InputError("give the function itself. Only a run file names one as text")
    return FileFunction(given)


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str | Path) else given


UserFunction = Annotated[
    Callable[..., Any],
    BeforeValidator(_function),
    WithJsonSchema({"type": "string", "pattern": r"^.+:\s*\w+\s*$"}),
]
# Absolute once validated, so that a copy of the model finds them from anywhere.
UserFiles = Annotated[
    tuple[Annotated[Path, AfterValidator(lambda path: _existing(path).absolute())], ...],
    BeforeValidator(_listed),
]
