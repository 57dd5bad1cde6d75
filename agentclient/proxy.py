"""What a proxy for one remote environment does, whether Gymnasium's or PettingZoo's."""

from __future__ import annotations

import copy
import functools
import inspect
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from agentclient.errors import EnvRaisedError, NoAttributeError, RemoteError
from agentclient.stepping.single import SingleDriver
from agentclient.stepping.snapshots import Snapshot
from agentclient.transport.session import Session
from envserver.wire import envserver_pb2 as pb

P = TypeVar("P", bound="Proxy")


class Proxy:
    """A public attribute that it lacks is the real environment's, to read or to write."""

    _driver: SingleDriver
    # Its own attributes that a snapshot covers. Any other is the same for all its life.
    _STATE: tuple[str, ...] = ()

    @property
    def transport(self) -> str:
        """The transport in use, which is "shm", "tcp" or "grpc"."""
        return self._driver.session.transport

    def render(self) -> Any:
        """What the real environment renders."""
        return self._driver.render()

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a public method of the real environment, or read an attribute that is no method."""
        return self._driver.attribute(pb.Attribute.CALL, name, [list(args), kwargs])

    def get_attr(self, name: str) -> Any:
        """A copy of a public attribute of the real environment, such as "data.qpos"."""
        return self._driver.attribute(pb.Attribute.GET, name)

    def set_attr(self, name: str, value: Any) -> None:
        """Set a public attribute of the real environment, such as "task.goal"."""
        self._driver.attribute(pb.Attribute.SET, name, [value])

    def snapshot(self) -> Snapshot:
        """Save the whole state of the real environment and its wrappers, for `restore`."""
        state = {name: vars(self)[name] for name in self._STATE if name in vars(self)}
        return self._driver.snapshot(copy.deepcopy(state))

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot of this session, even after a crash or a timeout."""
        state = copy.deepcopy(self._driver.restore(snapshot))
        for name in self._STATE:
            vars(self).pop(name, None)
        vars(self).update(state)

    def clone(self: P) -> P:
        """A copy in a session of its own, which outlives this one. `copy.deepcopy` makes one."""
        return self.__deepcopy__({})

    def __deepcopy__(self: P, memo: dict[int, Any]) -> P:
        twin = memo[id(self)] = object.__new__(type(self))
        rest = {name: value for name, value in vars(self).items() if name != "_driver"}
        vars(twin).update(copy.deepcopy(rest, memo))
        twin._driver = type(self._driver)(self._driver.clone())
        return twin

    def close(self) -> None:
        """Close the real environment, and end the session."""
        self._driver.close()

    @property
    def _session(self) -> Session:
        return self._driver.session

    def _run(self, command: pb.Command) -> bytes:
        """For the viewer, which has commands of its own."""
        return self._driver.run(command)

    def _is_own(self, name: str) -> bool:
        return name.startswith("_") or inspect.getattr_static(self, name, Proxy) is not Proxy

    def _inspect(self, name: str) -> str:
        return str(self._driver.attribute(pb.Attribute.INSPECT, name))

    def _reach(self, name: str) -> Any:
        try:
            found = self._inspect(name)
        except EnvRaisedError:
            raise
        except RemoteError as error:  # `hasattr` must work on one that is closed, or has crashed.
            raise NoAttributeError(f"cannot reach the attribute {name!r}: {error}") from None
        if found == "method":
            return functools.partial(self.call, name)
        return RemoteObject(self, name) if found == "object" else _read_only(self.get_attr(name))

    if not TYPE_CHECKING:  # Or a type checker would let any misspelt name pass.

        def __getattr__(self, name):
            if name.startswith("_") or self._is_own(name):
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
            return self._reach(name)

        def __setattr__(self, name, value):
            if self._is_own(name) or self._session.ended or self._inspect(name) == "missing":
                object.__setattr__(self, name, value)
            else:
                self.set_attr(name, value)


def _read_only(value: Any) -> Any:
    """It is a copy, so a write into one of its arrays would be lost."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _read_only(item)
    return value


class RemoteObject:
    """Stands for an attribute that cannot be sent, such as MuJoCo's `data`, to reach its own."""

    _proxy: Proxy
    _path: str

    def __init__(self, proxy: Proxy, path: str) -> None:
        vars(self).update(_proxy=proxy, _path=path)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._proxy._reach(f"{self._path}.{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        self._proxy.set_attr(f"{self._path}.{name}", value)

    def __repr__(self) -> str:
        return f"<the remote environment's {self._path}>"
