"""Starts a project's kernels so that Minari reads and writes that project's datasets."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

from jupyter_server.services.kernels.kernelmanager import AsyncMappingKernelManager

from envhub.workspace.projects import Project, Projects

_descriptors: dict[tuple[int, int], int] = {}  # One for each folder, by its device and inode.


class ProjectKernelManager(AsyncMappingKernelManager):
    async def start_kernel(self, **options: Any) -> str:  # type: ignore[override]
        if project := Projects(Path.home()).containing(self._folder(options.get("path") or "")):
            datasets = Project(_path_that_survives_renames(project.folder)).datasets.folder
            variable = {"MINARI_DATASETS_PATH": str(datasets)}
            options["env"] = {**options.get("env", os.environ), **variable}
        return await super().start_kernel(**options)

    def cwd_for_path(self, path: str, **options: Any) -> str:
        """A kernel is restarted with the same path, also after a rename."""
        return str(_path_that_survives_renames(self._folder(path)))

    def _folder(self, path: str) -> Path:
        return Path(super().cwd_for_path(path))  # type: ignore[no-untyped-call]


def _path_that_survives_renames(folder: Path) -> Path:
    """By its plain path, Minari would make a project's old folder again."""
    if sys.platform != "linux":
        return folder
    status = folder.stat()
    if (key := (status.st_dev, status.st_ino)) not in _descriptors:
        _descriptors[key] = os.open(folder, os.O_RDONLY)
    return Path(f"/proc/{os.getpid()}/fd/{_descriptors[key]}")
