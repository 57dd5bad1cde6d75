"""A group of environments that are stepped in turn, as Gymnasium's SyncVectorEnv steps them."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.codecs import Transition
from envserver.worker.errors import RefusedError
from envserver.worker.groups.group import Group

SAME_STEP, DISABLED = pb.Vector.SAME_STEP, pb.Vector.DISABLED

Finals = dict[int, list[Any]]  # Position: [observation, info] before a same-step reset.
Outcome = tuple[list[Transition], Finals]  # In the order of the command's rows.


class VectorGroup(Group[Iterable[Any], Outcome]):
    def reset(self, rows: Sequence[int], seeds: list[Any], options: list[Any]) -> Outcome:
        transitions = []
        for position, row in enumerate(self._each(rows)):
            transitions.append(self.reset_row(row, seeds[position], options[position]))
            self.state.unreported.pop(row, None)
        return transitions, {}

    def step(self, rows: Sequence[int], actions: Iterable[Any]) -> Outcome:
        state = self.state
        envs, running, ended, unreported = self.envs, self._running, state.ended, state.unreported
        if state.unstarted or (ended and self._plan.autoreset == DISABLED):
            self._require_steppable(rows)
        transitions: list[Transition] = []
        finals: Finals = {}
        for row, action in zip(rows, actions):  # noqa: B905 (frames have checked, and `strict` is slow)
            running[0] = row + 1
            if row in ended:
                transitions.append(self.reset_row(row))
                continue
            result = unreported.pop(row) if row in unreported else envs[row].step(action)
            observation, reward, terminated, truncated, info = result
            if terminated or truncated:
                if self._plan.autoreset != SAME_STEP:
                    ended.add(row)
                else:  # The environment may write its next observation into the same buffer.
                    finals[len(transitions)] = [_copy(observation), _copy(info)]
                    observation, _, _, _, info = self.reset_row(row, unreported=result)
                    result = observation, reward, terminated, truncated, info
            transitions.append(result)
        running[0] = 0
        return transitions, finals

    def _require_steppable(self, rows: Sequence[int]) -> None:
        state = self.state
        for row in rows:
            env = f"environment {self._plan.first_env + row}"
            if row in state.ended and self._plan.autoreset == DISABLED:
                raise RefusedError(f"{env} has ended its episode and autoreset is off; reset it")
            if row in state.unstarted and row not in state.ended and row not in state.unreported:
                raise RefusedError(f"{env} has not been reset yet; reset it before the first step")


def _copy(value: Any) -> Any:
    if type(value) is np.ndarray:
        return value.copy()
    if type(value) is dict:
        return {key: _copy(item) for key, item in value.items()}
    with contextlib.suppress(Exception):  # What cannot be copied cannot be sent either.
        return copy.deepcopy(value)
    return value
