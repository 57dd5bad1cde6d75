"""Scenes in the browser: what is drawn, the camera, and dragging a body."""

import re

import gymnasium
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.servers import eventually
from tests.viewer.pages import (
    button,
    click,
    click_for_step,
    fact,
    middle,
    pixels,
    play,
    play_paused,
    start_over,
)

pytestmark = pytest.mark.extended


@pytest.fixture
def window():
    return "coarse"


def test_a_body_that_is_held_follows_the_pointer_across_a_reset(page, link):
    play_paused(page, link, "Humanoid-v5", "Keyboard")  # With no key held, all actions are 0.

    def x_after_four_steps():
        for _ in range(4):
            button(page, "Step").press("Enter")  # The mouse is busy.
        expect(fact(page, "step")).to_have_text("4")
        return float(fact(page, "x_position").inner_text())

    start_over(page, 1)
    local = gymnasium.make("Humanoid-v5")
    local.reset(seed=1)
    left_alone = [local.step(np.zeros(17, np.float32)) for _ in range(4)][-1][4]["x_position"]
    assert x_after_four_steps() == float(f"{left_alone:.5g}")

    start_over(page, 1)
    canvas = page.locator(".world canvas")
    x, y = middle(canvas)
    eventually(lambda: page.mouse.move(x, y) or canvas.get_attribute("title"), 30)
    page.mouse.down(), page.mouse.move(x + 120, y, steps=2)
    expect(page.locator(".tether")).to_be_visible()
    expect(page.locator(".help")).to_contain_text("The pull acts once you press Run or Step")
    assert x_after_four_steps() > left_alone + 0.005

    page.get_by_label("Seed").press("Enter")
    expect(fact(page, "step")).to_have_text("0")
    assert x_after_four_steps() > left_alone + 0.005
    expect(page.locator(".tether")).to_be_visible()

    page.get_by_label("Seed").press("Enter")
    button(page, "Save").press("Enter")
    expect(button(page, "Restore step 0")).to_be_enabled()
    page.mouse.up()
    expect(page.locator(".tether")).to_be_hidden()
    click(page, "Restore step 0")  # The snapshot held the body, and nobody does now.
    expect(page.get_by_role("alert")).to_have_count(0)
    assert x_after_four_steps() == float(f"{left_alone:.5g}")


def test_the_camera_zooms_orbits_and_is_recentred(page, link):
    play_paused(page, link, "Textured")
    start_over(page, 0)
    eventually(lambda: count(pixels(page), "magenta"), 30)
    first = pixels(page)

    def changed():
        return (np.abs(pixels(page) - first).max(-1) > 30).mean()

    x, y = middle(page.locator(".picture"))
    gestures = [
        lambda: [page.mouse.move(x, y), *(page.mouse.wheel(0, 300) for _ in range(3))],
        lambda: [page.mouse.down(), page.mouse.move(x - 80, y, steps=2), page.mouse.up()],
        lambda: [page.locator(".world canvas").press("ArrowLeft") for _ in range(4)],
    ]
    for gesture in gestures:
        page.mouse.move(x, y)
        gesture()
        eventually(lambda: changed() > 0.03, 30)
        click(page, "Recentre")
        eventually(lambda: changed() < 0.015, 30)  # The button under the mouse is lighter.


def test_restore_and_a_reload_leave_the_camera_where_it_is(page, link):
    play_paused(page, link, "Textured")
    start_over(page, 0)
    eventually(lambda: count(pixels(page), "magenta"), 30)
    click(page, "Save")
    near = count(pixels(page), "orange")
    for _ in range(3):
        click(page, "Zoom out")
    click_for_step(page, 1)
    click(page, "Restore step 0")
    for _ in range(2):
        expect(fact(page, "step")).to_have_text("0")
        eventually(lambda: 0 < count(pixels(page), "orange") < near / 2, 30)
        page.reload()


def test_a_long_orbit_does_not_hold_up_a_pause(page, link):
    play(page, link, "Sluggish")
    expect(button(page, "Recentre")).to_be_visible()
    x, y = middle(page.locator(".picture"))
    page.mouse.move(x, y), page.mouse.down()
    # Without waiting for a frame after each, as a real mouse moves.
    page.locator(".world canvas").evaluate("""canvas => {
        for (let n = 0; n < 900; n++) canvas.dispatchEvent(
            new PointerEvent("pointermove", {pointerId: 1, clientX: 300 + n / 4, clientY: 200}))
    }""")
    page.mouse.up()
    click(page, "Pause")
    expect(page.locator(".help")).to_have_text("The game is paused.")  # At one a step, in 90 s.


def test_the_puck_comes_to_the_pointer_on_a_drag_up_the_table(page, link):
    play_paused(page, link, "Puck", "Keyboard")
    start_over(page, 2)

    def puck():
        box = page.locator(".picture").bounding_box()
        corner = np.array([box["x"], box["y"]])
        found = np.argwhere((image := pixels(page))[..., 0] > image[..., 2] + 80)
        return np.median(found, 0)[::-1] + corner if len(found) else corner

    canvas = page.locator(".world canvas")
    eventually(lambda: page.mouse.move(*puck()) or canvas.get_attribute("title") == "puck", 30)
    goal = puck() - (0, 45)
    page.mouse.down(), page.mouse.move(*goal, steps=3)
    button(page, "Run").press("Enter")
    expect(fact(page, "step")).to_have_text(re.compile(r"\d{3}"))
    eventually(lambda: np.abs(puck() - goal).max() < 7, 30)
    page.mouse.up()


HUES = {
    "red": (1, 0, 0),
    "green": (0, 1, 0),
    "blue": (0, 0, 1),
    "yellow": (1, 1, 0),
    "cyan": (0, 1, 1),
    "magenta": (1, 0, 1),
    "orange": (1, 0.5, 0),
}


def having(image, hue):
    """Light and shade change how bright a colour is, and hardly its hue."""
    brightest = image.max(-1, keepdims=True)
    return (brightest[..., 0] > 90) & (np.abs(image / (brightest + 1) - HUES[hue]).max(-1) < 0.25)


def count(image, hue):
    return having(image, hue).sum()


def test_textures_mesh_sites_and_new_terrain_are_drawn(page, link):
    play_paused(page, link, "Textured")
    start_over(page, 0)
    eventually(lambda: count(pixels(page), "magenta") > 100, 30)  # The site that is a mesh.
    image = pixels(page)
    height, width = image.shape[:2]
    reach = height // 8
    floor = image[height // 2 - reach : height // 2 + reach, width // 2 - reach :][:, : 2 * reach]
    corners = [floor[rows, columns] for rows in (0, -1) for columns in (0, -1)]
    for corner, hue in zip(corners, ["red", "green", "blue", "yellow"], strict=True):
        assert having(corner[None], hue).all(), corners
    assert count(image[:, : width // 2 - reach], "cyan") > 100  # The top of the cube.
    assert count(image, "orange") > 100  # The ball, whose only texture is a normal map.

    def hill(picture):
        return picture[:, width // 2 + 2 * reach :].min(-1) > 120

    start_over(page, 1)
    eventually(lambda: (hill(pixels(page)) != hill(image)).sum() > 300, 30)
