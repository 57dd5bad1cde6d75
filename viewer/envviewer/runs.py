"""The run directories under one folder. No name or symbolic link leads out of it."""

from __future__ import annotations

import contextlib
import csv
import os
from pathlib import Path
from typing import Any

import numpy as np
import tomli

from agentclient.errors import RunError

_DEEPEST = 4
_VIDEOS = (".mp4", ".webm", ".gif")
_WINDOW = 100  # Episodes in a curve's running mean, as in a run's own curve.png.
_POINTS = 500


class Runs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def _file(self, *parts: str) -> Path:
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            path = self._folder.joinpath(*parts).resolve()
            if path.is_relative_to(self._folder) and path.is_file():
                return path
        raise RunError(f"the runs folder has no file {os.path.join(*parts)!r}")  # noqa: PTH118

    def listing(self) -> list[dict[str, Any]]:
        """The newest first."""
        found = []
        for folder, folders, files in os.walk(self._folder):
            name = Path(folder).relative_to(self._folder)
            if len(name.parts) >= _DEEPEST:
                folders.clear()
            if "config.toml" in files and "episodes.csv" in files:
                with contextlib.suppress(RunError, OSError):
                    changed = self._file(str(name), "episodes.csv").stat().st_mtime
                    env = self._settings(str(name)).get("environment.name", "")
                    found.append({"name": str(name), "env": env, "changed": changed})
        return sorted(found, key=lambda run: run["changed"], reverse=True)

    def details(self, name: str) -> dict[str, Any]:
        details: dict[str, Any] = {"name": name, "settings": self._settings(name), "videos": []}
        for file in sorted(self._file(name, "config.toml").parent.iterdir()):
            with contextlib.suppress(RunError):
                self.video(path := f"{name}/{file.name}")
                details["videos"].append(path)
        try:
            return details | self._curve(name)
        except (OSError, KeyError, TypeError, ValueError, csv.Error) as error:
            return details | {"steps": [], "returns": [], "problem": f"episodes.csv: {error!r}"}

    def _settings(self, name: str) -> dict[str, str]:
        path = self._file(name, "config.toml")
        try:
            return _flatten(tomli.loads(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError) as error:
            return {"config.toml": f"cannot be read: {error}"}

    def _curve(self, name: str) -> dict[str, list[float]]:
        with self._file(name, "episodes.csv").open(encoding="utf-8-sig", newline="") as file:
            # A learner may be in the middle of the last line.
            rows = [(row["step"], row["return"]) for row in csv.DictReader(file) if row["length"]]
        episodes = np.array(rows, float).reshape(-1, 2)
        steps, returns = episodes[np.isfinite(episodes).all(1)].T
        ends = np.unique(np.linspace(1, len(steps), min(_POINTS, len(steps)), dtype=int))
        starts, sums = np.maximum(ends - _WINDOW, 0), np.cumsum([0, *returns])
        means = (sums[ends] - sums[starts]) / (ends - starts)
        by_step = dict(sorted(zip(steps[ends - 1].tolist(), means.tolist(), strict=True)))
        return {"steps": list(by_step), "returns": list(by_step.values())}

    def video(self, path: str) -> Path:
        if (file := self._file(path)).suffix.lower() not in _VIDEOS:
            raise RunError(f"{path!r} is not a video")
        return file

    def policy(self, name: str) -> Path:
        return self._file(name, "policy.safetensors")


def _flatten(table: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in table.items():
        inner = isinstance(value, dict)
        flat |= _flatten(value, f"{prefix}{key}.") if inner else {f"{prefix}{key}": str(value)}
    return flat
