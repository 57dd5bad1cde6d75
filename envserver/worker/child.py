"""A drop-in vector's processes, as `multiprocessing` starts them."""

from __future__ import annotations

import os
import signal
import socket
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle

from envserver.link.descriptors import send_message
from envserver.link.inheritance import receive_job
from envserver.link.kernel import kernel
from envserver.link.kernel.job_control import leave_terminal
from envserver.wire.encoding import objects
from envserver.wire.plan import MARK_VARIABLE
from envserver.worker.keeper import fork_under_keeper
from envserver.worker.loading.sharing import is_shareable
from envserver.worker.main import run_worker
from envserver.worker.snapshots import outside_state


class PickledEnvFns(dict[int, Callable[[], Any]]):
    """A fork inherits them. Any other start method pickles them, and gets lambdas too."""

    def __reduce__(self) -> Any:
        return objects.loads, (cloudpickle.dumps({**self}),)


def run_child(control: socket.socket, mark: str, env_fns: PickledEnvFns, is_pilot: bool) -> None:
    """A pilot makes its first environment before it has a plan, and says whether that may share."""
    control.setblocking(True)
    _leave_program(mark)
    outside_state.note_inheritance()
    if is_pilot:
        send_message(control, b"")
        send_message(control, b"shareable" * _make_ahead(env_fns, min(env_fns)))
    if job := receive_job(control):
        run_worker(job[1] | {"control": control.detach()}, env_fns)


def run_spare(control: socket.socket, mark: str, env_fns: PickledEnvFns) -> None:
    """Stays as the program was when it made the vector, and forks workers for restarts."""
    _leave_program(mark)
    kernel.set_process_name("env-template")
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Nobody waits for a keeper.
    send_message(control, b"")
    while request := receive_job(control):
        job, descriptors = request
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            fork_under_keeper(descriptors.pop("exits"), os.fork)
            signal.signal(signal.SIGCHLD, before or signal.SIG_DFL)
            os.environ[MARK_VARIABLE] = job["mark"]
            with control:
                send_message(control, str(os.getpid()).encode())
            outside_state.note_inheritance()
            run_worker(descriptors, env_fns)
            return
        for descriptor in descriptors.values():
            os.close(descriptor)


def _leave_program(mark: str) -> None:
    """Ctrl-C is for the program, which may save first."""
    os.setpgid(0, 0)
    leave_terminal()
    os.environ[MARK_VARIABLE] = mark
    for descriptor, name in enumerate(("stdout", "stderr"), 1):
        # A notebook's own stream would print into the cell that made the vector, for ever.
        if getattr(getattr(sys, name), "_should_watch", False):
            setattr(sys, name, os.fdopen(descriptor, "w", buffering=1, closefd=False))


def _make_ahead(env_fns: PickledEnvFns, index: int) -> bool:
    """Its function then gives the environment, or raises what it has raised."""
    try:
        env = env_fns[index]()
        env_fns[index] = lambda: env
        return is_shareable(env)
    except Exception as error:

        def fail(error: Exception = error) -> None:
            raise error

        env_fns[index] = fail
        return False
