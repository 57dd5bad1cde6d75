"""A publication is one zip file, so that it can be replaced or withdrawn in one step."""

from __future__ import annotations

import contextlib
import os
import shutil
import stat
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from envhub.errors import RefusedError
from envhub.publishing.limits import LONGEST_PATH, check_amount, is_file_name
from envhub.publishing.manifest import MANIFEST, MOST_MANIFEST_BYTES, Manifest
from envhub.publishing.selection import Selection
from envserver.text.escaping import one_line

_CHUNK = 2**20
_EARLIEST, _LATEST = 320_000_000, 4_300_000_000  # A zip file's times lie in 1980 to 2107.
_NAME_IS_UTF8 = 0x800
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)


def pack(
    folder: Path, paths: Iterable[str], manifest: Manifest, to: IO[bytes], secrets: Sequence[str]
) -> None:
    """Refuses a file that holds one of the `secrets`, as a notebook's output easily does."""
    size, sought = 0, [secret.encode() for secret in secrets]
    overlap = max(map(len, sought), default=1)
    with zipfile.ZipFile(to, "w") as archive:  # Not compressed, so that a video can be sought in.
        archive.writestr(MANIFEST, manifest.encode())
        for count, path in enumerate(paths, 1):
            with _open_inside(folder, path) as source:
                status = os.fstat(source.fileno())
                changed = min(max(status.st_mtime, _EARLIEST), _LATEST)
                entry = zipfile.ZipInfo(path, time.localtime(changed)[:6])
                is_program = status.st_mode & stat.S_IXUSR
                entry.external_attr = (stat.S_IFREG | (0o755 if is_program else 0o644)) << 16
                with archive.open(entry, "w") as target:
                    seen = b""
                    while chunk := source.read(_CHUNK):
                        check_amount(count, size := size + len(chunk))
                        seen = seen[-overlap:] + chunk
                        if any(secret in seen for secret in sought):
                            raise RefusedError(f"{path} holds your token. Remove it from there.")
                        target.write(chunk)


@contextlib.contextmanager
def _open_inside(folder: Path, path: str) -> Iterator[IO[bytes]]:
    """Follows no link, even one that has taken a file's or a folder's place since it was chosen."""
    with contextlib.ExitStack() as cleanup:
        descriptor = None
        try:
            for part in (str(folder), *path.split("/")):
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                descriptor = os.open(part, flags, dir_fd=descriptor)
                cleanup.callback(os.close, descriptor)
        except OSError:
            descriptor = None
        if descriptor is None or not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise RefusedError(f"{path} has just changed. Look at the list again.", 409)
        yield cleanup.enter_context(os.fdopen(descriptor, "rb", closefd=False))


class Archive:
    """A zip file from anybody. Hidden files in it are ignored, as a Mac adds them to each."""

    def __init__(self, file: IO[bytes]) -> None:
        with _reading():
            self._zip = zipfile.ZipFile(file)
        self._entries: dict[str, zipfile.ZipInfo] = {}
        self.selection = Selection()
        size = 0
        for entry in self._zip.infolist():
            path = _name(entry).replace("\\", "/").removeprefix("./")  # As Windows and tar write.
            if path.endswith("/") or not path or path == MANIFEST:
                continue
            if _is_hidden(path):
                self.selection.left_out[path] = "hidden"
                continue
            if path in self._entries:
                raise _bad_entry(path, "is in it twice")
            _check_entry(path, entry)
            self._entries[path], self.selection.files[path] = entry, entry.file_size
            self.selection.changed[path] = time.mktime((*entry.date_time, 0, 0, -1))
            check_amount(len(self._entries), size := size + entry.file_size)
        folders = {str(parent) for path in self._entries for parent in PurePosixPath(path).parents}
        for path in folders & self._entries.keys():
            raise _bad_entry(path, "is both a file and a folder")

    def manifest(self) -> Manifest:
        if MANIFEST not in self._zip.namelist():
            raise RefusedError(f"The archive has no {MANIFEST}.")
        with _reading(), self._zip.open(MANIFEST) as file:
            return Manifest.decode(file.read(MOST_MANIFEST_BYTES))

    def check_as_publication(self) -> None:
        """It is what `pack` writes, and none of it is damaged."""
        self.manifest()
        if self.selection.left_out or any(each.compress_type for each in self._zip.infolist()):
            raise RefusedError("A publication has no hidden files, and is not compressed.")
        with _reading():
            if damaged := self._zip.testzip():
                raise _bad_entry(damaged, "is damaged")

    def open(self, path: str) -> IO[bytes]:
        return self._zip.open(self._entries[path])

    def read(self, path: str, most: int) -> bytes:
        with _reading(), self.open(path) as file:
            return file.read(most)

    def unpack(self, to: Path, prefix: str = "", manifest: Manifest | None = None) -> None:
        """The files under `prefix`, as a new folder, which appears whole or not at all."""
        with new_folder(to) as draft:
            for path, entry in self._entries.items():
                if path.startswith(prefix):
                    file = draft / path.removeprefix(prefix)
                    file.parent.mkdir(parents=True, exist_ok=True)
                    with _reading(), self.open(path) as source, file.open("xb") as target:
                        shutil.copyfileobj(source, target, _CHUNK)
                    os.utime(file, (time.time(), self.selection.changed[path]))
                    if entry.external_attr >> 16 & stat.S_IXUSR:
                        file.chmod(0o700)
            if manifest:
                (draft / MANIFEST).write_bytes(manifest.encode())


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A hidden folder to fill, which then gets that name. Nothing is ever overwritten."""
    taken = RefusedError(f"You have a {path.name} already, and it is never overwritten.", 409)
    if os.path.lexists(path):
        raise taken
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        yield draft
        if os.path.lexists(path):
            raise taken
        draft.rename(path)


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise RefusedError("That is not a zip file, or it is damaged.") from None


def _name(entry: zipfile.ZipInfo) -> str:
    """`zip -r` and a Mac write UTF-8 without saying so, and Python reads it as code page 437."""
    if not entry.flag_bits & _NAME_IS_UTF8:
        with contextlib.suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _is_hidden(path: str) -> bool:
    parts = path.split("/")
    return ".." not in parts and any(part.startswith(".") or part == "__MACOSX" for part in parts)


def _check_entry(path: str, entry: zipfile.ZipInfo) -> None:
    if not all(map(is_file_name, path.split("/"))) or len(path.encode()) > LONGEST_PATH:
        raise _bad_entry(path, "is not a path that can be unpacked")
    if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG):
        raise _bad_entry(path, "is a link, or not a plain file")
    if not 0 <= entry.header_offset < 2**40:  # Or reading it would fail as a disk does.
        raise _bad_entry(path, "is damaged")
    # Python unpacks other methods without a bound on memory.
    if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _bad_entry(path, "is encrypted, or compressed by another method than deflate")


def _bad_entry(path: str, why: str) -> RefusedError:
    return RefusedError(f"In the archive, {one_line(path, 200)} {why}.")
