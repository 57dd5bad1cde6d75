"""Ends a person's logins. Their workspace and the gallery notice that within seconds."""

from __future__ import annotations

from typing import Any

from jupyterhub.utils import new_token

_HUB_CLIENT = "jupyterhub"  # It issues the tokens that no browser got by logging in.


def end_logins(user: Any, *, with_api_tokens: bool) -> None:
    """In every browser. A running workspace keeps its own token, which is not a login to it."""
    user.orm_user.cookie_id = new_token()
    own = user.spawner.api_token
    for token in list(user.api_tokens):
        if token.client_id != _HUB_CLIENT or (with_api_tokens and not (own and token.match(own))):
            user.db.delete(token)
    for code in list(user.oauth_codes):
        user.db.delete(code)
    user.db.commit()
