"""`evaluate` equals a local loop over the seeds, however many environments play them."""

import contextlib
import csv
import os
import signal

import gymnasium
import numpy as np
import pytest

import agentclient
from agentclient.evaluating.results import estimate
from agentclient.transport.connection import Connection
from tests.recordings.envs import Fragile
from tests.servers import Server


def lean(observations):
    return (observations[:, 2] > 0).astype(np.int64)


def local_loop(env, seeds, make_policy):
    """`make_policy` gives a function from one observation to a list of actions."""
    returns, lengths = [], []
    for seed in seeds:
        observation, policy, rewards, ended = env.reset(seed=seed)[0], make_policy(seed), [], False
        while not ended:
            for action in policy(observation):
                observation, reward, terminated, truncated, _ = env.step(action)
                rewards.append(reward)
                if ended := terminated or truncated:
                    break
        returns.append(sum(rewards)), lengths.append(len(rewards))
    return returns, lengths


def assert_equals_local(result, seeds, make_policy, name="CartPole-v1"):
    assert result.seeds.tolist() == [*seeds]
    expected = local_loop(gymnasium.make(name), seeds, make_policy)
    assert (result.returns.tolist(), result.lengths.tolist()) == expected


@pytest.mark.parametrize("num_envs", [1, 3, 50])
def test_each_seed_is_played_once(server, transport, num_envs, capsys):
    seeds = [9, 2, *range(20, 30)]
    options = {"seeds": seeds, "num_envs": num_envs, "transport": transport}
    result = agentclient.evaluate(lean, server.address, **options)
    assert_equals_local(result, seeds, lambda seed: lambda seen: lean(seen[None]))
    assert "12/12 episodes" in capsys.readouterr().err


def test_a_policy_may_have_chunks_and_memory(server):
    calls = np.zeros(3, int)

    def policy(observations, episode_starts):
        calls[:] = np.where(episode_starts, 1, calls + 1)
        return np.stack([lean(observations), calls % 2, 1 - calls % 2], 1)

    def alone(seed):
        count = iter(range(1, 999))
        return lambda seen: [lean(seen[None])[0], (at := next(count)) % 2, 1 - at % 2]

    result = agentclient.evaluate(policy, server.address, seeds=range(10), num_envs=3, chunk=3)
    assert_equals_local(result, range(10), alone)
    with pytest.raises(agentclient.RefusedError, match=r"shape \(2, 4\), not \(2,\)"):
        agentclient.evaluate(lean, server.address, seeds=[0, 1], chunk=4)


@pytest.mark.parametrize("num_envs", [1, 3])
def test_our_policy_samples_from_the_seed_of_each_episode(server, tmp_path, num_envs):
    agentclient.train("Pendulum-v1", server=server.address, out=tmp_path, steps=16, eval_episodes=0)
    options = {
        "env": "Pendulum-v1",
        "seeds": range(4),
        "deterministic": False,
        "num_envs": num_envs,
    }
    policy = agentclient.load(tmp_path)
    result = agentclient.evaluate(policy, server.address, **options)

    def alone(seed):
        policy.seed(seed)
        return lambda seen: [policy.predict(seen, deterministic=False)]

    expected, _ = local_loop(gymnasium.make("Pendulum-v1"), range(4), alone)
    assert result.returns == pytest.approx(expected, rel=1e-3)


class Picky(Fragile):
    """It fails from the seed 3, and in the reset of the seed 6. The seed 1 has no success."""

    metadata = Fragile.metadata | {"render_modes": ["rgb_array"]}

    def __init__(self, render_mode=None):
        super().__init__("crash")
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        if seed == 6:
            os.kill(os.getpid(), signal.SIGSEGV)
        self.seed = seed
        return super().reset(seed=seed)

    def step(self, action):
        return *super().step(self.seed == 3)[:4], {"is_success": self.seed != 1}

    def render(self):
        return np.full((16, 16, 3), self.steps, np.uint8)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_crash_costs_one_episode_and_only_what_went_wrong_is_filmed(tmp_path, workers):
    options = {"video": "failures", "video_folder": tmp_path / "films", "infos": ["is_success"]}
    result = agentclient.evaluate(
        lambda seen: np.zeros(len(seen), int),
        Picky,
        seeds=range(9),
        num_envs=3,
        workers=workers,
        **options,
    )
    assert (result.seeds.tolist(), {*result.returns}) == ([0, 1, 2, 4, 5, 7, 8], {8})
    assert [(e.seed, e.recording.seed, len(e.recording)) for e in result.failures] == [
        (3, 3, 5),
        (6, 6, 0),
    ]
    assert {each.name for each in (tmp_path / "films").iterdir()} == {"seed-1.mp4", "seed-3.mp4"}
    assert result.means["is_success"].mean == 6 / 7
    result.save(tmp_path / "table.csv")
    rows = [*csv.DictReader((tmp_path / "table.csv").read_text().splitlines())]
    assert [*rows[1].values()] == ["1", "8.0", "8", "0.0", ""]
    assert "SIGSEGV" in rows[-1]["failure"]


def test_each_of_several_servers_lists_its_session_as_an_evaluation():
    def policy(observations):
        for address in addresses:
            with contextlib.closing(Connection(address, None, None)) as connection:
                listed.extend(each.is_evaluation for each in connection.list_sessions().sessions)
        return np.zeros(len(observations), int)

    with Server("--env=CartPole-v1") as first, Server("--env=CartPole-v1") as second:
        addresses, listed = [first.address, second.address], []
        agentclient.evaluate(policy, addresses, seeds=range(2), max_steps=1, progress=False)
    assert listed == [True, True]


def test_ctrl_c_keeps_what_is_finished(server):
    calls = iter(range(999))

    def policy(observations):
        if next(calls) == 120:
            signal.raise_signal(signal.SIGINT)
        return lean(observations)

    result = agentclient.evaluate(policy, server.address, num_envs=2)
    assert result.interrupted
    assert 0 < len(result.seeds) < 100
    assert_equals_local(result, result.seeds.tolist(), lambda _: lambda seen: lean(seen[None]))


def test_the_intervals_are_those_of_the_textbooks():
    assert estimate(np.arange(10.0)) == pytest.approx((4.5, 2.334, 6.666), abs=2e-3)
    assert estimate(np.ones(10), may_be_a_rate=True) == pytest.approx((1, 0.7225, 1), abs=1e-4)
