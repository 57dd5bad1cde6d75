"""The `envserver users` command."""

from __future__ import annotations

import secrets
import sys
from pathlib import Path

from envserver.server.access import users_file
from envserver.text.commandline import Parser, whole_number


def run_users_command(arguments: list[str]) -> None:
    parser = Parser(
        prog="envserver users",
        description="Add a user to the file of --users and print their token, or remove one.",
    )
    add = parser.add_argument
    add("action", choices=["add", "remove"])
    add("file", type=Path, metavar="FILE", help="`add` makes it if there is none")
    add("name", metavar="NAME")
    add("--admin", action="store_true", help="may see everybody's sessions and snapshots")
    for key in users_file.QUOTA_KEYS:
        limit = whole_number(0, users_file.MOST_IN_A_QUOTA)
        add(f"--{key.replace('_', '-')}", type=limit, metavar="N", help="default: no quota")
    flags = parser.parse_args(arguments)
    quotas = {key: n for key in users_file.QUOTA_KEYS if (n := getattr(flags, key)) is not None}
    if flags.action == "remove" and (quotas or flags.admin):
        parser.error("`remove` takes only a file and a name")
    try:
        if flags.action == "remove":
            users_file.remove_user(flags.file, flags.name)
            return
        token = secrets.token_hex(32)
        user = users_file.User(flags.name, users_file.hash_token(token), flags.admin, quotas)
        users_file.add_user(flags.file, user)
    except ValueError as error:
        sys.exit(f"envserver users: error: {error}")
    print(f"Added {flags.name}. Their token is shown only this once:", file=sys.stderr, flush=True)
    print(token)
