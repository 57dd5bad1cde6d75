"""A person's projects: the folders in ~/projects."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from envhub.errors import RefusedError
from envhub.publishing.archive import Archive, new_folder
from envhub.publishing.limits import check_description, check_name, is_name
from envhub.publishing.manifest import MANIFEST, Manifest, change_manifest, read_manifest
from envhub.workspace.datasets import Datasets
from envhub.workspace.identities import make_copies_private

TEMPLATES = {
    "classic-control": "Classic control: balance CartPole on the shared server",
    "mujoco": "MuJoCo: balance an inverted pendulum, and watch it in 3D",
    "own-environment": "Your own environment: a small maze in a file that you edit",
}


@dataclass(frozen=True)
class Project:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def datasets(self) -> Datasets:
        return Datasets(self.folder / "datasets")

    @property
    def changed(self) -> float:
        return self.folder.stat().st_mtime

    @property
    def manifest(self) -> Manifest:
        return read_manifest(self.folder)

    @property
    def first_notebook(self) -> str:
        return min((each.name for each in self.folder.glob("[!.]*.ipynb")), default="")

    def describe(self, description: str) -> None:
        change_manifest(self.folder, description=check_description(description))


class Projects:
    def __init__(self, home: Path) -> None:
        self._folder = home / "projects"

    def listing(self) -> list[Project]:
        """The last changed first."""
        found = [Project(each) for each in self._folder.glob("*") if _is_project(each)]
        return sorted(found, key=lambda project: project.changed, reverse=True)

    def find(self, name: str) -> Project:
        if not _is_project(folder := self._folder / check_name(name)):
            raise RefusedError(f"You have no project {name}.", 404)
        return Project(folder)

    def make_copies_private(self) -> None:
        projects = self.listing()
        make_copies_private(each.folder for each in projects)
        make_copies_private(folder for each in projects for folder in each.datasets.folders())

    def containing(self, path: Path) -> Project | None:
        found = (each for each in (path, *path.parents) if each.parent == self._folder)
        return next(map(Project, found), None)

    def free_name(self, name: str) -> str:
        taken = {each.name for each in self._folder.glob("*")}
        choices = (f"{name}-{number}" for number in range(2, len(taken) + 3))
        return next(each for each in (name, *choices) if each not in taken)

    def create(self, name: str, template: str, description: str) -> Project:
        if template not in TEMPLATES:
            raise RefusedError("Choose one of the templates.")
        manifest = Manifest(check_description(description))
        with new_folder(self._folder / check_name(name)) as draft:
            for file in (Path(__file__).with_name("templates") / template).glob("[!._]*"):
                shutil.copyfile(file, draft / file.name)
            (draft / MANIFEST).write_bytes(manifest.encode())
        return self.find(name)

    def add_copy(self, name: str, archive: Archive, source: str) -> Project:
        manifest = Manifest(archive.manifest().description, copied_from=source)
        archive.unpack(self._folder / check_name(name), manifest=manifest)
        return self.find(name)


def _is_project(path: Path) -> bool:
    return is_name(path.name) and path.is_dir() and not path.is_symlink()
