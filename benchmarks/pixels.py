"""Does CNN PPO beat a random policy on Breakout, on a CPU and in minutes?

python benchmarks/pixels.py
"""

from __future__ import annotations

import tempfile

import gymnasium
import numpy as np

import agentclient

STEPS, EPISODES = 200_000, 30


def random_score(address: str) -> float:
    with gymnasium.wrappers.RecordEpisodeStatistics(agentclient.make(address)) as env:
        env.action_space.seed(0)
        env.reset(seed=0)
        while env.episode_count < EPISODES:
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
        return float(np.mean(env.return_queue))


if __name__ == "__main__":
    with (
        agentclient.launch("ALE/Breakout-v5", preset="atari") as server,
        tempfile.TemporaryDirectory() as out,
    ):
        random = random_score(server.address)
        summary = agentclient.train(
            server=server.address,
            steps=STEPS,
            eval_episodes=EPISODES,
            threads=1,
            out=out,
            verbose=True,
        )
    trained = summary["evaluation"]["mean_return"]
    print(f"random {random:.2f}, trained {trained:.2f}: {trained / random:.1f} times")
