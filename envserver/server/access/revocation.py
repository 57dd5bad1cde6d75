"""Ends the streams that the users file no longer allows."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import grpc

from envserver.server.access.users import UNNAMED, Users, named_in_log
from envserver.server.access.users_file import User

log = logging.getLogger("envserver")

_CHECK_SECONDS = 0.5


@dataclass(frozen=True, eq=False)
class _Stream:
    context: grpc.ServicerContext
    caller: User
    owner: User  # Of the session that it holds or watches.


class Revocation:
    def __init__(self, users: Users | None) -> None:
        self._streams: set[_Stream] = set()
        if users:
            threading.Thread(target=self._check, args=(users,), daemon=True).start()

    @contextlib.contextmanager
    def covering(self, context: grpc.ServicerContext, caller: User, owner: User) -> Iterator[None]:
        stream = _Stream(context, caller, owner)
        if caller is not UNNAMED:
            self._streams.add(stream)
        try:
            yield
        finally:
            self._streams.discard(stream)

    def _check(self, users: Users) -> None:
        suspects: set[_Stream] = set()
        while True:
            time.sleep(_CHECK_SECONDS)
            streams, in_force = self._streams.copy(), users.in_force()
            forbidden = {each for each in streams if not _is_allowed(each, in_force)}
            # At the second look, because the first may have seen half of a file being written.
            for stream in forbidden & suspects:
                with named_in_log(stream.caller):
                    log.warning("ending a stream that the users file no longer allows")
                self._streams.discard(stream)
                stream.context.cancel()
            suspects = forbidden


def _is_allowed(stream: _Stream, in_force: dict[str, User]) -> bool:
    now = in_force.get(stream.caller.token_sha256)
    return now is not None and now.name == stream.caller.name and now.may_see(stream.owner)
