"""What the two algorithms share: the optimiser, its schedule, and the normalisers' upkeep."""

from __future__ import annotations

import abc

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from agentclient.errors import RunError
from agentclient.learn.adam import Adam
from agentclient.learn.collector import Collector
from agentclient.learn.policy import Policy
from agentclient.learn.rollout import Rollout
from agentclient.learn.settings import Settings


class Learner(abc.ABC):
    def __init__(self, policy: Policy, settings: Settings, generator: torch.Generator) -> None:
        self.policy = policy
        self.settings = settings
        self.generator = generator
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
        return self.learn(self.collect(collector), remaining)

    def learn(self, rollout: Rollout, remaining: float) -> dict[str, float]:
        settings = self.settings
        if not len(rollout.rewards):
            return {}
        if not (np.isfinite(rollout.rewards).all() and np.isfinite(rollout.observations[0]).all()):
            raise RunError(
                "an environment returned a reward or an observation that is NaN or infinite"
            )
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
