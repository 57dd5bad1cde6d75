"""What do a snapshot and a restore cost, beside a bare fork of the same worker?

python -m benchmarks.serving.snapshots
"""

import time
from collections.abc import Callable
from time import perf_counter

import numpy as np
import psutil

import agentclient
from benchmarks.harness.serving import megabytes, serve
from benchmarks.harness.timing import SIMULATORS, table

ENVS = ("CartPole-v1", "LunarLander-v3", "HalfCheetah-v5")
ROUNDS, KEPT, RESTORES = 50, 200, 2_000


def timed(call: Callable[..., object], *arguments: object) -> tuple[float, object]:
    time.sleep(0.01)  # The last call's processes end meanwhile.
    start = perf_counter()
    result = call(*arguments)
    return perf_counter() - start, result


def one_round(env: agentclient.RemoteEnv) -> list[float]:
    """A step follows each, since after a fork the first write to each page copies it."""
    time.sleep(0.01)
    bare = env.call("time_fork")
    env.reset()
    taking, snapshot = timed(env.snapshot)
    env.reset()
    restoring, _ = timed(env.restore, snapshot)
    env.reset()
    snapshot.release()
    return [bare, taking, restoring]


def family(server: psutil.Process) -> list[psutil.Process]:
    time.sleep(1)
    return [server, *server.children(recursive=True)]


def costs(name: str) -> list[str]:
    flags = ("--env", name, "--wrapper", f"{SIMULATORS}:Forking")
    with serve(*flags) as (address, server), agentclient.make(address) as env:
        env.reset()
        bare, *ours = np.median([one_round(env) for _ in range(ROUNDS)], 0)
        before, kept = megabytes(family(server)), []
        while len(kept) < KEPT:
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
            kept.append(env.snapshot())
        memory = megabytes(family(server)) - before
    cells = [f"{1e3 * each:.1f} ({each / bare:.1f}×)" for each in ours]
    return [name, f"{1e3 * bare:.1f}", *cells, f"{memory:,.0f}"]


def leaks() -> str:
    with serve("--env", ENVS[0]) as (address, server), agentclient.make(address) as env:
        env.reset()
        snapshot = env.snapshot()

        def after(restores: int) -> list[object]:
            for _ in range(restores):
                env.restore(snapshot)
                env.step(0)
            everyone = [psutil.Process(), *family(server)]
            descriptors = sum(each.num_fds() for each in everyone)
            return [len(everyone), descriptors, f"{megabytes(everyone):.1f}"]

        rows = [["100", *after(100)], [f"{RESTORES:,} more", *after(RESTORES)]]
    return table(["after restores", "processes", "descriptors", "MB"], rows)


if __name__ == "__main__":
    header = ["median ms", "bare fork", "snapshot", "restore", f"MB for {KEPT} snapshots"]
    print(table(header, map(costs, ENVS)), leaks(), sep="\n\n")
