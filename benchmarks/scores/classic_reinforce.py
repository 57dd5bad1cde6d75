"""How many episodes does textbook REINFORCE need for a running reward of 475 on CartPole?

python -m benchmarks.scores.classic_reinforce
"""

from __future__ import annotations

import tempfile

import agentclient

TARGET, MOST_EPISODES = 475, 1000


def episodes_to_solve(address: str, seed: int) -> int | None:
    running = 10.0

    def watch(progress: agentclient.Progress) -> bool:
        nonlocal running
        for total in progress.returns:
            running = 0.05 * total + 0.95 * running
        return running > TARGET or progress.episodes >= MOST_EPISODES

    with tempfile.TemporaryDirectory() as out:
        summary = agentclient.train(
            server=address,
            algo="reinforce",
            recipe="classic",
            seed=seed,
            eval_episodes=0,
            out=out,
            callback=watch,
        )
    return summary["episodes"] if running > TARGET else None


if __name__ == "__main__":
    with agentclient.launch("CartPole-v1") as server:
        results = [episodes_to_solve(server.address, seed) for seed in range(10)]
    print("episodes by seed:", ", ".join(str(each or "unsolved") for each in results))
    print(f"{sum(map(bool, results))} of 10 seeds within {MOST_EPISODES} episodes")
