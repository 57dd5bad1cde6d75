"""Serves the gallery in the working directory, as a service of JupyterHub's."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import secrets
from pathlib import Path
from urllib.parse import urlsplit

from jupyterhub.log import log_request
from jupyterhub.services.auth import HubOAuth
from tornado import web

from envhub import variables
from envhub.gallery.routes import routes
from envhub.gallery.store import Store
from envhub.web.pages import TRUSTED_SECONDS


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    with contextlib.suppress(KeyboardInterrupt):  # That is how JupyterHub stops a service.
        asyncio.run(_serve())


async def _serve() -> None:
    # JupyterHub tells only workspaces that it uses cookies which no subdomain can plant.
    has_own_secure_origin = os.environ[variables.GALLERY_PAGE].startswith("https:")
    HubOAuth.instance(
        cache_max_age=TRUSTED_SECONDS, cookie_host_prefix_enabled=has_own_secure_origin
    )
    application = web.Application(
        routes(),
        store=Store(Path.cwd()),
        cookie_secret=secrets.token_bytes(32),
        log_function=log_request,  # It leaves out the secrets in an address.
    )
    url = urlsplit(os.environ["JUPYTERHUB_SERVICE_URL"])
    application.listen(url.port or 0, url.hostname, xheaders=True, max_body_size=2**16)
    await asyncio.Event().wait()
