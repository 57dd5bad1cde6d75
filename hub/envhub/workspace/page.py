"""What every page of a workspace has: its owner's login, and their projects."""

from __future__ import annotations

import asyncio
import os
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from jupyter_server.base.handlers import JupyterHandler
from tornado import web

from envhub.web.pages import Page
from envhub.workspace.projects import Project, Projects


class WorkspacePage(Page, JupyterHandler):
    async def prepare(self, **options: Any) -> None:
        """Guards every route, so that a new one cannot be forgotten."""
        await super().prepare(**options)
        if not self._finished:
            web.authenticated(lambda handler: None)(self)
        if not self._finished:
            await asyncio.to_thread(self.projects.make_copies_private)

    def viewer_name(self) -> str:
        return os.environ["JUPYTERHUB_USER"] if self.current_user else ""

    def workspace_url(self) -> str:
        return str(self.base_url)

    @property
    def projects(self) -> Projects:
        return Projects(Path.home())

    @property
    def project(self) -> Project:
        return self.projects.find(self.get_argument("project", ""))

    def go_to(self, project: Project) -> None:
        query = urlencode({"project": project.name})
        self.redirect(f"{self.base_url}projects/project?{query}", status=303)
