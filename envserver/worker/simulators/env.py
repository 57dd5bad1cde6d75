"""One copy of a simulator as a Gymnasium environment."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from envserver.wire import WireError
from envserver.wire.frames.codecs import Transition
from envserver.worker.errors import RefusedError
from envserver.worker.simulators.channel import Channel
from envserver.worker.simulators.messages import (
    Description,
    pack_arguments,
    pack_reset,
    read_picture,
)

Answer = TypeVar("Answer")


def next_seed(seed: int) -> int:
    """SplitMix64, in 63 bits. envserver.h has the same."""
    seed = (seed + 0x9E3779B97F4A7C15) % 2**64
    seed = (seed ^ seed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    seed = (seed ^ seed >> 27) * 0x94D049BB133111EB % 2**64
    return (seed ^ seed >> 31) >> 1


class SimulatorEnv(gymnasium.Env[Any, Any]):
    """The simulator gets a seed for every episode: the caller's, or one that follows from the last.

    Its other names are private, because a client may reach every public one.
    """

    def __init__(
        self, channel: Channel, index: int, arguments: Mapping[str, Any], most_bytes: int
    ) -> None:
        self._channel = channel
        self._last_seed = np.array([secrets.randbits(63)], np.uint64)  # A Batch shares it.
        self._has_begun = False
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(channel.close)
            packed = pack_arguments(index, arguments)
            its = self._description = self._ask(
                "A", packed, lambda data: Description(data, most_bytes)
            )
            if unread := [name for name in its.unread if name != "render_mode"]:
                raise RefusedError(
                    f"the simulator reads no argument {unread[0]} before its first reset"
                )
            on_failure.pop_all()
        self.observation_space, self.action_space = its.observations.space, its.actions.space
        self.render_mode = arguments.get("render_mode")
        self.metadata = {
            "render_modes": ["rgb_array"] * its.has_picture,
            "render_fps": its.fps or 30,
        }
        self.metadata["shareable"] = its.is_shareable
        with contextlib.suppress(gymnasium.error.Error):  # An id that Gymnasium no longer takes.
            limits = {
                "reward_threshold": its.reward_threshold,
                "max_episode_steps": its.max_episode_steps,
            }
            self.spec = EnvSpec(its.id, **limits) if its.id else None  # type: ignore[arg-type]

    def _ask(self, kind: str, data: bytes, read: Callable[[bytes], Answer]) -> Answer:
        try:
            return read(self._channel.ask(kind, data))
        except WireError as error:
            raise self._channel.broken(error) from None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        own = self._last_seed[0] = (
            next_seed(self._last_seed.item()) if seed is None else seed % 2**64
        )
        packed = pack_reset(own, seed is not None, options)
        observation, *_, info = self._ask("R", packed, self._description.read_outcome)
        self._has_begun = True
        return observation, info

    def step(self, action: Any) -> Transition:
        self._require_reset("step")
        return self._ask("S", self._description.pack_action(action), self._description.read_outcome)

    def render(self) -> Any:
        if not self.render_mode:
            return None
        self._require_reset("render")
        return self._ask("P", b"", read_picture)

    def _require_reset(self, method: str) -> None:
        if not self._has_begun:
            raise gymnasium.error.ResetNeeded(f"call reset before {method}")

    def close(self) -> None:
        self._channel.close()
