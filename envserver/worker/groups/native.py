"""A group made of one VectorEnv, which steps all its environments in one call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.codecs import Transition
from envserver.worker.errors import RefusedError
from envserver.worker.groups.group import Group


def autoreset_of(envs: VectorEnv[Any, Any, Any]) -> pb.Vector.Autoreset:
    mode = AutoresetMode(envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
    found: pb.Vector.Autoreset = getattr(pb.Vector, mode.name)
    return found


class NativeGroup(Group[Any, Transition]):
    """The episode semantics are the implementation's own. What it cannot do is refused.

    Its actions and transitions are batches, and `envs` holds the one vector.
    """

    def build(self, make: Callable[[int], Any]) -> None:
        self.envs.append(make(0))
        asked, mode, name = (
            self._plan.autoreset,
            autoreset_of(self.envs[0]),
            pb.Vector.Autoreset.Name,
        )
        if asked not in (None, mode):
            raise RefusedError(
                f"this native vector has only the autoreset mode {name(mode)}, "
                f"and not {name(asked)}"
            )

    def reset(self, rows: Sequence[int], seeds: list[Any], options: list[Any]) -> Transition:
        self._require_all(rows, "reset")
        state = self.state
        seed = state.begin_reset(0, _one_seed(seeds))
        observations, infos = self.envs[0].reset(seed=seed, options=options[0])
        state.finish_reset(rows)
        for pending in (state.unreported, state.seeds, state.just_reset):
            pending.clear()
        return observations, 0.0, False, False, infos

    def step(self, rows: Sequence[int], actions: Any) -> Transition:
        self._require_all(rows, "step")
        state = self.state
        if not (state.unstarted or state.unreported):
            batch: Transition = self.envs[0].step(actions)
            return batch
        if state.unreported:
            return self._report_failure()
        if not state.ended or self._plan.autoreset != pb.Vector.NEXT_STEP:
            raise RefusedError("the environments have not been reset; reset them before this step")
        return self.reset(rows, [None], [None])

    def _report_failure(self) -> Transition:
        if self._plan.autoreset == pb.Vector.SAME_STEP:
            raise RefusedError("a same-step native vector cannot go on after a restart; reset it")
        unreported = [self.state.unreported.pop(row) for row in self.rows]
        self.state.ended.update(self.rows)
        space, count = self.spaces(0)[0], len(unreported)
        out: Any = create_empty_array(space, count)
        observations = concatenate(space, [each[0] for each in unreported], out)
        causes = np.array([each[4]["env_failure"] for each in unreported], object)
        infos = {"env_failure": causes, "_env_failure": np.ones(count, np.bool_)}
        return observations, *unreported[0][1:4], infos

    def _require_all(self, rows: Sequence[int], verb: str) -> None:
        if rows != self.rows:
            raise RefusedError(f"a native vector can only {verb} all its environments, in order")

    def env(self, row: int) -> Any:
        raise RefusedError("a native vector cannot draw just one of its environments")

    def spaces(self, row: int) -> tuple[Space[Any], Space[Any]]:
        return self.envs[0].single_observation_space, self.envs[0].single_action_space

    def render(self, rows: Sequence[int]) -> list[Any]:
        frames = self.envs[0].render()
        return [None if frames is None else frames[row] for row in rows]

    def apply(
        self, rows: Sequence[int], function: Callable[[Any, Any], Any], arguments: list[Any]
    ) -> list[Any]:
        """There is one object to ask, so every row gets its answer."""
        return [function(self.envs[0], arguments[0])] * len(rows)

    def _mark(self, row: int) -> None:
        """No one environment of a native vector can be blamed."""


def _one_seed(seeds: list[Any]) -> Any:
    """As the client was given it: a native vector may have one generator for all."""
    if all(each is None for each in seeds):
        return None
    if all(isinstance(each, np.integer) for each in seeds):
        return np.array(seeds)
    first = seeds[0]
    return first if type(first) is int and seeds == [*range(first, first + len(seeds))] else seeds
