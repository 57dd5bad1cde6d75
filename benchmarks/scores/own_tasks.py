"""Do the defaults learn a task with action masks, and one with an image and a cue?

    python -m benchmarks.scores.own_tasks                # both learners, after `make cpp`
    python -m benchmarks.scores.own_tasks agentclient    # only this one

A masked action would end the Taxi training with an error.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import agentclient
from benchmarks.harness.timing import table

TASKS = Path(__file__).parents[1] / "harness/tasks.py"
SEEDS = (1, 2, 3)


def score(learner: str, address: str, flags: list[str], seed: int) -> float:
    command = [Path(sys.executable).with_name(learner), "train", "--server", address, *flags]
    command += ["--seed", str(seed), "--on-failure", "raise", "--eval-episodes", "1000"]
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([*command, "--device", "cpu", "--out", out], check=True, stdout=sys.stderr)
        return json.loads(Path(out, "summary.json").read_text())["evaluation"]["mean_return"]


if __name__ == "__main__":
    rows = []
    for name, spec, wrappers, flags in [
        ("Taxi-v4", "Taxi-v4", [f"{TASKS}:StrictTaxi"], ["--action-mask"]),
        ("image and cue", f"{TASKS}:CuedImage", [], ["--steps", "40000"]),
    ]:
        with agentclient.launch(spec, wrappers=wrappers) as server:
            for learner in sys.argv[1:] or ["agentclient", "agentclient-cpp"]:
                scores = [score(learner, server.address, flags, seed) for seed in SEEDS]
                rows.append([name, learner, ", ".join(f"{each:.3f}" for each in scores)])
    print(table(["task", "learner", "evaluation, by seed"], rows))
