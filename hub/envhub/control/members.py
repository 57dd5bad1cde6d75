"""What an approved person has: an account with a home, and a token for the shared server."""

from __future__ import annotations

import secrets
import tempfile
import threading
import time
from pathlib import Path

from envhub.control.accounts import Accounts
from envhub.control.data_folder import DataFolder, write_atomically
from envhub.errors import RefusedError
from envserver.server.access import users_file

ADMIN = "admin"  # The first user, whom the hub makes itself.


class Members:
    """Each method can be repeated, and then finishes what a killed hub left half done."""

    def __init__(self, data: DataFolder, accounts: Accounts) -> None:
        self.data = data
        self.accounts = accounts
        self._lock = threading.RLock()

    def __deepcopy__(self, memo: object) -> Members:
        """JupyterHub copies each value of its configuration, and there must be only one lock."""
        return self

    def admit(self, name: str) -> str:
        """Returns their token."""
        token_file = self.data.tokens / name
        with self._lock:
            self.accounts.add(self.data.homes / name)
            if not token_file.exists():
                token = secrets.token_hex(32)
                quotas = self.data.settings.quotas.model_dump(exclude_none=True)
                user = users_file.User(name, users_file.hash_token(token), name == ADMIN, quotas)
                self._replace_server_user(name, user)
                write_atomically(token_file, f"{token}\n")
            return token_file.read_text(encoding="ascii").strip()

    def suspend(self, name: str) -> None:
        """Their processes and sessions end. Their files and publications stay."""
        with self._lock:
            self.accounts.end_processes(self.data.homes / name)
            (self.data.tokens / name).unlink(missing_ok=True)
            self._replace_server_user(name, None)

    def remove(self, name: str) -> None:
        """Put their files aside, so that whoever takes the name next inherits nothing."""
        owned = {"home": self.data.homes / name, "gallery": self.data.gallery / name}
        with self._lock:
            self.suspend(name)
            self.accounts.remove(owned["home"])
            if found := {kind: path for kind, path in owned.items() if path.exists()}:
                prefix = f"{name}-{time.strftime('%Y%m%d')}-"
                aside = Path(tempfile.mkdtemp(prefix=prefix, dir=self.data.removed))
                for kind, path in found.items():
                    path.rename(aside / kind)

    def _replace_server_user(self, name: str, user: users_file.User | None) -> None:
        path = self.data.users_file
        try:
            if name in users_file.parse_users(users_file.read_bytes(path), path):
                users_file.remove_user(path, name)
            if user:
                users_file.add_user(path, user)
        except ValueError as error:
            raise RefusedError(str(error), 500) from None
