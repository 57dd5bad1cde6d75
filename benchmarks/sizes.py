"""How does a step's latency grow with the observation?

python benchmarks/sizes.py [PLOT.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from simulators import Blob
from timing import SIMULATORS, alternate, table

import agentclient
from envserver.wire.timing import stepper

SIZES = {"16 B": 16, "1 kB": 1000, "28 kB": 28_224, "400 kB": 400_000, "6 MB": 6_220_800}
WAYS = ("in process", "shared memory", "gRPC")


def microseconds(size: int) -> list[np.ndarray]:
    """The median and p99 of each way."""
    with (
        agentclient.launch(f"{SIMULATORS}:Blob", env_kwargs={"size": size}) as server,
        agentclient.make(server.address, transport="shm") as shm,
        agentclient.make(server.address, transport="grpc") as grpc,
    ):
        contenders = dict(zip(WAYS, map(stepper, (Blob(size), shm, grpc)), strict=True))
        times = alternate(contenders, rounds=7, seconds=0.12)
    return [1e6 * np.percentile(np.concatenate(times[way]), [50, 99]) for way in WAYS]


if __name__ == "__main__":
    found = np.array([microseconds(size) for size in SIZES.values()])
    rows = [
        [name, *(f"{a:,.1f} ({b:,.0f})" for a, b in row)]
        for name, row in zip(SIZES, found, strict=True)
    ]
    print(table(["observation; median (p99) µs", *WAYS], rows))
    if sys.argv[1:]:
        figure = Figure(figsize=(6, 3.4), layout="constrained")
        axes = figure.subplots()
        for index, way in enumerate(WAYS):
            axes.loglog(list(SIZES.values()), found[:, index, 0], "o-", label=way)
            axes.fill_between(list(SIZES.values()), *found[:, index].T, alpha=0.15)
        axes.set(xlabel="bytes in an observation", ylabel="µs a step, median to p99")
        axes.legend(frameon=False)
        figure.savefig(sys.argv[1], dpi=100)
