"""Where each of a group's environments stands between two commands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from envserver.wire.frames.codecs import Transition

NO_REWARD = float("0")  # An object of its own, which tells it from an environment's zero.


class Loss(NamedTuple):
    """What a client knows of a worker that has failed, as in `Recover`."""

    rows: Sequence[int]  # Those whose episodes are lost. The next two have all rows.
    cause: str
    observations: Sequence[Any]
    seeds: Sequence[Any]
    restarts: int
    ended: Sequence[int]


@dataclass
class GroupState:
    """All that a group knows apart from its environments. Sets hold rows, and so do keys."""

    unstarted: set[int] = field(default_factory=set)  # Never reset.
    ended: set[int] = field(default_factory=set)  # The episode is over, and awaits its reset.
    unreported: dict[int, Transition] = field(default_factory=dict)  # In place of a step.
    seeds: dict[int, int] = field(default_factory=dict)  # For a reset that brings no seed.
    just_reset: list[int] = field(default_factory=list)  # Their spaces may have changed.
    resetting: bool = False  # It stays set if the reset raises.
    closed: bool = False

    def begin_reset(self, row: int, seed: Any) -> Any:
        """Returns the seed to reset with."""
        self.resetting = True
        fallback = self.seeds.pop(row, None)
        return fallback if seed is None else seed

    def finish_reset(self, rows: Sequence[int]) -> None:
        self.resetting = False
        self.just_reset += rows
        self.unstarted.difference_update(rows)
        self.ended.difference_update(rows)

    def recover(self, loss: Loss) -> None:
        """Take over from a worker that failed: cut its episodes short, and start different ones."""
        for row in loss.rows:
            observation, seed = loss.observations[row], loss.seeds[row]
            truncation = (observation, NO_REWARD, False, True, {"env_failure": loss.cause})
            self.resume(row, None if row in loss.ended else truncation)
            if seed is not None:
                self.seeds[row] = _fresh_seed(seed, loss.restarts)

    def resume(self, row: int, unreported: Transition | None) -> None:
        """Take over between two episodes. The next step reports `unreported`, or else resets."""
        if unreported is None:
            self.ended.add(row)
        else:
            self.unreported[row] = unreported


def _fresh_seed(seed: int, restarts: int) -> int:
    """The old seed again would replay the old episodes, and perhaps the failure."""
    return int(np.random.SeedSequence(seed, spawn_key=[restarts]).generate_state(1)[0] >> 1)
