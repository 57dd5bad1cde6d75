"""What does the boundary cost a learner? One C++ agent in process and over each transport.

    python -m benchmarks.training.learners        # after `make cpp setup`

All figures are seconds of training alone, without start-up or evaluation.
"""

import collections
import json
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import nativerl
import numpy as np
import stable_baselines3
import tomlkit
import torch
from stable_baselines3.common.env_util import make_vec_env

import agentclient
from benchmarks.harness.timing import TRANSPORTS, headline, table
from envserver.timing import PASSES, median_ratio

ENV = "CartPole-v1"
REINFORCE = {"algo": "reinforce", "recipe": "classic", "steps": 5_000}
# RL Baselines3 Zoo's settings for CartPole, so that tuning our preset does not move these figures.
ZOO = {"rollout_steps": 32, "epochs": 20, "gamma": 0.98, "gae_lambda": 0.8, "learning_rate": 1e-3}
ZOO |= {"anneal_clip_range": True, "normalize_observations": False, "normalize_rewards": False}
PPO = ZOO | {"rollout_steps": 128, "minibatch_size": 256, "epochs": 4, "steps": 30_720}
SOLVE = ZOO | {"stop_at_threshold": True, "steps": 100_000}
TASKS = {"reinforce": REINFORCE, "ppo": PPO, "solve": SOLVE}
SEEDS = {"reinforce": PASSES, "ppo": PASSES, "solve": 3}
SB3 = "SB3, in process"

Timing = tuple[float, int]  # Seconds and steps.


def in_process(settings: dict[str, Any]) -> Timing:
    return (_one_env if settings.get("algo") == "reinforce" else _vector)(settings)


def _one_env(settings: dict[str, Any]) -> Timing:
    env = gymnasium.make(ENV)
    agent = nativerl.RLWrapper(env.observation_space, env.action_space, **settings)
    observation, _ = env.reset(seed=settings["seed"])
    start = time.perf_counter()
    while agent.steps < settings["steps"]:
        observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
        agent.update(reward, terminated, truncated=truncated)
        if terminated or truncated:
            agent.episode_finish()
            observation, _ = env.reset()
    return time.perf_counter() - start, agent.steps


def _vector(settings: dict[str, Any]) -> Timing:
    envs = gymnasium.make_vec(ENV, 8, "sync", {"autoreset_mode": "SameStep"})
    agent = nativerl.VectorRLWrapper(
        envs.single_observation_space, envs.single_action_space, 8, env_id=ENV, **settings
    )
    observations, _ = envs.reset(seed=settings["seed"])
    totals, recent = np.zeros(8), collections.deque[float](maxlen=100)
    start = time.perf_counter()
    while agent.steps < settings["steps"]:
        observations, rewards, terminated, truncated, infos = envs.step(agent.act(observations))
        agent.update(rewards, terminated, truncated, infos)
        totals += rewards
        if infos:
            recent.extend(totals[infos["_final_obs"]])
            totals[infos["_final_obs"]] = 0
            if "stop_at_threshold" in settings and sum(recent) >= 100 * 475:
                break
    return time.perf_counter() - start, agent.steps


def cpp(address: str, transport: str, settings: dict[str, Any]) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "config.toml")).write_text(tomlkit.dumps(settings))
        command = [Path(sys.executable).with_name("agentclient-cpp"), "train", f"--config={config}"]
        command += [f"--server={address}", f"--transport={transport}", f"--out={folder}/run"]
        command += ["--device=cpu"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        summary = json.loads(Path(folder, "run/summary.json").read_text())
    return summary["seconds"], summary["steps"]


def python(address: str, settings: dict[str, Any]) -> Timing:
    with tempfile.TemporaryDirectory() as out:
        summary = agentclient.train(server=address, out=out, device="cpu", **settings)
    return summary["seconds"], summary["steps"]


def sb3(settings: dict[str, Any]) -> Timing:
    model = stable_baselines3.PPO(
        "MlpPolicy",
        make_vec_env(ENV, 8),
        n_steps=128,
        batch_size=256,
        n_epochs=4,
        seed=settings["seed"],
        device="cpu",
    )
    start = time.perf_counter()
    model.learn(settings["steps"])
    return time.perf_counter() - start, model.num_timesteps


def median(values: list[float], form: str) -> str:
    return form.format(statistics.median(values)) if values else ""


def main() -> None:
    torch.set_num_threads(1)  # As our learners have it.
    found: dict[tuple[str, str], list[Timing]] = collections.defaultdict(list)
    with agentclient.launch(ENV) as server:
        quick = ["reinforce", "ppo"]
        ways = {
            "C++, in process (pybind11)": (in_process, TASKS),
            "C++, shared memory": (partial(cpp, server.address, "shm"), TASKS),
            "C++, tcp": (partial(cpp, server.address, "tcp"), quick),
            "C++, gRPC": (partial(cpp, server.address, "grpc"), quick),
            "Python, shared memory": (partial(python, server.address), TASKS),
            SB3: (sb3, ["ppo"]),
        }
        trainings = [(task, seed) for task in TASKS for seed in range(1, SEEDS[task] + 1)]
        for task, seed in trainings:
            for name, (way, tasks) in ways.items():
                if task in tasks:
                    found[name, task].append(way(TASKS[task] | {"seed": seed, "eval_episodes": 0}))

    def per_step(name: str, task: str) -> list[float]:
        return [1e6 * seconds / steps for seconds, steps in found[name, task]]

    for task, work in ("ppo", "PPO, 8 CartPoles"), ("reinforce", "REINFORCE, 1 CartPole"):
        local = per_step("C++, in process (pybind11)", task)
        for name in TRANSPORTS.values():
            speed = median_ratio(local, per_step(f"C++, {name}", task))
            headline(f"C++ {work}, over {name}", {"pybind11 in process": speed})
    rows = [
        [
            name,
            median(per_step(name, "reinforce"), "{:.0f}"),
            median(per_step(name, "ppo"), "{:.1f}"),
            median([*np.divide(per_step(SB3, "ppo"), per_step(name, "ppo"))], "{:.1f}×"),
            median([seconds for seconds, _ in found[name, "solve"]], "{:.1f}"),
        ]
        for name in ways
    ]
    columns = ["REINFORCE, µs a step", "PPO, µs a step", "PPO against SB3", "seconds to solve"]
    print(table(["learner", *columns], rows))


if __name__ == "__main__":
    main()
