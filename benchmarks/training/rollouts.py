"""What do many steps in one message gain? Trainings near and far, collecting, and planning.

    .venv-peers/bin/python -m benchmarks.training.rollouts [ROW]...

Trainings have 8 × 128 steps, minibatches of 256 and 4 epochs, but for the one through the relay.
"""

import contextlib
import functools
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_vec_env

import agentclient
from benchmarks.harness.serving import serve
from benchmarks.harness.simulators import Spiky
from benchmarks.harness.timing import SIMULATORS, headline, ratio_of, table, timed
from envserver.timing import PASSES

CHEETAH = "HalfCheetah-v5"
PPO = {"rollout_steps": 128, "minibatch_size": 256, "epochs": 4}
STEPS = 20_480

Row = tuple[str, str]


def ours(address: str, **settings: Any) -> float:
    """Seconds for a step."""
    with tempfile.TemporaryDirectory() as out:
        summary = agentclient.train(server=address, out=out, eval_episodes=0, **settings)
    return summary["seconds"] / summary["steps"]


def sb3(env: str) -> float:
    settings: dict[str, Any] = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "device": "cpu"}
    model = stable_baselines3.PPO("MlpPolicy", make_vec_env(env, 8), **settings)
    return timed(lambda: model.learn(STEPS)) / STEPS


def rltools() -> float:
    command = [sys.executable, Path(__file__).with_name("rltools_ppo.py"), str(STEPS)]
    return float(subprocess.check_output(command).split()[-1])


def trainings() -> None:
    for env in ("CartPole-v1", CHEETAH):
        peers = {"SB3": functools.partial(sb3, env)} | (
            {"rltools": rltools} if env == CHEETAH else {}
        )
        with agentclient.launch(env) as server:
            train = functools.partial(ours, server.address, steps=3 * STEPS, **PPO)
            headline(
                f"Training PPO: {env}", {name: ratio_of(e, train) for name, e in peers.items()}
            )


def far_away() -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        step_port = str(free.getsockname()[1])
    with serve("--env", CHEETAH, "--step-port", step_port) as (address, _):
        port = address.rpartition(":")[2]
        command = [sys.executable, SIMULATORS.with_name("delay.py"), "0.005", port, step_port]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as relay:
            try:
                relay.stdout.readline()
                ratio = ratio_of(
                    lambda: ours(f"127.0.0.2:{port}", steps=STEPS, transport="tcp"),
                    lambda: ours(address, steps=STEPS),
                )
            finally:
                relay.terminate()
    headline(f"Training PPO: {CHEETAH}, 5 ms away", {"the same on one host": 1 / ratio})


@functools.cache
def cartpole_policy() -> agentclient.TrainedPolicy:
    with tempfile.TemporaryDirectory() as out:
        agentclient.train("CartPole-v1", out=out, steps=8192, eval_episodes=0)
        return agentclient.load(out)


def collecting() -> Iterator[Row]:
    policy = cartpole_policy()
    for name, options in [("uneven steps", {"share": 0.1}), ("slow resets", {"reset_steps": 150})]:
        local = gymnasium.vector.SyncVectorEnv([functools.partial(Spiky, **options)] * 8)
        observations, _ = local.reset(seed=0)

        def in_process(local: Any = local) -> None:
            nonlocal observations
            for _ in range(4 * 128):
                observations, *_ = local.step(policy.predict_batch(observations, False))

        with (
            agentclient.launch(f"{SIMULATORS}:Spiky", env_kwargs=options) as server,
            agentclient.make_vec(server.address, 8) as envs,
        ):
            envs.reset(seed=0)
            ratio = ratio_of(
                lambda: timed(in_process),
                lambda: timed(lambda: [envs.rollout(policy, 128) for _ in range(4)]),
            )
        yield f"collecting with {name}, speed against `SyncVectorEnv`", f"{ratio:.2f}×"


def servers() -> Iterator[Row]:
    """From the processor time that each further server, with one environment, costs the client."""
    policy, few, many = cartpole_policy(), 2, 12
    with contextlib.ExitStack() as stack:
        flags = ("--env=CartPole-v1", f"--wrapper={SIMULATORS}:Slow", "--cpus=1")
        addresses = [stack.enter_context(serve(*flags))[0] for _ in range(many)]
        options: dict[str, Any] = {"transport": "tcp", "on_failure": "restart"}
        fleets = [agentclient.make_vec(addresses[:each], each, **options) for each in (few, many)]

        def cost(envs: agentclient.RemoteVectorEnv) -> float:
            rollouts = timed(
                lambda: [envs.rollout(policy, 128) for _ in range(20)], time.process_time
            )
            return rollouts / 20 / 128

        for envs in fleets:
            stack.enter_context(envs).reset(seed=0)
        each = np.median(
            [(cost(fleets[1]) - cost(fleets[0])) / (many - few) for _ in range(PASSES)]
        )
    yield "servers that one client can drive at 10 ms a step", f"{round(0.01 / each, -2):,.0f}"


def planning() -> Iterator[Row]:
    plans = np.random.default_rng(0).uniform(-1, 1, (20, 64, 6)).astype(np.float32)
    local: Any = gymnasium.make(CHEETAH).unwrapped
    local.reset(seed=0)
    state = local.data.qpos.copy(), local.data.qvel.copy()

    def in_process() -> None:
        for plan in plans.swapaxes(0, 1):
            local.set_state(*state)
            sum(local.step(action)[1] for action in plan)

    with agentclient.launch(CHEETAH) as server, agentclient.make_vec(server.address, 64) as envs:
        envs.reset(seed=[0] * 64)
        now = envs.snapshot()

        def remotely() -> None:
            envs.restore(now)
            envs.step_many(plans, observations="last").rewards.sum(0)

        ratio = ratio_of(
            lambda: timed(lambda: [remotely() for _ in range(10)]),
            lambda: timed(lambda: [in_process() for _ in range(10)]),
        )
    yield f"scoring 64 plans of 20 steps on {CHEETAH}, time against `set_state`", f"{ratio:.2f}×"


if __name__ == "__main__":
    torch.set_num_threads(1)  # As our learners have it.
    parts = (trainings, far_away, collecting, servers, planning)
    chosen = [part for part in parts if part.__name__ in sys.argv[1:]] or parts
    print(table(["work", "figure"], [row for part in chosen for row in part() or ()]))
