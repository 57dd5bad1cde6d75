import contextlib
import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import BIN, ROOT, Server, fake

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def headless():
    """A server that has no OpenGL."""
    with Server(
        *("--env=Ant-v5", "--env=Humanoid-v5", "--env=CartPole-v1", f"--env={fake('Shapes')}"),
        *(f"--env={fake('Painting')}", f"--env={ROOT}/examples/puck.py:Puck"),
        *("--env=Native=CartPole-v1", "--native-vector", "--max-watchers=100"),
        env=os.environ | {"MUJOCO_GL": "disable"},
    ) as started:
        yield started


@contextlib.contextmanager
def running_viewer(*flags):
    """The link that it prints."""
    command = [BIN / "envviewer", "--port=0", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.fullmatch(r"Open (\S+)\n", process.stdout.readline())[1]
        finally:
            process.terminate()


@pytest.fixture(scope="package")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="package")
def link(headless, runs):
    with running_viewer("--server", headless.address, "--runs", runs) as printed:
        yield printed


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )


@pytest.fixture
def page(browser):
    """Fails the test if the page throws, opens a dialog or reaches outside."""
    faults = []
    with browser.new_context(viewport={"width": 1000, "height": 560}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
        yield page
    assert not faults
