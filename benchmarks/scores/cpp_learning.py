"""What does the C++ learner score with default settings?

python -m benchmarks.scores.cpp_learning        # after `make cpp`
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import agentclient
from benchmarks.harness.timing import table

ROOT = Path(__file__).parents[2]
TASKS = [
    *(("CartPole-v1", algo, over) for algo in ("ppo", "reinforce") for over in ("shm", "grpc")),
    ("Acrobot-v1", "ppo", "shm"),
    ("Pendulum-v1", "ppo", "shm"),
    (f"{ROOT}/cpp_client/examples/cartpole/cartpole_env.py:ForceCartPole-v0", "ppo", "shm"),
]


def score(address: str, algo: str, transport: str, seed: int, *more: str) -> float:
    flags = f"--server {address} --algo {algo} --transport {transport} --seed {seed}".split()
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("agentclient-cpp"), "train", *flags, *more]
        subprocess.run(
            [*command, "--out", out, "--eval-episodes", "100"], check=True, stdout=sys.stderr
        )
        return json.loads(Path(out, "summary.json").read_text())["evaluation"]["mean_return"]


def in_process(seed: int) -> str:
    command = [sys.executable, ROOT / "examples/native_reinforce.py", str(seed)]
    last = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-2:]
    return last[0] if last[1] == "episodes" else "unsolved"


if __name__ == "__main__":
    rows = []
    for env, algo, transport in TASKS:
        name = env.rpartition(":")[2]
        more = ["--steps=150000"] if name == "ForceCartPole-v0" else []  # It has no preset.
        with agentclient.launch(env) as server:
            scores = [score(server.address, algo, transport, seed, *more) for seed in (1, 2, 3)]
        by_seed = ", ".join(f"{each:.1f}" for each in scores)
        rows.append([name, algo, transport, by_seed, f"{statistics.median(scores):.1f}"])
    print(table(["environment", "algorithm", "transport", "by seed", "median"], rows))
    print("\nnativerl's episodes to solve, by seed:", ", ".join(map(in_process, range(10))))
