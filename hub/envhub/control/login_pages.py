"""Signing up, logging in and out, and changing a password."""

from __future__ import annotations

from typing import Any

from jupyterhub.handlers import BaseHandler, LogoutHandler
from nativeauthenticator import handlers
from nativeauthenticator.orm import UserInfo
from tornado import web

from envhub.control.forms import FormPage
from envhub.control.logins import end_logins

SHORTEST_PASSWORD = 10
NAME_RULE = "A name has up to 24 of a-z, 0-9, - and _, and begins with a letter."
PASSWORD_RULE = f"A password needs {SHORTEST_PASSWORD} characters, and must not be a common one."

_DIFFERENT = "The two passwords differ."
_MOST_WAITING = 500


class SignUpPage(FormPage, handlers.SignUpHandler):
    async def post(self) -> None:
        if self.db.query(UserInfo).filter_by(is_authorized=False).count() >= _MOST_WAITING:
            raise web.HTTPError(429, f"{_MOST_WAITING} people wait for approval. Ask an admin.")
        await super().post()

    def render_template(self, name: str, **values: Any) -> Any:
        typed = self.get_body_argument("username", "")
        rules = {"name_rule": NAME_RULE, "password_rule": PASSWORD_RULE}
        return super().render_template(name, typed_name=typed, **rules, **values)

    def get_result_message(
        self, user: Any, is_human: bool, is_taken: bool, is_confirmed: bool, is_admin: bool
    ) -> tuple[str, str]:
        if user:
            return "alert-info", "You have signed up. You can log in once an admin approves."
        name = self.get_body_argument("username", strip=False).lower()
        if not self.authenticator.validate_username(name):
            why = NAME_RULE
        elif is_taken:
            why = "That name is taken."
        else:
            why = PASSWORD_RULE if is_confirmed else _DIFFERENT
        return "alert-danger", why


class LoginPage(FormPage, handlers.LoginHandler):
    # JupyterHub's would put an error into its own form, which NativeAuthenticator has replaced.
    render_template = BaseHandler.render_template

    async def post(self) -> None:
        authenticator = self.authenticator
        name = authenticator.normalize_username(self.get_body_argument("username", strip=False))
        if not authenticator.is_blocked(name):
            await super().post()
            return
        self.set_status(429)
        why = (
            f"After {authenticator.allowed_failed_logins} failed logins, this name is blocked for "
            "a minute, even with the right password."
        )
        self.finish(await self._render(login_error=why, username=name))


class LogoutPage(LogoutHandler):
    async def handle_logout(self) -> None:
        """JupyterHub alone would miss what a browser got before it was last closed."""
        if self.current_user:
            end_logins(self.current_user, with_api_tokens=False)


class OwnPasswordPage(FormPage, handlers.LocalBase):
    @web.authenticated
    async def get(self) -> None:
        done = "Your password is changed, and your other logins have ended. Reload any open tabs."
        await self._show("alert-success", done if self.get_query_argument("changed", "") else "")

    @web.authenticated
    async def post(self) -> None:
        fields = ("old_password", "new_password", "new_password_confirmation")
        old, new, again = (self.get_body_argument(each, strip=False) for each in fields)
        user = self.current_user
        if not self.authenticator.get_user(user.name).is_valid_password(old):
            await self._show("alert-danger", "The old password is wrong.")
        elif new != again:
            await self._show("alert-danger", _DIFFERENT)
        elif not self.authenticator.change_password(user.name, new):
            await self._show("alert-danger", PASSWORD_RULE)
        else:
            self.set_hub_cookie(user)  # The change has ended this browser's login too.
            self.redirect(f"{self.hub.base_url}change-password?changed=1")

    async def _show(self, alert: str, message: str) -> None:
        values = {"user_name": self.current_user.name, "alert": alert, "result_message": message}
        self.finish(await self.render_template("change-password.html", **values))


class OtherPasswordPage(FormPage, handlers.ChangePasswordAdminHandler):
    pass
