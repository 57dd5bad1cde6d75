"""Plays whole episodes with a trained policy."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np

from agentclient.learn.trained import TrainedPolicy, check_fit

MAX_STEPS = 30_000  # For an environment without a time limit, where a policy could stand still.


def evaluate(
    env: gymnasium.Env[Any, Any],
    policy: TrainedPolicy,
    episodes: int,
    seed: int,
    deterministic: bool,
) -> dict[str, Any]:
    """Episode i starts from `seed + i`. The result is summary.json's "evaluation"."""
    check_fit(policy, env.observation_space, env.action_space)
    if not (env.spec and env.spec.max_episode_steps):
        env = gymnasium.wrappers.TimeLimit(env, MAX_STEPS)
    policy.seed(seed)
    returns = []
    for episode in range(episodes):
        observation, _ = env.reset(seed=seed + episode)
        total, ended = 0.0, False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(
                policy.predict(observation, deterministic)
            )
            total += np.asarray(reward, np.float64).item()
            ended = terminated or truncated
        returns.append(total)
    return {
        "episodes": episodes,
        "mean_return": float(np.mean(returns)),
        "std_return": float(np.std(returns)),
        "min_return": min(returns),
        "max_return": max(returns),
    }


def describe_evaluation(result: dict[str, Any]) -> str:
    return (
        "mean return {mean_return:.1f} ± {std_return:.1f} over {episodes} episodes "
        "(min {min_return:.1f}, max {max_return:.1f})".format(**result)
    )
