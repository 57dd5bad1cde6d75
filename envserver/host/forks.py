"""What a forked child of the host's process must not keep open, or its peer would never end."""

from __future__ import annotations

import os
import socket
import weakref
from typing import Protocol, TypeVar


class _Closable(Protocol):
    def close(self) -> None: ...


Thing = TypeVar("Thing", bound=_Closable)

_things: weakref.WeakSet[_Closable] = weakref.WeakSet()


def closed_in_forks(thing: Thing) -> Thing:
    _things.add(thing)
    return thing


def control_pair() -> tuple[socket.socket, socket.socket]:
    """The host's end, and a child's."""
    ours, theirs = socket.socketpair()
    for end in (ours, theirs):
        end.setblocking(True)  # Whatever the program's `setdefaulttimeout` has said.
    return closed_in_forks(ours), theirs


def _close_all() -> None:
    while _things:
        _things.pop().close()


os.register_at_fork(after_in_child=_close_all)
