"""The `eval`, `export` and `plot` commands."""

from __future__ import annotations

import argparse
import contextlib
import sys
from pathlib import Path

from agentclient.cli.flags import add_target_flags, add_worker_flags, request_from
from agentclient.errors import RunError
from agentclient.evaluating.evaluator import Evaluator
from agentclient.evaluating.ledger import Ledger
from agentclient.evaluating.observers import Camera, Observer
from agentclient.infos import InfoReader
from agentclient.learn.inference.evaluation import describe_evaluation, summarize
from agentclient.learn.inference.trained_policy import TrainedPolicy, read_policy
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
    add("--num-envs", type=whole_number(1), default=1, metavar="N", help="play so many at once")
    add("--table", type=Path, metavar="FILE", help="save each episode's results as CSV")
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
    if flags.video and flags.video.suffix.lower() not in (".mp4", ".gif"):
        raise RunError(f"--video takes a file that ends in .mp4 or .gif, not {flags.video}")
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
    with find_target(request_from(flags), config) as target, contextlib.ExitStack() as stack:
        if mismatch := config.mismatch(target.environment):
            print(f"Note: {mismatch}")
        count = min(flags.num_envs, flags.episodes)
        evaluator = Evaluator(target, count, "rgb_array" if flags.video else None)
        stack.callback(evaluator.close)
        observers: list[Observer] = []
        if flags.record:
            from agentclient.learn.inference.datasets import Dataset  # It needs an extra.

            vector = evaluator.vector()
            spaces = vector.single_observation_space, vector.single_action_space
            observers.append(dataset := Dataset(*spaces, flags.record))
        if flags.video:
            fps = evaluator.vector().metadata.get("render_fps")
            observers.append(camera := Camera({flags.seed: flags.video}.get, False, fps))
            stack.callback(camera.close)
        seeds = range(flags.seed, flags.seed + flags.episodes)
        ledger = Ledger(seeds, InfoReader(log_info), shows_bar=sys.stderr.isatty())
        try:
            evaluator.play(TrainedPolicy(policy), ledger, deterministic, observers=observers)
        finally:  # After Ctrl-C too.
            if len((result := ledger.close()).seeds):
                print(describe_evaluation(summarize(result)))
                if flags.table:
                    result.save(flags.table)
    if flags.video:
        print(f"Video: {flags.video}")
    if flags.record:
        dataset.save(target.registered_id, settings.algo, result.seeds.tolist())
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
