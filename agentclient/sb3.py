"""Remote environments for Stable-Baselines3."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from agentclient.errors import RefusedError
from agentclient.private_server import EnvFn, PrivateVector
from agentclient.servers.addresses import Addresses
from agentclient.servers.launching import PathLike
from agentclient.stepping.snapshots import Snapshot
from agentclient.vector import DEFAULT_MAX_RESTARTS, OnFailure, RemoteVectorEnv, make_vec
from envserver.wire import envserver_pb2 as pb

__all__ = ["RemoteVecEnv", "SubprocVecEnv"]


class RemoteVecEnv(VecEnv):
    """A VecEnv whose results are those of `DummyVecEnv`.

    It takes the arguments of `agentclient.make_vec`, except `autoreset_mode` and `copy`.
    """

    _REWARD_TYPE: Any = np.float32

    def __init__(self, address: Addresses | None = None, num_envs: int = 1, **options: Any) -> None:
        mode = AutoresetMode.SAME_STEP
        self._adapt(make_vec(address, num_envs, autoreset_mode=mode, copy=True, **options))

    def _adapt(self, vector: RemoteVectorEnv) -> None:
        self._vector, self._driver = vector, vector._driver
        super().__init__(
            vector.num_envs, vector.single_observation_space, vector.single_action_space
        )
        self.metadata = {k: v for k, v in self._vector.metadata.items() if k != "autoreset_mode"}

    @property
    def transport(self) -> str:
        """The transport in use, which is "shm", "tcp", "grpc" or "mixed"."""
        return self._vector.transport

    def reset(self) -> Any:
        options = [each or None for each in self._options]
        parts = self._driver.reset(self._driver.all_envs, list(self._seeds), options)
        self.reset_infos = [info for part in parts for info in part.infos()]
        self._reset_seeds()
        self._reset_options()
        return self._driver.results.observations(copy=True)

    def step_async(self, actions: Any) -> None:
        tree = self._driver.workers[0].actions
        if tree.nested:  # SB3 has a list of whole actions where Gymnasium has a nest of batches.
            actions = tree.join([leaf.pick(each) for each in actions] for leaf in tree.leaves)
        self._driver.send(self._driver.all_envs, actions, False)

    def step_wait(self) -> VecEnvStepReturn:
        parts, results = self._driver.receive_parts(), self._driver.results
        if not parts:
            raise RefusedError("step_wait needs a step_async before it")
        if any("rewards" in part.side for part in parts):
            raise RefusedError("SB3 needs one number as a reward; add a wrapper that makes it one")
        dones = results.terminated | results.truncated
        out_of_time = (results.truncated & ~results.terminated).tolist()
        infos = []
        for part in parts:
            finals = part.side.get("finals", {})
            for at, (env, info) in enumerate(zip(part.envs, part.infos(), strict=True)):
                extra = {"TimeLimit.truncated": out_of_time[env]}
                if at in finals:
                    self.reset_infos[env] = info
                    extra["terminal_observation"], info = finals[at]
                elif "final_obs" in info:  # A native vector's, perhaps for every environment.
                    final_observation, final_info = (
                        info.pop("final_obs"),
                        info.pop("final_info", {}),
                    )
                    if dones[env]:
                        self.reset_infos[env] = info
                        extra["terminal_observation"], info = final_observation, final_info or info
                infos.append(info | extra)
        rewards = results.rewards.astype(self._REWARD_TYPE)
        return results.observations(copy=True), rewards, dones, infos

    def snapshot(self) -> Snapshot:
        """As on `make_vec`'s vector."""
        return self._driver.snapshot(copy.deepcopy(self.reset_infos))

    def restore(self, snapshot: Snapshot) -> None:
        """As on `make_vec`'s vector."""
        self.reset_infos = copy.deepcopy(self._driver.restore(snapshot))

    def get_images(self) -> Sequence[Any]:
        return self._driver.render() if self.render_mode == "rgb_array" else [None] * self.num_envs

    def has_attr(self, attr_name: str) -> bool:
        if attr_name.startswith("_") and not self._driver.fleet.sessions[0].options.objects:
            return False
        return "missing" not in self._driver.attribute(
            self._ids(None), pb.Attribute.INSPECT, attr_name
        )

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._driver.attribute(self._ids(indices), pb.Attribute.GET, attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        envs = self._ids(indices)
        self._driver.set_attribute(envs, attr_name, [value] * len(envs))

    def env_method(
        self,
        method_name: str,
        *method_args: Any,
        indices: VecEnvIndices = None,
        **method_kwargs: Any,
    ) -> list[Any]:
        arguments = [list(method_args), method_kwargs]
        return self._driver.attribute(self._ids(indices), pb.Attribute.CALL, method_name, arguments)

    def env_is_wrapped(
        self,
        wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]],
        indices: VecEnvIndices = None,
    ) -> list[bool]:
        name = f"{wrapper_class.__module__}.{wrapper_class.__qualname__}"
        return [name in self._driver.fleet.environment.wrappers] * len(self._ids(indices))

    def _ids(self, indices: VecEnvIndices) -> Sequence[int]:
        envs = self._get_indices(indices)
        return self._driver.check_ids([env + self.num_envs if env < 0 else env for env in envs])

    def close(self) -> None:
        self._vector.close()


class SubprocVecEnv(RemoteVecEnv):
    """SB3's `SubprocVecEnv`, on a private server that starts and ends with it.

    Args:
        env_fns: As in SB3.
        start_method: Accepted, and without effect.
        workers, on_failure, max_restarts, timeout, python, debug: As for
            `agentclient.AsyncVectorEnv`.
    """

    _REWARD_TYPE = np.float64  # Unlike DummyVecEnv, the original does not narrow them.

    def __init__(
        self,
        env_fns: Sequence[EnvFn],
        start_method: str | None = None,
        *,
        workers: int | None = None,
        on_failure: OnFailure = "raise",
        max_restarts: int = DEFAULT_MAX_RESTARTS,
        timeout: float | None = None,
        python: PathLike | None = None,
        debug: bool = False,
    ) -> None:
        self.closed = False
        private = self._private = PrivateVector(
            list(env_fns),
            AutoresetMode.SAME_STEP,
            workers=workers,
            on_failure=on_failure,
            max_restarts=max_restarts,
            timeout=timeout,
            python=python,
            debug=debug,
        )
        try:
            vector = RemoteVectorEnv(private.driver, AutoresetMode.SAME_STEP, copy=True)
            (vector.single_observation_space,) = private.spaces("observation_space", [0])
            (vector.single_action_space,) = private.spaces("action_space", [0])
            self._adapt(vector)
        except BaseException:
            private.close(terminate=True)
            raise

    def env_is_wrapped(
        self,
        wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]],
        indices: VecEnvIndices = None,
    ) -> list[bool]:
        """Each environment may have wrappers of its own."""
        if not self._private.has_objects:
            return super().env_is_wrapped(wrapper_class, indices)
        return [self._is_wrapped(env, wrapper_class) for env in self._ids(indices)]

    def _is_wrapped(self, env: int, wrapper_class: type) -> bool:
        path = "__class__"
        while issubclass(layer := self.get_attr(path, env)[0], gymnasium.Wrapper):
            if issubclass(layer, wrapper_class):
                return True
            path = f"env.{path}"
        return False

    def close(self) -> None:
        self.closed = True
        self._private.close()
