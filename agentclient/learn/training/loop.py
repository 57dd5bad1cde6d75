"""The training loop: updates, records and checkpoints until something says stop."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import Space

from agentclient.errors import EnvError, RemoteError, RunError
from agentclient.learn.algorithms.learner import DivergedError, Learner
from agentclient.learn.algorithms.ppo import Ppo
from agentclient.learn.algorithms.reinforce import Reinforce
from agentclient.learn.collecting.collector import Collector
from agentclient.learn.collecting.episodes import WINDOW
from agentclient.learn.collecting.masks import MasksLostError
from agentclient.learn.inference.evaluation import describe_evaluation
from agentclient.learn.inference.trained_policy import TrainedPolicy
from agentclient.learn.networks.architecture import Architecture
from agentclient.learn.networks.policy import Policy
from agentclient.learn.runs import under_way
from agentclient.learn.runs.curves import EventWriter
from agentclient.learn.runs.directory import Run
from agentclient.learn.runs.storage import Counters
from agentclient.learn.settings import Settings
from agentclient.learn.training.boundaries import Boundary, replay_episodes, take_up
from agentclient.learn.training.evaluator import RunEvaluator
from agentclient.learn.training.interrupts import Interrupts
from agentclient.learn.training.progress import Display, Progress, offer_policy
from agentclient.vector_env import OnFailure
from envserver.policy.spaces import describe_inputs, describe_output

log = logging.getLogger("agentclient")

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
        action_mask=settings.action_mask,
    )
    generator = torch.Generator().manual_seed(settings.seed)
    with torch.random.fork_rng([]):  # Leave the caller's own generator as it was.
        policy = Policy(architecture)
    policy.initialize(settings.init, settings.log_std, generator)
    policy.to(choose_device(settings.device, architecture))
    return (Ppo if settings.algo == "ppo" else Reinforce)(policy, settings, generator)


def choose_device(name: str, architecture: Architecture) -> torch.device:
    if name == "auto":  # A small network is quicker on the CPU, where it is also repeatable.
        has_images = any(each.kind == "image" for each in architecture.inputs)
        name = "cuda" if has_images and torch.cuda.is_available() else "cpu"
    usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in usable and not (name == "cuda" and len(usable) > 1):
        raise RunError(f"torch has no device {name!r} here; it has {', '.join(usable)}")
    return torch.device(name)


def env_seed(seed: int, purpose: int) -> int:
    """Environment i gets this plus i, so neighbouring run seeds must not give neighbouring ones."""
    return int(np.random.SeedSequence([seed, purpose]).generate_state(1)[0] >> 2)


@dataclass
class TrainingLoop:
    envs: Any
    learner: Learner
    run: Run
    counters: Counters
    evaluator: RunEvaluator
    events: EventWriter
    interrupts: Interrupts
    on_failure: OnFailure
    callback: Callback | None
    display: Display | None

    def __post_init__(self) -> None:
        self._before = self.counters  # This process's share of the run comes on top.
        self._settings = self.learner.settings
        self._boundary: Boundary | None = None

    def train(self, earlier: under_way.UnderWay | None) -> str:
        """Return why it stopped. Unless it has diverged, it saves a checkpoint however it stops."""
        diverged = False
        try:
            if self.counters.steps < self._settings.steps:
                return self._loop(earlier)
            self.run.reopen()
            return "steps"
        except DivergedError:
            diverged = True
            raise
        finally:
            self.counters = self.counters.model_copy(update={"restarts": self._restarts()})
            if self.run.is_open and not diverged and self.learner.is_finite():
                self._save()

    def _loop(self, earlier: under_way.UnderWay | None) -> str:
        learner, settings, steps = self.learner, self._settings, self.counters.steps
        seed = env_seed(settings.seed, 1 + steps)
        reader, replayed = (
            self.evaluator.info_reader,
            replay_episodes(self.envs, earlier) if earlier else None,
        )
        collector = Collector(
            self.envs, learner.policy, learner.generator, seed, steps, reader, replayed
        )
        collector.stop = self.interrupts.stop
        if earlier:
            take_up(earlier, collector, learner)
        self._boundary = Boundary(self.envs, collector, learner)
        start = saved_at = time.perf_counter()
        while True:
            steps = collector.steps
            statistics = self._iterate(collector)
            returns = self._record(collector, time.perf_counter() - start)
            why, every, evaluation = self._reason_to_stop(), settings.eval_every, None
            if every and not why and collector.steps // every > steps // every:
                paused = time.perf_counter()
                evaluation = self._evaluate_on_the_way()
                start += time.perf_counter() - paused
            progress = self._progress(returns, evaluation)
            if self.callback:
                offer_policy(progress, lambda: TrainedPolicy(learner.policy.snapshot()))
                asked = self.callback(progress)
                why = why or ("callback" if asked else "")
            self._report(progress, statistics, last=bool(why))
            if why:
                return why
            offer_policy(progress, None)
            if time.perf_counter() - saved_at >= settings.checkpoint_seconds:
                self._save()
                saved_at = time.perf_counter()

    def _iterate(self, collector: Collector) -> dict[str, float]:
        try:
            return self.learner.iterate(collector)
        except MasksLostError as lost:
            assert lost.__cause__ is not None
            if self.on_failure == "raise":
                raise lost.__cause__ from None
        collector.restart()  # The other workers' masks went with it. A reset restarts the dead one.
        return {}

    def _save(self) -> None:
        with self.interrupts.saving():
            path, steps = self.run.path, self.counters.steps
            is_unfinished = steps < self._settings.steps
            episodes = is_unfinished and self._boundary and self._boundary.go_back(self.learner)
            if episodes and steps:
                under_way.write(path, steps, episodes)
            self.run.save(self.learner, self.counters)
            under_way.remove(path, but_steps=steps if episodes else None)

    def _record(self, collector: Collector, seconds: float) -> tuple[float, ...]:
        """Return the returns of the new episodes."""
        episodes = collector.take_episodes()
        with self.interrupts.saving():
            self.run.reopen()
            self.run.add_episodes(episodes)
            self.counters = Counters(
                steps=collector.steps,
                episodes=len(self.run.episodes),
                seconds=self._before.seconds + seconds,
                restarts=self._restarts(),
            )
            self._boundary = Boundary(self.envs, collector, self.learner)
        return tuple(each.total_reward for each in episodes)

    def _progress(self, returns: tuple[float, ...], evaluation: dict[str, Any] | None) -> Progress:
        return Progress(
            run_dir=self.run.path,
            steps=self.counters.steps,
            total_steps=self._settings.steps,
            seconds=self.counters.seconds,
            episodes=self.counters.episodes,
            mean_return=self.run.mean_return(),
            returns=returns,
            info=self.run.info_means(),
            evaluation=evaluation,
        )

    def _report(self, progress: Progress, statistics: dict[str, float], last: bool) -> None:
        if last or self.events.is_due():
            speed = {"steps_per_second": progress.steps / progress.seconds}
            self.events.add(progress.steps, "train", statistics | speed)
            means = progress.info | {"mean_return": progress.mean_return}
            self.events.add(progress.steps, "episodes", means)
        if self.display:
            self.display.show(progress, last)

    def evaluate(self) -> tuple[dict[str, Any], str]:
        """The present policy's result, and a line that describes it."""
        policy, steps = self.learner.policy.snapshot(), self.counters.steps
        result = self.evaluator.evaluate(policy, self.interrupts.stop, self.on_failure)
        self.events.add(
            steps, "evaluation", result["info"] | {"mean_return": result["mean_return"]}
        )
        keeps_best = self._settings.eval_every or self.run.best
        is_best = keeps_best and self.run.add_evaluation(steps, result, policy)
        return result, describe_evaluation(result) + ("; the best so far" if is_best else "")

    def _evaluate_on_the_way(self) -> dict[str, Any] | None:
        try:
            result, line = self.evaluate()
        except RemoteError as error:
            if isinstance(error, EnvError) and self.on_failure == "raise":
                raise
            cause = str(error).splitlines()[0]
            log.warning("no evaluation at step %s: %s", f"{self.counters.steps:,}", cause)
            return None
        if self.display:
            self.display.say(f"Evaluation at step {self.counters.steps:,}: {line}")
        return result

    def _restarts(self) -> int:
        return self._before.restarts + int(self.envs.restarts)

    def _reason_to_stop(self) -> str:
        if (
            self._settings.stop_at_threshold
            and self.counters.episodes >= WINDOW
            and self.run.mean_return() >= self.envs.spec.reward_threshold
        ):
            return "threshold"
        return "steps" if self.counters.steps >= self._settings.steps else ""
