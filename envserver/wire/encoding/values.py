"""Plain data as bytes: all that markers.py packs, and spaces. Decoding imports and runs nothing."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import gymnasium
import msgpack
from gymnasium.envs.registration import EnvSpec

from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import markers
from envserver.wire.encoding.markers import Builder, Marker
from envserver.wire.encoding.spaces import decode_space, encode_space

MAX_REQUEST_DEPTH = 64

_BUILDERS = {
    int(Marker.SPACE): Builder(lambda data: decode_space(pb.Space.FromString(data))),
    int(Marker.SPEC): Builder(
        lambda name, threshold, steps, varies: EnvSpec(name, None, threshold, varies, steps)
    ),
}


def take_apart(value: Any) -> Any:
    if isinstance(value, gymnasium.Space):
        return markers.marked(Marker.SPACE, encode_space(value).SerializeToString())
    if isinstance(value, EnvSpec):
        limits = value.reward_threshold, value.max_episode_steps
        return markers.marked(Marker.SPEC, value.id, *limits, value.nondeterministic)
    return markers.take_apart(value)


def read_marker(code: int, data: bytes) -> Builder:
    return _BUILDERS.get(code) or markers.read_marker(code, data)


# Each raises WireError.
pack: Callable[[Any], bytes] = functools.partial(markers.pack, default=take_apart)
unpack: Callable[[bytes], Any] = functools.partial(markers.unpack, ext_hook=read_marker)


def unpack_request(data: bytes) -> Any:
    """`unpack` for what a client sent: its claimed sizes and its depth are checked first."""
    if len(data) > MAX_REQUEST_DEPTH:
        _check_size_and_depth(data)
    return markers.unpack(data, _request_marker)


def _check_size_and_depth(data: bytes) -> None:
    skipper = msgpack.Unpacker(max_buffer_size=len(data) + 1)
    skipper.feed(data)
    try:
        # msgpack allocates a list as soon as it reads its length, but skipping allocates nothing.
        skipper.skip()
        too_deep = _deeper_than(MAX_REQUEST_DEPTH, data)
    except msgpack.StackError:
        too_deep = True
    except (ValueError, msgpack.UnpackException) as error:
        raise WireError("malformed packed value: it is cut short or is not msgpack") from error
    if too_deep:
        raise WireError(f"a value is nested more than {MAX_REQUEST_DEPTH} levels deep, the limit")


def _deeper_than(limit: int, data: bytes) -> bool:
    level = [msgpack.unpackb(data, raw=True, strict_map_key=False, object_pairs_hook=_flat)]
    for _ in range(limit):
        level = [item for value in level if type(value) is list for item in value]
        if not level:
            return False
    return any(type(value) is list for value in level)


def _flat(pairs: list[tuple[Any, Any]]) -> list[Any]:
    return [item for pair in pairs for item in pair]


def _request_marker(code: int, data: bytes) -> Builder:
    if code == Marker.SPACE:  # A few bytes can describe gigabytes of bounds.
        raise ValueError("a space cannot be sent to a server")
    return read_marker(code, b"")
