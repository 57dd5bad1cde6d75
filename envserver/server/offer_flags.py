"""The flags that say which environments to make, and how."""

from __future__ import annotations

import argparse
import re
from typing import Any

from envserver.host.interpreters import locate
from envserver.text.commandline import Parser
from envserver.text.pairs import join_wrapper, parse_pairs, split_wrapper
from envserver.text.specs import EXEC, command_in, is_library
from envserver.wire.plan import Offer


def add_offer_flags(parser: Parser) -> None:
    add = parser.add_argument_group(
        "environments", "--env may repeat. The other options bind to the --env before them."
    ).add_argument
    add(
        "--env",
        dest="offers",
        action=_NewOffer,
        metavar="[NAME=]SPEC",
        help="a Gymnasium id, module:Id, module:factory, path.py:factory or libsim.so",
    )
    add(
        "--exec",
        dest="offers",
        action=_NewOffer,
        type=lambda command: EXEC + command,
        metavar="COMMAND",
        help="in place of an --env: a program that calls envserver_connect",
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


def check_offers(offers: list[Offer] | None, recycling: bool) -> None:
    """Raises ValueError."""
    if not offers:
        raise ValueError("say what to run, with --env or --exec")
    names = set()
    for offer in offers:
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
        is_foreign = is_library(offer.spec) or command_in(offer.spec) is not None
        if is_foreign and (offer.native_vector or offer.preset):
            raise ValueError("a library or a program takes no --native-vector or --preset")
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
