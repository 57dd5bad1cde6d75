"""A group made of one VectorEnv, which steps all its environments in one call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from envserver.failures import RefusedError
from envserver.group import fresh_seed
from envserver.wire import envserver_pb2 as pb

Batch = tuple[Any, Any, Any, Any, dict[str, Any]]  # What `VectorEnv.step` returns.


def autoreset_of(envs: VectorEnv[Any, Any, Any]) -> pb.Vector.Autoreset:
    mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
    found: pb.Vector.Autoreset = getattr(pb.Vector, mode.name)
    return found


class NativeGroup:
    """The episode semantics are the implementation's own. What it cannot do is refused."""

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        self.envs = envs
        self._started = False
        self._owed: Batch | None = None
        self._seed: int | None = None

    def reset(self, rows: Sequence[int], seeds: Sequence[Any], options: Sequence[Any]) -> Batch:
        self.require_all(rows, "reset")
        seed: Any = list(seeds)
        if all(each is None for each in seeds):
            seed = self._seed
        elif type(seeds[0]) is int and seed == list(range(seeds[0], seeds[0] + len(seeds))):
            seed = seeds[0]  # As the client was given it: a native vector may have one generator.
        observations, infos = self.envs.reset(seed=seed, options=options[0])
        self._started, self._owed, self._seed = True, None, None
        return observations, 0.0, False, False, infos

    def step(self, rows: Sequence[int], actions: Any) -> Batch:
        self.require_all(rows, "step")
        if self._owed is not None:
            return self._report_failure(self._owed)
        if self._started:
            return self.envs.step(actions)
        if self._seed is None or autoreset_of(self.envs) != pb.Vector.NEXT_STEP:
            raise RefusedError("the environments have not been reset; reset them before this step")
        return self.reset(rows, [None], [None])

    def require_all(self, rows: Sequence[int], verb: str) -> None:
        if rows != range(self.envs.num_envs):
            raise RefusedError(f"a native vector can only {verb} all its environments, in order")

    def recover(self, cause: str, observations: Any, seed: Any, restarts: int) -> None:
        """As `EnvGroup.recover`, for all rows at once."""
        count = self.envs.num_envs
        infos = {"env_failure": np.full(count, cause, object), "_env_failure": np.ones(count, bool)}
        self._owed = (observations, 0.0, False, True, infos)
        self._seed = fresh_seed(seed, restarts)

    def _report_failure(self, owed: Batch) -> Batch:
        if autoreset_of(self.envs) == pb.Vector.SAME_STEP:
            raise RefusedError("a same-step native vector cannot go on after a restart; reset it")
        self._owed = None
        return owed
