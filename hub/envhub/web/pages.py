"""Renders a page or a refusal. Templates escape every value, and only our own script may run."""

from __future__ import annotations

import datetime
import os
import secrets
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

import jinja2
from tornado import iostream, web

from envhub import variables
from envhub.errors import RefusedError
from envhub.publishing import limits

TRIAL_NOTICE = (
    "This is a trial for one person. It runs under your own account, and isolates nothing."
)
OLD_FORM = (
    "That page was opened under a login that has since ended or changed, so nothing was done. "
    "Open the page again, and repeat it."
)
GALLERY_IS_DOWN = "The gallery does not answer. Try again in a minute."

GALLERY_PREFIX = "/services/gallery/"
TEMPLATE_FOLDER = Path(__file__).with_name("html")
TRUSTED_SECONDS = 3  # For how long a login is believed without asking the hub again.

_CHUNK = 2**18

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATE_FOLDER),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["size"] = limits.format_size
_TEMPLATES.filters["day"] = lambda seconds: f"{datetime.date.fromtimestamp(seconds):%-d %B %Y}"
_TEMPLATES.globals["limits"] = limits


def hub_url() -> str:
    return f"{os.environ[variables.HUB_ORIGIN]}/hub/"


def render_page(
    handler: web.RequestHandler, template: str, *, is_framed: bool = False, **values: Any
) -> str:
    """Also sets the headers that the page needs."""
    nonce, ancestors = secrets.token_urlsafe(), "self" if is_framed else "none"
    handler.set_header(
        "Content-Security-Policy",
        "default-src 'none'; img-src 'self' data:; media-src 'self'; connect-src 'self'; "
        f"style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; frame-ancestors '{ancestors}'",
    )
    handler.set_header("Cache-Control", "no-store")
    return _TEMPLATES.get_template(template).render(nonce=nonce, **values)


class Page(web.RequestHandler):
    def viewer_name(self) -> str:
        """Who is logged in, or nothing."""
        raise NotImplementedError

    def workspace_url(self) -> str:
        raise NotImplementedError

    def show(self, template: str, **values: Any) -> None:
        page = render_page(
            self,
            template,
            xsrf=self.xsrf_token.decode(),
            me=self.viewer_name(),
            workspace=self.workspace_url(),
            hub=hub_url(),
            gallery=os.environ[variables.GALLERY_PAGE],
            notice=TRIAL_NOTICE if variables.IS_TRIAL in os.environ else "",
            **values,
        )
        self.finish(page)

    async def send_download(self, file: IO[bytes], name: str) -> None:
        file_name = quote(f"{name.replace('/', '.')}.zip")
        self.set_header("Content-Type", "application/zip")
        self.set_header("Content-Disposition", f"attachment; filename*=UTF-8''{file_name}")
        self.set_header("Content-Length", file.seek(0, os.SEEK_END))
        file.seek(0)
        await self.send_chunks(iter(lambda: file.read(_CHUNK), b""))

    async def send_chunks(self, chunks: Iterable[bytes]) -> None:
        try:
            for chunk in chunks:
                self.write(chunk)
                await self.flush()
        except iostream.StreamClosedError:
            pass  # The browser has seen enough.

    def log_exception(self, typ: Any, value: BaseException | None, tb: Any) -> None:
        if not isinstance(value, RefusedError):
            super().log_exception(typ, value, tb)

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs.get("exc_info", [None, None])[1]
        message = f"{HTTPStatus(status_code).phrase}."
        if isinstance(error, RefusedError):
            self.set_status(error.status)
            message = str(error)
        elif isinstance(error, OSError) and error.strerror:
            message = f"That failed: {error.strerror}."
        elif status_code == 403 and self.request.method != "GET":
            message = OLD_FORM
        if "text/html" in self.request.headers.get("Accept", ""):
            typed = b"".join(self.request.body_arguments.get("description", []))
            self.show("refusal.html", message=message, typed=typed.decode(errors="replace"))
        else:
            self.set_header("Content-Type", "text/plain; charset=utf-8")
            self.finish(message)
