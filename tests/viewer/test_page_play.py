"""Playing in the browser: the keyboard, policies, and what the game says of itself."""

import re

import gymnasium
import pytest
from playwright.sync_api import expect

import agentclient
from tests.viewer.conftest import BRIEF_TRAINING
from tests.viewer.pages import (
    assert_plain_words,
    button,
    click,
    click_for_step,
    fact,
    message,
    pixels,
    play,
    play_paused,
    press_for_step,
    start_over,
)

pytestmark = pytest.mark.extended


def test_cartpole_is_played_with_the_keyboard(page, link):
    play_paused(page, link, "CartPole-v1", "Keyboard")
    start_over(page, 7)
    click(page, "Save")
    local = gymnasium.make("CartPole-v1")
    local.reset(seed=7)
    steps, over = 0, False
    while not over:
        side, action = ("Left", 0) if steps % 5 == 4 else ("Right", 1)
        steps, over = steps + 1, local.step(action)[2]
        press_for_step(page, f"Arrow{side}", steps)
        expect(fact(page, "action")).to_have_text(f"{action} (push {side.lower()})")
    expect(page.locator(".summary")).to_contain_text(f"last {steps}")
    assert (pixels(page) == (202, 152, 101)).all(-1).any()  # The pole.
    click(page, "Restore step 0")
    expect(fact(page, "step")).to_have_text("0")
    expect(page.get_by_role("alert")).to_have_count(0)  # pygame allows a snapshot.
    assert not page.context.cookies()  # They would go to the other ports of this host too.


def test_an_episode_under_the_keyboard_ends_in_a_pause_and_a_mean_of_its_own(page, link):
    play(page, link, "Walk")
    summary = page.locator(".summary")
    expect(summary).to_contain_text(re.compile(r"mean of the last ([3-9]|\d\d)"))
    page.get_by_label("Actions").select_option("Keyboard")
    expect(page.locator(".keypad button")).to_have_text(["← stroll", "→ <b>sprint"])
    expect(summary).not_to_contain_text("mean")
    click(page, "Reset")
    expect(page.locator(".help")).to_have_text("The game waits for a key.")
    expect(fact(page, "step")).to_have_text("0")
    page.keyboard.press("ArrowLeft", delay=60)  # Three frames long, and still one move.
    expect(fact(page, "step")).to_have_text("1")
    page.keyboard.down("ArrowRight")  # Held, it repeats.
    expect(fact(page, "step")).to_have_text("5")
    page.keyboard.up("ArrowRight")
    expect(fact(page, "action")).to_have_text("1 (<b>sprint)")
    expect(summary).to_contain_text("last -400,005.0 · mean of the last 1: -400,005.0")
    expect(page.locator(".help")).to_have_text("The episode has ended. Run starts the next.")
    expect(button(page, "Run")).to_be_focused()
    page.keyboard.press("ArrowLeft")  # A player's last key comes too late, and starts nothing.
    press_for_step(page, "Enter", 0)
    expect(page.locator(".help")).to_have_text("The game waits for a key.")
    for step in range(1, 6):
        press_for_step(page, "ArrowLeft", step)
    expect(button(page, "Run")).to_be_visible()
    click(page, "Reset")  # It lifts the pause that the episode's end has made.
    expect(button(page, "Pause")).to_be_visible()


def test_keys_work_after_any_control_and_enter_in_seed_resets(page, link):
    play_paused(page, link, "Walk", "Keyboard")
    page.get_by_label("Seed").click()
    page.keyboard.type("42")
    page.keyboard.press("Enter")
    expect(page.locator(".picture")).to_have_text("seed 42")
    press_for_step(page, "ArrowLeft", 1)
    for step, label in enumerate(["Speed", "Actions"], 2):
        before = page.get_by_label(label).input_value()
        page.get_by_label(label).focus()
        press_for_step(page, "ArrowLeft", step)
        expect(page.get_by_label(label)).to_have_value(before)
    click(page, "Run")
    press_for_step(page, "ArrowLeft", 4)
    expect(page.get_by_label("Seed")).to_have_value("42")


def test_a_key_that_the_game_lacks_leaves_the_lists_alone(page, link):
    play_paused(page, link, "Walk", "Keyboard")
    start_over(page, 1)
    for step, label in enumerate(["Actions", "Speed"], 1):
        chosen = page.get_by_label(label).input_value()
        page.get_by_label(label).focus()
        page.keyboard.press("ArrowUp"), page.keyboard.press("r"), page.keyboard.press("4")
        press_for_step(page, "ArrowLeft", step)
        expect(page.get_by_label(label)).to_have_value(chosen)


def test_a_second_key_is_a_move_while_the_first_is_held(page, link):
    play_paused(page, link, "FrozenLake-v1", "Keyboard")  # Paused, a held key does not repeat.
    start_over(page, 1)
    expect(page.locator(".help")).to_have_text("The game is paused. A key takes one step.")
    page.keyboard.down("ArrowUp"), page.keyboard.down("ArrowLeft")
    page.keyboard.up("ArrowUp"), page.keyboard.up("ArrowLeft")
    click(page, "Save")
    expect(button(page, "Restore step 2")).to_be_enabled()
    expect(fact(page, "action")).to_have_text("0 (left)")


def test_actions_without_a_key_are_mentioned(page, link):
    play_paused(page, link, "Masked", "Keyboard")
    expect(page.locator(".keypad p")).to_have_text("These actions have no key: 10, 11.")
    play_paused(page, link, "Wide", "Keyboard")
    expect(page.locator(".keypad p")).to_contain_text("have no key: 10, 11, …, 59.")


