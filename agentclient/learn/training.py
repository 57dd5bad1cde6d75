"""`agentclient.train`: from the user's wishes to a finished run directory."""

from __future__ import annotations

import contextlib
import logging
import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import threadpoolctl
import torch

from agentclient.addresses import Addresses
from agentclient.connection import Tls
from agentclient.errors import RemoteError, RunError
from agentclient.launching import source_flags
from agentclient.learn import run as files
from agentclient.learn.architecture import describe_inputs, describe_output
from agentclient.learn.config import Config, format_config, read_config
from agentclient.learn.curves import draw_curve
from agentclient.learn.evaluation import describe_evaluation, evaluate
from agentclient.learn.progress import Display
from agentclient.learn.settings import Settings, resolve, validate
from agentclient.learn.storage import FORMAT, Counters, load_checkpoint
from agentclient.learn.trained import load
from agentclient.learn.trainer import Callback, Trainer, env_seed, make_learner
from agentclient.session import DEFAULT_TIMEOUT, Transport
from agentclient.target import Request, Target, find_target
from agentclient.vector import DEFAULT_MAX_RESTARTS
from envserver.wire import envserver_pb2 as pb
from envserver.wire.spaces import decode_space
from envserver.wire.text import one_line

log = logging.getLogger("agentclient")

PathLike = str | os.PathLike[str]

# A resumed run keeps every other setting.
_MAY_CHANGE = {"steps", "stop_at_threshold", "device", "threads", "checkpoint_seconds"}
_MAY_CHANGE |= {"eval_episodes", "eval_deterministic", "learning_rate"}


