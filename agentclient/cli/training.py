"""The `train` command. It imports no torch, so that its server can start meanwhile."""

from __future__ import annotations

import argparse
import ctypes
import dataclasses
import platform
import typing
from pathlib import Path
from typing import Any

from agentclient.cli.flags import add_ray_flags, add_target_flags, add_worker_flags, request_from
from agentclient.learn.settings import Settings
from agentclient.learn.training.starting import Paths, start_training
from agentclient.vector_env import DEFAULT_MAX_RESTARTS, OnFailure
from envserver.text.commandline import Parser, whole_number

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def train(parser: Parser, arguments: list[str]) -> None:
    add_target_flags(parser)
    add_worker_flags(parser)
    add_ray_flags(parser)
    add = parser.add_argument_group("run").add_argument
    add("--config", type=Path, metavar="FILE", help="settings as TOML, such as a run's config.toml")
    add("--out", type=Path, metavar="DIR", help="the run directory (default: a new one in runs/)")
    add("--resume", type=Path, metavar="DIR", help="continue that run from its checkpoint")
    add("--exact", action="store_true", help="with --resume: go on from the very same episodes")
    add("--workers", type=whole_number(1), metavar="N", help="processes on each server")
    add(
        "--on-failure",
        choices=typing.get_args(OnFailure),
        default="restart",
        help="stop at an environment's first failure, restart its worker, or also replay what that "
        "had done (default: %(default)s)",
    )
    add(
        "--max-restarts",
        type=whole_number(0),
        default=DEFAULT_MAX_RESTARTS,
        metavar="N",
        help="of one environment, in a row with no episode completed (default: %(default)s)",
    )
    _add_settings(parser)
    flags = parser.parse_args(arguments)
    chosen = {key: value for key, value in vars(flags).items() if key in Settings.model_fields}
    request = dataclasses.replace(
        request_from(flags), workers=flags.workers, max_restarts=flags.max_restarts
    )
    _keep_freed_memory()
    paths = Paths(flags.config, flags.out, flags.resume, flags.exact)
    start_training(request, chosen, paths, None, True, flags.on_failure)


def _keep_freed_memory() -> None:
    """Or glibc gives each large tensor's pages back, and the next minibatch faults them in anew."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**30)


def _add_settings(parser: Parser) -> None:
    group = parser.add_argument_group(
        "settings", "Presets for well-known environments replace some of these defaults."
    )
    for key, field in Settings.model_fields.items():
        kind = field.annotation
        options: dict[str, Any] = {"type": kind, "metavar": "X"}
        if kind is bool:
            options = {"action": argparse.BooleanOptionalAction}
        elif kind is int:
            options = {"type": count, "metavar": "N"}
        elif kind == list[str]:
            options = {"action": "append", "metavar": "KEY"}
        elif typing.get_origin(kind) is list:
            options = {"type": count, "metavar": "N", "nargs": "*"}
        elif typing.get_origin(kind) is typing.Literal:
            options = {"choices": typing.get_args(kind)}
        group.add_argument(
            f"--{key.replace('_', '-')}",
            default=argparse.SUPPRESS,
            help=f"{field.description} (default: {_as_typed(field.default)})",
            **options,
        )


def _as_typed(default: Any) -> str:
    if isinstance(default, list):
        return " ".join(map(str, default)) or "none"
    return ("on" if default else "off") if isinstance(default, bool) else str(default)


def count(text: str) -> int:
    """Takes 100000, 100_000 and 1e5."""
    if "e" in text.lower() and float(text).is_integer():
        return int(float(text))
    return int(text)
