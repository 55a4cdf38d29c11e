"""Where a segment came from: the code, the libraries and the machine."""

import functools
import importlib.metadata
import json
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

import llvmlite.binding

from certmc.compute.cache import processor, source_digest
from certmc.digests import file_digest

_LIBRARIES = ("numpy", "numba", "llvmlite", "scipy", "h5py", "pydantic")


@functools.cache
def environment() -> dict[str, Any]:
    distribution = importlib.metadata.distribution("certmc")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    editable = origin.get("dir_info", {}).get("editable", False)
    revision, dirty = (
        _checkout() if editable else (origin.get("vcs_info", {}).get("commit_id"), None)
    )
    installer = (distribution.read_text("INSTALLER") or "unknown").strip()
    return {
        "certmc": distribution.version,
        "code": source_digest(),
        "revision": revision,
        "dirty": dirty,
        "build": f"{'editable' if editable else 'wheel'} install by {installer}; "
        "compiled on this machine by Numba, without fast-math",
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "executable_sha256": file_digest(Path(sys.executable)),
        "compiler": "LLVM " + ".".join(map(str, llvmlite.binding.llvm_version_info)),
        "libraries": {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "platform": f"{platform.system()} {platform.release()} {platform.machine()}",
        "device": f"cpu {processor()[0]}",
        "precision": "float64",
    }


def _checkout() -> tuple[str | None, bool | None]:
    """The revision of certmc's own checkout. A repository further up would be the user's."""
    root = Path(__file__).parents[3]
    git = ["git", f"--git-dir={root / '.git'}", f"--work-tree={root}", "--no-optional-locks"]
    try:
        revision, changes = (
            subprocess.run(
                [*git, *words], capture_output=True, text=True, check=True, cwd=root
            ).stdout
            for words in (["rev-parse", "HEAD"], ["status", "--porcelain", "--", "src"])
        )
    except (OSError, subprocess.CalledProcessError):
        return None, None
    return revision.strip(), bool(changes)
