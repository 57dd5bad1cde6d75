"""A session with one server: opening it, reaching its workers by the best transport, ending it."""

from __future__ import annotations

import contextlib
import errno
import functools
import importlib.metadata
import logging
import math
import os
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NoReturn, get_args

from google.protobuf.message import DecodeError

from agentclient.errors import (
    EnvError,
    RefusedError,
    RemoteError,
    SessionClosedError,
    error_from,
    unraised,
)
from agentclient.transport.connection import Connection, Tls
from agentclient.transport.links import SessionLink, SharedLink
from agentclient.transport.relayed_link import RelayedLink
from agentclient.transport.stream import Stream
from agentclient.transport.tcp import redeem_step_ticket
from agentclient.transport.worker import Worker
from envserver.link.ends import Link
from envserver.link.tickets import redeem
from envserver.link.turns import COMMAND
from envserver.text.addresses import host_of
from envserver.text.escaping import one_line
from envserver.wire import PRIVATE_VERSION, PROTOCOL_VERSION, WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import values
from envserver.wire.encoding.objects import CLIENT_PLAIN, PROGRAM_OBJECTS
from envserver.wire.encoding.spaces import decode_space
from envserver.wire.frames.tree import Tree
from envserver.wire.sockets.step_socket import StepSocket

Transport = Literal["auto", "shm", "tcp", "grpc"]

DEFAULT_TIMEOUT = 120.0

_START_SECONDS = 310.0  # The server gives a worker's Python 300 s to start.
_STOP_SECONDS = 10.0
_CLOSE_SECONDS = 5.0
_FALLBACK_SECONDS = 0.8

log = logging.getLogger("agentclient")


@dataclass(frozen=True)
class ConnectOptions:
    """How to reach any server."""

    transport: Transport
    timeout: float | None
    token: str | None = field(repr=False)
    tls: Tls | None
    objects: bool = False  # The server is private to this program, and so may send pickles.

    def __post_init__(self) -> None:
        transport, timeout = self.transport, self.timeout
        if transport not in get_args(Transport):
            raise RefusedError(f"transport is 'auto', 'shm', 'tcp' or 'grpc', not {transport!r}")
        if timeout is not None and not timeout > 0:
            raise RefusedError(f"timeout is a positive number of seconds or None, not {timeout!r}")
        assert transport == "shm" or not self.objects  # Nothing from a socket is ever unpickled.
        if _inherited:
            raise SessionClosedError(_FORKED)


