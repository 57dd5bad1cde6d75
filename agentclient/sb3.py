"""Remote environments for Stable-Baselines3."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from agentclient.addresses import Addresses
from agentclient.errors import RefusedError
from agentclient.vector import make_vec
from envserver.wire import envserver_pb2 as pb

__all__ = ["RemoteVecEnv"]


class RemoteVecEnv(VecEnv):
    """A VecEnv whose results are those of `DummyVecEnv`.

    It takes the arguments of `agentclient.make_vec`, except `autoreset_mode` and `copy`.
    """

    def __init__(self, address: Addresses | None = None, num_envs: int = 1, **options: Any) -> None:
        self._vector = make_vec(
            address, num_envs, autoreset_mode=AutoresetMode.SAME_STEP, copy=True, **options
        )
        self._pool = self._vector._pool
        super().__init__(
            num_envs, self._vector.single_observation_space, self._vector.single_action_space
        )
        self.metadata = {k: v for k, v in self._vector.metadata.items() if k != "autoreset_mode"}

    @property
    def transport(self) -> str:
        """The transport in use: "shm", "grpc" or "mixed"."""
        return self._vector.transport

    def reset(self) -> Any:
        options = [each or None for each in self._options]
        parts = self._pool.reset(range(self.num_envs), list(self._seeds), options)
        self.reset_infos = [info for part in parts for info in part.infos()]
        self._reset_seeds()
        self._reset_options()
        return self._pool.batch.observations(copy=True)

    def step_async(self, actions: Any) -> None:
        self._pool.send_all(self._columns(actions), False)

    def _columns(self, actions: Any) -> list[Any]:
        tree = self._pool.workers[0].actions
        if tree.nested:  # SB3 has a list of whole actions where Gymnasium has a nest of batches.
            actions = tree.join([leaf.pick(each) for each in actions] for leaf in tree.leaves)
        return self._pool.columns(actions, self.num_envs)

    def step_wait(self) -> VecEnvStepReturn:
        parts, batch = self._pool.receive_all(), self._pool.batch
        if not parts:
            raise RefusedError("step_wait needs a step_async before it")
        out_of_time = (batch.truncated & ~batch.terminated).tolist()
        infos = []
        for part in parts:
            finals = part.side.get("finals", {})
            for at, (env, info) in enumerate(zip(part.envs, part.infos(), strict=True)):
                extra = {"TimeLimit.truncated": out_of_time[env]}
                if at in finals:
                    self.reset_infos[env] = info
                    extra["terminal_observation"], info = finals[at]
                infos.append(info | extra)
        dones = batch.terminated | batch.truncated
        return batch.observations(copy=True), batch.rewards.astype(np.float32), dones, infos

    def get_images(self) -> Sequence[Any]:
        return self._pool.render() if self.render_mode == "rgb_array" else [None] * self.num_envs

    def has_attr(self, attr_name: str) -> bool:
        if attr_name.startswith("_"):
            return False
        return "missing" not in self._pool.attribute(
            self._ids(None), pb.Attribute.INSPECT, attr_name
        )

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._pool.attribute(self._ids(indices), pb.Attribute.GET, attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        envs = self._ids(indices)
        self._pool.set_attribute(envs, attr_name, [value] * len(envs))

    def env_method(
        self,
        method_name: str,
        *method_args: Any,
        indices: VecEnvIndices = None,
        **method_kwargs: Any,
    ) -> list[Any]:
        arguments = [list(method_args), method_kwargs]
        return self._pool.attribute(self._ids(indices), pb.Attribute.CALL, method_name, arguments)

    def env_is_wrapped(
        self,
        wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]],
        indices: VecEnvIndices = None,
    ) -> list[bool]:
        name = f"{wrapper_class.__module__}.{wrapper_class.__qualname__}"
        return [name in self._pool.fleet.environment.wrappers] * len(self._ids(indices))

    def _ids(self, indices: VecEnvIndices) -> list[int]:
        envs = self._get_indices(indices)
        return self._pool.check_ids([env + self.num_envs if env < 0 else env for env in envs])

    def close(self) -> None:
        self._vector.close()
