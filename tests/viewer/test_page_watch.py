"""Watching somebody's session in the browser."""

import re
import threading

import numpy as np
import pytest
from playwright.sync_api import expect

import agentclient
from tests.servers import eventually
from tests.viewer.conftest import BRIEF_TRAINING
from tests.viewer.pages import body_pixels, click, message

pytestmark = pytest.mark.extended


@pytest.mark.parametrize("window", ["coarse"])
def test_a_live_training_is_watched_to_its_end(page, link, headless, tmp_path):
    done = threading.Event()
    options = {"server": headless.address, "num_envs": 2, "rollout_steps": 128, "eval_episodes": 0}
    options |= {"out": tmp_path / "run", "workers": 1, "callback": lambda _: done.is_set()}
    learner = threading.Thread(target=agentclient.train, args=["Humanoid-v5"], kwargs=options)
    learner.start()
    try:
        page.goto(link)
        session = page.get_by_role("link", name="Humanoid-v5 × 2")
        expect(session).to_contain_text(re.compile(r"· [1-9]\S* steps/s"))
        session.click()
        expect(page.locator(".summary")).to_contain_text("mean of the last")
        expect(page.locator(".badge")).to_have_text("watching")
        eventually(lambda: body_pixels(page).sum() > 300, 30)
        first = body_pixels(page)
        eventually(lambda: (body_pixels(page) != first).sum() > 100, 30)
    finally:
        done.set()
        learner.join()
    expect(message(page)).to_have_text("The session has ended.")
    expect(page.locator(".badge")).to_have_text("ended")


def test_a_session_that_never_was_is_not_said_to_be_watched(page, link):
    page.goto(f"{link}#watch/99999")
    expect(page.locator(".badge")).to_have_text("no such session")
    expect(message(page)).to_have_text("No session 99999 is open on this server.")


def test_every_return_is_plotted_while_the_environment_changes(page, link, headless, closing):
    options = {"env": "Walk", "render_mode": "ansi", "autoreset_mode": "SameStep"}
    envs = closing(agentclient.make_vec(headless.address, 4, workers=2, **options))
    page.goto(link)
    page.get_by_role("link", name="Walk × 4").click()
    picture, field = page.locator(".picture"), page.get_by_label("Environment")
    for position in (0, 3, 0):  # Each worker has then heard of the watch.
        field.fill(str(position)), field.press("Enter")
        expect(page).to_have_url(re.compile(r"\?env=3$" if position else r"watch/\d+$"))
        envs.reset(seed=10)
        expect(picture).to_have_text(f"seed {10 + position}")
    for change in range(1, 8):
        for _ in range(3):  # So most changes come in the middle of an episode.
            envs.step(np.zeros(4, np.int64))
        click(page, "Next")
        expect(picture).to_have_text(f"seed {10 + change % 4}")
    expect(page.locator(".summary")).to_contain_text("16 ended · last -5")

    page.reload()
    expect(picture).to_have_text("seed 13")
    page.go_back()
    expect(picture).to_have_text("seed 12")
    expect(field).to_have_value("2")


def test_frames_go_on_after_a_first_one_that_was_slow(page, link, headless, closing):
    """CartPole's first frame imports pygame. Charged to the budget, it froze the next for long."""
    env = closing(agentclient.make(headless.address, env="SlowToWake", render_mode="ansi"))
    env.reset()
    page.goto(link)
    page.get_by_role("link", name="session").filter(has_text="SlowToWake").click()
    picture = page.locator(".picture")
    # In the budget, the first would have cost 50 seconds without a frame.
    eventually(lambda: env.step(0) and int(picture.inner_text() or 0) > 3, 25)


def test_an_evaluation_s_session_is_named_as_one(page, link, headless, tmp_path):
    def look(progress):
        expect(page.locator(".sessions small")).to_contain_text(["session", "evaluation"])
        page.get_by_role("link", name="evaluation").click()
        expect(page.locator(".badge")).to_have_text("watching")
        return True

    page.goto(link)
    options = BRIEF_TRAINING | {"server": headless.address, "eval_every": 256, "eval_episodes": 1}
    agentclient.train("CartPole-v1", out=tmp_path / "run", callback=look, **options)
    assert "#watch/" in page.url
