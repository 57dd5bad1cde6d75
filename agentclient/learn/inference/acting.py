"""How a trained policy acts when its caller steps: with its masks, and a worker's noise."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agentclient.evaluating.actors import Actor, Call, row_of
from agentclient.learn.collecting import masks
from agentclient.learn.inference.trained_policy import TrainedPolicy, check_fit
from agentclient.learn.networks.policy import Policy
from envserver.wire.frames.tree import Tree


class EpisodeActor:
    """Acts in one environment. Call `begin` after each reset."""

    def __init__(self, policy: Policy, deterministic: bool) -> None:
        self.trained = TrainedPolicy(policy, as_in_workers=True)
        self._architecture, self._deterministic = policy.architecture, deterministic

    def begin(self, seed: int, info: Mapping[str, Any], call: Call) -> None:
        """`call` calls a method of the environment."""
        self._call, self._source = call, None
        if self._architecture.action_mask:
            self._source = masks.require_source(self._architecture, info, call)
        self.trained.seed(seed)

    def act(self, observation: Any, info: Mapping[str, Any]) -> Any:
        source, architecture = self._source, self._architecture
        mask = source and masks.single_mask(architecture, source, observation, info, self._call)
        return self.trained.predict(observation, self._deterministic, mask)


class VectorActor(Actor):
    """Row by row, so that no action can depend on which others are under way."""

    def __init__(self, policy: Policy, vector: Any, deterministic: bool) -> None:
        self._actors = [EpisodeActor(policy, deterministic) for _ in range(vector.num_envs)]
        self._tree, self.needs_infos = (
            Tree(vector.single_observation_space),
            policy.architecture.action_mask,
        )
        check_fit(self._actors[0].trained, self._tree.space, vector.single_action_space)

    def begin(self, env: int, seed: int, info: dict[str, Any], call: Call) -> None:
        self._actors[env].begin(seed, info, call)

    def act(self, envs: Sequence[int], observations: Any, infos: list[Any]) -> list[Any]:
        rows = ((env, row_of(self._tree, observations, env)) for env in envs)
        return [np.array([self._actors[env].act(each, infos[env]) for env, each in rows])]
