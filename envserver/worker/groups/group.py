"""The interface of a group: a worker's environments, addressed by row."""

from __future__ import annotations

import abc
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from gymnasium import Space

from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.codecs import Transition
from envserver.wire.plan import Kind, Plan
from envserver.worker.errors import RefusedError, UnsendableError
from envserver.worker.groups.state import GroupState, Loss

Actions = TypeVar("Actions")
Results = TypeVar("Results")


class Group(abc.ABC, Generic[Actions, Results]):
    """Seeding, autoreset, final observations and what follows a restart are decided here alone.

    While an environment runs, `running[0]` holds its row plus one, and otherwise 0. Kept in shared
    memory, that names the culprit of an exception, a crash and a hang alike.
    """

    def __init__(self, plan: Plan, running: Any) -> None:
        self.envs: list[Any] = []
        self.rows = range(plan.num_envs)
        self.state = GroupState(unstarted=set(self.rows))
        # Called with the row, and the transition not yet reported, when an episode is to follow
        # another. The worker may start afresh there, and never return.
        self.between_episodes: Callable[[int, Transition | None], None] | None = None
        self.before_reset: Callable[[int, Any], None] | None = None  # With the row and the seed.
        self.attach(plan, running)

    def attach(self, plan: Plan, running: Any) -> None:
        """A clone does so again, for its own session."""
        self._plan = plan
        self._running = running

    @abc.abstractmethod
    def reset(self, rows: Sequence[int], seeds: list[Any], options: list[Any]) -> Results: ...

    @abc.abstractmethod
    def step(self, rows: Sequence[int], actions: Actions) -> Results: ...

    def build(self, make: Callable[[int], Any]) -> None:
        """`make` is given the row."""
        for row in self._each(self.rows):
            self.envs.append(make(row))

    def env(self, row: int) -> Any:
        return self.envs[row]

    def spaces(self, row: int) -> tuple[Space[Any], Space[Any]]:
        """Of one environment's observations and actions."""
        return self.envs[row].observation_space, self.envs[row].action_space

    def render(self, rows: Sequence[int]) -> list[Any]:
        return [self.envs[row].render() for row in self._each(rows)]

    def apply(
        self, rows: Sequence[int], function: Callable[[Any, Any], Any], arguments: list[Any]
    ) -> list[Any]:
        """`function(env, argument)` for each row and its argument."""
        return [
            function(self.envs[row], each)
            for row, each in zip(self._each(rows), arguments, strict=True)
        ]

    def recover(self, loss: Loss) -> None:
        # In same-step mode, the next episode had begun. A native vector cannot reset only some.
        awaited_reset = (
            self._plan.autoreset != pb.Vector.SAME_STEP and self._plan.kind is Kind.VECTOR
        )
        self.state.recover(loss if awaited_reset else loss._replace(ended=()))

    def go_on_from_replay(self, row: int, has_ended: bool) -> None:
        state = self.state
        state.finish_reset((row,))
        state.unreported.pop(row, None)
        state.seeds.pop(row, None)
        if has_ended:
            state.ended.add(row)

    def require_open(self) -> None:
        if self.state.closed:
            raise RefusedError("the environments have been closed")

    def close(self) -> None:
        """Close every environment, and then raise the first exception if there was one."""
        first: tuple[int, Exception] | None = None
        envs, self.envs[:], self.state.closed = self.envs[:], [], True
        for index, env in enumerate(envs):
            self._mark(index)
            try:
                env.close()
            except Exception as error:
                first = first or (index, error)
        if first:
            self._mark(first[0])
            raise first[1]
        self._running[0] = 0

    def _mark(self, row: int) -> None:
        self._running[0] = row + 1

    def _each(self, rows: Iterable[int]) -> Iterator[int]:
        """`rows`, each marked as running for as long as the caller's loop body runs."""
        for row in rows:
            self._mark(row)
            yield row
        self._running[0] = 0

    def reset_row(
        self, row: int, seed: Any = None, options: Any = None, unreported: Transition | None = None
    ) -> Transition:
        state = self.state
        if self.between_episodes and row not in state.unstarted:
            self.between_episodes(row, unreported)
        seed = state.begin_reset(row, seed)
        if self.before_reset:
            self.before_reset(row, seed)
        result = self._reset(self.envs[row], seed, options)
        if not (isinstance(result, (tuple, list)) and len(result) == 2):
            what = type(result).__name__
            raise UnsendableError(row, f"returned a {what} from reset, not (observation, info)")
        state.finish_reset((row,))
        return result[0], 0.0, False, False, result[1]

    def _reset(self, env: Any, seed: Any, options: Any) -> Any:
        return reset(env, seed, options)


def reset(env: Any, seed: Any, options: Any, passed_as_none: Sequence[str] = ()) -> Any:
    """Without other arguments that are None, which `def reset(self, seed=None)` would not take."""
    arguments = _required_by(type(env).reset) | dict.fromkeys(passed_as_none)
    if seed is not None:
        arguments["seed"] = seed
    if options is not None:
        arguments["options"] = options
    return env.reset(**arguments)


@functools.cache
def _required_by(method: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(method).parameters
    return {
        name: None
        for name in ("seed", "options")
        if name in parameters and parameters[name].default is inspect.Parameter.empty
    }
