"""Starting, stopping and killing a hub, its stored data, and the admin's decisions."""

import os
import pwd
import shutil
from pathlib import Path

import pytest

import agentclient
from envhub.control.accounts import software_folders
from envhub.run_as import tied_command
from tests.hub.hubs import Hub
from tests.hub.people import PASSWORD, Person
from tests.servers import assert_one_clear_error, assert_succeeds, eventually, is_gone, run

pytestmark = pytest.mark.extended

FORMAT_1 = Path(__file__).with_name("format-1")


def test_a_backup_of_format_1_is_restored_and_then_survives_a_kill():
    with Hub(stored=FORMAT_1) as hub:
        hub.start()
        assert not hub.admin_password
        ann = Person(hub.url, "ann").log_in().start_workspace()
        assert "A first project" in ann.get("projects").text
        assert "Project by ann" in ann.get("/services/gallery/ann/project/first").text
        assert (hub.home("ann") / "projects/first/notes.txt").owner() == f"{hub.prefix}-ann"
        agentclient.make(hub.server_address, token="token-of-ann").close()

        ann.create("second", description="Made before the kill")
        ann.publish("second", "Published before the kill").raise_for_status()
        Person(hub.url, "late").sign_up()
        ann.run("import agentclient; env = agentclient.make()")
        before = hub.processes()
        hub.process.kill()
        eventually(lambda: all(is_gone(each.pid) for each in before), 60)

        hub.start("--new-admin-password")
        assert "<td>late</td>" in hub.admin().get("/hub/authorize").text
        ann = Person(hub.url, "ann").log_in().start_workspace()
        assert "second" in ann.get("projects").text
        assert "Published before the kill" in ann.get("/services/gallery/").text

        before = hub.processes()
        hub.stop()
        assert hub.process.returncode == 0
        assert all(is_gone(each.pid) for each in before)
        assert_one_clear_error(run(*hub.command("--trial")), "holds a hub with accounts")
        assert_succeeds(run(*hub.command("--remove-accounts")))
        assert not hub.accounts()
        assert {each.owner() for each in hub.data.rglob("*")} == {"root"}
        assert (hub.home("ann") / "projects/second/train.ipynb").exists()


def test_without_root_it_offers_a_trial_that_says_what_it_is_and_can_use_tls(keys):
    nobody = pwd.getpwnam("nobody")
    with Hub("CartPole-v1") as hub:
        home = shutil.copytree(keys, hub.data.with_name("home"))
        for path in (hub.data, *hub.data.iterdir(), home, *home.iterdir()):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)

        def as_nobody(command):
            reveal = [f"--reveal={each}" for each in software_folders()]
            return tied_command(command, home, None, "--account=nobody", *reveal)

        refusal = run(*as_nobody(hub.command()))
        assert_one_clear_error(
            refusal, "only root may make accounts", "isolates nothing", "--trial"
        )

        hub.start("--trial", "--tls-cert=server.pem", "--tls-key=server.key", wrap=as_nobody)
        assert hub.url.startswith("https://127.0.0.1:")
        alone = Person(hub.url, "admin", hub.admin_password, ca=keys / "ca.pem")
        assert alone.get("/hub/signup").status_code == 404
        pages = [alone.get("/"), alone.log_in().start_workspace().get("projects")]
        assert all("isolates nothing" in text for text in (hub.output, *(p.text for p in pages)))
        alone.create("first")
        assert "Project by admin" in alone.publish("first").text
        assert not hub.accounts()


def test_suspending_ends_all_of_a_persons_access_and_removing_frees_the_name(hub, admin, closing):
    eve = hub.member("eve", admin).start_workspace()
    eve.create("left")
    published = eve.publish("left").url
    lasting = (
        "import subprocess; print(subprocess.Popen(['sleep', '999'], start_new_session=True).pid)"
    )
    pid, token = int(eve.run(lasting)), hub.token("eve")
    env = closing(agentclient.make(hub.server_address, token=token))
    env.reset()

    admin.decide("eve", "suspend").raise_for_status()
    assert is_gone(pid)
    assert "/hub/login" in eve.get("/hub/home").url
    assert "has not been authorized" in eve.try_to_log_in().text
    eventually(lambda: "/hub/login" in eve.get(published).url, 30)
    eventually(lambda: "user eve: ending a stream" in hub.log("server"), 30)
    with pytest.raises(agentclient.AccessDeniedError):
        agentclient.make(hub.server_address, token=token)
    assert admin.get(published).ok

    admin.decide("eve", "remove").raise_for_status()
    assert f"{hub.prefix}-eve" not in hub.accounts()
    assert admin.get(published).status_code == 404
    assert list(hub.data.glob("private/removed/eve-*/home/projects/left/train.ipynb"))
    hub.member("eve", admin)
    assert not list(hub.home("eve").iterdir())
    assert hub.token("eve") != token


@pytest.mark.parametrize(
    ("name", "password", "complaint"),
    [
        ("Admin", PASSWORD, "That name is taken"),
        ("../root", PASSWORD, "A name has up to 24"),
        ("-rf", PASSWORD, "A name has up to 24"),
        ("short", "abc", "needs 10 characters"),
        ("long", "é" * 40, "at most 72 bytes"),
    ],
)
def test_a_bad_sign_up_is_told_why(hub, name, password, complaint):
    assert complaint in Person(hub.url, name, password).sign_up().text


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--host=0.0.0.0"], "needs TLS"),
        (["--host=0.0.0.0", "--trial"], "only on loopback"),
        (["--tls-cert=absent.pem"], "needs both"),
        (["--tls-cert=absent.pem", "--tls-key=absent.key"], "No such file"),
    ],
)
def test_an_unsafe_address_is_refused_before_anything_is_made(tmp_path, flags, complaint):
    assert_one_clear_error(run("envhub", "--data", tmp_path / "new", *flags), complaint)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("format = 1", "format = 2", "has format 2, and this release reads up to 1"),
        ("max_envs", "max_env", "quotas.max_env"),
        ("[server]", "[server", "is not TOML"),
    ],
)
def test_a_mistake_in_the_settings_is_named(old, new, complaint):
    with Hub() as hub:
        settings = hub.data / "hub.toml"
        settings.write_text(settings.read_text().replace(old, new))
        assert_one_clear_error(run(*hub.command()), complaint)
        assert not hub.accounts()


def test_a_shared_server_that_cannot_start_stops_the_hub():
    with Hub("Absent-v0") as hub:
        assert_one_clear_error(run(*hub.command()), "shared server did not start", "Absent")


def test_it_takes_no_folder_and_no_account_that_is_not_its_own(hub):
    assert_one_clear_error(run(*hub.command()), "another hub is running")
    with Hub() as other:
        settings = other.data / "hub.toml"
        settings.write_text(settings.read_text().replace(other.prefix, hub.prefix))
        for flags in ([], ["--remove-accounts"]):
            assert_one_clear_error(run(*other.command(*flags)), "is not this hub's")
        settings.unlink()
        assert_one_clear_error(run(*other.command()), "holds files, but no hub.toml")
