"""In Chromium: a project's labels are true, and nothing goes or stays unannounced."""

import json
import os
import shutil
import time

import pytest
from playwright.sync_api import expect

from tests.hub.archives import METADATA, as_zip_r_writes, dataset, zipped
from tests.hub.browsers import (
    card,
    click,
    open_project,
    open_projects,
    open_terminal,
    publish,
    row,
    see,
    type_command,
    wait_until,
)

pytestmark = pytest.mark.extended

DAY = 86_400
COLLECT = """
import gymnasium, minari, warnings
warnings.simplefilter("ignore")
collector = minari.DataCollector(gymnasium.make("CartPole-v1"))
collector.reset(seed=0)
collector.step(0)
collector.create_dataset("lab/collected-v0")
"""


@pytest.fixture
def page(ann, new_page):
    return open_projects(new_page(), ann)


@pytest.fixture
def folder(hub):
    return hub.home("ann") / "projects"


def write_run(hub, path, days_ago=0):
    for name in ("config.toml", "episodes.csv", "curve.png"):
        os.utime(hub.write("ann", f"{path}/{name}"), (time.time() - days_ago * DAY,) * 2)


def write_dataset(hub, project):
    for path, data in dataset(f"{project}/datasets/lab/expert-v0/").items():
        hub.write("ann", path, data.decode())


def reopen(page, name):
    page.goto("/")
    open_project(page, name)


def upload(page, data):
    with page.expect_file_chooser() as chooser:
        page.get_by_label("Upload Minari datasets").click()
    chooser.value.set_files({"name": "a.zip", "mimeType": "application/zip", "buffer": data})


def test_a_run_a_dataset_and_a_project_are_deleted_after_a_confirmation(hub, page, folder):
    write_run(hub, "doomed/runs/bad")
    write_run(hub, "doomed/runs/good")
    write_dataset(hub, "doomed")
    open_project(page, "doomed")
    click(row(page, "runs/bad"), "Delete")
    click(page, "Cancel")
    for part, path in [
        (row(page, "runs/bad"), "runs/bad"),
        (card(page, "lab/expert-v0"), "datasets/lab/expert-v0"),
    ]:
        click(part, "Delete")
        see(page.get_by_text("gone for good"))
        assert (folder / "doomed" / path).exists()
        click(page, "Delete it")
        see(row(page, "runs/good"))
        assert not (folder / "doomed" / path).exists()

    click(page, "Delete the project")
    see(page.get_by_text("gone for good"))
    (folder / "doomed").rename(folder / "spared")
    hub.write("ann", "doomed/new.txt")
    click(page, "Delete it")
    see(page.get_by_text("Another project has the name doomed now"))
    open_project(page, "doomed")
    click(page, "Delete the project")
    click(page, "Delete it")
    see(card(page, "spared"))
    assert not (folder / "doomed").exists()


def test_a_publication_follows_its_folder_and_not_its_name_or_a_copy(hub, ann, page, folder):
    hub.write("ann", "old/a.txt")
    open_project(page, "old")
    first = publish(page)
    ann.run("!cd projects && mv old renamed && cp -a renamed duplicate")
    page.goto("/")
    page.get_by_label("Name").fill("old")
    page.get_by_role("button", name="Create").dblclick()
    see(page.get_by_role("heading", name="old", level=1))
    expect(page.get_by_role("link", name="Withdraw")).to_have_count(0)
    click(page, "Projects")
    see(card(page, "renamed").get_by_role("link", name="as old"))
    for name in ("old", "duplicate"):
        see(card(page, name).get_by_text("Private"))

    open_project(page, "old")
    assert publish(page) != first
    reopen(page, "renamed")
    assert publish(page, "Update the publication") == first
    see(page.get_by_role("heading", name="renamed"))
    see(row(page, "a.txt"))


def test_two_datasets_of_one_id_are_apart_and_an_update_keeps_the_description(hub, page):
    for project in ("left", "right"):
        write_dataset(hub, project)
    shown = card(page, "lab/expert-v0")
    open_project(page, "left")
    first = publish(shown, "Publish the dataset", "From the left")
    reopen(page, "right")
    see(shown.get_by_text("Not published by itself"))
    assert publish(shown, "Publish the dataset") != first
    reopen(page, "left")
    assert publish(shown, "Update") == first
    see(page.get_by_text("From the left"))


