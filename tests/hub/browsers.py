"""What a person does in Chromium."""

import contextlib
import re
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.hub.people import PASSWORD

SECONDS = 70


@contextlib.contextmanager
def chromium(*flags):
    with sync_playwright() as playwright:
        # Without a GPU, both the shell and the second flag save most of the browser's time.
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium-headless-shell") or shutil.which("chromium"),
            args=["--enable-unsafe-swiftshader", "--disable-gpu-compositing", *flags],
        )


def new_profile(browser, url, **options):
    context = browser.new_context(base_url=url, viewport={"width": 1280, "height": 720}, **options)
    context.set_default_timeout(1000 * SECONDS)
    return context


def see(locator):
    expect(locator).to_be_visible(timeout=1000 * SECONDS)


def click(page, name):
    link, button = (page.get_by_role(role, name=name, exact=True) for role in ("link", "button"))
    link.or_(button).first.click()


def card(page, title):
    return page.get_by_role("article").filter(
        has=page.get_by_role("heading", name=title, exact=True)
    )


def row(page, text):
    return page.get_by_role("row").filter(has=page.get_by_role("cell", name=text, exact=True))


def sign_up(page, name):
    page.goto("/")
    page.get_by_role("link", name="Sign up").click()
    page.get_by_label("Username").fill(name)
    for label in ("Password", "Password again"):
        page.get_by_label(label, exact=True).fill(PASSWORD)
    page.get_by_role("button", name="Sign up").dblclick()
    see(page.get_by_text("You have signed up"))


def log_in(page, name, password=PASSWORD, to="/"):
    page.goto(to)
    page.locator("[name=username]").fill(name)
    page.locator("[name=password]").fill(password)
    with page.expect_navigation():
        click(page, "Sign In")


def open_projects(page, person):
    log_in(page, person.name, person.password)
    see(page.get_by_role("heading", name="Your projects"))
    return page


def open_project(page, name):
    click(page, "Projects")
    click(page, name)
    see(page.get_by_role("heading", name=name, level=1))


def publish(page, button="Publish", description=None):
    """Ends on the publication's page, and returns its address. `page` may be a part of a page."""
    click(page, button)
    page = getattr(page, "page", page)
    if description is not None:
        page.get_by_role("heading", name="In the gallery").wait_for()
        page.get_by_label("Description").fill(description)
    click(page, "Publish these files")
    see(page.get_by_role("link", name="Copy to my workspace"))
    return page.url


def open_terminal(page, person):
    """In a JupyterLab with nothing else open, whose file browser shows the projects."""
    page.goto(person.locate("lab/tree/projects?reset"))
    see(page.locator(".jp-Launcher-cwd", has_text="projects"))
    with page.expect_websocket(lambda each: "/terminals/" in each.url) as opened:
        page.locator(".jp-LauncherCard", has_text="Terminal").click()
    see(page.locator(".jp-Terminal .xterm-screen"))
    return opened.value


def type_command(page, command):
    page.locator(".jp-Terminal .xterm-screen").click()
    page.keyboard.insert_text(command)
    page.keyboard.press("Enter")


def run_notebook(page):
    click(page, "Open in JupyterLab")
    see(page.get_by_text(re.compile(r"ipykernel\) \| Idle")))
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_role("menu").get_by_text("Run All Cells", exact=True).click()


def wait_until(page, condition):
    """Unlike a sleep, it lets Playwright hear from the browser."""
    for _ in range(10 * SECONDS):
        if condition():
            return
        page.wait_for_timeout(100)
    raise AssertionError(f"not within {SECONDS} s")
