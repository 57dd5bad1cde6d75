"""Three agents learn to spread out, with one shared policy: SB3's PPO in eight worlds at once.

python examples/multi_agent_ppo.py [STEPS]
"""

import sys

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor

import agentclient

with (
    agentclient.launch("mpe2.simple_spread_v4:parallel_env") as server,
    agentclient.make_parallel_vec(server.address, 8, autoreset_mode="SameStep") as worlds,
):
    envs = VecMonitor(worlds.as_sb3())  # To SB3, each agent of each world is one environment.
    model = PPO("MlpPolicy", envs, n_steps=50, batch_size=300, gamma=0.95, device="cpu")
    print(f"mean return before: {evaluate_policy(model, envs, 72)[0]:.1f}")
    model.learn(int(sys.argv[1]) if len(sys.argv) > 1 else 200_000)
    print(f"mean return after: {evaluate_policy(model, envs, 72)[0]:.1f}")
