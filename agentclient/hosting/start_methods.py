"""Which of `multiprocessing`'s start methods can run this program."""

from __future__ import annotations

import ast
import multiprocessing
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

_GUARD_NAMES = {"__name__", "parent_process", "current_process"}


def context_for(method: str | None) -> Any:
    """The original's, unless that would make this vector again in each worker, and so fail."""
    context = multiprocessing.get_context(method)
    if context.get_start_method() != "fork" and _would_run_again():
        return multiprocessing.get_context("fork")
    return context


def _would_run_again() -> bool:
    """`spawn` and `forkserver` run a script's top level, except what a guard keeps from them."""
    main = sys.modules["__main__"]
    file, spec = getattr(main, "__file__", None), getattr(main, "__spec__", None)
    if not file or (spec and spec.name.rpartition(".")[2] == "__main__"):
        return False
    stack = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])
    lines = [line for frame, line in stack if frame.f_globals is vars(main)]
    try:
        tree = ast.parse(Path(file).read_bytes())
    except (OSError, SyntaxError, ValueError):  # It came from a pipe, or has been edited.
        return True
    guards = [each for each in ast.walk(tree) if isinstance(each, ast.If) and _is_guard(each.test)]
    is_guarded = any(_covers(guard, line) for guard in guards for line in lines)
    return main.__name__ == "__main__" and bool(lines) and not is_guarded


def _is_guard(test: ast.expr) -> bool:
    names = {getattr(each, "id", None) or getattr(each, "attr", None) for each in ast.walk(test)}
    return bool(names & _GUARD_NAMES)


def _covers(guard: ast.If, line: int) -> bool:
    return guard.lineno <= line <= (guard.end_lineno or 0)
