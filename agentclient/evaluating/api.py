"""`agentclient.evaluate`."""

from __future__ import annotations

import contextlib
import dataclasses
import numbers
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from agentclient.errors import RefusedError
from agentclient.evaluating.evaluator import Evaluator
from agentclient.evaluating.ledger import Ledger
from agentclient.evaluating.observers import Camera
from agentclient.evaluating.results import Evaluation
from agentclient.infos import InfoReader
from agentclient.opening import address_or_default
from agentclient.servers.launching import PathLike, launch
from agentclient.target import Request, Target, find_target
from agentclient.vector_env import whole_count
from envserver.wire import envserver_pb2 as pb

_CONNECTING = ("transport", "timeout", "token", "tls", "workers", "servers")


def evaluate(
    policy: Any,
    address: Any = None,
    *,
    seeds: Iterable[int] = range(100),
    num_envs: int = 8,
    chunk: int = 1,
    deterministic: bool = True,
    infos: Sequence[str] = (),
    max_steps: int | None = None,
    video: Literal["all", "failures"] | None = None,
    video_folder: PathLike = "videos",
    progress: bool = True,
    **options: Any,
) -> Evaluation:
    """Play one episode from each seed. The result does not depend on `num_envs`.

    After Ctrl-C it returns the episodes that are finished.

    Args:
        policy: What `agentclient.load` returns, or any callable from a batch of observations to a
            batch of actions. If it has a parameter `episode_starts`, each row stays one
            environment's, and that array of bools says which rows begin an episode.
        address: As for `make_vec`, or what `launch` takes.
        chunk: The policy returns so many steps' actions at once, with the shape [rows, chunk, ...].
        deterministic: For our own policies: take the likeliest actions, and no samples.
        infos: Keys of the last info of each episode, such as "is_success", whose numbers to keep.
        max_steps: Cut an episode here. The default is the time limit, or 30,000 if there is none.
        video: Film "all" episodes, or only "failures": those in which the environment failed, or
            whose last info has a false "is_success" or "success".
        video_folder: It gets a file seed-N.mp4 for each.
        progress: Show a bar.
        **options: Those of `launch`, or with an address `env` and `env_kwargs`. And `transport`,
            `timeout`, `token`, `tls`, `workers` and `servers`, as for `make_vec`.
    """
    chosen = _check_seeds(seeds)
    count, chunk = min(whole_count("num_envs", num_envs), len(chosen)), whole_count("chunk", chunk)
    limit = None if max_steps is None else whole_count("max_steps", max_steps)
    if not (chunk == 1 if hasattr(policy, "_actor") else callable(policy)):
        raise RefusedError("a policy is a callable, or with chunk=1 what agentclient.load returns")
    if video not in (None, "all", "failures"):
        raise RefusedError(f"video is None, 'all' or 'failures', not {video!r}")
    with contextlib.ExitStack() as stack:
        target = stack.enter_context(_find(address, options))
        evaluator = Evaluator(target, count, "rgb_array" if video else None)
        stack.callback(evaluator.close)
        cameras = []
        if video:
            fps, folder = evaluator.vector().metadata.get("render_fps"), Path(video_folder)
            cameras.append(
                Camera(lambda seed: folder / f"seed-{seed}.mp4", video == "failures", fps)
            )
            stack.callback(cameras[0].close)
        ledger = Ledger(chosen, InfoReader([infos] if isinstance(infos, str) else infos), progress)
        is_interrupted = True
        try:
            with contextlib.suppress(KeyboardInterrupt):
                evaluator.play(policy, ledger, deterministic, chunk, limit, cameras)
                is_interrupted = False
        finally:
            result = ledger.close()
    result.interrupted, result.videos = is_interrupted, cameras[0].files if cameras else {}
    return result


def _check_seeds(given: Any) -> list[int]:
    seeds = [*given] if isinstance(given, Iterable) else []
    if not (seeds and all(isinstance(e, numbers.Integral) and 0 <= int(e) < 2**63 for e in seeds)):
        raise RefusedError("seeds must be whole numbers from 0, as in seeds=range(100)")
    if len({*seeds}) < len(seeds):
        raise RefusedError("seeds must be distinct")
    return [*map(int, seeds)]


@contextlib.contextmanager
def _find(address: Any, options: dict[str, Any]) -> Iterator[Target]:
    connecting = {key: options.pop(key) for key in _CONNECTING if key in options}
    address = getattr(address, "address", address)  # Of a server that has been launched.
    with contextlib.ExitStack() as stack:
        if _names_servers(address) and "exec" not in options:
            name, kwargs = options.pop("env", None), options.pop("env_kwargs", None)
            if options:
                raise RefusedError(f"{next(iter(options))} is no option for a running server")
        else:
            address, name, kwargs = (
                stack.enter_context(launch(address, **options)).address,
                None,
                None,
            )
        server = address_or_default(None) if address is None else address
        request = Request(server, pb.Source(spec=name), **connecting)
        target = stack.enter_context(find_target(request))
        yield dataclasses.replace(target, env_kwargs=dict(kwargs or {}))


def _names_servers(address: Any) -> bool:
    if isinstance(address, str):
        return bool(re.fullmatch(r"@.*|(?!exec:)\S*:\d+", address))
    return address is None or isinstance(address, list | tuple)
