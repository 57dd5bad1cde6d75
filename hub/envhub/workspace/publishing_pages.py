"""To the gallery and back: publishing a project or a dataset, and copying one."""

from __future__ import annotations

import asyncio
import os
import tempfile
from pathlib import Path
from typing import IO, NamedTuple

from envhub import variables
from envhub.errors import RefusedError
from envhub.publishing.archive import Archive, pack
from envhub.publishing.limits import check_description, check_name
from envhub.publishing.manifest import Manifest, change_manifest, read_manifest
from envhub.publishing.selection import Selection, select
from envhub.workspace import gallery_client
from envhub.workspace.identities import publication_id
from envhub.workspace.page import WorkspacePage
from envhub.workspace.projects import Project
from envserver.text.tokens import TOKEN_VARIABLE


class _Source(NamedTuple):
    kind: str
    name: str
    folder: Path
    root: Path  # Where the paths of the selection begin.
    selection: Selection


def scratch_file() -> IO[bytes]:
    """In the home, since /tmp is often memory."""
    return tempfile.TemporaryFile(dir=Path.home())


class Publish(WorkspacePage):
    async def get(self) -> None:
        source = await asyncio.to_thread(self._source)
        await self._preview(source, read_manifest(source.folder).description)

    async def post(self) -> None:
        source = await asyncio.to_thread(self._source)
        description = self.get_body_argument("description", "")
        try:
            key = await self._publish(source, check_description(description))
        except RefusedError as error:
            self.set_status(error.status)
            await self._preview(source, description, str(error))
        else:
            path = gallery_client.path_of(self.viewer_name(), source.kind, key)
            self.redirect(os.environ[variables.GALLERY_PAGE] + path, status=303)

    def _source(self) -> _Source:
        project = self.project
        if name := self.get_argument("dataset", ""):
            datasets = project.datasets
            folder = datasets.find(name)
            source = _Source("dataset", name, folder, datasets.folder, datasets.select(name))
        else:
            folder = project.folder
            source = _Source("project", project.name, folder, folder, select(folder))
        source.selection.check_amount()
        return source

    async def _preview(self, source: _Source, description: str, problem: str = "") -> None:
        own = await gallery_client.own_publications()
        self.show(
            "publish.html",
            project=self.project,
            source=source,
            description=description,
            replaces=own.state(source.kind, read_manifest(source.folder)).publication,
            problem=problem or own.problem,
        )

    async def _publish(self, source: _Source, description: str) -> str:
        """Returns the publication's id."""
        if self.get_body_argument("fingerprint", "") != source.selection.fingerprint:
            raise RefusedError("Files have come or gone since you saw the list. Look again.", 409)
        manifest = Manifest(description, read_manifest(source.folder).copied_from, name=source.name)
        secrets = [os.environ[key] for key in (TOKEN_VARIABLE, variables.HUB_TOKEN)]
        with scratch_file() as file:
            paths = source.selection.files
            await asyncio.to_thread(pack, source.root, paths, manifest, file, secrets)
            change_manifest(source.folder, description=description)
            key = publication_id(source.folder)
            await gallery_client.publish(source.kind, key, file)
        return key


class Copy(WorkspacePage):
    """A GET only asks, so that no link or image can put files into somebody's home."""

    def get(self) -> None:
        self._ask(self.projects.free_name(self.get_query_argument("name", "")))

    async def post(self) -> None:
        target = self.get_body_argument("target", "")
        try:
            self.go_to(await self._copy(target))
        except RefusedError as error:
            self.set_status(error.status)
            self._ask(target, str(error))

    def _publication(self) -> tuple[str, str, str]:
        owner, kind, key = (self.get_query_argument(each, "") for each in ("owner", "kind", "id"))
        return check_name(owner), check_name(kind), check_name(key)

    def _ask(self, target: str, problem: str = "") -> None:
        owner, kind, _ = self._publication()
        self.show(
            "copy.html",
            owner=owner,
            kind=kind,
            name=self.get_query_argument("name", ""),
            target=target,
            projects=self.projects.listing(),
            problem=problem,
        )

    async def _copy(self, target: str) -> Project:
        owner, kind, key = self._publication()
        with scratch_file() as file:
            await gallery_client.download(owner, kind, key, file)
            archive = Archive(file)
            if kind == "project":
                source = f"{owner}/{archive.manifest().name or key}"
                return await asyncio.to_thread(self.projects.add_copy, target, archive, source)
            project = self.projects.find(target)
            await asyncio.to_thread(project.datasets.add, archive)
            return project
