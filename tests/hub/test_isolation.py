"""What one member, or somebody who is not logged in, cannot get of another's."""

import contextlib
import json
import re

import psutil
import pytest
import websocket

from tests.hub.people import CellError, Person

pytestmark = pytest.mark.extended

SECRET = "only-ann-may-read-this"
PRIVATE_PAGES = [
    "lab",
    "api/contents/projects/diary/secret.txt",
    "files/projects/diary/secret.txt",
    "api/kernels",
    "api/terminals",
    "projects",
    "projects/project?project=diary",
    "projects/publish?project=diary",
    "viewer/",
    "viewer/api/server",
    "tensorboard/",
    "tensorboard/data/runs",
]


@pytest.fixture(scope="module")
def session(ann):
    """The id of a session of Ann's. She also has a private project, and all her pages work."""
    ann.create("diary").raise_for_status()
    ann.run(f"open('projects/diary/secret.txt', 'w').write({SECRET!r})")
    page = ann.run("import agentclient, envhub; env = agentclient.make(); env.reset(); "
                   "print(envhub.show(env).src)")  # fmt: skip
    for path in PRIVATE_PAGES:
        assert is_served(ann.get(path), ann), path
    yield int(re.fullmatch(r"/user/ann/viewer/#watch/(\d+)", page)[1])
    ann.run("env.close()")


@pytest.fixture
def stranger(hub):
    return Person(hub.url, "nobody")


def is_served(response, owner):
    return response.ok and response.url.startswith(owner.locate(""))


def listed_sessions(person):
    return [int(each["id"]) for each in person.get("viewer/api/server").json()["sessions"]]


def test_each_has_an_account_and_a_private_home(hub, ann, bob, session):
    whoami = "import os, pwd; print(pwd.getpwuid(os.getuid()).pw_name, os.getcwd(), os.getgroups())"
    group = hub.accounts()[f"{hub.prefix}-bob"].pw_gid
    assert bob.run(whoami) == f"{hub.prefix}-bob {hub.home('bob')} [{group}]"
    for path in (
        hub.home("ann") / "projects/diary/secret.txt",
        hub.data / "private/tokens/ann",
        hub.data / "private/jupyterhub.sqlite",
        hub.data / "server/users.toml",
        hub.data / "gallery/ann",
        f"/proc/{ann.run('import os; print(os.getpid())')}/environ",
    ):
        with pytest.raises(CellError, match="PermissionError"):
            bob.run(f"open({str(path)!r})")


def test_nothing_but_the_hub_and_its_proxy_runs_as_root_or_shows_a_token(hub, ann, session):
    processes = hub.processes()
    assert [each.name() for each in processes if each.uids().real == 0] == ["node"]
    (server,) = (
        each
        for each in psutil.Process(hub.process.pid).children()
        if "--no-calls" in each.cmdline()
    )
    assert server.username() == f"{hub.prefix}_server"
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            assert hub.token("ann") not in " ".join(process.cmdline())


def test_everything_listens_on_loopback_and_her_only_open_port_wants_a_login(hub, ann, session):
    hers = []
    for process in [psutil.Process(hub.process.pid), *hub.processes()]:
        with contextlib.suppress(psutil.NoSuchProcess):
            ports = [each.laddr for each in process.net_connections() if each.status == "LISTEN"]
            assert {each.ip.removeprefix("::ffff:") for each in ports} <= {"127.0.0.1"}
            if "ipykernel_launcher" in process.cmdline():
                assert len(ports) <= 1  # It only takes in what the kernel's own children print.
            elif process.username() == f"{hub.prefix}-ann":
                hers += ports
    (workspace,) = hers
    past_the_proxy = Person(f"http://127.0.0.1:{workspace.port}", "ann")
    for path in PRIVATE_PAGES:
        assert past_the_proxy.request("GET", path, allow_redirects=False).status_code in (302, 403)


