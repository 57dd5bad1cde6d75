"""What the browser's tests do to the page, and read from it."""

import io
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

_INTERNALS = re.compile(r"[a-z](Error|Exception)\b|SystemExit|StatusCode|ipv4:|Errno|<class")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def click(page, name):
    button(page, name).click()


def fact(page, name):
    return page.locator(f".facts dt:text-is('{name}') + dd")


def message(page):
    """What is written over the picture."""
    return page.get_by_role("status")


def pixels(page, selector=".picture"):
    image = page.screenshot(clip=page.locator(selector).bounding_box(), scale="css")
    return np.array(Image.open(io.BytesIO(image)).convert("RGB"), int)


def is_tan(image):
    """MuJoCo's ant and humanoid are, and neither floor nor sky is."""
    return image[..., 0] > image[..., 2] + 30


def body_pixels(page):
    return is_tan(pixels(page))


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def play(page, link, env):
    page.goto(f"{link}#play/{env}")
    expect(page.get_by_role("heading", name=env)).to_be_visible()
    expect(fact(page, "step")).to_be_visible()


def play_paused(page, link, env, actor=None):
    play(page, link, env)
    click(page, "Pause")
    expect(page.locator(".help")).to_contain_text(re.compile("paused|ended"))
    if actor:
        page.get_by_label("Actions").select_option(actor)


def leave(page):
    """The viewer keeps the game of a page that only closes, and other tests count sessions."""
    if page.url.partition("#")[2].startswith("play/") and page.locator(".stage").count():
        expect(page.get_by_label("Speed")).to_be_enabled()  # It is connected.
        page.evaluate("location.hash = ''")
        expect(page.locator(".stage")).to_have_count(0)


def start_over(page, seed):
    page.get_by_label("Seed").fill(str(seed))
    click(page, "Reset")
    expect(fact(page, "seed")).to_have_text(str(seed))
    expect(fact(page, "step")).to_have_text("0")


def press_for_step(page, key, step):
    page.keyboard.press(key)
    expect(fact(page, "step")).to_have_text(str(step))


def click_for_step(page, step):
    click(page, "Step")
    expect(fact(page, "step")).to_have_text(str(step))


def names(page):
    return page.locator(".list tbody label")


def tick_box(page, name):
    return page.get_by_label(name, exact=True)


def legend(page, part="label"):
    return page.locator(f".legend .{part}")


def colors(page):
    swatches = legend(page, "swatch").evaluate_all("all => all.map(e => e.style.background)")
    return dict(zip(legend(page).all_inner_texts(), swatches, strict=True))


def point_at(page, share):
    box = page.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + share * box["width"], box["y"] + box["height"] / 2)


def assert_plain_words(page):
    """No class of Python's, and none of gRPC's own text."""
    assert not _INTERNALS.search(page.locator("body").inner_text())
