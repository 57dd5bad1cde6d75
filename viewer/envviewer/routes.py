"""What the page may ask for. These routes are private to it."""

from __future__ import annotations

import asyncio
import json
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from agentclient import RunError
from envviewer.charts import chart
from envviewer.feeds import serve_feed
from envviewer.playing import Player
from envviewer.runs import Runs
from envviewer.server import Server
from envviewer.watching import Watcher

STATIC = Path(__file__).with_name("static")


class Routes:
    def __init__(self, server: Server, runs: Runs | None) -> None:
        self._server = server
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
        """A page that connects again hands back its controls, as `orders`."""
        if not (env := request.query.get("env")):
            raise web.HTTPBadRequest(text="Name an environment.")
        try:
            orders = [dict(each) for each in json.loads(request.query.get("orders", "[]"))]
        except (TypeError, ValueError, RecursionError):
            raise web.HTTPBadRequest(text="Expected a JSON list of orders.") from None
        return await serve_feed(request, Player(self._server, env, self._runs, orders))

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
