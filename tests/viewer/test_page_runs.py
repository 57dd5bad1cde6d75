"""The Runs screen."""

import re
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect

import agentclient
from tests.servers import eventually
from tests.viewer.conftest import BRIEF_TRAINING
from tests.viewer.pages import (
    assert_plain_words,
    button,
    click,
    colors,
    leave,
    legend,
    names,
    pixels,
    point_at,
    tick_box,
)
from tests.viewer.sweeps import write_run, write_sweep

pytestmark = pytest.mark.extended


@pytest.fixture
def window():
    return "laptop"


@pytest.mark.parametrize("window", ["laptop", "phone"])
def test_each_of_thirty_runs_can_be_ticked_and_keeps_a_colour_of_its_own(page, link, runs, window):
    write_sweep(runs)
    page.goto(f"{link}#runs?run=&seeds=apart")
    expect(names(page)).to_have_count(30)
    for box in page.locator(".list tbody input").all():
        box.tap() if window == "phone" else box.click()
    expect(legend(page)).to_have_count(30)
    before = colors(page)
    assert len(set(before.values())) == 30
    tick_box(page, "lr0/seed1").click()
    expect(legend(page)).to_have_count(29)
    assert colors(page) == {name: each for name, each in before.items() if name != "lr0/seed1"}

    above, below = (page.locator(each).bounding_box() for each in (".legend ul", ".pane"))
    assert above["y"] + above["height"] <= below["y"]
    click(page, "Started")  # The last column.
    expect(button(page, "Started")).to_be_in_viewport(ratio=1)
    click(page, "Settings")
    last = page.locator(".differs td").last
    last.scroll_into_view_if_needed()
    expect(last).to_be_in_viewport(ratio=0.95)


def test_two_hundred_runs_are_sorted_filtered_and_drawn(page, link, runs):
    write_sweep(runs, rates=67)
    page.goto(f"{link}#runs")
    expect(names(page)).to_have_count(201)
    headings = ["Name", "Score", "Steps", "Environment", "seed", "learning_rate", "Started"]
    expect(page.locator(".list thead button")).to_have_text(headings)
    click(page, "Score")
    best = page.locator(".list tbody tr").first.locator("th, td")
    expect(best).to_have_text(
        ["lr66/seed2", "6,620", "5,000", "Pendulum-v1", "2", "0.067", re.compile(r"\d\d:\d\d")],
        use_inner_text=True,
    )
    click(page, "learning_rate")
    expect(names(page).first).to_have_text("lr0/seed0")
    page.get_by_label("All listed runs").click()
    expect(legend(page)).to_have_count(67)
    page.get_by_label("Filter").press_sequentially("seed=1 score>6400")
    expect(names(page)).to_have_text(["lr64/seed1", "lr65/seed1", "lr66/seed1"])
    page.reload()
    expect(legend(page, "value").last).to_have_text("6,610")


def test_seeds_are_a_mean_and_a_band_and_infos_are_curves(page, link, runs):
    write_sweep(runs, rates=2)
    write_run(runs / "lr1/seed2", 120, seed=2, learning_rate=0.002, eval_episodes=9)
    page.goto(f"{link}#runs")
    expect(legend(page)).to_have_text(["learning_rate=0.001", "learning_rate=0.002"])
    expect(legend(page, "value")).to_have_text(["10", "110"])
    expect(page.locator(".legend small")).to_have_text(["3 runs, 0 to 20", "3 runs, 100 to 120"])

    def tinted():
        column = pixels(page, ".u-over")[:, 300]
        return (column[:, 0] > column[:, 2]).mean()

    eventually(lambda: tinted() > 0.08, 30)  # The first group's band, far wider than its line.
    page.get_by_label("Group seeds").click()
    expect(legend(page, "value")).to_have_text(["0", "10", "20", "100", "110", "120"])
    page.get_by_role("combobox", name="Curve").select_option("is_success")
    expect(legend(page, "value")).to_have_text(["0.24"] * 6)


def test_a_run_has_no_value_at_a_step_that_it_never_reached(page, link, runs):
    write_run(runs / "long", 7, episodes=100, steps=1)
    write_run(runs / "short", 3, episodes=30, steps=2)
    page.goto(f"{link}#runs")
    expect(legend(page, "value")).to_have_text(["7", "3"])
    point_at(page, 0.8)
    expect(legend(page, "value")).to_have_text(["7", "–"])
    point_at(page, 0.2)
    expect(legend(page, "value")).to_have_text(["7", "3"])
    page.get_by_role("img", name="The curves").press("End")
    expect(page.locator(".legend h2")).to_have_text("At step 10,000")
    expect(legend(page, "value")).to_have_text(["7", "–"])


