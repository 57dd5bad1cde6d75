"""A session with one server: opening it, reaching its workers by the best transport, ending it."""

from __future__ import annotations

import contextlib
import errno
import functools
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
from agentclient.transport.lock_step import LockStep
from agentclient.transport.relayed_link import RelayedLink
from agentclient.transport.stream import Stream, broke_protocol
from agentclient.transport.tcp import redeem_step_ticket
from agentclient.transport.worker import Worker
from envserver.link.ends import Link
from envserver.link.tickets import redeem
from envserver.link.turns import COMMAND
from envserver.text.addresses import host_of
from envserver.wire import PROTOCOL_VERSION, WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import values
from envserver.wire.encoding.objects import CLIENT_PLAIN, PROGRAM_OBJECTS
from envserver.wire.encoding.spaces import decode_space
from envserver.wire.frames.layout import some_rows, view_slots
from envserver.wire.messages import PIECE_BYTES
from envserver.wire.step_socket import StepSocket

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
        self.lock_step: LockStep | None = None  # None if the server or the frames allow none.
        self._links: list[Link | RelayedLink] = []  # Its one link, once it is open.
        self._last_transport = ""
        with _explaining_lack_of_files():
            self._connection = Connection(address, options.token, options.tls)
        try:
            # This also tells a server that is absent from one that is slow.
            server = self._connection.describe(self.timeout)
            self.capabilities = server.capabilities
            self.timeout = math.inf if server.debug else self.timeout
            self._require_capabilities(request)
            with _explaining_lack_of_files():
                self._stream = Stream(self._connection, self.timeout)
        except BaseException:
            self._connection.close()
            raise
        self._finalizer = weakref.finalize(
            self, _release, self._stream, self._links, self.workers, 0
        )
        _open_sessions.add(self)
        request.protocol_version, request.timeout_seconds = PROTOCOL_VERSION, options.timeout or 0
        request.piece_bytes = PIECE_BYTES
        try:
            with _explaining_lack_of_files():
                self._open(request, options.transport)
        except BaseException as error:
            self._end("it could not be opened", _CLOSE_SECONDS * isinstance(error, RemoteError))
            raise self._translate(error) from error.__cause__

    def _require_capabilities(self, request: pb.Open) -> None:
        """An old server would ignore these fields without a word."""
        if request.env_kwargs:
            self.require("env_kwargs", "take env_kwargs")
        if request.interface:
            self.require("multi_agent", "serve PettingZoo environments")

    def require(self, capability: str, to: str) -> None:
        if capability not in self.capabilities:
            raise RefusedError(f"the server at {self.address} is too old to {to}; upgrade it")

    def _open(self, request: pb.Open, transport: Transport) -> None:
        opened = self._ask(pb.Request(open=request)).opened
        self.id = opened.session_id
        self.environment, limit = opened.environment, opened.max_message_bytes
        if type(values.unpack(opened.environment.metadata)) is not dict:
            raise WireError("an environment's metadata is not a map")
        spaces = (
            decode_space(opened.environment.observation_space, limit),
            decode_space(opened.environment.action_space, limit),
        )
        end, single = request.vector.first_env, not request.HasField("vector")
        encoding = PROGRAM_OBJECTS if self.options.objects else CLIENT_PLAIN
        for index, described in enumerate(opened.workers):
            if described.first_env != end or not described.num_envs:
                raise WireError("its workers' environments are not consecutive")
            envs = range(end, end := end + described.num_envs)
            stop = functools.partial(_stop_worker, self._stream, index)
            worker = Worker(envs, spaces, self.timeout, limit, stop, single, encoding)
            worker.pid = described.pid
            if single:
                worker.shape = _shape(opened.environment, described)
            self.workers.append(worker)
        if end - request.vector.first_env != (request.vector.num_envs or 1):
            raise WireError("it opened another number of environments than was asked for")
        if list(request.vector.worker_sizes) not in ([], [len(w.envs) for w in self.workers]):
            raise WireError("it divided the environments otherwise than was asked")
        self._links.append(self._connect(transport, opened))
        self._lay_out(opened, single)

    def _connect(self, transport: Transport, opened: pb.Opened) -> Link | RelayedLink:
        """By the quickest transport that works, among those asked for."""
        workers, limit = len(self.workers), opened.max_message_bytes
        if transport in ("auto", "shm"):
            try:
                return Link(redeem(opened.workers[0].ticket), workers, limit)
            except OSError as error:
                if transport == "shm":
                    raise RefusedError(f"no shared memory with {self.address}: {error}") from None
                log.debug("no shared memory with %s: %s", self.address, error)
        if transport == "tcp" or (transport == "auto" and opened.HasField("step_ticket")):
            patience = _STOP_SECONDS if transport == "tcp" else _FALLBACK_SECONDS
            try:
                host, tls = host_of(self.address), self._connection.tls_context()
                connection = redeem_step_ticket(opened.step_ticket, host, tls, patience)
                self._stream.move_to(StepSocket(connection, workers, limit))
            except OSError as error:
                if transport == "tcp":
                    raise RefusedError(f"no tcp with {self.address}: {error}") from None
                _warn_of_fallback(self.address, str(error))
        return RelayedLink(self._stream, limit)

    def _lay_out(self, opened: pb.Opened, single: bool) -> None:
        link, layouts = self._links[0], [each.layout for each in opened.workers]
        shared, *frames = link.lay_out(opened.layout, layouts, single)
        for index, worker in enumerate(self.workers):
            worker.connect(link, index)
            worker.use_frames(layouts[index], frames[index])
        if "lock_step" in self.capabilities and (
            isinstance(link, Link) or link.fits(opened.layout)
        ):
            envs = range((first := self.workers[0]).envs.start, self.workers[-1].envs.stop)
            slots = view_slots(opened.layout, first.observations, first.actions, len(envs), shared)
            self.lock_step = LockStep(link, slots, envs)
            for worker in self.workers:
                start = worker.envs.start - envs.start
                worker.lock_slots = some_rows(slots, range(start, start + len(worker.envs)))

    @property
    def transport(self) -> str:
        if self.ended:
            return self._last_transport
        if self._links and isinstance(self._links[0], Link):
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
        """Returns its key. No worker may owe an answer."""
        self.require("snapshots", "take snapshots")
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

    def flush(self, first_ready: bool) -> None:
        """Send the commands that have been posted to workers."""
        if isinstance(link := self._links[0], RelayedLink) and link.commands:
            link.flush(first_ready)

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
            return broke_protocol(self.address, error)
        return error

    def close(self, idle: list[Worker]) -> None:
        """Close the `idle` workers' environments, end the session, and then raise their error."""
        if self.ended:
            return
        errors, patience = [], _CLOSE_SECONDS
        try:
            alive = [worker for worker in idle if not worker.death and not _has_died(worker)]
            for worker in alive:
                worker.post(COMMAND, worker.message(pb.Command(close=pb.Close())))
            for worker in alive:
                try:
                    worker.finish()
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
        self._last_transport, self.lock_step = self.transport, None
        self.ended = self.ended or why
        _open_sessions.discard(self)
        if self._finalizer.detach():
            _release(self._stream, self._links, self.workers, patience)

    def _disown(self) -> None:
        """In a forked child: let go of what the parent uses, and never touch gRPC."""
        self._last_transport, self.ended = self.transport, _FORKED
        self._finalizer.detach()
        _inherited.append(self)
        self._stream.drop_socket()
        _disconnect(self._links, self.workers)


def _shape(environment: pb.Environment, worker: pb.Worker) -> pb.Reshaped:
    return pb.Reshaped(
        observation_space=environment.observation_space,
        action_space=environment.action_space,
        layout=worker.layout,
    )


def _has_died(worker: Worker) -> bool:
    worker.link.drain()
    return worker.link.gone()


def _stop_worker(stream: Stream, index: int) -> pb.Failure:
    return stream.ask(pb.Request(stop_worker=index), _STOP_SECONDS).failure


def _disconnect(links: list[Link | RelayedLink], workers: list[Worker]) -> None:
    for worker in workers:
        worker.disconnect()
    while links:
        links.pop().close()


def _release(
    stream: Stream, links: list[Link | RelayedLink], workers: list[Worker], patience: float
) -> None:
    _disconnect(links, workers)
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
