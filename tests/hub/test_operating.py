"""Starting a hub, and the admin's decisions."""

import os
import pwd
import shutil

import pytest

import agentclient
from envhub.control.accounts import software_folders
from envhub.run_as import tied_command
from tests.hub.hubs import Hub
from tests.hub.people import PASSWORD, Person
from tests.servers import assert_one_clear_error, eventually, is_gone, run

pytestmark = pytest.mark.extended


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
    ("old", "new", "complaint"),
    [
        ("format = 2", "format = 3", "has format 3, and this release reads up to 2"),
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
