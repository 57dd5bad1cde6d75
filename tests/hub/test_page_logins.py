"""In Chromium: a login ends when it should, only its owner can use it, and refusals are true."""

import contextlib
import time

import pytest
import websocket
from playwright.sync_api import expect

from tests.hub.browsers import (
    click,
    log_in,
    open_projects,
    open_terminal,
    row,
    see,
    sign_up,
    type_command,
    wait_until,
)
from tests.hub.people import Person
from tests.servers import eventually

pytestmark = pytest.mark.extended

# The ratio of WCAG 2, between each button's text and the nearest background that is painted.
CONTRASTS = """() => {
  const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = (colour) => parts(colour).slice(0, 3).map((c) => c / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return parts(colour)[3] === 0 ? behind(node.parentElement) : colour;
  };
  return [...document.querySelectorAll(".container .btn")].map((node) => {
    const ratio = light(getComputedStyle(node).color) / light(behind(node));
    return Math.max(ratio, 1 / ratio);
  });
}"""


@pytest.fixture(scope="session")
def _fay(hub, admin):
    return hub.member("fay", admin).start_workspace()


@pytest.fixture
def fay(_fay):
    """These tests end her logins, so each gets a new one."""
    _fay.http.cookies.clear()
    _fay.log_in().get("projects").raise_for_status()
    return _fay


def assert_closes(socket):
    with contextlib.closing(socket), contextlib.suppress(websocket.WebSocketException, OSError):
        socket.settimeout(1)
        deadline = time.monotonic() + 60
        while socket.connected:
            assert time.monotonic() < deadline, "it is still open"
            with contextlib.suppress(websocket.WebSocketTimeoutException):
                socket.recv()


def test_logging_out_ends_an_open_terminal_a_kernels_channel_and_a_live_view(hub, fay, new_page):
    kernel = fay.start_kernel()
    shown = kernel.run("import agentclient, envhub; env = agentclient.make(); env.reset(); "
                       "print(envhub.show(env).src)")  # fmt: skip
    fay.get("viewer/").raise_for_status()
    elsewhere = [kernel.connect(), fay.connect(f"viewer/ws/watch/{shown.split('/')[-1]}/0")]
    fay.create("any")
    page = open_projects(new_page(), fay)
    left_open = page.context.new_page()
    terminal = open_terminal(left_open, fay)
    type_command(left_open, "touch ~/before")
    wait_until(page, (hub.home("fay") / "before").exists)

    click(page, "Log out")
    wait_until(page, terminal.is_closed)
    type_command(left_open, "touch ~/after")
    for socket in elsewhere:
        assert_closes(socket)
    eventually(lambda: fay.get("api/kernels").status_code == 403, 60)
    left_open.reload()
    see(left_open.get_by_role("button", name="Sign In"))
    assert not (hub.home("fay") / "after").exists()

    fay.log_in().get("projects")
    assert kernel.run("print(env.spec.id)") == "CartPole-v1"  # Her work has gone on.
    kernel.close()


@pytest.mark.parametrize("by", ["herself", "admin"])
def test_a_new_password_ends_every_other_login_and_token(hub, fay, new_page, by):
    made = fay.request("POST", "/hub/api/users/fay/tokens").json()
    with_token = Person(hub.url, "fay")
    with_token.http.headers["Authorization"] = f"token {made['token']}"
    assert with_token.get("api/kernels").ok
    events = fay.connect("api/events/subscribe")

    page, new = new_page(), f"a new password from {by}"
    if by == "admin":
        log_in(page, "admin", hub.admin_password, to="/hub/authorize")
        click(row(page, "fay"), "Set password")
    else:
        log_in(page, "fay", fay.password, to="/hub/home")
        click(page, "Password")
        page.locator("[name=old_password]").fill(fay.password)
    for field in ("new_password", "new_password_confirmation"):
        page.locator(f"[name={field}]").fill(new)
    click(page, "Change Password")
    see(page.locator(".alert-success"))
    fay.password = new

    assert_closes(events)
    for other in (fay, with_token):
        eventually(lambda other=other: other.get("api/kernels").status_code == 403, 60)
    assert "/hub/login" in fay.get("/hub/home").url
    click(page, "Home")
    see(page.get_by_role("button", name="Logout"))
    assert "does not answer" not in fay.log_in().get("projects").text  # The workspace's own token.


