"""A parallel PettingZoo environment as one of a vector's, for which all else then works unchanged.

Its observation holds what each agent has received, and `agentclient/parallel_vector.py` takes that
apart again. Its episode ends when no agent is left.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_empty_array

from envserver.wire.frames.codecs import Transition
from envserver.worker.errors import RefusedError, UnsendableError

_FLAG: Any = np.bool_


class AllAgents:
    """Attributes and methods that it lacks are looked for in `env`, as behind any wrapper."""

    def __init__(self, env: Any) -> None:
        if not (agents := [*getattr(env, "possible_agents", ())]):
            raise RefusedError("a vector of PettingZoo environments needs their possible_agents")
        self.env, self.unwrapped, self._agents = env, env.unwrapped, agents
        self.metadata, self.render_mode = env.metadata, getattr(env, "render_mode", None)
        observed = spaces.Dict([(agent, env.observation_space(agent)) for agent in agents])
        self.action_space = spaces.Dict([(agent, env.action_space(agent)) for agent in agents])
        self.observation_space = spaces.Tuple(
            (
                observed,
                spaces.Box(-np.inf, np.inf, (len(agents),), np.float64),  # The rewards.
                # Who is terminated, truncated, in this result, and to act next:
                spaces.Box(0, 1, (4, len(agents)), _FLAG),
            )
        )
        self._absent = {agent: _zeros(space) for agent, space in observed.items()}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        observations, infos = self.env.reset(seed=seed, options=options)
        return self._observe(observations, {}, {}, {}), _without_empty(infos)

    def step(self, actions: dict[Any, Any]) -> Transition:
        *results, infos = self.env.step({agent: actions[agent] for agent in self.env.agents})
        observation = self._observe(*results)
        return observation, observation[1].sum(), not self.env.agents, False, _without_empty(infos)

    def _observe(self, observations: Any, rewards: Any, terminated: Any, truncated: Any) -> Any:
        agents, acting = self._agents, self.env.agents
        if strangers := {*acting} - self._absent.keys():
            raise UnsendableError(None, f"has the agent {strangers.pop()!r}, which is not possible")
        flags = [
            [terminated.get(agent, False) for agent in agents],
            [truncated.get(agent, False) for agent in agents],
            [agent in observations for agent in agents],
            [agent in acting for agent in agents],
        ]
        return (
            {agent: observations.get(agent, absent) for agent, absent in self._absent.items()},
            np.array([rewards.get(agent, 0.0) for agent in agents], np.float64),
            np.array(flags, np.bool_),
        )

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


def _zeros(space: spaces.Space[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _zeros(each) for key, each in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_zeros, space))
    batch: Any = create_empty_array(space, 1)
    return batch[0]


def _without_empty(infos: Any) -> dict[Any, Any]:
    return {agent: info for agent, info in infos.items() if type(info) is not dict or info}