def test_choice_and_zoom_survive_updates_reloads_and_back(page, link, runs):
    write_run(runs / "a", 1, steps=1), write_run(runs / "b", 2, steps=2)
    page.goto(f"{link}#runs")
    tick_box(page, "b").click()
    expect(legend(page, "value")).to_have_text(["1"])
    point_at(page, 0.25), page.mouse.down(), point_at(page, 0.5), page.mouse.up()
    last = page.get_by_label("To", exact=True)
    expect(last).to_have_value(re.compile(r"2[45]\d\d"))
    zoomed = last.input_value()

    write_run(runs / "a", 5, episodes=80, steps=1), write_run(runs / "c", 3, steps=3)
    expect(names(page)).to_have_count(3)
    for _ in range(2):
        expect(legend(page, "value")).to_have_text(["5"])
        expect(last).to_have_value(zoomed)
        page.get_by_role("img", name="The curves").press("End")
        expect(page.locator(".legend h2")).to_have_text(f"At step {int(zoomed):,}")
        page.reload()
    page.get_by_role("link", name="Walk").first.click()
    page.go_back()
    expect(last).to_have_value(zoomed)
    page.go_back()
    expect(last).to_have_value("")
    page.go_back()
    expect(legend(page)).to_have_text(["steps=1", "steps=2", "steps=3"])


def test_lists_follow_a_training_a_video_and_a_deletion(page, link, runs, headless, closing):
    page.goto(f"{link}#runs")
    expect(page.locator(".empty code")).to_contain_text(f"--out {runs}/run-1")
    playing = closing(page.context.new_page())
    playing.goto(f"{link}#play/Walk")
    actors = playing.get_by_label("Actions").locator("option")
    expect(actors).to_have_count(2)
    click(playing, "Pause")

    options = BRIEF_TRAINING | {"server": headless.address}
    agentclient.train("CartPole-v1", out=(run := runs / "<i>new"), **options)
    expect(names(page)).to_have_text(["<i>new"])
    expect(actors).to_have_text(["Random", "Keyboard", "<i>new"])
    click(page, "Videos")
    expect(page.locator(".empty code")).to_contain_text(f"agentclient eval '{run}' --video")
    Image.new("RGB", (600, 400)).save(run / "film.gif")
    expect(page.locator("figure img")).to_have_js_property("naturalWidth", 600)

    shutil.rmtree(run)
    expect(page.get_by_role("heading", name="The folder holds no runs yet")).to_be_visible()
    expect(actors).to_have_count(2)
    leave(playing)


def test_a_broken_run_gets_one_short_line_and_harms_no_other(page, link, runs):
    write_run(runs / "sound0", 1, seed=0), write_run(runs / "sound1", 3, seed=1)
    episodes = write_run(runs / "byte", 9) / "episodes.csv"
    episodes.write_bytes(episodes.read_bytes().replace(b"\n2100,", b"\n21\xff0,"))
    (write_run(runs / "deep", 9) / "config.toml").write_text(f"a = {'[' * 5000}{']' * 5000}")
    (write_run(runs / "empty", 9) / "config.toml").write_text("")
    (write_run(runs / "noise", 9) / "episodes.csv").write_bytes(bytes(range(256)) * 500)
    write_run(runs / "vast", 1e308)
    page.goto(f"{link}#runs?sort=name")
    expect(page.locator(".problem")).to_have_text(
        [
            "episodes.csv is damaged in line 22",
            "config.toml is damaged in line 1",
            "config.toml is empty",
            "episodes.csv lacks the columns step and return",
        ]
    )
    page.get_by_label("All listed runs").click()
    page.get_by_label("Group seeds").click()
    expect(legend(page, "value")).to_have_text(["9", "9", "9", "–", "1", "3", "–"])
    click(page, "Settings")
    expect(page.locator(".differs th")).to_have_text(["seed"])
    assert_plain_words(page)


def test_large_negative_axis_labels_keep_their_sign(page, link, runs):
    page.goto(link)
    page.evaluate("""
        window.labels = new Map();
        const { fillText } = CanvasRenderingContext2D.prototype;
        CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
            if (this.textAlign === "right") labels.set(text, x - this.measureText(text).width);
            fillText.call(this, text, x, y);
        }; 0""")
    write_run(runs / "a", -123_456_700, steps=1), write_run(runs / "b", -123_456_900, steps=2)
    page.goto(f"{link}#runs")
    expect(legend(page, "value")).to_have_text(["-123,456,700", "-123,456,900"])
    page.wait_for_function("() => labels.size > 2")
    left_edges = page.evaluate("Object.fromEntries(labels)")
    assert all(text.startswith("-") and left >= 0 for text, left in left_edges.items()), left_edges
