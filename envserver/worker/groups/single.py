"""A group of one environment, which never resets by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from envserver.wire.frames.codecs import Transition
from envserver.worker.errors import RefusedError
from envserver.worker.groups.group import Group
from envserver.worker.groups.state import Loss


class SingleGroup(Group[Any, Transition]):
    """Whether a call is out of order is for the environment to judge, as it would be locally."""

    def reset(self, rows: Sequence[int], seeds: list[Any], options: list[Any]) -> Transition:
        return self.reset_row(0, seeds[0], options[0])

    def step(self, rows: Sequence[int], actions: Any) -> Transition:
        transition: Transition = self.envs[0].step(actions)
        return transition

    def recover(self, loss: Loss) -> None:
        raise RefusedError("only a vector can recover; reset a single environment instead")
