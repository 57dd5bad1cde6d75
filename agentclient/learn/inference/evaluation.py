"""Plays whole episodes with a trained policy."""

from __future__ import annotations

import contextlib
import functools
import logging
import threading
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from agentclient.errors import EnvError, RemoteError
from agentclient.learn.collecting import masks
from agentclient.learn.collecting.episodes import vector_reward_error
from agentclient.learn.collecting.infos import InfoReader, describe_means, info_means, info_of
from agentclient.learn.inference.trained_policy import TrainedPolicy, check_fit
from agentclient.learn.networks.architecture import Architecture
from agentclient.learn.networks.policy import Policy
from agentclient.target import Target
from agentclient.vector_env import DEFAULT_MAX_RESTARTS, OnFailure
from envserver.text.escaping import one_line
from envserver.wire.frames.tree import Tree

log = logging.getLogger("agentclient")

MAX_STEPS = 30_000  # For an environment without a time limit, where a policy could stand still.

Env = gymnasium.Env[Any, Any]


class EvaluatedEnv(Env):
    """One environment, in a session of its own. A reset after `close` opens another."""

    def __init__(self, target: Target, render_mode: str | None = None) -> None:
        is_native = target.environment.HasField("native_autoreset")
        self._open: Callable[[], Any] = (
            functools.partial(_NativeVectorOfOne, target, render_mode)
            if is_native
            else functools.partial(target.open_single, render_mode)
        )
        self._env: Any = self._open()
        env = self._env
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.metadata, self.render_mode, self.spec = env.metadata, env.render_mode, env.spec

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._env = self._env or self._open()
        return self._env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        return self._env.step(action)

    def call(self, name: str) -> Any:
        return self._env.call(name)

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        env, self._env = self._env, None
        with contextlib.suppress(RemoteError):  # Its episodes count all the same.
            if env:
                env.close()


def evaluate(
    env: Env,
    policy: Policy,
    episodes: int,
    seed: int,
    deterministic: bool,
    reader: InfoReader,
    stop: threading.Event | None = None,
    on_failure: OnFailure = "restart",
) -> dict[str, Any]:
    """Episode i starts from `seed + i`. The result is summary.json's "evaluation".

    An environment's failure costs that episode. Once `stop` is set, this raises KeyboardInterrupt.
    """
    actor = TrainedPolicy(policy)
    check_fit(actor, env.observation_space, env.action_space)
    actor.seed(seed)
    if not (env.spec and env.spec.max_episode_steps):
        env = gymnasium.wrappers.TimeLimit(env, MAX_STEPS)
    returns: list[float] = []
    values, failed = [], []
    for own_seed in range(seed, seed + episodes):
        try:
            total, info = _play(env, actor, policy.architecture, own_seed, deterministic, stop)
        except EnvError as error:
            env.unwrapped.close()
            failed.append({"seed": own_seed, "cause": error.cause})
            is_hopeless = not returns and len(failed) == min(episodes, DEFAULT_MAX_RESTARTS)
            if on_failure == "raise" or is_hopeless:
                raise
            log.warning("no return for the seed %d: %s", own_seed, one_line(error.cause))
        else:
            returns.append(total)
            values.append(reader.read(info))
    return {
        "episodes": len(returns),
        "mean_return": float(np.mean(returns)),
        "std_return": float(np.std(returns)),
        "min_return": min(returns),
        "max_return": max(returns),
        "info": info_means(reader.keys, values),
        **({"failed": failed} if failed else {}),
    }


def _play(
    env: Env,
    actor: TrainedPolicy,
    architecture: Architecture,
    seed: int,
    deterministic: bool,
    stop: threading.Event | None,
) -> tuple[float, dict[str, Any]]:
    """The episode's return, and its last info."""
    remote: Any = env.unwrapped
    observation, info = env.reset(seed=seed)
    source = (
        masks.require_source(architecture, info, remote.call) if architecture.action_mask else None
    )
    total, ended = 0.0, False
    while not ended:
        if stop and stop.is_set():
            raise KeyboardInterrupt
        mask = source and masks.single_mask(architecture, source, observation, info, remote.call)
        observation, reward, terminated, truncated, info = env.step(
            actor.predict(observation, deterministic, mask)
        )
        if (given := np.asarray(reward, np.float64)).size > 1:
            raise vector_reward_error(given.shape)
        total += given.item()
        ended = terminated or truncated
    return total, info


def describe_evaluation(result: dict[str, Any]) -> str:
    returns = (
        "mean return {mean_return:.1f} ± {std_return:.1f} over {episodes} episodes "
        "(min {min_return:.1f}, max {max_return:.1f})".format(**result)
    )
    seeds = " ".join(str(each["seed"]) for each in result.get("failed", ()))
    failures = [f"failed seeds {seeds}"] if seeds else []
    return ", ".join([returns, *describe_means(result["info"]), *failures])


class _NativeVectorOfOne(Env):
    """A native vector opens only as a vector. Masks and `log_info` need its infos and methods."""

    def __init__(self, target: Target, render_mode: str | None) -> None:
        envs = self._envs = target.open_vector(1, render_mode)
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space
        self.metadata, self.render_mode, self.spec = envs.metadata, envs.render_mode, envs.spec
        self._tree = Tree(self.observation_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, infos = self._envs.reset(seed=seed, options=options)
        return self._only(observations), info_of(infos, 0)

    def step(self, action: Any) -> Any:
        observations, rewards, terminated, truncated, infos = self._envs.step(np.array([action]))
        info = info_of(infos, 0)
        info = info.get("final_info", info) if terminated[0] or truncated[0] else info
        return self._only(observations), rewards[0], terminated[0], truncated[0], info

    def _only(self, observations: Any) -> Any:
        return self._tree.join(leaf[0] for leaf in self._tree.split(observations))

    def call(self, name: str) -> Any:
        return self._envs.call(name)[0]

    def render(self) -> Any:
        return self._envs.render()[0]

    def close(self) -> None:
        self._envs.close()
