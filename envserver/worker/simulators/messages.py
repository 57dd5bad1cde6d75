"""What a worker and a simulator say to each other. docs/program-protocol.md describes it.

Whatever is read here may be nonsense, and then raises WireError.
"""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import NDArray

from envserver.sdk.envserver_program import from_json, to_json
from envserver.wire import WireError
from envserver.wire.frames.codecs import Transition
from envserver.wire.frames.tree import Tree

HEADER = struct.Struct("<II")  # The kind, which is a letter, and the size.

_MALFORMED = (ArithmeticError, AssertionError, LookupError, RecursionError, TypeError, ValueError)
_DTYPES = {"bool", "float16", "float32", "float64"}
_DTYPES |= {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


def pack_arguments(index: int, arguments: Mapping[str, Any]) -> bytes:
    packed = [struct.pack("<I", index)]
    for name, value in arguments.items():
        number = float(value) if isinstance(value, int | float | np.number) else math.nan
        if "\0" in (text := str(value)):
            raise ValueError(f"the argument {name} cannot hold a NUL character")
        packed.append(struct.pack("<xd", number) + f"{name}\0{text}\0".encode())
    return b"".join(packed)


def pack_reset(seed: int, is_given: bool, options: Any) -> bytes:
    text = "" if options is None else json.dumps(to_json(options))
    return struct.pack("<Q?", seed, is_given) + text.encode()


def read_picture(data: bytes) -> NDArray[np.uint8]:
    sides = HEADER.unpack_from(data) if len(data) >= HEADER.size else (0, 0)
    if not all(sides) or len(data) != HEADER.size + 3 * math.prod(sides):
        raise WireError("a picture's size does not fit its height and width")
    return np.frombuffer(data, np.uint8, offset=HEADER.size).reshape(*sides, 3).copy()


class Description:
    """A simulator's spaces and all else that it says of itself, and so the form of its messages."""

    def __init__(self, data: bytes, most_bytes: int) -> None:
        self._room = self._most_bytes = most_bytes
        try:
            given = json.loads(data)
            if lacking := [role for role in ("observation", "action") if role not in given]:
                raise ValueError(f"it has bound no {lacking[0]}")
            self.observations = Tree(self._space(given["observation"]))
            self.actions = Tree(self._space(given["action"]))
            self.infos, self.unread = _names(given.get("infos")), _names(given.get("unread"))
            self.has_picture = given.get("picture") is True
            self.is_shareable = given.get("shareable") is True
            self.id = given.get("id") and _names([given["id"]])[0]
            self.fps, self.reward_threshold, self.max_episode_steps = (
                None if given.get(key) is None else kind(given[key])
                for key, kind in [
                    ("fps", float),
                    ("reward_threshold", float),
                    ("max_episode_steps", int),
                ]
            )
        except _MALFORMED as error:
            why = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise WireError(f"its description cannot be used: {why}") from error
        self._numbers = struct.Struct(f"<d??{len(self.infos)}d")
        self._leaves = [
            (
                np.dtype(leaf.dtype),
                math.prod(leaf.shape),
                leaf.shape,
                isinstance(leaf.space, spaces.Discrete),
            )
            for leaf in self.observations.leaves
        ]
        self._size = self._numbers.size + sum(
            kind.itemsize * size for kind, size, *_ in self._leaves
        )

    def _space(self, given: Any) -> Space[Any]:
        match given["kind"]:
            case "dict":
                names = _names([each["name"] for each in given["fields"]])
                return spaces.Dict([*zip(names, map(self._space, given["fields"]), strict=True)])
            case "tuple":
                return spaces.Tuple(map(self._space, given["fields"]))
            case "discrete":
                return spaces.Discrete(given["count"], start=given.get("start", 0))
            case "multi_discrete":
                return spaces.MultiDiscrete(given["counts"])
            case "multi_binary":
                shape = self._shape(given["shape"], 1)
                return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
            case "box" if given["dtype"] in _DTYPES:
                dtype = np.dtype(given["dtype"])
                shape = self._shape(given["shape"], dtype.itemsize)
                low, high = (_bounds(given.get(key), shape, dtype, key) for key in ("low", "high"))
                return spaces.Box(low, high, shape, dtype.type)
        raise ValueError(f"there is no space {given['kind']!r} of {given.get('dtype')!r}")

    def _shape(self, given: Any, item_size: int) -> tuple[int, ...]:
        if not all(type(size) is int and size > 0 for size in given):
            raise ValueError(f"{given!r:.80} is no shape")
        self._room -= math.prod(given) * item_size
        if self._room < 0:
            raise ValueError(f"its spaces take more than the limit of {self._most_bytes} bytes")
        return tuple(given)

    def pack_action(self, action: Any) -> bytes:
        """Raises ValueError for one that could not be given to the simulator as it was meant."""
        packed = []
        for leaf in self.actions.leaves:
            array, dtype = np.asarray(leaf.pick(action)), np.dtype(leaf.dtype)
            cast = array.astype(dtype, copy=False) if array.dtype.kind in "biuf" else None
            if (
                cast is None
                or array.size != math.prod(leaf.shape)
                or not (cast is array or dtype.kind == "f" or (cast == array).all())
            ):
                raise ValueError(f"{leaf.name('action')} is {array!r:.80}, unlike {leaf.space}")
            packed.append(cast.tobytes())
        return b"".join(packed)

    def read_outcome(self, data: bytes) -> Transition:
        if len(data) < self._size:
            raise WireError(f"an outcome has {len(data)} bytes, where its spaces take {self._size}")
        reward, terminated, truncated, *numbers = self._numbers.unpack_from(data)
        info, leaves, offset = dict(zip(self.infos, numbers)), [], self._numbers.size  # noqa: B905
        for dtype, size, shape, is_scalar in self._leaves:
            array = np.frombuffer(data, dtype, size, offset)
            leaves.append(array[0] if is_scalar else array.reshape(shape).copy())
            offset += array.nbytes
        if len(data) > offset:
            try:
                info |= {**json.loads(data[offset:], object_hook=from_json)}
            except _MALFORMED as error:
                raise WireError("what follows an observation is no JSON object") from error
        return self.observations.join(leaves), reward, terminated, truncated, info


def _names(given: Any) -> list[str]:
    names = [*(given or ())]
    if not all(type(name) is str for name in names) or len({*names}) < len(names):
        raise ValueError(f"the names {names!r:.80} are not distinct strings")
    return names


def _bounds(given: Any, shape: tuple[int, ...], dtype: np.dtype[Any], key: str) -> NDArray[Any]:
    """From one for all elements, or one for each. A null is no bound."""
    limits: Any = (-np.inf, np.inf) if dtype.kind == "f" else (0, 1)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    bounds = [
        limits[key == "high"] if each is None else min(max(each, limits[0]), limits[1])
        for each in given or [None]
    ]
    with np.errstate(over="ignore"):
        array = np.array(bounds, dtype)
    return np.full(shape, array[0]) if len(array) == 1 else array.reshape(shape)
