"""JupyterHub's API for users, less what would part a user from their password and their home."""

from __future__ import annotations

from jupyterhub.apihandlers import APIHandler, users
from tornado import web

_USE_PEOPLE = "People sign up themselves, keep their name, and are removed on the People page."


class UserList(users.UserListAPIHandler):
    async def post(self) -> None:
        raise web.HTTPError(405, _USE_PEOPLE)


class OneUser(users.UserAPIHandler):
    async def post(self, user_name: str) -> None:
        raise web.HTTPError(405, _USE_PEOPLE)

    delete = post

    async def patch(self, user_name: str) -> None:
        changes = self.get_json_body()
        if isinstance(changes, dict) and changes.get("name", user_name) != user_name:
            raise web.HTTPError(405, _USE_PEOPLE)
        await super().patch(user_name)


class Waiting(APIHandler):
    def get(self) -> None:
        """An admin's workspace asks, to tell them on the page where they land."""
        if not getattr(self.current_user, "admin", False):
            raise web.HTTPError(403)
        self.finish({"waiting": self.authenticator.count_waiting()})
