"""Watching somebody's session."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from agentclient import RefusedError, RemoteError, ServerUnavailableError
from envserver.wire import envserver_pb2 as pb
from envviewer.feeds import Order, Tell
from envviewer.returns import Returns
from envviewer.server import Server
from envviewer.wording import explain, view_as_news

_RETRY_SECONDS = 1.0


class _Event(NamedTuple):
    stream: _Stream
    what: pb.View | Exception | None  # None when the session has ended.


class _Stream:
    """One Watch call, read by a thread of its own."""

    def __init__(self, server: Server, request: pb.WatchRequest, put: Callable[[_Event], None]):
        self._connection = server.connect()
        threading.Thread(target=self._read, args=(request, put), daemon=True).start()

    def _read(self, request: pb.WatchRequest, put: Callable[[_Event], None]) -> None:
        try:
            for view in self._connection.watch(request):
                put(_Event(self, view))
            put(_Event(self, None))
        except (RemoteError, ValueError) as error:  # gRPC's word for a channel that is closed.
            put(_Event(self, error))

    def close(self) -> None:
        self._connection.close()


class Watcher:
    """A vector's returns have a stream of their own, which outlasts every change of position.

    The server forgets the episodes under way as soon as a session has no watcher.
    """

    def __init__(self, server: Server, session_id: int, position: int) -> None:
        self._server = server
        self._id = session_id
        self._position = position
        self._session: pb.LiveSession | None = None
        self._returns = Returns()
        self._streams: dict[str, _Stream] = {}  # Of "returns" and "pictures". One may be both.
        self._events: queue.SimpleQueue[_Event | Order] = queue.SimpleQueue()
        self._stopped = threading.Event()

    def obey(self, order: Order) -> None:
        self._events.put(order)

    def stop(self) -> None:
        self._stopped.set()
        self._events.put({})

    def run(self, tell: Tell) -> None:
        self._tell = tell
        while not self._stopped.is_set():
            try:
                self._follow()
                return
            except ServerUnavailableError as error:
                env = self._session.env if self._session else ""
                self._report("lost", self._server.explain(error, env))
            except RemoteError as error:
                self._report("refused", explain(error))
            finally:
                for stream in self._streams.values():
                    stream.close()
                self._streams = {}
            self._stopped.wait(_RETRY_SECONDS)

    def _follow(self) -> None:
        """Until the session has ended, or the page has left."""
        if (session := self._find()) is None:
            self._report_absence()
            return
        self._session, alone = session, session.num_envs == 1
        self._streams["returns"] = self._open(returns_only=not alone)
        if alone:
            self._streams["pictures"] = self._streams["returns"]
        self._show_position(session)
        while not self._stopped.is_set():
            match self._events.get():
                case {"position": int(position)} if position != self._position:
                    self._position = position
                    self._show_position(session)
                case _Event(stream, what) if stream in self._streams.values():
                    if isinstance(what, pb.View):
                        self._pass_on(stream, what)
                    elif what is None or (isinstance(what, RefusedError) and not self._find()):
                        self._report_absence()
                        return
                    else:
                        raise what

    def _find(self) -> pb.LiveSession | None:
        """A new server numbers its sessions afresh, so the client's address must match too."""
        known = self._session
        for each in self._server.sessions():
            if each.id == self._id and (known is None or known.peer == each.peer):
                return each
        return None

    def _open(self, **fields: Any) -> _Stream:
        request = pb.WatchRequest(session_id=self._id, **fields)
        return _Stream(self._server, request, self._events.put)

    def _show_position(self, session: pb.LiveSession) -> None:
        exists = 0 <= self._position < session.num_envs
        if session.num_envs > 1:
            if old := self._streams.pop("pictures", None):
                old.close()
            self._tell({"excuse": "Waiting for a picture…"})
            if exists:
                self._streams["pictures"] = self._open(position=self._position)
        lacks = f"This session has no environment {self._position}"
        self._report("watching", "" if exists else f"{lacks}: its last is {session.num_envs - 1}.")

    def _pass_on(self, stream: _Stream, view: pb.View) -> None:
        news = view_as_news(view) if stream is self._streams.get("pictures") else {}
        if stream is self._streams["returns"] and view.episodes:
            news |= self._returns.add(each.total_reward for each in view.episodes)
        if news:
            self._tell(news)

    def _report_absence(self) -> None:
        if self._session is None:
            self._report("missing", f"No session {self._id} is open on this server.")
        else:
            self._report("ended", "The session has ended.")

    def _report(self, phase: str, problem: str) -> None:
        session = self._session or pb.LiveSession()
        status = {"phase": phase, "problem": problem, "env": session.env}
        self._tell({"status": status | {"numEnvs": session.num_envs}})
