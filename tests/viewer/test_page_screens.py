"""Every screen, on a laptop and on a phone. pytest's --basetemp keeps a screenshot of each."""

import re

import pytest
from playwright.sync_api import expect

import agentclient
from tests.servers import eventually
from tests.viewer.pages import assert_plain_words, button, fact, message, middle, pixels
from tests.viewer.sweeps import write_sweep

pytestmark = pytest.mark.extended

# Controls that lie outside the window's width, or under something else. A table scrolls sideways.
_UNREACHABLE = """() => [...document.querySelectorAll("a, button, input, select")].filter(each => {
    if (!each.checkVisibility() || each.closest("table")) return false;
    each.scrollIntoView({block: "nearest"});
    const {left, right, top, bottom} = each.getBoundingClientRect();
    const hit = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
    return left < 0 || right > innerWidth || !each.contains(hit);
}).map(each => each.outerHTML)"""
_OVERFLOW = """() => Math.max(...[document.documentElement, document.querySelector("main")].map(
    each => each.scrollWidth - each.clientWidth))"""


@pytest.mark.parametrize("window", ["laptop", "phone"])
def test_every_screen_fits_and_is_reached_by_its_link(
    page, link, runs, headless, closing, window, tmp_path
):
    def use(control):
        control.tap() if window == "phone" else control.click()

    def follow(name):
        if button(page, "Menu").is_visible():
            use(button(page, "Menu"))
        use(page.get_by_role("link", name=name).first)
        expect(page.locator("main")).to_have_js_property("scrollTop", 0)

    def check(name):
        page.screenshot(path=tmp_path / f"{name}.png")
        assert page.evaluate(_OVERFLOW) == 0
        assert page.evaluate(_UNREACHABLE) == []
        assert page.locator("main").bounding_box()["width"] >= 390
        assert_plain_words(page)

    page.goto(link)
    expect(page.locator(".empty code")).to_contain_text(f"train --server {headless.address}")
    check("home")
    follow("Compare runs")
    expect(page.locator(".empty code")).to_contain_text("--out")
    check("no-runs")
    write_sweep(runs)
    expect(page.locator(".legend .value").first).to_have_text(re.compile(r"\d"))
    check("runs")
    for tab in ("Settings", "Videos"):
        use(button(page, tab))
        page.locator(".pane").scroll_into_view_if_needed()
        check(tab.lower())

    follow("Humanoid-v5")
    use(button(page, "Pause"))
    page.get_by_label("Actions").select_option("Keyboard")
    expect(page.locator(".keypad")).to_be_visible()
    expect(button(page, "Recentre")).to_be_visible()
    check("play-scene")
    follow("Wide")
    expect(fact(page, "step")).to_be_visible()
    page.get_by_label("Seed").fill("13")
    use(button(page, "Reset"))
    expect(message(page)).to_contain_text("melted")
    check("play-failed")

    options = {"env": "CartPole-v1", "render_mode": "rgb_array", "workers": 1}
    envs = closing(agentclient.make_vec(headless.address, 2, **options))
    follow("CartPole-v1 × 2")
    envs.reset()
    eventually(lambda: envs.step([0, 1]) and page.locator(".frame").is_visible(), 30)
    eventually(lambda: envs.step([0, 1]) and "last" in page.inner_text(".summary"), 30)
    check("watch")
    page.goto(f"{link}#watch/nonsense")
    expect(page.get_by_role("heading", name="This link leads nowhere")).to_be_visible()
    check("malformed")


@pytest.mark.parametrize("window", ["phone"])
def test_fingers_play_and_move_the_camera(page, link):
    page.goto(f"{link}#play/Walk")
    expect(fact(page, "step")).to_be_visible()
    page.get_by_label("Actions").select_option("Keyboard")
    expect(page.locator(".keypad")).to_be_visible()
    button(page, "Reset").tap()
    button(page, "→ <b>sprint").tap()
    expect(fact(page, "return")).to_have_text("-1e+05")
    expect(fact(page, "step")).to_have_text("1")

    page.goto(f"{link}#play/Textured")
    expect(button(page, "Recentre")).to_be_visible()
    button(page, "Pause").tap()
    eventually(lambda: pixels(page).max(-1).mean() > 45, 30)
    first, (x, y) = pixels(page), middle(page.locator(".picture"))
    touch = page.context.new_cdp_session(page)
    for kind, gap in [("touchStart", 120), ("touchMove", 80), ("touchMove", 30), ("touchEnd", 0)]:
        points = [{"x": x + side * gap, "y": y, "id": side + 1} for side in (-1, 1) if gap]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    eventually(lambda: (pixels(page).max(-1) > 120).sum() < (first.max(-1) > 120).sum() / 2, 30)


@pytest.mark.parametrize("window", ["phone"])
def test_the_keyboard_alone_finds_a_game_and_plays_it(page, link):
    def tab_to(control):
        expect(control).to_be_enabled()
        for _ in range(40):
            if control.evaluate("each => each === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail(f"Tab does not reach {control}")

    page.goto(f"{link}#watch/99999")
    for control in (button(page, "Menu"), page.get_by_role("link", name="Wide").first):
        tab_to(control), page.keyboard.press("Enter")
    tab_to(button(page, "Pause")), page.keyboard.press("Enter")
    expect(button(page, "Reset")).to_be_enabled()  # Enter in the field presses it.
    tab_to(page.get_by_label("Seed")), page.keyboard.type("4\n")
    expect(fact(page, "seed")).to_have_text("4")
    tab_to(button(page, "Step")), page.keyboard.press("Space")
    expect(fact(page, "step")).to_have_text("1")


def test_a_malformed_link_gets_a_message(page, link):
    for fragment, said in [
        ("#play/%E0%A4%A", "This link leads nowhere"),
        ("#play/Missing", "offers no environment 'Missing'"),
        ("#play/Native", "Native is a native vector, which can only be watched"),
        ("#watch/-1", "This link leads nowhere"),
        ("#watch/99999?env=x", "The link's environment is no number"),
        ("#<img src=x onerror=alert(1)>", "This link leads nowhere"),
    ]:
        page.goto(link + fragment)
        expect(page.locator("main")).to_contain_text(said)
        assert_plain_words(page)
    page.get_by_role("link", name="Walk").first.click()
    expect(fact(page, "step")).to_be_visible()
