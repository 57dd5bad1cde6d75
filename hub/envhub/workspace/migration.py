"""Gives a home of format 1 its ids. A publication of that format keeps its name as its id.

The hub runs this under the home's account, with DESCRIPTOR/KIND/NAME for each publication.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from envhub.errors import RefusedError
from envhub.publishing.archive import Archive
from envhub.publishing.manifest import change_manifest
from envhub.publishing.minari import METADATA, MOST_METADATA_BYTES, find_dataset
from envhub.workspace.projects import Projects


def main() -> None:
    projects = Projects(Path.home())
    for argument in sys.argv[1:]:
        descriptor, kind, name = argument.split("/")
        try:
            if kind == "project":
                change_manifest(projects.find(name).folder, id=name)
            else:
                with os.fdopen(int(descriptor), "rb") as file:
                    _link_dataset(projects, Archive(file), name)
        except (OSError, RefusedError) as error:
            print(f"The published {kind} {name} stays in the gallery, with no original: {error}")


def _link_dataset(projects: Projects, archive: Archive, name: str) -> None:
    """Several projects may have a dataset of that id. The one that is most like it gets it."""
    _, prefix = find_dataset(archive)
    dataset_id, metadata = prefix.rstrip("/"), archive.read(prefix + METADATA, MOST_METADATA_BYTES)
    likeness = {
        project.datasets.find(dataset_id): (
            (project.datasets.folder / prefix / METADATA).read_bytes() == metadata,
            project.datasets.select(dataset_id).files == archive.selection.files,
        )
        for project in sorted(projects.listing(), key=lambda project: project.name)
        if dataset_id in [each.id for each in project.datasets.listing()]
    }
    if not likeness:
        raise RefusedError(f"No project has a dataset {dataset_id}.")
    original = max(likeness, key=likeness.__getitem__)
    change_manifest(original, id=name, description=archive.manifest().description)
