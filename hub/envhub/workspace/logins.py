"""Closes the terminals, kernel channels and live views of a login that has ended."""

from __future__ import annotations

import asyncio
from typing import Any

from jupyterhub.singleuser.extension import JupyterHubIdentityProvider
from tornado import iostream, web

from envhub.web.pages import TRUSTED_SECONDS


class IdentityProvider(JupyterHubIdentityProvider):
    """Jupyter alone checks the login of a WebSocket only when it opens."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._streams: dict[str, set[iostream.IOStream]] = {}  # By their login's token.
        self._watchers: set[asyncio.Task[None]] = set()

    async def get_user(self, handler: Any) -> Any:
        user = await super().get_user(handler)
        if user and handler.request.headers.get("Upgrade", "").lower() == "websocket":
            # A request may carry a dead token and a live cookie, and then the cookie counts.
            auth, by_token = self.hub_auth, getattr(handler, "_token_authenticated", False)
            token = auth.get_token(handler) if by_token else auth._get_token_cookie(handler)
            if token not in self._streams:
                watcher = asyncio.create_task(self._watch(token))
                self._watchers.add(watcher)
                watcher.add_done_callback(self._watchers.discard)
            self._streams.setdefault(token, set()).add(handler.request.connection.stream)
        return user

    async def _watch(self, token: str) -> None:
        streams = self._streams[token]
        while streams and await self._is_valid(token):
            await asyncio.sleep(TRUSTED_SECONDS)
            streams -= {each for each in streams if each.closed()}
        for stream in self._streams.pop(token):
            stream.close()  # With no closing handshake, during which messages would still count.

    async def _is_valid(self, token: str) -> bool:
        auth = self.hub_auth
        try:
            user = await auth.user_for_token(token, use_cache=False, sync=False)
        except web.HTTPError:
            return True  # The hub is too busy to answer. It will be asked again.
        return bool(user and auth.check_scopes(auth.access_scopes, user))
