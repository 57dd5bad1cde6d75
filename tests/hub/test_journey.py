"""Two people in Chromium, from signing up to running a copy of the other's project."""

import json

import pytest
from playwright.sync_api import expect

from tests.hub.browsers import click, log_in, row, run_notebook, see, sign_up

pytestmark = pytest.mark.extended

DESCRIPTION = "<script>alert(1)</script> A <b>maze</b> & {{ 7 * 7 }}"
LIVE_CELL = 'env = agentclient.make(env="InvertedPendulum-v5"); env.reset(); envhub.show(env)'


def wait_for_run(page, runs, count):
    """Until the last cell has printed the name of the newest of so many runs."""
    while len(found := sorted(runs.glob("*/policy.mp4"))) < count:
        expect(page.locator("[data-mime-type$='stderr']", has_text="Traceback")).to_have_count(0)
        page.wait_for_timeout(500)
    see(page.get_by_text(f"Done: runs/{found[-1].parent.name}"))
    return found[-1].parent


@pytest.mark.timeout(600)
def test_from_sign_up_to_running_a_copy_of_a_colleagues_project(hub, new_page):
    cara, dan, admin = new_page(), new_page(), new_page()
    sign_up(cara, "cara")
    sign_up(dan, "dan")
    log_in(cara, "cara")
    see(cara.get_by_text("has not been authorized"))
    log_in(admin, "admin", hub.admin_password, to="/hub/home")
    admin.get_by_role("link", name="People").click()
    for name in ("cara", "dan"):
        click(row(admin, name), "Approve")
        see(row(admin, name).get_by_text("Approved"))
    admin.close()

    log_in(cara, "cara")
    cara.get_by_label("Name").fill("my maze")
    cara.get_by_label("Your own environment").check()
    cara.get_by_label("Description").fill(DESCRIPTION)
    click(cara, "Create")
    project_page = cara.url
    run_notebook(cara)
    run = wait_for_run(cara, hub.home("cara") / "projects/my maze/runs", 1)
    evaluation = json.loads((run / "summary.json").read_text())["evaluation"]
    assert evaluation["mean_return"] > -40  # Or it was cut off before the goal.

    cara.keyboard.press("Control+S")
    cara.keyboard.press("Control+Shift+L")
    with cara.context.expect_page() as opened:
        cara.locator(".jp-LauncherCard", has_text="TensorBoard").click()
    see(opened.value.get_by_text(run.name).first)
    opened.value.close()
    with cara.context.expect_page() as opened:
        cara.locator(".jp-LauncherCard", has_text="Viewer").click()
    opened.value.get_by_role("link", name="Runs").first.click()
    see(opened.value.get_by_text(run.name).first)
    opened.value.close()

    cara.goto(project_page)
    click(cara, "Publish")
    expect(cara.get_by_label("Included")).to_contain_text(f"runs/{run.name}/policy.mp4")
    click(cara, "Publish these files")
    see(cara.get_by_text("Project by cara"))
    cara.close()

    log_in(dan, "dan")
    see(dan.get_by_text("You have none yet"))
    click(dan, "Gallery")
    card = dan.get_by_role("article").filter(has_text="Project by cara")
    see(card.get_by_text(DESCRIPTION, exact=True))
    dan.wait_for_function("image => image.naturalWidth", arg=card.locator("img").element_handle())
    dan.wait_for_function("video => video.duration", arg=card.locator("video").element_handle())
    click(card, "Copy to my workspace")
    click(dan, "Copy")
    see(dan.get_by_text("copied from cara/my maze"))
    run_notebook(dan)
    own = wait_for_run(dan, hub.home("dan") / "projects/my maze/runs", 2)
    assert own.owner() == f"{hub.prefix}-dan"
    assert len(list(run.parent.iterdir())) == 1

    dan.get_by_text('print("Done:", run)').click()
    dan.keyboard.press("Control+A")
    dan.keyboard.insert_text(LIVE_CELL)
    dan.keyboard.press("Control+Enter")
    live = dan.locator("iframe[src*='/viewer/']").content_frame
    see(live.get_by_role("button", name="Recentre"))  # It comes with the first 3D scene.
