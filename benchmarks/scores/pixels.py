"""Does CNN PPO beat a random policy, with the presets' settings?

python -m benchmarks.scores.pixels breakout
python -m benchmarks.scores.pixels airstriker --out runs/airstriker
python -m benchmarks.scores.pixels pong              # for a GPU
"""

from __future__ import annotations

import argparse
import tempfile

import gymnasium
import numpy as np

import agentclient

EPISODES = 30
GAMES = {
    "breakout": ("ALE/Breakout-v5", "atari", 200_000),
    "airstriker": ("Airstriker-Genesis-v0", "retro", 100_000),
    "pong": ("ALE/Pong-v5", "atari", 2_000_000),
}


def random_score(address: str) -> float:
    with gymnasium.wrappers.RecordEpisodeStatistics(agentclient.make(address)) as env:
        env.action_space.seed(0)
        env.reset(seed=0)
        while env.episode_count < EPISODES:
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
        return float(np.mean(env.return_queue))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game", nargs="?", choices=GAMES, default="breakout")
    parser.add_argument("--out", help="keep the run in this directory")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=1)
    flags = parser.parse_args()
    env, preset, steps = GAMES[flags.game]
    with agentclient.launch(env, preset=preset) as server, tempfile.TemporaryDirectory() as out:
        summary = agentclient.train(
            server=server.address,
            steps=steps,
            seed=flags.seed,
            eval_episodes=EPISODES,
            threads=flags.threads,
            out=flags.out or out,
            timeout=None,
            verbose=True,
        )
        random = random_score(server.address)
    trained, minutes = summary["evaluation"]["mean_return"], summary["seconds"] / 60
    print(f"random {random:.2f}, trained {trained:.2f}, after {minutes:.1f} minutes")


if __name__ == "__main__":
    main()
