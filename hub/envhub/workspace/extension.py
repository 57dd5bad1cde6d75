"""The extension of the Jupyter server that adds the hub's routes."""

from __future__ import annotations

from typing import Any

from envhub.workspace import dataset_pages, project_pages, publishing_pages
from envhub.workspace.deletion_page import Delete
from envhub.workspace.notebook_viewers import NotebookViewer


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    routes = {
        "projects/?": project_pages.ProjectList,
        "projects/project": project_pages.ProjectPage,
        "projects/gallery": project_pages.ToGallery,
        "projects/delete": Delete,
        "projects/publish": publishing_pages.Publish,
        "projects/copy": publishing_pages.Copy,
        "projects/dataset/download": dataset_pages.Download,
        "projects/dataset/upload": dataset_pages.DatasetUpload,
        "viewers/[0-9a-f]{16}(/.*)": NotebookViewer,
    }
    handlers = [(server.base_url + path, handler) for path, handler in routes.items()]
    server.web_app.add_handlers(".*", handlers)
