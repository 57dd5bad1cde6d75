"""The `envhub` command."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from envhub.control.accounts import Accounts, TrialAccounts, UnixAccounts, why_no_accounts
from envhub.control.data_folder import DataFolder
from envhub.control.migration import migrate
from envhub.control.network import Network
from envhub.control.origins import ONE_ORIGIN_FLAG
from envhub.errors import RefusedError
from envhub.quick_start import skip_unused_parser
from envserver.text.commandline import Parser, whole_number

_DATA = Path("/var/lib/envhub")
_TRIAL_DATA = Path("~/.local/share/envhub-trial")


def main() -> None:
    flags = _parse_flags(sys.argv[1:])
    os.umask(0o077)
    try:
        _run(flags)
    except KeyboardInterrupt:
        sys.exit(130)
    except (RefusedError, OSError) as error:
        sys.exit(f"envhub: error: {error}")


def _parse_flags(arguments: list[str]) -> argparse.Namespace:
    parser = Parser(prog="envhub", description="Run a lab's hub around one shared envserver.")
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help=f"default: {_DATA}; for a trial, {_TRIAL_DATA}")
    add("--host", default="127.0.0.1", help="any but loopback needs TLS (default: %(default)s)")
    add("--port", type=whole_number(0, 65535), default=8000, help="0 picks one (default: 8000)")
    add("--tls-cert", type=Path, metavar="FILE", help="the hub's certificate chain, as PEM")
    add("--tls-key", type=Path, metavar="FILE", help="its private key")
    add("--new-admin-password", action="store_true", help="replace it, and print the new one")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--public-url", metavar="URL", help="its address in a browser; workspaces get subdomains")
    add(
        ONE_ORIGIN_FLAG,
        dest="one_origin",
        action="store_true",
        help="use no subdomains, so that a person's page can act as any colleague who opens it",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--trial", action="store_true", help="for one person, with no accounts and no isolation")
    add("--remove-accounts", action="store_true", help="remove its Unix accounts, keep its data")
    return parser.parse_args(arguments)


def _run(flags: argparse.Namespace) -> None:
    trial = flags.trial or _falls_back_to_trial(offer=not flags.remove_accounts)
    path = (flags.data or (_TRIAL_DATA if trial else _DATA)).expanduser().resolve()
    if flags.remove_accounts:
        UnixAccounts(DataFolder(path, create=False)).remove_all()
        return
    network = Network.choose(
        flags.host,
        flags.port,
        flags.tls_cert,
        flags.tls_key,
        trial=trial,
        public_url=flags.public_url,
        one_origin=flags.one_origin,
    )
    data = DataFolder(path, create=True)
    accounts: Accounts = TrialAccounts(data) if trial else UnixAccounts(data)
    accounts.prepare()
    migrate(data, accounts)
    skip_unused_parser()
    from envhub.control.application import run_hub  # Late, so that every refusal is quick.

    run_hub(data, accounts, network, flags.new_admin_password)


def _falls_back_to_trial(offer: bool) -> bool:
    if not (why := why_no_accounts()):
        return False
    problem = f"the hub gives each person a Unix account, but {why}."
    trial = "A trial serves one person under your own account, and isolates nothing."
    if offer and sys.stdin.isatty():
        print(f"envhub: {problem}\n{trial}")
        if input("Start a trial? [y/N] ").strip().lower() in ("y", "yes"):
            return True
    command = f" {trial} To start one: make hub HUB_FLAGS=--trial, or envhub --trial"
    raise RefusedError(problem + command * offer)
