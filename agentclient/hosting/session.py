"""A session whose host is in this very process."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from multiprocessing.process import BaseProcess

from gymnasium.error import ClosedEnvironmentError

from agentclient.errors import RefusedError, RemoteError, SessionClosedError, also
from agentclient.hosting.local_host import Hosting, LocalHost
from agentclient.hosting.starter import EnvFn
from agentclient.transport.links import SessionLink, SharedLink
from agentclient.transport.session import Session, check_timeout
from envserver.link.ends import Link
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.objects import OTHER_PYTHONS_OBJECTS, PROGRAM_OBJECTS


class HostedSession(Session):
    transport = "shm"

    def __init__(self, env_fns: Sequence[EnvFn], request: pb.Open, hosting: Hosting) -> None:
        check_timeout(hosting.timeout)
        request.timeout_seconds = hosting.timeout or 0
        self._host = LocalHost(env_fns, hosting)
        timeout = math.inf if hosting.debug else hosting.timeout or math.inf
        encoding = OTHER_PYTHONS_OBJECTS if hosting.python else PROGRAM_OBJECTS
        super().__init__("this process", self._host, timeout, encoding)
        self._open(request, self._connect)

    def _connect(self, opened: pb.Opened, sizes: list[int]) -> SessionLink:
        assert self._host.session is not None
        descriptors = [*map(os.dup, self._host.session.link.descriptors)]
        link = Link(descriptors, len(sizes), opened.max_message_bytes)
        link.turns.call_while_waiting(self._host.children.poll)
        return SharedLink(link, sizes, self.timeout)

    @property
    def processes(self) -> list[BaseProcess]:
        """For each environment, the last that `multiprocessing` has started for it."""
        started = self._host.starter.processes if self._host.starter else {}
        return [started[each.envs.start] for each in self.workers if started for _ in each.envs]

    def release_snapshot(self, key: bytes) -> None:
        if self._host.session and not self.ended:
            self._host.session.host.snapshots.release(key)

    def terminate(self) -> None:
        if self._finalizer.alive:
            self._host.kill()
        self._end("it was terminated", 0)

    def closed_error(self) -> RemoteError:
        return also(
            SessionClosedError(f"the vector has ended: {self.ended}"), ClosedEnvironmentError
        )

    def _break_off(self, why: str) -> None:
        """It does not wait for the environments to close. A later `close` does."""
        if not self.ended:
            self.ended = why
            self._host.interrupt()


def check_env_fns(env_fns: Sequence[EnvFn]) -> None:
    wrong = RefusedError("env_fns must be a list of functions that each make an environment")
    if not env_fns:
        raise also(wrong, IndexError)
    if not all(map(callable, env_fns)):
        raise also(wrong, TypeError)
