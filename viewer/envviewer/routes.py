"""What the page may ask for. These routes are private to it."""

from __future__ import annotations

import asyncio
import contextlib
from pathlib import Path
from typing import Any

from aiohttp import web
from google.protobuf.json_format import MessageToDict

from agentclient.connection import Connection
from agentclient.errors import RemoteError, RunError
from agentclient.info import facts
from agentclient.target import Request
from envserver.wire import envserver_pb2 as pb
from envviewer.playing import Player
from envviewer.runs import Runs
from envviewer.stage import perform
from envviewer.watching import Watcher

STATIC = Path(__file__).with_name("static")

_POLL_SECONDS = 5.0


class Routes:
    def __init__(self, server: Request, runs: Runs | None) -> None:
        self._server = server
        self._address = str(server.server)
        self._runs = runs

    def application(self) -> web.Application:
        app = web.Application()
        app.router.add_get("/", self._page)
        app.router.add_static("/static", STATIC)
        app.router.add_get("/api/server", self._overview)
        app.router.add_get(r"/ws/watch/{session:\d{1,18}}/{position:\d{1,9}}", self._watch)
        app.router.add_get("/ws/play", self._play)
        if self._runs:
            app.router.add_get("/api/runs", self._list_runs)
            app.router.add_get("/api/run", self._run)
            app.router.add_get("/api/video", self._video)
        return app

    async def _page(self, request: web.Request) -> web.StreamResponse:
        page = (STATIC / "index.html").read_text(encoding="utf-8")
        return web.Response(
            text=page.replace("$TOKEN", request.query["token"]), content_type="text/html"
        )

    async def _overview(self, request: web.Request) -> web.Response:
        ours = {"address": self._address, "hasRuns": self._runs is not None}
        return web.json_response(ours | await asyncio.to_thread(self._ask_server))

    def _connect(self) -> Connection:
        return Connection(self._address, self._server.token, self._server.tls)

    def _ask_server(self) -> dict[str, Any]:
        """On a new connection each time, which finds a server as soon as it is back."""
        try:
            with contextlib.closing(self._connect()) as connection:
                server = connection.describe(_POLL_SECONDS)
                sessions = connection.list_sessions(_POLL_SECONDS).sessions
        except RemoteError as error:
            return {"error": str(error), "environments": [], "sessions": []}
        return {
            "environments": [
                {"name": each.name, "playable": not each.source.native_vector} | facts(each)
                for each in server.environments
            ],
            "sessions": [MessageToDict(each) for each in sessions],
        }

    async def _watch(self, request: web.Request) -> web.StreamResponse:
        session, position = (int(request.match_info[key]) for key in ("session", "position"))
        wish = pb.WatchRequest(session_id=session, position=position)
        return await perform(request, Watcher(self._connect(), wish))

    async def _play(self, request: web.Request) -> web.StreamResponse:
        return await perform(
            request, Player(self._server, request.query.get("env", ""), self._runs)
        )

    async def _list_runs(self, request: web.Request) -> web.Response:
        assert self._runs is not None
        return web.json_response(await asyncio.to_thread(self._runs.listing))

    async def _run(self, request: web.Request) -> web.Response:
        assert self._runs is not None
        try:
            details = await asyncio.to_thread(self._runs.details, request.query.get("name", ""))
        except RunError as error:
            raise web.HTTPNotFound(text=str(error)) from None
        return web.json_response(details)

    async def _video(self, request: web.Request) -> web.StreamResponse:
        assert self._runs is not None
        try:
            return web.FileResponse(self._runs.video(request.query.get("path", "")))
        except RunError as error:
            raise web.HTTPNotFound(text=str(error)) from None
