"""What do first-ready stepping and more workers buy, when simulators wait?

python benchmarks/waiting.py
"""

import statistics
import tempfile
from typing import Any

from timing import SIMULATORS, table

import agentclient

SEEDS = (1, 2, 3)


def compare(wrapper: str, ways: dict[str, dict[str, Any]], **settings: Any) -> list[list[str]]:
    summaries: dict[str, list[Any]] = {name: [] for name in ways}
    with agentclient.launch("CartPole-v1", wrappers=[f"{SIMULATORS}:{wrapper}"]) as server:
        for seed in SEEDS:
            for name, way in ways.items():
                with tempfile.TemporaryDirectory() as out:
                    summary = agentclient.train(
                        server=server.address,
                        out=out,
                        seed=seed,
                        eval_episodes=0,
                        **way,
                        **settings,
                    )
                summaries[name].append(summary)
    return [
        [
            name,
            f"{statistics.median(each['steps'] / each['seconds'] for each in runs):,.0f}",
            f"{statistics.median(each['seconds'] for each in runs):.1f}",
        ]
        for name, runs in summaries.items()
    ]


if __name__ == "__main__":
    modes = {"lock-step": {}, "first-ready": {"first_ready": True}}
    rows = compare("Uneven", modes, workers=8, steps=3072, rollout_steps=128, epochs=4)
    print(table(["uneven steps, 8 workers", "steps/s", "seconds"], rows), end="\n\n")
    workers = {"1 worker": {"workers": 1}, "3 workers": {"workers": 3}}
    rows = compare("Slow", workers, num_envs=6, stop_at_threshold=True)
    print(table(["slow steps, 6 environments", "steps/s", "seconds to solve"], rows))
