"""Returns and advantages, as pure functions of trajectories laid end to end.

`cut[t]` says that transition t + 1 does not follow on from transition t: an episode, or what the
rollout holds of it, ends there.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver.policy.masks import Flags

Floats = NDArray[np.floating[Any]]


def discounted_returns(rewards: Floats, cut: Flags, gamma: float) -> NDArray[np.float64]:
    """G[t] = r[t] + γ G[t+1], with nothing carried across a cut."""
    returns = []
    running = 0.0
    for reward, is_cut in zip(rewards[::-1].tolist(), cut[::-1].tolist(), strict=True):
        running = reward if is_cut else reward + gamma * running
        returns.append(running)
    return np.array(returns[::-1])


def advantages(
    rewards: Floats,
    values: Floats,
    next_values: Floats,
    terminated: Flags,
    cut: Flags,
    gamma: float,
    gae_lambda: float,
) -> NDArray[np.float64]:
    """Generalised advantage estimation (Schulman et al., 2016).

        δ[t] = r[t] + γ V(s[t+1]) − V(s[t])        A[t] = δ[t] + γ λ A[t+1]

    Only termination makes V(s[t+1]) zero. At a time limit, s[t+1] is the true final observation.
    """
    errors = rewards + gamma * np.where(terminated, 0.0, next_values) - values
    return discounted_returns(errors, cut, gamma * gae_lambda)
