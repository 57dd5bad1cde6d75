"""A training from beginning to end: from the user's choices to a finished run directory."""

from __future__ import annotations

import contextlib
import logging
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import threadpoolctl
import torch

from agentclient.errors import EnvError, RemoteError, RunError
from agentclient.learn.algorithms.learner import Learner
from agentclient.learn.algorithms.threads import torch_threads
from agentclient.learn.runs import directory, resuming, under_way
from agentclient.learn.runs.config import Config, format_config, read_config
from agentclient.learn.runs.curves import EventWriter, draw_curve
from agentclient.learn.runs.failures import Failures
from agentclient.learn.runs.storage import FORMAT, Stored, read_stored, restore_checkpoint
from agentclient.learn.settings import Settings, resolve
from agentclient.learn.training.evaluator import RunEvaluator
from agentclient.learn.training.interrupts import Interrupts
from agentclient.learn.training.loop import Callback, TrainingLoop, env_seed, make_learner
from agentclient.learn.training.progress import Display
from agentclient.learn.training.starting import Paths
from agentclient.servers.sources import can_be_typed, code_flags
from agentclient.target import Request, Target, find_target
from agentclient.vector_env import OnFailure
from envserver.policy.spaces import describe_inputs, describe_output
from envserver.text.escaping import one_line
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.spaces import decode_space

log = logging.getLogger("agentclient")

Say = Callable[[str], None]


def run_training(
    request: Request,
    target: Target | None,
    chosen: dict[str, Any],
    paths: Paths,
    callback: Callback | None,
    verbose: bool,
    on_failure: OnFailure,
) -> dict[str, Any]:
    """`target` is given if it has been found already."""
    say: Say = (lambda line: print(line, flush=True)) if verbose else lambda _: None
    with contextlib.ExitStack() as stack:
        config_file, out, resume, is_exact = paths
        config, checkpoint = _read_choices(chosen, config_file, out, resume, stack)
        earlier = under_way.read(checkpoint) if checkpoint and is_exact else None
        target = target or stack.enter_context(find_target(request, config))
        if mismatch := config.mismatch(target.environment):
            if resume:
                raise RunError(f"cannot resume in another environment: {mismatch}")
            log.warning("%s", mismatch)
        settings = _resolve_settings(target.environment, config.settings | chosen)
        stack.enter_context(torch_threads(settings.threads))
        stack.enter_context(threadpoolctl.threadpool_limits(settings.threads, "blas"))  # NumPy's.
        envs = stack.enter_context(
            target.open_vector(
                settings.num_envs, on_failure=on_failure, _private=pb.Open(mirrors_journals=True)
            )
        )
        evaluator = RunEvaluator(target, settings, env_seed(settings.seed, 0))
        stack.callback(evaluator.close)
        learner = make_learner(settings, envs.single_observation_space, envs.single_action_space)
        name = one_line(target.environment.name)
        say(f"Training {settings.algo} on {name}: {target.description}, over {envs.transport}")

        path = resume or out or directory.new_directory(name, settings.algo)
        run = directory.Run(path, format_config(settings, target.environment), settings.log_info)
        if checkpoint:
            _restore(run, learner, checkpoint)
        else:
            stack.enter_context(directory.claim(path))
            directory.check_unused(path)
        counters, interrupts = run.saved, Interrupts()
        failures = Failures(path, lambda: run.is_open, _replay_flags(request, target))
        summary: dict[str, Any] = {"format": FORMAT, "algo": settings.algo, "env": name}
        summary |= {"transport": envs.transport, "workers": envs.num_workers}
        summary |= {"stopped_by": "error", "evaluation": None}
        stack.enter_context(failures.shown(fatal=verbose))
        with interrupts.handled():
            with interrupts.saving():
                if not checkpoint:
                    run.begin(learner)
            say(f"Run directory: {path}")
            events = stack.enter_context(contextlib.closing(EventWriter(path, counters.steps)))
            display = Display(counters.steps, settings.steps) if verbose else None
            loop = TrainingLoop(
                envs,
                learner,
                run,
                counters,
                evaluator,
                events,
                interrupts,
                on_failure,
                callback,
                display,
            )
            _train(loop, earlier, summary, request, say)
        if interrupts.stop.is_asked:  # It came too late to stop the training.
            raise KeyboardInterrupt
        _evaluate(loop, summary, failures, say)
    return summary | {"run_dir": path}


def _restore(run: directory.Run, learner: Learner, checkpoint: Stored) -> None:
    """A run that has all its steps is resumed only to write the files that it still lacks."""
    restore_checkpoint(checkpoint, learner)
    counters, settings = checkpoint.counters(), learner.settings
    if counters.steps >= settings.steps and resuming.has_ended(run.path, checkpoint):
        raise RunError(f"{run.path} has done {counters.steps} steps; give more --steps to go on")
    episodes = resuming.episodes_to_resume(run.path, checkpoint, settings.log_info)
    evaluations = resuming.evaluations_to_resume(run.path, counters.steps, settings.log_info)
    run.resume(counters.model_copy(update={"episodes": len(episodes)}), episodes, evaluations)


