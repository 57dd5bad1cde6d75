"""Any Python object as a packed value, between a program and the workers that it has started.

This is the only module that unpickles. It is used for a drop-in vector's link, and for the file
that a launched server inherits. Nothing that arrives on a listening socket comes here.
"""

from __future__ import annotations

import functools
import io
import marshal
import pickle
import socket
import sys
import sysconfig
import types
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple

import cloudpickle
import msgpack
import numpy as np

from envserver.signals import ignoring
from envserver.wire.encoding import markers, values

_PICKLE = 127  # An extension type that plain data lacks, so that any other end refuses it.


class Encoding(NamedTuple):
    pack: Callable[[Any], bytes]
    unpack: Callable[[bytes], Any]
    has_objects: bool = False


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


class _FamilyPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Between a program and its `multiprocessing` children, which know each other's `__main__`.

    As on their own pipes, classes travel by name, and what is shared stays shared.
    """

    def __init__(self, file: io.BytesIO, copy_of: Callable[[Any], bytes | None]) -> None:
        super().__init__(file)
        self._copy_of = copy_of

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | types.FunctionType):
            if value.__module__ == "__main__" and "<" not in value.__qualname__:
                return _of_main, (value.__qualname__, self._copy_of(value))
        elif _is_shared(value):
            return loads, (bytes(ForkingPickler.dumps(value)),)
        return super().reducer_override(value)


def _is_shared(value: Any) -> bool:
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return bool(value.is_shared())
    return isinstance(value, Connection | socket.socket)


def _of_main(name: str, copy: bytes | None) -> Any:
    """The copy is for a worker that lacks the name, as it does what a notebook defines later."""
    try:
        return functools.reduce(getattr, name.split("."), sys.modules["__main__"])
    except AttributeError:
        if copy is None:
            raise
        return loads(copy)


def _copy_for_worker(value: Any) -> bytes | None:
    with ignoring(Exception):
        return dumps(value)
    return None


_copy_of_class = functools.lru_cache(_copy_for_worker)


def _dumps_in_program(value: Any) -> bytes:
    def copy_of(code: Any) -> bytes | None:
        return _copy_of_class(code) if isinstance(code, type) else _copy_for_worker(code)

    _FamilyPickler(file := io.BytesIO(), copy_of).dump(value)
    return file.getvalue()


def _dumps_in_worker(value: Any) -> bytes:
    """With no copies, which would overwrite the methods of the program's own classes."""
    _FamilyPickler(file := io.BytesIO(), lambda _: None).dump(value)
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
        has_objects=True,
    )


PROGRAM_OBJECTS, WORKER_OBJECTS = _encoding(_dumps_in_program), _encoding(_dumps_in_worker)
OTHER_PYTHONS_OBJECTS = _encoding(dumps)  # For workers that are no `multiprocessing` children.
CLIENT_PLAIN = Encoding(values.pack, values.unpack)
WORKER_PLAIN = Encoding(values.pack, values.unpack_request)
