"""The users in force, which follow their file, and their names in the log."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Iterator
from pathlib import Path

from envserver.server.access.users_file import User, hash_token, parse_users, read_bytes

log = logging.getLogger("envserver")

# Whoever holds the token of --token-file, or calls a server that wants no token.
UNNAMED = User("", "", admin=True)


class Users:
    def __init__(self, path: Path) -> None:
        """Raises ValueError if the file is broken, for there is no last good one yet."""
        self._path = path
        self._lock = threading.Lock()
        self._data: bytes | None = read_bytes(path)
        self._by_hash = self._parse(self._data)
        self._complaint = ""

    def find(self, token: str) -> User | None:
        """A lookup's timing tells of hashes at most, from which nobody can find a token."""
        return self.in_force().get(hash_token(token))

    def named(self, name: str) -> User | None:
        return next((user for user in self.in_force().values() if user.name == name), None)

    def in_force(self) -> dict[str, User]:
        """By the hash of their token. It reads the file, so that a new user need not wait."""
        with self._lock:
            try:
                last, self._data = self._data, None
                self._data = read_bytes(self._path)
                if self._data != last:
                    self._by_hash, self._complaint = self._parse(self._data), ""
                    log.info("read %s again: %d users", self._path, len(self._by_hash))
            except ValueError as error:
                if str(error) != self._complaint:
                    self._complaint = str(error)
                    log.error("%s. The last good one stays in force", error)
            return self._by_hash

    def _parse(self, data: bytes) -> dict[str, User]:
        return {user.token_sha256: user for user in parse_users(data, self._path).values()}


class _UserInLog(logging.Filter, threading.local):
    """A call has a thread to itself, so whatever that thread logs is about the call's user."""

    user = UNNAMED

    def filter(self, record: logging.LogRecord) -> bool:
        if self.user.name:
            record.msg = f"user {self.user.name}: {record.msg}"
        return True


_user_in_log = _UserInLog()
log.addFilter(_user_in_log)


@contextlib.contextmanager
def named_in_log(user: User) -> Iterator[None]:
    _user_in_log.user = user
    try:
        yield
    finally:
        _user_in_log.user = UNNAMED
