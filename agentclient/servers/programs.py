"""What a launched server's workers need of this program: its path, its ids and its callables."""

from __future__ import annotations

import ast
import functools
import site
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium

from agentclient.errors import RefusedError
from envserver.signals import ignoring, raise_if_from_signal
from envserver.wire.program import Program, freeze

Maker = str | Callable[..., Any]  # Of an environment, a wrapper or a policy.


def pack_program(
    factories: Sequence[Maker] = (),
    wrappers: Sequence[Maker] = (),
    kwargs: Mapping[str, Any] | None = None,
    other_python: bool = False,
    policies: Mapping[str, Maker] | None = None,
) -> Program:
    """Strings and literals are left out, as the command line carries those."""
    path, registry = [str(Path(entry).absolute()) for entry in sys.path], []
    if other_python:  # It must not see this one's libraries, or the ids that they registered.
        libraries = (sys.prefix, sys.base_prefix, site.getusersitepackages())
        path = [entry for entry in path if not any(map(Path(entry).is_relative_to, libraries))]
    for spec in () if other_python else list(gymnasium.registry.values()):
        with ignoring(Exception):  # A worker that asks for it will say that it lacks it.
            registry.append(freeze(spec))
    frozen = [_freeze(each) for each in factories if not isinstance(each, str)]
    return Program(
        path,
        registry,
        factories=frozen[:1] if len({*frozen}) == 1 else frozen,
        wrappers={str(at): _freeze(e) for at, e in enumerate(wrappers) if not isinstance(e, str)},
        kwargs={key: _freeze(each) for key, each in (kwargs or {}).items() if not is_literal(each)},
        policies={name: _freeze(each) for name, each in (policies or {}).items() if callable(each)},
    )


def _freeze(value: Any) -> str:
    try:
        return freeze(value)
    except Exception as error:
        raise_if_from_signal(error)
        raise RefusedError(
            f"{value!r} cannot be sent to a worker ({error}). Let the function that makes the "
            "environment create such an object itself"
        ) from error


def is_literal(value: Any) -> bool:
    try:
        return type(ast.literal_eval(repr(value))) is type(value)
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        return False


def name_of(maker: Maker) -> str:
    """As one would type it after `--env` or `--wrapper`, where that is possible."""
    if isinstance(maker, str):
        return maker
    if not callable(maker):
        raise RefusedError(f"expected a string, a class or a function, but got {maker!r}")
    while isinstance(maker, functools.partial):
        maker = maker.func
    named: Any = maker if hasattr(maker, "__qualname__") else type(maker)
    module = named.__module__
    if module == "__main__":
        module = getattr(sys.modules[module], "__file__", module)
    return f"{module}:{named.__qualname__}"