def test_a_page_that_a_colleague_serves_cannot_act_as_its_reader(hub, ann, bob, new_page, closing):
    kernel = closing(bob.start_kernel())
    port = kernel.run("""
import http.server, threading
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port)""")
    page = open_projects(new_page(), ann)
    reach = """async (base) => {
      const read = await fetch(base + "api", { credentials: "include" }).then(
        () => true, () => false);
      const socket = new WebSocket(base.replace("http", "ws") + "api/events/subscribe");
      const opened = await new Promise((done) => {
        socket.onopen = () => done(true);
        socket.onerror = () => done(false);
      });
      const frame = document.body.appendChild(document.createElement("iframe"));
      await new Promise((done) => Object.assign(frame, { onload: done, src: base + "viewer/" }));
      return [read, opened, frame.contentDocument !== null];
    }"""
    page.goto(ann.locate("lab?reset"))
    assert page.evaluate(reach, ann.locate("")) == [True, True, True]

    # Bob lets her into his workspace, as he could let in anybody.
    for each in bob.http.cookies:
        if each.name == "jupyterhub-user-bob":
            page.context.add_cookies(
                [{"name": each.name, "value": each.value, "url": bob.locate("")}]
            )
    page.goto(bob.locate(f"proxy/{port}/"))
    see(page.get_by_text("Directory listing"))
    assert page.evaluate(reach, ann.locate("")) == [False, False, False]
    page.evaluate(
        """(action) => {
          document.body.innerHTML = `<form method="post" action="${action}"><button>Go</button>
            <input name="name" value="planted"><input name="template" value="mujoco"></form>`;
        }""",
        ann.locate("projects"),
    )
    click(page, "Go")
    see(page.get_by_text("nothing was done"))
    assert not (hub.home("ann") / "projects/planted").exists()

    page.goto(bob.locate("").replace("/user/bob/", "/hub/login"))
    assert not page.url.startswith(bob.locate("").removesuffix("/user/bob/"))


def test_jupyterhubs_admin_page_is_not_offered_and_its_api_changes_nobody(
    hub, admin, bob, new_page
):
    page = new_page()
    log_in(page, "admin", hub.admin_password, to="/hub/admin")
    see(page.get_by_role("heading", name="People"))
    expect(page.get_by_role("link", name="Admin", exact=True)).to_have_count(0)
    for method, path, body in [
        ("POST", "users", {"usernames": ["added"]}),
        ("POST", "users/added", None),
        ("PATCH", "users/bob", {"name": "renamed"}),
        ("DELETE", "users/bob", None),
    ]:
        assert "People page" in admin.request(method, f"/hub/api/{path}", json=body).text
    assert bob.get("projects").ok


def test_a_blocked_name_is_told_so(hub, admin, new_page):
    gil, page = hub.member("gil", admin), new_page()
    for _ in range(9):
        Person(hub.url, "gil", "not the password").try_to_log_in()
    log_in(page, "gil", "not the password")
    see(page.get_by_text("Invalid username or password"))
    log_in(page, "gil", gil.password)
    see(page.get_by_text("After 10 failed logins, this name is blocked for a minute"))


def test_a_form_from_before_a_new_login_says_so_and_keeps_the_text(hub, fay, new_page):
    form = open_projects(new_page(), fay)
    form.get_by_label("Name").fill("late")
    form.get_by_label("Description").fill("Many <words>")
    password, other = form.context.new_page(), form.context.new_page()
    password.goto("/hub/change-password")
    other.goto("/hub/home")
    click(other, "Logout")
    see(other.get_by_role("button", name="Sign In"))
    open_projects(other, fay)

    click(form, "Create")
    click(password, "Change Password")
    for page in (form, password):
        see(page.get_by_text("a login that has since ended or changed, so nothing was done"))
    expect(form.get_by_label("The description that you typed")).to_have_value("Many <words>")
    assert not (hub.home("fay") / "projects/late").exists()


def test_sign_up_states_its_rules_and_an_admin_sees_who_waits_in_dark_mode(hub, admin, new_page):
    page = new_page(color_scheme="dark")
    page.goto("/hub/signup")
    for rule in ("A name has up to 24", "A password needs 10 characters"):
        see(page.get_by_text(rule))
    assert min(page.evaluate(CONTRASTS)) >= 4.5
    sign_up(page, "hal")
    hub.member("ida", admin)

    open_projects(page, admin.start_workspace())
    page.get_by_role("link", name="for your approval").click()
    see(page.get_by_role("navigation").get_by_text("waiting"))
    see(row(page, "hal").get_by_text("Waiting"))
    assert min(page.evaluate(CONTRASTS)) >= 4.5
