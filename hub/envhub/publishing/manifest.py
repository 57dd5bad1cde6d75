"""What is known about a project, a dataset or a publication besides its files."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

from envhub.errors import RefusedError
from envhub.publishing.limits import check_description, check_name

MANIFEST = ".envhub.json"  # Its name, in a folder and in an archive.
MOST_MANIFEST_BYTES = 2**16

_FORMAT = 2


@dataclass(frozen=True)
class Manifest:
    description: str = ""
    copied_from: str = ""  # OWNER/NAME
    id: str = ""  # Only in a folder that has been published: its publication's id.
    name: str = ""  # Only in an archive: the name that the folder had.

    def encode(self) -> bytes:
        return json.dumps({"format": _FORMAT, **dataclasses.asdict(self)}).encode()

    @classmethod
    def decode(cls, data: bytes) -> Manifest:
        try:
            fields = json.loads(data)
            if fields["format"] == 1:
                fields |= {"id": "", "name": ""}
            elif fields["format"] != _FORMAT:
                raise RefusedError(f"Its {MANIFEST} has a format that this release cannot read.")
            texts = (fields[each.name] for each in dataclasses.fields(cls))
            manifest = cls(*map(check_description, texts))
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
            raise RefusedError(f"Its {MANIFEST} is damaged.") from None
        if manifest.id:
            check_name(manifest.id)
        return manifest


def read_manifest(folder: Path) -> Manifest:
    """Any folder can be a project, so one without a readable manifest has an empty one."""
    with contextlib.suppress(OSError, RefusedError), (folder / MANIFEST).open("rb") as file:
        return Manifest.decode(file.read(MOST_MANIFEST_BYTES))
    return Manifest()


def change_manifest(folder: Path, **changes: str) -> None:
    draft = folder / f"{MANIFEST}.draft"
    draft.write_bytes(dataclasses.replace(read_manifest(folder), **changes).encode())
    draft.replace(folder / MANIFEST)
