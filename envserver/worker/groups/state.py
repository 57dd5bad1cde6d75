"""Where each of a group's environments stands between two commands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from envserver.wire.frames.codecs import Transition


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

    def recover(
        self, cause: str, observations: Sequence[Any], seeds: Sequence[Any], restarts: int
    ) -> None:
        """Take over from a worker that failed: cut its episodes short, and start different ones."""
        for row, (observation, seed) in enumerate(zip(observations, seeds, strict=True)):
            self.unreported[row] = (observation, 0.0, False, True, {"env_failure": cause})
            if seed is not None:
                self.seeds[row] = _fresh_seed(seed, restarts)

    def resume(self, row: int, unreported: Transition | None) -> None:
        """Take over from a healthy worker that stopped between two episodes."""
        if unreported is None:
            self.ended.add(row)
        else:
            self.unreported[row] = unreported


def _fresh_seed(seed: int, restarts: int) -> int:
    """The old seed again would replay the old episodes, and perhaps the failure."""
    return int(np.random.SeedSequence(seed, spawn_key=[restarts]).generate_state(1)[0] >> 1)
