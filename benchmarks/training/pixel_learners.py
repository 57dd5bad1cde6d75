"""How quickly does each PPO train on Atari, at equal settings and on the CPU?

    python -m benchmarks.training.pixel_learners                # after `make cpp setup`
    python -m benchmarks.training.pixel_learners agentclient    # only this one of ours

All have 8 Pongs behind the same wrappers, the Nature CNN, and the settings of the atari preset.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import stable_baselines3
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

import agentclient
from benchmarks.harness.timing import table
from envserver.timing import PASSES

ENV = "ALE/Pong-v5"
ENVS, STEPS = 8, 1024
THREADS = len(os.sched_getaffinity(0))


def make_pong() -> gymnasium.Env[Any, Any]:
    """As `--preset atari` makes it."""
    env = gymnasium.wrappers.AtariPreprocessing(gymnasium.make(f"ale_py:{ENV}", frameskip=1))
    return gymnasium.wrappers.FrameStackObservation(env, 4)


def sb3(envs: VecEnv) -> float:
    settings = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "clip_range": 0.1}
    model = stable_baselines3.PPO(
        "CnnPolicy", envs, 2.5e-4, ent_coef=0.01, device="cpu", **settings
    )
    model.learn(0)  # The first reset, which our learners do not count either.
    start = time.perf_counter()
    model.learn(STEPS, reset_num_timesteps=False)
    return model.num_timesteps / (time.perf_counter() - start)


def ours(learner: str, address: str) -> float:
    flags = f"--server {address} --steps {STEPS} --threads {THREADS} --device cpu --eval-episodes 0"
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name(learner), "train", *flags.split(), "--out", out]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        summary = json.loads(Path(out, "summary.json").read_text())
    return summary["steps"] / summary["seconds"]


def main() -> None:
    torch.set_num_threads(THREADS)
    makers = [make_pong] * ENVS
    vectors = [SubprocVecEnv(makers, "fork"), DummyVecEnv(makers)]  # Forked before any thread runs.
    theirs = {f"SB3, {type(each).__name__}": partial(sb3, each) for each in vectors}
    with agentclient.launch(ENV, preset="atari") as server:
        learners = sys.argv[1:] or ["agentclient", "agentclient-cpp"]
        ways = {name: partial(ours, name, server.address) for name in learners} | theirs
        rounds = [{name: way() for name, way in ways.items()} for _ in range(PASSES)]
    for each in vectors:
        each.close()
    rows = []
    for name in ways:
        rate = statistics.median(each[name] for each in rounds)
        ratio = statistics.median(each[name] / max(map(each.get, theirs)) for each in rounds)
        rows.append([name, f"{rate:.0f}", f"{ratio:.2f}×"])
    print(table(["learner", "steps a second", "against the quicker SB3"], rows))


if __name__ == "__main__":
    main()
