"""The user's own code in a worker, which a session must see in one version only."""

from __future__ import annotations

import hashlib
import os
import site
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

from envserver.link.kernel import kernel
from envserver.worker.errors import RefusedError

_LIBRARY_FOLDERS = tuple(
    f"{folder}{os.sep}"
    for folder in (
        *site.getsitepackages(),
        site.getusersitepackages(),
        *map(sysconfig.get_path, ("stdlib", "platstdlib")),
        Path(__file__).parents[2],
    )
)
_SYSTEM_FOLDERS = (
    *_LIBRARY_FOLDERS,
    *(
        f"{prefix}{os.sep}{name}"
        for prefix in (sys.prefix, sys.base_prefix)
        for name in ("lib", "bin")
    ),
    *("/lib", "/usr/lib", "/usr/bin"),
)
_MOST_DIGESTED_BYTES = 2**23  # Every worker would take too long to read more.


def file_of(module: object) -> str | None:
    # Not getattr, through which lazy modules import.
    path = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return path if isinstance(path, str) and Path(path).is_absolute() else None


def is_library(module: object) -> bool:
    """Whether it is installed. Any other module is the user's, who may edit it at any time."""
    return (file_of(module) or "").startswith(_LIBRARY_FOLDERS)


def loaded_code() -> set[str]:
    """The names of the modules, and the paths of the native libraries."""
    return {*sys.modules, *kernel.libraries()}


def digest_sources(loaded_before: set[str]) -> dict[str, str]:
    modules = [each for name, each in list(sys.modules.items()) if name not in loaded_before]
    paths = [file_of(module) or "" for module in modules if not is_library(module)]
    native = [p for p in kernel.libraries() - loaded_before if not p.startswith(_SYSTEM_FOLDERS)]
    return {path: _digest(path) for path in [*(p for p in paths if p.endswith(".py")), *native]}


def require_unchanged(sources: dict[str, str]) -> None:
    for path, digest in sources.items():
        # A library may have been in a worker's own temporary folder.
        if _digest(path) != digest and (path.endswith(".py") or Path(path).exists()):
            raise RefusedError(
                f"{path} has changed since this session opened, so a new worker would run another "
                "version than the others. Undo the edit, or open a new session"
            )


def _digest(path: str) -> str:
    try:
        if (found := Path(path).stat()).st_size > _MOST_DIGESTED_BYTES:
            return f"{found.st_size} {found.st_mtime_ns}"
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return ""
