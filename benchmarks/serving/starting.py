"""How long does it take to get eight CartPoles to their first reset, and in how much memory?

python -m benchmarks.serving.starting
"""

import contextlib
from time import perf_counter

import gymnasium
import numpy as np
import psutil

import agentclient
from benchmarks.harness.serving import megabytes, serve, workers_of
from benchmarks.harness.timing import table
from envserver.timing import PASSES

ENV, COUNT = "CartPole-v1", 8


def open_workers(address: str, server: psutil.Process) -> tuple[float, float]:
    start = perf_counter()
    with agentclient.make_vec(address, COUNT, workers=COUNT) as envs:
        envs.reset()
        return perf_counter() - start, megabytes(workers_of(server))


def construct_drop_in() -> tuple[float, float]:
    """Its memory is that of its workers and its reaper."""
    others, start = set(psutil.Process().children(recursive=True)), perf_counter()
    with agentclient.AsyncVectorEnv([lambda: gymnasium.make(ENV)] * COUNT) as envs:
        envs.reset()
        seconds = perf_counter() - start
        return seconds, megabytes([*{*psutil.Process().children(recursive=True)} - others])


def main() -> None:
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(serve("--env", ENV, "--start", s)) for s in ("auto", "exec")]
        rounds = [
            [*(open_workers(*server) for server in servers), construct_drop_in()]
            for _ in range(PASSES)
        ]
    names = ["8 workers, forked", "8 workers, `--start exec`", "`agentclient.AsyncVectorEnv`"]
    medians = np.median(rounds, 0)
    rows = [[name, f"{s:.2f}", f"{mb:.0f}"] for name, (s, mb) in zip(names, medians, strict=True)]
    print(table(["until the first reset", "seconds", "MB"], rows))
    time, memory = np.median([np.divide(each[1], each[0]) for each in rounds], 0)
    print(f"\nForking is {time:.1f} times as fast, in {1 / memory:.0%} of the memory.")


if __name__ == "__main__":
    main()
