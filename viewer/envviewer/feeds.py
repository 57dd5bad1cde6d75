"""One WebSocket: a thread talks to the server, and the page takes its news when it is ready.

The thread owns the state of a game or a watch. The page sends orders, and shows its `status`.
News that the page has not taken is overwritten, so a slow or hidden page skips frames.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
import traceback
from collections.abc import Callable
from typing import Any, Protocol

from aiohttp import WSCloseCode, WSMsgType, web

News = dict[str, Any]  # A View as JSON, with more keys. page/src/messages.ts lists them.
Order = dict[str, Any]
Tell = Callable[[News], None]

MOST_EPISODES = 2000  # As many as the page plots.
_PICTURES = {"poses", "image", "text", "excuse"}


class Feed(Protocol):
    def run(self, tell: Tell) -> None:
        """In a thread of its own, until stopped."""

    def obey(self, order: Order) -> None: ...

    def stop(self) -> None: ...


class _Mailbox:
    def __init__(self) -> None:
        self._news: News = {}
        self._filled = asyncio.Event()

    def put(self, news: News) -> None:
        old = self._news
        if _PICTURES & news.keys():
            old = {key: value for key, value in old.items() if key not in _PICTURES}
        episodes = [*old.get("episodes", []), *news.get("episodes", [])][-MOST_EPISODES:]
        self._news = old | news | {"episodes": episodes}
        self._filled.set()

    async def take(self) -> News:
        await self._filled.wait()
        self._filled.clear()
        news, self._news = self._news, {}
        return news


async def serve_feed(request: web.Request, feed: Feed) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(heartbeat=30, max_msg_size=2**16, compress=False)
    loop, mailbox, ready = asyncio.get_running_loop(), _Mailbox(), asyncio.Event()

    def tell(news: News) -> None:
        with contextlib.suppress(RuntimeError):  # The viewer is stopping.
            loop.call_soon_threadsafe(mailbox.put, news)

    def run() -> None:
        try:
            feed.run(tell)
        except Exception:  # The page must not go on showing a feed that has died.
            traceback.print_exc()
            asyncio.run_coroutine_threadsafe(socket.close(code=WSCloseCode.INTERNAL_ERROR), loop)

    async def deliver() -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await socket.send_json(await mailbox.take())
                await ready.wait()
                ready.clear()

    delivery = asyncio.create_task(deliver())
    try:
        await socket.prepare(request)
        threading.Thread(target=run, daemon=True).start()
        async for message in socket:
            if message.type == WSMsgType.TEXT and message.data == "next":
                ready.set()
                continue
            try:
                feed.obey(dict(message.json()))
            except (TypeError, ValueError, RecursionError):
                code = WSCloseCode.UNSUPPORTED_DATA
                await socket.close(code=code, message=b"expected a JSON object")
    finally:
        delivery.cancel()
        feed.stop()
    return socket
