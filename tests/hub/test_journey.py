"""Two people in Chromium, from signing up to running a copy of the other's project."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.hub.people import PASSWORD

pytestmark = pytest.mark.extended

SECONDS = 70
DESCRIPTION = "<script>alert(1)</script> A <b>maze</b> & {{ 7 * 7 }}"
LIVE_CELL = 'env = agentclient.make(env="InvertedPendulum-v5"); env.reset(); envhub.show(env)'


@pytest.fixture
def new_page(hub):
    """Each in a browser profile of its own. None may open a dialog or reach outside the hub."""
    faults = []

    def note(request):
        if not request.url.startswith((hub.url, "blob:", "data:")):
            faults.append(request.url)

    def new_page():
        context = browser.new_context(base_url=hub.url, viewport={"width": 1200, "height": 800})
        context.set_default_timeout(1000 * SECONDS)
        context.on("request", note)
        context.on("dialog", faults.append)
        return context.new_page()

    with sync_playwright() as playwright:
        # Without a GPU, both the shell and the second flag save most of the browser's time.
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell") or shutil.which("chromium"),
            args=["--enable-unsafe-swiftshader", "--disable-gpu-compositing"],
        )
        yield new_page
    assert not faults


def see(locator):
    expect(locator).to_be_visible(timeout=1000 * SECONDS)


def click(page, name):
    link, button = (page.get_by_role(role, name=name, exact=True) for role in ("link", "button"))
    link.or_(button).first.click()


def sign_up(page, name):
    page.goto("/")
    page.get_by_role("link", name="Sign up").click()
    page.locator("[name=username]").fill(name)
    for field in ("signup_password", "signup_password_confirmation"):
        page.locator(f"[name={field}]").fill(PASSWORD)
    page.keyboard.press("Enter")
    see(page.get_by_text("You have signed up"))


def log_in(page, name, password=PASSWORD, to="/"):
    page.goto(to)
    page.locator("[name=username]").fill(name)
    page.locator("[name=password]").fill(password)
    page.keyboard.press("Enter")


def run_notebook(page):
    click(page, "Open in JupyterLab")
    see(page.get_by_text(re.compile(r"ipykernel\) \| Idle")))
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_role("menu").get_by_text("Run All Cells", exact=True).click()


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
    click(admin, "People")
    for name in ("cara", "dan"):
        row = admin.get_by_role("row").filter(has=admin.get_by_role("cell", name=name, exact=True))
        click(row, "Approve")
        see(row.get_by_text("Approved"))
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
