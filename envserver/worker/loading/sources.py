"""The user's own files among a worker's modules, which a session must see in one version only."""

from __future__ import annotations

import hashlib
import os
import site
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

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


def file_of(module: object) -> str | None:
    # Not getattr, through which lazy modules import.
    path = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return path if isinstance(path, str) and Path(path).is_absolute() else None


def is_library(module: object) -> bool:
    """Whether it is installed. Any other module is the user's, who may edit it at any time."""
    return (file_of(module) or "").startswith(_LIBRARY_FOLDERS)


def digest_sources(modules_before: set[str]) -> dict[str, str]:
    modules = [each for name, each in list(sys.modules.items()) if name not in modules_before]
    paths = [file_of(module) for module in modules if not is_library(module)]
    return {path: _digest(path) for path in paths if path and path.endswith(".py")}


def require_unchanged(sources: dict[str, str]) -> None:
    for path, digest in sources.items():
        if _digest(path) != digest:
            raise RefusedError(
                f"{path} has changed since this session opened, so a new worker would run another "
                "version than the others. Undo the edit, or open a new session"
            )


def _digest(path: str) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return ""
