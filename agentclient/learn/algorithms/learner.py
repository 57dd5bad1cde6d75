"""What the two algorithms share: the optimiser, its schedule, and the normalisers' upkeep."""

from __future__ import annotations

import abc
import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agentclient.errors import RunError
from agentclient.learn.algorithms.optimizer import Adam
from agentclient.learn.algorithms.threads import acting_threads
from agentclient.learn.collecting.collector import Collector
from agentclient.learn.collecting.rollout import Rollout
from agentclient.learn.networks.policy import Policy
from agentclient.learn.settings import Settings

_LARGEST = float(np.finfo(np.float32).max)


class DivergedError(RunError):
    """The learner's state is no longer worth saving."""


class Learner(abc.ABC):
    def __init__(self, policy: Policy, settings: Settings, generator: torch.Generator) -> None:
        self.policy = policy
        self.settings = settings
        self.generator = generator
        self.updates = 0  # Those that this process has begun.
        self.discounted_returns = [0.0] * settings.num_envs  # So far, where rewards are scaled.
        self.optimizer = Adam(
            policy.named_parameters(), settings.adam_epsilon, settings.max_grad_norm
        )

    @abc.abstractmethod
    def collect(self, collector: Collector) -> Rollout: ...

    @abc.abstractmethod
    def update(self, rollout: Rollout, remaining: float) -> dict[str, float]:
        """Learn from a rollout that began with this share of the run to go. Return statistics."""

    def iterate(self, collector: Collector) -> dict[str, float]:
        remaining = 1 - collector.steps / self.settings.steps
        with acting_threads(self.settings.num_envs):
            rollout = self.collect(collector)
        statistics = self.learn(rollout, remaining)
        # A NaN left in the weights would reach the environments, which would then get the blame.
        if not (all(map(math.isfinite, statistics.values())) and self.is_finite()):
            raise DivergedError(
                f"training diverged at step {collector.steps:,}; try a lower --learning-rate"
            )
        return statistics

    def is_finite(self) -> bool:
        buffers = (each.numpy(force=True) for each in self.policy.buffers())
        return self.optimizer.is_finite() and all(np.isfinite(each).all() for each in buffers)

    def learn(self, rollout: Rollout, remaining: float) -> dict[str, float]:
        settings = self.settings
        if not len(rollout.rewards):
            return {}
        _check_numbers(rollout)
        self.updates += 1
        rate = settings.learning_rate * (remaining if settings.anneal_learning_rate else 1)
        self.optimizer.learning_rate = rate
        statistics = self.update(rollout, remaining)
        # Only now, so that the update saw the observations as the policy did when it acted.
        if settings.normalize_observations and rollout.observations[0].size:
            self.policy.observation_moments.update(
                torch.from_numpy(rollout.observations[0][rollout.at])
            )
        return statistics | {"learning_rate": rate}

    def rewards(self, rollout: Rollout) -> NDArray[np.float64]:
        return np.sign(rollout.rewards) if self.settings.clip_rewards else rollout.rewards

    def tensor(self, array: NDArray[np.float64]) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.policy.device)


def _check_numbers(rollout: Rollout) -> None:
    """Of all that the update would use. The networks compute in float32."""
    rewards = faults = ~(np.abs(rollout.rewards) <= _LARGEST)
    for batch in rollout.observations:
        if batch.dtype.kind == "f" and not np.isfinite(batch).all():
            bad: Any = ~np.isfinite(batch).reshape(len(batch), -1).all(1)
            faults = faults | bad[rollout.at] | (bad[rollout.next_at] & ~rollout.terminated)
    if faults.any():
        first = faults.argmax()  # It may have caused the others, through the next action.
        what = "a reward" if rewards[first] else "an observation"
        raise RunError(
            f"environment {rollout.envs[first]} returned {what} that is NaN or infinite, or too "
            "large for float32. Nothing was learnt from it"
        )
