"""Runs a program that needs torch as a process of its own, without the seconds that it takes to
import. Each is forked from a process that has imported the learners, and has never used gRPC."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.servers import BIN, run

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("torch.utils.tensorboard", "matplotlib.figure", "matplotlib.backends.backend_agg"),
        "agentclient.cli.learning",
        "agentclient.cli.training",
        "agentclient.learn.training.lifecycle",
    ]
)


def run_forked(program, *arguments, cwd=".", env=None):
    """As `tests.servers.run`, for a Python script or one of our installed commands."""
    command = [str(BIN / program), *map(str, arguments)]
    variables = dict(env or os.environ)
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _CONTEXT.Process(target=_become, args=(command, cwd, variables, outputs))
        process.start()
        try:
            process.join(170)
            assert process.exitcode is not None, f"{command} is still running"
        finally:
            process.kill()
        texts = [each.read_text(errors="replace") for each in outputs]
    return subprocess.CompletedProcess(command, process.exitcode, *texts)


def run_learner(name, *arguments):
    if name == "agentclient":
        return run_forked(name, *arguments)
    return run(name, *arguments)


def _become(command, cwd, variables, outputs):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")
