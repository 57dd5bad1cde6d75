"""What the hub knows of a Minari dataset: a folder with a data/metadata.json. It opens no data."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from envhub.errors import RefusedError
from envhub.publishing.archive import Archive

METADATA = "data/metadata.json"
MOST_METADATA_BYTES = 2**24

_EPISODE_FILES = (".hdf5", ".arrow", ".parquet")
_ID = re.compile(r"([\w-]{2,200}/){0,8}[\w-]{1,200}-v\d{1,9}", re.ASCII)


class Dataset(NamedTuple):
    id: str
    episodes: int
    steps: int


def read_metadata(data: bytes) -> Dataset:
    try:
        fields = json.loads(data)
        dataset = Dataset(fields["dataset_id"], fields["total_episodes"], fields["total_steps"])
        if _ID.fullmatch(dataset.id) and type(dataset.episodes) is type(dataset.steps) is int:
            return dataset
    except (KeyError, RecursionError, TypeError, ValueError):
        pass
    raise RefusedError(
        f"Its {METADATA} is not Minari's: it needs a dataset_id such as cartpole/expert-v0, "
        "total_episodes and total_steps."
    )


def find_datasets(archive: Archive) -> dict[str, Dataset]:
    """By the prefix of their files' paths. One that lies in another's folder is part of that."""
    paths = (path for path in archive.selection.files if f"/{path}".endswith(f"/{METADATA}"))
    found: dict[str, Dataset] = {}
    for prefix in sorted(path.removesuffix(METADATA) for path in paths):
        if not prefix.startswith(tuple(found)):
            dataset = read_metadata(archive.read(prefix + METADATA, MOST_METADATA_BYTES))
            if dataset.id in [each.id for each in found.values()]:
                raise RefusedError(f"The archive holds two datasets of the id {dataset.id}.")
            found[prefix] = dataset
    if not found:
        raise RefusedError(
            f"The archive holds no Minari dataset, which is a folder with a {METADATA}."
        )
    return found


def find_dataset(archive: Archive) -> tuple[Dataset, str]:
    """A publication's one dataset, and the prefix of its files' paths."""
    (prefix, dataset), *others = find_datasets(archive).items()
    if others:
        raise RefusedError("A publication holds only one dataset.")
    return dataset, prefix


def check_has_episodes(archive: Archive, prefix: str, dataset: Dataset) -> None:
    if not any(
        size and path.startswith(f"{prefix}data/") and path.endswith(_EPISODE_FILES)
        for path, size in archive.selection.files.items()
    ):
        raise RefusedError(
            f"The dataset {dataset.id} has no data. Its folder data needs Minari's "
            "main_data.hdf5, or its Arrow or Parquet files."
        )
