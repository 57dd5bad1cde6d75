"""The `envserver` command's flags."""

from __future__ import annotations

import argparse
import importlib.metadata
import re
from pathlib import Path
from typing import Any

from envserver.host.interpreters import locate
from envserver.link.kernel import kernel
from envserver.text.commandline import Parser, whole_number
from envserver.text.pairs import join_wrapper, parse_pairs, split_wrapper
from envserver.wire.plan import Offer


def parse_flags(arguments: list[str] | None) -> argparse.Namespace:
    parser = Parser(
        prog="envserver",
        description="Serve Gymnasium environments over gRPC.",
        epilog="`envserver users --help` tells how to add and remove the users of --users.",
    )
    parser.add_argument(
        "--version", action="version", version=importlib.metadata.version("envserver")
    )
    _add_environments(parser)
    _add_network(parser)
    _add_limits(parser)
    # For agentclient.launch: a socket that gets the address or the error, and whose end is ours.
    parser.add_argument("--launcher", type=int, help=argparse.SUPPRESS)
    # Also for it: the file that workers inherit.
    parser.add_argument("--program", type=int, help=argparse.SUPPRESS)
    flags = parser.parse_args(arguments)
    if flags.advertise and not flags.announce:
        parser.error("--advertise needs an --announce")
    try:
        _check_offers(flags)
    except ValueError as error:
        parser.error(str(error))
    return flags


def _add_environments(parser: Parser) -> None:
    add = parser.add_argument_group(
        "environments", "--env may repeat. The other options bind to the --env before them."
    ).add_argument
    add(
        "--env",
        dest="offers",
        action=_NewOffer,
        required=True,
        metavar="[NAME=]SPEC",
        help="a Gymnasium id, module:Id, module:factory or path.py:factory",
    )
    add(
        "--env-kwarg",
        dest="kwargs",
        action=_Bind,
        metavar="K=V",
        help="an argument to make it with",
    )
    add(
        "--allow-kwarg",
        dest="allowed_kwargs",
        action=_Bind,
        metavar="K",
        help="an argument that clients may pass, as plain data",
    )
    add("--wrapper", dest="wrappers", action=_Bind, metavar="MODULE:CLASS", help="innermost first")
    add(
        "--wrapper-kwarg",
        action=_BindToWrapper,
        metavar="K=V",
        help="an argument of the --wrapper before it",
    )
    add(
        "--policy",
        dest="policies",
        action=_Bind,
        metavar="NAME=SPEC",
        help="module:function or path.py:function, which makes a policy from a client's weights",
    )
    add("--preset", action=_Bind, choices=["atari", "retro"], help="a pixel pipeline")
    add(
        "--preset-option",
        dest="preset_options",
        action=_Bind,
        metavar="K=V",
        help="skip, size, stack, crop or buttons",
    )
    add(
        "--isolate",
        action=_Bind,
        nargs=0,
        help="one environment per process, whatever a client asks for",
    )
    add("--native-vector", action=_Bind, nargs=0, help="use its own vector implementation")
    add("--python", action=_Bind, metavar="PATH", help="run its workers in this Python")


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


class _NewOffer(argparse.Action):
    def __call__(self, parser: Any, flags: Any, value: Any, flag: str | None = None) -> None:
        try:
            flags.offers = [*(flags.offers or []), Offer.parse(value)]
        except ValueError as error:
            raise argparse.ArgumentError(self, str(error)) from error


class _Bind(argparse.Action):
    def __call__(self, parser: Any, flags: Any, value: Any, flag: str | None = None) -> None:
        if not flags.offers:
            raise argparse.ArgumentError(self, "it must follow the --env that it belongs to")
        offer = flags.offers[-1]
        current = getattr(offer, self.dest)
        if isinstance(current, list):
            current.append(value)
        else:
            setattr(offer, self.dest, True if self.nargs == 0 else value)


class _BindToWrapper(argparse.Action):
    def __call__(self, parser: Any, flags: Any, value: Any, flag: str | None = None) -> None:
        if not (wrappers := flags.offers and flags.offers[-1].wrappers):
            raise argparse.ArgumentError(self, "it must follow the --wrapper that it belongs to")
        wrappers[-1] = join_wrapper(wrappers[-1], [value])


def _check_offers(flags: argparse.Namespace) -> None:
    recycling = flags.max_worker_memory_mb is not None
    if recycling and kernel.resident_bytes() is None:
        raise ValueError("--max-worker-memory-mb works only on Linux")
    names = set()
    for offer in flags.offers:
        if offer.name in names:
            raise ValueError(f"two environments are named {offer.name}; use --env NAME=SPEC")
        names.add(offer.name)
        parse_pairs(offer.kwargs + offer.preset_options)
        for wrapper in offer.wrappers:
            parse_pairs(split_wrapper(wrapper)[1])
        for name in offer.allowed_kwargs:
            if not name.isidentifier():
                raise ValueError(f"--allow-kwarg takes an argument's name, not {name!r}")
        _check_policies(offer.policies)
        offer.python = offer.python and locate(offer.python)
        if offer.preset_options and not offer.preset:
            raise ValueError("--preset-option needs a --preset")
        # stable-retro has one emulator per process, and recycling needs one episode per process.
        offer.isolate |= offer.preset == "retro" or recycling
        if offer.native_vector and (offer.isolate or offer.preset):
            raise ValueError(
                "--native-vector cannot go with --isolate, --preset or --max-worker-memory-mb"
            )


def _check_policies(policies: list[str]) -> None:
    names = set()
    for policy in policies:
        name, _, spec = policy.partition("=")
        if not (re.fullmatch(r"[\w./-]+", name) and spec):
            raise ValueError(f"--policy takes NAME=SPEC, such as mine=act.py:make, not {policy!r}")
        if name in names:
            raise ValueError(f"two policies of one environment are named {name}")
        names.add(name)
