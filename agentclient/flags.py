"""The flags that the client's commands share."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path

from agentclient.addresses import Addresses
from agentclient.connection import Tls
from agentclient.errors import RefusedError
from agentclient.session import DEFAULT_TIMEOUT
from agentclient.target import Request
from envserver.wire import envserver_pb2 as pb
from envserver.wire.commandline import Parser, whole_number
from envserver.wire.token import read_token


def add_target_flags(parser: Parser, many_servers: bool = True) -> None:
    add = parser.add_argument_group(
        "environment",
        "With --server, --env names one of that server's environments. Alone, --env starts a "
        "server, and takes the options that bind to it in `envserver --help`.",
    ).add_argument
    forms = "HOST:PORT of an envserver"
    if many_servers:
        forms += ", @FILE of addresses, or @DIR of announcements; may repeat"
    add("--server", action="append", metavar="ADDRESS", help=forms)
    if many_servers:
        add("--servers", type=whole_number(1), metavar="N", help="wait until this many answer")
    else:
        parser.set_defaults(servers=None)
    add("--env", metavar="SPEC")
    add("--env-kwarg", action="append", metavar="K=V")
    add("--wrapper", action="append", metavar="MODULE:CLASS")
    add("--preset", choices=["atari", "retro"])
    add("--preset-option", action="append", metavar="K=V")
    add("--isolate", action="store_true")
    add("--native-vector", action="store_true")
    add("--transport", choices=["auto", "shm", "grpc"], default="auto")
    add_access_flags(parser)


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
        token = read_token(flags.token_file)
    except ValueError as error:
        raise RefusedError(str(error)) from None
    return Request(
        server, timeout=flags.timeout or None, token=token, tls=Tls(*files) if any(files) else None
    )


def request_from(flags: argparse.Namespace) -> Request:
    source = pb.Source(
        spec=flags.env,
        kwargs=flags.env_kwarg,
        wrappers=flags.wrapper,
        preset=flags.preset,
        preset_options=flags.preset_option,
        isolate=flags.isolate,
        native_vector=flags.native_vector,
    )
    if not flags.env and source != pb.Source():
        raise RefusedError("--env-kwarg, --wrapper, --preset and the like need an --env")
    ray = getattr(flags, "ray", None)
    resources = {f"num_{k}": n for k in ("cpus", "gpus") if (n := getattr(flags, f"ray_{k}", None))}
    if flags.server and ray:
        raise RefusedError("--ray starts servers of its own, so it takes no --server")
    if (flags.servers and not (flags.server or ray)) or (resources and not ray):
        raise RefusedError(
            "--servers needs --server or --ray; --ray-cpus and --ray-gpus need --ray"
        )
    return dataclasses.replace(
        access_from(flags, flags.server[0] if len(flags.server or ()) == 1 else flags.server),
        servers=flags.servers,
        ray=ray,
        resources=resources,
        source=source if flags.env else None,
        transport=flags.transport,
    )
