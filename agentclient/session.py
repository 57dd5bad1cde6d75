"""A session with one server: opening it, reaching its workers by the best transport, ending it."""

from __future__ import annotations

import functools
import logging
import math
import os
import weakref
from dataclasses import dataclass, field
from typing import Literal

from google.protobuf.message import DecodeError

from agentclient.connection import Connection, Tls
from agentclient.errors import (
    EnvError,
    RefusedError,
    RemoteError,
    SessionClosedError,
    error_from,
)
from agentclient.stream import Stream, StreamLink
from agentclient.worker import Worker
from envserver.wire import PROTOCOL_VERSION, WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.door import redeem
from envserver.wire.link import DRIVER, PROTOBUF, Link
from envserver.wire.spaces import decode_space

Transport = Literal["auto", "shm", "grpc"]

DEFAULT_TIMEOUT = 120.0

_START_SECONDS = 310.0  # The server gives a worker's Python 300 s to start.
_STOP_SECONDS = 10.0
_CLOSE_SECONDS = 5.0

log = logging.getLogger("agentclient")


@dataclass(frozen=True)
class Reach:
    """How to reach any server."""

    transport: Transport
    timeout: float | None
    token: str | None = field(repr=False)
    tls: Tls | None

    def __post_init__(self) -> None:
        transport, timeout = self.transport, self.timeout
        if transport not in ("auto", "shm", "grpc"):
            raise RefusedError(f"transport is 'auto', 'shm' or 'grpc', not {transport!r}")
        if timeout is not None and not timeout > 0:
            raise RefusedError(f"timeout is a positive number of seconds or None, not {timeout!r}")
        if _inherited:
            raise SessionClosedError(_FORKED)


