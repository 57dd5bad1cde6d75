import contextlib
import functools
import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

import agentclient
from tests.servers import BIN, ROOT, Server, fake
from tests.viewer.fakes import offer
from tests.viewer.pages import leave

expect.set_options(timeout=30_000)

BRIEF_TRAINING = {
    "steps": 256,
    "num_envs": 2,
    "workers": 1,
    "rollout_steps": 128,
    "eval_episodes": 0,
}


@pytest.fixture(scope="package")
def headless():
    """A server that has no OpenGL."""
    with Server(
        *("--env=Ant-v5", "--env=Humanoid-v5", "--env=CartPole-v1", f"--env={fake('Shapes')}"),
        *(f"--env={fake('Painting')}", f"--env={ROOT}/examples/puck.py:Puck"),
        *map(offer, ["Textured", "Walk", "Wide", "SlowToWake", "Sluggish", "Masked", "Brittle"]),
        "--env=FrozenLake-v1",
        *("--env=Native=CartPole-v1", "--native-vector", "--max-watchers=100"),
        env=os.environ | {"MUJOCO_GL": "disable"},
    ) as started:
        yield started


@contextlib.contextmanager
def running_viewer(*flags, program=BIN / "envviewer", **options):
    """The link that it prints."""
    command = [program, "--port=0", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield re.fullmatch(r"Open (\S+)\n", process.stdout.readline())[1]
        finally:
            process.terminate()


@pytest.fixture(scope="package")
def runs_root(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture
def runs(runs_root):
    """The folder that the shared viewers show. Each test finds it empty."""
    yield runs_root
    for each in runs_root.iterdir():
        each.unlink() if each.is_symlink() else shutil.rmtree(each)


@pytest.fixture(scope="package")
def link(headless, runs_root):
    with running_viewer("--server", headless.address, "--runs", runs_root) as printed:
        yield printed


@pytest.fixture(scope="package")
def real_run(headless, tmp_path_factory):
    run = tmp_path_factory.mktemp("real") / "run"
    agentclient.train("CartPole-v1", out=run, server=headless.address, **BRIEF_TRAINING)
    return run


@pytest.fixture
def trained(real_run, runs):
    """A real run of CartPole in that folder, with a name that looks like markup."""
    return shutil.copytree(real_run, runs / "<b>pole")


@pytest.fixture(scope="package")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="package")
def browser(playwright):
    """The whole of Chromium spends seconds on each window's own interface. The shell has none."""
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    flags = ["--enable-unsafe-swiftshader", "--disable-gpu-compositing"]
    return playwright.chromium.launch(executable_path=program, args=flags)


WINDOWS = {
    "small": {"viewport": {"width": 1000, "height": 560}},
    # Scenes are drawn without a GPU, at a cost for each pixel.
    "coarse": {"viewport": {"width": 1000, "height": 560}, "device_scale_factor": 0.4},
    "laptop": {"viewport": {"width": 1280, "height": 720}},
    "phone": {"viewport": {"width": 390, "height": 720}, "has_touch": True, "is_mobile": True},
}


@pytest.fixture
def window():
    return "small"


@pytest.fixture(scope="package")
def tab_in(browser):
    """One tab for each kind of window, because a new one costs more than most tests do."""
    return functools.cache(lambda window: browser.new_context(**WINDOWS[window]).new_page())


@pytest.fixture
def page(tab_in, window):
    """Fails the test if the page throws, opens a dialog or reaches outside."""
    page, faults = tab_in(window), []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "dialog": lambda dialog: faults.append(dialog),
        "request": lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    yield page
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    leave(page)
    page.goto("about:blank")
    page.mouse.move(0, 0)
    assert not faults
