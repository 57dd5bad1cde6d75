"""The page, in Chromium."""

import io
import re
import subprocess
import threading

import gymnasium
import numpy as np
from PIL import Image
from playwright.sync_api import expect

import agentclient
from tests.servers import BIN, Server, eventually
from tests.viewer.conftest import running_viewer


def fact(page, name):
    return page.locator(f".facts dt:text-is('{name}') + dd")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def pixels(page):
    """Of the middle of the picture, clear of what is written on it."""
    box = page.locator(".picture").bounding_box()
    clip = {"x": box["x"] + box["width"] / 2 - 120, "y": box["y"] + 30, "width": 240, "height": 260}
    return np.array(Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB"), int)


def ant_pixels(page):
    """The ant is tan, and floor and sky are blue."""
    image = pixels(page)
    return image[..., 0] > image[..., 2] + 30


def start_over(page, seed):
    page.get_by_label("Seed").fill(str(seed))
    click(page, "Reset")
    expect(fact(page, "step")).to_have_text("0")


def play_paused(page, link, env):
    page.goto(f"{link}#play/{env}")
    expect(fact(page, "step")).to_be_visible()
    click(page, "Pause")
    expect(page.get_by_role("button", name="Run")).to_be_visible()


def test_ant_is_drawn_and_moves_with_no_opengl_on_the_server(page, link):
    page.goto(link)
    page.get_by_role("link", name="Ant-v5").click()
    eventually(lambda: ant_pixels(page).sum() > 1000, 60)
    first = ant_pixels(page)
    eventually(lambda: (ant_pixels(page) != first).sum() > 500, 30)
    assert not page.context.cookies()  # They would go to the other ports of this host too.


def test_a_drag_changes_the_physics_and_elsewhere_the_camera(page, link):
    play_paused(page, link, "Ant-v5")
    page.get_by_label("Actions").select_option("Keyboard")  # With no key held, all actions are 0.
    step = page.get_by_role("button", name="Step")

    def x_after_eight_steps():
        for _ in range(8):
            step.dispatch_event("click")  # The mouse may be busy.
        expect(fact(page, "step")).to_have_text("8")
        return float(fact(page, "x_position").inner_text())

    start_over(page, 1)
    local = gymnasium.make("Ant-v5")
    local.reset(seed=1)
    left_alone = [local.step(np.zeros(8, np.float32)) for _ in range(8)][-1][4]["x_position"]
    assert x_after_eight_steps() == float(f"{left_alone:.5g}")

    start_over(page, 1)
    box = page.locator(".picture").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    pixels(page)  # It has been drawn.
    page.mouse.move(x, y), page.mouse.down(), page.mouse.move(x + 150, y, steps=2)
    expect(page.locator(".tether")).to_be_visible()
    assert x_after_eight_steps() > left_alone + 0.1
    page.mouse.up()

    start_over(page, 1)
    near = ant_pixels(page).sum()
    page.mouse.move(x + 250, y - 100)
    for _ in range(3):
        page.mouse.wheel(0, 300)
    eventually(lambda: ant_pixels(page).sum() < near / 2, 30)
    before = pixels(page)
    page.mouse.down(), page.mouse.move(x + 180, y - 60, steps=2), page.mouse.up()
    eventually(lambda: np.mean(pixels(page) != before) > 0.2, 30)


def test_cartpole_is_played_with_the_keyboard(page, link):
    play_paused(page, link, "CartPole-v1")
    page.get_by_label("Actions").select_option("Keyboard")
    start_over(page, 7)
    local = gymnasium.make("CartPole-v1")
    local.reset(seed=7)
    steps, over = 0, False
    while not over:
        key, action = ("ArrowLeft", 0) if steps % 3 == 2 else ("ArrowRight", 1)
        page.keyboard.press(key)
        steps, over = steps + 1, local.step(action)[2]
        expect(fact(page, "step")).to_have_text(str(steps))
        expect(fact(page, "action")).to_have_text(str(action))
    expect(page.locator(".summary")).to_contain_text("ended")
    assert (pixels(page) == (202, 152, 101)).all(-1).any()  # The pole.
    page.keyboard.press("ArrowLeft")
    expect(fact(page, "step")).to_have_text("0")  # It ended when the local one did.


def test_a_live_training_run_is_watched(page, link, headless, tmp_path):
    done = threading.Event()
    options = {"server": headless.address, "num_envs": 2, "rollout_steps": 256, "eval_episodes": 0}
    options |= {"out": tmp_path / "run", "workers": 1, "callback": lambda _: done.is_set()}
    learner = threading.Thread(target=agentclient.train, args=["Ant-v5"], kwargs=options)
    learner.start()
    try:
        page.goto(link)
        session = page.get_by_role("link", name="Ant-v5 × 2")
        expect(session).to_contain_text(re.compile(r"· [1-9]\S* steps/s"))
        session.click()
        expect(page.locator(".summary")).to_contain_text("mean of the last")
        first = ant_pixels(page)
        assert first.sum() > 1000
        eventually(lambda: (ant_pixels(page) != first).sum() > 500, 30)
    finally:
        done.set()
        learner.join()
    expect(page.get_by_role("status")).to_have_text("The session has ended.")


def test_runs_are_compared_and_their_policies_play(page, link, headless, runs):
    names = ["<b>long", "short"]
    for name, steps in zip(names, (8192, 512), strict=True):
        options = {"server": headless.address, "eval_episodes": 0}
        agentclient.train("CartPole-v1", out=runs / name, steps=steps, **options)
    film = ["--episodes=1", "--video", runs / "short/film.gif", "--server", headless.address]
    subprocess.run([BIN / "agentclient", "eval", runs / "short", *film], check=True)
    (broken := runs / "zero").mkdir()
    (broken / "config.toml").touch()
    (broken / "episodes.csv").write_text("step,env,return,length\n1,0,1e308,1\n2,0,1e308,1\n")
    page.goto(f"{link}#runs")
    expect(page.locator(".u-legend .u-label")).to_have_text(["step", *names, "zero"])
    page.get_by_label("zero").uncheck()
    expect(page.locator(".u-legend .u-label")).to_have_text(["step", *names])
    expect(page.locator("tr.differs")).to_have_text(["steps8192512"])
    expect(page.locator("figure img")).to_have_js_property("naturalWidth", 600)

    play_paused(page, link, "CartPole-v1")
    page.get_by_label("Actions").select_option(names[0])
    start_over(page, 2)
    local, policy = gymnasium.make("CartPole-v1"), agentclient.load(runs / names[0])
    observation, _ = local.reset(seed=2)
    for step in range(1, 9):
        click(page, "Step")
        expect(fact(page, "step")).to_have_text(str(step))
        expect(fact(page, "action")).to_have_text(str(action := policy.predict(observation)))
        observation = local.step(action)[0]

    play_paused(page, link, "Puck")
    page.get_by_label("Actions").select_option("short")
    expect(page.get_by_role("alert")).to_contain_text("trained on other actions")
    expect(page.get_by_label("Actions")).to_have_value("random")


def test_infos_and_text_stay_text(page, link, headless):
    page.goto(f"{link}#play/Painting")
    expect(fact(page, "<i>key</i>")).to_have_text("<img src=x onerror=alert(1)>")
    with agentclient.make(headless.address, env="Painting", render_mode="ansi"):
        expect(page.locator(".sessions a")).to_have_count(2)
        page.locator(".sessions a").last.click()
        expect(page.locator("pre")).to_have_text("<b>S</b>")
        expect(page.locator("pre .sgr41")).to_have_text("S")


def test_a_lost_server_shows_a_message_and_is_found_again(page):
    with Server("--env=CartPole-v1") as first, running_viewer("--server", first.address) as link:
        page.goto(f"{link}#play/CartPole-v1")
        expect(fact(page, "step")).to_be_visible()
        first.process.kill()
        expect(page.get_by_role("alert")).to_contain_text(f"no server at {first.address}")
        expect(page.get_by_role("status")).to_contain_text("Reconnecting")
        with Server("--env=CartPole-v1", "--port", first.address.split(":")[1]):
            expect(page.get_by_role("status")).to_be_hidden()
            expect(page.get_by_role("alert")).to_be_hidden()
            expect(page.locator(".sessions a")).to_have_count(1)
