"""A vector of PettingZoo environments for Stable-Baselines3, in which every agent is one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from agentclient.errors import RefusedError
from agentclient.infos import info_of
from agentclient.parallel_vector import ByAgent, RemoteParallelVectorEnv
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.tree import Tree


class AgentsVecEnv(VecEnv):
    """Row `env * agents + agent`. An absent agent sees zeros, and its info says "absent"."""

    def __init__(self, envs: RemoteParallelVectorEnv) -> None:
        self._envs, self._driver, self._agents = envs, envs._vector._driver, envs.possible_agents
        first, *others = [
            (envs.single_observation_space(each), envs.single_action_space(each))
            for each in self._agents
        ]
        if any(each != first for each in others):
            raise RefusedError("SB3 needs the same spaces for all agents; SuperSuit can pad them")
        if envs._vector.autoreset_mode is not AutoresetMode.SAME_STEP:
            raise RefusedError('for SB3, open the vector with autoreset_mode="SameStep"')
        self._tree = Tree(first[0])
        super().__init__(envs.num_envs * len(self._agents), *first)

    def _rows(self, batches: Sequence[Any]) -> Any:
        stacked = np.stack(batches, 1)
        return stacked.reshape(self.num_envs, *stacked.shape[2:])

    def _observations(self, observations: ByAgent) -> Any:
        return self._tree.join(
            self._rows([leaf.pick(observations[agent]) for agent in self._agents])
            for leaf in self._tree.leaves
        )

    def reset(self) -> Any:
        seeds, options = self._seeds[: self._envs.num_envs], self._options[0] or None
        observations, _ = self._envs.reset(seeds, options)
        self._reset_seeds()
        self._reset_options()
        return self._observations(observations)

    def step_async(self, actions: Any) -> None:
        self._actions = {
            agent: actions[at :: len(self._agents)] for at, agent in enumerate(self._agents)
        }

    def step_wait(self) -> VecEnvStepReturn:
        envs = self._envs
        observations, *columns, batched = envs.step(self._actions)
        rewards, terminated, truncated, present = (
            self._rows([*each.values()]) for each in (*columns, envs.present)
        )
        stacked, dones, infos = self._observations(observations), terminated | truncated, []
        for row in range(self.num_envs):
            env, agent = row // len(self._agents), self._agents[row % len(self._agents)]
            own = batched["final_info"] if envs.ended[env] else batched
            info = info_of(own.get(agent, {}), env) if present[row] else {"absent": True}
            info["TimeLimit.truncated"] = bool(truncated[row] and not terminated[row])
            if dones[row] and envs.ended[env]:
                info["terminal_observation"] = batched["final_obs"][env][agent]
            elif dones[row]:
                info["terminal_observation"] = self._tree.join(
                    e[row] for e in self._tree.split(stacked)
                )
            infos.append(info)
        return stacked, rewards.astype(np.float32), dones, infos

    def _reach(self, indices: VecEnvIndices, *command: Any) -> list[Any]:
        """Each environment is asked once, for all its agents."""
        wanted = self._envs_of(indices)
        envs = self._driver.check_ids(sorted({*wanted}))
        found = dict(zip(envs, self._driver.attribute(envs, *command), strict=True))
        return [found[env] for env in wanted]

    def _envs_of(self, indices: VecEnvIndices) -> list[int]:
        return [range(self.num_envs)[at] // len(self._agents) for at in self._get_indices(indices)]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._reach(indices, pb.Attribute.GET, attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        envs = self._driver.check_ids(sorted({*self._envs_of(indices)}))
        self._driver.set_attribute(envs, attr_name, [value] * len(envs))

    def env_method(
        self,
        method_name: str,
        *method_args: Any,
        indices: VecEnvIndices = None,
        **method_kwargs: Any,
    ) -> list[Any]:
        return self._reach(indices, pb.Attribute.CALL, method_name, [[*method_args], method_kwargs])

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False] * len(self._envs_of(indices))

    def get_images(self) -> Sequence[Any]:
        return self._envs.render()

    def close(self) -> None:
        self._envs.close()
