"""How does one vector scale over servers, and what does each server cost the learner?

python benchmarks/servers.py
"""

import contextlib
import time
from typing import Any

import numpy as np
from timing import SIMULATORS, alternate, ratio, table

import agentclient
from envserver.wire.timing import Step, stepper

SERVERS, WORKERS = 8, 4
COUNTS = (1, 2, 4, 8)


def start(stack: contextlib.ExitStack, **kwargs: Any) -> list[str]:
    spec = f"{SIMULATORS}:Sleeper"
    return [
        stack.enter_context(agentclient.launch(spec, env_kwargs=kwargs)).address
        for _ in range(SERVERS)
    ]


def vector(stack: contextlib.ExitStack, addresses: list[str], transport: Any) -> Any:
    options = {"workers": WORKERS, "transport": transport}
    return stack.enter_context(agentclient.make_vec(addresses, WORKERS * len(addresses), **options))


def learner_seconds(step: Step, steps: int = 150) -> float:
    """Of processor time in this process, gRPC's threads included, for one step."""
    before = time.process_time()
    for _ in range(steps):
        step()
    return (time.process_time() - before) / steps


def scaling() -> None:
    rows = []
    with contextlib.ExitStack() as servers:
        addresses = start(servers)
        for transport, name in [("grpc", "gRPC"), ("shm", "shared memory")]:
            with contextlib.ExitStack() as stack:
                steps: Any = {n: stepper(vector(stack, addresses[:n], transport)) for n in COUNTS}
                times: Any = alternate(steps, rounds=7, seconds=0.3)
                for n in COUNTS:
                    rate = n * WORKERS / np.median([each.mean() for each in times[n]])
                    share = ratio(times[1], times[n], np.mean)
                    cost = 1e6 * learner_seconds(steps[n]) / n
                    rows.append([name, n, f"{rate:,.0f}", f"{share:.0%}", f"{cost:.0f}"])
    print(
        table(
            ["transport", "servers", "steps/s", "of linear", "learner's µs for each server"], rows
        )
    )


def rate(envs: Any, first_ready: bool, seconds: float = 3) -> float:
    idle, steps, start = np.arange(envs.num_envs), 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        if first_ready:
            envs.send(np.zeros(len(idle), np.int64), idle)
            idle = envs.recv()[-1]
        else:
            envs.step(np.zeros(len(idle), np.int64))
        steps += len(idle)
    envs.reset()  # It waits for what is still running.
    return steps / elapsed


def heavy_tails() -> None:
    with contextlib.ExitStack() as stack:
        envs = vector(stack, start(stack, heavy_tail=True), "grpc")
        envs.reset(seed=0)
        rounds = np.array([[rate(envs, False), rate(envs, True)] for _ in range(5)])
    lock_step, first_ready = np.median(rounds, 0)
    print(
        f"\nWith heavy-tailed step times on {SERVERS} servers over gRPC, lock-step makes "
        f"{lock_step:,.0f} steps/s and\nfirst-ready {first_ready:,.0f}. The median ratio is "
        f"{np.median(rounds[:, 1] / rounds[:, 0]):.1f}."
    )


if __name__ == "__main__":
    scaling()
    heavy_tails()
