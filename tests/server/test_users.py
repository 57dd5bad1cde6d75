import contextlib
import hashlib
import os
import re
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

import agentclient
from agentclient.transport.connection import Connection
from envserver.server.access.admission import Access
from envserver.server.access.users import Users
from envserver.server.access.users_file import User, add_user, hash_token, parse_users, remove_user
from envserver.wire import envserver_pb2 as pb
from tests.servers import (
    RawSession,
    Server,
    assert_one_clear_error,
    assert_succeeds,
    eventually,
    is_gone,
    run,
)

DIGEST = hashlib.sha256(b"secret").hexdigest()
SHARED_TOKEN = "the-shared-token"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("users") / "users.toml"
    path.write_text("# Ask the operator.\n[users]\n")
    path.with_name("token").write_text(SHARED_TOKEN)
    return path


@pytest.fixture(scope="module")
def lab(file):
    flags = ["--users", file, "--token-file", file.with_name("token"), "--metrics-port=0"]
    with Server("--env=CartPole-v1", "--cpus=8", *flags) as server:
        yield server


@pytest.fixture
def user(file):
    """Adds a user until the test ends, and returns their token."""
    before = file.read_bytes()

    def user(name, admin=False, **quotas):
        add_user(file, User(name, hash_token(f"token-of-{name}"), admin, quotas))
        return f"token-of-{name}"

    yield user
    file.write_bytes(before)


@pytest.fixture
def connect(lab, closing):
    return lambda token: closing(Connection(lab.address, token, None))


def keep_watching(connection, session_id):
    """A thread that lives as long as the stream, which has begun."""
    views = connection.watch(pb.WatchRequest(session_id=session_id))

    def drain():
        with contextlib.suppress(agentclient.RemoteError):
            list(views)

    next(views)
    thread = threading.Thread(target=drain, daemon=True)
    thread.start()
    return thread


def test_the_command_prints_a_token_once_which_works_at_once(lab, file, user):
    added = run("envserver", "users", "add", file, "ada", "--max-envs", 3)
    token = added.stdout.strip()
    assert f'token_sha256 = "{hashlib.sha256(token.encode()).hexdigest()}"' in file.read_text()
    assert "# Ask the operator." in file.read_text()
    with contextlib.closing(Connection(lab.address, token, None)) as connection:
        assert connection.describe().envs.limit == 3
        assert_one_clear_error(run("envserver", "users", "add", file, "ada"), "already")
        assert_succeeds(run("envserver", "users", "remove", file, "ada"))
        with pytest.raises(agentclient.AccessDeniedError, match="is wrong"):
            connection.describe()
    assert token not in file.read_text() + lab.log


def test_neither_no_token_nor_a_hash_admits(lab, user):
    for token in (None, hash_token(user("bea"))):
        with pytest.raises(agentclient.AccessDeniedError):
            agentclient.make(lab.address, token=token)


def test_a_session_is_listed_and_watched_only_by_its_owner_and_admins(lab, user, connect):
    owner, other, admin = user("cy"), user("dee"), user("root", admin=True)
    with agentclient.make(lab.address, token=owner) as env:
        env.reset()
        (listed,) = (s for s in connect(owner).list_sessions().sessions if s.user == "cy")
        request = pb.WatchRequest(session_id=listed.id)
        for token in (owner, admin, SHARED_TOKEN):
            assert listed.id in [each.id for each in connect(token).list_sessions().sessions]
            assert isinstance(next(connect(token).watch(request)), pb.View)
        assert not connect(other).list_sessions().sessions
        with pytest.raises(agentclient.RefusedError, match=f"no session {listed.id} is open"):
            next(connect(other).watch(request))


def test_quotas_refuse_their_user_alone_and_are_given_back(lab, user, connect):
    token = user("eve", max_sessions=1, max_envs=4, max_workers=1, max_watchers=0)
    with pytest.raises(agentclient.RefusedError, match="eve's quota on environments is 4"):
        agentclient.make_vec(lab.address, 5, token=token)
    with pytest.raises(agentclient.RefusedError, match=r"workers is 1 \(max_workers"):
        agentclient.make_vec(lab.address, 2, workers=2, token=token)
    with agentclient.make_vec(lab.address, 4, token=token):  # By default, one worker for each core.
        with pytest.raises(agentclient.RefusedError, match="eve's quota on sessions is 1"):
            agentclient.make(lab.address, token=token)
        (listed,) = connect(token).list_sessions().sessions
        with pytest.raises(agentclient.RefusedError, match="eve's quota on watchers is 0"):
            next(connect(token).watch(pb.WatchRequest(session_id=listed.id)))
        assert connect(token).describe().envs == pb.Usage(used=4, limit=4)
        for_others = connect(user("fay")).describe().envs
        assert for_others.used >= 4
        assert for_others.limit == 16384
    assert connect(token).describe().envs.used == 0


