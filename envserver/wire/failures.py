"""Failure messages, as the server and its workers both word them."""

from __future__ import annotations

import signal

from envserver.text.escaping import printable
from envserver.wire import envserver_pb2 as pb

# A host that hears this while it opens a session gives each environment a process instead.
NOT_SHAREABLE = "an environment is not known to be safe beside others in one process"


def failure(
    kind: pb.Failure.Kind, what: str, envs: range | None = None, traceback: str = ""
) -> pb.Failure:
    """A Failure in which `what` happened to `envs`: one of them, or some that it might be."""
    index = None
    if envs is not None and len(envs) == 1:
        index, what = envs[0], f"environment {envs[0]} {what}"
    elif envs is not None:
        what = f"the worker of environments {envs[0]} to {envs[-1]} {what}"
    return pb.Failure(
        kind=kind, message=printable(what, 4000), env_index=index, traceback=printable(traceback)
    )


def suspects(first_env: int, num_envs: int, running: int) -> range:
    """The environments to blame, given a link's ROW word."""
    envs = range(first_env, first_env + num_envs)
    return envs[running - 1 : running] if 0 < running <= num_envs else envs


def how_it_ended(code: int) -> tuple[str, str]:
    """A verb and what follows it, for a process's exit code."""
    if code >= 0:
        return "exited", f" with exit code {code}"
    name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
    return "was killed", f" by {name}" + " (perhaps for lack of memory)" * (name == "SIGKILL")
