"""What a run directory says of its training: the settings, the curves, and how far it has come."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from agentclient.errors import RunError
from agentclient.sweeps.run_files import ENV_NAME, Curves, read_curves, read_ending, read_settings

CONFIG, EPISODES, SUMMARY = "config.toml", "episodes.csv", "summary.json"

_SILENT_SECONDS = 60  # On top of the time between checkpoints, before a learner counts as gone.
_EVENTS = re.compile(r"events\.out\.tfevents\.(\d{1,11})\.")

State = Literal["finished", "still training", "stopped early", "damaged"]
Reader = Callable[[Path], Any]


@dataclass(frozen=True)
class Results:
    name: str
    settings: dict[str, str]  # Empty if they cannot be read.
    curves: Curves
    steps: float
    state: State
    started: float  # As `time.time` counts.
    problem: str

    @property
    def env(self) -> str:
        return self.settings.get(ENV_NAME, "")


def read_file(path: Path, reader: Reader) -> Any:
    try:
        return reader(path)
    except FileNotFoundError:
        raise RunError(f"{path.name} is missing") from None
    except (OSError, MemoryError):
        raise RunError(f"{path.name} cannot be read") from None


def read_results(
    name: str, folder: Path, read: Callable[[Path, Reader], Any] = read_file
) -> Results:
    """A file that is missing or damaged becomes the `problem`, and the others are still read."""
    settings, curves, ending, problem = {}, Curves(), None, ""
    try:
        settings = read(folder / CONFIG, read_settings)
    except RunError as error:
        problem = str(error)
    try:
        curves = read(folder / EPISODES, read_curves)
    except RunError as error:
        curves = Curves(problem=str(error))
    with contextlib.suppress(RunError):
        ending = read(folder / SUMMARY, read_ending)
    steps = max([ending.steps if ending else 0, *curves.steps[-1:]])
    written = _times_written(folder)
    silence = time.time() - max(written.values(), default=0)
    state: State = "stopped early"
    if curves.problem:
        state = "damaged"
    elif (ending and ending.is_planned) or steps >= _number(settings, "steps"):
        state = "finished"
    elif not ending and silence < _number(settings, "checkpoint_seconds") + _SILENT_SECONDS:
        state = "still training"
    started = _started(written)
    return Results(name, settings, curves, steps, state, started, problem or curves.problem)


def _number(settings: dict[str, str], key: str) -> float:
    with contextlib.suppress(KeyError, ValueError):
        return float(settings[key])
    return 0


def _times_written(folder: Path) -> dict[str, float]:
    """Of the files that a learner writes while it trains, by their names."""
    times = {}
    for path in folder.iterdir():
        if path.name in (CONFIG, EPISODES) or path.suffix == ".safetensors" or _is_events(path):
            with contextlib.suppress(OSError):  # It has just been replaced.
                times[path.name] = path.lstat().st_mtime
    return times


def _is_events(path: Path) -> bool:
    return _EVENTS.match(path.name) is not None


def _started(written: dict[str, float]) -> float:
    """Resuming or copying renews the files' times, but not the one in an event file's name."""
    named = [float(match[1]) for name in written if (match := _EVENTS.match(name))]
    return min(named or written.values(), default=0.0)
