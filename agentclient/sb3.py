"""Remote environments for Stable-Baselines3."""

from __future__ import annotations

import copy
import functools
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate
from stable_baselines3.common import vec_env
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from agentclient.errors import RefusedError, also
from agentclient.hosting.local_host import Hosting
from agentclient.hosting.session import HostedSession, check_env_fns
from agentclient.hosting.starter import EnvFn
from agentclient.many_steps import ManySteps
from agentclient.recording import Recording
from agentclient.servers.fleet import Fleet
from agentclient.servers.launching import PathLike
from agentclient.stepping.driver import Driver
from agentclient.stepping.info_batching import Part
from agentclient.stepping.snapshots import Snapshot
from agentclient.stepping.sources import GivenActions, Source
from agentclient.stepping.transitions import ListedInfos, Transitions, stack
from agentclient.vector_env import (
    DEFAULT_MAX_RESTARTS,
    OnFailure,
    RemoteVectorEnv,
    restart_limit,
    vector_request,
)
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.tags import SCALAR_TYPES

if TYPE_CHECKING:
    from agentclient.servers.addresses import Addresses

__all__ = ["RemoteVecEnv", "SubprocVecEnv"]

_REWARD_TYPES = (np.float64, *SCALAR_TYPES[1:])  # By tag.


