"""The gallery's pages, and the two routes by which a workspace publishes."""

from __future__ import annotations

import asyncio
import math
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, Any

from jupyterhub.services.auth import HubOAuthCallbackHandler, HubOAuthenticated
from tornado import web

from envhub.errors import RefusedError
from envhub.gallery.store import Store
from envhub.publishing.archive import Archive
from envhub.web.pages import GALLERY_PREFIX, Page, hub_url
from envhub.web.uploads import Upload

_ON_A_PAGE = 24
_CHUNK = 2**18
# Nothing else is shown in place: a page would run with its reader's login to the gallery.
_MEDIA = {".png": "image/png", ".gif": "image/gif", ".mp4": "video/mp4", ".webm": "video/webm"}


def routes() -> list[Any]:
    publication = GALLERY_PREFIX + "([^/]+)/(project|dataset)/([^/]+)"
    return [
        (GALLERY_PREFIX, _Listing),
        (GALLERY_PREFIX.rstrip("/"), web.RedirectHandler, {"url": GALLERY_PREFIX}),
        (GALLERY_PREFIX + "oauth_callback", HubOAuthCallbackHandler),
        (GALLERY_PREFIX + "own", _Own),
        (GALLERY_PREFIX + "own/(project|dataset)/([^/]+)/archive", _Publish),
        (publication, _Details),
        (publication + "/download", _Download),
        (publication + "/withdraw", _Withdraw),
        (publication + "/media/(.+)", _Media),
    ]


class _GalleryPage(HubOAuthenticated, Page):
    def prepare(self) -> None:
        """Guards every route, so that a new one cannot be forgotten."""
        web.authenticated(lambda handler: None)(self)

    def set_default_headers(self) -> None:
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Content-Security-Policy", "sandbox; default-src 'none'; media-src 'self'")

    def viewer_name(self) -> str:
        return str(self.current_user["name"]) if self.current_user else ""

    def workspace_url(self) -> str:
        return f"{hub_url()}user-redirect/"

    @property
    def store(self) -> Store:
        store: Store = self.settings["store"]
        return store

    def may_withdraw(self, owner: str) -> bool:
        return owner == self.viewer_name() or bool(self.current_user.get("admin"))


class _Listing(_GalleryPage):
    async def get(self) -> None:
        words = self.get_argument("search", "")
        found = [
            each
            for each in await asyncio.to_thread(self.store.listing)
            if all(
                word in f"{each.owner} {each.kind} {each.name} {each.manifest.description}".lower()
                for word in words.lower().split()
            )
        ]
        pages = max(math.ceil(len(found) / _ON_A_PAGE), 1)
        asked = self.get_argument("page", "1")
        page = min(int(asked), pages) if re.fullmatch(r"[1-9][0-9]{0,8}", asked) else 1
        shown = found[(page - 1) * _ON_A_PAGE : page * _ON_A_PAGE]
        self.show("gallery.html", publications=shown, search=words, page=page, pages=pages)


class _Details(_GalleryPage):
    def get(self, owner: str, kind: str, key: str) -> None:
        publication = self.store.find(owner, kind, key)
        self.show(
            "publication.html", publication=publication, may_withdraw=self.may_withdraw(owner)
        )


class _Download(_GalleryPage):
    async def get(self, owner: str, kind: str, key: str) -> None:
        with self.store.open(owner, kind, key) as file:
            await self.send_download(file, self.store.find(owner, kind, key).name)


class _Withdraw(_GalleryPage):
    def get(self, owner: str, kind: str, key: str) -> None:
        self._check(owner)
        self.show("withdraw.html", publication=self.store.find(owner, kind, key))

    def post(self, owner: str, kind: str, key: str) -> None:
        self._check(owner)
        self.store.withdraw(owner, kind, key)
        self.redirect(GALLERY_PREFIX, status=303)

    def _check(self, owner: str) -> None:
        if not self.may_withdraw(owner):
            raise RefusedError(f"Only {owner} or an admin can withdraw that.", 403)


class _Media(_GalleryPage):
    async def get(self, owner: str, kind: str, key: str, path: str) -> None:
        with self.store.open(owner, kind, key) as file:
            archive = Archive(file)
            size = archive.selection.files.get(path)
            content_type = _MEDIA.get(PurePosixPath(path).suffix.lower())
            if size is None or not content_type:
                raise RefusedError("The gallery shows only pictures and videos in place.", 404)
            span = self._range(size)
            self.set_header("Content-Type", content_type)
            self.set_header("Content-Length", len(span))
            self.set_header("Cache-Control", "private, no-cache")
            with archive.open(path) as source:
                await asyncio.to_thread(source.seek, span.start)
                await self.send_chunks(_chunks(source, len(span)))

    def _range(self, size: int) -> range:
        """A browser seeks in a video by asking for a part. HTTP lets us ignore any other form."""
        self.set_header("Accept-Ranges", "bytes")
        header = self.request.headers.get("Range", "")
        asked = re.fullmatch(r"bytes=([0-9]{1,18})-([0-9]{0,18})", header)
        if not asked or not (span := range(size)[int(asked[1]) : int(asked[2] or size) + 1]):
            return range(size)
        self.set_status(206)
        self.set_header("Content-Range", f"bytes {span.start}-{span.stop - 1}/{size}")
        return span


def _chunks(source: IO[bytes], size: int) -> Iterator[bytes]:
    while chunk := source.read(min(size, _CHUNK)):
        size -= len(chunk)
        yield chunk


class _Own(_GalleryPage):
    def get(self) -> None:
        """The name and the time of each of the caller's publications, by KIND/ID."""
        own = self.store.listing(self.viewer_name())
        self.finish({f"{each.kind}/{each.id}": [each.name, each.published] for each in own})


@web.stream_request_body
class _Publish(_GalleryPage, Upload):
    def prepare(self) -> None:
        super().prepare()
        if self.current_user:
            self.begin_upload(self.store.folder)

    async def put(self, kind: str, key: str) -> None:
        with self.take_upload() as file:
            await asyncio.to_thread(self.store.publish, self.viewer_name(), kind, key, file)
        self.set_status(204)
