"""A multiplexed stream: an event loop in the stream's thread, with a greenlet for each session."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import functools
import logging
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from envserver.greenlets import in_greenlet
from envserver.host.refusals import RefusalError, invalid, refusing_when_out_of_resources
from envserver.host.waits import waits
from envserver.server.multiplexing.inbox import Inbox
from envserver.server.multiplexing.loop_waits import LoopWaits
from envserver.server.relay.requests import OPEN_SECONDS, Requests
from envserver.server.resources import Resources
from envserver.wire import envserver_pb2 as pb
from envserver.wire.sockets.packets import PIECE_BYTES, in_batches

log = logging.getLogger("envserver")


class MultiplexedStream:
    """Its caller holds one session's place for it, and it holds a place for each further one."""

    def __init__(
        self,
        resources: Resources,
        requests: Requests,
        serve: Callable[[pb.Open, Inbox], Iterator[bytes]],
        report: Callable[[RefusalError], str],
    ) -> None:
        """`serve` gives the replies of one session, and `report` the words for a refusal."""
        self._resources, self._requests = resources, requests
        self._serve, self._report = serve, report
        self._inboxes: dict[int, Inbox] = {}  # By the client's number for the session.
        self._places: list[contextlib.ExitStack] = []
        self._outbox: collections.deque[bytes] = collections.deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._opening = asyncio.Lock()
        self._is_ending = False
        self._executor = ThreadPoolExecutor(1)
        self._loop = asyncio.new_event_loop()
        self._idle_timer = self._loop.call_later(OPEN_SECONDS, self._end)

    def replies(self, first: pb.Request) -> Iterator[bytes]:
        """The loop rests while gRPC sends, so a client that reads nothing can pile nothing up."""
        loop = self._loop
        with contextlib.closing(loop), self._executor:
            self._executor.submit(int)  # Now, while a failure to start its thread leaves no work.
            loop.add_reader(self._requests.waker().fileno(), self._take_requests)
            try:
                self._take(first)
                while not self._is_ending:
                    loop.run_forever()  # Until there is something to send.
                    yield from in_batches(self._outbox)
            finally:
                self._end()
                while self._tasks:
                    loop.run_forever()

    def _take_requests(self) -> None:
        self._requests.waker().drain()
        while not self._is_ending and self._requests.ready():
            self._take(self._requests.take())
            if self._outbox:  # It is sent before any more is taken.
                self._requests.waker().wake()
                return

    def _take(self, request: pb.Request | None) -> None:
        if request is None or not request.envelopes:
            self._end()
            return
        for envelope in request.envelopes:
            number, inbox = envelope.session, self._inboxes.get(envelope.session)
            match envelope.WhichOneof("kind"):
                case "open" if not inbox:
                    self._open(number, envelope.open)
                case "release_snapshot":
                    self._release(envelope.release_snapshot)
                case "finish" | "cancel" if not inbox:
                    self._send(pb.Envelope(session=number, ended=""))
                case "message" if inbox:
                    inbox.put(envelope.message)
                case "finish" if inbox:
                    inbox.finish()
                case _ if inbox:
                    inbox.cancel()

    def _open(self, number: int, opening: pb.Open) -> None:
        try:
            if opening.HasField("vector") or not opening.own_client:
                raise invalid("only our own client's single environments can be multiplexed")
            if self._inboxes:
                place = contextlib.ExitStack()
                place.enter_context(self._resources.sessions.hold(1))
                self._places.append(place)
        except RefusalError as error:
            self._send(pb.Envelope(session=number, ended=self._report(error)))
            return
        self._idle_timer.cancel()
        opening.multiplexed = True
        self._inboxes[number] = Inbox(self._resources.max_message + 2 * PIECE_BYTES)
        self._start(self._run_session(number, opening))

    def _release(self, key: bytes) -> None:
        snapshots = self._resources.snapshots
        if snapshots.exists(key):
            self._start(in_greenlet(functools.partial(snapshots.release, key)))

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        async def run() -> None:
            waits.set(LoopWaits(self._executor))
            try:
                await work
            except Exception:
                log.exception("a multiplexed session has failed")

        self._tasks.add(task := self._loop.create_task(run()))
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        self._loop.stop()

    async def _run_session(self, number: int, opening: pb.Open) -> None:
        refusal = ""
        try:
            async with self._opening:  # One at a time, so that steps go on between them.
                await asyncio.sleep(0)
            await in_greenlet(functools.partial(self._send_replies, number, opening))
        except RefusalError as error:
            refusal = self._report(error)
        finally:
            del self._inboxes[number]
            if self._places:
                self._places.pop().close()
            else:
                self._idle_timer = self._loop.call_later(OPEN_SECONDS, self._end)
            self._send(pb.Envelope(session=number, ended=refusal))

    def _send_replies(self, number: int, opening: pb.Open) -> None:
        with refusing_when_out_of_resources():
            self._resources.require_headroom()
            for reply in self._serve(opening, self._inboxes[number]):
                self._send(pb.Envelope(session=number, message=reply))

    def _send(self, envelope: pb.Envelope) -> None:
        self._outbox.append(pb.Reply(envelopes=[envelope]).SerializeToString())
        self._loop.stop()

    def _end(self) -> None:
        self._is_ending = True
        for inbox in self._inboxes.values():
            inbox.cancel()
        self._loop.stop()
