"""How fast is each transport, and the drop-in vector, against the same work in process?

python -m benchmarks.stepping.vectors
"""

import contextlib
import os
import subprocess
import sys

import numpy as np

import agentclient
from benchmarks.harness.timing import TRANSPORTS, alternate, ratio, table
from benchmarks.harness.works import WORKS, Work
from envserver.timing import stepper

LOCAL, DROP_IN, PURE = "µs in process", "drop-in", "pure Python"
COLUMNS = TRANSPORTS | {DROP_IN: DROP_IN, PURE: PURE}


def speeds(work: Work, transports: list[str]) -> dict[str, float]:
    """The microseconds of a step in process, and each way's steps per second against that."""
    with contextlib.ExitStack() as stack:
        envs = {LOCAL: work.in_process()}
        envs.update(zip(transports, work.served(stack, *transports), strict=True))
        if len(transports) > 1 and work.count > 1 and not work.is_native:
            envs[DROP_IN] = stack.enter_context(agentclient.AsyncVectorEnv(work.env_fns()))
        times = alternate({name: stepper(env) for name, env in envs.items()})
    local = times.pop(LOCAL)
    found = {name: ratio(local, each, np.mean) for name, each in times.items()}
    return found | {LOCAL: 1e6 * np.median([each.mean() for each in local])}


def pure_speed(name: str) -> float:
    """Both ends choose their core when they start, so this takes another process."""
    pure = os.environ | {"ENVSERVER_PURE": "1"}
    return float(subprocess.check_output([sys.executable, "-m", __spec__.name, name], env=pure))


def measure(name: str) -> dict[str, float]:
    return speeds(WORKS[name], [*TRANSPORTS]) | {PURE: pure_speed(name)}


def main() -> None:
    rows = []
    for name in WORKS:
        found = measure(name)
        cells = [f"{found[way]:.3g}×" if way in found else "" for way in COLUMNS]
        rows.append([name, f"{found[LOCAL]:,.0f}", *cells])
    print(table(["work", LOCAL, *COLUMNS.values()], rows))


if __name__ == "__main__":
    print(speeds(WORKS[sys.argv[1]], ["shm"])["shm"]) if sys.argv[1:] else main()
