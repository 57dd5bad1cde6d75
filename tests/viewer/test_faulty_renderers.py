"""What a watcher can cost the owner of an environment whose `render` fails."""

import sys

import pytest

import agentclient
from tests.servers import Server, eventually, fake
from tests.viewer.watchers import Watcher

NO_LONGER = "no longer draws it for watchers"
TRANSPORTS = ("shm", "tcp", "grpc")


@pytest.fixture(scope="module")
def server():
    """An offer is drawn no more after its first fault, so each test has its own."""
    names = ["hang-shm", *(f"segfault-{each}" for each in TRANSPORTS)]
    offers = [f"--env={name}={fake('Painting')}" for name in [*names, "Single", "Sound", "Crowd"]]
    with Server(*offers, "--renderable") as started:
        yield started


def is_refused_pictures(watcher):
    return any(NO_LONGER in view.excuse for view in watcher.views)


@pytest.mark.parametrize("fault", ["raise", "exit"])
def test_a_renderer_that_raises_or_exits_troubles_only_the_watcher(server, closing, fault):
    env = closing(agentclient.make(server.address, env="Sound"))
    env.reset()
    env.set_attr("fault", fault)
    watcher = closing(Watcher(server))
    eventually(lambda: watcher.having("excuse"), 30)
    assert watcher.having("excuse")[0].excuse.endswith("melted" if fault == "raise" else "3")
    env.set_attr("fault", None)
    eventually(lambda: env.step(0) and watcher.having("image"), 30)


@pytest.mark.parametrize(
    ("fault", "transport"), [("hang", "shm"), *(("segfault", each) for each in TRANSPORTS)]
)
def test_a_hang_or_a_crash_costs_one_restart_however_many_watch(
    server, make_vec, closing, fault, transport
):
    options = {"workers": 3, "on_failure": "restart", "timeout": 3 if fault == "hang" else 60}
    envs = make_vec(f"{fault}-{transport}", 3, **options)
    envs.reset()
    envs.set_attr("fault", fault)  # A restart repeats this.
    watchers = [closing(Watcher(server, position)) for position in range(3)]
    eventually(lambda: envs.step([0, 0, 0]) and all(map(is_refused_pictures, watchers)), 30)
    ended = len(watchers[0].episodes())
    for _ in range(200):
        envs.step([0, 0, 0])
    eventually(lambda: len(watchers[0].episodes()) > ended, 30)
    assert envs.restarts == 1
    assert envs.get_attr("drawn") == (0, 0, 0)
    assert "while it was rendering for a watcher" in server.log


def test_the_error_blames_rendering_and_later_sessions_are_spared(server, closing):
    def watched(name, fault):
        env = closing(agentclient.make(server.address, env=name))
        env.reset()
        env.set_attr("fault", fault)
        return env, closing(Watcher(server))

    env, watcher = watched("Single", "segfault")
    eventually(lambda: is_refused_pictures(watcher), 30)  # Its owner has yet to notice.
    later, watcher = watched("Single", "segfault")
    eventually(lambda: later.step(0) and is_refused_pictures(watcher), 30)
    with pytest.raises(agentclient.EnvCrashedError, match="rendering for a watcher by SIGSEGV"):
        env.step(0)
    _, watcher = watched("Sound", None)
    eventually(lambda: watcher.having("image"), 30)
    later.set_attr("fault", None)
    assert later.render().shape == (4, 6, 3)


def test_once_one_has_drawn_a_first_picture_that_hangs_holds_up_no_other(server, closing):
    def watched(fault):
        env = closing(agentclient.make(server.address, env="Crowd", timeout=3))
        env.reset()
        env.set_attr("fault", fault)
        return env, closing(Watcher(server))

    _, first = watched(None)
    eventually(lambda: first.having("image"), 30)
    hanging, _ = watched("hang")
    _, last = watched(None)
    eventually(lambda: last.having("image"), 30)
    with pytest.raises(agentclient.EnvTimeoutError, match="rendering for a watcher"):
        eventually(lambda: not hanging.step(0), 30)


def test_an_owner_without_a_timeout_does_not_wait_for_ever(closing):
    impatient = (
        "import runpy, sys, envserver.server.watching.drawing as drawing; "
        "drawing._LONGEST_SECONDS = 1; "
        "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    offer = ("--env", fake("Painting"), "--renderable")
    with Server(*offer, before=[sys.executable, "-c", impatient]) as server:
        env = closing(agentclient.make(server.address, timeout=None))
        env.reset()
        env.set_attr("fault", "hang")
        closing(Watcher(server))
        with pytest.raises(agentclient.EnvTimeoutError, match="rendering for a watcher"):
            eventually(lambda: not env.step(0), 30)
