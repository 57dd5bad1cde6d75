"""Random calls, kills, snapshots and leaks, against local twins that are told what was lost."""

import contextlib
import copy
import os
import random
import signal

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import agentclient
from envserver.worker.groups.state import _fresh_seed
from tests import fakes
from tests.exact import assert_same
from tests.servers import Server, eventually, fake, is_gone

COUNT, CALLS = 6, 150


class Model:
    """One environment under next-step autoreset, as the manual describes it."""

    def __init__(self):
        self.env, self.level, self.restarts = fakes.Gadget(), 1, 0
        self.seed = self.fallback_seed = self.last = None
        self.ended = self.lost = False

    def reset(self, seed=None):
        self.seed = self.seed if seed is None else seed
        self.last = self.env.reset(seed=self.fallback_seed if seed is None else seed)[0]
        self.fallback_seed, self.ended, self.lost = None, False, False
        return self.last

    def step(self, action):
        if self.lost:
            self.lost, self.ended = False, True
            return self.last, 0.0, False, True
        if self.ended:
            return self.reset(), 0.0, False, False
        self.last, reward, self.ended, truncated, _ = self.env.step(action)
        return self.last, reward, self.ended, truncated

    def lose(self):
        self.restarts += 1
        self.env, self.lost = fakes.Gadget(), not self.ended
        self.fallback_seed = _fresh_seed(self.seed, self.restarts)


class Run:
    def __init__(self, envs, chance):
        self.envs, self.chance = envs, chance
        self.models, self.awaited, self.saved = [Model() for _ in range(COUNT)], {}, None

    def actions(self, count):
        return np.array([self.chance.randrange(2) for _ in range(count)])

    def some(self, among):
        return sorted(self.chance.sample(among, self.chance.randint(1, len(among))))

    def compare(self, result, expected):
        for got, column in zip(result[:4], zip(*expected, strict=True), strict=True):
            assert_same(got, np.array(column))

    def reset(self):
        seed, self.awaited = self.chance.randrange(1000), {}
        expected = [model.reset(seed + env) for env, model in enumerate(self.models)]
        assert_same(self.envs.reset(seed=seed)[0], np.array(expected))

    def reset_some(self):
        chosen = self.some(range(COUNT))
        got, _ = self.envs.reset(options={"reset_mask": np.isin(range(COUNT), chosen)})
        assert_same(got[chosen], np.array([self.models[env].reset() for env in chosen]))
        self.awaited = {env: each for env, each in self.awaited.items() if env not in chosen}

    def step(self):
        self.recv(len(self.awaited))
        actions = self.actions(COUNT)
        self.compare(self.envs.step(actions), [*map(Model.step, self.models, actions)])

    def send(self):
        if idle := [env for env in range(COUNT) if env not in self.awaited]:
            actions = self.actions(len(chosen := self.some(idle)))
            self.envs.send(actions, chosen)
            self.awaited |= {
                e: self.models[e].step(a) for e, a in zip(chosen, actions, strict=True)
            }

    def recv(self, least=1):
        if self.awaited:
            result = self.envs.recv(least)
            self.compare(result, [self.awaited.pop(env) for env in result[5].tolist()])

    def attributes(self):
        assert self.envs.call("add", 10) == tuple(10 + model.level for model in self.models)
        for model in self.models:
            model.level = self.chance.randrange(100)
        self.envs.set_attr("gain", [model.level for model in self.models])

    def failing_setter(self):
        """The environments behind the culprit in its worker are never asked."""
        pids, culprit = self.envs.call("pid"), self.chance.randrange(COUNT)
        levels = [-1 if env == culprit else self.chance.randrange(100) for env in range(COUNT)]
        with pytest.raises(agentclient.EnvRaisedError, match=f"environment {culprit} .*negative"):
            self.envs.set_attr("gain", levels)
        for env, model in enumerate(self.models):
            if env < culprit or pids[env] != pids[culprit]:
                model.level = levels[env]

    def leak(self):
        """On a server that recycles, the worker is replaced after its episode."""
        self.envs.call("leak_if", self.chance.choice(self.envs.call("pid")))

    def rewind(self):
        self.recv(len(self.awaited))
        models = copy.deepcopy(self.models)
        with self.envs.snapshot() as snapshot:
            for _ in range(3):
                self.chance.choice([self.step, self.step, self.kill_worker, self.failing_setter])()
            self.envs.restore(snapshot)
        self.models = models

    def kill_worker(self):
        self.recv(len(self.awaited))
        pids = self.envs.call("pid")
        os.kill(victim := self.chance.choice(pids), signal.SIGKILL)
        self.after_loss([pid == victim for pid in pids], pids)

    def kill_server(self, server):
        self.recv(len(self.awaited))
        pids, held = self.envs.call("pid"), [each == server.address for each in self.envs.addresses]
        server.process.kill()
        self.after_loss(held, pids)

    def after_loss(self, lost, pids):
        for env in np.flatnonzero(lost):
            eventually(lambda env=env: is_gone(pids[env]))
            self.models[env].lose()
        self.step()


@pytest.mark.parametrize("recycles", [False, True])
def test_any_sequence_of_calls_and_kills_gives_the_models_results(transport, recycles):
    chance = random.Random(f"{transport} {recycles}")
    flags = ["--env", fake("Gadget"), *["--max-worker-memory-mb=150"] * recycles]
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(Server(*flags)) for _ in range(2)]
        options = {"workers": 2, "on_failure": "restart", "max_restarts": CALLS}
        envs = agentclient.make_vec(
            [server.address for server in servers],
            COUNT,
            transport=transport,
            autoreset_mode=AutoresetMode.NEXT_STEP,
            **options,
        )
        run = Run(stack.enter_context(envs), chance)
        run.reset()
        calls = [run.step, run.send, run.recv] * 4
        calls += [run.reset, run.reset_some, run.attributes, run.rewind, run.kill_worker]
        calls += [run.failing_setter, *[run.leak] * recycles]
        fatal = chance.randrange(CALLS // 3, 2 * CALLS // 3)
        for number in range(CALLS):
            if number == fatal:
                run.kill_server(chance.choice(servers))
            chance.choice(calls)()
        assert envs.restarts > 2
        assert any("recycling a worker" in server.log for server in servers) == recycles
