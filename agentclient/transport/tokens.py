"""Which token a server gets when the caller gives none."""

from __future__ import annotations

import os
import re

from envserver.text.tokens import read_token

ADDRESS_VARIABLE = "ENVSERVER_ADDRESS"

# The servers that this process has launched, each with the token that it made for itself, if any.
launched_tokens: dict[str, str] = {}
listings: set[tuple[str, str]] = set()  # Each @FILE or @DIR, with each address that it has named.


def default_token(address: str) -> str | None:
    """ENVSERVER_TOKEN belongs to ENVSERVER_ADDRESS, where that is set. Raises ValueError."""
    if (own := launched_tokens.get(without_alias(address))) is not None:
        return own or read_token(None)
    home = os.environ.get(ADDRESS_VARIABLE) or address
    is_home = without_alias(home) == without_alias(address) or (home, address) in listings
    return read_token(None) if is_home else None


def without_alias(address: str) -> str:
    return re.sub("^localhost:", "127.0.0.1:", address)
