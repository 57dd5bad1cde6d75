"""A vector of PettingZoo environments equals local ones that are stepped in turn."""

import os
import pickle
import signal

import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from mpe2 import simple_spread_v4

import agentclient
from tests.exact import assert_same


class Relay(pettingzoo.ParallelEnv):
    """Agent n joins at step 2n, and leaves at a step that depends on the seed."""

    metadata, possible_agents = {"name": "relay"}, ["a", "b", "c"]

    def observation_space(self, agent):
        return spaces.Box(0, 99, (2,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.agents, self.steps, self.stay = ["a"], 0, int(self.random.integers(3, 6))
        return {"a": self._observe()}, {"a": {}}

    def step(self, actions):
        assert [*actions] == self.agents
        self.steps += 1
        joined = [each for at, each in enumerate("abc") if 2 * at == self.steps]
        here = self.agents + joined
        leaves = {each: self.steps == 2 * "abc".index(each) + self.stay for each in here}
        self.agents = [each for each in here if not leaves[each]]
        rewards = {each: float(actions.get(each, 0)) for each in here}
        infos = {each: {"steps": self.steps} for each in here}
        return (
            {e: self._observe() for e in here},
            rewards,
            leaves,
            dict.fromkeys(here, False),
            infos,
        )

    def _observe(self):
        return np.array([self.steps, self.random.random()], np.float32)

    def state(self):
        return np.array([self.steps, self.stay])


@pytest.fixture(scope="module", params=[Relay, simple_spread_v4.parallel_env], ids=["relay", "mpe"])
def offered(request):
    with agentclient.launch(request.param) as server:
        yield server.address, request.param


def assert_same_steps(envs, locals_, steps, resets_at_once):
    for _ in range(steps):
        actions = {agent: envs.action_space(agent).sample() for agent in envs.possible_agents}
        observations, *outcomes, infos = envs.step(actions)
        for at, env in enumerate(locals_):
            if env.agents:
                seen, *expected, _ = env.step({agent: actions[agent][at] for agent in env.agents})
            else:
                seen, expected = env.reset()[0], [{}] * 3
            present = {*seen}
            assert envs.ended[at] == (not env.agents)
            if resets_at_once and not env.agents:
                assert_same({agent: infos["final_obs"][at][agent] for agent in seen}, seen)
                seen = env.reset()[0]
            for agent in envs.possible_agents:
                assert (observations[agent][at] == seen.get(agent, 0)).all()
                assert [e[agent][at] for e in outcomes] == [e.get(agent, 0) for e in expected]
                assert envs.present[agent][at] == (agent in present)
                assert envs.acting[agent][at] == (agent in env.agents)


def start(envs, make):
    locals_ = [make() for _ in range(envs.num_envs)]
    envs.reset(seed=3), [env.reset(seed=3 + at) for at, env in enumerate(locals_)]
    return locals_


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_it_equals_local_environments(offered, transport, closing, mode):
    options = {"transport": transport, "autoreset_mode": mode}
    envs = closing(agentclient.make_parallel_vec(offered[0], 3, **options))
    locals_ = start(envs, offered[1])
    assert_same_steps(envs, locals_, 30, mode == "SameStep")
    assert_same(envs.state(), np.array([env.state() for env in locals_]))


def test_it_has_snapshots_replays_and_several_servers(offered, closing):
    other = closing(agentclient.launch(offered[1]))
    envs = closing(
        agentclient.make_parallel_vec([offered[0], other.address], 3, on_failure="replay")
    )
    locals_ = start(envs, offered[1])
    assert_same_steps(envs, locals_, 5, False)
    snapshot = envs.snapshot()
    envs.reset(seed=99)
    envs.restore(snapshot)
    os.kill(envs._vector._driver.workers[2].pid, signal.SIGKILL)
    assert_same_steps(envs, locals_, 25, False)
    assert envs.restarts == 1


def test_a_restart_truncates_the_agents_that_were_acting(offered, closing):
    envs = closing(agentclient.make_parallel_vec(offered[0], 2, on_failure="restart"))
    envs.reset(seed=0)
    actions = {agent: np.ones(2, int) for agent in envs.possible_agents}
    envs.step(actions)
    acted = envs.acting
    os.kill(envs._vector._driver.workers[1].pid, signal.SIGKILL)
    _, rewards, _, truncations, infos = envs.step(actions)
    assert envs.ended.tolist() == infos["_env_failure"].tolist() == [False, True]
    for agent in envs.possible_agents:
        assert (rewards[agent][1], truncations[agent][1]) == (0, acted[agent][1])
        assert not envs.acting[agent][1]


def test_to_sb3_every_agent_is_an_environment(closing):
    server = closing(agentclient.launch(Relay))
    envs = closing(
        agentclient.make_parallel_vec(server.address, 2, autoreset_mode="SameStep").as_sb3()
    )
    envs.seed(0)
    assert envs.reset().shape == (6, 2)
    ends = {}
    for step in range(1, 10):
        _, _, dones, infos = envs.step(np.ones(6, int))
        assert step > 1 or [("absent" in info) for info in infos] == [False, True, True] * 2
        for row in np.flatnonzero(dones):
            assert infos[row]["terminal_observation"][0] == infos[row]["steps"]
            ends.setdefault(row, step)
    assert [ends[1] - ends[0], ends[2] - ends[0]] == [2, 4]
    with pytest.raises(TypeError, match="make_parallel_vec"):
        pickle.dumps(closing(agentclient.make_parallel(server.address)))
