"""A vector of parallel PettingZoo environments, with a batch for each agent."""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import batch_space, create_empty_array
from numpy.typing import NDArray

from agentclient.errors import RefusedError
from agentclient.recording import Recording
from agentclient.servers.addresses import Addresses
from agentclient.stepping.snapshots import Snapshot
from agentclient.vector import make_vec
from agentclient.vector_env import Flags, RemoteVectorEnv
from envserver.wire import envserver_pb2 as pb

ByAgent = dict[Any, Any]

_TERMINATED, _TRUNCATED, _PRESENT, _ACTING = range(4)  # As in envserver/worker/loading/parallel.py.


def make_parallel_vec(
    address: Addresses | None = None, num_envs: int = 1, **options: Any
) -> RemoteParallelVectorEnv:
    """Open a vector of `pettingzoo.ParallelEnv`s. It takes the arguments of `make_vec`."""
    private = pb.Open(interface=pb.PARALLEL)
    return RemoteParallelVectorEnv(make_vec(address, num_envs, _private=private, **options))


class RemoteParallelVectorEnv:
    """What `make_parallel_vec` returns. Each result maps every possible agent to a batch.

    An agent that is absent has zeros there, and its action is ignored. An environment's episode
    ends, and it resets as in `make_vec`, when no agent is left.

    Attributes:
        present: For each agent, in which environments the last reward and flags were its own.
        acting: For each agent, in which environments its next action counts.
        ended: Which environments ended an episode in the last step.
    """

    present: dict[Any, Flags]
    acting: dict[Any, Flags]
    ended: Flags

    def __init__(self, vector: RemoteVectorEnv) -> None:
        self._vector, self.num_envs, self.metadata = vector, vector.num_envs, vector.metadata
        spaces: Any = vector.single_observation_space, vector.single_action_space
        self._observation_spaces, self._action_spaces = spaces[0][0], spaces[1]
        self.possible_agents, self.render_mode = [*self._action_spaces], vector.render_mode
        self._batched = {
            role: {agent: batch_space(space, self.num_envs) for agent, space in own.items()}
            for role, own in (("observation", self._observation_spaces), ("action", spaces[1]))
        }
        self._note(np.zeros((self.num_envs, 4, len(self.possible_agents)), np.bool_), None)

    def single_observation_space(self, agent: Any) -> Space[Any]:
        return self._observation_spaces[agent]  # type: ignore[no-any-return]

    def single_action_space(self, agent: Any) -> Space[Any]:
        return self._action_spaces[agent]  # type: ignore[no-any-return]

    def observation_space(self, agent: Any) -> Space[Any]:
        """Of a batch."""
        return self._batched["observation"][agent]

    def action_space(self, agent: Any) -> Space[Any]:
        """Of a batch."""
        return self._batched["action"][agent]

    def reset(self, seed: Any = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        """As on `make_vec`'s vector."""
        return self._begin(*self._vector.reset(seed=seed, options=options))

    def _begin(self, batch: Any, infos: ByAgent) -> tuple[ByAgent, ByAgent]:
        self._note(batch[2], None)
        return batch[0], self._for_all(infos)

    def step(
        self, actions: Mapping[Any, Any]
    ) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """An agent that acts in no environment may be left out of `actions`."""
        given = {agent: self._actions_of(agent, actions) for agent in self.possible_agents}
        acted = self._flags[:, _ACTING]
        (observations, rewards, flags), _, over, has_failed, infos = self._vector.step(given)
        rewards, flags = rewards.copy(), flags.copy()
        for env in np.flatnonzero(infos.get("_final_obs", ())):  # It has been reset already.
            infos["final_obs"][env], rewards[env], last = infos["final_obs"][env]
            flags[env, :_ACTING] = last[:_ACTING]
        for env in np.flatnonzero(has_failed):  # Its worker has been restarted.
            rewards[env], flags[env, _TERMINATED] = 0, False
            flags[env, _TRUNCATED] = flags[env, _PRESENT] = acted[env]
            flags[env, _ACTING] &= "final_obs" in infos
        self._note(flags, over | has_failed)
        columns = rewards, flags[:, _TERMINATED], flags[:, _TRUNCATED]
        first, second, third = map(self._by_agent, columns)
        return observations, first, second, third, self._for_all(infos)

    def _actions_of(self, agent: Any, actions: Mapping[Any, Any]) -> Any:
        if agent in actions:
            return actions[agent]
        if self.acting[agent].any():
            raise RefusedError(f"there are no actions for the agent {agent!r}")
        return create_empty_array(self._action_spaces[agent], self.num_envs)

    def _note(self, flags: Flags, ended: Flags | None) -> None:
        self._flags = flags.copy()
        self.present, self.acting = (self._by_agent(flags[:, at]) for at in (_PRESENT, _ACTING))
        self.ended = np.zeros(self.num_envs, np.bool_) if ended is None else ended

    def _by_agent(self, table: NDArray[Any]) -> ByAgent:
        return dict(zip(self.possible_agents, table.T.copy(), strict=True))

    def _for_all(self, infos: ByAgent) -> ByAgent:
        return {agent: {} for agent in self.possible_agents} | infos

    def state(self) -> NDArray[Any]:
        """The global state of each environment."""
        return np.array(self.call("state"))

    def render(self) -> tuple[Any, ...]:
        return self._vector.render()

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """This and the methods that follow are as on `make_vec`'s vector."""
        return self._vector.call(name, *args, **kwargs)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self._vector.get_attr(name)

    def set_attr(self, name: str, values: Any) -> None:
        self._vector.set_attr(name, values)

    def snapshot(self) -> Snapshot:
        return self._vector._driver.snapshot((self._flags, self.ended.copy()))

    def restore(self, snapshot: Snapshot) -> None:
        flags, ended = self._vector._driver.restore(snapshot)
        self._note(flags, ended.copy())

    def recording(self, index: int) -> Recording:
        return self._vector.recording(index)

    def replay(self, recordings: Sequence[Recording]) -> tuple[ByAgent, ByAgent]:
        return self._begin(*self._vector.replay(recordings))

    @property
    def restarts(self) -> int:
        return self._vector.restarts

    def as_sb3(self) -> Any:
        """A VecEnv of Stable-Baselines3, in which every agent is one environment."""
        return importlib.import_module("agentclient.parallel_sb3").AgentsVecEnv(self)

    def close(self) -> None:
        self._vector.close()

    def __enter__(self) -> RemoteParallelVectorEnv:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