def test_a_policy_acts_with_its_mask_and_hands_back_without_one(page, link, runs, headless):
    options = BRIEF_TRAINING | {"server": headless.address, "action_mask": True}
    agentclient.train("Masked", out=runs / "masked", **options)
    play_paused(page, link, "Masked", "masked")
    expect(page.get_by_text("Loading the policy…")).to_be_hidden(timeout=150_000)
    start_over(page, 1)
    click(page, "Run")
    expect(page.locator(".summary")).to_contain_text(re.compile(r"mean of the last \d+: 12\.0"))
    page.get_by_label("Seed").fill("13")
    click(page, "Reset")
    expect(page.get_by_role("alert")).to_contain_text("mask")
    expect(page.get_by_label("Actions")).to_have_value("random")


def test_the_former_actor_goes_on_if_a_policy_is_damaged(page, link, trained):
    (trained / "policy.safetensors").write_bytes(b"cut")
    play_paused(page, link, "CartPole-v1", "Keyboard")
    start_over(page, 1)
    click(page, "Run")
    page.get_by_label("Actions").select_option(trained.name)
    expect(page.get_by_role("alert")).to_contain_text("damaged", timeout=150_000)
    expect(page.get_by_label("Actions")).to_have_value("keyboard")
    press_for_step(page, "ArrowLeft", 1)
    assert_plain_words(page)


def test_no_key_sticks(page, link):
    play(page, link, "Wide")
    page.get_by_label("Actions").select_option("Keyboard")
    keys, action = page.keyboard, fact(page, "action")
    expect(page.locator(".keypad")).to_be_visible()
    endings = [
        lambda: [keys.down("Shift"), keys.up("KeyQ"), keys.up("Shift")],  # It comes up as "Q".
        lambda: [page.get_by_label("Seed").click(), keys.up("KeyQ"), click(page, "Reset")],
        lambda: keys.press("Meta"),  # macOS reports no release after this.
        lambda: page.evaluate("dispatchEvent(new Event('blur'))"),  # Another window has the keys.
    ]
    for ending in endings:
        keys.down("KeyQ")
        expect(action).to_contain_text("+1.000")
        ending()
        expect(action).to_contain_text("[+0.000, +0.000, +0.000")
        keys.up("KeyQ")


def test_a_whole_action_can_be_read(page, link):
    play_paused(page, link, "Wide")
    start_over(page, 3)
    click_for_step(page, 1)
    space = gymnasium.spaces.Box(-1, 1, (60,), seed=3)
    shown = fact(page, "action").inner_text().strip("[]").split(", ")
    assert [round(float(each), 3) for each in shown] == [
        round(float(each), 3) for each in space.sample()
    ]
    fact(page, "action").scroll_into_view_if_needed()
    expect(fact(page, "action")).to_be_in_viewport(ratio=0.99)


def test_reset_opens_a_new_session_after_the_environment_has_raised_or_exited(page, link):
    play_paused(page, link, "Wide")
    for seed, why in [(13, "failed in step: the reactor melted"), (14, "exit code 3")]:
        start_over(page, seed)
        worker = fact(page, "pid").inner_text()
        click(page, "Step")
        expect(message(page)).to_contain_text(why)
        assert_plain_words(page)
        start_over(page, 1)
        expect(message(page)).not_to_contain_text(why)
        click_for_step(page, 1)
        assert fact(page, "pid").inner_text() != worker


def save_between_steps(page, seed):
    """At step 1. Returns the returns of steps 1 and 2."""
    start_over(page, seed)
    click_for_step(page, 1)
    saved = fact(page, "return").inner_text()
    click(page, "Save")
    expect(button(page, "Restore step 1")).to_be_enabled()
    click_for_step(page, 2)
    return saved, fact(page, "return").inner_text()


def restore(page, saved, following):
    click(page, "Restore step 1")
    expect(fact(page, "step")).to_have_text("1")
    expect(fact(page, "return")).to_have_text(saved)
    click_for_step(page, 2)
    expect(fact(page, "return")).to_have_text(following)


def test_a_snapshot_brings_back_a_moment_that_no_seed_could(page, link):
    play_paused(page, link, "Wide")
    expect(button(page, "Restore")).to_be_disabled()
    returns = save_between_steps(page, 15)
    restore(page, *returns)
    start_over(page, 1)
    click(page, "Run")
    expect(fact(page, "step")).to_have_text(re.compile(r"[3-9]|\d\d"))
    restore(page, *returns)
    expect(fact(page, "seed")).to_have_text("15")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_without_a_snapshot_the_episode_is_repeated(page, link):
    def fail():
        start_over(page, 14)
        click(page, "Step")
        expect(message(page)).to_contain_text("exit code 3")

    play_paused(page, link, "Wide")
    save_between_steps(page, 15)
    fail()
    click(page, "Restore step 1")
    expect(page.get_by_role("alert")).to_contain_text("The episode took another course")

    returns = save_between_steps(page, 16)
    restore(page, *returns)
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("open connection.*will repeat"))
    assert_plain_words(page)


def test_infos_and_text_stay_text(page, link, headless):
    page.goto(f"{link}#play/Painting")
    expect(fact(page, "<i>key</i>")).to_have_text("<img src=x onerror=alert(1)>")
    with agentclient.make(headless.address, env="Painting", render_mode="ansi"):
        expect(page.locator(".sessions a")).to_have_count(2)
        page.locator(".sessions a").last.click()
        expect(page.locator("pre")).to_have_text("<b>S</b>")
        expect(page.locator("pre .sgr41")).to_have_text("S")
