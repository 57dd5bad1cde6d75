"""One WebSocket: a thread talks to the server, and the page takes its news when it is ready.

News that the page has not taken is overwritten, so a slow or hidden page skips frames.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
import traceback
from collections.abc import Callable
from typing import Any, Protocol

from aiohttp import WSMsgType, web

from agentclient.errors import EnvError, RemoteError, ServerUnavailableError

News = dict[str, Any]  # A View as JSON, with more keys. page/src/messages.ts lists them.
Tell = Callable[[News], None]

_MOST_EPISODES = 1024
_PICTURES = {"poses", "image", "text", "excuse"}


class Act(Protocol):
    def run(self, tell: Tell) -> str:
        """In a thread of its own, until stopped. Returns why it has ended."""

    def obey(self, order: dict[str, Any]) -> None: ...

    def stop(self) -> None: ...


class _Mailbox:
    def __init__(self) -> None:
        self._news: News = {}
        self._filled = asyncio.Event()

    def put(self, news: News) -> None:
        old = self._news
        if _PICTURES & news.keys():
            old = {key: value for key, value in old.items() if key not in _PICTURES}
        episodes = [*old.get("episodes", []), *news.get("episodes", [])][-_MOST_EPISODES:]
        self._news = old | news | {"episodes": episodes}
        self._filled.set()

    async def take(self) -> News:
        await self._filled.wait()
        self._filled.clear()
        news, self._news = self._news, {}
        return news


async def perform(request: web.Request, act: Act) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(heartbeat=30, max_msg_size=2**16, compress=False)
    loop, mailbox, ready = asyncio.get_running_loop(), _Mailbox(), asyncio.Event()

    def tell(news: News) -> None:
        with contextlib.suppress(RuntimeError):  # The viewer is stopping.
            loop.call_soon_threadsafe(mailbox.put, news)

    async def deliver() -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await socket.send_json(await mailbox.take())
                await ready.wait()
                ready.clear()

    delivery = asyncio.create_task(deliver())
    try:
        await socket.prepare(request)
        threading.Thread(target=lambda: tell(_outcome(act, tell)), daemon=True).start()
        async for message in socket:
            if message.type == WSMsgType.TEXT and message.data == "next":
                ready.set()
                continue
            try:
                act.obey(dict(message.json()))
            except (TypeError, ValueError):
                await socket.close(code=1003, message=b"expected a JSON object")
    finally:
        delivery.cancel()
        act.stop()
    return socket


def _outcome(act: Act, tell: Tell) -> News:
    try:
        return {"ended": act.run(tell)}
    except ServerUnavailableError as error:
        return {"lost": str(error)}
    except RemoteError as error:
        return {"ended": error.cause if isinstance(error, EnvError) else str(error)}
    except Exception as error:  # Or the page would wait for ever.
        traceback.print_exc()
        return {"ended": f"The viewer cannot go on with this environment: {error!r}"}
