"""The `eval`, `export` and `plot` commands."""

from __future__ import annotations

import argparse
from pathlib import Path

from agentclient.cli.flags import add_target_flags, add_worker_flags, request_from
from agentclient.errors import RunError
from agentclient.learn.collecting.infos import InfoReader
from agentclient.learn.inference.evaluation import Env, EvaluatedEnv, describe_evaluation, evaluate
from agentclient.learn.inference.trained_policy import read_policy
from agentclient.learn.runs import directory
from agentclient.learn.runs.comparison import draw_comparison, draw_run
from agentclient.learn.runs.resuming import run_config
from agentclient.learn.settings import Settings, validate
from agentclient.target import find_target
from envserver.text.commandline import Parser, whole_number


def _add_policy(parser: Parser) -> None:
    parser.add_argument("run_dir", type=Path, metavar="RUN_DIR", help="a training's directory")
    parser.add_argument(
        "--best",
        action="store_true",
        help="take the best policy that --eval-every found, and not the newest",
    )


def eval(parser: Parser, arguments: list[str]) -> None:
    add = parser.add_argument
    _add_policy(parser)
    add(
        "--episodes",
        type=whole_number(1),
        default=10,
        metavar="N",
        help="how many to play (default: %(default)s)",
    )
    add("--seed", type=whole_number(0, 2**62), default=0, metavar="N", help="of the first episode")
    add(
        "--deterministic",
        action=argparse.BooleanOptionalAction,
        help="take the likeliest action (default: as the run's closing evaluation did)",
    )
    add(
        "--log-info",
        action="append",
        default=[],
        metavar="KEY",
        help="also average this info at the episodes' ends, beside the run's own; may repeat",
    )
    add("--video", type=Path, metavar="FILE", help="film the first episode, as .mp4 or .gif")
    add("--record", metavar="DATASET_ID", help="save the episodes as a Minari dataset")
    add_target_flags(parser)
    add_worker_flags(parser)
    flags = parser.parse_args(arguments)
    config = run_config(flags.run_dir, directory.find_checkpoint(flags.run_dir))
    policy = read_policy(flags.run_dir, flags.best)
    settings = validate(Settings, config.settings, str(config.path))
    log_info = validate(
        Settings, {"log_info": settings.log_info + flags.log_info}, "the flags"
    ).log_info
    deterministic = (
        settings.eval_deterministic if flags.deterministic is None else flags.deterministic
    )
    import torch  # Only after `agentclient.learn`, which says how to install it.

    torch.set_num_threads(1)
    with find_target(request_from(flags), config) as target:
        if mismatch := config.mismatch(target.environment):
            print(f"Note: {mismatch}")
        env: Env = EvaluatedEnv(target, "rgb_array" if flags.video else None)
        try:
            if flags.record:
                from agentclient.learn.inference.datasets import Dataset  # It needs an extra.

                env = dataset = Dataset(env, flags.record)
            if flags.video:
                from agentclient.learn.inference.videos import Video  # So does this.

                env = Video(env, flags.video)
            reader = InfoReader(log_info)
            result = evaluate(env, policy, flags.episodes, flags.seed, deterministic, reader)
        finally:
            env.close()
    print(describe_evaluation(result))
    if flags.video:
        print(f"Video: {flags.video}")
    if flags.record:
        failed_seeds = [each["seed"] for each in result.get("failed", ())]
        dataset.save(target.registered_id, settings.algo, failed_seeds)
        print(f"Dataset: {dataset.path}")


def export(parser: Parser, arguments: list[str]) -> None:
    _add_policy(parser)
    parser.add_argument("file", type=Path, metavar="FILE", help="the model to write, as .onnx")
    flags = parser.parse_args(arguments)
    if flags.file.suffix.lower() != ".onnx":
        raise RunError(f"export writes a file that ends in .onnx, not {flags.file}")
    from agentclient.learn.inference.exporting import export_policy  # Only this needs onnx.

    lines = export_policy(read_policy(flags.run_dir, flags.best), flags.file)
    print(flags.file, *lines, sep="\n  ")


def plot(parser: Parser, arguments: list[str]) -> None:
    add = parser.add_argument
    add("run_dir", type=Path, metavar="RUN_DIR", help="a training's directory, finished or not")
    add(
        "others",
        type=Path,
        nargs="*",
        metavar="OTHER_RUN",
        help="runs to compare it with. The seeds of one setting become a mean and a band",
    )
    add(
        "--out",
        type=Path,
        metavar="FILE",
        help="as .png, .svg or .pdf (default: RUN_DIR/curve.png, or curves.png for several runs)",
    )
    flags = parser.parse_args(arguments)
    out = flags.out or (Path("curves.png") if flags.others else flags.run_dir / directory.CURVE)
    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise RunError(f"--out takes a file that ends in .png, .svg or .pdf, not {out}")
    paths = {each.resolve(): each for each in (flags.run_dir, *flags.others)}
    if flags.others:
        print(out, *draw_comparison(out, [*paths.values()]), sep="\n  ")
    else:
        draw_run(out, flags.run_dir)
        print(out)
