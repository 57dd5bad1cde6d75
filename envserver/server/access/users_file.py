"""The file of `--users`: reading it, and adding and removing a user. It holds no token."""

from __future__ import annotations

import contextlib
import difflib
import fcntl
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from envserver.text.escaping import one_line

QUOTA_KEYS = ("max_sessions", "max_envs", "max_workers", "max_watchers", "max_snapshots")
MOST_IN_A_QUOTA = 2**31

_KEYS = ("token_sha256", "admin", *QUOTA_KEYS)
_MAX_BYTES = 2**20


@dataclass(frozen=True)
class User:
    name: str
    token_sha256: str = field(repr=False)
    admin: bool = False
    quotas: Mapping[str, int] = field(default_factory=dict)  # By the keys of QUOTA_KEYS.

    def may_see(self, owner: User) -> bool:
        """Whether this user may list, watch, clone or release what belongs to `owner`."""
        return self.admin or self.name == owner.name


def hash_token(token: str) -> str:
    """Tokens are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode()).hexdigest()


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read the users file {path}: {error.strerror}") from None


def parse_users(data: bytes, path: Path) -> dict[str, User]:
    """The users by name. Raises ValueError, which never quotes what might be a token."""
    with _naming(path):
        return _users(_document(data).unwrap())


def add_user(path: Path, user: User) -> None:
    """Makes the file if there is none."""
    with _editing(path) as users:
        if user.name in users:
            raise ValueError(f"{user.name} is in it already; for a new token, remove them first")
        admin = {"admin": True} if user.admin else {}
        users[user.name] = {"token_sha256": user.token_sha256, **admin, **user.quotas}


def remove_user(path: Path, name: str) -> None:
    read_bytes(path)  # A misspelt path must not become a file.
    with _editing(path) as users:
        if name not in users:
            raise ValueError(f"it has no user {one_line(name, 80)}")
        del users[name]


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"the users file {path}: {error}") from None
    except OSError as error:
        raise ValueError(f"cannot change the users file {path}: {error.strerror}") from None


def _document(data: bytes) -> tomlkit.TOMLDocument:
    if len(data) > _MAX_BYTES:
        raise ValueError(f"it is past the limit of {_MAX_BYTES} bytes")
    try:
        return tomlkit.parse(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from None
    except (TOMLKitError, RecursionError) as error:
        raise ValueError(f"it is not TOML: {one_line(str(error), 200)}") from None


def _users(document: dict[str, Any]) -> dict[str, User]:
    # An empty file is no list of nobody: an editor empties a file before it writes it.
    if document.keys() != {"users"} or not isinstance(document["users"], dict):
        raise ValueError("it must hold a table [users.NAME] for each user, and nothing else")
    users = {name: _user(name, table) for name, table in document["users"].items()}
    holders: dict[str, str] = {}
    for name, user in users.items():
        if (first := holders.setdefault(user.token_sha256, name)) != name:
            raise ValueError(f"{first} and {name} have the same token")
    return users


def _user(name: str, table: Any) -> User:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise ValueError(
            f"a name has at most 64 letters, digits and . _ - @, unlike {one_line(name, 80)!r}"
        )
    if not isinstance(table, dict):
        raise ValueError(f"users.{name} must be a table, with a token_sha256")
    for key in sorted(table.keys() - _KEYS):
        close = difflib.get_close_matches(key[:80], _KEYS, n=1, cutoff=0.5)
        advice = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(_KEYS)}"
        raise ValueError(f"{name} has an unknown key {one_line(key, 80)!r}; {advice}")
    digest = table.get("token_sha256")
    if not (isinstance(digest, str) and re.fullmatch(r"[0-9a-fA-F]{64}", digest)):
        raise ValueError(f"{name} needs a token_sha256: the token's SHA-256, as 64 hex digits")
    if not isinstance(admin := table.get("admin", False), bool):
        raise ValueError(f"{name}'s admin must be true or false, without quotes")
    quotas = {key: table[key] for key in QUOTA_KEYS if key in table}
    for key, limit in quotas.items():
        if type(limit) is not int or not 0 <= limit <= MOST_IN_A_QUOTA:
            raise ValueError(
                f"{name}'s {key} must be a whole number from 0 to {MOST_IN_A_QUOTA}, without quotes"
            )
    return User(name, digest.lower(), admin, quotas)


@contextlib.contextmanager
def _editing(path: Path) -> Iterator[Any]:
    """The table of users. The file keeps its comments, and is replaced whole or not at all."""
    with _naming(path), contextlib.ExitStack() as cleanup:
        path = path.resolve()
        folder = os.open(path.parent, os.O_RDONLY)
        cleanup.callback(os.close, folder)
        fcntl.flock(folder, fcntl.LOCK_EX)  # The folder's, because the file is about to be another.
        data = read_bytes(path) if path.exists() else b""
        document = _document(data if data.strip() else b"[users]\n")
        _users(document.unwrap())
        yield document["users"]
        text = document.as_string()
        if not tomlkit.parse(text):  # The last user has gone, and the table with them.
            text += "[users]\n"
        _users(_document(text.encode()).unwrap())
        _replace(path, text.encode())


def _replace(path: Path, data: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            if path.exists():  # The server may run under another account than we do.
                old = path.stat()
                os.fchmod(descriptor, old.st_mode & 0o777)
                os.fchown(descriptor, old.st_uid, old.st_gid)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
