"""How do throughput, memory and CPU time change with the number of environments and workers?

python benchmarks/scaling.py
"""

import contextlib
import time
from typing import Any

import gymnasium
import numpy as np
import psutil
from timing import alternate, ratio, table

import agentclient
from envserver.wire.timing import seconds_per_step, stepper

ENV = "CartPole-v1"
SHAPES = [(1, 1), (8, 1), (8, 2), (64, 1), (64, 2), (64, 8), (640, 2), (640, 8)]  # Envs, workers.


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def main() -> None:
    contenders: dict[Any, Any] = {}
    workers_of = {}
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(agentclient.launch(ENV))
        ends = [psutil.Process(), psutil.Process(server.pid)]
        for count, workers in SHAPES:
            others = set(ends[1].children())
            envs = stack.enter_context(agentclient.make_vec(server.address, count, workers=workers))
            workers_of[count, workers] = list(set(ends[1].children()) - others)
            contenders[count, workers] = stepper(envs)
            contenders[count, 0] = stepper(gymnasium.make_vec(ENV, count, "sync"))
        times = alternate(contenders, rounds=9, seconds=0.12)
        rows = []
        for count, workers in SHAPES:
            ours, processes = times[count, workers], workers_of[count, workers]
            cpu, start = cpu_seconds(ends + processes), time.perf_counter()
            seconds_per_step(contenders[count, workers], 0.7)
            cores = (cpu_seconds(ends + processes) - cpu) / (time.perf_counter() - start)
            megabytes = sum(each.memory_full_info().pss for each in processes) / 1e6
            rate = count / np.median([each.mean() for each in ours])
            speed = ratio(times[count, 0], ours, np.mean)
            rows.append(
                [
                    count,
                    workers,
                    f"{rate:,.0f}",
                    f"{speed:.2f}×",
                    f"{cores:.1f}",
                    f"{megabytes:.0f}",
                ]
            )
    header = [
        "CartPoles",
        "workers",
        "steps/s",
        "against SyncVectorEnv",
        "cores busy",
        "workers' MB",
    ]
    print(table(header, rows), end="\n\n")
    print(f"- rate with 8 / 2 workers, at 64: {ratio(times[64, 2], times[64, 8], np.mean):.2f}")
    print(f"- rate with 8 / 2 workers, at 640: {ratio(times[640, 2], times[640, 8], np.mean):.2f}")
    print(
        f"- time per environment, 640 / 64: {ratio(times[640, 2], times[64, 2], np.mean) / 10:.2f}"
    )
    print(f"- an idle session, with its server and client: {idle_share():.1%} of a core")


def idle_share(seconds: float = 10) -> float:
    with agentclient.launch(ENV) as server, agentclient.make_vec(server.address, 8) as envs:
        stepper(envs)()
        everyone = [psutil.Process(), *psutil.Process().children(recursive=True)]
        before = cpu_seconds(everyone)
        time.sleep(seconds)
        return (cpu_seconds(everyone) - before) / seconds


if __name__ == "__main__":
    main()