class Session:
    """Ends when closed, when collected, or with the process, whichever comes first."""

    def __init__(self, address: str, request: pb.Open, options: ConnectOptions) -> None:
        self.address = address
        self.options = options
        self.timeout = options.timeout or math.inf
        self.ended: str | None = None  # Why the session cannot be used any more.
        self.workers: list[Worker] = []
        self._links: list[SessionLink] = []  # Its one link, once it is open.
        self._last_transport = ""
        with _explaining_lack_of_files():
            self._connection = Connection(address, options.token, options.tls)
        try:
            # This also tells a server that is absent from one that is slow.
            server = self._connection.describe(self.timeout)
            _require_same_release(address, server)
            self.timeout = math.inf if server.debug else self.timeout
            with _explaining_lack_of_files():
                self._stream = Stream(self._connection, self.timeout)
        except BaseException:
            self._connection.close()
            raise
        self._finalizer = weakref.finalize(self, _release, self._stream, self._links, 0)
        _open_sessions.add(self)
        request.protocol_version, request.timeout_seconds = PROTOCOL_VERSION, options.timeout or 0
        request.own_client = True
        try:
            with _explaining_lack_of_files():
                self._open(request, options.transport)
        except BaseException as error:
            self._end("it could not be opened", _CLOSE_SECONDS * isinstance(error, RemoteError))
            raise self._translate(error) from error.__cause__

    def _open(self, request: pb.Open, transport: Transport) -> None:
        opened = self._ask(pb.Request(open=request)).opened
        self.id = opened.session_id
        self.environment, limit = opened.environment, opened.max_message_bytes
        if type(values.unpack(opened.environment.metadata)) is not dict:
            raise WireError("an environment's metadata is not a map")
        observations = Tree(decode_space(opened.environment.observation_space, limit))
        actions = Tree(decode_space(opened.environment.action_space, limit))
        self._links.append(link := self._connect(transport, opened, _sizes(request.vector, opened)))
        link.lay_out(opened.layout, observations, actions)
        self.workers += [
            Worker(
                link,
                index,
                range(each.first_env, each.first_env + each.num_envs),
                each.pid,
                observations,
                actions,
                shape=None if request.HasField("vector") else _shape(opened),
                encoding=PROGRAM_OBJECTS if self.options.objects else CLIENT_PLAIN,
                max_message=limit,
                action_size=each.layout.action_size,
                stop=functools.partial(_stop_worker, self._stream, index),
            )
            for index, each in enumerate(opened.workers)
        ]

    def _connect(self, transport: Transport, opened: pb.Opened, sizes: list[int]) -> SessionLink:
        """By the fastest transport that works, among those asked for."""
        limit = opened.max_message_bytes
        if transport in ("auto", "shm"):
            try:
                link = Link(redeem(opened.workers[0].ticket), len(sizes), limit)
                return SharedLink(link, sizes, self.timeout)
            except OSError as error:
                if transport == "shm":
                    raise RefusedError(f"no shared memory with {self.address}: {error}") from None
                log.debug("no shared memory with %s: %s", self.address, error)
        relayed = RelayedLink(self._stream, sizes, self.timeout, limit)
        if transport == "tcp" or (transport == "auto" and opened.HasField("step_ticket")):
            patience = _STOP_SECONDS if transport == "tcp" else _FALLBACK_SECONDS
            try:
                host, tls = host_of(self.address), self._connection.tls_context()
                connection = redeem_step_ticket(opened.step_ticket, host, tls, patience)
                self._stream.move_to(StepSocket(connection, relayed.packets, len(sizes)))
            except OSError as error:
                if transport == "tcp":
                    raise RefusedError(f"no tcp with {self.address}: {error}") from None
                _warn_of_fallback(self.address, str(error))
        return relayed

    @property
    def transport(self) -> str:
        if self.ended:
            return self._last_transport
        if self._links and isinstance(self._links[0], SharedLink):
            return "shm"
        return "tcp" if self._stream.socket else "grpc"

    def _ask(self, request: pb.Request) -> pb.Reply:
        reply = self._stream.ask(request, _START_SECONDS + self.timeout)
        if reply.HasField("failure"):
            raise error_from(reply.failure)
        return reply

    def restart(self, worker: Worker) -> None:
        """The new process takes the old one's place in the link."""
        worker.pid = self._ask(pb.Request(restart_worker=self.workers.index(worker))).restarted.pid

    def take_snapshot(self, for_clone: bool = False) -> bytes:
        """Returns its key. All workers must be idle."""
        for worker in self.workers:
            if worker.death:
                raise unraised(worker.death)
        request = pb.Request(take_snapshot=pb.TakeSnapshot(for_clone=for_clone))
        return self._ask(request).snapshot.key

    def restore(self, key: bytes) -> None:
        restored = self._ask(pb.Request(restore=pb.Snapshot(key=key))).restored
        if len(restored.pids) != len(self.workers):
            raise WireError("it restored another number of workers than the session has")
        for worker, pid in zip(self.workers, restored.pids, strict=True):
            worker.pid, worker.death = pid, None
            if restored.HasField("reshaped") and restored.reshaped != worker.shape:
                worker.reshape(restored.reshaped)

    def release_snapshot(self, key: bytes) -> None:
        """Any thread may, at any time. The snapshots of a session that has ended are gone."""
        with contextlib.suppress(RemoteError, ValueError):  # The second, from a closed channel.
            if not self.ended:
                self._connection.release_snapshot(key)

    def abandon(self) -> None:
        """End without waiting for the server."""
        self._end("its environments have moved", 0)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a session cannot be pickled or copied. A vector has `snapshot` and `restore`, and a "
            "single environment also has `clone`"
        )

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
        errors, patience = [], _CLOSE_SECONDS
        try:
            link, close = self._links[0], pb.Command(close=pb.Close()).SerializeToString()
            alive = [each for each in idle if not (each.death or link.has_died(each.index))]
            messages: list[bytes | None] = [None] * len(self.workers)
            for worker in alive:
                messages[worker.index] = close
            link.post(COMMAND, messages)
            for worker in alive:
                try:
                    worker.read(link.collect(worker.index, math.inf)[worker.index])
                except EnvError as error:
                    errors.append(error)
                except RemoteError:  # A server that has gone has taken them along.
                    break
            else:  # An environment may have left a thread to finish its work.
                patience += self.timeout if alive else 0
        finally:
            self._end("it was closed", patience)
        if errors:
            raise errors[0]

    def _end(self, why: str, patience: float) -> None:
        self._last_transport = self.transport
        self.ended = self.ended or why
        _open_sessions.discard(self)
        if self._finalizer.detach():
            _release(self._stream, self._links, patience)

    def _disown(self) -> None:
        """In a forked child: let go of what the parent uses, and never touch gRPC."""
        self._last_transport, self.ended = self.transport, _FORKED
        self._finalizer.detach()
        _inherited.append(self)
        self._stream.drop_socket()
        _disconnect(self._links)


def _require_same_release(address: str, server: pb.Server) -> None:
    if server.private_version != PRIVATE_VERSION:
        raise RefusedError(
            f"the server at {address} is of another release than this client: it has envserver "
            f"{one_line(server.release, 50)} with step format {server.private_version}, and this "
            f"has {importlib.metadata.version('envserver')} with {PRIVATE_VERSION}. Install the "
            "same release at both ends"
        )


def _sizes(asked: pb.Vector, opened: pb.Opened) -> list[int]:
    """Of the workers."""
    sizes, end = [each.num_envs for each in opened.workers], asked.first_env
    for each in opened.workers:
        if each.first_env != end or not each.num_envs:
            raise WireError("its workers' environments are not consecutive")
        end += each.num_envs
    if sum(sizes) != (asked.num_envs or 1) or asked.worker_sizes[:] not in ([], sizes):
        raise WireError("it opened other environments than were asked for")
    return sizes


def _shape(opened: pb.Opened) -> pb.Reshaped:
    return pb.Reshaped(
        observation_space=opened.environment.observation_space,
        action_space=opened.environment.action_space,
        layout=opened.layout,
    )


def _stop_worker(stream: Stream, index: int) -> pb.Failure:
    return stream.ask(pb.Request(stop_worker=index), _STOP_SECONDS).failure


def _disconnect(links: list[SessionLink]) -> None:
    while links:
        links.pop().close()


def _release(stream: Stream, links: list[SessionLink], patience: float) -> None:
    _disconnect(links)
    stream.finish(patience)


@functools.cache  # It says so once.
def _warn_of_fallback(address: str, why: str) -> None:
    log.warning("using gRPC with %s, which is slower than tcp: %s", address, why)


@contextlib.contextmanager
def _explaining_lack_of_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EMFILE, errno.ENFILE):
            raise
        raise RemoteError("this process has too many open files (see ulimit -n)") from None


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
