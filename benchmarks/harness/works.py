"""The standard pieces of work, each as a server would offer it and as it runs in process."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium
from gymnasium import wrappers

import agentclient


def make_atari(env: str) -> gymnasium.Env[Any, Any]:
    raw = gymnasium.make(env, frameskip=1)
    return wrappers.FrameStackObservation(wrappers.AtariPreprocessing(raw), 4)


@dataclass(frozen=True)
class Work:
    env: str
    count: int
    options: dict[str, Any] = field(default_factory=dict)  # For `launch`.

    @property
    def is_native(self) -> bool:
        return "native_vector" in self.options

    def env_fns(self) -> list[Callable[[], gymnasium.Env[Any, Any]]]:
        make = make_atari if "preset" in self.options else gymnasium.make
        return [functools.partial(make, self.env)] * self.count

    def in_process(self) -> Any:
        if self.is_native:
            return gymnasium.make_vec(self.env, self.count, "vector_entry_point")
        if self.count == 1:
            return self.env_fns()[0]()
        return gymnasium.vector.SyncVectorEnv(self.env_fns())

    def served(self, stack: contextlib.ExitStack, *transports: Any) -> list[Any]:
        address = stack.enter_context(agentclient.launch(self.env, **self.options)).address
        make_vec = functools.partial(agentclient.make_vec, num_envs=self.count)
        make: Any = agentclient.make if self.count == 1 else make_vec
        return [stack.enter_context(make(address, transport=each)) for each in transports]


WORKS = {
    "1 CartPole": Work("CartPole-v1", 1),
    "8 CartPole": Work("CartPole-v1", 8),
    "64 CartPole": Work("CartPole-v1", 64),
    "8 HalfCheetah": Work("HalfCheetah-v5", 8),
    "8 Pong": Work("ale_py:ALE/Pong-v5", 8, {"preset": "atari"}),
    "1,024 CartPole, native": Work("CartPole-v1", 1024, {"native_vector": True}),
    "8 Pong, native": Work("ale_py:ALE/Pong-v5", 8, {"native_vector": True}),
}
