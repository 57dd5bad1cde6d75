"""What a client may do with an environment's attributes."""

from __future__ import annotations

import functools
import gc
import inspect
import types
from collections.abc import Iterator
from typing import Any

from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import Plan
from envserver.worker import packing
from envserver.worker.errors import NoAttributeError, RefusedError

_GET, _CALL, _SET, _INSPECT = pb.Attribute.Verb.values()
# These take a name, and so would reach private attributes on a client's behalf.
_BY_NAME = frozenset(
    {"get_wrapper_attr", "set_wrapper_attr", "has_wrapper_attr", "call", "get_attr", "set_attr"}
)
# Through any of these, a dotted name would reach the whole process.
_CODE = (
    *(types.ModuleType, type, types.FrameType, types.TracebackType, types.CodeType),
    *(types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType, functools.partial),
)


class Access:
    """One command, which has been checked."""

    def __init__(self, command: pb.Attribute, plan: Plan) -> None:
        self._plan, self._packed = plan, command.arguments
        name, verb = self._name, self._verb = command.name, command.verb
        self._path = name.split(".")
        for part in () if plan.original else self._path:
            if not part.isidentifier() or part.startswith("_") or part in _BY_NAME:
                raise RefusedError(
                    f"{name[:100]!r} is private; clients reach only public attributes"
                )
        if verb not in (_GET, _CALL, _SET, _INSPECT):
            raise RefusedError(f"this server knows no attribute verb {verb}")
        if verb == _SET and not plan.allow_calls:
            raise RefusedError("the server runs with --no-calls, so set_attr is off")

    def arguments(self, count: int) -> list[Any]:
        """For each of `count` environments, which gets objects of its own."""
        if self._verb != _SET:
            packed = self._packed
            return [_call_arguments(packed) for _ in range(count)] if packed else [((), {})] * count
        given = packing.unpack(self._packed)
        if type(given) is not list or len(given) != count:
            raise RefusedError(f"set_attr needs a list of {count} values")
        return given

    def reach(self, env: Any, arguments: Any) -> Any:
        """Carry it out on one environment, or on a native vector."""
        name, verb = self._name, self._verb
        if verb == _SET:
            set_attribute(env, name, arguments)
            return None
        try:
            found = _follow(env, self._path)
        except NoAttributeError:
            if verb == _INSPECT:
                return "missing"
            raise
        if verb == _INSPECT:
            return "method" if callable(found) else "value" if packing.can_pack(found) else "object"
        if verb == _CALL and callable(found):
            if not self._plan.allow_calls:
                raise RefusedError("the server runs with --no-calls, so methods cannot be called")
            if "." in name and not self._plan.original:  # An array's `tofile` would be one of them.
                raise RefusedError(
                    f"only the environment's own methods can be called, not {name!r}"
                )
            args, kwargs = arguments
            return found(*args, **kwargs)
        return found


def _call_arguments(packed: bytes) -> tuple[list[Any], dict[str, Any]]:
    match packing.unpack(packed):
        case [list(args), dict(kwargs)]:
            return args, kwargs
    raise RefusedError("a call's arguments must be a list and a map")


def set_attribute(env: Any, name: str, value: Any) -> None:
    *path, last = name.split(".")
    if path:
        setattr(_passable(_follow(env, path), path), last, value)
    elif hasattr(env, "set_wrapper_attr"):
        env.set_wrapper_attr(name, value)
    else:
        setattr(next((e for e in layers(env) if _declares(e, name)), env.unwrapped), name, value)


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, and then the environment."""
    innermost = getattr(env, "unwrapped", env)
    while env is not innermost and env is not None:
        yield env
        env = own_attribute(env, "env") or own_attribute(env, "aec_env")
    yield innermost


# These two do without `vars`. Once an object's `__dict__` has been asked for, CPython looks its
# attributes up more slowly, which costs a cheap environment an eighth of its speed.


def own_attribute(holder: Any, name: str) -> Any:
    """None if it has none. No wrapper forwards it."""
    try:
        return object.__getattribute__(holder, name)
    except AttributeError:
        return None


def held_values(holder: Any) -> list[Any]:
    """Those of its attributes, and of any dict among them."""
    held = gc.get_referents(holder)
    return held + [value for each in held if type(each) is dict for value in each.values()]


def _follow(env: Any, path: list[str]) -> Any:
    found = env
    for at, name in enumerate(path):
        try:
            if at:
                found = getattr(_passable(found, path[:at]), name)
            elif hasattr(env, "get_wrapper_attr"):
                found = env.get_wrapper_attr(name)
            else:
                found = getattr(next((e for e in layers(env) if _declares(e, name)), env), name)
        except AttributeError:
            missing = NoAttributeError(f"has no attribute {'.'.join(path[: at + 1])[:100]!r}")
            raise missing from _error_of_property([found] if at else [*layers(env)], name)
    return found


def _passable(holder: Any, path: list[str]) -> Any:
    if isinstance(holder, _CODE) or inspect.isroutine(holder):
        raise RefusedError(
            f"{'.'.join(path)[:100]!r} is a {type(holder).__name__}, and a dotted name never "
            "passes through a module, class, function or frame"
        )
    return holder


def _declares(holder: Any, name: str) -> bool:
    """Unlike `hasattr`, it runs no property, and no wrapper forwards it."""
    return inspect.getattr_static(holder, name, _declares) is not _declares


def _error_of_property(holders: list[Any], name: str) -> AttributeError | None:
    """`hasattr` takes a property with a mistake in it for an attribute that is missing."""
    for holder in holders:
        declared = inspect.getattr_static(holder, name, None)
        if isinstance(declared, property | functools.cached_property):
            try:
                declared.__get__(holder)
            except AttributeError as error:
                return error
    return None
