"""What does keeping a journal cost, and does an endless episode stay within its bound?

python -m benchmarks.stepping.recording
"""

import contextlib
import os
from typing import Any

import gymnasium
import numpy as np

import agentclient
from benchmarks.harness.timing import alternate, ratio, table
from envserver.timing import stepper
from envserver.worker import commands

STEPS = 1_000_000


def unrecorded(env: Any) -> Any:
    """A wrapper in name only. Users have no such switch."""
    commands.Recorder = lambda *arguments: None
    return env


def cost(name: str, count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        steps = []
        for wrappers in ([], [f"{__file__}:unrecorded"]):
            server = stack.enter_context(agentclient.launch(name, wrappers=wrappers))
            steps.append(stepper(stack.enter_context(agentclient.make_vec(server.address, count))))
        times = alternate(dict(enumerate(steps)), 1.0)
    return [f"{count} {name}", f"{ratio(*times.values(), np.mean):.3f}×"]


def most_megabytes() -> float:
    with agentclient.AsyncVectorEnv([lambda: gymnasium.make("MountainCar-v0").unwrapped]) as envs:
        envs.reset(seed=0)
        journal, most = envs._session._host.session.link.descriptors[1], 0
        for _ in range(STEPS // 1000):  # Without a push, the car never arrives.
            assert not envs.step_many(np.ones((1000, 1), int), observations="last").dones.any()
            most = max(most, os.fstat(journal).st_blocks * 512)
    return most / 2**20


if __name__ == "__main__":
    rows = [cost("HalfCheetah-v5", 8), cost("CartPole-v1", 8)]
    print(table(["work", "time against no recording"], rows))
    print(f"\nIn one episode of {STEPS:,} steps, it takes at most {most_megabytes():.0f} MiB.")
