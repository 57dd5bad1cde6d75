"""A run directory. docs/training.md describes its files.

The checkpoint is written first, and holds all that the other files need but the episodes. So
wherever a save is cut off, the run is the one that its checkpoint describes.
"""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import json
import logging
import math
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from agentclient.errors import RunError
from agentclient.infos import info_means, mean_of
from agentclient.learn.algorithms.learner import Learner
from agentclient.learn.collecting.episodes import WINDOW, Episode
from agentclient.learn.networks.policy import Policy
from agentclient.learn.runs import tables
from agentclient.learn.runs.storage import (
    Counters,
    Stored,
    partial_name,
    read_stored,
    save_checkpoint,
    save_policy,
    sync,
    write_atomically,
)

log = logging.getLogger("agentclient")

CONFIG = "config.toml"
POLICY = "policy.safetensors"
BEST = "best.safetensors"
CHECKPOINT = "checkpoint.safetensors"
EPISODES = "episodes.csv"
EVALUATIONS = "evaluations.csv"
TRACEBACKS = "tracebacks.txt"
FAILURES = "failures"
SUMMARY = "summary.json"
CURVE = "curve.png"

claimed: set[Path] = set()  # The runs that this process is training.


def check_unused(path: Path) -> None:
    """A learner that was killed in its very first save has left nothing worth keeping."""
    unused = path.is_dir() and {each.name for each in path.iterdir()} <= {partial_name(CHECKPOINT)}
    if path.exists() and not unused:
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
        claimed.add(resolved := path.resolve())
        try:
            yield
        finally:
            claimed.discard(resolved)
    finally:
        os.close(descriptor)


def read_episodes(
    path: Path, info_keys: Sequence[str] = (), limit: int | None = None
) -> list[Episode]:
    return tables.read_file(path / EPISODES, info_keys, limit)


def find_checkpoint(path: Path) -> Stored | None:
    """For those who can do without it: None if it is missing or damaged."""
    with contextlib.suppress(RunError):
        if (checkpoint := read_stored(path / CHECKPOINT)).about.counters:
            return checkpoint
    return None


def is_behind(policy: Stored, checkpoint: Stored) -> bool:
    """Whether a save was cut off between the two. In format 1, a policy does not tell its step."""
    if policy.about.architecture != checkpoint.about.architecture:
        return False
    if policy.about.format > 1:
        return policy.about.steps is not None and policy.about.steps < checkpoint.counters().steps
    weights = checkpoint.weights()
    return any(not torch.equal(weights.get(name, v), v) for name, v in policy.tensors.items())


def newest_policy(path: Path) -> Stored:
    checkpoint = find_checkpoint(path)
    if checkpoint and not (path / POLICY).exists():
        return checkpoint
    policy = read_stored(path / POLICY)
    if checkpoint and is_behind(policy, checkpoint):
        log.warning("%s is older than the run's checkpoint, so using that", policy.path)
        return checkpoint
    return policy


class Run:
    """Writes the files. `episodes` are those so far, so any after a checkpoint are forgotten."""

    def __init__(self, path: Path, config: str, info_keys: Sequence[str]) -> None:
        self.path = path
        self.is_open = False  # Until then, the files are as the last learner left them.
        self.episodes: list[Episode] = []
        self.saved = Counters()  # As the checkpoint has them.
        self.best: dict[str, Any] | None = None  # The steps and mean return of the best policy.
        self._config = config
        self._info_keys = info_keys
        self._evaluations = tables.format_rows([tables.header(["step", *tables.SCORES], info_keys)])

    def begin(self, learner: Learner) -> None:
        save_checkpoint(self.path / CHECKPOINT, learner, self.saved, self._config)
        self.reopen()
        save_policy(self.path / POLICY, learner.policy, steps=0)

    def resume(self, counters: Counters, episodes: list[Episode], evaluations: list[Any]) -> None:
        """It changes no file."""
        self.saved, self.episodes = counters, episodes
        self._evaluations += tables.format_rows(evaluations)
        if (self.path / BEST).exists():
            self._read_best()

    def reopen(self) -> None:
        """A resumed run does so after its first update, so that one that fails changes nothing."""
        if self.is_open:
            return
        path, self.is_open = self.path, True
        (path / SUMMARY).unlink(missing_ok=True)  # It tells how the run ended, which is now open.
        write_atomically(path / CONFIG, self._config.encode())
        header = tables.format_rows([tables.header(tables.COLUMNS, self._info_keys)])
        write_atomically(path / EPISODES, header + tables.format_episodes(self.episodes))
        if (path / EVALUATIONS).exists():
            write_atomically(path / EVALUATIONS, self._evaluations)

    def _read_best(self) -> None:
        try:
            about = read_stored(self.path / BEST).about
        except RunError as error:
            log.warning("%s. The next evaluation will replace it", error)
        else:
            if about.mean_return is not None:
                self.best = {"steps": about.steps, "mean_return": about.mean_return}

    def add_episodes(self, episodes: list[Episode]) -> None:
        if episodes:
            with (self.path / EPISODES).open("ab") as file:
                file.write(tables.format_episodes(episodes))
            self.episodes += episodes

    def mean_return(self) -> float | None:
        return mean_of([each.total_reward for each in self.episodes[-WINDOW:]])

    def info_means(self) -> dict[str, float | None]:
        return info_means(self._info_keys, (each.info for each in self.episodes[-WINDOW:]))

    def save(self, learner: Learner, counters: Counters) -> None:
        with contextlib.suppress(FileNotFoundError):  # No reason to lose the weights too.
            sync(self.path / EPISODES)
        save_checkpoint(self.path / CHECKPOINT, learner, counters, self._config)
        self.saved = counters
        save_policy(self.path / POLICY, learner.policy, steps=counters.steps)

    def add_evaluation(self, steps: int, result: dict[str, Any], policy: Policy) -> bool:
        """Return whether the policy is the best so far. Of two that tie, the later is."""
        mean = result["mean_return"]
        is_best = math.isfinite(mean) and (self.best is None or mean >= self.best["mean_return"])
        if is_best:
            save_policy(self.path / BEST, policy, steps=steps, mean_return=mean)
            self.best = {"steps": steps, "mean_return": mean}
        row = [steps, *(result[key] for key in tables.SCORES), *result["info"].values()]
        self._evaluations += tables.format_rows([row])
        write_atomically(self.path / EVALUATIONS, self._evaluations)
        return is_best

    def summarize(self, summary: dict[str, Any]) -> None:
        # JSON has no infinity and no NaN.
        finite = json.loads(json.dumps(summary), parse_constant=lambda _: None)
        write_atomically(self.path / SUMMARY, f"{json.dumps(finite, indent=2)}\n".encode())
