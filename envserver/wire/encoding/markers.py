"""Python's and NumPy's values as msgpack, with their types.

A value that msgpack has no type for becomes a list whose first item is an extension, the
marker. Its parts stay ordinary msgpack, so one nesting limit covers everything.
"""

from __future__ import annotations

import collections
import enum
import functools
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import msgpack
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from envserver.text.escaping import one_line
from envserver.wire import WireError


class Marker(enum.IntEnum):
    TUPLE = 1
    ARRAY = 2
    SCALAR = 3
    BIG_INT = 4
    OBJECT_ARRAY = 5
    SET = 6
    FROZENSET = 7
    ORDERED_DICT = 8
    DEQUE = 9
    COMPLEX = 10
    RANGE = 11
    NAMED_TUPLE = 12
    ENUM = 13
    SPACE = 14  # values.py adds these two, which need Gymnasium.
    SPEC = 15
    GENERATOR = 16


_EXTENSIONS = {marker: msgpack.ExtType(int(marker), b"") for marker in Marker}
_SCALAR, _ARRAY = _EXTENSIONS[Marker.SCALAR], _EXTENSIONS[Marker.ARRAY]

_DTYPE_NAMES = {np.dtype(code): np.dtype(code).str for code in "?bhilBHILefd"}
_NUMBER_NAMES = {dtype.type: name for dtype, name in _DTYPE_NAMES.items()}
_DTYPES = {name: dtype for dtype, name in _DTYPE_NAMES.items()}


class Builder:
    """What a marker is read as. It builds the value from the items that follow it."""

    def __init__(self, build: Callable[..., Any]) -> None:
        self.build = build


def marked(marker: Marker, *parts: object) -> list[Any]:
    return [_EXTENSIONS[marker], *parts]


def take_apart(value: Any) -> Any:
    """What msgpack packs in place of a value whose exact type it does not know."""
    kind = type(value)
    if kind in _NUMBER_NAMES:  # Infos are full of these, and the general way is four times slower.
        return [_SCALAR, _NUMBER_NAMES[kind], value.data.tobytes()]
    if kind is np.ndarray and value.dtype in _DTYPE_NAMES:
        return [_ARRAY, _DTYPE_NAMES[value.dtype], [*value.shape], value.tobytes()]
    if kind is np.ndarray:
        if value.dtype == object:
            return marked(Marker.OBJECT_ARRAY, list(value.shape), list(value.flat))
        return marked(Marker.ARRAY, _describe(value.dtype), list(value.shape), value.tobytes())
    if isinstance(value, np.generic):
        array = np.asarray(value)
        return marked(Marker.SCALAR, _describe(array.dtype), array.tobytes())
    if isinstance(value, tuple):
        if hasattr(value, "_fields"):
            return marked(Marker.NAMED_TUPLE, *_class_path(kind), list(value._fields), *value)
        return marked(Marker.TUPLE, *value)
    if kind is int:
        size = value.bit_length() // 8 + 1
        return marked(Marker.BIG_INT, value.to_bytes(size, "little", signed=True))
    if isinstance(value, enum.Enum):
        mixed = isinstance(value, int | str)
        return marked(Marker.ENUM, *_class_path(kind), value.name, value.value, mixed)
    for known, marker, parts in _CONTAINERS:
        if isinstance(value, known):
            return marked(marker, *parts(value))
    if isinstance(value, Mapping):
        return dict(value)
    for built_in in _BUILT_IN:
        if isinstance(value, built_in):
            return built_in(value)
    if hasattr(kind, "__array__"):
        return _as_array(value)
    raise TypeError(f"a value of type {kind.__qualname__} is not plain data and cannot be sent")


def _as_array(value: Any) -> list[Any]:
    """A tensor is an array and no more. Any other lookalike has its class named in the marker."""
    kind, (marker, *parts) = type(value), take_apart(np.asarray(value))
    is_tensor = hasattr(kind, "__dlpack__") and not isinstance(value, np.ndarray)
    if is_tensor or kind in (np.memmap, np.recarray):
        return [marker, *parts]
    _warn_of_lookalike(name := kind.__name__.encode())
    return [msgpack.ExtType(marker.code, name), *parts]


def _warn_of_lookalike(name: bytes) -> None:
    warnings.warn(
        f"a value of type {one_line(name.decode(errors='replace'), 100)} arrives as a plain NumPy "
        "array, without its labels, mask or units",
        stacklevel=1,
    )


_BUILT_IN: tuple[type[Any], ...] = (list, str, bytes, int, float)
_CONTAINERS: list[tuple[type, Marker, Callable[[Any], Any]]] = [
    (set, Marker.SET, iter),
    (frozenset, Marker.FROZENSET, iter),
    (collections.OrderedDict, Marker.ORDERED_DICT, lambda value: [dict(value)]),
    (collections.deque, Marker.DEQUE, lambda value: [list(value), value.maxlen]),
    (complex, Marker.COMPLEX, lambda value: [value.real, value.imag]),
    (range, Marker.RANGE, lambda value: [value.start, value.stop, value.step]),
    (np.random.Generator, Marker.GENERATOR, lambda value: [value.bit_generator.state]),
]


def _class_path(kind: type) -> tuple[str, str]:
    return kind.__module__, kind.__qualname__


