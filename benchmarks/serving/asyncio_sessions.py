"""What do many asyncio sessions cost, each in a process of its own and stepping once a second?

python -m benchmarks.serving.asyncio_sessions [--env SPEC...] [--sessions N...] [--seconds S]
"""

import argparse
import asyncio
import random
from time import perf_counter

import numpy as np
import psutil

import agentclient
from benchmarks.harness.serving import megabytes, workers_of
from benchmarks.harness.timing import table

HEADER = [
    "environment",
    "sessions",
    "s stepping",
    "s to open",
    "MB each",
    "step ms, median",
    "99th percentile",
]
HEADER += ["most", "failures", "threads: client, server", "s to close"]


async def play(env: agentclient.aio.AsyncEnv, first: float, seconds: int) -> list[float]:
    """A step's time counts from when it was due, so a busy event loop counts too."""
    times = []
    for due in first + np.arange(seconds):
        await asyncio.sleep(due - perf_counter())
        *_, terminated, truncated, _ = await env.step(env.action_space.sample())
        times.append(perf_counter() - due)
        if terminated or truncated:
            await env.reset()
    return times


async def start(address: str, seed: int) -> agentclient.aio.AsyncEnv:
    env = await agentclient.aio.make(address)
    await env.reset(seed=seed)
    return env


def memory(server: psutil.Process) -> float:
    return megabytes([psutil.Process(), server, *server.children(recursive=True)])


async def measure(address: str, server: psutil.Process, count: int, seconds: int) -> list[object]:
    before, began = memory(server), perf_counter()
    envs = await asyncio.gather(*(start(address, seed) for seed in range(count)))
    opening = perf_counter() - began
    assert len(workers_of(server)) == count
    began, phases = perf_counter() + 0.5, random.Random(0)
    plays = (play(env, began + phases.random(), seconds) for env in envs)
    outcomes = await asyncio.gather(*plays, return_exceptions=True)
    played = [each for each in outcomes if isinstance(each, list)]
    times = np.percentile(1e3 * np.concatenate(played), [50, 99, 100])
    each = (memory(server) - before) / count
    threads = f"{psutil.Process().num_threads()}, {server.num_threads()}"
    began = perf_counter()
    await asyncio.gather(*(env.close() for env in envs))
    figures = [f"{figure:.1f}" for figure in (opening, each, *times, perf_counter() - began)]
    return [f"{count:,}", seconds, *figures[:-1], count - len(played), threads, figures[-1]]


def row(env: str, count: int, seconds: int) -> list[object]:
    with agentclient.launch(env, max_sessions=count, max_workers=count) as server:
        figures = asyncio.run(measure(server.address, psutil.Process(server.pid), count, seconds))
    return [env.rpartition(":")[2], *figures]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", nargs="+", default=["CartPole-v1"])
    parser.add_argument("--sessions", type=int, nargs="+", default=[100, 1000])
    parser.add_argument(
        "--seconds", type=int, default=300, help="of stepping, for the most sessions"
    )
    flags = parser.parse_args()
    seconds = {count: flags.seconds * count // max(flags.sessions) for count in flags.sessions}
    print(table(HEADER, [row(env, *each) for env in flags.env for each in seconds.items()]))
