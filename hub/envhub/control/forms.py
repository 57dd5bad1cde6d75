"""What the hub's own pages with a form share: one origin, and true reasons for a refusal."""

from __future__ import annotations

from jupyterhub.handlers import BaseHandler
from tornado import web

from envhub.web.pages import OLD_FORM

LONGEST_PASSWORD = 72  # In bytes. It is bcrypt's limit.


class FormPage(BaseHandler):
    async def prepare(self) -> None:
        await super().prepare()
        # The proxy leads every host name here, and a login must not be left on a workspace's.
        if self.subdomain_host and self.request.host_name != self.domain:
            self.redirect(self.subdomain_host + self.request.uri)
            return
        for field, values in self.request.arguments.items():
            if "password" in field and any(len(each) > LONGEST_PASSWORD for each in values):
                raise web.HTTPError(400, f"A password has at most {LONGEST_PASSWORD} bytes.")

    def check_xsrf_cookie(self) -> None:
        try:
            super().check_xsrf_cookie()
        except web.HTTPError:
            raise web.HTTPError(403, OLD_FORM) from None
