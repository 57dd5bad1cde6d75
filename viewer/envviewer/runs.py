"""The run directories under one folder. No name or symbolic link leads out of it."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import threading
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from agentclient import RunError
from agentclient.sweeps.labels import setting_key
from agentclient.sweeps.results import (
    CONFIG,
    EPISODES,
    SUMMARY,
    Reader,
    Results,
    read_file,
    read_results,
)
from envserver.recordings.files import SUFFIX

_POLICY = "policy.safetensors"
# A directory with two of these is a run. One alone may be anybody's.
_RUN_FILES = {CONFIG, EPISODES, SUMMARY, _POLICY, "checkpoint.safetensors"}
_FAILURES = "failures"
_DEEPEST = 4
_VIDEOS = (".mp4", ".webm", ".gif")
_RECORDINGS = (SUFFIX,)
_READING_SHARE = 0.1  # The most of its time that the viewer spends on one file that keeps growing.
_QUICK_SECONDS = 0.05  # A file that is read faster than this is read at every change.


class _Reading(NamedTuple):
    """What a file held when it was last read."""

    version: str
    content: Any
    problem: str
    fresh_until: float


class Runs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._readings: dict[Path, _Reading] = {}
        self._lock = threading.Lock()  # Or each page would read a large sweep for itself.

    def listing(self) -> list[dict[str, Any]]:
        """The newest first."""
        found = {}
        for folder, folders, files in os.walk(self.folder):
            name = Path(folder).relative_to(self.folder)
            if len(name.parts) >= _DEEPEST:
                folders.clear()
            if len(_RUN_FILES.intersection(files)) > 1:
                with contextlib.suppress(RunError, OSError):  # It has just gone.
                    found[Path(folder)] = self._entry(_as_text(str(name)), Path(folder))
        with self._lock:
            self._readings = {at: each for at, each in self._readings.items() if at.parent in found}
        return sorted(found.values(), key=lambda run: (-run["started"], run["name"]))

    def _entry(self, name: str, folder: Path) -> dict[str, Any]:
        run = read_results(name, folder, self._read)
        episodes = self._readings.get(folder / EPISODES)
        return {
            "name": name,
            "env": run.env,
            "group": setting_key(run),
            "started": run.started,
            "state": run.state,
            "version": episodes.version if episodes else "",
            "steps": run.steps,
            "score": run.curves.returns[-1] if run.curves.returns else None,
            "settings": run.settings,
            "infos": list(run.curves.infos),
            "videos": self._versions(folder, _VIDEOS),
            "failures": list(self._versions(folder / _FAILURES, _RECORDINGS)),
            "hasPolicy": (folder / _POLICY).exists(),
            "problem": run.problem,
        }

    def results(self, name: str) -> Results:
        try:
            return read_results(name, self._find(name), self._read)
        except OSError:
            raise RunError(f"the runs folder has no run {name!r}") from None

    def unused_path(self) -> str:
        """For the next training's `--out`."""
        paths = (self.folder / f"run-{number}" for number in itertools.count(1))
        return str(next(path for path in paths if not os.path.lexists(path)))

    def policy(self, name: str) -> Path:
        return self._file(f"{name}/{_POLICY}", (_POLICY,))

    def video(self, name: str) -> Path:
        return self._file(name, _VIDEOS)

    def recording(self, name: str) -> Path:
        return self._file(name, _RECORDINGS)

    def _versions(self, folder: Path, endings: tuple[str, ...]) -> dict[str, str]:
        """Of each such file in the folder, by its name."""
        versions = {}
        for path in sorted(folder.glob("*")):
            if path.name.lower().endswith(endings):
                name = _as_text(str(path.relative_to(self.folder)))
                with contextlib.suppress(RunError, OSError):
                    versions[name] = _version(self._file(name, endings))
        return versions

    def _file(self, name: str, endings: tuple[str, ...]) -> Path:
        if not ((path := self._find(name)).is_file() and path.name.lower().endswith(endings)):
            raise RunError(f"the runs folder has no file {name!r}")
        return path

    def _find(self, name: str) -> Path:
        for spelling in (name, _as_path(name)):
            with contextlib.suppress(OSError, RuntimeError, ValueError):
                if (path := (self.folder / spelling).resolve(True)).is_relative_to(self.folder):
                    return path
        raise RunError(f"the runs folder has no {name!r}")

    def _read(self, path: Path, reader: Reader) -> Any:
        """As `read_file`, but only once for each version of a file."""
        version = read_file(path, _version)
        with self._lock:
            reading, start = self._readings.get(path), monotonic()
            if reading is None or (reading.version != version and start >= reading.fresh_until):
                try:
                    if not (path.resolve().is_relative_to(self.folder) and path.is_file()):
                        raise RunError(f"{path.name} is not a file in the runs folder")
                    content, problem = read_file(path, reader), ""
                except RunError as error:
                    content, problem = None, str(error)
                took = monotonic() - start
                fresh_until = start + took / _READING_SHARE if took > _QUICK_SECONDS else 0.0
                reading = self._readings[path] = _Reading(version, content, problem, fresh_until)
        if reading.problem:
            raise RunError(reading.problem)
        return reading.content


def _version(path: Path) -> str:
    status = path.stat()
    return f"{status.st_ctime_ns:x}-{status.st_size:x}"


def _as_text(path: str) -> str:
    r"""A browser cannot hand back a byte that is not UTF-8, so a name spells it as \xff."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _as_path(text: str) -> str:
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: os.fsdecode(bytes.fromhex(byte[1])), text)
