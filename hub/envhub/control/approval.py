"""The page on which an admin approves, suspends and removes people.

NativeAuthenticator's own acts on a GET, which an image in a copied notebook could send.
"""

from __future__ import annotations

import asyncio

from jupyterhub.handlers import BaseHandler
from jupyterhub.scopes import needs_scope
from nativeauthenticator.handlers import LocalBase
from nativeauthenticator.orm import UserInfo
from tornado import web

from envhub.control.forms import FormPage
from envhub.control.logins import end_logins
from envhub.control.members import ADMIN
from envhub.errors import RefusedError


class ToApprovalPage(BaseHandler):
    """In place of JupyterHub's Admin page, which knows nothing of passwords and homes."""

    def get(self) -> None:
        self.redirect(f"{self.hub.base_url}authorize")


class ApprovalPage(FormPage, LocalBase):
    @web.authenticated
    @needs_scope("admin:users")
    async def get(self) -> None:
        people = self.db.query(UserInfo).order_by(UserInfo.is_authorized, UserInfo.username)
        known = {each.name for each in self.authenticator.members.data.homes.iterdir()}
        fixed = {ADMIN, self.current_user.name}
        page = await self.render_template("approval.html", people=people, known=known, fixed=fixed)
        self.finish(page)

    @web.authenticated
    @needs_scope("admin:users")
    async def post(self) -> None:
        actions = {"approve": self._approve, "suspend": self._suspend, "remove": self._remove}
        action = actions.get(self.get_body_argument("action"))
        person = self.authenticator.get_user(self.get_body_argument("name"))
        if not (action and person) or person.username in (ADMIN, self.current_user.name):
            raise web.HTTPError(400, "That cannot be done to that person. Reload the page.")
        try:
            await action(person)
        except RefusedError as error:
            raise web.HTTPError(error.status, "%s", str(error)) from None
        self.redirect(f"{self.hub.base_url}authorize")

    async def _approve(self, person: UserInfo) -> None:
        await asyncio.to_thread(self.authenticator.members.admit, person.username)
        person.is_authorized = True
        self.db.commit()

    async def _suspend(self, person: UserInfo) -> None:
        person.is_authorized = False
        self.db.commit()
        if user := self.find_user(person.username):
            end_logins(user, with_api_tokens=True)
            if user.spawner.ready:
                await self.stop_single_user(user)
        await asyncio.to_thread(self.authenticator.members.suspend, person.username)

    async def _remove(self, person: UserInfo) -> None:
        if person.is_authorized:
            raise RefusedError(f"Suspend {person.username} first.")
        await asyncio.to_thread(self.authenticator.members.remove, person.username)
        if user := self.find_user(person.username):
            self.users.delete(user)
        self.db.delete(person)
        self.db.commit()
