"""Makes a Python program an environment of `envserver --exec`. It needs Python 3.7 and NumPy.

    env = envserver_program.connect()
    env.describe(observation=box(-1, 1, (2,)), action=discrete(3))
    while env.reset():
        world = World(env.seed)
        while env.exchange(world.observe(), world.reward, world.has_ended):
            world.advance(env.action)

docs/program-protocol.md describes the messages.
"""

from __future__ import annotations

import json
import os
import socket
import struct
import sys
from typing import Any, Callable, Dict, Iterator

import numpy as np

VERSION = 1

Space = Dict[str, Any]  # As the protocol's JSON has it.


def box(low: Any, high: Any, shape: Any, dtype: Any = "float32") -> Space:
    def bounds(given: Any) -> list[Any]:
        return [each if np.isfinite(each) else None for each in np.ravel(given).tolist()]

    space = {"kind": "box", "dtype": np.dtype(dtype).name, "shape": [int(each) for each in shape]}
    return dict(space, low=bounds(low), high=bounds(high))


def discrete(count: int, start: int = 0) -> Space:
    return {"kind": "discrete", "count": int(count), "start": int(start)}


def multi_discrete(counts: Any) -> Space:
    return {"kind": "multi_discrete", "counts": np.asarray(counts).tolist()}


def multi_binary(*shape: int) -> Space:
    return {"kind": "multi_binary", "shape": [int(each) for each in shape]}


def named(fields: dict[str, Space]) -> Space:
    """A Dict."""
    return {"kind": "dict", "fields": [dict(each, name=name) for name, each in fields.items()]}


def ordered(*fields: Space) -> Space:
    """A Tuple."""
    return {"kind": "tuple", "fields": list(fields)}


def connect() -> Environment:
    if "ENVSERVER_SOCKET" not in os.environ:
        sys.exit("this program is an environment; start it with envserver --exec")
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(os.environ["ENVSERVER_SOCKET"])
    return Environment(connection)


class Environment:
    """What `connect` returns.

    Attributes:
        index: Its place in the vector.
        seed, options: Of the present episode.
        is_seeded: Whether the caller of `reset` gave that seed, or it follows from the last.
        action: The last that `exchange` has brought.
    """

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._reader = connection, connection.makefile("rb")
        self._draw: Callable[[], Any] | None = None
        self._pending, self._data = "", b""  # The last command, unless it has been taken up.
        self._reply("V", struct.pack("<I", VERSION))
        if self._await() != "A":
            sys.exit(2)
        (self.index,) = struct.unpack_from("<I", self._data)
        self._arguments, self._read, rest = {}, {"render_mode"}, self._data[4:]
        while rest:
            name, text, rest = rest[9:].split(b"\0", 2)
            self._arguments[name.decode()] = text.decode()
        self._owes_reply = True

    def text(self, name: str, fallback: Any = None) -> Any:
        """What `--env-kwarg NAME=VALUE` gave. One that is not read before `describe` is refused."""
        self._read.add(name)
        return self._arguments.get(name, fallback)

    def number(self, name: str, fallback: float) -> float:
        text = self.text(name, fallback)
        return float({"True": 1, "False": 0}.get(text, text))

    def describe(
        self, observation: Space, action: Space, draw: Callable[[], Any] | None = None, **more: Any
    ) -> None:
        """`draw` returns a picture, of shape (height, width, 3). `more` joins the description."""
        self._observation, self._action, self._draw = observation, action, draw
        more.update(observation=observation, action=action, picture=bool(draw))
        more.update(unread=sorted(set(self._arguments) - self._read))
        self._reply("D", json.dumps(more).encode())

    def reset(self) -> bool:
        """Wait for the next episode. False if the program should end."""
        self.fail("the program left an episode without terminating or truncating it")
        while not self._pending and self._await() == "S":
            self.fail("its episode is over; reset it before the next step")
        if self._pending != "R":
            return False
        self.seed, self.is_seeded = struct.unpack_from("<Q?", self._data)
        self.options = json.loads(self._data[9:] or b"null", object_hook=from_json)
        self._pending, self._owes_reply = "", True
        return True

    def exchange(
        self,
        observation: Any,
        reward: float = 0.0,
        terminated: bool = False,
        truncated: bool = False,
        info: dict[str, Any] | None = None,
    ) -> bool:
        """Send what the last action led to, and wait for the next. False if the episode is over."""
        if not self._owes_reply:
            return False
        parts = [struct.pack("<d??", np.asarray(reward, float).item(), terminated, truncated)]
        parts += _pack(self._observation, observation, "observation")
        parts += [json.dumps(to_json(info)).encode()] if info else []
        self._reply("O", b"".join(parts))
        if self._await() == "S":
            self.action = _unpack(self._action, memoryview(self._data))[0]
        return self._owes_reply

    def fail(self, message: str, details: str = "") -> None:
        """What is under way has failed. The episode is over."""
        if self._owes_reply:
            self._reply("E", f"{message}\0{details}".encode(errors="replace"))

    def _reply(self, kind: str, data: bytes) -> None:
        self._owes_reply = False
        try:
            self._connection.sendall(struct.pack("<II", ord(kind), len(data)) + data)
        except ConnectionError:
            self._pending = "Q"

    def _await(self) -> str:
        """The kind of the next command. It answers those for a picture."""
        while True:
            try:
                code, size = struct.unpack("<II", self._reader.read(8))
                kind, self._data = chr(code), self._reader.read(size)
            except (struct.error, ConnectionError):
                kind = "Q"
            self._owes_reply, self._pending = kind in "SP", kind if kind in "RQ" else ""
            if kind != "P":
                return kind
            self._show()

    def _show(self) -> None:
        try:
            picture = np.asarray(self._draw() if self._draw else None, np.uint8)
            self._reply("I", struct.pack("<II", *picture.shape[:2]) + picture.tobytes())
        except Exception as error:
            self.fail(f"{type(error).__name__}: {error}")


