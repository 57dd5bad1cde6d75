"""Plays whole episodes with a trained policy."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Callable
from typing import Any, cast

import gymnasium
import numpy as np

from agentclient.errors import EnvError, RemoteError
from agentclient.learn.collecting import masks
from agentclient.learn.collecting.episodes import vector_reward_error
from agentclient.learn.collecting.in_workers import roll_out
from agentclient.learn.collecting.infos import InfoReader, describe_means, info_means, info_of
from agentclient.learn.collecting.stopping import Stop
from agentclient.learn.inference.trained_policy import TrainedPolicy, check_fit
from agentclient.learn.networks.policy import Policy
from agentclient.target import Target
from agentclient.transport.served_session import opening_for_evaluation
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
        self._open: Callable[[], Any] = opening_for_evaluation()(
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

    @property
    def remote(self) -> Any:
        return self._env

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
    stop: Stop | None = None,
    on_failure: OnFailure = "restart",
) -> dict[str, Any]:
    """Episode i starts from `seed + i`. The result is summary.json's "evaluation".

    An environment's failure costs that episode.
    """
    player = _Player(env, policy, deterministic, stop or Stop())
    returns: list[float] = []
    values, failed = [], []
    for own_seed in range(seed, seed + episodes):
        try:
            total, info = player.play(own_seed)
        except EnvError as error:
            env.unwrapped.close()
            failed.append({"seed": own_seed, "cause": error.cause})
            is_hopeless = not returns and len(failed) == min(episodes, DEFAULT_MAX_RESTARTS)
            if on_failure == "raise" or is_hopeless:
                raise
            log.warning(
                "no return for the seed %d: %s",
                own_seed,
                one_line(error.cause),
                extra={"error": error},
            )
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


class _Player:
    def __init__(self, env: Env, policy: Policy, deterministic: bool, stop: Stop) -> None:
        self._env, self._policy, self._deterministic, self._stop = env, policy, deterministic, stop
        self._actor = TrainedPolicy(policy, as_in_workers=True)
        check_fit(self._actor, env.observation_space, env.action_space)
        self._limit = (env.spec and env.spec.max_episode_steps) or MAX_STEPS

    def play(self, seed: int) -> tuple[float, dict[str, Any]]:
        """The episode's return, and its last info."""
        observation, info = self._env.reset(seed=seed)
        rewards, info = self._in_worker(seed) or self._step_by_step(seed, observation, info)
        if (given := np.asarray(rewards, np.float64)).size > len(rewards):
            raise vector_reward_error(given.shape[1:])
        return sum(given.ravel().tolist()), info

    def _in_worker(self, seed: int) -> tuple[Any, dict[str, Any]] | None:
        """A wrapper that films or records must see each step."""
        if not isinstance(env := self._env, EvaluatedEnv):
            return None
        noise_seed = None if self._deterministic else seed
        steps = roll_out(env.remote, self._policy, self._limit, noise_seed, self._stop, "last")
        return (steps.rewards, steps.infos[-1]) if steps else None

    def _step_by_step(self, seed: int, observation: Any, info: Any) -> tuple[Any, dict[str, Any]]:
        architecture, call = self._policy.architecture, cast(EvaluatedEnv, self._env.unwrapped).call
        source = (
            masks.require_source(architecture, info, call) if architecture.action_mask else None
        )
        self._actor.seed(seed)
        rewards: list[Any] = []
        ended = False
        while not ended and len(rewards) < self._limit:
            self._stop.check()
            mask = source and masks.single_mask(architecture, source, observation, info, call)
            action = self._actor.predict(observation, self._deterministic, mask)
            observation, reward, terminated, truncated, info = self._env.step(action)
            rewards.append(np.asarray(reward, np.float64).squeeze())
            ended = terminated or truncated
        return rewards, info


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
