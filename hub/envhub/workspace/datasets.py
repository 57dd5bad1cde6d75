"""The Minari datasets of a project: finding them, and adding those of an archive."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envhub.errors import RefusedError
from envhub.publishing.archive import Archive
from envhub.publishing.minari import (
    METADATA,
    MOST_METADATA_BYTES,
    Dataset,
    check_has_episodes,
    find_datasets,
    read_metadata,
)
from envhub.publishing.selection import Selection, select


class Added(NamedTuple):
    datasets: list[str]
    left_out: dict[str, str]  # The reason for each, by its path in the archive.


class Datasets:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def folders(self) -> Iterator[Path]:
        for folder, inner, _ in () if self.folder.is_symlink() else os.walk(self.folder):
            inner[:] = sorted(each for each in inner if not each.startswith("."))
            if Path(folder) != self.folder and os.access(Path(folder, METADATA), os.R_OK):
                inner.clear()
                yield Path(folder)

    def listing(self) -> list[Dataset]:
        """Minari finds a dataset by its path, so that is its id, whatever its metadata says."""
        found = []
        for folder in self.folders():
            with contextlib.suppress(OSError, RefusedError), (folder / METADATA).open("rb") as file:
                dataset = read_metadata(file.read(MOST_METADATA_BYTES))
                found.append(dataset._replace(id=str(folder.relative_to(self.folder))))
        return found

    def find(self, dataset_id: str) -> Path:
        if dataset_id not in [each.id for each in self.listing()]:
            raise RefusedError(f"{self.folder.parent.name} has no dataset {dataset_id}.", 404)
        return self.folder / dataset_id

    def select(self, dataset_id: str) -> Selection:
        """Its files, with paths from the folder of datasets, so that Minari finds them unpacked."""
        self.find(dataset_id)
        return select(self.folder, f"{dataset_id}/")

    def add(self, archive: Archive) -> Added:
        """All of the archive's datasets, or none."""
        found = find_datasets(archive)
        for prefix, dataset in found.items():
            check_has_episodes(archive, prefix, dataset)
        with contextlib.ExitStack() as undo:
            for prefix, dataset in found.items():
                archive.unpack(self.folder / dataset.id, prefix)
                undo.callback(shutil.rmtree, self.folder / dataset.id)
            undo.pop_all()
        others = [path for path in archive.selection.files if not path.startswith(tuple(found))]
        left_out = dict.fromkeys(others, "not in a dataset's folder") | archive.selection.left_out
        return Added([each.id for each in found.values()], left_out)