def _form(space: Space) -> tuple[Any, tuple[int, ...]]:
    """A leaf's dtype and shape."""
    dtype = space.get("dtype", "int8" if space["kind"] == "multi_binary" else "int64")
    return dtype, np.shape(space["counts"]) if "counts" in space else tuple(space.get("shape", ()))


def _pack(space: Space, value: Any, name: str) -> Iterator[bytes]:
    if "fields" in space:
        for at, field in enumerate(space["fields"]):
            key = field.get("name", at)
            yield from _pack(field, value[key], f"{name}[{key!r}]")
        return
    dtype, shape = _form(space)
    array = np.asarray(value, dtype)
    if array.shape != shape:
        raise ValueError(f"{name} has the shape {array.shape}, but its space has {shape}")
    yield array.tobytes()


def _unpack(space: Space, data: memoryview) -> tuple[Any, memoryview]:
    """The value, and the bytes after it."""
    if "fields" in space:
        values = {}
        for at, field in enumerate(space["fields"]):
            values[field.get("name", at)], data = _unpack(field, data)
        return values if space["kind"] == "dict" else tuple(values.values()), data
    dtype, shape = _form(space)
    array = np.frombuffer(data, dtype, int(np.prod(shape))).reshape(shape).copy()
    return array.item() if space["kind"] == "discrete" else array, data[array.nbytes :]


def to_json(value: Any) -> Any:
    """As JSON can hold it. What is no plain data becomes its repr."""
    if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "biuf":
        return {"__numpy__": [value.dtype.name, value.shape, value.ravel().tolist()]}
    if isinstance(value, dict):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [to_json(item) for item in value]
    return value if value is None or isinstance(value, (str, int, float)) else repr(value)


def from_json(found: dict[str, Any]) -> Any:
    if "__numpy__" not in found:
        return found
    dtype, shape, numbers = found["__numpy__"]
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"an array cannot be of {dtype}")
    return np.array(numbers, dtype).reshape(shape)[()]