def test_nobody_else_gets_a_members_pages(ann, bob, stranger, session):
    assert SECRET in ann.get("files/projects/diary/secret.txt").text
    for visitor in (bob, stranger):
        for path in PRIVATE_PAGES:
            assert not is_served(visitor.get(ann.workspace + path), ann), path
        with pytest.raises(websocket.WebSocketException):
            visitor.connect(f"{ann.workspace}viewer/ws/watch/{session}/0")
        assert not is_served(visitor.request("POST", f"{ann.workspace}api/terminals"), ann)


def test_a_workspaces_own_token_is_no_login_to_it(hub, ann):
    token = ann.run("import os; print(os.environ['JUPYTERHUB_API_TOKEN'])")
    headers = {"Authorization": f"token {token}"}
    assert Person(hub.url, "ann").request("GET", "api/kernels", headers=headers).status_code == 403


def test_nobody_else_can_open_the_sockets_of_a_members_viewer_and_tensorboard(ann, bob, session):
    connect = "import socket; socket.socket(socket.AF_UNIX).connect({!r})"
    folder = ann.run("import os; print(os.environ['JUPYTER_RUNTIME_DIR'])")
    for name in ("viewer", "tensorboard"):
        ann.run(connect.format(f"{folder}/{name}"))
        with pytest.raises(CellError, match="PermissionError"):
            bob.run(connect.format(f"{folder}/{name}"))


def test_only_its_owner_sees_a_session(hub, ann, bob, session):
    assert f"user ann: session {session} opened" in hub.log("server")
    assert session in listed_sessions(ann)
    assert session not in listed_sessions(bob)
    with pytest.raises(CellError, match=f"no session {session} is open"):
        bob.run(f"""
import os
from agentclient.transport.connection import Connection
from envserver.wire.envserver_pb2 import WatchRequest
connection = Connection(os.environ["ENVSERVER_ADDRESS"], None, None)
next(connection.watch(WatchRequest(session_id={session})))""")


def test_a_notebook_is_held_to_its_quota(bob):
    with pytest.raises(CellError, match="bob's quota on environments is 20"):
        bob.run("import agentclient; agentclient.make_vec(num_envs=21)")


def test_a_launched_server_and_its_cell_are_for_its_owner_alone(ann, bob, stranger):
    address, page = ann.run("""
import agentclient, envhub
own = agentclient.launch("FrozenLake-v1")
lake = agentclient.make(own.address, render_mode="ansi")
lake.reset()
print(own.address, envhub.show(lake).src)""").split()
    viewer, session = page.split("#watch/")
    with contextlib.closing(ann.connect(f"{viewer}ws/watch/{session}/0")) as feed:
        while "FHFH" not in json.loads(feed.recv()).get("text", ""):
            feed.send("next")
    assert not any(is_served(visitor.get(viewer), ann) for visitor in (bob, stranger))
    with pytest.raises(CellError, match="AccessDeniedError"):
        bob.run(f"import agentclient; agentclient.make({address!r})")
    ann.run("lake.close(); own.close()")


def test_without_a_login_there_is_only_the_login_page(ann, stranger):
    ann.create("shown").raise_for_status()
    published = ann.publish("shown").url
    for url in ("/", "/services/gallery/", published, f"{published}/download", "/hub/authorize"):
        assert "/hub/login" in stranger.get(url).url
    for url in ("/hub/api/users", "/hub/metrics"):
        assert stranger.get(url).status_code == 403
    upload = stranger.request("PUT", "/services/gallery/own/project/x/archive", data=b"PK")
    assert upload.status_code == 403


def test_only_an_admin_approves_and_only_on_purpose(hub, admin, bob):
    waiting = Person(hub.url, "waiting")
    waiting.sign_up()
    order = {"name": "waiting", "action": "approve"}
    assert bob.request("GET", "/hub/api/waiting").status_code == 403
    assert bob.request("POST", "/hub/authorize", data=order).status_code == 403
    without_xsrf = admin.http.post(f"{hub.url}/hub/authorize", data=order)
    assert without_xsrf.status_code == 403
    assert admin.get("/hub/authorize/waiting").status_code == 404
    assert "has not been authorized" in waiting.try_to_log_in().text
    assert f"{hub.prefix}-waiting" not in hub.accounts()
