"""Makes HalfCheetah run by the cross-entropy method, with no learning and no model.

python examples/plan_cheetah.py [STEPS]

All environments of the vector get the same seed and the same real actions, so they mirror one
another. Each then tries a plan of its own from a snapshot.
"""

import sys

import numpy as np

import agentclient

PLANS, ELITE, HORIZON, ROUNDS = 64, 8, 20, 3
HELD_STEPS = 5  # Of a plan, before the next is made.


def plan(envs, mean, generator):
    """The mean of the best plans, each round drawn nearer to those of the last."""
    spread = np.full_like(mean, 0.7)
    with envs.snapshot() as now:
        for _ in range(ROUNDS):
            noise = generator.standard_normal((HORIZON, PLANS, mean.shape[-1]), np.float32)
            plans = np.clip(mean + spread * noise, -1, 1)
            scores = envs.step_many(plans, observations="last").rewards.sum(0)
            envs.restore(now)
            elite = plans[:, scores.argsort()[-ELITE:]]
            mean, spread = elite.mean(1, keepdims=True), elite.std(1, keepdims=True)
    return mean


def run(envs, steps):
    generator, total = np.random.default_rng(0), 0.0
    mean = np.zeros((HORIZON, 1, *envs.single_action_space.shape), np.float32)
    envs.reset(seed=[0] * PLANS)
    for done in range(HELD_STEPS, steps + 1, HELD_STEPS):
        mean = plan(envs, mean, generator)
        total += envs.step_many(mean[:HELD_STEPS].repeat(PLANS, 1)).rewards[:, 0].sum()
        mean = np.concatenate([mean[HELD_STEPS:], np.zeros_like(mean[:HELD_STEPS])])
        print(f"step {done}: return {total:.1f}", flush=True)


if __name__ == "__main__":
    with (
        agentclient.launch("HalfCheetah-v5") as server,
        agentclient.make_vec(server.address, PLANS) as envs,
    ):
        run(envs, int(sys.argv[1]) if len(sys.argv) > 1 else 200)