def _train(
    loop: TrainingLoop,
    earlier: under_way.UnderWay | None,
    summary: dict[str, Any],
    request: Request,
    say: Say,
) -> None:
    """However the loop ends, a run that is open gets its summary and its curve."""
    run, settings = loop.run, loop.learner.settings
    try:
        summary["stopped_by"] = loop.train(earlier)
    except KeyboardInterrupt:
        summary["stopped_by"] = "interrupt"
        raise
    finally:
        with loop.interrupts.saving():
            if loop.display:
                loop.display.close()
            summary |= loop.counters.model_dump() | {"mean_return": run.mean_return()}
            summary |= {"info": run.info_means(), "best": run.best}
            if run.is_open:
                run.summarize(summary)
        if run.is_open:
            _draw(run, f"{settings.algo} on {summary['env']}", settings.log_info)
        if summary["stopped_by"] in ("error", "interrupt") and (run.is_open or not earlier):
            how = _how_to_resume(request, run.path)
            where = "Stopped" if run.saved.steps == summary["steps"] else "The last checkpoint is"
            say(f"{where} at step {run.saved.steps:,}. Continue with {how}")
    if settings.algo == "reinforce" and not summary["episodes"]:
        log.warning("no episode ended, so REINFORCE has learnt nothing")
    restarts = f", with {summary['restarts']} worker restarts" if summary["restarts"] else ""
    say(f"Trained for {summary['steps']:,} steps in {summary['seconds']:.1f} s{restarts}")


def _draw(run: directory.Run, title: str, info_keys: list[str]) -> None:
    try:
        draw_curve(run.path / directory.CURVE, title, run.episodes, info_keys)
    except Exception as error:  # No picture is worth the closing evaluation.
        log.warning("cannot draw %s: %s", directory.CURVE, error)


def _evaluate(loop: TrainingLoop, summary: dict[str, Any], failures: Failures, say: Say) -> None:
    """The closing evaluation. The run is whole without it."""
    try:
        loop.envs.close()
        if loop.learner.settings.eval_episodes:
            summary["evaluation"], line = loop.evaluate()
            summary["best"] = best = loop.run.best
            loop.run.summarize(summary)
            if best and best["steps"] != summary["steps"]:
                say("Best policy: mean return {mean_return:.1f} at step {steps:,}".format(**best))
            say(f"Evaluation: {line}")
    except RemoteError as error:
        if isinstance(error, EnvError) and loop.on_failure == "raise":
            raise
        say(f"No evaluation: {str(error).splitlines()[0]}")
        failures.show(error)


def _how_to_resume(request: Request, path: Path) -> str:
    """It repeats what a run's own files are not trusted to say."""
    server, source = request.server, request.source
    if source and not server and not can_be_typed(source):
        return f"the same call and resume={str(path)!r}"
    flags = ["--resume", str(path)]
    flags += [
        f"--{k}={value}" for k in ("ray", "servers", "python") if (value := getattr(request, k))
    ]
    if server:
        for address in [server] if isinstance(server, str) else server:
            flags += ["--server", address]
    elif source:
        flags += code_flags(source)
    return shlex.join(flags)


def _replay_flags(request: Request, target: Target) -> list[str]:
    python, source = request.python or target.environment.python, target.environment.source
    flags = code_flags(source) if can_be_typed(source) else ["--env", "FILE.py:NAME"]
    return flags + [f"--python={python}"] * bool(python)


def _read_choices(
    chosen: dict[str, Any],
    config_file: Path | None,
    out: Path | None,
    resume: Path | None,
    stack: contextlib.ExitStack,
) -> tuple[Config, Stored | None]:
    """Find every mistake that can be found before a server starts. Claim a run to resume."""
    if resume is None:
        if out:
            directory.check_unused(out)
        config = read_config(config_file) if config_file else Config()
        if config.path and not (config.settings or config.source):
            raise RunError(
                f"{config.path} holds no setting; to train with the defaults, leave out --config"
            )
        return config, None
    if config_file or out:
        raise RunError(
            "--resume goes on in the run's own directory, so it takes no --config or --out"
        )
    if not resume.is_dir():
        raise RunError(f"{resume} is not a run directory")
    stack.enter_context(directory.claim(resume))
    checkpoint = read_stored(resume / directory.CHECKPOINT)
    return resuming.config_to_resume(resume, checkpoint, chosen), checkpoint


def _resolve_settings(environment: pb.Environment, chosen: dict[str, Any]) -> Settings:
    """The settings for this environment. Refuses one that cannot be learnt as asked."""
    output = describe_output(decode_space(environment.action_space))
    inputs = describe_inputs(decode_space(environment.observation_space))
    labels = [environment.spec.id, environment.source.preset]
    if any(each.kind == "image" for each in inputs):
        labels += ["pixels", f"pixels:{environment.spec.id}"]
    settings = resolve(labels, chosen)
    if settings.action_mask and not output.counts:
        raise RunError("--action-mask is for Discrete and MultiDiscrete actions")
    if settings.eval_every and not settings.eval_episodes:
        raise RunError("--eval-every needs --eval-episodes of at least 1")
    if settings.stop_at_threshold and not environment.spec.HasField("reward_threshold"):
        raise RunError(f"{one_line(environment.name)} has no reward threshold to stop at")
    steps_some = settings.first_ready or settings.algo == "reinforce"
    if environment.source.native_vector and steps_some and settings.num_envs > 1:
        raise RunError("a native vector steps all its environments together: use lock-step PPO")
    # The number of threads changes the order of sums, so an exact repeat needs to know it.
    return settings.model_copy(update={"threads": settings.threads or torch.get_num_threads()})
