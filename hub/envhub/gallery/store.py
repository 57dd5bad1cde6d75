"""The publications on disk, each as OWNER/KIND/ID.zip."""

from __future__ import annotations

import functools
import logging
import os
import shutil
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from envhub.errors import RefusedError
from envhub.publishing import limits
from envhub.publishing.archive import Archive
from envhub.publishing.manifest import Manifest
from envhub.publishing.minari import Dataset, find_dataset
from envhub.publishing.selection import Selection

log = logging.getLogger("envhub")

_KINDS = ("project", "dataset")
_DRAFT = ".draft-"


@dataclass(frozen=True)
class Publication:
    owner: str
    kind: str
    id: str
    published: float
    manifest: Manifest
    selection: Selection
    dataset: Dataset | None

    @property
    def name(self) -> str:
        return self.manifest.name or self.id  # In format 1, the name was the id.


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.Lock()
        for draft in folder.glob(f"{_DRAFT}*"):  # Left by a gallery that was killed.
            draft.unlink()

    def listing(self, owner: str = "*") -> list[Publication]:
        """The newest first. One that is damaged harms no other."""
        found = []
        for path in self.folder.glob(f"{owner}/*/*.zip"):
            try:
                found.append(_read(path, path.stat().st_mtime_ns))
            except (OSError, RefusedError) as error:
                log.warning("cannot read %s: %s", path, error)
        return sorted(found, key=lambda each: each.published, reverse=True)

    def find(self, owner: str, kind: str, key: str) -> Publication:
        path = self._existing(owner, kind, key)
        return _read(path, path.stat().st_mtime_ns)

    def open(self, owner: str, kind: str, key: str) -> IO[bytes]:
        return self._existing(owner, kind, key).open("rb")

    def publish(self, owner: str, kind: str, key: str, file: IO[bytes]) -> None:
        """Replaces the owner's publication of that id, whole or not at all."""
        path, archive = self._path(owner, kind, key), Archive(file)
        archive.check_as_publication()
        if kind == "dataset":
            find_dataset(archive)
        with self._lock:
            self._check_room(owner, path, file.seek(0, os.SEEK_END))
            path.parent.mkdir(parents=True, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(prefix=_DRAFT, dir=self.folder)
            try:
                with os.fdopen(descriptor, "wb") as target:
                    file.seek(0)
                    shutil.copyfileobj(file, target)
                    target.flush()
                    os.fsync(descriptor)
                Path(draft).replace(path)
            finally:
                Path(draft).unlink(missing_ok=True)

    def withdraw(self, owner: str, kind: str, key: str) -> None:
        self._existing(owner, kind, key).unlink()

    def _check_room(self, owner: str, path: Path, size: int) -> None:
        others = [each for each in (self.folder / owner).glob("*/*.zip") if each != path]
        if len(others) >= limits.MOST_PUBLICATIONS:
            limit = f"{limits.MOST_PUBLICATIONS} publications"
        elif size + sum(each.stat().st_size for each in others) > limits.MOST_PUBLISHED_BYTES:
            limit = limits.format_size(limits.MOST_PUBLISHED_BYTES)
        else:
            return
        raise RefusedError(f"That is past your limit of {limit}. Withdraw something first.", 413)

    def _path(self, owner: str, kind: str, key: str) -> Path:
        if kind not in _KINDS:
            raise RefusedError("A publication is a project or a dataset.", 404)
        return self.folder / limits.check_name(owner) / kind / f"{limits.check_name(key)}.zip"

    def _existing(self, owner: str, kind: str, key: str) -> Path:
        if not (path := self._path(owner, kind, key)).is_file():
            raise RefusedError(f"{owner} has published no such {kind}, or has withdrawn it.", 404)
        return path


@functools.lru_cache(maxsize=8192)
def _read(path: Path, changed_ns: int) -> Publication:
    owner, kind = path.parts[-3:-1]
    with path.open("rb") as file:
        archive = Archive(file)
        dataset = find_dataset(archive)[0] if kind == "dataset" else None
        manifest = archive.manifest()
    return Publication(
        owner, kind, path.stem, changed_ns / 1e9, manifest, archive.selection, dataset
    )
