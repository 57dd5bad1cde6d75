"""What the page shows, and what goes on, when its server or its connection is lost."""

import re
import time

import gymnasium
import pytest
from playwright.sync_api import expect

import agentclient
from tests.servers import Server
from tests.viewer.conftest import running_viewer
from tests.viewer.fakes import offer
from tests.viewer.pages import (
    assert_plain_words,
    button,
    click,
    click_for_step,
    fact,
    message,
    play,
    play_paused,
    press_for_step,
    start_over,
)

pytestmark = pytest.mark.extended


class ReturningServer:
    """One server after another, at the same address."""

    def __init__(self):
        self._server, self.address = None, "127.0.0.1:0"

    def start(self):
        if self._server is None:
            offers = ("--env=CartPole-v0", offer("Walk"))
            self._server = Server(*offers, "--port", self.address.split(":")[1])
            self.address = self._server.address

    def stop(self):
        if self._server:
            with self._server as server:
                server.process.kill()
        self._server = None


@pytest.fixture(scope="module")
def own_link_and_server(runs_root):
    server = ReturningServer()
    server.start()
    try:
        with running_viewer("--server", server.address, "--runs", runs_root) as link:
            yield link, server
    finally:
        server.stop()


@pytest.fixture
def link(own_link_and_server):
    return own_link_and_server[0]


@pytest.fixture
def server(own_link_and_server):
    own_link_and_server[1].start()
    return own_link_and_server[1]


def test_a_policy_chosen_without_a_server_drives_later_where_it_fits(page, link, server, trained):
    play_paused(page, link, "CartPole-v0")
    start_over(page, 2)
    server.stop()
    expect(message(page)).to_contain_text("The game goes on when the server is back.")
    assert_plain_words(page)
    # This viewer's first policy, so it has yet to import torch.
    page.get_by_label("Actions").select_option(trained.name)
    expect(page.get_by_text("Loading the policy…")).to_be_visible()
    server.start()
    expect(page.get_by_role("alert")).to_have_text(
        "This policy was trained on CartPole-v1, and not on CartPole-v0.", timeout=150_000
    )
    expect(message(page)).to_be_hidden()
    local, policy = gymnasium.make("CartPole-v1"), agentclient.load(trained)
    observation, _ = local.reset(seed=2)
    for step in range(1, 6):
        click_for_step(page, step)
        expect(fact(page, "action")).to_contain_text(f"{(action := policy.predict(observation))} (")
        observation = local.step(action)[0]

    play_paused(page, link, "Walk", trained.name)
    expect(page.get_by_role("alert")).to_contain_text("trained on other observations")
    expect(page.get_by_label("Actions")).to_have_value("random")
    assert_plain_words(page)


def test_a_game_goes_on_with_its_actor_speed_and_pause_on_a_new_server(page, link, server):
    play_paused(page, link, "Walk")
    page.get_by_label("Speed").select_option("2×")
    start_over(page, 5)
    click_for_step(page, 1), click_for_step(page, 2)
    server.stop(), server.start()
    click_for_step(page, 3)
    expect(page.locator(".picture")).to_have_text("seed 5")
    expect(button(page, "Run")).to_be_visible()
    expect(page.get_by_label("Speed")).to_have_value("2")

    click(page, "Reset")
    expect(fact(page, "step")).to_have_text("0")
    server.stop()
    expect(message(page)).to_contain_text("server")
    page.get_by_label("Actions").select_option("Keyboard")
    click(page, "Run")
    server.start()
    expect(page.locator(".help")).to_have_text("The game waits for a key.")
    press_for_step(page, "ArrowLeft", 1)

    server.stop(), server.start()  # While it waits for a key.
    expect(message(page)).to_be_hidden()
    button(page, "← stroll").click()
    expect(fact(page, "step")).to_have_text("2")
    expect(fact(page, "return")).to_have_text("-2")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator(".sessions a")).to_have_count(1)


def test_the_speed_that_is_shown_is_the_real_one_after_a_dropped_connection(page, link, server):
    page.goto(link)
    page.evaluate(
        "window.WebSocket = class extends WebSocket "
        "{ constructor(url) { super(url); window.lastSocket = this } }; 0"
    )
    play(page, link, "Walk")
    page.get_by_label("Speed").select_option("0.1×")
    page.evaluate("lastSocket.close()")
    expect(message(page)).to_have_text("Reconnecting to envviewer…")
    dropped = time.monotonic()
    expect(message(page)).to_be_hidden()
    expect(page.get_by_label("Speed")).to_have_value("0.1")
    summary = page.locator(".summary")
    expect(summary).to_contain_text(re.compile(r"\d+ ended"))
    ended = int(summary.inner_text().split()[0])
    assert ended <= (time.monotonic() - dropped) / 1.2 + 1  # At 1×, an episode takes 0.12 s.


def test_a_watch_says_that_its_server_is_lost(page, link, server, closing):
    closing(agentclient.make(server.address, env="Walk"))
    page.goto(link)
    page.locator(".sessions a").last.click()
    expect(page.locator(".badge")).to_have_text("watching")
    server.stop()
    expect(page.locator(".badge")).to_have_text("connection lost")
    assert_plain_words(page)
    page.goto(link)
    expect(page.locator(".empty code")).to_contain_text("envserver --env")
    assert_plain_words(page)
