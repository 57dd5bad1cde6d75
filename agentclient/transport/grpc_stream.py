"""A session's own gRPC stream."""

from __future__ import annotations

import queue
import threading

import grpc

from agentclient.transport.connection import Connection
from agentclient.transport.grpc_threads import away_from_signals
from agentclient.transport.request_stream import RequestStream
from envserver.link.waiting import Source, Sources, Waker
from envserver.wire import envserver_pb2 as pb


class GrpcStream(RequestStream):
    """A thread reads the replies and wakes the caller, whom a signal may interrupt at any time."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.waker = Waker()
        self._wait_with(None)
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, name="agentclient", daemon=True)
        try:
            self._call = connection.session(iter(self._requests.get, None))
            self._reader.start()
        except BaseException:
            self._requests.put(None)
            raise

    def send(self, request: pb.Request) -> None:
        self._requests.put(request.SerializeToString())

    def wait(self, socket: Source | None, deadline: float) -> None:
        if socket is not self._socket:
            self._wait_with(socket)
        self._sources.read_any(deadline)

    def _wait_with(self, socket: Source | None) -> None:
        self._sources = Sources((socket, self.waker) if socket else (self.waker,))
        self._socket = socket

    def release_snapshot(self, key: bytes) -> None:
        self.connection.release_snapshot(key)

    def _read(self) -> None:
        failure = None
        try:
            for reply in self._call:
                self.replies.append(reply)
                self.waker.wake()
        except grpc.RpcError as error:
            failure = self.connection.explain(error, connected=True)
        except ValueError:  # The channel has been closed.
            pass
        self._note_end(failure)
        self.waker.wake()
        self.on_error()

    def _cancel(self) -> None:
        if self._reader.is_alive():
            away_from_signals(self._call.cancel)

    def finish(self, patience: float) -> None:
        self._requests.put(None)
        self._reader.join(min(patience, threading.TIMEOUT_MAX))
        self.give_up()
        self._socket, self._sources = None, Sources(())
        self.connection.close()
        self.waker.close()
