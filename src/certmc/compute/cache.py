"""Machine code on disk, keyed by everything that it depends on.

Numba's own cache misses a change in a callee's file, and two jobs that add signatures at once can
cross their entries. Here one file holds one function, is named by its key and appears atomically.
"""

import contextlib
import functools
import hashlib
import logging
import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba

ENTRY = "certmc_entry"
_PACKAGE = Path(__file__).parent.parent
# Compiled code elsewhere may call into these packages and into its own file, and nothing else.
_COMPILED_PACKAGES = ("compute", "rng", "lattices", "models", "kernels")
_DIGEST_BYTES = 32

_engines: list[Any] = []  # they own the loaded code
_lock = threading.RLock()


@functools.cache
def source_digest(*packages: str) -> str:
    """SHA-256 of the sources of `packages`, or of all of certmc."""
    digest = hashlib.sha256()
    for package in packages or (".",):
        for path in sorted((_PACKAGE / package).rglob("*.py")):
            digest.update(path.relative_to(_PACKAGE).as_posix().encode() + b"\0")
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def processor() -> tuple[str, str]:
    """The processor that code is compiled for, and its features, as Numba sees them."""
    features = numba.config.CPU_FEATURES
    return (
        numba.config.CPU_NAME or llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten() if features is None else features,
    )


def load(sources: set[str], signature: str, compile_module: Callable[[], str]) -> int:
    """The address of `ENTRY` in the LLVM module that `compile_module` gives, compiled at most once.

    Only certmc's own functions are kept on disk: a user's may depend on files that we cannot see.
    """
    with _lock:
        files = sorted(map(Path, sources))
        ours = all(each.is_relative_to(_PACKAGE) for each in files)
        path = _entry_path(files, signature) if ours else None
        code = _read(path) if path else None
        if code is None:
            _announce()
            code = _target_machine().emit_object(llvm.parse_assembly(compile_module()))
            if path:
                _write(path, code)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _engines.append(engine)
        return int(engine.get_function_address(ENTRY))


@functools.cache
def _announce() -> None:
    logging.getLogger("certmc").warning(
        "Compiling for this processor; later runs reuse the result."
    )


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=3, jit=True)


def _entry_path(files: list[Path], signature: str) -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = Path(os.environ.get("CERTMC_CACHE") or user_cache / "certmc")
    compiler = (numba.__version__, llvmlite.__version__, llvm.get_process_triple(), processor())
    key = hashlib.sha256(
        repr((signature, compiler)).encode() + b"".join(map(Path.read_bytes, files))
    )
    return root / source_digest(*_COMPILED_PACKAGES)[:16] / key.hexdigest()


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return code if hashlib.sha256(code).digest() == checksum else None


def _write(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError):  # a cache that cannot be written costs only time
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(hashlib.sha256(code).digest() + code)
        Path(file.name).replace(path)
