"""Deleting a project, a run or a dataset. A GET only asks."""

from __future__ import annotations

import asyncio
import shutil
from pathlib import Path
from typing import NamedTuple

from envhub.errors import RefusedError
from envhub.publishing.manifest import read_manifest
from envhub.publishing.selection import select
from envhub.workspace import gallery_client
from envhub.workspace.page import WorkspacePage


class _Target(NamedTuple):
    kind: str
    name: str
    folder: Path

    @property
    def inode(self) -> str:
        return str(self.folder.stat().st_ino)


class Delete(WorkspacePage):
    async def get(self) -> None:
        target = await asyncio.to_thread(self._target)
        own = await gallery_client.own_publications()
        self.show(
            "delete.html",
            project=self.project,
            target=target,
            selection=await asyncio.to_thread(select, target.folder),
            state=own.state(target.kind, read_manifest(target.folder)),
        )

    async def post(self) -> None:
        project, target = self.project, await asyncio.to_thread(self._target)
        if self.get_body_argument("inode", "") != target.inode:
            why = f"Another {target.kind} has the name {target.name} now, so nothing was deleted."
            raise RefusedError(why, 409)
        await asyncio.to_thread(shutil.rmtree, target.folder)
        if target.kind == "project":
            self.redirect(f"{self.base_url}projects", status=303)
        else:
            self.go_to(project)

    def _target(self) -> _Target:
        project = self.project
        if (dataset_id := self.get_query_argument("dataset", None, strip=False)) is not None:
            return _Target("dataset", dataset_id, project.datasets.find(dataset_id))
        if (run := self.get_query_argument("run", None, strip=False)) is not None:
            if run not in select(project.folder).runs:
                raise RefusedError(f"{project.name} has no run {run}.", 404)
            return _Target("run", run, project.folder / run)
        return _Target("project", project.name, project.folder)
