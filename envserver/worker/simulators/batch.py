"""A library's environments, stepped by one call from the action frame into the result frame."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from envserver.wire.frames.layout import Slots
from envserver.worker.simulators.env import SimulatorEnv
from envserver.worker.simulators.library import Library


def can_batch(envs: Sequence[Any]) -> bool:
    """Not if any has a wrapper."""
    return all(
        type(env) is SimulatorEnv
        and isinstance(env._channel, Library)
        and env._description.infos == envs[0]._description.infos
        for env in envs
    )


class Batch:
    def __init__(self, envs: Sequence[Any], slots: Slots, running: memoryview) -> None:
        count, self._envs, self._running = len(envs), envs, running
        self.info_names: list[str] = envs[0]._description.infos
        self.infos = np.zeros((count, len(self.info_names)))
        self.resets = np.zeros(count, np.bool_)
        seeds = self.seeds = np.concatenate([env._last_seed for env in envs])
        for row, env in enumerate(envs):
            env._last_seed = seeds[row : row + 1]

        def addresses(arrays: Any) -> Any:
            return np.array([array.ctypes.data for array in arrays], np.uint64)

        # In the order of envserver.h's `envserver_batch_`. They must outlive its calls.
        self._members = [
            np.array([env._channel.handle for env in envs], np.uint64),
            addresses(slot.rows for slot in slots.actions if slot),
            addresses(slot.rows for slot in slots.observations if slot),
            *(slots.rewards.rows, self.infos, slots.terminated.rows, slots.truncated.rows),
            *(self.resets, seeds, np.asarray(running)),
        ]
        struct = (ctypes.c_uint64 * 11)(count, *addresses(self._members).tolist())
        # It takes whether only to reset, and returns how many episodes have ended, or -1.
        self.advance = functools.partial(envs[0]._channel.functions.envserver_advance, struct)

    def raise_error(self) -> None:
        self._envs[self._running[0] - 1]._channel.ask("E")
