"""A crash in Play leaves a recording, and Play steps through the recordings of a run."""

import pytest
from playwright.sync_api import expect

import agentclient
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
from tests.viewer.sweeps import write_run

pytestmark = pytest.mark.extended


@pytest.fixture
def failures(runs):
    run = write_run(runs / "run", 1, environment={"name": "Brittle", "spec": "Brittle"})
    (run / "failures").mkdir()
    return run / "failures"


def test_a_crash_leaves_its_seed_step_action_and_recording(page, link, headless, closing):
    play_paused(page, link, "Wide")
    start_over(page, 14)
    click(page, "Step")
    expect(message(page)).to_contain_text("exit code 3")
    page.reload()
    expect(fact(page, "seed")).to_have_text("14")
    expect(fact(page, "step")).to_have_text("0")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the recording").click()
    recording = agentclient.Recording.load(download.value.path())
    assert (download.value.suggested_filename, recording.seed) == ("Wide.envrec", 14)
    expect(fact(page, "action")).to_contain_text(f"[{recording.actions[-1][0]:+.3f}, ")
    with pytest.raises(agentclient.EnvError, match="exit code 3"):
        closing(agentclient.make(headless.address, env="Wide")).replay(recording)


def test_a_run_s_failure_is_opened_and_stepped_through(page, link, headless, failures, closing):
    env = closing(agentclient.make(headless.address, env="Brittle"))
    env.reset(seed=3), env.step(1), env.step(1), env.step(1), env.reset(), env.step(1)
    with pytest.raises(agentclient.EnvError) as crash:
        env.step(1)
    crash.value.recording.save(failures / "<i>.envrec")
    page.goto(f"{link}#runs")
    click(page, "Failures")
    page.get_by_role("link", name="run/failures/<i>.envrec").click()
    picture = page.locator(".picture")
    expect(picture).to_have_text("sum 4")  # Just before the step that failed.
    expect(page.get_by_role("alert")).to_contain_text("The recording has 5 steps, and ends in a")
    click(page, "Step")
    expect(message(page)).to_contain_text("exit code 7")
    assert_plain_words(page)

    click(page, "Back")
    expect(message(page)).to_be_hidden()
    page.get_by_label("Go to").fill("1"), page.keyboard.press("Enter")
    expect(picture).to_have_text("sum 1")
    click_for_step(page, 2)
    expect(picture).to_have_text("sum 2")
    click(page, "Run")  # Through the reset between its two episodes.
    expect(message(page)).to_contain_text("exit code 7")
    expect(fact(page, "step")).to_have_text("4")

    click(page, "Back")
    expect(message(page)).to_be_hidden()
    page.get_by_label("Actions").select_option("Keyboard")
    expect(button(page, "Reset")).to_be_visible()
    press_for_step(page, "ArrowLeft", 5)  # The other action does no harm.
    expect(picture).to_have_text("sum 4")


def test_a_recording_that_is_damaged_or_differs_gets_a_message(page, link, headless, failures):
    (failures / "cut.envrec").write_bytes(b"cut")
    with agentclient.make(headless.address, env="Wide") as env:
        env.reset(seed=15), env.step(env.action_space.sample())
        env.recording().save(failures / "luck.envrec")
    play(page, link, "Brittle")
    page.get_by_label("Actions").select_option("run/failures/cut.envrec")
    expect(page.get_by_role("alert")).to_contain_text("cut.envrec")
    expect(page.get_by_label("Actions")).to_have_value("random")
    page.goto(f"{link}#play/Wide?recording=run/failures/luck.envrec")
    expect(message(page)).to_contain_text("The replay differs from the recording: ")
    assert_plain_words(page)
