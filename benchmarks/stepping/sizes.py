"""How does a step's latency grow with the observation?

python -m benchmarks.stepping.sizes [PLOT.png]
"""

import contextlib
import functools
import sys

import numpy as np
from matplotlib.figure import Figure

import agentclient
from benchmarks.harness.bare import BareGrpc, BareSocket
from benchmarks.harness.serving import serve
from benchmarks.harness.simulators import Blob
from benchmarks.harness.timing import SIMULATORS, TRANSPORTS, alternate, ratio, table
from envserver.timing import stepper

SIZES = {"16 B": 16, "28 kB": 28_224, "400 kB": 400_000, "6 MB": 6_220_800}
PAIRS = [("tcp", "bare socket"), ("gRPC", "bare grpcio")]


def remote(address: str, size: int) -> dict[str, agentclient.RemoteEnv]:
    return {
        name: agentclient.make(address, transport=transport, env_kwargs={"size": size})
        for transport, name in TRANSPORTS.items()
    }


def measure(envs: dict) -> dict[str, list[np.ndarray]]:
    with contextlib.ExitStack() as stack:
        steps = {name: stepper(stack.enter_context(env)) for name, env in envs.items()}
        return alternate(steps)


def contenders(address: str, size: int) -> dict:
    make = functools.partial(Blob, size)
    bare = {"bare socket": BareSocket(make), "bare grpcio": BareGrpc(make)}
    return {"in process": make()} | remote(address, size) | bare


def draw(medians: list[dict[str, float]], path: str) -> None:
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for way in medians[0]:
        style = ":" if way.startswith("bare") else "o-"
        axes.loglog(list(SIZES.values()), [each[way] for each in medians], style, label=way)
    axes.set(xlabel="bytes in an observation", ylabel="median µs a step")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    flags = ["--env-kwarg=size=1", "--allow-kwarg=size"]
    with serve("--env", f"{SIMULATORS}:Blob", *flags) as (address, _):
        found = [measure(contenders(address, size)) for size in SIZES.values()]
        medians = [{w: 1e6 * np.median(np.concatenate(t)) for w, t in f.items()} for f in found]
        rows = [
            [
                name,
                *(f"{each:,.1f}" if each < 100 else f"{each:,.0f}" for each in row.values()),
                *(f"{ratio(times[ours], times[bare]):.2f}×" for ours, bare in PAIRS),
            ]
            for name, row, times in zip(SIZES, medians, found, strict=True)
        ]
        header = ["median µs", *medians[0], *(f"{ours} against bare" for ours, _ in PAIRS)]
        print(table(header, rows))
    if sys.argv[1:]:
        draw(medians, sys.argv[1])


if __name__ == "__main__":
    main()
