"""One connection and one gRPC stream for all of a program's asyncio sessions with a server."""

from __future__ import annotations

import atexit
import collections
import contextlib
import itertools
import os
import queue
import threading
from collections.abc import Iterator

import grpc
from google.protobuf.message import DecodeError

from agentclient.errors import RemoteError, unraised
from agentclient.transport.connection import Connection, Tls, token_for
from agentclient.transport.multiplexed_stream import MultiplexedStream
from agentclient.transport.request_stream import RequestStream
from agentclient.transport.served_session import ConnectOptions, require_same_release
from envserver.wire import envserver_pb2 as pb
from envserver.wire.sockets.packets import in_batches

_EXIT_SECONDS = 3.0

_Key = tuple[str, str | None, Tls | None]  # An address, a token and TLS settings.

_lock = threading.Lock()  # For who belongs to which multiplexer. No finaliser takes it.
_joinable: dict[_Key, _Multiplexer] = {}
_running: set[_Multiplexer] = set()


class MultiplexedOptions(ConnectOptions):
    """A session that is opened with these is multiplexed, and so are its clones."""

    def start_stream(
        self, address: str, on_failure: contextlib.ExitStack
    ) -> tuple[RequestStream, pb.Server]:
        key = (address, token_for(address, self.token), self.tls)
        with _lock:
            if key not in _joinable:
                _joinable[key] = _Multiplexer(key, Connection(address, self.token, self.tls))
            stream = _joinable[key].add_session()
        on_failure.callback(stream.finish, 0)
        return stream, stream.describe(self.seconds)


class _Multiplexer:
    """It lasts as long as it has sessions. Its thread hands each of them its replies."""

    def __init__(self, key: _Key, connection: Connection) -> None:
        self._key, self._connection = key, connection
        self._server: pb.Server | None = None
        self._numbers = itertools.count(1)
        self._streams: dict[int, MultiplexedStream] = {}
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="agentclient", daemon=True)
        self._thread.start()
        _running.add(self)

    def add_session(self) -> MultiplexedStream:
        number = next(self._numbers)
        stream = self._streams[number] = MultiplexedStream(self._connection, number, self._post)
        if self._server:
            stream.begin(self._server)
        return stream

    def _post(self, envelope: pb.Envelope) -> None:
        self._outbox.put(pb.Request(envelopes=[envelope]).SerializeToString())

    def _requests(self, message: bytes | None) -> Iterator[bytes]:
        """gRPC's thread takes all that has been posted while it sent the last."""
        waiting: collections.deque[bytes] = collections.deque()
        while message is not None:
            waiting.append(message)
            if self._outbox.empty():
                yield from in_batches(waiting)
            message = self._outbox.get()

    def _run(self) -> None:
        connection, failure = self._connection, None
        try:
            self._describe()
            # Only now, because the server ends a stream that begins with a long silence.
            first = self._outbox.get()
            for reply in connection.session(self._requests(first)):
                for envelope in pb.Reply.FromString(reply).envelopes:
                    failure = self._deliver(envelope) or failure
        except grpc.RpcError as error:
            failure = connection.explain(error, connected=True)
        except RemoteError as error:
            failure = error
        except DecodeError as error:
            failure = RemoteError(f"the server at {connection.address} broke the protocol: {error}")
        except ValueError:  # The channel has been closed.
            pass
        finally:
            with _lock:
                self._retire()
            connection.close()
            for stream in self._streams.values():
                stream.end(failure and unraised(failure))
            _running.discard(self)

    def _describe(self) -> None:
        server = self._connection.describe()
        require_same_release(self._connection.address, server)
        with _lock:
            self._server = server
            for stream in self._streams.values():
                stream.begin(server)

    def _deliver(self, envelope: pb.Envelope) -> RemoteError | None:
        """The last session ends with the stream, which holds its place. Its refusal is returned."""
        if (stream := self._streams.get(envelope.session)) is None:
            return None
        if envelope.HasField("message"):
            stream.receive(envelope.message)
            return None
        refusal = self._connection.refusal(envelope.ended) if envelope.ended else None
        with _lock:
            if len(self._streams) == 1:
                self._retire()
                return refusal
            del self._streams[envelope.session]
        stream.end(refusal)
        return None

    def _retire(self) -> None:
        """No session joins it any more, and its half of the stream ends."""
        if _joinable.get(self._key) is self:
            del _joinable[self._key]
        self._outbox.put(None)

    def close(self) -> None:
        self._outbox.put(None)
        self._connection.close()
        self._thread.join(_EXIT_SECONDS)


@atexit.register
def _close_all() -> None:
    """Python must not stop a thread in the middle of gRPC's code. See `GrpcThreads`."""
    for multiplexer in [*_running]:
        multiplexer.close()


def _forget_all() -> None:
    """A forked child has none of their threads."""
    global _lock
    _lock = threading.Lock()
    _inherited.extend(_running)
    _joinable.clear()
    _running.clear()


_inherited: list[_Multiplexer] = []  # Kept for ever, because collecting them would call into gRPC.
os.register_at_fork(after_in_child=_forget_all)
