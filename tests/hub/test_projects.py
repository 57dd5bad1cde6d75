"""Projects, publications and datasets on the real hub."""

import io
import json
import os
import socket
import zipfile
from urllib.parse import urlsplit

import pytest

from envhub.control.settings import DEFAULTS, read_settings
from envhub.publishing import limits
from tests.hub.archives import METADATA, zipped

pytestmark = pytest.mark.extended

GALLERY = "/services/gallery/"


def contents(response):
    response.raise_for_status()
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name != ".envhub.json"}


def copy(person, url, target):
    owner, kind, key = url.split("/")[-3:]
    question = person.get("projects/copy", owner=owner, kind=kind, id=key, name=target)
    return person.submit(question, target=target)


def upload(person, project, data):
    return person.request("PUT", "projects/dataset/upload", params={"project": project}, data=data)


def code_cells(notebook):
    cells = json.loads(notebook.read_text())["cells"]
    return ["".join(each["source"]) for each in cells if each["cell_type"] == "code"]


def test_a_templates_notebook_leaves_a_policy_a_video_and_a_dataset(hub, ann, closing):
    """Shortened. Another runs whole in the browser, and all do in the benchmark hub_templates."""
    page = ann.create("balance", "classic-control").url
    folder = hub.home("ann") / "projects/balance"
    kernel = closing(ann.start_kernel("projects/balance"))
    for cell in code_cells(folder / "train.ipynb"):
        short = cell.replace("--episodes 5", "--episodes 1") + "\nSTEPS, WATCH_SECONDS = 1, 0"
        print(kernel.run(short))  # A `!command` that fails raises nothing.
    assert kernel.run("import minari; print(minari.load_dataset(dataset).total_episodes)") == "1"
    (run,) = (folder / "runs").iterdir()
    shown = ann.get(page).text
    for part in (f"{run.name}/curve.png", f"{run.name}/policy.mp4", "1 episode,"):
        assert part in shown


def test_the_mujoco_template_runs_the_same_code_on_an_environment_that_the_hub_offers(hub, ann):
    def code(template):
        ann.create(template, template).raise_for_status()
        return "\n".join(code_cells(hub.home("ann") / f"projects/{template}/train.ipynb"))

    renamed = code("classic-control").replace("CartPole-v1", "InvertedPendulum-v5")
    assert code("mujoco") == renamed.replace("classic/", "mujoco/")
    assert "--env=InvertedPendulum-v5" in read_settings(DEFAULTS).server.flags


def test_publishing_shows_and_takes_neither_hidden_files_nor_links(hub, ann, bob):
    notes = hub.write("ann", "tidy/notes/a.txt", "first")
    outside = hub.write("ann", "other/private.txt")
    for hidden in ("tidy/.env", "tidy/.git/config", "tidy/notes/.key"):
        hub.write("ann", hidden)
    notes.with_name("file-link").symlink_to(outside)
    notes.with_name("folder-link").symlink_to(outside.parent)
    included, left_out = ann.get("projects/publish", project="tidy").text.split("<h2>Left out")
    assert "notes/a.txt" in included
    for path in (".env", ".git", "notes/.key", "notes/file-link", "notes/folder-link"):
        assert f"<td>{path}</td>" in left_out
    assert contents(bob.get(f"{ann.publish('tidy').url}/download")) == {"notes/a.txt": b"first"}


def test_a_publication_is_a_copy_that_its_owner_updates_and_withdraws(hub, ann, bob):
    file = hub.write("ann", "draft/a.txt", "first")
    url = ann.publish("draft").url
    file.write_text("second")
    assert contents(bob.get(f"{url}/download")) == {"a.txt": b"first"}
    ann.publish("draft")
    assert copy(bob, url, "mine").ok
    assert "never overwritten" in copy(bob, url, "mine").text
    assert "/bob/project/" in bob.publish("mine").url

    assert bob.request("POST", f"{url}/withdraw").status_code == 403
    ann.submit(f"{url}/withdraw").raise_for_status()
    assert bob.get(f"{url}/download").status_code == 404
    assert url not in bob.get(GALLERY).text
    assert (hub.home("bob") / "projects/mine/a.txt").read_text() == file.read_text() == "second"


def test_an_admin_can_withdraw_anybodys(hub, ann, admin):
    hub.write("ann", "rude/a.txt")
    url = ann.publish("rude").url
    admin.submit(f"{url}/withdraw").raise_for_status()
    assert ann.get(url).status_code == 404


