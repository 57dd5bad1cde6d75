"""How does one vector scale over servers, and what does each server cost the learner?

python -m benchmarks.serving.servers
"""

import contextlib
import itertools
import time
from typing import Any

import numpy as np

import agentclient
from benchmarks.harness.timing import SIMULATORS, TRANSPORTS, table
from envserver.timing import PASSES

SERVERS, WORKERS = 8, 4
STEP_SECONDS = 0.01  # Of a Sleeper.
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


def measure(envs: Any, first_ready: bool, seconds: float) -> tuple[float, float]:
    """Steps a second, and this process's busy seconds for each, gRPC's threads included."""
    envs.reset()  # It waits for what is still running.
    idle, steps = np.arange(envs.num_envs), 0
    start, busy = time.perf_counter(), time.process_time()
    while (elapsed := time.perf_counter() - start) < seconds:
        if first_ready:
            envs.send(np.zeros(len(idle), np.int64), idle)
            idle = envs.recv()[-1]
        else:
            envs.step(np.zeros(len(idle), np.int64))
        steps += len(idle)
    return steps / elapsed, (time.process_time() - busy) / steps


def scaling() -> None:
    rows = []
    with contextlib.ExitStack() as servers:
        addresses = start(servers)
        for (transport, name), first_ready in itertools.product(TRANSPORTS.items(), (False, True)):
            with contextlib.ExitStack() as stack:
                vectors = [vector(stack, addresses[:count], transport) for count in COUNTS]
                rounds = [
                    [measure(envs, first_ready, 0.3) for envs in vectors] for _ in range(PASSES)
                ]
            rates, costs = np.transpose(rounds, (2, 0, 1))
            shares = np.median(rates / rates[:, :1] / COUNTS, 0)
            cost = WORKERS * np.median(costs[:, -1])
            rows.append(
                [
                    f"{name}, {'first-ready' if first_ready else 'lock-step'}",
                    *(
                        f"{r:,.0f} ({s:.0%})"
                        for r, s in zip(np.median(rates, 0), shares, strict=True)
                    ),
                    f"{1e6 * cost:.0f}",
                    f"{STEP_SECONDS / cost:.0f}",
                ]
            )
    counts = [f"{count} server{'s' * (count > 1)}" for count in COUNTS]
    print(table(["steps/s (of linear)", *counts, "c, µs", "T / c"], rows))


def heavy_tails() -> None:
    with contextlib.ExitStack() as stack:
        envs = vector(stack, start(stack, heavy_tail=True), "tcp")
        envs.reset(seed=0)
        rounds = np.array(
            [[measure(envs, mode, 1)[0] for mode in (False, True)] for _ in range(PASSES)]
        )
    lock_step, first_ready = np.median(rounds, 0)
    print(
        f"\nWith heavy-tailed step times on {SERVERS} servers over tcp, lock-step makes "
        f"{lock_step:,.0f} steps/s and\nfirst-ready {first_ready:,.0f}. The median ratio is "
        f"{np.median(rounds[:, 1] / rounds[:, 0]):.1f}."
    )


if __name__ == "__main__":
    scaling()
    heavy_tails()
