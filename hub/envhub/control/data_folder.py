"""The folder that holds all that a hub stores. docs/hub.md describes it."""

from __future__ import annotations

import fcntl
import os
from pathlib import Path

from envhub.control.settings import DEFAULTS, read_settings
from envhub.errors import RefusedError

_DRAFT = ".draft"


class DataFolder:
    """Claims the folder until this process ends."""

    def __init__(self, path: Path, create: bool) -> None:
        self.path = path
        self.homes = path / "homes"
        self.gallery = path / "gallery"
        self.server = path / "server"
        self.users_file = self.server / "users.toml"
        self.private = path / "private"
        self.tokens = self.private / "tokens"
        self.logs = self.private / "logs"
        self.removed = self.private / "removed"
        self.settings_file = settings_file = path / "hub.toml"
        if not (create or settings_file.exists()):
            raise RefusedError(f"{path} holds no hub")
        _make_public_folder(path)
        self._claim()
        if not settings_file.exists():
            if set(os.listdir(path)) - {"lost+found", _DRAFT}:  # noqa: PTH208
                raise RefusedError(f"{path} holds files, but no hub.toml; choose another --data")
            write_atomically(settings_file, DEFAULTS.read_text(encoding="utf-8"))
        self.settings = read_settings(settings_file)
        for folder in (self.homes, self.gallery, self.server, self.tokens, self.logs, self.removed):
            folder.mkdir(parents=True, exist_ok=True)
        # Again at each start, because a backup may have been restored without its modes.
        for folder, mode in {path: 0o755, self.homes: 0o711, self.private: 0o700}.items():
            folder.chmod(mode)
        if not self.users_file.exists():
            write_atomically(self.users_file, "[users]\n")

    def _claim(self) -> None:
        if self.path.stat().st_uid != os.geteuid():
            raise RefusedError(f"{self.path} belongs to another account, which could change it")
        try:
            fcntl.flock(os.open(self.path, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RefusedError(f"another hub is running in {self.path}") from None


def write_atomically(path: Path, text: str) -> None:
    draft = path.with_name(_DRAFT)
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _make_public_folder(path: Path) -> None:
    """Whatever the umask: the accounts must be able to pass through it."""
    if not path.exists():
        _make_public_folder(path.parent)
        path.mkdir()
        path.chmod(0o755)