class RemoteVecEnv(ManySteps, VecEnv):
    """A VecEnv whose results are those of `DummyVecEnv`.

    It takes the arguments of `agentclient.make_vec`, except `autoreset_mode` and `copy`.
    """

    _driver: Driver

    def __init__(self, address: Addresses | None = None, num_envs: int = 1, **options: Any) -> None:
        from agentclient.vector import make_vec  # Only now, as the drop-in must load no gRPC.

        mode = AutoresetMode.SAME_STEP
        vector = make_vec(address, num_envs, autoreset_mode=mode, copy=True, **options)
        self._adapt(vector, vector.single_observation_space, vector.single_action_space)
        self.metadata = {k: v for k, v in vector.metadata.items() if k != "autoreset_mode"}

    def _adapt(self, vector: RemoteVectorEnv, observations: Any, actions: Any) -> None:
        self._vector, self._driver = vector, vector._driver
        self._is_native = vector._driver.fleet.environment.source.native_vector
        VecEnv.__init__(self, vector.num_envs, observations, actions)

    @property
    def transport(self) -> str:
        """The transport in use, which is "shm", "tcp", "grpc" or "mixed"."""
        return self._vector.transport

    def reset(self) -> Any:
        options = [each or None for each in self._options]
        parts = self._driver.start_reset(self._driver.all_envs, list(self._seeds), options)()
        self.reset_infos = [info for part in parts for info in part.infos()]
        self._reset_seeds()
        self._reset_options()
        return self._stack(parts)[0]

    def step_async(self, actions: Any) -> None:
        self._driver.send(self._driver.all_envs, self._as_batch(actions), False)

    def _as_batch(self, actions: Any) -> Any:
        """SB3 has a list of whole actions where Gymnasium has a nest of batches."""
        if not (tree := self._driver.workers[0].actions).nested:
            return actions
        return tree.join([leaf.pick(each) for each in actions] for leaf in tree.leaves)

    def step_wait(self) -> VecEnvStepReturn:
        if not (parts := self._driver.receive_parts()):
            raise RefusedError("step_wait needs a step_async before it")
        return self._step_from(parts)

    def _run_sequence(self, source: Source, last_only: bool) -> Transitions:
        results, worker = self._driver.results, self._driver.workers[0]
        if isinstance(source, GivenActions):
            source.adapt = self._as_batch
        tapes = self._driver.run_sequence(source, last_only)
        steps = [
            (
                *self._step_from(results.read(each)),
                results.terminated.copy(),
                results.truncated.copy(),
            )
            for each in tapes.replay()
        ]
        observed, rewards, _, infos, *flags = zip(*steps, strict=True)
        observations = observed[-1] if last_only else stack(worker.observations, observed)
        actions, _ = tapes.actions()
        if worker.actions.nested and not isinstance(source, GivenActions):
            actions = [[*iterate(self._vector.action_space, batch)] for batch in actions]
        terminated, truncated = map(np.array, flags)
        listed = ListedInfos([*infos], "list")
        return Transitions(observations, np.array(rewards), terminated, truncated, actions, listed)

    def _step_from(self, parts: list[Part]) -> VecEnvStepReturn:
        results = self._driver.results
        if any("rewards" in part.side for part in parts):
            raise RefusedError("SB3 needs one number as a reward; add a wrapper that makes it one")
        observations, rewards, dones = self._stack(parts)
        out_of_time = (results.truncated & ~results.terminated).tolist()
        infos, self.reset_infos = [], list(self.reset_infos)
        for part in parts:
            finals = part.side.get("finals", {})
            for at, (env, info) in enumerate(zip(part.envs, part.infos(), strict=True)):
                extra = {"TimeLimit.truncated": out_of_time[env]}
                if at in finals:
                    self.reset_infos[env] = info
                    extra["terminal_observation"], info = finals[at]
                elif self._is_native and "final_obs" in info:  # Perhaps for every environment.
                    final_observation, final_info = (
                        info.pop("final_obs"),
                        info.pop("final_info", {}),
                    )
                    if dones[env]:
                        self.reset_infos[env] = info
                        extra["terminal_observation"], info = final_observation, final_info or info
                infos.append(info | extra)
        return observations, rewards, dones, infos

    def _stack(self, parts: list[Part]) -> tuple[Any, Any, Any]:
        """The observations, the rewards and the dones."""
        results = self._driver.results
        dones = results.terminated | results.truncated
        return results.observations(copy=True), results.rewards.astype(np.float32), dones

    def snapshot(self) -> Snapshot:
        """As on `make_vec`'s vector."""
        return self._driver.snapshot(copy.deepcopy(self.reset_infos))

    def restore(self, snapshot: Snapshot) -> None:
        """As on `make_vec`'s vector."""
        self.reset_infos = copy.deepcopy(self._driver.restore(snapshot))

    def recording(self, index: int) -> Recording:
        """As on `make_vec`'s vector."""
        return self._driver.recording(index)

    def replay(self, recordings: Sequence[Recording]) -> Any:
        """As on `make_vec`'s vector. It returns what `reset` does."""
        parts = self._driver.start_replay(recordings)()
        self.reset_infos = [info for part in parts for info in part.infos()]
        return self._stack(parts)[0]

    def get_images(self) -> Sequence[Any]:
        if self.render_mode == "rgb_array":
            return self._driver.render()
        warnings.warn(f"the render mode is {self.render_mode}, not rgb_array", stacklevel=2)
        return [None] * self.num_envs

    def has_attr(self, attr_name: str) -> bool:
        if attr_name.startswith("_") and not self._driver.workers[0].encoding.has_objects:
            return False
        return "missing" not in self._reach(None, pb.Attribute.INSPECT, attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._reach(indices, pb.Attribute.GET, attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        envs = self._driver.check_ids(sorted({*self._ids(indices)}))
        self._driver.set_attribute(envs, attr_name, [value] * len(envs))

    def env_method(
        self,
        method_name: str,
        *method_args: Any,
        indices: VecEnvIndices = None,
        **method_kwargs: Any,
    ) -> list[Any]:
        arguments = [list(method_args), method_kwargs]
        return self._reach(indices, pb.Attribute.CALL, method_name, arguments)

    def _reach(self, indices: VecEnvIndices, *command: Any) -> list[Any]:
        """An environment that is named twice is asked twice."""
        envs, driver = self._ids(indices), self._driver
        rounds = [envs] if len({*envs}) == len(envs) else [[env] for env in envs]
        return [
            each for ids in rounds for each in driver.attribute(driver.check_ids(ids), *command)
        ]

    def env_is_wrapped(
        self,
        wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]],
        indices: VecEnvIndices = None,
    ) -> list[bool]:
        name = f"{wrapper_class.__module__}.{wrapper_class.__qualname__}"
        return [name in self._driver.fleet.environment.wrappers] * len(self._ids(indices))

    def _ids(self, indices: VecEnvIndices) -> list[int]:
        try:
            return [range(self.num_envs)[env] for env in self._get_indices(indices)]
        except (IndexError, TypeError) as error:
            wrong = RefusedError(f"indices must be whole numbers below {self.num_envs}")
            raise also(wrong, type(error)) from None

    def close(self) -> None:
        self._vector.close()


