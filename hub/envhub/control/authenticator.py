"""Sign-up and login, which are NativeAuthenticator's, held to the hub's rules."""

from __future__ import annotations

import re
import secrets
from typing import Any

from nativeauthenticator import NativeAuthenticator
from nativeauthenticator.orm import UserInfo
from traitlets import Instance

from envhub.control import approval, gallery_pages, login_pages, user_api
from envhub.control.logins import end_logins
from envhub.control.members import ADMIN, Members

_NAME = re.compile(r"[a-z][a-z0-9_-]{0,23}")  # It becomes part of a Unix name and of a path.


class Authenticator(NativeAuthenticator):
    members = Instance(Members, config=True)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.allow_all = True  # Approval is what decides.
        self.minimum_password_length = login_pages.SHORTEST_PASSWORD
        self.check_common_password = True
        self.allowed_failed_logins = 10
        self.seconds_before_next_try = 60
        self.enable_signup = not self.members.accounts.is_trial

    def validate_username(self, username: str) -> bool:
        return bool(_NAME.fullmatch(username))

    def get_authed_users(self) -> set[str]:
        """Those whose sign-up would need no approval. A stranger might be first to such a name."""
        return set()

    def is_approved(self, name: str) -> bool:
        if self.members.accounts.is_trial and name != ADMIN:
            return False
        return bool((person := self.get_user(name)) and person.is_authorized)

    def count_waiting(self) -> int:
        """Somebody who has a home is suspended, and does not wait."""
        people = self.db.query(UserInfo).filter_by(is_authorized=False)
        return sum(not (self.members.data.homes / each.username).exists() for each in people)

    async def authenticate(self, handler: Any, data: dict[str, str]) -> str | None:
        name: str | None = await super().authenticate(handler, data)
        return name if name and self.is_approved(name) else None

    def change_password(self, username: str, new_password: str) -> bool:
        name = self.normalize_username(username)
        if not super().change_password(name, new_password):
            return False
        self.successful_login(name)  # Failures with the old password no longer block the name.
        if user := self.parent.users.get(name):
            end_logins(user, with_api_tokens=True)
        return True

    def renew_admin_password(self) -> str:
        password = secrets.token_hex(10)
        if not self.get_user(ADMIN):
            self.db.add(UserInfo(username=ADMIN, password=b""))
        self.get_user(ADMIN).is_authorized = True
        self.change_password(ADMIN, password)
        return password

    def get_handlers(self, app: Any) -> list[tuple[str, type]]:
        """These come before JupyterHub's own, and so can replace them."""
        return [
            ("/login", login_pages.LoginPage),
            ("/logout", login_pages.LogoutPage),
            ("/signup", login_pages.SignUpPage),
            ("/change-password", login_pages.OwnPasswordPage),
            ("/change-password/([^/]+)", login_pages.OtherPasswordPage),
            ("/authorize", approval.ApprovalPage),
            ("/admin", approval.ToApprovalPage),
            ("/api/users", user_api.UserList),
            ("/api/users/([^/]+)", user_api.OneUser),
            ("/api/waiting", user_api.Waiting),
            ("/services/gallery(/.*|)", gallery_pages.ToGallery),
            ("/error/(503)", gallery_pages.ProxyErrorPage),
        ]
