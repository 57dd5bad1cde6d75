"""What the page shows, and what goes on, when its server or its connection is lost."""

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
    expect(message(page)).to_contain_text("Start one with: envserver --env CartPole-v0 --port")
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
    expect(page.get_by_role("alert")).to_have_text(
        "The run <b>pole was trained on CartPole-v1, whose observations or actions are not those "
        "of Walk"
    )
    expect(page.get_by_label("Actions")).to_have_value("random")
    assert_plain_words(page)


def test_a_game_goes_on_with_its_actor_speed_and_pause_on_a_new_server(page, link, server):
    play_paused(page, link, "Walk")
    page.get_by_label("Speed").select_option("2×")
    start_over(page, 5)
    click_for_step(page, 1), click_for_step(page, 2)
    button(page, "Step").hover()
    page.mouse.down()  # A click counts, whenever the viewer notices the loss.
    server.stop()
    expect(message(page)).to_contain_text("server")
    server.start()
    page.mouse.up()
    expect(fact(page, "step")).to_have_text("3")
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

    server.stop()  # While it waits for a key.
    expect(message(page)).to_contain_text("server")
    server.start()
    expect(message(page)).to_be_hidden()
    button(page, "← stroll").click()
    expect(fact(page, "step")).to_have_text("2")
    expect(fact(page, "return")).to_have_text("-2")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator(".sessions a")).to_have_count(1)


@pytest.mark.parametrize("loss", ["reload", "drop"])
def test_a_game_comes_back_as_it_was_after_a_reload_or_a_drop(page, link, server, loss):
    page.goto(link)
    page.evaluate(
        "window.WebSocket = class extends WebSocket "
        "{ constructor(url) { super(url); window.lastSocket = this } }; 0"
    )
    play(page, link, "Walk")
    expect(page.locator(".summary")).to_contain_text("ended ·")
    page.get_by_label("Actions").select_option("Keyboard")
    page.get_by_label("Speed").select_option("0.1×")
    start_over(page, 5)
    press_for_step(page, "ArrowLeft", 1)
    click(page, "Save")
    press_for_step(page, "ArrowLeft", 2)
    summary = page.locator(".summary").inner_text()
    if loss == "reload":
        page.reload()
    else:
        page.evaluate("lastSocket.close()")
        expect(message(page)).to_have_text("Reconnecting to envviewer…")
    expect(button(page, "Restore step 1")).to_be_enabled()
    expect(page.locator(".picture")).to_have_text("seed 5")
    expect(page.locator(".summary")).to_have_text(summary)
    expect(page.get_by_label("Speed")).to_have_value("0.1")
    press_for_step(page, "ArrowLeft", 3)
    click(page, "Restore step 1")
    expect(fact(page, "step")).to_have_text("1")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator(".sessions a")).to_have_count(1)


def test_leaving_ends_a_game_and_going_back_says_so(page, link, server):
    play(page, link, "Walk")
    expect(page.locator(".sessions a")).to_have_count(1)
    page.get_by_role("link", name="Compare runs").click()
    expect(page.locator(".sessions a")).to_have_count(0)
    page.go_back()
    expect(page.get_by_role("alert")).to_contain_text("The earlier game is no longer kept")


def test_a_copy_of_the_tab_takes_the_game_over(page, link, server, closing):
    play_paused(page, link, "Walk")
    start_over(page, 9)
    copy = closing(page.context.new_page())
    copy.goto(link)
    copy.evaluate(
        "state => history.replaceState(state, '', '#play/Walk')", page.evaluate("history.state")
    )
    copy.reload()
    expect(fact(copy, "seed")).to_have_text("9")
    expect(message(page)).to_contain_text("This game has moved to another tab.")
    page.reload()
    click_for_step(page, 1)


def test_a_watch_says_that_its_server_is_lost(page, link, server, closing):
    closing(agentclient.make(server.address, env="Walk"))
    page.goto(link)
    page.locator(".sessions a").last.click()
    expect(page.locator(".badge")).to_have_text("watching")
    server.stop()
    expect(page.locator(".badge")).to_have_text("connection lost")
    assert_plain_words(page)
    page.goto(link)
    expect(page.locator(".empty code")).to_contain_text("fakes.py:Walk --port")
    assert_plain_words(page)
