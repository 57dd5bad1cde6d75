"""The checks of a Gymnasium environment. Each returns a remark, or raises RuleError."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from envserver.wire.encoding.spaces import encode_space
from envserver.worker.checking.differences import difference, outside
from envserver.worker.frames.side_messages import sendable
from envserver.worker.groups.group import reset
from envserver.worker.loading.sharing import is_shareable

SEED = 7
_SECONDS = 10.0  # For the first steps. A slow simulator takes fewer.


class RuleError(Exception):
    """The environment has broken a rule."""


class Moment(NamedTuple):
    when: str
    observation: Any
    reward: Any = 0.0
    terminated: Any = False
    truncated: Any = False
    info: Any = None


class Checks:
    def __init__(
        self, env: Any, make: Callable[[], Any], steps: int, on_call: Callable[[], None], form: str
    ) -> None:
        """`form` is "Python", "library" or "program"."""
        self._env, self._make, self._on_call, self._form = env, make, on_call, form
        space = copy.deepcopy(env.action_space)
        space.seed(0)
        self._actions = [space.sample() for _ in range(steps)]
        self._expected: list[Moment] = []

    def _play(self, env: Any, seed: int) -> Iterator[Moment]:
        has_ended, episode = True, 0
        for number, action in enumerate(self._actions, 1):
            if has_ended:
                episode += 1
                when = f"the reset of episode {episode}"
                observation, info = self._call(
                    when, 2, reset, env, None if episode > 1 else seed, None
                )
                yield Moment(when, observation, info=info)
            moment = Moment(
                when := f"step {number}", *self._call(when, 5, env.step, copy.deepcopy(action))
            )
            yield moment
            has_ended = bool(np.any(moment.terminated) or np.any(moment.truncated))

    def _call(
        self, when: str, count: int, method: Callable[..., Any], *arguments: Any
    ) -> list[Any]:
        self._on_call()
        found = method(*arguments)
        if not (isinstance(found, tuple | list) and len(found) == count):
            wanted = "observation, " + "reward, terminated, truncated, " * (count == 5) + "info"
            raise RuleError(f"{when} must return ({wanted}), but returned {found!r:.80}")
        return [*copy.deepcopy(found[:-1]), found[-1]]

    def spaces(self) -> str:
        for space in (self._env.observation_space, self._env.action_space):
            encode_space(space)
        deadline, replaced = monotonic() + _SECONDS, list[str]()
        for moment in self._play(self._env, SEED):
            if fault := _fault_of(moment, self._env.observation_space):
                raise RuleError(f"after {moment.when}, {fault}")
            sendable(moment.info, "info", replaced)
            self._expected.append(moment)
            if monotonic() > deadline:
                break
        ends = sum(bool(each.terminated or each.truncated) for each in self._expected)
        remarks = [f"{len(self._expected)} results fit, and {ends} episodes ended"]
        return "; ".join(
            remarks + [f"{name} would arrive as its repr" for name in sorted({*replaced})]
        )

    def seeds(self) -> str:
        if found := self._differs(self._play(self._env, SEED)):
            raise RuleError(f"with the same seed and actions again, {found}. {self._remedy()}")
        with contextlib.closing(self._make()) as new:
            if found := self._differs(self._play(new, SEED)):
                raise RuleError(f"in a new copy with the same seed, {found}. {self._remedy()}")
        is_random = self._differs(self._play(self._env, SEED + 1))
        return "a seed repeats its episodes" + ", but another gives the same too" * (not is_random)

    def _remedy(self) -> str:
        if self._form == "Python":
            return "Call super().reset(seed=seed), use only self.np_random, and reset all state"
        return "Seed every generator with the seed of each reset, and reset all state there"

    def two_copies(self) -> str:
        with contextlib.closing(self._make()) as other:
            in_turns = zip(self._play(self._env, SEED), self._play(other, SEED + 1), strict=False)
            found = self._differs(own for own, _ in in_turns)
        if self._form == "program":
            if found:
                raise RuleError(f"beside a second copy, {found}. Do they use one file or port?")
            return "they can run side by side"
        if found and is_shareable(self._env):
            raise RuleError(f"it counts as shareable, but beside a second copy, {found}")
        if found:
            return f"each needs a process of its own, and gets one: beside a second copy, {found}"
        if is_shareable(self._env):
            return "they can share a process, and will"
        how = 'metadata = {"shareable": True}' if self._form == "Python" else "envserver_shareable"
        return f"they did not disturb each other. If they never wait either, declare it with {how}"

    def _differs(self, moments: Iterable[Moment]) -> str | None:
        """Infos are left out, as they often hold times."""
        for expected, moment in zip(self._expected, moments, strict=False):
            for name in Moment._fields[1:5]:
                if found := difference(name, getattr(expected, name), getattr(moment, name)):
                    return f"after {expected.when} the {found}"
        return None


def _fault_of(moment: Moment, space: Any) -> str | None:
    if not isinstance(moment.info, dict):
        return f"the info is a {type(moment.info).__name__}, not a dict"
    reward = np.asarray(moment.reward)
    if reward.dtype.kind not in "biuf" or not np.isfinite(reward).all():
        return f"the reward is {moment.reward!r:.80}, not a finite number"
    for name in ("terminated", "truncated"):
        if np.ndim(flag := getattr(moment, name)) or flag not in (True, False):
            return f"{name} is {flag!r:.80}, not True or False"
    return outside(moment.observation, space)
