"""What the page may ask for. These routes are private to it."""

from __future__ import annotations

import asyncio
import json
import tempfile
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from agentclient import RecordingError, RunError
from envviewer.charts import chart
from envviewer.feeds import serve_feed
from envviewer.games import GameFeed, Games
from envviewer.playing import Player
from envviewer.runs import Runs
from envviewer.server import Server
from envviewer.watching import Watcher
from envviewer.wording import explain

STATIC = Path(__file__).with_name("static")

_NOT_KEPT = "The earlier game is no longer kept, so this is a new one."


class Routes:
    def __init__(self, server: Server, runs: Runs | None) -> None:
        self._server = server
        self._runs = runs
        self._games = Games()

    def application(self) -> web.Application:
        app = web.Application()
        app.router.add_get("/", self._page)
        app.router.add_static("/static", STATIC)
        app.router.add_get("/api/server", self._overview)
        app.router.add_get(r"/ws/watch/{session:\d{1,18}}/{position:\d{1,9}}", self._watch)
        app.router.add_get("/ws/play", self._play)
        app.router.add_get("/api/recording", self._recording)
        if self._runs:
            app.router.add_get("/api/runs", self._list_runs)
            app.router.add_post("/api/chart", self._chart)
            app.router.add_get("/api/video", self._video)
        return app

    async def _page(self, request: web.Request) -> web.StreamResponse:
        page = (STATIC / "index.html").read_text(encoding="utf-8")
        token = quote(request.query.get("token", ""), safe="")  # Behind a proxy it is unchecked.
        return web.Response(text=page.replace("$TOKEN", token), content_type="text/html")

    async def _overview(self, request: web.Request) -> web.Response:
        ours = {"address": self._server.address, "hasRuns": self._runs is not None}
        ours["runsFolder"] = str(self._runs.folder) if self._runs else ""
        ours["nextRun"] = self._runs.unused_path() if self._runs else ""
        return web.json_response(ours | await asyncio.to_thread(self._server.overview))

    async def _watch(self, request: web.Request) -> web.StreamResponse:
        session, position = (int(request.match_info[key]) for key in ("session", "position"))
        return await serve_feed(request, Watcher(self._server, session, position))

    async def _play(self, request: web.Request) -> web.StreamResponse:
        """`orders` are the page's controls, for a game that is new or no longer kept."""
        query = request.query
        if not ((env := query.get("env")) and (key := query.get("game"))):
            raise web.HTTPBadRequest(text="Name an environment and a game.")
        try:
            orders = [dict(each) for each in json.loads(query.get("orders", "[]"))]
            last_order = int(query.get("lastOrder", "0"))
        except (TypeError, ValueError, RecursionError):
            raise web.HTTPBadRequest(text="Expected a JSON list of orders.") from None
        if not (player := self._games.find(key)):
            notice = _NOT_KEPT if "again" in query else ""
            player = self._games.start(key, Player(self._server, env, self._runs, orders, notice))
        return await serve_feed(request, GameFeed(player, last_order))

    async def _recording(self, request: web.Request) -> web.Response:
        """That of a game's failure."""
        player = self._games.find(request.query.get("game", ""))
        if not (recording := player and player.recording):
            raise web.HTTPNotFound(text="The viewer no longer has this recording.")
        with tempfile.NamedTemporaryFile() as file:
            try:
                recording.save(file.name)
            except RecordingError as error:
                raise web.HTTPNotFound(text=explain(error)) from None
            return web.Response(body=file.read(), content_type="application/octet-stream")

    async def _list_runs(self, request: web.Request) -> web.Response:
        assert self._runs is not None
        response = web.json_response(await asyncio.to_thread(self._runs.listing))
        response.enable_compression()  # A sweep's settings are nearly all alike.
        return response

    async def _chart(self, request: web.Request) -> web.Response:
        """It changes nothing, and is a POST because a sweep's names do not fit in an address."""
        assert self._runs is not None
        try:
            response = web.json_response(
                await asyncio.to_thread(chart, self._runs, await request.json())
            )
        except (ValueError, RecursionError):
            raise web.HTTPBadRequest(text="Expected runs to chart, as JSON.") from None
        response.enable_compression()
        return response

    async def _video(self, request: web.Request) -> web.StreamResponse:
        assert self._runs is not None
        try:
            return web.FileResponse(self._runs.video(request.query.get("path", "")))
        except RunError as error:
            raise web.HTTPNotFound(text=str(error)) from None