class Session:
    """Ends when closed, when collected, or with the process, whichever comes first."""

    def __init__(self, address: str, request: pb.Open, reach: Reach) -> None:
        self.address = address
        self.transport = reach.transport
        self.timeout = reach.timeout or math.inf
        self.ended: str | None = None  # Why the session cannot be used any more.
        self.workers: list[Worker] = []
        connection = Connection(address, reach.token, reach.tls)
        try:
            # This also tells a server that is absent from one that is slow.
            self._cores = connection.describe(self.timeout).cpus
        except BaseException:
            connection.close()
            raise
        self._stream = Stream(connection)
        self._finalizer = weakref.finalize(self, _release, self._stream, self.workers, 0)
        _open_sessions.add(self)
        request.protocol_version, request.timeout_seconds = PROTOCOL_VERSION, reach.timeout or 0
        try:
            self._open(request)
        except BaseException as error:
            self._end("it could not be opened", _CLOSE_SECONDS * isinstance(error, RemoteError))
            raise self._translate(error) from error.__cause__

    def _open(self, request: pb.Open) -> None:
        opened = self._ask(pb.Request(open=request)).opened
        self.environment = opened.environment
        self._stream.max_message = limit = opened.max_message_bytes
        spaces = (
            decode_space(opened.environment.observation_space, limit),
            decode_space(opened.environment.action_space, limit),
        )
        end = request.vector.first_env
        for index, offer in enumerate(opened.workers):
            if offer.first_env != end or not offer.num_envs:
                raise WireError("its workers' environments are not consecutive")
            envs = range(end, end := end + offer.num_envs)
            stop = functools.partial(_stop_worker, self._stream, index)
            self.workers.append(Worker(envs, spaces, self.timeout, limit, stop))
        if end - request.vector.first_env != (request.vector.num_envs or 1):
            raise WireError("it opened another number of environments than was asked for")
        if list(request.vector.worker_sizes) not in ([], [len(w.envs) for w in self.workers]):
            raise WireError("it divided the environments otherwise than was asked")
        if self.transport != "grpc":
            try:
                self._connect_all("shm", opened)
                return
            except OSError as error:
                if self.transport == "shm":
                    raise RefusedError(f"no shared memory with {self.address}: {error}") from None
                log.debug("using gRPC with %s: %s", self.address, error)
        self._connect_all("grpc", opened)

    def _connect_all(self, transport: Transport, opened: pb.Opened) -> None:
        for index, offer in enumerate(opened.workers):
            self._connect(transport, index, offer)
        self.transport = transport

    def _connect(self, transport: Transport, index: int, offer: pb.Worker) -> None:
        worker = self.workers[index]
        worker.disconnect()
        if transport == "shm":
            link = Link(DRIVER, redeem(offer.ticket), self._stream.max_message)
            link.share_cores(len(self.workers), self._cores)
            worker.connect(link, offer)
        else:
            worker.connect(StreamLink(self._stream, index), offer)

    def _ask(self, request: pb.Request) -> pb.Reply:
        reply = self._stream.ask(request, _START_SECONDS + self.timeout)
        if reply.HasField("failure"):
            raise error_from(reply.failure)
        return reply

    def restart(self, worker: Worker) -> None:
        index = self.workers.index(worker)
        offer = self._ask(pb.Request(restart_worker=index)).restarted
        try:
            self._connect(self.transport, index, offer)
        except OSError:  # The new worker may have died already. The stream will say so.
            self._connect("grpc", index, offer)

    def flush(self, first_ready: bool) -> None:
        """Send the commands that have been posted to workers."""
        if self._stream.commands:
            self._stream.flush(first_ready)

    def abandon(self) -> None:
        """End without waiting for the server."""
        self._end("its environments have moved", 0)

    def closed_error(self) -> RemoteError:
        return SessionClosedError(f"the session with {self.address} has ended: {self.ended}")

    def interrupted(self, error: BaseException) -> BaseException:
        """Call this with whatever escaped from the middle of a call, and raise what it returns.

        After Ctrl-C nobody knows which environments have moved, so the session ends.
        """
        if not isinstance(error, RemoteError):
            self._end(f"a call was interrupted by {type(error).__name__}; open a new one", 0)
        return self._translate(error)

    def _translate(self, error: BaseException) -> BaseException:
        if isinstance(error, WireError | DecodeError):
            return RemoteError(f"the server at {self.address} broke the protocol: {error}")
        return error

    def close(self, idle: list[Worker]) -> None:
        """Close the `idle` workers' environments, end the session, and then raise their error."""
        if self.ended:
            return
        errors = []
        try:
            alive = [worker for worker in idle if not worker.death and not _has_died(worker)]
            for worker in alive:
                worker.post(PROTOBUF, worker.message(pb.Command(close=pb.Close())))
            for worker in alive:
                try:
                    worker.finish()
                except EnvError as error:
                    errors.append(error)
                except RemoteError:  # A server that has gone has taken them along.
                    break
        finally:
            self._end("it was closed", _CLOSE_SECONDS)
        if errors:
            raise errors[0]

    def _end(self, why: str, patience: float) -> None:
        self.ended = self.ended or why
        _open_sessions.discard(self)
        if self._finalizer.detach():
            _release(self._stream, self.workers, patience)

    def _disown(self) -> None:
        """In a forked child: let go of what the parent uses, and never touch gRPC."""
        self.ended = _FORKED
        self._finalizer.detach()
        _inherited.append(self)
        for worker in self.workers:
            worker.disconnect()


def _has_died(worker: Worker) -> bool:
    worker.link.drain()
    return isinstance(worker.link, Link) and worker.link.ended


def _stop_worker(stream: Stream, index: int) -> pb.Failure:
    return stream.ask(pb.Request(stop_worker=index), _STOP_SECONDS).failure


def _release(stream: Stream, workers: list[Worker], patience: float) -> None:
    for worker in workers:
        worker.disconnect()
    stream.finish(patience)


_FORKED = (
    "this process was forked while a session was open, which gRPC does not survive. Use the "
    "session in the parent, or start the child with multiprocessing's 'spawn' or 'forkserver'"
)
_open_sessions: weakref.WeakSet[Session] = weakref.WeakSet()
_inherited: list[Session] = []  # Kept for ever, because collecting them would call into gRPC.


def _after_fork() -> None:
    for session in list(_open_sessions):
        session._disown()


os.register_at_fork(after_in_child=_after_fork)
