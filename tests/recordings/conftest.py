import os

import pytest

from tests.servers import ROOT, Server

ENVS = "tests.recordings.envs"
FLAGS = [
    *(
        f"--env={name}"
        for name in ("CartPole-v1", "Pendulum-v1", "LunarLander-v3", "HalfCheetah-v5")
    ),
    *("--env=BipedalWalker-v3", "--env=Minigrid=minigrid:MiniGrid-Dynamic-Obstacles-5x5-v0"),
    *("--env=Pong=ale_py:ALE/Pong-v5", f"--env={ENVS}:normalized", f"--env={ENVS}:Drifter"),
    *(f"--env={ENVS}:Clock", f"--env={ENVS}:Fragile", "--allow-kwarg=fault"),
]


@pytest.fixture(scope="package")
def server(walker_files):
    flags = [f"--env=library={walker_files[0]}", f"--env=program=exec:{walker_files[1]}"]
    with Server(*FLAGS, *flags, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(ROOT)}) as started:
        yield started
