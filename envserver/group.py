"""EnvGroup: the one home of episode semantics. It does no I/O.

Seeding, autoreset, final observations and what follows a restart are decided here. Everything else
only moves and reshapes what a group produced.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from envserver.failures import RefusedError
from envserver.wire import envserver_pb2 as pb

Env = gymnasium.Env[Any, Any]
Transition = tuple[Any, Any, Any, Any, Any]  # What `Env.step` returns.

NEXT_STEP, SAME_STEP, DISABLED = pb.Vector.NEXT_STEP, pb.Vector.SAME_STEP, pb.Vector.DISABLED


class Outcome(NamedTuple):
    """What the environments of one command returned, each field in the command's order."""

    observations: Sequence[Any]
    rewards: Sequence[Any]
    terminated: Sequence[Any]
    truncated: Sequence[Any]
    infos: Sequence[Any]
    finals: dict[int, list[Any]]  # Position: [observation, info] before a same-step reset.


class EnvGroup:
    """Some environments, addressed by row.

    While one of them runs, `running[0]` holds its row plus one, and otherwise 0. Kept in shared
    memory, that names the culprit of an exception, a crash and a hang alike.
    """

    def __init__(self, first_env: int, autoreset: int | None, running: Any) -> None:
        self.envs: list[Env] = []
        self._first_env = first_env
        self._autoreset = autoreset
        self._running = running
        self._unstarted: set[int] = set()
        self._ended: set[int] = set()  # Rows whose episode is over, and which await their reset.
        self._owed: dict[int, Transition] = {}  # What a row reports in place of its next step.
        self._seeds: dict[int, int] = {}  # For a row's next reset, if that brings no seed.
        self._resetting = False
        self.just_reset: list[int] = []  # By the last `reset` or `step`.
        # Called with the row, and the transition not yet reported, when an episode is to follow
        # another. The worker may start afresh there, and never return.
        self.between_episodes: Callable[[int, Transition | None], None] | None = None

    def build(self, make: Callable[[], Env], count: int) -> None:
        for row in self.each(range(count)):
            self.envs.append(make())
            self._unstarted.add(row)

    def each(self, rows: Iterable[int]) -> Iterator[int]:
        """`rows`, each marked as running for as long as the caller's loop body runs."""
        for row in rows:
            self._running[0] = row + 1
            yield row
        self._running[0] = 0

    def reset(self, rows: Sequence[int], seeds: Sequence[Any], options: Sequence[Any]) -> Outcome:
        self.just_reset.clear()
        transitions = []
        for position, row in enumerate(self.each(rows)):
            observation, info = self._reset(row, None, seeds[position], options[position])
            self._owed.pop(row, None)
            transitions.append((observation, 0.0, False, False, info))
        return Outcome._make([*zip(*transitions, strict=True), {}])

    def step(self, rows: Sequence[int], actions: Iterable[Any]) -> Outcome:
        """Step a vector's environments. A single environment's `step` needs no help."""
        if self._unstarted or (self._ended and self._autoreset == DISABLED):
            self._refuse_to_step(rows)
        self.just_reset.clear()
        envs, running, ended, owed = self.envs, self._running, self._ended, self._owed
        transitions: list[Transition] = []
        finals = {}
        for row, action in zip(rows, actions, strict=True):
            running[0] = row + 1
            if row in ended:
                observation, info = self._reset(row, None)
                transitions.append((observation, 0.0, False, False, info))
                continue
            transition = owed.pop(row) if row in owed else envs[row].step(action)
            observation, reward, terminated, truncated, info = transition
            if terminated or truncated:
                if self._autoreset == SAME_STEP:
                    # The environment may write its next observation into the same buffer.
                    finals[len(transitions)] = [_snapshot(observation), _snapshot(info)]
                    observation, info = self._reset(row, transition)
                    transition = (observation, reward, terminated, truncated, info)
                else:
                    ended.add(row)
            transitions.append(transition)
        running[0] = 0
        return Outcome._make([*zip(*transitions, strict=True), finals])

    def _reset(
        self, row: int, unreported: Transition | None, seed: Any = None, options: Any = None
    ) -> tuple[Any, Any]:
        if self.between_episodes and row not in self._unstarted:
            self.between_episodes(row, unreported)
        fallback = self._seeds.pop(row, None)
        self._resetting = True
        observation, info = self.envs[row].reset(
            seed=fallback if seed is None else seed, options=options
        )
        self._resetting = False
        self.just_reset.append(row)
        self._unstarted.discard(row)
        self._ended.discard(row)
        return observation, info

    def was_resetting(self) -> bool:
        """Ask once after an exception: did it come from a reset, perhaps one within a step?"""
        resetting, self._resetting = self._resetting, False
        return resetting

    def _refuse_to_step(self, rows: Sequence[int]) -> None:
        for row in rows:
            env = f"environment {self._first_env + row}"
            if row in self._ended and self._autoreset == DISABLED:
                raise RefusedError(f"{env} has ended its episode and autoreset is off; reset it")
            if row in self._unstarted and row not in self._ended and row not in self._owed:
                raise RefusedError(f"{env} has not been reset yet; reset it before the first step")

    def recover(
        self, cause: str, observations: Sequence[Any], seeds: Sequence[Any], restarts: int
    ) -> None:
        """Take over from a worker that failed: cut its episodes short, and start different ones."""
        for row, (observation, seed) in enumerate(zip(observations, seeds, strict=True)):
            self._owed[row] = (observation, 0.0, False, True, {"env_failure": cause})
            if seed is not None:
                self._seeds[row] = fresh_seed(seed, restarts)

    def resume(self, row: int, random: np.random.Generator, unreported: Transition | None) -> None:
        """Take over from a healthy worker that stopped in `between_episodes`."""
        self.envs[row].unwrapped.np_random = random
        if unreported is None:
            self._ended.add(row)
        else:
            self._owed[row] = unreported

    def close(self) -> None:
        """Close every environment, and then raise the first exception if there was one."""
        first: tuple[int, Exception] | None = None
        envs, self.envs = self.envs, []
        for row in self.each(range(len(envs))):
            try:
                envs[row].close()
            except Exception as error:
                first = first or (row, error)
        if first:
            self._running[0] = first[0] + 1
            raise first[1]


def fresh_seed(seed: int | None, restarts: int) -> int:
    """The old seed again would replay the old episodes, and perhaps the failure."""
    return int(np.random.SeedSequence(seed, spawn_key=[restarts]).generate_state(1)[0] >> 1)


def _snapshot(value: Any) -> Any:
    if type(value) is np.ndarray:
        return value.copy()
    if type(value) is dict:
        return {key: _snapshot(item) for key, item in value.items()}
    with contextlib.suppress(Exception):  # What cannot be copied cannot be sent either.
        return copy.deepcopy(value)
    return value
