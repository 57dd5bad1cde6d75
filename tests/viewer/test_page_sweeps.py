"""The Runs screen says what is true of a sweep: its legend, its labels, its filter, its faults."""

import os
import shutil
import time

import pytest
from playwright.sync_api import expect

import agentclient
from tests.forked import run_forked
from tests.viewer.pages import click, colors, legend, names, point_at, tick_box
from tests.viewer.sweeps import write_ending, write_run, write_sweep

pytestmark = pytest.mark.extended


@pytest.fixture
def window():
    return "laptop"


def open_runs(page, link):
    page.goto(link)
    page.get_by_role("link", name="Compare runs").click()


def test_the_legend_and_plot_give_the_mean_of_the_finished_runs_scores(page, link, runs, tmp_path):
    """The better rate learns later, so a reading at an early step would reverse the two."""
    curves = {1: lambda step: 100, 2: lambda step: 147 if step > 10_000 else 0}
    for rate, curve in curves.items():
        for seed in range(4):
            episodes = [200 + seed, 200, 20, 5][seed] if rate == 2 else 200 + seed
            settings = {"seed": seed, "learning_rate": rate / 1000, "steps": 20_000}
            write_run(runs / f"lr{rate}-{seed}", curve, episodes, **settings)
    write_ending(runs / "lr2-2", 2000, "interrupt")
    open_runs(page, link)
    expect(page.locator(".legend h2")).to_have_text("At the end of each run")
    expect(legend(page, "value")).to_have_text(["100", "147"])
    expect(page.locator(".legend small").last).to_have_text("2 of 4 runs, 147 to 147")
    expect(legend(page, "remark")).to_have_text("left out: 1 still training, 1 stopped early")
    click(page, "Name")
    expect(page.locator(".list .remark")).to_have_text(["stopped early", "still training"])
    point_at(page, 0.25)
    expect(page.locator(".legend h2")).to_contain_text("At step 5,")
    expect(legend(page, "value")).to_have_text(["100", "0"])

    plotted = run_forked("agentclient", "plot", *sorted(runs.iterdir()), cwd=tmp_path)
    assert plotted.stdout.splitlines()[1:] == [
        "  learning_rate=0.001: 100 (4 runs, 100 to 100)",
        "  learning_rate=0.002: 147 (2 runs, 147 to 147; "
        "left out: 1 still training, 1 stopped early)",
    ]


@pytest.mark.parametrize("window", ["laptop", "phone"])
def test_another_environment_and_a_cut_config_leave_labels_short(
    page, link, runs, real_run, window
):
    write_sweep(runs, rates=2)
    shutil.copytree(real_run, runs / "pole")
    config = write_run(runs / "short", 5) / "config.toml"
    config.write_text("".join(config.read_text().splitlines(keepends=True)[:12]))
    open_runs(page, link)
    expect(page.locator(".problem")).to_have_text("config.toml is cut short")
    tick_box(page, "short").click()
    swept = [f"Pendulum-v1 learning_rate=0.00{rate}" for rate in (1, 2)]
    expect(legend(page)).to_have_text([*swept, "CartPole-v1", "short"])
    headings = ["Name", "Score", "Steps", "Environment", "seed", "learning_rate", "Started"]
    expect(page.locator(".list thead button")).to_have_count(len(headings))
    row = page.locator(".list tbody tr", has_text="lr1/seed2")
    row.locator("label").scroll_into_view_if_needed()
    shown = "seed=2 learning_rate=0.002" if window == "phone" else "0.002"
    expect(row.get_by_text(shown, exact=True)).to_be_in_viewport(ratio=0.99)


