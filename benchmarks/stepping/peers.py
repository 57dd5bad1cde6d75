"""How fast are we beside the alternatives, on the same work in the same run?

    .venv-peers/bin/python -m benchmarks.stepping.peers

`make bench` sets that virtual environment up.
"""

import contextlib
import multiprocessing
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import envpool
import numpy as np
import rlmesh.numpy
from gymnasium.vector import AsyncVectorEnv, VectorEnv
from stable_baselines3.common.vec_env import SubprocVecEnv

from benchmarks.harness.timing import alternate, headline, ratio, table
from benchmarks.harness.works import WORKS
from envserver.timing import stepper

LOCAL, OURS = "in process", "envserver"
COLUMNS = [OURS, "AsyncVectorEnv", "SubprocVecEnv", "EnvPool", "RLMesh"]
POOLS = {
    "8 CartPole": {"task_id": "CartPole-v1"},
    "64 CartPole": {"task_id": "CartPole-v1"},
    "8 HalfCheetah": {"task_id": "HalfCheetah-v5"},
    "8 Pong": {"task_id": "Pong-v5", "repeat_action_probability": 0.25},
    "8 Pong, native": {"task_id": "Pong-v5", "repeat_action_probability": 0.0},
}


class Foreign(VectorEnv[Any, Any, Any]):
    """Gives a peer's vector the seeding and the batched action space that `stepper` wants."""

    def __init__(self, envs: Any, like: VectorEnv[Any, Any, Any]) -> None:
        self.action_space, self.step, self._envs = like.action_space, envs.step, envs

    def reset(self, **_: Any) -> Any:
        return self._envs.reset()


@contextlib.contextmanager
def rlmesh_vector(count: int) -> Iterator[Any]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"127.0.0.1:{port}"
    env = f"gymnasium.make_vec('CartPole-v1', {count}, 'sync')"
    program = f"import gymnasium, rlmesh; rlmesh.EnvServer({env}, {address!r}).serve()"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not is_listening(port):
                time.sleep(0.1)
            yield rlmesh.numpy.RemoteVectorEnv(address)
        finally:
            server.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def contenders(stack: contextlib.ExitStack, name: str) -> dict[str, Any]:
    work = WORKS[name]
    local = work.in_process()
    envs = {LOCAL: local, OURS: work.served(stack, "shm")[0]}
    envs["EnvPool"] = Foreign(envpool.make_gymnasium(num_envs=work.count, **POOLS[name]), local)
    if not work.is_native:
        asynchronous = AsyncVectorEnv(work.env_fns(), context="forkserver")
        subprocesses = SubprocVecEnv(work.env_fns(), "forkserver")
        stack.callback(asynchronous.close)
        stack.callback(subprocesses.close)
        envs |= {"AsyncVectorEnv": asynchronous, "SubprocVecEnv": Foreign(subprocesses, local)}
    if work.env == "CartPole-v1":
        envs["RLMesh"] = Foreign(stack.enter_context(rlmesh_vector(work.count)), local)
    return envs


def main() -> None:
    # Or each of their 128 subprocesses would import these for itself.
    libraries = ["stable_baselines3", "envpool", "rlmesh.numpy", "agentclient"]
    multiprocessing.set_forkserver_preload(libraries)
    rows = []
    for work in POOLS:
        with contextlib.ExitStack() as stack:
            steps = {name: stepper(envs) for name, envs in contenders(stack, work).items()}
            times = alternate(steps)
        speed = {name: ratio(times[LOCAL], times[name], np.mean) for name in times}
        if work in ("64 CartPole", "8 HalfCheetah", "8 Pong"):
            headline(
                f"In Python: {work}",
                {"EnvPool, in C++": ratio(times["EnvPool"], times[OURS], np.mean)},
            )
        rows.append([work, *(f"{speed[name]:.3g}×" if name in speed else "" for name in COLUMNS)])
    print(table(["work", *COLUMNS], rows))


if __name__ == "__main__":
    main()
