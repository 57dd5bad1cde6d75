"""Stable-Baselines3's SAC on Pendulum, through a server: train, save, load and evaluate.

python examples/sb3_sac.py [STEPS]
"""

import sys

from stable_baselines3 import SAC
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor

import agentclient
from agentclient.sb3 import RemoteVecEnv

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000

with agentclient.launch("Pendulum-v1") as server:
    envs = VecMonitor(RemoteVecEnv(server.address))
    SAC("MlpPolicy", envs, learning_rate=1e-3, seed=0).learn(steps).save("runs/sac_pendulum")

    mean, std = evaluate_policy(SAC.load("runs/sac_pendulum"), envs, n_eval_episodes=20)
    print(f"mean return {mean:.1f} ± {std:.1f} after {steps} steps")