def test_a_snapshot_is_cloned_and_released_only_by_its_owner_and_admins(lab, user, connect):
    token, other, admin = user("max", max_snapshots=9), user("ned"), user("oda", admin=True)

    def clone(snapshot, token):
        with RawSession(lab.address, token) as session:
            return session.ask(pb.Request(open=pb.Open(protocol_version=1, clone_of=snapshot)))

    with RawSession(lab.address, token) as session:
        session.open()
        for allowed in (token, admin):
            take = pb.Request(take_snapshot={"for_clone": True})
            cloned, released = (session.ask(take).snapshot for _ in range(2))
            assert "no such snapshot" in clone(cloned, other).failure.message
            connect(other).release_snapshot(released.key)
            assert connect(token).describe().snapshots.used == 2
            assert clone(cloned, allowed).HasField("opened")
            connect(allowed).release_snapshot(released.key)
            assert connect(token).describe().snapshots.used == 0


def test_snapshots_count_by_the_worker_against_a_quota_that_follows_the_file(lab, file, user):
    with agentclient.make_vec(
        lab.address, 2, workers=2, token=user("pia", max_snapshots=3)
    ) as envs:
        envs.reset()
        with envs.snapshot():
            with pytest.raises(agentclient.RefusedError, match="pia's quota on snapshots is 3"):
                envs.snapshot()
            file.write_text(file.read_text().replace("max_snapshots = 3", "max_snapshots = 4"))
            envs.restore(envs.snapshot())


def test_a_clone_is_its_owners_session_and_counts_as_one(lab, user, connect):
    token = user("quin", max_sessions=2, max_snapshots=1)
    with agentclient.make(lab.address, token=token) as env:
        with env.clone() as twin:
            assert [each.user for each in connect(token).list_sessions().sessions] == ["quin"] * 2
            with pytest.raises(agentclient.RefusedError, match="quin's quota on sessions is 2"):
                twin.clone()
        env.clone().close()


def test_all_that_a_removed_user_holds_ends_and_nothing_else(lab, file, user, transport, closing):
    kept = closing(agentclient.make(lab.address, token=user("gil"), transport=transport))
    kept_snapshot = kept.snapshot()
    before = set(lab.descendants())
    lost = closing(agentclient.make(lab.address, token=user("hal"), transport=transport))
    lost.reset()
    snapshot, twin = lost.snapshot(), closing(lost.clone())
    new = {each.pid for each in set(lab.descendants()) - before}
    assert len(new) >= 3
    remove_user(file, "hal")
    eventually(lambda: all(map(is_gone, new)), 20)
    for attempt in (twin.reset, lambda: lost.restore(snapshot)):
        with pytest.raises(agentclient.RemoteError):
            attempt()
    kept.restore(kept_snapshot)
    kept.reset()
    assert "user hal: ending a stream" in lab.log


def test_a_former_admin_stops_watching(lab, file, user, connect):
    token, admin = user("ida"), user("jo", admin=True)
    with agentclient.make(lab.address, token=token) as env:
        env.reset()
        (listed,) = connect(token).list_sessions().sessions
        own, foreign = (keep_watching(connect(each), listed.id) for each in (token, admin))
        file.write_text(file.read_text().replace("admin = true", ""))
        foreign.join(20)
        assert not foreign.is_alive()
        assert own.is_alive()


def test_a_broken_file_leaves_the_last_good_one_in_force(lab, file, user, connect):
    connection = connect(user("kim", max_envs=7))
    connection.describe()
    good = file.read_text()
    for broken, complaint in [
        ("", "must hold a table"),
        ("[users.kim", "not TOML"),
        (None, "read"),
    ]:
        file.unlink() if broken is None else file.write_text(broken)
        assert connection.describe().envs.limit == 7
        assert re.search(f"{complaint}.* The last good one stays in force", lab.log)
    file.write_text(good.replace("max_envs = 7", "max_envs = 9"))
    assert connection.describe().envs.limit == 9


