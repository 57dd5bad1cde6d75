"""`agentclient.train`: the options of the command, for a program."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentclient.errors import RefusedError
from agentclient.learn.training.starting import Paths, start_training
from agentclient.servers.addresses import Addresses
from agentclient.servers.launching import PathLike, env_or_program, make_source, require_literals
from agentclient.servers.programs import Maker, is_literal, pack_program
from agentclient.target import Request, ray_resources
from agentclient.transport.connection import Tls
from agentclient.transport.served_session import DEFAULT_TIMEOUT, Transport
from agentclient.vector_env import DEFAULT_MAX_RESTARTS, OnFailure
from envserver.text.pairs import join_wrapper
from envserver.wire import envserver_pb2 as pb

if TYPE_CHECKING:
    from agentclient.learn.training.loop import Callback


def train(
    env: Maker | None = None,
    *,
    exec: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Sequence[Maker] = (),
    preset: str | None = None,
    preset_options: Mapping[str, Any] | None = None,
    isolate: bool = False,
    native_vector: bool = False,
    python: PathLike | None = None,
    debug: bool = False,
    server: Addresses | None = None,
    servers: int | None = None,
    ray: str | None = None,
    ray_cpus: int | None = None,
    ray_gpus: float | None = None,
    config: PathLike | None = None,
    out: PathLike | None = None,
    resume: PathLike | None = None,
    exact: bool = False,
    callback: Callback | None = None,
    verbose: bool = False,
    transport: Transport = "auto",
    workers: int | None = None,
    on_failure: OnFailure = "restart",
    max_restarts: int = DEFAULT_MAX_RESTARTS,
    timeout: float | None = DEFAULT_TIMEOUT,
    token: str | None = None,
    tls: Tls | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Do what `agentclient train` does. Return the run's summary, with its path as "run_dir".

    Args:
        env: With `server`, the name of one of its environments. Alone, what `launch` takes: a spec,
            a class or any callable.
        exec: In place of `env`: the command of a program.
        env_kwargs: Arguments to make it with. With `server`, only those that the server allows.
        wrappers, preset, preset_options, isolate, native_vector, python, debug: As for `launch`.
        server, servers: As `address` and `servers` of `make_vec`.
        ray, ray_cpus, ray_gpus, config, out, resume, exact: As the command's flags.
        callback: Called with a `Progress` after each update. It ends the run by returning True.
        verbose: Print what the command prints.
        transport, workers, on_failure, max_restarts, timeout, token, tls: As for `make_vec`.
        **settings: Any of docs/training.md, such as `algo="reinforce"` or `steps=50_000`.
    """
    if not isinstance(env_kwargs, Mapping | None):
        raise RefusedError("a training takes one dict as env_kwargs, for all its environments")
    env, bound = _unbind(env_or_program(env, exec))
    kwargs = {**bound, **(env_kwargs or {})}
    source = make_source(env, kwargs, wrappers, preset, preset_options, isolate, native_vector)
    _name_bound_arguments(source, env, wrappers)
    request = Request(
        server=server,
        source=None if source == pb.Source() else source,
        transport=transport,
        workers=workers,
        timeout=timeout,
        token=token,
        tls=tls,
        servers=servers,
        max_restarts=max_restarts,
        ray=ray,
        resources=ray_resources(ray_cpus, ray_gpus),
        python=python,
        debug=debug,
    )
    if server is None and ray is None:
        program = pack_program([env], wrappers, kwargs, bool(python))
        request = dataclasses.replace(request, program=program)
    elif any(map(callable, [env, *wrappers])):
        raise RefusedError("a class or a function cannot go with server or ray; give its name")
    else:
        require_literals(kwargs)
    first, second, third = (None if each is None else Path(each) for each in (config, out, resume))
    paths = Paths(first, second, third, exact)
    return start_training(request, settings, paths, callback, verbose, on_failure)


def _unbind(maker: Maker) -> tuple[Maker, dict[str, Any]]:
    """A partial's function and its keywords, if it has bound nothing else."""
    if isinstance(maker, functools.partial) and not maker.args:
        return maker.func, maker.keywords
    return maker, {}


def _name_bound_arguments(source: pb.Source, env: Maker, wrappers: Sequence[Maker]) -> None:
    """A partial has its function's name, by which alone a run would get another environment."""
    if isinstance(env, functools.partial):
        source.spec += ".<partial>"
    for at, (wrapper, bound) in enumerate(map(_unbind, wrappers)):
        if isinstance(wrapper, functools.partial) or not all(map(is_literal, bound.values())):
            source.wrappers[at] += ".<partial>"
        elif bound and "<" not in source.wrappers[at]:
            pairs = [f"{name}={value!r}" for name, value in bound.items()]
            source.wrappers[at] = join_wrapper(source.wrappers[at], pairs)
