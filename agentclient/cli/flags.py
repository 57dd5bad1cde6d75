"""The flags that the client's commands share."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path
from typing import Any

from agentclient.errors import RefusedError
from agentclient.servers.addresses import Addresses
from agentclient.servers.launching import env_or_program
from agentclient.target import Request, ray_resources
from agentclient.transport.connection import Tls
from agentclient.transport.served_session import DEFAULT_TIMEOUT
from envserver.text.commandline import Parser, whole_number
from envserver.text.pairs import join_wrapper
from envserver.text.tokens import read_token
from envserver.wire import envserver_pb2 as pb


def add_target_flags(parser: Parser, many_servers: bool = True) -> None:
    group = parser.add_argument_group(
        "environment",
        "With --server, --env names one of that server's environments, and --env-kwarg passes "
        "what the server's --allow-kwarg allows. Alone, --env starts a server, and takes the "
        "options that bind to it in `envserver --help`.",
    )
    add = group.add_argument
    forms = "HOST:PORT of an envserver"
    if many_servers:
        forms += ", @FILE of addresses, or @DIR of announcements; may repeat"
    add("--server", action="append", metavar="ADDRESS", help=forms)
    if many_servers:
        add("--servers", type=whole_number(1), metavar="N", help="wait until this many answer")
    else:
        parser.set_defaults(servers=None)
    add_source_flags(group)
    add(
        "--transport",
        choices=["auto", "shm", "tcp", "grpc"],
        default="auto",
        help="how steps travel (default: the quickest that works)",
    )
    add_access_flags(parser)


def add_source_flags(group: Any) -> None:
    add = group.add_argument
    add("--env", metavar="SPEC", help="a Gymnasium id, MODULE:NAME, FILE.py:NAME or FILE.so")
    add(
        "--exec",
        metavar="COMMAND",
        help="in place of --env: a program that calls envserver_connect",
    )
    add("--env-kwarg", action="append", metavar="K=V", help="an argument for it; may repeat")
    add(
        "--wrapper",
        action="append",
        metavar="MODULE:CLASS",
        help="wrap it, innermost first; may repeat",
    )
    add(
        "--wrapper-kwarg",
        action=_BindToWrapper,
        metavar="K=V",
        help="an argument of the --wrapper before it; may repeat",
    )
    add("--preset", choices=["atari", "retro"], help="a pixel pipeline that runs beside it")
    add("--preset-option", action="append", metavar="K=V", help="of that pipeline; may repeat")
    add("--isolate", action="store_true", help="give each environment a process of its own")
    add("--native-vector", action="store_true", help="use its own vector implementation")


class _BindToWrapper(argparse.Action):
    def __call__(self, parser: Any, flags: Any, value: Any, flag: str | None = None) -> None:
        if not flags.wrapper:
            raise argparse.ArgumentError(self, "it must follow the --wrapper that it belongs to")
        flags.wrapper[-1] = join_wrapper(flags.wrapper[-1], [value])


def add_worker_flags(parser: Parser) -> None:
    add = parser.add_argument_group("a server that the command starts").add_argument
    add("--python", metavar="PATH", help="run its workers in this Python")
    add("--debug", action="store_true", help="give breakpoint() a prompt, and let nothing time out")


def add_ray_flags(parser: Parser) -> None:
    add = parser.add_argument_group("Ray").add_argument
    add(
        "--ray", metavar="ADDRESS", help="start --servers servers of --env on this cluster, or auto"
    )
    add("--ray-cpus", type=whole_number(1), metavar="N", help="for each server (default: 1)")
    add("--ray-gpus", type=float, metavar="X", help="for each server (default: 0)")


def add_access_flags(parser: Parser) -> None:
    add = parser.add_argument_group("access").add_argument
    add("--token-file", type=Path, metavar="FILE", help="default: the variable ENVSERVER_TOKEN")
    add("--tls-ca", type=Path, metavar="FILE", help="use TLS, and trust this authority")
    add("--tls-cert", type=Path, metavar="FILE", help="this client's certificate")
    add("--tls-key", type=Path, metavar="FILE", help="its private key")
    add(
        "--timeout",
        type=seconds,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="for any one call; 0 for none (default: %(default)g)",
    )


def seconds(text: str) -> float:
    if not float(text) >= 0:
        raise ValueError(text)
    return float(text)


def access_from(flags: argparse.Namespace, server: Addresses | None) -> Request:
    files = (flags.tls_ca, flags.tls_cert, flags.tls_key)
    try:
        token = flags.token_file and read_token(flags.token_file)
    except ValueError as error:
        raise RefusedError(str(error)) from None
    return Request(
        server, timeout=flags.timeout or None, token=token, tls=Tls(*files) if any(files) else None
    )


def source_from(flags: argparse.Namespace) -> pb.Source | None:
    source = pb.Source(
        spec=str(env_or_program(flags.env, flags.exec)),
        kwargs=flags.env_kwarg,
        wrappers=flags.wrapper,
        preset=flags.preset,
        preset_options=flags.preset_option,
        isolate=flags.isolate,
        native_vector=flags.native_vector,
    )
    return None if source == pb.Source() else source


def request_from(flags: argparse.Namespace) -> Request:
    given = vars(flags)  # Not every command has every flag.
    return dataclasses.replace(
        access_from(flags, flags.server[0] if len(flags.server or ()) == 1 else flags.server),
        servers=flags.servers,
        ray=given.get("ray"),
        resources=ray_resources(given.get("ray_cpus"), given.get("ray_gpus")),
        source=source_from(flags),
        python=given.get("python"),
        debug=given.get("debug", False),
        transport=flags.transport,
    )
