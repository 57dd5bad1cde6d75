"""A data folder of each format opens whole, and survives a kill, a backup and a restore."""

import subprocess
from pathlib import Path

import pytest

import agentclient
from tests.hub.browsers import card, click, log_in, new_profile, open_projects, see
from tests.hub.hubs import Hub
from tests.hub.people import Person
from tests.servers import assert_one_clear_error, assert_succeeds, eventually, is_gone, run

pytestmark = pytest.mark.extended

HERE = Path(__file__).parent


def assert_is_whole(hub, project, project_id, dataset_id):
    """Both fixtures hold the same. Returns Ann, logged in."""
    assert not hub.admin_password
    assert "format = 2" in (hub.data / "hub.toml").read_text()
    ann = Person(hub.url, "ann").log_in().start_workspace()
    assert "Project by ann" in ann.get(f"/services/gallery/ann/project/{project_id}").text
    page = ann.get("projects/project", project=project).text
    assert "A first project" in page
    assert f"/ann/project/{project_id}/withdraw" in page
    assert "Publish the dataset" in page  # Another project's dataset of that id is published.
    assert (
        f"/ann/dataset/{dataset_id}/withdraw" in ann.get("projects/project", project="other").text
    )
    assert (
        "Twenty steps" in ann.get("projects/publish", project="other", dataset="lab/expert-v0").text
    )
    assert (hub.home("ann") / f"projects/{project}/notes.txt").owner() == f"{hub.prefix}-ann"
    agentclient.make(hub.server_address, token="token-of-ann").close()
    return ann


@pytest.mark.timeout(400)
def test_format_1_is_migrated_and_its_backup_is_restored_into_a_fresh_folder(tmp_path, browser):
    with Hub(stored=HERE / "format-1") as hub:
        assert "had format 1, and now has 2" in hub.start().output
        ann = assert_is_whole(hub, "first", "first", "lab.expert-v0")
        ann.run("!mv projects/first projects/renamed")
        assert ann.publish("renamed", "A first project").url.endswith("/ann/project/first")
        Person(hub.url, "late").sign_up()
        before = hub.processes()
        hub.stop()
        assert hub.process.returncode == 0
        assert all(is_gone(each.pid) for each in before)
        backup = tmp_path / "backup.tar.gz"
        subprocess.run(["tar", "-C", hub.data, "-czf", backup, "."], check=True)
        assert_one_clear_error(run(*hub.command("--trial")), "holds a hub with accounts")
        assert_succeeds(run(*hub.command("--remove-accounts")))
        assert not hub.accounts()
        assert {each.owner() for each in hub.data.rglob("*")} == {"root"}
        assert (hub.home("ann") / "projects/renamed/notes.txt").exists()

    with Hub(backup=backup) as restored:
        assert restored.data != hub.data
        assert "had format" not in restored.start().output
        ann = assert_is_whole(restored, "renamed", "first", "lab.expert-v0")
        assert "has not been authorized" in Person(restored.url, "late").try_to_log_in().text

        with new_profile(browser, restored.url) as profile:
            page = open_projects(profile.new_page(), ann)
            gallery = restored.gallery_process()
            # JupyterHub would start a dead gallery again, at a moment of its own choice.
            (restored.data / "private/logs/gallery.log").unlink()
            (restored.data / "private/logs/gallery.log").mkdir()
            gallery.kill()
            click(page, "Gallery")
            see(page.get_by_text("The gallery does not answer. Try again in a minute. Your work"))
            page.goto("/")
            see(card(page, "renamed").get_by_text("May be published"))


@pytest.mark.timeout(400)
def test_format_2_opens_on_one_origin_and_survives_a_kill_and_a_new_admin_password(browser):
    with Hub(stored=HERE / "format-2") as hub:
        hub.start("--one-origin-allowing-impersonation")
        assert hub.url.startswith("http://127.0.0.1:")
        ann = assert_is_whole(hub, "renamed", "5f0c1e7a9b3d4c62", "c41d8e02a7b6f395")
        ann.create("second")
        ann.publish("second", "Published before the kill").raise_for_status()
        ann.run("import agentclient; env = agentclient.make()")
        with new_profile(browser, hub.url) as profile:
            leaked = profile.new_page()
            log_in(leaked, "admin", to="/hub/authorize")
            see(leaked.get_by_role("heading", name="People"))
            before = hub.processes()
            hub.process.kill()
            eventually(lambda: all(is_gone(each.pid) for each in before), 60)

            hub.start("--one-origin-allowing-impersonation", "--new-admin-password")
            leaked.goto(f"{hub.url}/hub/authorize")  # A cookie goes to every port of its host.
            see(leaked.get_by_role("button", name="Sign In"))
        assert "<td>ann</td>" in hub.admin().get("/hub/authorize").text
        ann.url = hub.url
        assert "Published before the kill" in ann.start_workspace().get("projects").text
        assert "Published before the kill" in ann.get("/services/gallery/").text
