"""Downloading a project's Minari dataset as a zip file, and uploading some."""

from __future__ import annotations

import asyncio
from pathlib import Path
from typing import Any

from tornado import web

from envhub.publishing.archive import Archive, pack
from envhub.publishing.manifest import Manifest
from envhub.web.uploads import Upload
from envhub.workspace.page import WorkspacePage
from envhub.workspace.publishing_pages import scratch_file


class Download(WorkspacePage):
    async def get(self) -> None:
        dataset_id = self.get_argument("dataset", "")
        datasets = self.project.datasets
        selection = await asyncio.to_thread(datasets.select, dataset_id)
        selection.check_amount()
        with scratch_file() as file:
            await asyncio.to_thread(pack, datasets.folder, selection.files, Manifest(), file, [])
            await self.send_download(file, dataset_id)


@web.stream_request_body
class DatasetUpload(Upload, WorkspacePage):
    async def prepare(self, **options: Any) -> None:
        await super().prepare(**options)
        if self.current_user:
            self.begin_upload(Path.home())

    async def put(self) -> None:
        project = self.project
        with self.take_upload() as file:
            added = await asyncio.to_thread(lambda: project.datasets.add(Archive(file)))
        self.finish(added._asdict())
