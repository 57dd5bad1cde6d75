"""Any Python object as a packed value, between a program and the workers of its private server.

This is the only module that unpickles. It is used for a private session's link, and for the file
that a launched server inherits. Nothing that arrives on a listening socket comes here.
"""

from __future__ import annotations

import functools
import io
import marshal
import pickle
import sys
import sysconfig
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle
import msgpack
import numpy as np

from envserver.wire.encoding import markers, values

_PICKLE = 127  # An extension type that plain data lacks, so that any other end refuses it.


class Encoding(NamedTuple):
    pack: Callable[[Any], bytes]
    unpack: Callable[[bytes], Any]


class _ProgramPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Code keeps the name of its file, for tracebacks and pdb. cloudpickle may drop that."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is types.CodeType:
            return _load_code, (sysconfig.get_python_version(), marshal.dumps(value))
        return super().reducer_override(value)


def _load_code(version: str, data: bytes) -> Any:
    if version != sysconfig.get_python_version():
        raise ValueError(
            f"code from a program in Python {version} cannot run in Python "
            f"{sysconfig.get_python_version()}; put it in a file, and name that as file.py:name"
        )
    return marshal.loads(data)


def dumps(value: Any) -> bytes:
    """From the program. What `__main__` defines travels whole, as no worker can import that."""
    _ProgramPickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


loads = pickle.loads


class _WorkerPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Names the program's own classes. A copy would overwrite their methods when it is loaded."""

    def reducer_override(self, value: Any) -> Any:
        is_of_main = isinstance(value, type) and value.__module__ == "__main__"
        if is_of_main and "<locals>" not in value.__qualname__:
            return _class_of_main, (value.__qualname__,)
        return super().reducer_override(value)


def _class_of_main(name: str) -> Any:
    return functools.reduce(getattr, name.split("."), sys.modules["__main__"])


def _dumps_in_worker(value: Any) -> bytes:
    _WorkerPickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def _encoding(dump: Callable[[Any], bytes]) -> Encoding:
    def take_apart(value: Any) -> Any:
        """The commonest types go as plain data, which the compiled core can read."""
        if (
            type(value) is tuple
            or (type(value) is np.ndarray and value.dtype.kind in "biuf")
            or isinstance(value, np.number | np.bool_)
        ):
            return values.take_apart(value)
        return msgpack.ExtType(_PICKLE, dump(value))

    def read_extension(code: int, data: bytes) -> Any:
        return loads(data) if code == _PICKLE else values.read_marker(code, data)

    return Encoding(
        functools.partial(markers.pack, default=take_apart),
        functools.partial(markers.unpack, ext_hook=read_extension),
    )


PROGRAM_OBJECTS, WORKER_OBJECTS = _encoding(dumps), _encoding(_dumps_in_worker)
CLIENT_PLAIN = Encoding(values.pack, values.unpack)
WORKER_PLAIN = Encoding(values.pack, values.unpack_request)
