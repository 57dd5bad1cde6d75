"""With on_failure="replay", results equal an undisturbed twin's, or report a truncation."""

import contextlib
import os
import random
import signal
import threading

import gymnasium
import numpy as np
import pytest

import agentclient
from agentclient.sb3 import SubprocVecEnv
from tests.exact import assert_same
from tests.servers import Server


def twins(server, closing, name, **options):
    options |= {"env": name, "workers": 3 if name in ("program", "Drifter") else 2}
    envs = closing(agentclient.make_vec(server.address, 3, on_failure="replay", **options))
    twin = closing(agentclient.make_vec(server.address, 3, **options))
    envs.reset(seed=4), twin.reset(seed=4)
    envs.action_space.seed(0)
    return envs, twin


def kill(worker):
    with contextlib.suppress(ProcessLookupError):
        os.kill(worker.pid, signal.SIGKILL)


def disturbed_steps(envs, twin, rounds, steps):
    """Each round has a kill, at any moment of its sequence or of its single steps."""
    dice = random.Random(0)
    for at in range(rounds):
        actions = [envs.action_space.sample() for _ in range(steps)]
        killer = threading.Timer(dice.random() * 0.004, kill, [dice.choice(envs._driver.workers)])
        killer.start()
        if at % 2:
            yield envs.step_many(actions).observations, twin.step_many(actions).observations
        else:
            yield from ((envs.step(each), twin.step(each)) for each in actions)
        killer.join()
        yield envs.step(actions[0]), twin.step(actions[0])


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *(("CartPole-v1", "NextStep"), ("Pendulum-v1", "SameStep"), ("LunarLander-v3", "SameStep")),
        *(("HalfCheetah-v5", "NextStep"), ("Minigrid", "NextStep"), ("Drifter", "SameStep")),
        *(("library", "NextStep"), ("library", "SameStep"), ("program", "SameStep")),
    ],
)
def test_kills_at_random_change_nothing(server, closing, name, mode):
    envs, twin = twins(server, closing, name, autoreset_mode=mode)
    for got, expected in disturbed_steps(envs, twin, 6, 70):
        assert_same(got, expected)
    assert envs.restarts >= 5


def test_they_change_nothing_late_in_a_run_or_on_any_transport(server, closing, transport):
    envs, twin = twins(server, closing, "CartPole-v1", transport=transport)
    for each in envs, twin:
        each.set_attr("force_mag", 7.0)
        each.step_many(np.zeros((7000, 3), int), observations="last")
    for got, expected in disturbed_steps(envs, twin, 4, 50):
        assert_same(got, expected)
    kill(envs._driver.workers[0])
    assert envs.get_attr("force_mag") == (7.0,) * 3


@pytest.mark.parametrize("name", ["Pong", "BipedalWalker-v3", "normalized", "Clock"])
def test_hidden_state_is_exact_or_reported(server, closing, name):
    envs, twin = twins(server, closing, name)
    for each in envs, twin:  # Past the seeded reset, which would otherwise be replayed.
        for _ in range(3):
            each.step_many([each.action_space.sample() * 0] * (5 if name == "Pong" else 2100))
            each.reset()
    kill(envs._driver.workers[1])
    action = envs.action_space.sample()
    (got, _, _, truncated, infos), expected = envs.step(action), twin.step(action)[0]
    is_reported = infos.get("_env_failure", np.zeros(3, bool)) & truncated
    assert not is_reported[0]
    if name == "Clock":
        assert is_reported[2]
    else:
        assert_same(got[~is_reported], expected[~is_reported])


@pytest.mark.parametrize("fault", ["raise", "crash"])
def test_a_failure_that_comes_again_truncates_that_environment_alone(server, closing, fault):
    options = {"env": "Fragile", "env_kwargs": {"fault": fault}, "workers": 1}
    envs = closing(agentclient.make_vec(server.address, 3, on_failure="replay", **options))
    twin = closing(agentclient.make_vec(server.address, 3, **options))
    envs.reset(seed=0), twin.reset(seed=0)
    got, expected = envs.step_many([[0, 1, 0]] * 9), twin.step_many([[0, 0, 0]] * 9)
    assert_same(got.observations[:, ::2], expected.observations[:, ::2])
    assert np.argwhere(got.truncated).tolist() == [[4, 1]]
    assert "environment 1" in got.infos[4]["env_failure"][1]


def test_it_holds_for_steps_and_resets_of_only_some(server, closing):
    envs, twin = twins(server, closing, "CartPole-v1", autoreset_mode="Disabled")
    dice = np.random.default_rng(0)
    for step in range(150):
        ids = dice.permutation(3)[:2]
        actions, results = dice.integers(2, size=2).tolist(), []
        if step % 20 == 7:
            kill(envs._driver.workers[step % 3 % 2])
        for each in envs, twin:
            each.send(actions, ids)
            *_, terminated, truncated, _, got = result = each.recv(2)
            mask = np.isin(range(3), got[terminated | truncated])
            results.append([result, mask.any() and each.reset(options={"reset_mask": mask})])
        assert_same(*results)
    assert envs.restarts >= 6


def test_it_holds_after_a_restore(server, closing):
    envs, twin = twins(server, closing, "CartPole-v1")
    snapshot = envs.snapshot()
    envs.step_many([[1, 1, 1]] * 5)
    envs.restore(snapshot)
    for got, expected in disturbed_steps(envs, twin, 2, 20):
        assert_same(got, expected)


def test_it_holds_for_a_lost_server(server, closing):
    with Server("--env=CartPole-v1") as other:
        addresses = [server.address, other.address]
        envs = closing(agentclient.make_vec(addresses, 4, env="CartPole-v1", on_failure="replay"))
        twin = gymnasium.make_vec("CartPole-v1", 4, vectorization_mode="sync")
        assert_same(envs.reset(seed=0), twin.reset(seed=0))
        envs.step_many(actions := np.zeros((5000, 4), int))
        [*map(twin.step, actions)]
        assert other.address in envs.addresses
        other.process.kill()
        for _ in range(60):
            assert_same(envs.step(action := envs.action_space.sample()), twin.step(action))
        assert {*envs.addresses} == {server.address}


def test_it_holds_in_the_drop_ins(closing):
    makers = [lambda: gymnasium.make("CartPole-v1")] * 2
    for kind, options in (
        (agentclient.AsyncVectorEnv, {}),
        (SubprocVecEnv, {"start_method": "fork"}),
    ):
        envs, twin = (closing(kind(makers, on_failure=e, **options)) for e in ("replay", "raise"))
        for each in envs, twin:
            (each.seed(1), each.reset()) if kind is SubprocVecEnv else each.reset(seed=1)
        for step in range(60):
            if step % 25 == 10:
                kill(envs._driver.workers[0])
            assert_same(envs.step(np.array([0, step % 2])), twin.step(np.array([0, step % 2])))
