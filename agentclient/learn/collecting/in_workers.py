"""Collecting with one message: the workers act by the policy, and the learner sorts the results."""

from __future__ import annotations

from typing import Any

import numpy as np

from agentclient.errors import RefusedError, RunError, TooLargeError, vector_reward_error
from agentclient.learn.collecting.episodes import Tally
from agentclient.learn.collecting.rollout import Received, Record, Sent
from agentclient.learn.collecting.stopping import Stop
from agentclient.learn.networks.policy import Policy
from agentclient.many_steps import Transitions
from envserver.policy.masks import Flags
from envserver.policy.observations import Arrays, to_arrays
from envserver.policy.spaces import Input


def roll_out(envs: Any, policy: Policy, count: int, seed: int, stop: Stop) -> Transitions | None:
    """None if the workers cannot run this policy."""
    if not (hasattr(type(envs), "rollout") and (network := policy.network())):
        return None
    try:
        with stop.at_any_moment():
            steps: Transitions = envs.rollout(network, count, seed=seed)
    except TooLargeError:
        return None
    except RefusedError as error:
        if error.step is None:
            raise
        raise RunError(str(error)) from None  # A mask that cannot be used.
    return steps


def note_rollout(
    steps: Transitions,
    inputs: list[Input],
    first: Arrays,
    resetting: Flags | None,
    tally: Tally,
    run_steps: int,
) -> tuple[Record, Arrays, int]:
    """Returns its record, the latest observations, and the run's steps afterwards.

    Args:
        first: The observations before it.
        resetting: Whose next step is a reset, if the vector has such steps. It is kept up to date.
    """
    count, width, *extra = steps.rewards.shape
    if extra:
        raise vector_reward_error((*extra,))
    record, ended = Record(), steps.dones
    real, final_at = np.ones_like(ended), np.full(ended.shape, -1)
    if resetting is not None:
        real, resetting[:] = ~np.concatenate([resetting[None], ended[:-1]]), ended[-1]
    last_infos = {}  # Of each episode that ended, by its step and its environment.
    for at, env in np.argwhere(ended).tolist():
        is_cut_short = not steps.terminated[at, env]
        info = steps.info_of(at, env) if is_cut_short or tally.needs_infos else {}
        last_infos[at, env] = info.get("final_info", info)
        real[at, env] &= "env_failure" not in last_infos[at, env]
        if real[at, env] and is_cut_short and resetting is None:
            final_at[at, env] = len(record.finals)
            record.finals.append(to_arrays(inputs, info["final_obs"], 1))
    run_steps = _count_episodes(tally, steps.rewards, real, last_infos, run_steps)

    assert steps._choices is not None
    (seen,), (actions, masks) = to_arrays(inputs, steps.observations, count * width), steps._choices
    envs, before = np.tile(np.arange(width), count), np.concatenate([first[0], seen[:-width]])
    columns: Any = (steps.rewards, steps.terminated, ended, real, final_at)
    record.sent.append(Sent(envs, [before], actions, None, masks))
    record.received.append(Received(envs, *(each.ravel() for each in columns)))
    return record, [seen[-width:]], run_steps


def _count_episodes(
    tally: Tally, rewards: Any, real: Flags, last_infos: dict[Any, Any], run_steps: int
) -> int:
    """Returns the run's steps afterwards."""
    so_far = (run_steps + real.sum(1).cumsum()).tolist()
    own_rewards, own_real, counted = rewards.T.tolist(), real.T.tolist(), [0] * real.shape[1]

    def add_up(env: int, end: int) -> None:
        start, counted[env] = counted[env], end
        tally.totals[env] = sum(own_rewards[env][start:end], tally.totals.item(env))
        tally.lengths[env] += sum(own_real[env][start:end])

    for (at, env), info in last_infos.items():
        add_up(env, at + 1)
        if own_real[env][at]:
            tally.complete(env, so_far[at], info)
        tally.restart(env)
    for env in range(len(counted)):
        add_up(env, len(real))
    return int(so_far[-1])
