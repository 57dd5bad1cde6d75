"""Does every way of asking 8 CartPoles cost what a step with an int64 array does?

python -m benchmarks.stepping.calls
"""

import contextlib

import numpy as np

import agentclient
from benchmarks.harness.timing import TRANSPORTS, alternate, ratio, table

COUNT, STEP = 8, "µs a step"


def times(address: str, transport: str) -> dict[str, float]:
    """Each call's time against that of the step."""
    array = np.zeros(COUNT, np.int64)
    listed, narrow = array.tolist(), array.astype(np.int32)
    with contextlib.ExitStack() as stack:
        envs, restarting = [
            stack.enter_context(agentclient.make_vec(address, COUNT, transport=transport, **more))
            for more in ({}, {"on_failure": "restart"})
        ]
        envs.reset(seed=0), restarting.reset(seed=0)
        calls = {
            STEP: lambda: envs.step(array),
            "a list": lambda: envs.step(listed),
            "int32": lambda: envs.step(narrow),
            "`send` and `recv`": lambda: (envs.send(array), envs.recv(COUNT)),
            "with restarts": lambda: restarting.step(array),
            "`reset`": envs.reset,
            "`get_attr`": lambda: envs.get_attr("gravity"),
        }
        found = alternate(calls, 0.1)
    step = found.pop(STEP)
    ratios = {name: ratio(each, step, np.mean) for name, each in found.items()}
    return {STEP: 1e6 * np.median([each.mean() for each in step])} | ratios


if __name__ == "__main__":
    with agentclient.launch("CartPole-v1") as server:
        found = {transport: times(server.address, transport) for transport in TRANSPORTS}
    rows = [
        [TRANSPORTS[transport], f"{row.pop(STEP):.0f}", *(f"{each:.2f}×" for each in row.values())]
        for transport, row in found.items()
    ]
    print(table(["transport", STEP, *found["shm"]], rows))
