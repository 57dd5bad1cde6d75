"""A group that calls its environments just as the workers of a drop-in's original do."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from envserver.worker.groups.group import reset
from envserver.worker.groups.vector import DISABLED, Outcome, VectorGroup


class DropInGroup(VectorGroup):
    _passed_as_none: tuple[str, ...] = ()  # Of the reset that is under way.

    def reset(self, rows: Sequence[int], seeds: list[Any], options: list[Any]) -> Outcome:
        """An autoreset passes no argument, but this passes even those that are None."""
        self._passed_as_none = ("seed",) if self._plan.original == "sb3" else ("seed", "options")
        try:
            return super().reset(rows, seeds, options)
        finally:
            self._passed_as_none = ()

    def _reset(self, env: Any, seed: Any, options: Any) -> Any:
        names = [name for name in self._passed_as_none if _takes(type(env).reset, name)]
        return reset(env, seed, options, names)

    def _require_steppable(self, rows: Sequence[int]) -> None:
        """The originals leave a step before a reset, or after the end, to the environment."""
        if self._plan.autoreset == DISABLED:
            self.state.ended.clear()


@functools.cache
def _takes(method: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(method).parameters.values()
    return any(each.name == name or each.kind is each.VAR_KEYWORD for each in parameters)
