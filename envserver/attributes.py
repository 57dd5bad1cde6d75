"""What a client may do with an environment's attributes."""

from __future__ import annotations

from typing import Any

from envserver.failures import NoAttributeError, RefusedError
from envserver.wire import envserver_pb2 as pb
from envserver.wire import values

# These take a name, and so would reach private attributes on a client's behalf.
_BY_NAME = frozenset(
    {"get_wrapper_attr", "set_wrapper_attr", "has_wrapper_attr", "call", "get_attr", "set_attr"}
)


def read_arguments(command: pb.Attribute, count: int, allow_calls: bool) -> list[Any]:
    """Check the command, and return the arguments for each of `count` environments."""
    name, verb = command.name, command.verb
    if not name.isidentifier() or name.startswith("_") or name in _BY_NAME:
        raise RefusedError(f"{name[:100]!r} is private; clients reach only public attributes")
    if verb not in pb.Attribute.Verb.values():
        raise RefusedError(f"this server knows no attribute verb {verb}")
    if verb == pb.Attribute.SET:
        if not allow_calls:
            raise RefusedError("the server runs with --no-calls, so set_attr is off")
        given = values.unpack_request(command.arguments)
        if type(given) is not list or len(given) != count:
            raise RefusedError(f"set_attr needs a list of {count} values")
        return given
    # Each environment gets objects of its own.
    return [_call_arguments(command.arguments) for _ in range(count)]


def _call_arguments(packed: bytes) -> tuple[list[Any], dict[str, Any]]:
    match values.unpack_request(packed) if packed else [[], {}]:
        case [list(args), dict(kwargs)]:
            return args, kwargs
    raise RefusedError("a call's arguments must be a list and a map")


def reach(env: Any, command: pb.Attribute, arguments: Any, allow_calls: bool) -> Any:
    """Carry out the command on one environment, or on a native vector."""
    name, verb = command.name, command.verb
    if verb == pb.Attribute.SET:
        _set(env, name, arguments)
        return None
    try:
        found = _get(env, name)
    except AttributeError as error:
        if verb == pb.Attribute.INSPECT:
            return "missing"
        raise NoAttributeError(f"has no attribute {name[:100]!r}") from error
    if verb == pb.Attribute.INSPECT:
        return "method" if callable(found) else "value"
    if verb == pb.Attribute.CALL and callable(found):
        if not allow_calls:
            raise RefusedError("the server runs with --no-calls, so methods cannot be called")
        args, kwargs = arguments
        return found(*args, **kwargs)
    return found


def _get(env: Any, name: str) -> Any:
    if hasattr(env, "get_wrapper_attr"):
        return env.get_wrapper_attr(name)
    return getattr(env if hasattr(env, name) else env.unwrapped, name)


def _set(env: Any, name: str, value: Any) -> None:
    if hasattr(env, "set_wrapper_attr"):
        env.set_wrapper_attr(name, value)
    else:
        setattr(env if hasattr(env, name) else env.unwrapped, name, value)
