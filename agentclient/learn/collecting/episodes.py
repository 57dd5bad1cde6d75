"""What is kept of a completed episode."""

from __future__ import annotations

from typing import NamedTuple

from agentclient.errors import RunError
from agentclient.learn.collecting.infos import InfoValues

WINDOW = 100  # Episodes in a running mean.


class Episode(NamedTuple):
    step: int  # The run's transitions when it ended.
    env: int
    total_reward: float
    length: int
    info: InfoValues = ()


def vector_reward_error(shape: tuple[int, ...]) -> RunError:
    """Only a step can tell: a wrapper that adds them up leaves `reward_space` as it was."""
    return RunError(
        f"the environment returned a reward that is not one number, but of shape {shape}. Add a "
        "--wrapper that makes it one, such as mo_gymnasium.wrappers:LinearReward"
    )
