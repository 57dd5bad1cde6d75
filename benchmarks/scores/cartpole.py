"""Do the default settings solve CartPole-v1 on every seed, in Python and in C++?

python -m benchmarks.scores.cartpole [--algo reinforce] [--python 30] [--cpp 10] [--first-seed 0]

Each training goes through a server. Its saved policy then plays 100 episodes of a local
environment, taking the likeliest action. The exit code is 1 if any mean return is below 475.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium

import agentclient
from benchmarks.harness.timing import table

ENV, BAR, EPISODES = "CartPole-v1", 475, 100


def train_in_python(address: str, algo: str, seed: int, out: str) -> None:
    agentclient.train(server=address, algo=algo, seed=seed, out=out, eval_episodes=0)


def train_in_cpp(address: str, algo: str, seed: int, out: str) -> None:
    flags = [f"--server={address}", f"--algo={algo}", f"--seed={seed}", f"--out={out}"]
    command = [Path(sys.executable).with_name("agentclient-cpp"), "train", *flags]
    subprocess.run([*command, "--eval-episodes=0"], check=True, stdout=subprocess.DEVNULL)


def score(run: str) -> float:
    policy, env, total = agentclient.load(run), gymnasium.make(ENV), 0.0
    for episode in range(EPISODES):
        observation, ended = env.reset(seed=episode)[0], False
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(policy.predict(observation))
            total, ended = total + float(reward), terminated or truncated
    return total / EPISODES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--algo", choices=["ppo", "reinforce"], default="ppo")
    parser.add_argument("--python", type=int, default=30, metavar="SEEDS")
    parser.add_argument("--cpp", type=int, default=10, metavar="SEEDS", help="needs `make cpp`")
    parser.add_argument("--first-seed", type=int, default=0)
    flags = parser.parse_args()
    learners = [("Python", train_in_python, flags.python), ("C++", train_in_cpp, flags.cpp)]
    rows, worst = [], float(BAR)
    with agentclient.launch(ENV) as server:
        for name, train, count in filter(lambda learner: learner[2], learners):
            scores, summaries = [], []
            for seed in range(flags.first_seed, flags.first_seed + count):
                with tempfile.TemporaryDirectory() as out:
                    train(server.address, flags.algo, seed, out)
                    scores.append(score(out))
                    summaries.append(json.loads(Path(out, "summary.json").read_text()))
                print(f"{name}, seed {seed}: {scores[-1]:.1f}", file=sys.stderr)
            solved = f"{sum(each >= BAR for each in scores)} of {count}"
            steps = max(each["steps"] for each in summaries)
            seconds = statistics.median(each["seconds"] for each in summaries)
            rows.append([name, f"{steps:,}", solved, f"{min(scores):.1f}", f"{seconds:.1f}"])
            worst = min(worst, *scores)
    print(table(["learner", "steps", f"seeds at {BAR} or more", "lowest", "median seconds"], rows))
    sys.exit(worst < BAR)


if __name__ == "__main__":
    main()