def test_the_log_and_the_metrics_name_the_user(lab, user):
    with agentclient.make(lab.address, token=user("lee")) as env:
        env.reset()
        env.step(0)
    eventually(lambda: re.search(r"user lee: session \d+ closed", lab.log))
    assert re.search(r"user lee: session \d+ opened", lab.log)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    page = opener.open(re.search(r"metrics at (\S+)", lab.log)[1]).read().decode()
    assert 'envserver_steps_total{env="CartPole-v1",user="lee"} 1.0' in page


def test_the_operators_own_token_variable_admits_nobody(file):
    environment = os.environ | {"ENVSERVER_TOKEN": "mine"}
    with (
        Server("--env=CartPole-v1", "--users", file, env=environment) as server,
        pytest.raises(agentclient.AccessDeniedError),
    ):
        agentclient.make(server.address, token="mine")


def test_a_launched_server_demands_its_launchers_token(monkeypatch):
    monkeypatch.setenv("ENVSERVER_TOKEN", "mine")
    with agentclient.launch("CartPole-v1") as server:
        agentclient.make(server.address).close()
        monkeypatch.delenv("ENVSERVER_TOKEN")
        for token in (None, "theirs"):
            with pytest.raises(agentclient.AccessDeniedError):
                agentclient.make(server.address, token=token)


def test_users_and_tls_are_enough_to_listen_beyond_loopback(file, keys):
    assert Access(cert=keys / "server.pem", users=Users(file)).check_host("0.0.0.0") == "0.0.0.0"
    with pytest.raises(ValueError, match="TLS"):
        Access(users=Users(file)).check_host("0.0.0.0")


def test_a_server_does_not_start_on_a_broken_file(tmp_path):
    result = run("envserver", "--env=CartPole-v1", "--users", tmp_path / "absent.toml")
    assert_one_clear_error(result, "absent.toml", "No such file")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[users.a]\ntoken = "secret"', "did you mean token_sha256"),
        ('[users.a]\ntoken_sha256 = "secret"', "64 hex digits"),
        ('[users]\na = "secret"', "must be a table"),
        (f'[user.a]\ntoken_sha256 = "{DIGEST}"', r"\[users.NAME\]"),
        (f'[users.a]\ntoken_sha256 = "{DIGEST}"\nadmin = "false"', "true or false"),
        (f'[users.a]\ntoken_sha256 = "{DIGEST}"\nmax_envs = true', "whole number"),
        (f'[users.a]\ntoken_sha256 = "{DIGEST}"\nmax_envs = -1', "whole number"),
        (f'[users.a]\ntoken_sha256 = "{DIGEST}"\nmax_envs = "4"', "without quotes"),
        (f'[users."a\\n%s"]\ntoken_sha256 = "{DIGEST}"', "a name has"),
        (f'users.a.token_sha256 = "{DIGEST}"\nusers.b.token_sha256 = "{DIGEST}"', "same token"),
        ("a = " + "[" * 5000, "not TOML"),
        ("#" * 2**20 + "\n", "limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_in_the_file_is_named_without_quoting_a_token(tmp_path, text, complaint):
    with pytest.raises(ValueError, match=complaint) as refused:
        parse_users(text.encode(), tmp_path)
    assert "secret" not in str(refused.value).replace(str(tmp_path), "")


def test_a_file_may_be_saved_by_any_editor(tmp_path):
    text = f'\ufeff[users."a.b@lab"]\r\ntoken_sha256 = "{DIGEST.upper()}"\r\nmax_envs = 1_000'
    (path := tmp_path / "users.toml").write_bytes(text.encode())
    add_user(path, User("c", hash_token("other")))
    assert Users(path).find("secret") == User("a.b@lab", DIGEST, False, {"max_envs": 1000})
    for name in ("a.b@lab", "c"):
        remove_user(path, name)
    assert Users(path).in_force() == {}


def test_edits_lose_nobody_and_leave_a_broken_file_alone(tmp_path):
    path = tmp_path / "users.toml"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: add_user(path, User(f"u{n}", hash_token(str(n)))), range(8)))
    assert len(Users(path).in_force()) == 8
    assert path.stat().st_mode & 0o777 == 0o600
    path.write_text("[users.oops")
    with pytest.raises(ValueError, match="not TOML"):
        add_user(path, User("late", DIGEST))
    assert path.read_text() == "[users.oops"
    assert list(tmp_path.iterdir()) == [path]
