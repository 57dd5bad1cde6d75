"""One session's part of a multiplexed stream. Its caller is a greenlet of an asyncio task."""

from __future__ import annotations

from collections.abc import Callable
from time import monotonic

from agentclient.errors import RemoteError, TooLargeError, unraised
from agentclient.transport.connection import Connection
from agentclient.transport.request_stream import RequestStream
from envserver.greenlets import Wakeup
from envserver.link.waiting import Source
from envserver.wire import envserver_pb2 as pb


class MultiplexedStream(RequestStream):
    """Its multiplexer's thread calls `begin`, `receive` and `end`."""

    def __init__(
        self, connection: Connection, number: int, post: Callable[[pb.Envelope], None]
    ) -> None:
        super().__init__(connection)
        self._number, self._post = number, post
        self._server: pb.Server | None = None
        self._has_ended = False  # On the server too.
        self._wakeup: Wakeup | None = None

    def begin(self, server: pb.Server) -> None:
        self._server = server
        self._wake()

    def receive(self, reply: bytes) -> None:
        self.replies.append(reply)
        self._wake()

    def end(self, error: RemoteError | None) -> None:
        self._note_end(error)
        self._has_ended = True
        self._wake()

    def _wake(self) -> None:
        if wakeup := self._wakeup:
            wakeup.wake_from_thread()

    def _sleep_until(self, is_done: Callable[[], object], deadline: float) -> None:
        while not is_done() and monotonic() < deadline:
            wakeup = self._wakeup = Wakeup()
            try:
                if not is_done():  # Again, now that the other thread can see the wakeup.
                    wakeup.sleep(deadline)
            finally:
                self._wakeup = None

    def describe(self, timeout: float) -> pb.Server:
        """The multiplexer asks once for all its sessions."""
        self._sleep_until(lambda: self._server or self.error, monotonic() + timeout)
        if self._server is None:
            raise unraised(self.error or self._gone("does not answer"))
        return self._server

    def send(self, request: pb.Request) -> None:
        if not request.HasField("open"):
            self._post(pb.Envelope(session=self._number, message=request.SerializeToString()))
            return
        assert self._server is not None
        # gRPC would end the whole stream. Whatever else is large travels in pieces.
        if (size := request.ByteSize()) > (limit := self._server.max_message_bytes):
            raise TooLargeError.of("a request", size, limit)
        self._post(pb.Envelope(session=self._number, open=request.open))

    def wait(self, socket: Source | None, deadline: float) -> None:
        self._sleep_until(lambda: self.replies or self._has_ended, deadline)

    def release_snapshot(self, key: bytes) -> None:
        self._post(pb.Envelope(release_snapshot=key))

    def _cancel(self) -> None:
        if not self._has_ended:
            self._post(pb.Envelope(session=self._number, cancel=True))

    def finish(self, patience: float) -> None:
        """Without patience, any thread may call it, and so may the garbage collector."""
        try:
            if patience and not self.error:
                self._post(pb.Envelope(session=self._number, finish=True))
                self._sleep_until(lambda: self._has_ended, monotonic() + patience)
        finally:
            self.give_up()
