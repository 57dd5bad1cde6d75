"""The viewer as pip installs it, from a checkout that has never built its page."""

import os
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.servers import ROOT
from tests.viewer.conftest import running_viewer

pytestmark = pytest.mark.extended

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
ALONE = ["--no-deps", "--no-index", "--no-build-isolation"]  # We have the rest already.


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def clone(tmp_path):
    """A repository with the viewer's files as they are now, and none that git ignores."""
    listed = call("git", "ls-files", "-co", "--exclude-standard", "viewer", ".gitignore", cwd=ROOT)
    for name in listed.splitlines():
        if (ROOT / name).exists():
            (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "clone" / name)
    git = ["git", "-C", tmp_path / "clone", "-c", "user.name=Test", "-c", "user.email=t@localhost"]
    call(*git, "init", "-q"), call(*git, "add", "."), call(*git, "commit", "-qm", "All")
    return tmp_path / "clone"


def from_git(clone):
    return f"git+file://{clone}#subdirectory=viewer"


def from_wheel(clone):
    """By way of a source archive, as `python -m build` goes."""
    call(sys.executable, "-m", "hatchling", "build", "-t", "sdist", cwd=clone / "viewer")
    call(*PIP, "wheel", *ALONE, "-w", clone, *clone.glob("viewer/dist/*.tar.gz"))
    return next(clone.glob("*.whl"))


@pytest.mark.parametrize("source", [from_git, from_wheel])
def test_an_installed_viewer_has_its_page(page, headless, clone, tmp_path, source):
    call(*PIP, "install", *ALONE, "--target", target := tmp_path / "installed", source(clone))
    (target / "envviewer/static/mark.txt").write_text("the installed one")
    options = {"env": os.environ | {"PYTHONPATH": f"{target}{os.pathsep}{ROOT}"}}
    program = target / "bin/envviewer"
    with running_viewer("--server", headless.address, program=program, **options) as link:
        assert page.request.get(link.replace("/?", "/static/mark.txt?")).ok
        page.goto(link)
        page.get_by_role("link", name="Compare runs").click()
        expect(page.locator(".empty code")).to_have_text(
            f"envviewer --server {headless.address} --runs runs"
        )
