"""What JupyterHub answers in the gallery's place: the way to it, and that it is down."""

from __future__ import annotations

from jupyterhub.handlers import BaseHandler
from jupyterhub.handlers.pages import ProxyErrorHandler
from tornado import web

from envhub.web.pages import GALLERY_IS_DOWN, GALLERY_PREFIX


class ToGallery(BaseHandler):
    """For the gallery's path under the hub's own host name."""

    def get(self, path: str) -> None:
        rest = self.request.uri.partition(GALLERY_PREFIX.rstrip("/"))[2].removeprefix("/")
        self.redirect(self.settings["template_vars"]["gallery_page"] + rest)


class ProxyErrorPage(ProxyErrorHandler):
    async def get(self, status: str) -> None:
        if self.get_argument("url", "").startswith(GALLERY_PREFIX.rstrip("/")):
            raise web.HTTPError(503, f"{GALLERY_IS_DOWN} Your workspace is not affected.")
        await super().get(status)
