"""How do speed, memory and the client's work change with the environments and workers?

python -m benchmarks.serving.scaling
"""

import contextlib
import time

import gymnasium
import numpy as np
import psutil

import agentclient
from benchmarks.harness.serving import megabytes, serve, workers_of
from benchmarks.harness.timing import alternate, ratio, table
from envserver.timing import Step, stepper

ENV = "CartPole-v1"
SHAPES = [(8, 1), (8, 2), (64, 2), (64, 8), (64, 32), (640, 2), (640, 32)]  # Envs, workers.
FORMS = {
    "steps/s": "{:,.0f}",
    "against in process": "{:.2f}×",
    "client's µs": "{:.0f}",
    "workers' MB": "{:.0f}",
}


def client_microseconds(step: Step, steps: int = 500) -> float:
    """The processor time of this process for one step."""
    start = time.process_time()
    for _ in range(steps):
        step()
    return 1e6 * (time.process_time() - start) / steps


def measure(address: str, server: psutil.Process, shape: tuple[int, int]) -> dict[str, float]:
    count, workers = shape
    with agentclient.make_vec(address, count, workers=workers) as envs:
        steps = {"ours": stepper(envs), "local": stepper(gymnasium.make_vec(ENV, count, "sync"))}
        times = alternate(steps)
        return {
            "steps/s": count / np.median([each.mean() for each in times["ours"]]),
            "against in process": ratio(times["local"], times["ours"], np.mean),
            "client's µs": client_microseconds(steps["ours"]),
            "workers' MB": megabytes(workers_of(server)),
        }


def idle_share(seconds: float = 5) -> float:
    everyone = [psutil.Process(), *psutil.Process().children(recursive=True)]
    before = sum(sum(each.cpu_times()[:2]) for each in everyone)
    time.sleep(seconds)
    return (sum(sum(each.cpu_times()[:2]) for each in everyone) - before) / seconds


def main() -> None:
    with contextlib.ExitStack() as stack:
        address, server = stack.enter_context(serve("--env", ENV))
        found = {shape: measure(address, server, shape) for shape in SHAPES}
        rows = [
            [*k, *(form.format(v[name]) for name, form in FORMS.items())] for k, v in found.items()
        ]
        print(table(["CartPoles", "workers", *FORMS], rows))
        stepper(stack.enter_context(agentclient.make_vec(address, 8)))()
        print(f"\nAn idle session takes {idle_share():.1%} of a core, with its server and client.")


if __name__ == "__main__":
    main()