def test_a_filter_lists_the_right_runs_or_says_why_not(page, link, runs):
    for seed, (name, gravity) in enumerate({"earth": 9.81, "mars": 3.7, "moon": 1.62}.items()):
        env = {"name": "Pendulum-v1", "spec": "Pendulum-v1", "kwargs": [f"g={gravity}"]}
        settings = {"seed": seed, "learning_rate": (seed + 1) / 2000, "environment": env}
        write_run(runs / name, 130 + 10 * seed, **settings)
    page.goto(f"{link}#runs?sort=name")
    field = page.get_by_label("Filter")
    for words, listed in {
        "score>=140": ["mars", "moon"],
        "Score > 140": ["moon"],
        "learning_rate<=0.001": ["earth", "mars"],
        "g=1.62": ["moon"],
        "seed!=1": ["earth", "moon"],
        "M learning-rate==1e-3 steps=5,000 first_ready=False": ["mars"],
    }.items():
        field.click(), field.fill(words)
        expect(names(page)).to_have_text(listed)
    for words, why in {
        "scor>1": "No run has a setting named scor.",
        "score>high": "high is not a number.",
        "score=>1": "=> is not one of",
        "score>": "> needs a setting before it and a value after it.",
        "algo>1": "algo is not a number.",
    }.items():
        field.fill(words)
        expect(page.locator(".pane")).to_contain_text(f"The filter is not understood{why}")


def test_a_sweep_that_starts_later_joins_the_chart_and_a_reload_keeps_its_colours(page, link, runs):
    open_runs(page, link)
    write_run(runs / "z0", 10, seed=0)
    expect(legend(page, "value")).to_have_text(["10"])
    write_run(runs / "z1", 20, seed=1), write_run(runs / "a0", 1, gamma=0.5)
    expect(legend(page, "value")).to_have_text(["1", "15"])
    before = colors(page)
    page.reload()
    expect(legend(page, "value")).to_have_text(["1", "15"])
    assert colors(page) == before

    tick_box(page, "a0").click()
    expect(legend(page, "value")).to_have_text(["15"])
    write_run(runs / "a1", 1, gamma=0.5, seed=1), write_run(runs / "z2", 60, seed=2)
    expect(legend(page, "value")).to_have_text(["30"])


def test_a_missing_file_a_cut_video_and_a_failed_request_each_get_a_message(page, link, runs):
    for name in ("config.toml", "episodes.csv"):
        write_ending(run := write_run(runs / f"no {name}", 1), 5000, "steps")
        (run / name).unlink()
    (write_run(runs / "sound", 7) / "film.mp4").write_bytes(b"\0\0\0\x20ftypisom")
    page.route("**/api/chart*", lambda route: route.abort())
    try:
        page.goto(f"{link}#runs?sort=name")
        missing = ["config.toml is missing", "episodes.csv is missing"]
        expect(page.locator(".problem")).to_have_text(missing)
        expect(page.locator(".plot")).to_contain_text("The curves could not be fetched")
        page.route("**/api/runs*", lambda route: route.abort())
        expect(page.get_by_role("alert")).to_contain_text("The list of runs could not be fetched")
    finally:
        page.unroute_all()
    expect(legend(page, "value")).to_have_text(["7"])
    expect(page.get_by_role("alert")).to_have_count(0)
    click(page, "Videos")
    expect(page.locator("figure")).to_contain_text("It cannot be played")


def test_a_run_keeps_its_start_when_its_files_are_written_anew(page, link, runs, trained):
    """As `--resume` and a copy do."""
    write_run(runs / "later", 1)
    for file in trained.iterdir():
        os.utime(file, (time.time() + 3600,) * 2)
    open_runs(page, link)
    expect(names(page)).to_have_text(["later", trained.name])


def test_a_run_whose_name_is_not_utf_8_can_be_ticked(page, link, runs):
    write_run(runs / os.fsdecode(b"l\xe4s"), 7)
    page.goto(f"{link}#runs?run=")
    tick_box(page, r"l\xe4s").click()
    expect(legend(page, "value")).to_have_text(["7"])


@pytest.mark.parametrize("window", ["phone"])
def test_a_phone_s_first_screen_shows_the_live_sessions(page, link, headless, runs, closing):
    (runs / "run-1").mkdir()
    page.goto(link)
    expect(page.locator(".empty code")).to_contain_text(f"--out {runs}/run-2")
    closing(agentclient.make(headless.address, env="Walk"))
    expect(page.locator(".sessions a")).to_be_in_viewport(ratio=1)
    page.locator(".sessions a").tap()
    expect(page.locator(".badge")).to_have_text("watching")