def _describe(dtype: np.dtype[Any]) -> Any:
    if dtype.hasobject:
        raise TypeError(f"an array of dtype {dtype} holds pointers and cannot be sent")
    return dtype.str if dtype.names is None else dtype_to_descr(dtype)


def read_marker(code: int, data: bytes) -> Builder:
    if code not in _BUILDERS:
        raise ValueError(f"unknown extension type {code}")
    if data:
        _warn_of_lookalike(data)
    return _BUILDERS[code]


def pack(value: object, default: Callable[[Any], Any] = take_apart) -> bytes:
    """Encode `value`, or raise WireError if some part of it is not plain data."""
    try:
        packed: bytes = msgpack.packb(
            value, default=default, strict_types=True, unicode_errors="surrogatepass"
        )
    except Exception as error:  # A value's own `__array__` or `__iter__` may raise anything.
        raise WireError(str(error)) from error
    return packed


def unpack(data: bytes, ext_hook: Callable[[int, bytes], Any] = read_marker) -> Any:
    """Decode what `pack` made, or raise WireError."""
    try:
        return msgpack.unpackb(
            data,
            list_hook=_put_together,
            ext_hook=ext_hook,
            strict_map_key=False,
            unicode_errors="surrogatepass",
        )
    except Exception as error:  # NumPy, enum and msgpack each have their own ways to say no.
        raise WireError(f"malformed packed value: {str(error) or type(error).__name__}") from error


def _put_together(items: list[Any]) -> Any:
    return items[0].build(*items[1:]) if items and type(items[0]) is Builder else items


def _array(description: Any, shape: list[int], data: bytes) -> Any:
    known = type(description) is str and description in _DTYPES
    dtype = _DTYPES[description] if known else descr_to_dtype(description)
    return np.frombuffer(data, dtype).reshape(shape).copy()


def _scalar(description: Any, data: bytes) -> Any:
    if type(description) is str and description in _DTYPES:
        numbers = np.frombuffer(data, _DTYPES[description])
        if len(numbers) == 1:
            return numbers[0]
    return _array(description, [], data)[()]


def _object_array(shape: list[int], items: list[Any]) -> Any:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _loaded_class(module: str, name: str) -> type | None:
    """The sender's class, if this process has imported it already."""
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        # Not getattr, through which lazy modules import.
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


def _named_tuple(module: str, name: str, fields: list[str], *items: Any) -> Any:
    if len(fields) != len(items):
        raise ValueError("a named tuple's fields and items differ in number")
    kind = _loaded_class(module, name)
    if kind is None or getattr(kind, "_fields", None) != tuple(fields):
        kind = _stand_in_tuple(name.rpartition(".")[2], tuple(fields))
    return tuple.__new__(kind, items)


@functools.lru_cache(maxsize=256)
def _stand_in_tuple(name: str, fields: tuple[str, ...]) -> type:
    return collections.namedtuple(name, fields, rename=True)


def _enum_member(module: str, name: str, member: str | None, value: Any, mixed: bool) -> Any:
    kind = _loaded_class(module, name)
    if kind is not None and issubclass(kind, enum.Enum):
        return kind(value)
    return _stand_in_member(name.rpartition(".")[2], member or "UNNAMED", pack(value), mixed)


@functools.lru_cache(maxsize=4096)
def _stand_in_member(name: str, member: str, packed: bytes, mixed: bool) -> Any:
    value = unpack(packed)
    make: Any = enum.IntEnum if mixed and isinstance(value, int) else enum.Enum
    mixin = str if mixed and isinstance(value, str) else None
    return make(name, {member: value}, type=mixin)[member]


def _generator(state: dict[str, Any]) -> np.random.Generator:
    kinds: dict[str, Any] = {
        name: getattr(np.random, name)
        for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
    }
    bits = kinds[state["bit_generator"]]()
    bits.state = state
    return np.random.Generator(bits)


def _big_int(data: bytes) -> int:
    # `int.from_bytes` would also take a range, and walk through however long a one.
    return int.from_bytes(memoryview(data), "little", signed=True)


def _exactly(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise ValueError(f"expected a {kind.__name__}, got a {type(value).__name__}")
    return value


_BUILDS: dict[Marker, Callable[..., Any]] = {
    Marker.TUPLE: lambda *items: items,
    Marker.ARRAY: lambda dtype, shape, data: _array(dtype, _exactly(list, shape), data),
    Marker.SCALAR: _scalar,
    Marker.BIG_INT: _big_int,
    Marker.OBJECT_ARRAY: lambda shape, items: _object_array(
        _exactly(list, shape), _exactly(list, items)
    ),
    Marker.SET: lambda *items: set(items),
    Marker.FROZENSET: lambda *items: frozenset(items),
    Marker.ORDERED_DICT: lambda items: collections.OrderedDict(_exactly(dict, items)),
    Marker.DEQUE: lambda items, maxlen: collections.deque(_exactly(list, items), maxlen),
    Marker.COMPLEX: complex,
    Marker.RANGE: range,
    Marker.NAMED_TUPLE: _named_tuple,
    Marker.ENUM: _enum_member,
    Marker.GENERATOR: _generator,
}
_BUILDERS = {int(marker): Builder(build) for marker, build in _BUILDS.items()}
