"""A server of your own, as a child process."""

from __future__ import annotations

import ast
import atexit
import functools
import os
import socket
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from agentclient.errors import RefusedError, ServerUnavailableError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.commandline import python_running


def launch(
    env: str,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[str] = (),
    preset: str | None = None,
    preset_options: Mapping[str, Any] | None = None,
    isolate: bool = False,
    native_vector: bool = False,
) -> LaunchedServer:
    """Start a server on a free loopback port, and wait until it is ready.

    The arguments are the `envserver` command's `--env` and the options that bind to it. The server
    stops when it is closed, and at the latest when this process ends, however that happens.
    """
    return LaunchedServer(
        make_source(env, env_kwargs, wrappers, preset, preset_options, isolate, native_vector)
    )


def make_source(
    env: str,
    env_kwargs: Mapping[str, Any] | None,
    wrappers: Sequence[str],
    preset: str | None,
    preset_options: Mapping[str, Any] | None,
    isolate: bool,
    native_vector: bool,
) -> pb.Source:
    return pb.Source(
        spec=env,
        kwargs=[_pair(*item) for item in (env_kwargs or {}).items()],
        wrappers=wrappers,
        preset=preset,
        preset_options=[_pair(*item) for item in (preset_options or {}).items()],
        isolate=isolate,
        native_vector=native_vector,
    )


def source_flags(source: pb.Source) -> list[str]:
    flags = [f"--env={source.spec}"]
    flags += [f"--env-kwarg={pair}" for pair in source.kwargs]
    flags += [f"--wrapper={wrapper}" for wrapper in source.wrappers]
    flags += [f"--preset={source.preset}"] if source.preset else []
    flags += [f"--preset-option={pair}" for pair in source.preset_options]
    return flags + ["--isolate"] * source.isolate + ["--native-vector"] * source.native_vector


def _pair(key: str, value: Any) -> str:
    try:
        ast.literal_eval(repr(value))
    except (SyntaxError, ValueError):
        raise RefusedError(
            f"{key}={value!r} is not a Python literal; make such an environment in a factory, "
            "and launch that as module:factory"
        ) from None
    return f"{key}={value!r}"


class LaunchedServer:
    """What `launch` returns. A context manager.

    Attributes:
        address: Where it listens, as HOST:PORT.
        pid: Its process id.
    """

    def __init__(self, source: pb.Source, more_flags: Sequence[str] = ()) -> None:
        flags = [*source_flags(source), *more_flags]
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [
                    *python_running("envserver.cli"),
                    f"--launcher={theirs.fileno()}",
                    "--port=0",
                    *flags,
                ],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the learner, which may save first.
            )
        self.pid = process.pid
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
        self.address = said.removeprefix("listening on ")

    def close(self) -> None:
        """Stop the server, and every session that it holds."""
        atexit.unregister(self._stop)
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
