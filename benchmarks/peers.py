"""How fast are we beside the alternatives, on the same work in the same run?

    .venv-peers/bin/python benchmarks/peers.py [PLOT.png]

`make bench` sets that virtual environment up.
"""

import contextlib
import functools
import multiprocessing
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import envpool
import gymnasium
import numpy as np
import rlmesh.numpy
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from matplotlib.figure import Figure
from stable_baselines3.common.vec_env import SubprocVecEnv
from timing import alternate, ratio, table

import agentclient
from envserver.wire.timing import Step, stepper

COLUMNS = ["shared memory", "gRPC", "AsyncVectorEnv", "SubprocVecEnv", "EnvPool", "RLMesh"]
BASELINE = "in process"


def pong() -> gymnasium.Env[Any, Any]:
    raw = gymnasium.make("ale_py:ALE/Pong-v5", frameskip=1)
    return wrappers.FrameStackObservation(wrappers.AtariPreprocessing(raw), 4)


class Foreign(VectorEnv[Any, Any, Any]):
    """Gives a peer's vector the seeding and the batched action space that `stepper` wants."""

    def __init__(self, envs: Any, like: VectorEnv[Any, Any, Any]) -> None:
        self.action_space, self.step, self._envs = like.action_space, envs.step, envs

    def reset(self, **_: Any) -> Any:
        return self._envs.reset()


@contextlib.contextmanager
def rlmesh_env(count: int) -> Iterator[Any]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"127.0.0.1:{port}"
    env = (
        "gymnasium.make('CartPole-v1')"
        if count == 1
        else f"gymnasium.make_vec('CartPole-v1', {count}, 'sync')"
    )
    program = f"import gymnasium, rlmesh; rlmesh.EnvServer({env}, {address!r}).serve()"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not is_listening(port):
                time.sleep(0.1)
            yield (rlmesh.numpy.RemoteEnv if count == 1 else rlmesh.numpy.RemoteVectorEnv)(address)
        finally:
            server.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def ours(stack: contextlib.ExitStack, spec: str, count: int, **options: Any) -> dict[str, Step]:
    address = stack.enter_context(agentclient.launch(spec, **options)).address
    make: Any = (
        agentclient.make if count == 1 else functools.partial(agentclient.make_vec, num_envs=count)
    )
    return {
        name: stepper(stack.enter_context(make(address, transport=transport)))
        for name, transport in [("shared memory", "shm"), ("gRPC", "grpc")]
    }


def theirs(
    stack: contextlib.ExitStack, make: Callable[[], Any], count: int, pool: Any
) -> dict[str, Step]:
    local = SyncVectorEnv([make] * count)
    asynchronous = stack.enter_context(
        contextlib.closing(AsyncVectorEnv([make] * count, context="forkserver"))
    )
    subprocesses = stack.enter_context(
        contextlib.closing(SubprocVecEnv([make] * count, "forkserver"))
    )
    return {
        BASELINE: stepper(local),
        "AsyncVectorEnv": stepper(asynchronous),
        "SubprocVecEnv": stepper(Foreign(subprocesses, local)),
        "EnvPool": stepper(Foreign(pool, local)),
    }


def one_cartpole(stack: contextlib.ExitStack) -> dict[str, Step]:
    local, remote = gymnasium.make("CartPole-v1"), stack.enter_context(rlmesh_env(1))
    as_env: Any = gymnasium.Env()
    as_env.action_space, as_env.reset, as_env.step = local.action_space, remote.reset, remote.step
    return ours(stack, "CartPole-v1", 1) | {BASELINE: stepper(local), "RLMesh": stepper(as_env)}


def vector(env_id: str, count: int, pool_id: str, stack: contextlib.ExitStack) -> dict[str, Step]:
    pool = envpool.make_gymnasium(pool_id, num_envs=count)
    contenders = ours(stack, env_id, count) | theirs(
        stack, functools.partial(gymnasium.make, env_id), count, pool
    )
    if env_id == "CartPole-v1":
        like = gymnasium.make_vec(env_id, count)
        contenders["RLMesh"] = stepper(Foreign(stack.enter_context(rlmesh_env(count)), like))
    return contenders


def pongs(stack: contextlib.ExitStack) -> dict[str, Step]:
    pool = envpool.make_gymnasium("Pong-v5", num_envs=8, repeat_action_probability=0.25)
    return ours(stack, "ALE/Pong-v5", 8, preset="atari") | theirs(stack, pong, 8, pool)


def native(stack: contextlib.ExitStack) -> dict[str, Step]:
    local = gymnasium.make_vec("CartPole-v1", 1024, "vector_entry_point")
    return ours(stack, "CartPole-v1", 1024, native_vector=True) | {BASELINE: stepper(local)}


WORK = {
    "1 CartPole": one_cartpole,
    "64 CartPole": functools.partial(vector, "CartPole-v1", 64, "CartPole-v1"),
    "8 HalfCheetah": functools.partial(vector, "HalfCheetah-v5", 8, "HalfCheetah-v5"),
    "8 Pong": pongs,
    "1,024 CartPole, native": native,
}


def draw(speeds: dict[str, dict[str, float]], path: str) -> None:
    shown = list(speeds)[1:4]
    figure = Figure(figsize=(9, 2.4), layout="constrained")
    for work, axes in zip(shown, figure.subplots(1, len(shown), sharey=True), strict=True):
        names = COLUMNS[:5]
        colours = ["C0", "C0", "grey", "grey", "grey"]
        bars = axes.barh(names, [speeds[work][name] for name in names], color=colours)
        axes.bar_label(bars, fmt="%.2f×", padding=2)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.margins(x=0.25)
        axes.set_title(work)
    axes.invert_yaxis()
    figure.supxlabel("steps per second, against SyncVectorEnv", fontsize="medium")
    figure.savefig(path, dpi=100)


def main() -> None:
    # Or each of their 128 subprocesses would import torch for itself.
    multiprocessing.set_forkserver_preload(["__main__", "stable_baselines3"])
    speeds, rows = {}, []
    for work, contenders in WORK.items():
        with contextlib.ExitStack() as stack:
            times = alternate(contenders(stack), rounds=15, seconds=0.12)
        speed = speeds[work] = {
            name: ratio(times[BASELINE], each, np.mean) for name, each in times.items()
        }
        baseline = 1e6 * np.median([each.mean() for each in times[BASELINE]])
        rows.append(
            [
                work,
                f"{baseline:,.0f}",
                *(f"{speed[name]:.3g}×" if name in speed else "" for name in COLUMNS),
            ]
        )
    print(table(["work", "µs a step in process", *COLUMNS], rows))
    if sys.argv[1:]:
        draw(speeds, sys.argv[1])


if __name__ == "__main__":
    main()
