"""Do the default settings solve CartPole on every seed, with the same weights over each transport?

python benchmarks/cartpole.py [ppo|reinforce]
"""

import sys
import tempfile
from pathlib import Path

from timing import table

import agentclient

if __name__ == "__main__":
    algo, rows = (sys.argv[1:] or ["ppo"])[0], []
    with agentclient.launch("CartPole-v1") as server:
        for seed in range(5):
            row, weights = [str(seed)], set()
            for transport in ("shm", "grpc"):
                with tempfile.TemporaryDirectory() as out:
                    summary = agentclient.train(
                        server=server.address, algo=algo, transport=transport, seed=seed, out=out
                    )
                    weights.add(Path(out, "policy.safetensors").read_bytes())
                row.append(
                    f"{summary['evaluation']['mean_return']:.1f} in {summary['seconds']:.1f} s"
                )
            rows.append([*row, "yes" if len(weights) == 1 else "no"])
    print(table(["seed", "shared memory", "gRPC", "same weights"], rows))
