"""The list of one's projects, with the form for a new one, and the page of each."""

from __future__ import annotations

import asyncio
import os

from envhub import variables
from envhub.errors import RefusedError
from envhub.publishing.manifest import read_manifest
from envhub.publishing.selection import select
from envhub.workspace import gallery_client
from envhub.workspace.page import WorkspacePage
from envhub.workspace.projects import TEMPLATES
from envhub.workspace.waiting import count_waiting


class ProjectList(WorkspacePage):
    async def get(self) -> None:
        await self._show({"name": "", "template": next(iter(TEMPLATES)), "description": ""})

    async def post(self) -> None:
        form = {key: self.get_body_argument(key, "") for key in ("name", "template", "description")}
        try:
            self.go_to(self.projects.create(**form))
        except RefusedError as error:
            self.set_status(error.status)
            await self._show(form, str(error))

    async def _show(self, form: dict[str, str], problem: str = "") -> None:
        is_admin = self.current_user.hub_user.get("admin")
        self.show(
            "projects.html",
            projects=self.projects.listing(),
            own=await gallery_client.own_publications(),
            waiting=await count_waiting() if is_admin else 0,
            templates=TEMPLATES,
            form=form,
            problem=problem,
        )


class ProjectPage(WorkspacePage):
    async def get(self) -> None:
        project, problem = self.project, ""
        selection = await asyncio.to_thread(select, project.folder)
        try:
            selection.check_amount()
        except RefusedError as error:
            problem = f"This project is too large to publish. {error}"
        datasets = await asyncio.to_thread(project.datasets.listing)
        self.show(
            "project.html",
            project=project,
            selection=selection,
            datasets=[
                (each, read_manifest(project.datasets.folder / each.id)) for each in datasets
            ],
            own=await gallery_client.own_publications(),
            problem=problem,
        )

    def post(self) -> None:
        self.project.describe(self.get_body_argument("description", ""))
        self.go_to(self.project)


class ToGallery(WorkspacePage):
    """A launcher's tile can lead only to an address in the workspace."""

    def get(self) -> None:
        self.redirect(os.environ[variables.GALLERY_PAGE])
