"""Starts a training's server while torch is being imported, as each takes about a second."""

from __future__ import annotations

import contextlib
import importlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from agentclient.errors import RunError
from agentclient.learn.settings import Settings, validate
from agentclient.target import Request, find_target
from agentclient.vector_env import OnFailure

if TYPE_CHECKING:
    from agentclient.learn.training.loop import Callback


class Paths(NamedTuple):
    """What the user said about a training's files."""

    config: Path | None
    out: Path | None
    resume: Path | None
    is_exact: bool


def start_training(
    request: Request,
    chosen: dict[str, Any],
    paths: Paths,
    callback: Callback | None,
    verbose: bool,
    on_failure: OnFailure,
) -> dict[str, Any]:
    validate(Settings, chosen, "the settings")
    if paths.is_exact and not paths.resume:
        raise RunError("--exact goes with --resume")
    with contextlib.ExitStack() as stack:
        target = None
        # A file may name another environment, and a directory that exists may be in the way.
        if not (paths.config or paths.resume or (paths.out and paths.out.exists())):
            with ThreadPoolExecutor(1) as thread:
                thread.submit(importlib.import_module, "torch")
                target = stack.enter_context(find_target(request))
        from agentclient.learn.training.lifecycle import run_training

        return run_training(request, target, chosen, paths, callback, verbose, on_failure)
