"""The `envserver` command's flags."""

from __future__ import annotations

import argparse
import importlib.metadata
from pathlib import Path
from typing import Any

from envserver.link.kernel import kernel
from envserver.sdk import SDK_PATH
from envserver.server.offer_flags import add_offer_flags, check_offers
from envserver.text.commandline import Parser, whole_number


def parse_flags(arguments: list[str] | None) -> argparse.Namespace:
    parser = Parser(
        prog="envserver",
        description="Serve Gymnasium environments over gRPC.",
        epilog="`envserver check --help` tells how to test an environment against the rules, and "
        "`envserver users --help` how to add and remove the users of --users.",
    )
    parser.add_argument(
        "--version", action="version", version=importlib.metadata.version("envserver")
    )
    parser.add_argument(
        "--sdk-path",
        action=_PrintSdkPath,
        nargs=0,
        help="print the folder of envserver.h, and exit",
    )
    add_offer_flags(parser)
    _add_network(parser)
    _add_limits(parser)
    # For agentclient.launch: a socket that gets the address or the error, and whose end is ours.
    parser.add_argument("--launcher", type=int, help=argparse.SUPPRESS)
    # Also for it: the file that workers inherit.
    parser.add_argument("--program", type=int, help=argparse.SUPPRESS)
    flags = parser.parse_args(arguments)
    if flags.advertise and not flags.announce:
        parser.error("--advertise needs an --announce")
    if (recycling := flags.max_worker_memory_mb is not None) and kernel.resident_bytes() is None:
        parser.error("--max-worker-memory-mb works only on Linux")
    try:
        check_offers(flags.offers, recycling)
    except ValueError as error:
        parser.error(str(error))
    return flags


class _PrintSdkPath(argparse.Action):
    def __call__(self, parser: Any, flags: Any, value: Any, flag: str | None = None) -> None:
        print(SDK_PATH)
        parser.exit()


def _add_network(parser: Parser) -> None:
    add = parser.add_argument_group("network and access").add_argument
    port = whole_number(0, 65535)
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=port, default=50051, help="0 picks a free one (default: %(default)s)")
    add(
        "--step-port",
        type=lambda text: text if text == "off" else port(text),
        default=0,
        metavar="N|off",
        help="for the transport tcp (default: a free one)",
    )
    add("--announce", type=Path, metavar="DIR", help="keep a file with the address in it")
    add("--advertise", metavar="HOST", help="to announce (default: --host, or the machine's name)")
    add("--token-file", type=Path, metavar="FILE", help="default: the variable ENVSERVER_TOKEN")
    add("--users", type=Path, metavar="FILE", help="a token and quotas for each user, as TOML")
    add("--tls-cert", type=Path, metavar="FILE", help="the server's certificate chain, as PEM")
    add("--tls-key", type=Path, metavar="FILE", help="its private key")
    add("--tls-client-ca", type=Path, metavar="FILE", help="admit only clients certified by it")
    add("--insecure", action="store_true", help="admit anybody without a token, and on any --host")
    add("--no-calls", action="store_true", help="refuse method calls and set_attr")
    add("--renderable", action="store_true", help="give every session a render mode, for watchers")
    add("--debug", action="store_true", help="give breakpoint() a prompt, and let nothing time out")
    add("--metrics-port", type=port, metavar="PORT", help="serve Prometheus metrics over HTTP")


def _add_limits(parser: Parser) -> None:
    add = parser.add_argument_group("limits").add_argument
    for flag, default, most, meaning in [
        ("--max-sessions", 256, 100_000, "sessions at once"),
        ("--max-envs", 16384, 2**31, "environments in all sessions together"),
        ("--max-workers", 512, 100_000, "worker processes in all sessions together"),
        ("--max-snapshots", 1024, 100_000, "snapshots in all sessions, one for each worker copied"),
        ("--max-watchers", 256, 100_000, "watchers of all sessions together"),
        ("--max-message-mb", 256, 2000, "MiB in one worker's command or result"),
    ]:
        meaning += " (default: %(default)s)"
        add(flag, type=whole_number(1, most), default=default, metavar="N", help=meaning)
    add(
        "--cpus",
        type=whole_number(1, 100_000),
        metavar="N",
        help="its capacity, and the workers of a shareable vector (default: the usable cores)",
    )
    add(
        "--start",
        choices=["auto", "exec"],
        default="auto",
        help="exec gives each worker a new Python; auto forks them where that is safe (default)",
    )
    add(
        "--max-worker-memory-mb",
        type=whole_number(1),
        metavar="N",
        help="recycle a worker between episodes once it holds more; implies --isolate",
    )
