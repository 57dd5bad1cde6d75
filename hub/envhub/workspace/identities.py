"""A folder names its publication by an id in its manifest, which moves with it in a rename."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Iterable
from pathlib import Path

from envhub.publishing.manifest import MANIFEST, change_manifest, read_manifest


def publication_id(folder: Path) -> str:
    """It gets one at its first publication."""
    if not read_manifest(folder).id:
        change_manifest(folder, id=secrets.token_hex(8))
    return read_manifest(folder).id


def make_copies_private(folders: Iterable[Path]) -> None:
    """Copying a folder copies its id. That stays with the original, whose manifest is older."""
    holders: dict[str, list[tuple[int, Path]]] = {}
    for folder in folders:
        if held := read_manifest(folder).id:
            with contextlib.suppress(FileNotFoundError):
                made = (folder / MANIFEST).stat().st_ctime_ns  # Which not even `cp -a` keeps.
                holders.setdefault(held, []).append((made, folder))
    for same in holders.values():
        for _, copy in sorted(same)[1:]:
            with contextlib.suppress(OSError):  # A read-only copy must not close every page.
                change_manifest(copy, id="")