class SubprocVecEnv(RemoteVecEnv, vec_env.SubprocVecEnv):
    """SB3's `SubprocVecEnv`, with the same results, on workers of our own.

    Args:
        env_fns, start_method: As in SB3.
        workers, on_failure, max_restarts, timeout, python, debug: As for
            `agentclient.AsyncVectorEnv`.
    """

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
        self.waiting = self.closed = False
        check_env_fns(env_fns := list(env_fns))
        mode, restarts = AutoresetMode.SAME_STEP, restart_limit(on_failure, max_restarts)
        method = start_method or "forkserver"
        hosting = Hosting("sb3", method, True, restarts is not None, timeout, python, debug)
        self._session = HostedSession(env_fns, vector_request(len(env_fns), workers, mode), hosting)
        try:
            driver = Driver(Fleet([self._session]), True, restarts)
            (observations,), (actions,) = (  # The very objects, with their classes and generators.
                driver.attribute([0], pb.Attribute.GET, f"{role}_space")
                for role in ("observation", "action")
            )
            self._adapt(RemoteVectorEnv(driver, mode, copy=True), observations, actions)
        except BaseException:
            self._session.terminate()
            raise

    @property
    def processes(self) -> list[Any]:  # type: ignore[override]
        """For each environment, the process that `multiprocessing` has started for it."""
        return self._session.processes

    def reset(self) -> Any:
        observations, self.waiting = super().reset(), False
        self.reset_infos = tuple(self.reset_infos)  # type: ignore[assignment]
        return observations

    def step_async(self, actions: Any) -> None:
        super().step_async(actions)
        self.waiting = True

    def step_wait(self) -> Any:
        self.waiting = False
        return super().step_wait()

    def _step_from(self, parts: list[Part]) -> Any:
        *arrays, infos = super()._step_from(parts)
        self.reset_infos = tuple(self.reset_infos)  # type: ignore[assignment]
        return *arrays, tuple(infos)

    def _stack(self, parts: list[Part]) -> tuple[Any, Any, Any]:
        """As `np.stack` would, from the very values that the environments gave."""
        results, tree = self._driver.results, self._driver.workers[0].observations
        observations = results.observations(copy=True)
        rewards = results.rewards.astype(_reward_dtype(frozenset(results.reward_tags)))
        dones = results.terminated | results.truncated
        given = [(envs, side["as_given"]) for envs, side in parts if "as_given" in side]
        if not given and tree.fixed:
            return observations, rewards, dones

        def restack(key: Any, batch: Any) -> Any:
            rows = {env: row for envs, each in given for env, row in zip(envs, each.get(key, ()))}  # noqa: B905
            if not rows and type(batch) is np.ndarray:
                return batch
            return np.array([rows[env] if env in rows else batch[env] for env in range(len(batch))])

        leaves = [restack(leaf.path, leaf.pick(observations)) for leaf in tree.leaves]
        return tree.join(leaves), restack("rewards", rewards), restack("dones", dones)

    def env_is_wrapped(
        self,
        wrapper_class: type[gymnasium.Wrapper[Any, Any, Any, Any]],
        indices: VecEnvIndices = None,
    ) -> list[bool]:
        """Each environment may have wrappers of its own."""
        return [self._is_wrapped(env, wrapper_class) for env in self._ids(indices)]

    def _is_wrapped(self, env: int, wrapper_class: type) -> bool:
        path = "__class__"
        while issubclass(layer := self.get_attr(path, env)[0], gymnasium.Wrapper):
            if issubclass(layer, wrapper_class):
                return True
            path = f"env.{path}"
        return False

    def close(self) -> None:
        """It waits for a step under way."""
        self._driver.settle(None)
        self.waiting, self.closed = False, True
        super().close()


@functools.cache
def _reward_dtype(tags: frozenset[int]) -> np.dtype[Any]:
    return np.result_type(*(np.dtype(_REWARD_TYPES[tag]) for tag in tags))
