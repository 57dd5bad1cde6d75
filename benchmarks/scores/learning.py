"""What do the learners score with default settings, through a server?

    python -m benchmarks.scores.learning                # PPO on five tasks, three seeds each
    python -m benchmarks.scores.learning Pendulum-v1    # only these

Runs go into runs/learning/, and those that are there already are reused.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from agentclient.learn.runs.curves import running_mean
from agentclient.learn.runs.directory import read_episodes

# The target, and the published scores of RL Baselines3 Zoo and of CleanRL.
TASKS = {
    "CartPole-v1": (495, 500, 490),
    "Acrobot-v1": (-90, -73.5, -86.4),
    "Pendulum-v1": (-200, -172, None),
    "LunarLander-v3": (200, 242, None),
    "Hopper-v5": (2000, 2410, 2383),
}
SEEDS = (1, 2, 3)


def summary_of(run: Path, env: str, seed: int) -> Any:
    if not run.exists():
        flags = ["--env", env, "--seed", str(seed), "--eval-episodes", "100", "--out", str(run)]
        subprocess.run(
            [sys.executable, "-m", "agentclient", "train", *flags], stdout=sys.stderr, check=True
        )
    return json.loads((run / "summary.json").read_text())


def draw(axes: Any, env: str, runs: list[Path]) -> None:
    for run in runs:
        episodes = read_episodes(run)
        means = running_mean([each.total_reward for each in episodes])
        axes.plot([each.step / 1000 for each in episodes], means, color="C0", linewidth=1)
    for score, name, style in zip(TASKS[env][1:], ("SB3 Zoo", "CleanRL"), ("--", ":"), strict=True):
        if score is not None:
            axes.axhline(score, color="grey", linestyle=style, linewidth=1, label=name)
    axes.set(title=env, xlabel="thousand steps")
    axes.legend(loc="lower right", frameon=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=list(TASKS))
    parser.add_argument("--runs", type=Path, default=Path("runs/learning"))
    parser.add_argument("--plot", type=Path, default=Path("runs/learning/curves.png"))
    flags = parser.parse_args()
    figure = Figure(figsize=(3 * len(flags.envs), 3), layout="constrained")
    table = [
        "| environment | steps | evaluation, by seed | median | target |",
        "|---|--:|--:|--:|--:|",
    ]
    for env, axes in zip(
        flags.envs, figure.subplots(1, len(flags.envs), squeeze=False)[0], strict=True
    ):
        runs = [flags.runs / f"{env}-{seed}" for seed in SEEDS]
        summaries = [summary_of(run, env, seed) for run, seed in zip(runs, SEEDS, strict=True)]
        scores = [each["evaluation"]["mean_return"] for each in summaries]
        by_seed = ", ".join(f"{score:.1f}" for score in scores)
        steps = summaries[0]["steps"]
        table.append(
            f"| {env} | {steps:,} | {by_seed} | {np.median(scores):.1f} | {TASKS[env][0]} |"
        )
        draw(axes, env, runs)
    figure.supylabel("training return")
    figure.savefig(flags.plot, dpi=90)
    print("\n".join(table))


if __name__ == "__main__":
    main()