def test_nothing_is_published_that_the_preview_did_not_show(hub, ann):
    hub.write("ann", "moving/a.txt")
    preview = ann.get("projects/publish", project="moving")
    hub.write("ann", "moving/late.txt")
    assert "Files have come or gone" in ann.submit(preview).text
    assert "Nothing matches" in ann.get(GALLERY, search="moving").text


def test_a_file_that_holds_its_owners_token_is_not_published(hub, ann):
    hub.write("ann", "leaky/output.ipynb", f"ENVSERVER_TOKEN={hub.token('ann')}")
    assert "output.ipynb holds your token" in ann.publish("leaky").text


@pytest.mark.parametrize("name", ['<img src=x onerror="x">', "50% of #1? é&{{7}} 迷路", "own"])
def test_names_and_descriptions_stay_text(ann, bob, name):
    description = "</textarea><script>x</script>"
    pages = [ann.create(name, description=description), ann.publish(name, description)]
    pages += [ann.get("projects"), ann.get("projects/publish", project=name), bob.get(GALLERY)]
    pages.append(copy(bob, pages[1].url, name))
    for page in pages:
        assert page.ok
        assert "&lt;script&gt;x" in page.text
        assert "<script>x" not in page.text
        assert "<img src=x" not in page.text


@pytest.mark.parametrize("name", ["", "..", "../up", ".hidden", "a\u202eb", "a\\b", "x" * 101])
def test_a_name_that_is_no_plain_folder_name_is_refused(ann, name):
    refusal = ann.create(name)
    assert refusal.status_code == 400
    assert "A name has 1 to 100 bytes" in refusal.text


def test_the_gallery_serves_media_in_parts_and_never_a_page(hub, ann, bob):
    hub.write("ann", "media/clip.mp4", "0123456789")
    hub.write("ann", "media/page.html")
    url = ann.publish("media").url
    part = bob.request("GET", f"{url}/media/clip.mp4", headers={"Range": "bytes=3-5"})
    assert (part.status_code, part.text, part.headers["Content-Type"]) == (206, "345", "video/mp4")
    assert "sandbox" in part.headers["Content-Security-Policy"]
    assert bob.get(f"{url}/media/page.html").status_code == 404


def test_a_dataset_is_uploaded_downloaded_published_and_copied(hub, ann, bob):
    for person in (ann, bob):
        hub.write(person.name, "data/a.txt")
        person.get("projects")
    files = {"data/metadata.json": METADATA, "data/main_data.hdf5": b"steps"}
    as_a_mac_zips = {f"any/{path}": data for path, data in files.items()} | {"__MACOSX/x": b""}
    assert upload(ann, "data", zipped(as_a_mac_zips)).ok
    assert upload(ann, "data", zipped(files)).status_code == 409
    assert "not a zip file" in upload(ann, "data", b"text").text

    unpacked = {f"lab/expert-v0/{path}": data for path, data in files.items()}
    which = {"project": "data", "dataset": "lab/expert-v0"}
    assert contents(ann.get("projects/dataset/download", **which)) == unpacked
    published = ann.publish(**which)
    assert "3 episodes, 1,200 steps" in published.text
    assert "lab/expert-v0" in copy(bob, published.url, "data").text
    assert contents(bob.get("projects/dataset/download", **which)) == unpacked


def test_sizes_past_the_limits_are_refused_before_any_data_moves(hub, ann):
    os.truncate(hub.write("ann", "huge/a.bin"), limits.MOST_BYTES + 1)
    assert "past the limit of 500 MB" in ann.get("projects/publish", project="huge").text
    assert "at most 2,000 characters" in ann.create("wordy", description="x" * 2001).text
    token = ann.request("POST", "/hub/api/users/ann/tokens").json()["token"]
    for path in (
        "/user/ann/projects/dataset/upload?project=huge",
        f"{GALLERY}own/project/x/archive",
    ):
        host = urlsplit(ann.locate(path)).netloc
        with socket.create_connection(("127.0.0.1", urlsplit(hub.url).port), 60) as connection:
            head = f"Host: {host}\r\nAuthorization: token {token}\r\nContent-Length: {10**9}"
            connection.sendall(f"PUT {path} HTTP/1.1\r\n{head}\r\n\r\nPK".encode())
            assert connection.recv(12) == b"HTTP/1.1 413"