def train(
    env: str | None = None,
    *,
    server: Addresses | None = None,
    servers: int | None = None,
    config: PathLike | None = None,
    out: PathLike | None = None,
    resume: PathLike | None = None,
    callback: Callback | None = None,
    verbose: bool = False,
    transport: Transport = "auto",
    workers: int | None = None,
    max_restarts: int = DEFAULT_MAX_RESTARTS,
    timeout: float | None = DEFAULT_TIMEOUT,
    token: str | None = None,
    tls: Tls | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Do what `agentclient train` does. Return the run's summary, with its path as "run_dir".

    Args:
        env: With `server`, the name of one of its environments. Alone, a spec to serve.
        server, servers: As `address` and `servers` of `make_vec`.
        config, out, resume: As the command's flags.
        callback: Called with a `Progress` after each update. It ends the run by returning True.
        verbose: Print what the command prints.
        transport, workers, max_restarts, timeout, token, tls: As for `make_vec`.
        **settings: Any of docs/training.md, such as `algo="reinforce"` or `steps=50_000`.
    """
    source = pb.Source(spec=env) if env else None
    request = Request(
        server, source, transport, workers, timeout, token, tls, servers, max_restarts
    )
    paths = [None if each is None else Path(each) for each in (config, out, resume)]
    return run_training(request, settings, paths[0], paths[1], paths[2], callback, verbose)


def run_training(
    request: Request,
    chosen: dict[str, Any],
    config_file: Path | None,
    out: Path | None,
    resume: Path | None,
    callback: Callback | None,
    verbose: bool,
) -> dict[str, Any]:
    say: Callable[[str], None] = (
        (lambda line: print(line, flush=True)) if verbose else lambda _: None
    )
    config = _read_wishes(chosen, config_file, out, resume)
    with contextlib.ExitStack() as stack:
        target = stack.enter_context(find_target(request, config.name, config.source_to_start))
        if mismatch := config.mismatch(target.environment):
            if resume:
                raise RunError(f"cannot resume in another environment: {mismatch}")
            log.warning("%s", mismatch)
        settings = _settle(target.environment, config.settings | chosen)
        stack.enter_context(_torch_threads(settings.threads))
        envs = stack.enter_context(target.open_vector(settings.num_envs))
        learner = make_learner(settings, envs.single_observation_space, envs.single_action_space)
        name = one_line(target.environment.name)
        say(f"Training {settings.algo} on {name}: {target.description}, over {envs.transport}")

        path = resume or out or files.new_directory(name, settings.algo)
        stack.enter_context(files.claim(path))
        counters, episodes = Counters(), []
        if resume:
            counters = load_checkpoint(path / files.CHECKPOINT, learner)
            episodes = files.read_episodes(path, counters.episodes)
            if counters.steps >= settings.steps:
                raise RunError(
                    f"{path} has done {counters.steps} steps; give more --steps to go on"
                )
        else:
            files.check_unused(path)
        run = files.Run(path, format_config(settings, target.environment), episodes)
        run.save(learner, counters)
        say(f"Run directory: {path}")

        trainer = Trainer(envs, learner, run, counters)
        summary: dict[str, Any] = {"format": FORMAT, "algo": settings.algo, "env": name}
        summary |= {"transport": envs.transport, "stopped_by": "error", "evaluation": None}
        display = Display(counters.steps, settings.steps) if verbose else None
        try:
            summary["stopped_by"] = trainer.train(callback, display)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                summary["stopped_by"] = "interrupt"
            raise
        finally:
            if display:
                display.close()
            summary |= trainer.counters.model_dump() | {"mean_return": trainer.mean_return()}
            run.summarize(summary)
            draw_curve(path / files.CURVE, f"{settings.algo} on {name}", run.episodes)
            if summary["stopped_by"] in ("error", "interrupt"):
                flags = shlex.join(["--resume", str(path), *_flags_to_repeat(request)])
                say(f"Stopped at step {summary['steps']:,}. Continue with {flags}")
        if settings.algo == "reinforce" and not summary["episodes"]:
            log.warning("no episode ended, so REINFORCE has learnt nothing")
        restarts = f", with {summary['restarts']} worker restarts" if summary["restarts"] else ""
        say(f"Trained for {summary['steps']:,} steps in {summary['seconds']:.1f} s{restarts}")
        try:
            envs.close()
            summary["evaluation"] = _closing_evaluation(target, path, settings, say)
            run.summarize(summary)
        except RemoteError as error:  # The run itself is whole.
            say(f"No evaluation: {str(error).splitlines()[0]}")
    return summary | {"run_dir": path}


def _flags_to_repeat(request: Request) -> list[str]:
    """What a run's own files are not trusted to say."""
    flags = [f"--{key}={value}" for key in ("ray", "servers") if (value := getattr(request, key))]
    server, source = request.server, request.source
    if server:
        for address in [server] if isinstance(server, str) else server:
            flags += ["--server", address]
    elif source and (":" in source.spec or source.wrappers):
        flags += source_flags(pb.Source(spec=source.spec, wrappers=source.wrappers))
    return flags


def _read_wishes(
    chosen: dict[str, Any], config_file: Path | None, out: Path | None, resume: Path | None
) -> Config:
    """Find every mistake that can be found before a server starts."""
    validate(Settings, chosen, "the settings")
    if resume is None:
        if out:
            files.check_unused(out)
        return read_config(config_file) if config_file else Config()
    if config_file or out:
        raise RunError(
            "--resume goes on in the run's own directory, so it takes no --config or --out"
        )
    config = read_config(resume / files.CONFIG)
    for key in sorted(chosen.keys() - _MAY_CHANGE):
        if chosen[key] != (before := config.settings.get(key)):
            raise RunError(f"a resumed run keeps its {key}, which is {before!r}")
    return config


def _settle(environment: pb.Environment, chosen: dict[str, Any]) -> Settings:
    """The settings for this environment. Refuses one that cannot be learnt as asked."""
    describe_output(decode_space(environment.action_space))
    inputs = describe_inputs(decode_space(environment.observation_space))
    pixels = ["pixels"] if any(each.kind == "image" for each in inputs) else []
    settings = resolve([environment.spec.id, environment.source.preset, *pixels], chosen)
    if settings.stop_at_threshold and not environment.spec.HasField("reward_threshold"):
        raise RunError(f"{one_line(environment.name)} has no reward threshold to stop at")
    steps_some = settings.first_ready or settings.algo == "reinforce"
    if environment.source.native_vector and steps_some and settings.num_envs > 1:
        raise RunError("a native vector steps all its environments together: use lock-step PPO")
    # The number of threads changes the order of sums, so an exact repeat needs to know it.
    return settings.model_copy(update={"threads": settings.threads or torch.get_num_threads()})


def _closing_evaluation(
    target: Target, path: Path, settings: Settings, say: Callable[[str], None]
) -> dict[str, Any] | None:
    if not settings.eval_episodes:
        return None
    with target.open_single() as env:
        seed = env_seed(settings.seed, 0)
        result = evaluate(
            env, load(path), settings.eval_episodes, seed, settings.eval_deterministic
        )
    say(f"Evaluation: {describe_evaluation(result)}")
    return result


@contextlib.contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpoolctl.threadpool_limits(count, "blas"):  # The towers' products are NumPy's.
            yield
    finally:
        torch.set_num_threads(before)
