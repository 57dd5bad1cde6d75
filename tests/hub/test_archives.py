"""Archives come from anybody, and folders change while they are packed."""

import io
import os
import stat
import zipfile

import pytest

from envhub.errors import RefusedError
from envhub.gallery.store import Store
from envhub.publishing import limits
from envhub.publishing.archive import Archive, pack
from envhub.publishing.manifest import MANIFEST, Manifest
from envhub.publishing.selection import select
from envhub.workspace.datasets import Datasets
from tests.hub.archives import METADATA, dataset, zipped

pytestmark = pytest.mark.extended

LINK = zipfile.ZipInfo("link")
LINK.external_attr = (stat.S_IFLNK | 0o777) << 16


def publication(**files):
    return io.BytesIO(zipped({MANIFEST: Manifest().encode(), **files}, zipfile.ZIP_STORED))


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"../up": b""}, "not a path"),
        ({"/root": b""}, "not a path"),
        ({"a\\..\\..\\up": b""}, "not a path"),
        ({LINK: b"elsewhere"}, "is a link"),
        ({"a": b"", "./a": b""}, "twice"),
        ({"a": b"", "a/b": b""}, "both a file and a folder"),
        ({str(n): b"" for n in range(2001)}, "limit of 2,000 files"),
        ({"a": b""}, "holds no Minari dataset"),
        (dataset() | {"data/main_data.hdf5": b""}, "has no data"),
        (dataset("a/") | dataset("b/"), "two datasets of the id"),
        ({"data/metadata.json": METADATA.replace(b"lab", b"..")}, "is not Minari's"),
        ({"data/metadata.json": b"[" * 100_000}, "is not Minari's"),
    ],
)
def test_a_bad_archive_is_refused_and_leaves_nothing(tmp_path, files, complaint):
    with pytest.raises(RefusedError, match=complaint):
        Datasets(tmp_path / "datasets").add(Archive(io.BytesIO(zipped(files))))
    assert not list(tmp_path.iterdir())


def test_an_upload_adds_all_of_its_datasets_or_none(tmp_path):
    datasets = Datasets(tmp_path)
    datasets.add(Archive(io.BytesIO(zipped(dataset()))))
    both = zipped(dataset("a/", "lab/new-v0") | dataset("b/"))
    with pytest.raises(RefusedError, match="never overwritten"):
        datasets.add(Archive(io.BytesIO(both)))
    assert [each.id for each in datasets.listing()] == ["lab/expert-v0"]


def test_the_size_that_counts_is_the_unpacked_one():
    data = bytearray(zipped({"a": b""}))
    size_field = data.index(b"PK\1\2") + 24
    data[size_field : size_field + 4] = (limits.MOST_BYTES + 1).to_bytes(4, "little")
    with pytest.raises(RefusedError, match="limit of 500 MB"):
        Archive(io.BytesIO(data))


def test_no_damaged_byte_gives_anything_but_a_refusal_or_the_right_files(tmp_path):
    good = zipped(dataset())
    for index in range(len(good)):
        for flip in (0x01, 0xFF):
            data = good[:index] + bytes([good[index] ^ flip]) + good[index + 1 :]
            (file := tmp_path / "upload").write_bytes(data)
            datasets = Datasets(tmp_path / f"{index}-{flip}")
            try:
                with file.open("rb") as opened:
                    datasets.add(Archive(opened))
            except RefusedError:
                assert not datasets.listing()
            else:
                assert datasets.listing() == [("lab/expert-v0", 3, 1200)]


@pytest.mark.parametrize("swapped", ["inner", "inner/a.txt"])
def test_a_link_that_appears_after_the_preview_is_not_followed(tmp_path, swapped):
    for folder in ("project", "outside"):
        (tmp_path / folder / "inner").mkdir(parents=True)
        (tmp_path / folder / "inner/a.txt").write_text(folder)
    chosen = select(project := tmp_path / "project").files
    (project / swapped).rename(tmp_path / "away")
    (project / swapped).symlink_to(tmp_path / "outside" / swapped)
    with pytest.raises(RefusedError, match="has just changed"):
        pack(project, chosen, Manifest(), io.BytesIO(), [])


def test_odd_files_are_left_out_and_a_program_stays_one(tmp_path):
    (project := tmp_path / "project").mkdir()
    os.mkfifo(project / "pipe")
    (project / os.fsdecode(b"caf\xe9")).touch()
    (project / "run.sh").touch(0o700)
    selection = select(project)
    assert selection.left_out.keys() == {"pipe", "caf\ufffd"}
    pack(project, selection.files, Manifest(), file := io.BytesIO(), [])
    Archive(file).unpack(tmp_path / "copy")
    assert os.access(tmp_path / "copy/run.sh", os.X_OK)


def test_a_refused_update_keeps_the_publication_and_a_damaged_one_harms_no_other(tmp_path):
    store = Store(tmp_path)
    for name in ("kept", "damaged"):
        store.publish("ann", "project", name, publication(a=b"first"))
    broken = io.BytesIO(publication(a=b"second").getvalue().replace(b"second", b"sekond"))
    with pytest.raises(RefusedError, match="a is damaged"):
        store.publish("ann", "project", "kept", broken)
    (tmp_path / "ann/project/damaged.zip").write_bytes(b"PK")
    assert [(each.name, each.selection.files) for each in store.listing()] == [("kept", {"a": 5})]


def test_a_person_has_room_for_so_many_publications(tmp_path):
    store = Store(tmp_path)
    for number in (*range(50), 0):
        store.publish("ann", "project", str(number), publication())
    with pytest.raises(RefusedError, match="limit of 50 publications"):
        store.publish("ann", "project", "more", publication())
    store.publish("bob", "project", "large", publication())
    os.truncate(tmp_path / "bob/project/large.zip", limits.MOST_PUBLISHED_BYTES)
    with pytest.raises(RefusedError, match="limit of 2 GB"):
        store.publish("bob", "project", "more", publication())
