"""Stable-Baselines3's DQN on CartPole, through a server: train, save, load and evaluate.

python examples/sb3_dqn.py [STEPS]
"""

import sys

from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor

import agentclient
from agentclient.sb3 import RemoteVecEnv

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 150_000

with agentclient.launch("CartPole-v1") as server:
    envs, test_envs = (VecMonitor(RemoteVecEnv(server.address, count)) for count in (1, 10))
    model = DQN(
        "MlpPolicy",
        envs,
        # RL Baselines3 Zoo's settings, which explore for the first 8,000 steps.
        learning_rate=2.3e-3,
        batch_size=64,
        learning_starts=1000,
        target_update_interval=10,
        train_freq=256,
        gradient_steps=128,
        exploration_fraction=8000 / steps,
        exploration_final_eps=0.04,
        policy_kwargs={"net_arch": [256, 256]},
        seed=0,
    )
    # DQN's score comes and goes, so stop when it is there.
    solved = StopTrainingOnRewardThreshold(500)
    model.learn(
        steps, EvalCallback(test_envs, solved, n_eval_episodes=20, eval_freq=2048, verbose=0)
    )
    model.save("runs/dqn_cartpole")

    mean, std = evaluate_policy(DQN.load("runs/dqn_cartpole"), test_envs, n_eval_episodes=20)
    print(f"mean return {mean:.1f} ± {std:.1f} after {model.num_timesteps} steps")
