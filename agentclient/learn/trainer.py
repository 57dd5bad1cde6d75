"""The training loop: updates, records and checkpoints until something says stop."""

from __future__ import annotations

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import Space

from agentclient.errors import RunError
from agentclient.learn.architecture import Architecture, describe_inputs, describe_output
from agentclient.learn.collector import Collector
from agentclient.learn.curves import WINDOW, Board
from agentclient.learn.learner import Learner
from agentclient.learn.policy import Policy
from agentclient.learn.ppo import Ppo
from agentclient.learn.progress import Display, Progress
from agentclient.learn.reinforce import Reinforce
from agentclient.learn.run import Run
from agentclient.learn.settings import Settings
from agentclient.learn.storage import Counters

Callback = Callable[[Progress], bool | None]


def make_learner(
    settings: Settings, observation_space: Space[Any], action_space: Space[Any]
) -> Learner:
    architecture = Architecture(
        inputs=describe_inputs(observation_space),
        output=describe_output(action_space),
        hidden=settings.hidden,
        activation=settings.activation,
        dropout=settings.dropout,
        critic=settings.algo == "ppo",
        normalize_observations=settings.normalize_observations,
    )
    generator = torch.Generator().manual_seed(settings.seed)
    with torch.random.fork_rng([]):  # Leave the caller's own generator as it was.
        policy = Policy(architecture)
    policy.initialize(settings.init, settings.log_std, generator)
    policy.to(choose_device(settings.device))
    return (Ppo if settings.algo == "ppo" else Reinforce)(policy, settings, generator)


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in usable and not (name == "cuda" and len(usable) > 1):
        raise RunError(f"torch has no device {name!r} here; it has {', '.join(usable)}")
    return torch.device(name)


def env_seed(seed: int, purpose: int) -> int:
    """Environment i gets this plus i, so neighbouring run seeds must not give neighbouring ones."""
    return int(np.random.SeedSequence([seed, purpose]).generate_state(1)[0] >> 2)


class Trainer:
    def __init__(self, envs: Any, learner: Learner, run: Run, counters: Counters) -> None:
        self.counters = counters
        self._before = counters  # This process's share of the run comes on top.
        self._envs = envs
        self._learner = learner
        self._run = run

    def mean_return(self) -> float | None:
        recent = self._run.episodes[-WINDOW:]
        return sum(each.total_reward for each in recent) / len(recent) if recent else None

    def train(self, callback: Callback | None, display: Display | None) -> str:
        """Return why it stopped. However it stops, with an exception too, it saves a checkpoint."""
        learner, settings = self._learner, self._learner.settings
        seed = env_seed(settings.seed, 1 + self.counters.steps)
        board = Board(self._run.path, self.counters.steps)
        try:
            collector = Collector(
                self._envs, learner.policy, learner.generator, seed, self.counters.steps
            )
            with _politely_interrupted(collector.stop):
                return self._loop(collector, board, callback, display)
        finally:
            board.close()
            self.counters = self.counters.model_copy(update={"restarts": self._restarts()})
            if all(each.isfinite().all() for each in learner.policy.parameters()):
                self._run.save(learner, self.counters)

    def _loop(
        self, collector: Collector, board: Board, callback: Callback | None, display: Display | None
    ) -> str:
        learner, run = self._learner, self._run
        start = saved_at = time.perf_counter()
        while True:
            statistics = learner.iterate(collector)
            if not all(map(math.isfinite, statistics.values())):
                raise RunError(
                    f"training diverged at step {collector.steps}; try a lower --learning-rate"
                )
            progress = self._record(collector, time.perf_counter() - start)
            why = self._reason_to_stop(progress, bool(callback and callback(progress)))
            scalars = {f"train/{name}": value for name, value in statistics.items()}
            scalars["train/steps_per_second"] = progress.steps / progress.seconds
            if progress.mean_return is not None:
                scalars["episodes/mean_return"] = progress.mean_return
            board.add(progress.steps, scalars, last=bool(why))
            if display:
                display.show(progress, last=bool(why))
            if why:
                return why
            if time.perf_counter() - saved_at >= learner.settings.checkpoint_seconds:
                run.save(learner, self.counters)
                saved_at = time.perf_counter()

    def _record(self, collector: Collector, seconds: float) -> Progress:
        episodes = collector.take_episodes()
        self._run.add_episodes(episodes)
        counters = self.counters = Counters(
            steps=collector.steps,
            episodes=len(self._run.episodes),
            seconds=self._before.seconds + seconds,
            restarts=self._restarts(),
        )
        return Progress(
            run_dir=self._run.path,
            steps=counters.steps,
            total_steps=self._learner.settings.steps,
            seconds=counters.seconds,
            episodes=counters.episodes,
            mean_return=self.mean_return(),
            returns=tuple(each.total_reward for each in episodes),
        )

    def _restarts(self) -> int:
        return self._before.restarts + int(self._envs.restarts)

    def _reason_to_stop(self, progress: Progress, asked: bool) -> str:
        if (
            self._learner.settings.stop_at_threshold
            and progress.episodes >= WINDOW
            and progress.mean_return >= self._envs.spec.reward_threshold
        ):
            return "threshold"
        return "steps" if progress.steps >= progress.total_steps else "callback" if asked else ""


@contextlib.contextmanager
def _politely_interrupted(stop: threading.Event) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM lets an update finish, so that the checkpoint is whole."""

    def interrupt(number: int, frame: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    numbers = (
        (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    previous = [(number, signal.signal(number, interrupt)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in previous:
            signal.signal(number, handler)
