"""How much quicker than a local loop are `evaluate` and a vector of PettingZoo environments?

python -m benchmarks.stepping.episodes
"""

import contextlib
import functools
from typing import Any

import gymnasium
import numpy as np
import supersuit
from mpe2 import simple_spread_v4

import agentclient
from benchmarks.harness.timing import alternate, ratio, ratio_of, table, timed

SEEDS, WORLDS = range(200), 16
WEIGHTS = np.random.default_rng(0).normal(0, 0.02, (11, 3))


def policy(observations: Any) -> Any:
    return np.tanh(observations @ WEIGHTS).astype(np.float32)


def evaluating() -> list[list[str]]:
    env, lengths = gymnasium.make("Hopper-v5"), set()

    def locally() -> None:
        for seed in SEEDS:
            (observation, _), flags, length = env.reset(seed=seed), [], 0
            while not any(flags):
                observation, _, *flags, _ = env.step(policy(observation))
                length += 1
            lengths.add(length)

    with agentclient.launch("Hopper-v5") as server:
        ours = functools.partial(agentclient.evaluate, policy, server, seeds=SEEDS, progress=False)
        speed = ratio_of(lambda: timed(locally), lambda: timed(ours))
    work = f"`evaluate`, {len(SEEDS)} Hopper episodes of {min(lengths)} to {max(lengths)} steps"
    return [[work, "a local loop", f"{speed:.2f}×"]]


def several_agents() -> list[list[str]]:
    worlds = [simple_spread_v4.parallel_env() for _ in range(WORLDS)]
    agents = worlds[0].possible_agents

    def locally() -> None:
        for each in worlds:
            each.step(dict.fromkeys(agents, 1)) if each.agents else each.reset()

    with contextlib.ExitStack() as stack:
        one = supersuit.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env())
        theirs = supersuit.concat_vec_envs_v1(one, WORLDS, num_cpus=2)  # First, because it forks.
        stack.callback(theirs.close)
        server = stack.enter_context(agentclient.launch("mpe2.simple_spread_v4:parallel_env"))
        ours = stack.enter_context(agentclient.make_parallel_vec(server.address, WORLDS))
        for each in (*worlds, theirs, ours):
            each.reset(seed=0)
        actions = dict.fromkeys(agents, np.ones(WORLDS, np.int64))
        peers = {"a local loop": locally}
        peers["SuperSuit on 2 processes"] = lambda: theirs.step(np.ones(theirs.num_envs, np.int64))
        times = alternate(peers | {"ours": lambda: ours.step(actions)}, 0.6)
    speeds = {peer: ratio(times[peer], times["ours"], np.mean) for peer in peers}
    return [[f"{WORLDS} `simple_spread`", peer, f"{each:.2f}×"] for peer, each in speeds.items()]


if __name__ == "__main__":
    print(table(["work", "against", "speed"], several_agents() + evaluating()))
