"""A session as its client sees it: its workers, and what their host is asked to do with them."""

from __future__ import annotations

import abc
import functools
import math
import os
import weakref
from collections.abc import Callable
from typing import NoReturn, Protocol

from google.protobuf.message import DecodeError

from agentclient.errors import EnvError, RefusedError, RemoteError, SessionClosedError, unraised
from agentclient.transport.links import SessionLink
from agentclient.transport.worker import Worker, error_in
from envserver.link.turns import COMMAND
from envserver.recordings.mirrors import Mirror
from envserver.signals import signal_behind
from envserver.wire import PROTOCOL_VERSION, WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import values
from envserver.wire.encoding.objects import Encoding
from envserver.wire.encoding.spaces import decode_space
from envserver.wire.frames.tree import Tree

STOP_SECONDS = 10.0
_START_SECONDS = 310.0  # The host gives a worker's Python 300 s to start.
_CLOSE_SECONDS = 5.0


class Channel(Protocol):
    """The way to a session's host."""

    def ask(self, request: pb.Request, timeout: float) -> pb.Reply: ...

    def finish(self, patience: float) -> None:
        """End the session, and give its workers so many seconds to leave."""


class Session(abc.ABC):
    """Ends when closed, when collected, or with the process, whichever comes first."""

    def __init__(self, address: str, channel: Channel, timeout: float, encoding: Encoding) -> None:
        self.address, self.timeout, self.encoding = address, timeout, encoding
        self.ended: str | None = None  # Why the session cannot be used any more.
        self.workers: list[Worker] = []
        self._channel = channel
        self._links: list[SessionLink] = []  # Its one link, once it is open.
        self._finalizer = weakref.finalize(self, _release, channel, self._links, 0)
        _open_sessions.add(self)

    @property
    @abc.abstractmethod
    def transport(self) -> str: ...

    @abc.abstractmethod
    def release_snapshot(self, key: bytes) -> None:
        """Any thread may, at any time. The snapshots of a session that has ended are gone."""

    def _open(
        self, request: pb.Open, connect: Callable[[pb.Opened, list[int]], SessionLink]
    ) -> None:
        """`connect` is given the workers' sizes too."""
        request.protocol_version, request.own_client = PROTOCOL_VERSION, True
        try:
            opened = self._ask(pb.Request(open=request)).opened
            self._links.append(connect(opened, _sizes(request.vector, opened)))
            self._take_workers(opened, is_single=not request.HasField("vector"))
        except BaseException as error:
            cause = signal_behind(error) or error
            self._end("it could not be opened", _CLOSE_SECONDS * isinstance(cause, RemoteError))
            raise self._translate(cause) from cause.__cause__

    def _take_workers(self, opened: pb.Opened, is_single: bool) -> None:
        self.id = opened.session_id
        self.environment, limit = opened.environment, opened.max_message_bytes
        if type(values.unpack(opened.environment.metadata)) is not dict:
            raise WireError("an environment's metadata is not a map")
        observations = Tree(decode_space(opened.environment.observation_space, limit))
        actions = Tree(decode_space(opened.environment.action_space, limit))
        self._links[0].lay_out(opened.layout, observations, actions)
        self.workers += [
            Worker(
                self._links[0],
                index,
                range(each.first_env, each.first_env + each.num_envs),
                each.pid,
                observations,
                actions,
                shape=_shape(opened) if is_single else None,
                encoding=self.encoding,
                max_message=limit,
                action_size=each.layout.action_size,
                stop=functools.partial(_stop_worker, self._channel, index),
            )
            for index, each in enumerate(opened.workers)
        ]

    def _ask(self, request: pb.Request) -> pb.Reply:
        reply = self._channel.ask(request, _START_SECONDS + self.timeout)
        if reply.HasField("failure"):
            raise error_in(reply.failure, self.encoding)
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
            worker.pid, worker.death, worker.mirror = pid, None, Mirror()
            if restored.HasField("reshaped") and restored.reshaped != worker.shape:
                worker.reshape(restored.reshaped)

    def abandon(self) -> None:
        """End without waiting for the host."""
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
        error = signal_behind(error) or error
        if not isinstance(error, RemoteError):
            self._break_off(f"a call was interrupted by {type(error).__name__}; open a new one")
        return self._translate(error)

    def _break_off(self, why: str) -> None:
        self._end(why, 0)

    def _translate(self, error: BaseException) -> BaseException:
        if isinstance(error, WireError | DecodeError):
            return RemoteError(f"the server at {self.address} broke the protocol: {error}")
        return error

    def close(self, idle: list[Worker]) -> None:
        """Close the `idle` workers' environments, end the session, and then raise their error."""
        if self.ended:
            self._end(self.ended, self.timeout)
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
        except BaseException as error:
            self._end("it was closed", 0)
            raise self.interrupted(error) from None
        self._end("it was closed", patience)
        if errors:
            raise errors[0]

    def _end(self, why: str, patience: float) -> None:
        self.ended = self.ended or why
        _open_sessions.discard(self)
        if self._finalizer.alive:  # Until the release is whole, so that it can be interrupted.
            _release(self._channel, self._links, patience)
            self._finalizer.detach()

    def _disown(self) -> None:
        """In a forked child: let go of what the parent uses."""
        self.ended = self.ended or "it belongs to the parent of this forked process"
        self._finalizer.detach()
        _disconnect(self._links)


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not timeout > 0:
        raise RefusedError(f"timeout is a positive number of seconds or None, not {timeout!r}")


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


def _stop_worker(channel: Channel, index: int) -> pb.Failure:
    return channel.ask(pb.Request(stop_worker=index), STOP_SECONDS).failure


def _disconnect(links: list[SessionLink]) -> None:
    while links:
        links.pop().close()


def _release(channel: Channel, links: list[SessionLink], patience: float) -> None:
    _disconnect(links)
    channel.finish(patience)


_open_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _after_fork() -> None:
    for session in list(_open_sessions):
        session._disown()


os.register_at_fork(after_in_child=_after_fork)
