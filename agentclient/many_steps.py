"""`step_many` and `rollout`, which every kind of environment and vector has alike."""

from __future__ import annotations

import abc
from typing import Any

from agentclient.stepping.sources import GivenActions, Observations, Policy, Source, is_last_only
from agentclient.stepping.transitions import Transitions as Transitions


class ManySteps(abc.ABC):
    _driver: Any

    @abc.abstractmethod
    def _run_sequence(self, source: Source, last_only: bool) -> Transitions: ...

    def step_many(self, actions: Any, *, observations: Observations = "all") -> Transitions:
        """Do what `step(actions[0])`, `step(actions[1])` and so on would, in one message.

        A single environment stops at its episode's end. The timeout counts for each step.

        Args:
            actions: A list or an array, in which each item is what `step` takes.
            observations: With "last", only the last step's travel.
        """
        return self._run_sequence(GivenActions(actions), is_last_only(observations))

    def rollout(
        self,
        policy: Any,
        steps: int,
        *,
        seed: int | None = None,
        deterministic: bool = False,
        weights: Any = None,
        observations: Observations = "all",
    ) -> Transitions:
        """Let the workers act by a policy. It returns what `step_many` of its `actions` would.

        Args:
            policy: What `agentclient.load` returns, or the name of one that the server offers with
                `--policy`. A drop-in vector also takes any callable from a batch of observations
                to a batch of actions.
            steps: How many.
            seed: Of the policy's samples. By default they differ from call to call.
            deterministic: Take the likeliest actions, and no samples.
            weights: Plain data, from which the server makes the policy that it offers.
            observations: As for `step_many`.
        """
        worker, offered = self._driver.workers[0], self._driver.environment.policies
        source = Policy(worker, offered, policy, steps, seed, deterministic, weights)
        return self._run_sequence(source, is_last_only(observations))
