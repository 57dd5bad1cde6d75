"""Gymnasium spaces to and from their protobuf form."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import Message
from gymnasium import Space, spaces
from numpy.typing import NDArray

from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import markers

# A Dict costs three of the hundred levels that protobuf parses.
MAX_DEPTH = 24

_DTYPES = {
    np.dtype(code).name: np.dtype(code)
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "g", "f2", "f4", "f8")
}


class OpaqueSpace(Space[Any]):
    """Stands in for a space of a class that only the server has.

    Its values travel like any others. It cannot check or sample them, so it contains everything.
    """

    def __init__(self, class_name: str, description: str) -> None:
        super().__init__()
        self.class_name = class_name
        self.description = description

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def contains(self, x: Any) -> bool:
        return True

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        raise NotImplementedError(f"{self.class_name} exists only on the server; it cannot sample")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OpaqueSpace) and repr(self) == repr(other)

    def __repr__(self) -> str:
        return f"OpaqueSpace({self.class_name}: {self.description})"


def encode_space(space: Space[Any], depth: int = 0) -> pb.Space:
    """Describe `space` exactly. Two spaces are the same if their messages are equal."""
    if depth > MAX_DEPTH:
        raise WireError(f"a space is nested more than {MAX_DEPTH} levels deep, the limit")

    def inner(child: Space[Any]) -> pb.Space:
        return encode_space(child, depth + 1)

    kinds = pb.Space
    match space:
        case spaces.Box():
            box = kinds.Box(
                dtype=np.dtype(space.dtype).name,
                shape=space.shape,
                low=_compact(space.low),
                high=_compact(space.high),
                bounded_below=_compact(space.bounded_below),
                bounded_above=_compact(space.bounded_above),
            )
            return pb.Space(box=box)
        case spaces.Discrete():
            discrete = kinds.Discrete(
                dtype=np.dtype(space.dtype).name, n=int(space.n), start=int(space.start)
            )
            return pb.Space(discrete=discrete)
        case spaces.MultiDiscrete():
            multi = kinds.MultiDiscrete(
                dtype=np.dtype(space.dtype).name,
                shape=space.shape,
                nvec=_compact(space.nvec),
                start=_compact(space.start),
            )
            return pb.Space(multi_discrete=multi)
        case spaces.MultiBinary():
            flat = isinstance(space.n, int)
            return pb.Space(multi_binary=kinds.MultiBinary(shape=space.shape, flat=flat))
        case spaces.Text():
            text = kinds.Text(
                min_length=space.min_length,
                max_length=space.max_length,
                characters=map(ord, _characters(space)),
            )
            return pb.Space(text=text)
        case spaces.Tuple():
            return pb.Space(tuple=kinds.Spaces(spaces=map(inner, space.spaces)))
        case spaces.OneOf():
            return pb.Space(one_of=kinds.Spaces(spaces=map(inner, space.spaces)))
        case spaces.Dict():
            entries = [
                kinds.Entry(name=key, space=inner(child))
                if type(key) is str
                else kinds.Entry(packed_key=markers.pack(key), space=inner(child))
                for key, child in space.spaces.items()
            ]
            return pb.Space(dict=kinds.Dict(entries=entries))
        case spaces.Sequence():
            sequence = kinds.Sequence(feature=inner(space.feature_space), stack=space.stack)
            return pb.Space(sequence=sequence)
        case spaces.Graph():
            edge = None if space.edge_space is None else inner(space.edge_space)
            return pb.Space(graph=kinds.Graph(node=inner(space.node_space), edge=edge))
        case OpaqueSpace():
            opaque = kinds.Opaque(class_name=space.class_name, description=space.description)
            return pb.Space(opaque=opaque)
        case Space():
            # Addresses would make the same space differ from one worker to the next.
            description = re.sub(r" at 0x[0-9a-f]+", "", repr(space))
            opaque = kinds.Opaque(class_name=type(space).__qualname__, description=description)
            return pb.Space(opaque=opaque)
    raise WireError(f"{space!r} is not a Gymnasium space")


def decode_space(message: pb.Space, max_bytes: int = 2**31) -> Space[Any]:
    """Rebuild a space, or raise WireError. A few bytes can describe any size, hence the limit."""
    try:
        if _claimed_bytes(message) > max_bytes:
            raise ValueError("its values would be larger than any message")
        return _decode(message)
    except (AssertionError, OverflowError, TypeError, ValueError) as error:
        raise WireError(f"malformed space: {error}") from error


def _claimed_bytes(message: Any) -> int:
    """The size of all the arrays that a Space, or any part of one, describes."""
    if hasattr(message, "shape"):
        itemsize = _dtype(getattr(message, "dtype", "int8")).itemsize
        return int(math.prod(side or 1 for side in message.shape)) * itemsize
    parts = [value for field, value in message.ListFields() if field.message_type]
    return sum(
        _claimed_bytes(each)
        for part in parts
        for each in ([part] if isinstance(part, Message) else part)
    )


def _decode(message: pb.Space) -> Space[Any]:
    match message.WhichOneof("kind"):
        case "box":
            box = message.box
            dtype, shape = _dtype(box.dtype), tuple(box.shape)
            low, high = _expand(box.low, dtype, shape), _expand(box.high, dtype, shape)
            space = spaces.Box(low, high, shape, dtype.type)
            space.bounded_below = _expand(box.bounded_below, _DTYPES["bool"], shape)
            space.bounded_above = _expand(box.bounded_above, _DTYPES["bool"], shape)
            return space
        case "discrete":
            discrete = message.discrete
            # Gymnasium 1.1 has no `dtype` argument, and no other dtype.
            other: Any = {} if discrete.dtype == "int64" else {"dtype": _dtype(discrete.dtype)}
            return spaces.Discrete(discrete.n, start=discrete.start, **other)
        case "multi_discrete":
            multi = message.multi_discrete
            dtype, shape = _dtype(multi.dtype), tuple(multi.shape)
            nvec, start = _expand(multi.nvec, dtype, shape), _expand(multi.start, dtype, shape)
            return spaces.MultiDiscrete(nvec, dtype=dtype.type, start=start)
        case "multi_binary":
            shape = tuple(message.multi_binary.shape)
            return spaces.MultiBinary(math.prod(shape) if message.multi_binary.flat else shape)
        case "text":
            text = message.text
            characters = "".join(map(chr, text.characters))
            return spaces.Text(text.max_length, min_length=text.min_length, charset=characters)
        case "tuple":
            return spaces.Tuple(map(_decode, message.tuple.spaces))
        case "one_of":
            return spaces.OneOf(map(_decode, message.one_of.spaces))
        case "dict":
            # A list of pairs, because Gymnasium sorts the keys of a dict.
            return spaces.Dict([(_key(e), _decode(e.space)) for e in message.dict.entries])
        case "sequence":
            return spaces.Sequence(_decode(message.sequence.feature), stack=message.sequence.stack)
        case "graph":
            graph = message.graph
            node: Any = _decode(graph.node)
            edge: Any = _decode(graph.edge) if graph.HasField("edge") else None
            return spaces.Graph(node, edge)
        case "opaque":
            return OpaqueSpace(message.opaque.class_name, message.opaque.description)
    raise ValueError("it is of a kind that this release does not know")


def _characters(space: spaces.Text) -> Sequence[str]:
    # Older Gymnasium lists a set's characters in hash order, which differs between workers.
    keeps_order = spaces.Text(1).character_list == tuple(spaces.Text(1).characters)
    return space.character_list if keeps_order else sorted(space.character_list)


def _key(entry: pb.Space.Entry) -> Any:
    return markers.unpack(entry.packed_key) if entry.HasField("packed_key") else entry.name


def _dtype(name: str) -> np.dtype[Any]:
    if name not in _DTYPES:
        raise ValueError(f"unknown dtype {name!r}")
    return _DTYPES[name]


def _compact(array: NDArray[Any]) -> bytes:
    """The array's bytes, or only its first element's if all are alike, as an image's bounds are."""
    if array.dtype == np.longdouble:
        # The padding of a `long double` is arbitrary, except in the result of a ufunc over zeros.
        array = np.positive(array, out=np.zeros(array.shape, array.dtype))
    data = array.tobytes()
    first = data[: array.dtype.itemsize]
    return first if data == first * array.size else data


def _expand(data: bytes, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    array = np.frombuffer(data, dtype)
    return np.full(shape, array[0], dtype) if array.size == 1 else array.reshape(shape).copy()
