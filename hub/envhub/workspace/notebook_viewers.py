"""Leads to a viewer that `envhub.show` has started, for a server other than the shared one."""

from __future__ import annotations

import errno
import os
import socket
from pathlib import Path
from typing import Any

from jupyter_server_proxy.handlers import NamedLocalProxyHandler

from envhub import variables
from envhub.web.pages import render_page


class NotebookViewer(NamedLocalProxyHandler):
    async def prepare(self, *args: Any, **kwargs: Any) -> None:
        name = self.request.path.removeprefix(self.base_url).split("/")[1]
        self.proxy_base = f"viewers/{name}"
        self.unix_socket = str(Path(os.environ[variables.SOCKET_FOLDER], name))
        await super().prepare(*args, **kwargs)

    async def http_get(self, path: str) -> None:
        """A saved notebook outlives its viewers, and Jupyter's error page cannot be in a frame."""
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            has_ended = probe.connect_ex(self.unix_socket) in (errno.ENOENT, errno.ECONNREFUSED)
        if has_ended:
            self.set_status(410)
            self.finish(render_page(self, "ended_view.html", is_framed=True))
        else:
            await super().http_get(path)
