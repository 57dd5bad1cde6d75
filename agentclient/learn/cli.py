"""The `train`, `eval` and `plot` commands."""

from __future__ import annotations

import argparse
import dataclasses
import typing
from pathlib import Path
from typing import Any

import torch

from agentclient.errors import RunError
from agentclient.flags import add_ray_flags, add_target_flags, request_from
from agentclient.learn import run as files
from agentclient.learn.config import read_config
from agentclient.learn.curves import draw_curve
from agentclient.learn.evaluation import describe_evaluation, evaluate
from agentclient.learn.recording import Dataset, Video
from agentclient.learn.settings import Settings, validate
from agentclient.learn.trained import load
from agentclient.learn.training import run_training
from agentclient.target import find_target
from agentclient.vector import DEFAULT_MAX_RESTARTS
from envserver.wire.commandline import Parser, whole_number


def train(parser: Parser, arguments: list[str]) -> None:
    add_target_flags(parser)
    add_ray_flags(parser)
    add = parser.add_argument_group("run").add_argument
    add("--config", type=Path, metavar="FILE", help="settings as TOML, such as a run's config.toml")
    add("--out", type=Path, metavar="DIR", help="the run directory (default: a new one in runs/)")
    add("--resume", type=Path, metavar="DIR", help="continue that run from its checkpoint")
    add("--workers", type=whole_number(1), metavar="N", help="processes on each server")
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
    run_training(request, chosen, flags.config, flags.out, flags.resume, None, True)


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
        elif typing.get_origin(kind) is list:
            options = {"type": count, "metavar": "N", "nargs": "*"}
        elif typing.get_origin(kind) is typing.Literal:
            options = {"choices": typing.get_args(kind)}
        group.add_argument(
            f"--{key.replace('_', '-')}",
            default=argparse.SUPPRESS,
            help=f"{field.description} (default: {field.default})",
            **options,
        )


def count(text: str) -> int:
    """Takes 100000, 100_000 and 1e5."""
    if "e" in text.lower() and float(text).is_integer():
        return int(float(text))
    return int(text)


def eval(parser: Parser, arguments: list[str]) -> None:
    add = parser.add_argument
    add("run_dir", type=Path, metavar="RUN_DIR")
    add("--episodes", type=whole_number(1), default=10, metavar="N", help="default: %(default)s")
    add("--seed", type=whole_number(0, 2**62), default=0, metavar="N", help="of the first episode")
    add(
        "--deterministic",
        action=argparse.BooleanOptionalAction,
        help="take the likeliest action (default: as the run's closing evaluation did)",
    )
    add("--video", type=Path, metavar="FILE", help="film the first episode, as .mp4 or .gif")
    add("--record", metavar="DATASET_ID", help="save the episodes as a Minari dataset")
    add_target_flags(parser)
    flags = parser.parse_args(arguments)
    if not (flags.run_dir / files.CONFIG).is_file():
        raise RunError(f"{flags.run_dir} is not a run directory: it has no {files.CONFIG}")
    config, policy = read_config(flags.run_dir / files.CONFIG), load(flags.run_dir)
    settings = validate(Settings, config.settings, str(config.path))
    deterministic = (
        settings.eval_deterministic if flags.deterministic is None else flags.deterministic
    )
    torch.set_num_threads(1)
    with find_target(request_from(flags), config.name, config.source_to_start) as target:
        if mismatch := config.mismatch(target.environment):
            print(f"Note: {mismatch}")
        env = target.open_single("rgb_array" if flags.video else None)
        try:
            if flags.record:
                env = dataset = Dataset(env, flags.record)
            if flags.video:
                env = Video(env, flags.video)
            result = evaluate(env, policy, flags.episodes, flags.seed, deterministic)
        finally:
            env.close()
    print(describe_evaluation(result))
    if flags.video:
        print(f"Video: {flags.video}")
    if flags.record:
        dataset.save(target.registered_id, settings.algo)
        print(f"Dataset: {dataset.path}")


def plot(parser: Parser, arguments: list[str]) -> None:
    """For a run of the C++ learner, which draws none, or one that is still going."""
    parser.add_argument("run_dir", type=Path, metavar="RUN_DIR")
    path = parser.parse_args(arguments).run_dir
    draw_curve(path / files.CURVE, path.resolve().name, files.read_episodes(path))
    print(path / files.CURVE)
