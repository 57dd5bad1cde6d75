"""Prints the seconds for a step of rltools' PPO on HalfCheetah. It cannot load beside torch."""

import sys
import time

import gymnasium
import rltools

steps = int(sys.argv[1])
training = rltools.PPO(
    lambda: gymnasium.make("HalfCheetah-v5"),
    enable_evaluation=False,
    N_ENVIRONMENTS=8,
    ON_POLICY_RUNNER_STEPS_PER_ENV=128,
    BATCH_SIZE=256,
    N_EPOCHS=4,
    TOTAL_STEP_LIMIT=steps,
).State(0)
start = time.perf_counter()
for _ in range(steps // 1024):
    training.step()
print((time.perf_counter() - start) / steps)