def test_an_upload_keeps_or_lists_every_file_and_refuses_a_dataset_with_no_data(hub, page, folder):
    hub.write("ann", "uploads/a.txt")
    open_project(page, "uploads")
    upload(page, zipped({"data/metadata.json": METADATA}))
    see(page.get_by_text("The dataset lab/expert-v0 has no data"))

    files = dataset("lab/expert-v0/") | dataset("lab/random-v0/", "lab/random-v0")
    upload(page, as_zip_r_writes(files | {"lab/README.md": b"", "lab/expert-v0/läs.txt": b"x"}))
    see(page.get_by_text("Added lab/expert-v0, lab/random-v0"))
    see(page.get_by_text("lab/README.md (not in a dataset's folder)"))
    see(card(page, "lab/random-v0"))
    assert (folder / "uploads/datasets/lab/expert-v0/läs.txt").read_text() == "x"


def test_a_card_shows_the_newest_run_and_a_copy_keeps_its_times(hub, page, folder):
    write_run(hub, "two/runs/Pendulum", days_ago=9)
    hub.write("ann", "two/runs/Pendulum/policy.mp4")
    open_project(page, "two")
    publish(page)
    write_run(hub, "two/runs/Acrobot", days_ago=2)
    reopen(page, "two")
    publish(page, "Update the publication")
    page.goto(page.url.partition("/ann/")[0])  # The gallery's address, without its last slash.
    expect(card(page, "two").locator("figcaption")).to_have_text(["runs/Acrobot/curve.png"])

    click(card(page, "two"), "Copy to my workspace")
    page.get_by_role("button", name="Copy").dblclick()
    see(page.get_by_text("copied from ann/two"))
    old, new = (folder / name / "runs/Pendulum/config.toml" for name in ("two", "two-2"))
    assert new.stat().st_mtime == pytest.approx(old.stat().st_mtime, abs=2)


def test_a_project_that_is_too_large_to_publish_shows_its_curves(hub, page, folder):
    write_run(hub, "large/runs/one")
    for number in range(2000):
        (folder / f"large/{number}").touch()
        (folder / f"large/{number}").chmod(0o644)
    open_project(page, "large")
    see(page.get_by_text("too large to publish"))
    see(page.locator("figcaption", has_text="runs/one/curve.png"))
    shutil.rmtree(folder / "large")


def test_datasets_land_in_a_renamed_project_which_jupyterlab_can_delete(hub, ann, page, folder):
    hub.write("ann", "before/a.txt")
    kernel = ann.start_kernel("projects/before")
    open_terminal(page, ann)
    type_command(page, "cd before && echo $MINARI_DATASETS_PATH > first")
    wait_until(page, (folder / "before/first").exists)

    listed = page.locator(".jp-DirListing-item")
    listed.filter(has=page.get_by_text("before", exact=True)).click(button="right")
    page.get_by_role("menu").get_by_text("Rename", exact=True).click()
    page.locator(".jp-DirListing-editor").fill("after")
    page.keyboard.press("Enter")
    wait_until(page, (folder / "after").exists)
    kernel.run(COLLECT)
    kernel.restart()
    assert kernel.run("import os; print(os.getcwd())") == f"{folder}/after"
    kernel.close()
    type_command(page, "echo $MINARI_DATASETS_PATH > second; touch done")
    wait_until(page, (folder / "after/done").exists)
    assert (folder / "after/first").read_text() == f"{folder}/before/datasets\n"
    assert (folder / "after/second").read_text() == f"{folder}/after/datasets\n"
    metadata = folder / "after/datasets/lab/collected-v0/data/metadata.json"
    assert json.loads(metadata.read_text())["total_steps"] == 1
    assert not (folder / "before").exists()

    listed.filter(has=page.get_by_text("after", exact=True)).click(button="right")
    page.get_by_role("menu").get_by_text("Delete", exact=True).click()
    click(page.get_by_role("dialog"), "Delete")
    wait_until(page, lambda: not (folder / "after").exists())


def test_a_live_view_that_has_ended_says_so_in_its_frame(ann, page):
    page.goto(ann.locate("lab?reset"))
    page.evaluate(
        "src => document.body.prepend(Object.assign(document.createElement('iframe'), { src }))",
        f"{ann.workspace}viewers/0123456789abcdef/#watch/1",
    )
    expect(page.locator("iframe").first.content_frame.locator("main")).to_contain_text(
        "This live view has ended", timeout=70_000
    )


def test_projects_open_and_say_so_while_the_gallery_hangs(hub, page):
    for name in ("shared", "unshared"):
        hub.write("ann", f"{name}/a.txt")
    open_project(page, "shared")
    publish(page)
    gallery = hub.gallery_process()
    gallery.suspend()
    try:
        click(page, "Projects")
        see(page.get_by_text("The gallery does not answer"))
    finally:
        gallery.resume()
    see(card(page, "shared").get_by_text("May be published"))
    see(card(page, "unshared").get_by_text("Private"))
