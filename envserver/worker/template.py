"""A template: a process that has imported libraries, and forks workers that need them.

The first template has imported only what every worker needs. It forks one more for each offer,
which imports the libraries that the offer's trial used. No template ever imports an environment's
own code, so edits are picked up and a generator made at module level is never shared.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import random
import socket
import sys
from typing import Any

import numpy as np

from envserver.link.descriptors import send_message
from envserver.link.inheritance import Descriptors, receive_job
from envserver.link.kernel import kernel
from envserver.link.kernel.job_control import leave_terminal
from envserver.wire.plan import TrialReport
from envserver.worker.identity import set_mark
from envserver.worker.loading.sources import file_of, is_library
from envserver.worker.loading.trial import belongs_to, changed
from envserver.worker.main import run_worker

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)


def main() -> None:
    """Its one argument is the descriptor of its socket to the server."""
    leave_terminal()
    kernel.set_process_name("env-template")
    server, objection = socket.socket(fileno=int(sys.argv[1])), _running_threads()
    del sys.argv[1:]
    while True:
        with contextlib.suppress(OSError):  # The server has gone, as the next read will show.
            send_message(server, objection.encode())
        if objection or not (forked := _fork_on_request(server)):
            return
        job, descriptors = forked
        if "plan" in descriptors:
            _reseed()
            run_worker(descriptors)
            return
        server = socket.socket(fileno=descriptors["control"])
        objection = _import_libraries(TrialReport.from_json(job["trial"]))


def _fork_on_request(server: socket.socket) -> tuple[Any, Descriptors] | None:
    """Returns in each child, with its job, and in the template only once the server has gone."""
    gc.freeze()  # Or a collection in a child would touch, and so copy, every page.
    sys.stdout.flush()
    with server:
        while request := receive_job(server):
            job, descriptors = request
            if _fork_for(server):
                os.setpgid(0, 0)
                set_mark(job["mark"])
                return job, descriptors
            for descriptor in descriptors.values():
                os.close(descriptor)
    return None


def _fork_for(server: socket.socket) -> bool:
    """True in the child. It forks twice, so that the server adopts it and learns how it ends."""
    template = os.getpid()
    try:
        if middle := os.fork():
            os.waitpid(middle, 0)
            return False
        if (answer := os.fork()) == 0:
            return True
    except OSError as error:
        answer = -(error.errno or 1)
    with contextlib.suppress(OSError):
        send_message(server, str(answer).encode())
    if os.getpid() != template:
        os._exit(0)
    return False


def _reseed() -> None:
    """Python reseeds `random` itself."""
    np.random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _import_libraries(trial: TrialReport) -> str:
    """Returns why a fork of this process would differ from a new worker, or nothing."""
    modules, files, variables = set(sys.modules), {*kernel.descriptors().values()}, dict(os.environ)
    for name in trial.libraries:
        with contextlib.suppress(Exception):  # The worker will import it, if it can.
            importlib.import_module(name)
    for name in sys.modules.keys() - modules:
        module = sys.modules[name]
        if belongs_to(name, {*trial.own_packages}) or (file_of(module) and not is_library(module)):
            return f"a library imports {name}"
    if differing := {*changed(variables)} ^ {*trial.variables}:
        return f"the environment sets {min(differing)}, which a library may read"
    if opened := {*kernel.descriptors().values()} - files:
        return f"a library keeps {min(opened)} open"
    # What the first template made is frozen, and so is not among these objects.
    if any(
        issubclass(type(each), _GENERATORS) and type(each) is not random.SystemRandom
        for each in gc.get_objects()
    ):
        return "a library has a random generator of its own"
    with contextlib.suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        return "a library has started a process"
    return _running_threads()


def _running_threads() -> str:
    """A BLAS pool ends at a fork and returns when it is needed, so a fork tells it from others."""
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    return "a library has started a thread" if any(kernel.threads()) else ""
