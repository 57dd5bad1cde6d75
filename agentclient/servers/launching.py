"""A server of your own, as a child process."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import socket
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from agentclient.errors import RefusedError, ServerUnavailableError
from agentclient.servers.programs import Maker, is_literal, name_of, pack_program
from agentclient.transport.tokens import launched_tokens
from envserver.link.inheritance import file_holding
from envserver.link.kernel.job_control import OWN_PROCESS_GROUP
from envserver.text.commandline import python_running
from envserver.text.specs import EXEC, command_in
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import IMPORTING_VARIABLE
from envserver.wire.program import Program

PathLike = str | os.PathLike[str]


def launch(
    env: Maker | None = None,
    *,
    exec: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[Maker] = (),
    preset: str | None = None,
    preset_options: Mapping[str, Any] | None = None,
    isolate: bool = False,
    native_vector: bool = False,
    allow_kwargs: Sequence[str] = (),
    python: PathLike | None = None,
    debug: bool = False,
    policies: Mapping[str, Maker] | None = None,
    max_sessions: int | None = None,
    max_envs: int | None = None,
    max_workers: int | None = None,
    max_snapshots: int | None = None,
    max_watchers: int | None = None,
    max_message_mb: int | None = None,
    max_worker_memory_mb: int | None = None,
    cpus: int | None = None,
) -> LaunchedServer:
    """Start a server on a free loopback port, and wait until it is ready.

    Its workers see this program's `sys.path`, and the ids that it has registered. The server stops
    when it is closed, and at the latest when this process ends, however that happens.

    Args:
        env: What `envserver --env` takes, or a class or any callable that makes the environment.
        exec: In place of `env`: the command of a program, as for `envserver --exec`.
        env_kwargs: Arguments to make it with.
        wrappers: Innermost first. Each is "module:Class", or a callable that takes the environment.
        preset, preset_options, isolate, native_vector, python, debug: As the server's flags.
        allow_kwargs: The arguments that `make` may pass, as with `--allow-kwarg`.
        policies: For `rollout`, by name. Each is what `--policy` takes, or that function itself.
        max_sessions, max_envs, max_workers, max_snapshots: The server's limits, as its flags.
        max_watchers, max_message_mb, max_worker_memory_mb, cpus: Likewise.
    """
    if not (env := env_or_program(env, exec)):
        raise RefusedError("launch needs an environment, or a program as exec")
    source = make_source(env, env_kwargs, wrappers, preset, preset_options, isolate, native_vector)
    flags = [*(f"--allow-kwarg={name}" for name in allow_kwargs), *worker_flags(python, debug)]
    flags += [f"--policy={name}={name_of(each)}" for name, each in (policies or {}).items()]
    flags += _limit_flags(
        max_sessions=max_sessions,
        max_envs=max_envs,
        max_workers=max_workers,
        max_snapshots=max_snapshots,
        max_watchers=max_watchers,
        max_message_mb=max_message_mb,
        max_worker_memory_mb=max_worker_memory_mb,
        cpus=cpus,
    )
    program = pack_program([env], wrappers, env_kwargs, bool(python), policies)
    return LaunchedServer(source, flags, program)


def env_or_program(env: Maker | None, command: str | None) -> Maker:
    """It is empty if neither is given."""
    if command is None:
        return "" if env is None else env
    if env is not None or not isinstance(command, str):
        raise RefusedError("exec is a command as one string, and stands in place of an environment")
    return EXEC + command


def make_source(
    env: Maker,
    env_kwargs: Mapping[str, Any] | None,
    wrappers: Sequence[Maker],
    preset: str | None,
    preset_options: Mapping[str, Any] | None,
    isolate: bool,
    native_vector: bool,
) -> pb.Source:
    """It only names what is no string or literal. A Program carries the thing itself."""
    if isinstance(wrappers, str) or callable(wrappers):
        raise RefusedError(f"wrappers takes a list, as in wrappers=[{wrappers!r}]")
    require_literals(preset_options)
    return pb.Source(
        spec=name_of(env),
        kwargs=[_pair(*item) for item in (env_kwargs or {}).items()],
        wrappers=map(name_of, wrappers),
        preset=preset,
        preset_options=[_pair(*item) for item in (preset_options or {}).items()],
        isolate=isolate,
        native_vector=native_vector,
    )


def require_literals(arguments: Mapping[str, Any] | None) -> None:
    for key, value in (arguments or {}).items():
        if not is_literal(value):
            raise RefusedError(
                f"{key}={value!r} is not a Python literal; make such an environment in a factory, "
                "and name that as module:factory"
            )


def worker_flags(python: PathLike | None, debug: bool) -> list[str]:
    return ([f"--python={os.fspath(python)}"] if python else []) + ["--debug"] * debug


def _limit_flags(**limits: int | None) -> list[str]:
    given = {name: limit for name, limit in limits.items() if limit is not None}
    for name, limit in given.items():
        if isinstance(limit, bool) or not hasattr(limit, "__index__") or limit < 1:
            raise RefusedError(f"{name} is a whole number of at least 1, not {limit!r}")
    return [f"--{name.replace('_', '-')}={limit}" for name, limit in given.items()]


def source_flags(source: pb.Source) -> list[str]:
    command = command_in(source.spec)
    flags = [f"--env={source.spec}" if command is None else f"--exec={command}"]
    flags += [f"--env-kwarg={pair}" for pair in source.kwargs]
    flags += [f"--wrapper={wrapper}" for wrapper in source.wrappers]
    flags += [f"--preset={source.preset}"] if source.preset else []
    flags += [f"--preset-option={pair}" for pair in source.preset_options]
    return flags + ["--isolate"] * source.isolate + ["--native-vector"] * source.native_vector


def _pair(key: str, value: Any) -> str:
    return f"{key}={value!r}" if is_literal(value) else f"{key}=<{type(value).__name__}>"


class LaunchedServer:
    """What `launch` returns. A context manager.

    Attributes:
        address: Where it listens, as HOST:PORT.
        pid: Its process id.
    """

    def __init__(
        self, source: pb.Source, more_flags: Sequence[str] = (), program: Program | None = None
    ) -> None:
        if source.spec in os.environ.get(IMPORTING_VARIABLE, "").splitlines():
            raise RefusedError(
                "the file that defines this environment launches a server for it when it is "
                "imported, which would start servers without end. Put that call under "
                '`if __name__ == "__main__":`'
            )
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as files:
            inherited = {"launcher": theirs.fileno()}
            if program:
                inherited["program"] = file_holding(program.to_bytes())
                files.callback(os.close, inherited["program"])
            flags = [f"--{flag}={descriptor}" for flag, descriptor in inherited.items()]
            flags += ["--port=0", *source_flags(source), *more_flags]
            process = subprocess.Popen(
                [*python_running("envserver.cli"), *flags],
                stdin=None if "--debug" in more_flags else subprocess.DEVNULL,
                pass_fds=[*inherited.values()],
                **OWN_PROCESS_GROUP,  # Ctrl-C is for the learner, which may save first.
            )
        self.pid, self.address = process.pid, ""
        self._wait = process.wait
        # Not tied to this object's life, so that `make(launch(...).address)` works.
        self._stop = functools.partial(_stop, process, ours, os.getpid())
        atexit.register(self._stop)
        try:
            with ours.makefile(encoding="utf-8") as answer:
                said = answer.read()
            if not said.startswith("listening on "):
                why = said or f"it exited with code {process.wait()}"
                raise ServerUnavailableError(f"cannot start a server: {why}")
        except BaseException:
            self.close()
            raise
        self.address, _, token = said.removeprefix("listening on ").partition(" ")
        launched_tokens[self.address] = token

    def close(self) -> None:
        """Stop the server, and every session that it holds."""
        atexit.unregister(self._stop)
        launched_tokens.pop(self.address, None)
        self._stop()

    def __enter__(self) -> LaunchedServer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _stop(process: subprocess.Popen[bytes], lifeline: socket.socket, owner: int) -> None:
    lifeline.close()
    if os.getpid() != owner:  # A forked child is leaving.
        return
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
