"""Which of a folder's files a publication takes, and which it leaves out."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from envhub.publishing.limits import LONGEST_PATH, check_amount, is_file_name
from envhub.publishing.manifest import MANIFEST

_VIDEOS = (".mp4", ".webm", ".gif")
_MOST_SHOWN = 12


@dataclass
class Selection:
    files: dict[str, int] = field(default_factory=dict)  # The size of each, by its path.
    changed: dict[str, float] = field(default_factory=dict)  # When each was last written.
    left_out: dict[str, str] = field(default_factory=dict)  # The reason for each.

    @property
    def size(self) -> int:
        return sum(self.files.values())

    @property
    def fingerprint(self) -> str:
        """Of the paths alone, since the files of a run that is training keep growing."""
        return hashlib.sha256("\0".join(sorted(self.files)).encode()).hexdigest()

    @property
    def runs(self) -> list[str]:
        """Their folders, the newest first."""
        configs = self._newest_first(each for each in self.files if each.endswith("/config.toml"))
        folders = (each.removesuffix("/config.toml") for each in configs)
        return [each for each in folders if f"{each}/episodes.csv" in self.files]

    @property
    def curves(self) -> list[str]:
        found = (each for each in self.files if f"/{each}".endswith("/curve.png"))
        return self._newest_first(found)[:_MOST_SHOWN]

    @property
    def videos(self) -> list[str]:
        found = (each for each in self.files if each.lower().endswith(_VIDEOS))
        return self._newest_first(found)[:_MOST_SHOWN]

    @property
    def preview(self) -> list[str]:
        """The newest curve, and the newest video that is not another run's."""
        curve = self.curves[:1]
        others = tuple(f"{run}/" for run in self.runs if curve and f"{run}/curve.png" not in curve)
        return curve + [each for each in self.videos if not each.startswith(others)][:1]

    def check_amount(self) -> None:
        check_amount(len(self.files), self.size)

    def _newest_first(self, paths: Iterable[str]) -> list[str]:
        return sorted(paths, key=lambda path: (self.changed[path], path), reverse=True)


def select(folder: Path, under: str = "") -> Selection:
    """Those whose paths begin with `under`, however many they are."""
    selection, to_visit = Selection(), [under]
    for prefix in to_visit:
        with os.scandir(folder / prefix) as found:
            entries = sorted(found, key=lambda entry: entry.name)
        for entry in entries:
            path = prefix + entry.name
            if why := _why_left_out(entry, path):
                if entry.name != MANIFEST:
                    selection.left_out[os.fsencode(path).decode(errors="replace")] = why
            elif entry.is_dir(follow_symlinks=False):
                to_visit.append(f"{path}/")
            else:
                with contextlib.suppress(FileNotFoundError):  # A training has just replaced it.
                    status = entry.stat(follow_symlinks=False)
                    selection.files[path] = status.st_size
                    selection.changed[path] = status.st_mtime
    return selection


def _why_left_out(entry: os.DirEntry[str], path: str) -> str | None:
    if entry.name.startswith("."):
        return "hidden"
    if entry.is_symlink():
        return "a link"
    if entry.name == "__pycache__":
        return "a cache"
    if not is_file_name(entry.name) or len(path.encode()) > LONGEST_PATH:
        return "its name cannot be shared"
    if not (entry.is_dir() or entry.is_file()):
        return "not a plain file"
    if not os.access(entry.path, os.R_OK):
        return "not readable"
    return None
