"""A group of one PettingZoo environment, parallel or with turns."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from gymnasium import Space, spaces

from envserver.wire import envserver_pb2 as pb
from envserver.worker.errors import RefusedError
from envserver.worker.groups.group import Group, reset
from envserver.worker.groups.state import Loss

Report = dict[str, Any]  # What the call returned, and the attributes that it may have changed.

_PARALLEL_STEP = ("observations", "rewards", "terminations", "truncations", "infos")
_AEC_STATE = ("agent_selection", "rewards", "_cumulative_rewards", *_PARALLEL_STEP[2:])


def interface_of(env: Any) -> pb.Interface:
    """PettingZoo is optional, but whatever is made with it has imported it."""
    if pettingzoo := sys.modules.get("pettingzoo"):
        if isinstance(env, pettingzoo.ParallelEnv):
            return pb.PARALLEL
        if isinstance(env, pettingzoo.AECEnv):
            return pb.AEC
    return pb.GYMNASIUM


class MultiAgentGroup(Group[Any, Report]):
    """As with a single environment, it never resets by itself."""

    def reset(self, rows: Sequence[int], seeds: list[Any], options: list[Any]) -> Report:
        result = reset(self.envs[0], self.state.begin_reset(0, seeds[0]), options[0])
        self.state.resetting = False
        return self._report(("observations", "infos"), result)

    def step(self, rows: Sequence[int], actions: Any) -> Report:
        return self._report(_PARALLEL_STEP, self.envs[0].step(actions))

    def _report(self, names: Sequence[str], result: Any) -> Report:
        env = self.envs[0]
        if interface_of(env) == pb.PARALLEL:
            return {"agents": env.agents, **dict(zip(names, result, strict=True))}
        return {name: getattr(env, name) for name in ("agents", *_AEC_STATE)}

    def query(self, method: int, agent: Any) -> list[Any]:
        """What the method returns, or nothing if it is not implemented."""
        env = self.envs[0]
        if method not in pb.AgentQuery.Method.values():
            raise RefusedError(f"this server knows no agent query {method}")
        if method == pb.AgentQuery.ATTRIBUTES:
            names = ("agents", *_AEC_STATE)
            return [{name: getattr(env, name) for name in names if hasattr(env, name)}]
        try:
            if method == pb.AgentQuery.STATE:
                return [env.state()]
            return [getattr(env, pb.AgentQuery.Method.Name(method).lower())(agent)]
        except NotImplementedError:
            return []

    def spaces(self, row: int) -> tuple[Space[Any], Space[Any]]:
        env = self.envs[0]
        agents = getattr(env, "possible_agents", [])  # Some make their agents as they go.
        return (
            spaces.Dict([(agent, env.observation_space(agent)) for agent in agents]),
            spaces.Dict([(agent, env.action_space(agent)) for agent in agents]),
        )

    def recover(self, loss: Loss) -> None:
        raise RefusedError("only a vector can recover; reset this environment instead")
