"""A run directory. docs/training.md describes its files."""

from __future__ import annotations

import contextlib
import csv
import fcntl
import io
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agentclient.errors import RunError
from agentclient.learn.collector import Episode
from agentclient.learn.learner import Learner
from agentclient.learn.storage import Counters, save_checkpoint, save_policy, write_atomically

CONFIG = "config.toml"
POLICY = "policy.safetensors"
CHECKPOINT = "checkpoint.safetensors"
EPISODES = "episodes.csv"
SUMMARY = "summary.json"
CURVE = "curve.png"

# Numbers only, so that no text of an environment's can reach a spreadsheet.
_COLUMNS = ["step", "env", "return", "length"]


def check_unused(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise RunError(
            f"{path} exists, and a run is never overwritten. Choose another --out, or continue "
            "that run with --resume"
        )


def new_directory(env_name: str, algo: str) -> Path:
    name = re.sub(r"[^\w-]+", "_", env_name)[:80]
    stem = f"runs/{name}-{algo}-{time.strftime('%Y%m%d-%H%M%S')}"
    for attempt in itertools.count(1):
        path = Path(stem if attempt == 1 else f"{stem}-{attempt}")
        with contextlib.suppress(FileExistsError):
            path.parent.mkdir(exist_ok=True)
            path.mkdir()
            break
        if not path.parent.is_dir():
            raise RunError("runs is not a directory; choose one with --out")
    return path


@contextlib.contextmanager
def claim(path: Path) -> Iterator[None]:
    """Keeps a second learner out of the directory."""
    path.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise RunError(f"another process is training in {path}") from None
        yield
    finally:
        os.close(descriptor)


def read_episodes(path: Path, limit: int | None = None) -> list[Episode]:
    try:
        with (path / EPISODES).open(encoding="utf-8-sig", newline="") as file:
            return [
                Episode(int(row["step"]), int(row["env"]), float(row["return"]), int(row["length"]))
                for row in itertools.islice(csv.DictReader(file), limit)
            ]
    except (OSError, KeyError, TypeError, ValueError, csv.Error) as error:
        raise RunError(f"cannot read {path / EPISODES}: {error!r}") from None


class Run:
    """Writes the files. `episodes` are those so far, so any after a checkpoint are forgotten."""

    def __init__(self, path: Path, config: str, episodes: list[Episode]) -> None:
        self.path = path
        self.episodes = episodes
        write_atomically(path / CONFIG, config.encode())
        write_atomically(path / EPISODES, _rows([_COLUMNS, *episodes]))

    def add_episodes(self, episodes: list[Episode]) -> None:
        if episodes:
            self.episodes += episodes
            with (self.path / EPISODES).open("ab") as file:
                file.write(_rows(episodes))

    def save(self, learner: Learner, counters: Counters) -> None:
        save_checkpoint(self.path / CHECKPOINT, learner, counters)
        save_policy(self.path / POLICY, learner.policy)

    def summarize(self, summary: dict[str, Any]) -> None:
        write_atomically(self.path / SUMMARY, f"{json.dumps(summary, indent=2)}\n".encode())


def _rows(rows: list[Any]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
