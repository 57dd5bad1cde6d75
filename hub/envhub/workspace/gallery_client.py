"""How a workspace talks to the gallery, which knows its person by the workspace's token."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from typing import IO, NamedTuple
from urllib.parse import quote

import aiohttp
from yarl import URL

from envhub import variables
from envhub.errors import RefusedError
from envhub.publishing.manifest import Manifest
from envhub.web.pages import GALLERY_IS_DOWN

_PAGE_SECONDS = 5  # For how long a page waits to learn what is published.
_TRANSFER_SECONDS = 300


class Published(NamedTuple):
    id: str
    name: str
    time: float


class State(NamedTuple):
    """Of one project or dataset. With neither, it is private."""

    publication: Published | None = None
    is_unknown: bool = False


class OwnPublications:
    def __init__(self, listed: dict[str, tuple[str, float]] | None) -> None:
        self._listed = listed or {}
        self.problem = GALLERY_IS_DOWN if listed is None else ""

    def state(self, kind: str, manifest: Manifest) -> State:
        if found := self._listed.get(f"{kind}/{manifest.id}"):
            return State(Published(manifest.id, *found))
        return State(is_unknown=bool(self.problem and manifest.id))


async def own_publications() -> OwnPublications:
    """It raises nothing, because one's own work must stay in reach while the gallery is down."""
    try:
        async with _request("GET", "own", seconds=_PAGE_SECONDS) as response:
            return OwnPublications(await response.json())
    except RefusedError:
        return OwnPublications(None)


async def publish(kind: str, key: str, archive: IO[bytes]) -> None:
    archive.seek(0)
    async with _request("PUT", "own", kind, key, "archive", body=archive):
        pass


async def download(owner: str, kind: str, key: str, to: IO[bytes]) -> None:
    async with _request("GET", owner, kind, key, "download") as response:
        async for chunk in response.content.iter_chunked(2**20):
            to.write(chunk)


def path_of(*parts: str) -> str:
    return "/".join(quote(part, safe="") for part in parts)


@contextlib.asynccontextmanager
async def _request(
    method: str, *parts: str, body: IO[bytes] | None = None, seconds: float = _TRANSFER_SECONDS
) -> AsyncIterator[aiohttp.ClientResponse]:
    url = URL(os.environ[variables.GALLERY_URL] + path_of(*parts), encoded=True)
    headers = {"Authorization": f"token {os.environ[variables.HUB_TOKEN]}"}
    try:
        async with aiohttp.request(
            method,
            url,
            headers=headers,
            data=body,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(seconds),
        ) as response:
            if response.status >= 300:
                raise RefusedError(await response.text(), max(response.status, 400))
            yield response
    except (aiohttp.ClientError, asyncio.TimeoutError):
        raise RefusedError(GALLERY_IS_DOWN, 503) from None
