"""Environments share a process only where that is known, declared or asked for."""

import copy
import functools
import os
import random

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.classic_control import CartPoleEnv
from mpe2 import simple_spread_v4
from stable_baselines3.common import atari_wrappers
from stable_baselines3.common.monitor import Monitor

import agentclient
from agentclient.sb3 import SubprocVecEnv
from envserver.link.kernel import kernel
from envserver.worker.attributes import layers
from envserver.worker.loading import presets, sharing
from envserver.worker.loading.parallel import AllAgents
from envserver.worker.loading.sharing import is_shareable
from tests.exact import assert_same
from tests.servers import Server, fake, output_of, run

CORES = kernel.usable_cpus()
PONG = "ale_py:ALE/Pong-v5"


def cartpole():
    return gymnasium.make("CartPole-v1")


def wrapped_pendulum():
    env = wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), np.float32(-1), np.float32(1))
    env = wrappers.StickyAction(wrappers.ClipAction(wrappers.RecordEpisodeStatistics(env)), 0.3)
    env = wrappers.NormalizeObservation(wrappers.NormalizeReward(wrappers.ClipReward(env, -9, 0)))
    env = wrappers.DtypeObservation(wrappers.TimeAwareObservation(env), np.float32)
    return wrappers.FlattenObservation(wrappers.FrameStackObservation(env, 2))


def small_pong():
    env = wrappers.MaxAndSkipObservation(gymnasium.make(PONG))
    return wrappers.ResizeObservation(wrappers.GrayscaleObservation(env), (8, 8))


LISTED = [
    *(functools.partial(gymnasium.make, id) for id in ("Taxi-v4", "LunarLander-v3", "Hopper-v5")),
    wrapped_pendulum,
    small_pong,
    lambda: presets.make_atari(functools.partial(gymnasium.make, PONG), {}, ["crop=[0,99,0,99]"]),
    lambda: atari_wrappers.AtariWrapper(
        Monitor(gymnasium.make(PONG)), action_repeat_probability=0.2
    ),
    lambda: wrappers.AtariPreprocessing(gymnasium.make(PONG, frameskip=1)),
    lambda: AllAgents(simple_spread_v4.parallel_env()),
]


def course(env, neighbour=None):
    """Its results, while a neighbour and the global generators do what they like."""
    env.action_space.seed(0)
    results = [env.reset(seed=0)[0]]
    for step in range(20):
        if neighbour:
            neighbour.reset(seed=step) if step % 9 == 0 else neighbour.step(
                neighbour.action_space.sample()
            )
            np.random.seed(step), random.seed(step)
        results.append(copy.deepcopy(env.step(env.action_space.sample())[:4]))
    return results


@pytest.mark.filterwarnings("ignore")
def test_every_listed_kind_is_undisturbed_by_a_neighbour():
    seen = set()
    for make in LISTED:
        env = make()
        assert is_shareable(env.env if isinstance(env, AllAgents) else env), env
        assert_same(course(make(), neighbour=make()), course(env))
        seen |= {type(each).__name__ for each in layers(env)} | {type(env.unwrapped).__module__}
    assert set().union(*sharing.WRAPPERS.values()) <= seen
    assert all(any(each.startswith(family) for each in seen) for family in sharing.FAMILIES)


class Subclass(CartPoleEnv):
    pass


class Declared(Subclass):
    metadata = {"shareable": True}


def patched():
    env = cartpole()
    env.unwrapped.step = lambda action: None
    return env


@pytest.mark.parametrize(
    "make",
    [
        Subclass,
        patched,
        lambda: gymnasium.Wrapper(cartpole()),
        lambda: wrappers.TransformReward(cartpole(), abs),
    ],
)
def test_nothing_of_a_users_is_taken_to_be_shareable(make):
    assert not is_shareable(make())


@pytest.mark.parametrize(
    "kind", [agentclient.AsyncVectorEnv, functools.partial(SubprocVecEnv, start_method="fork")]
)
@pytest.mark.parametrize(
    ("first", "last", "workers", "expected"),
    [
        (cartpole, Declared, None, CORES),
        (Subclass, Subclass, None, 2 * CORES),
        (cartpole, Subclass, None, 2 * CORES),
        (Subclass, Subclass, 1, 1),
    ],
)
def test_a_drop_in_shares_only_if_every_environment_may(
    closing, kind, first, last, workers, expected
):
    envs = closing(kind([first] * (2 * CORES - 1) + [last], workers=workers))
    assert len({each.pid for each in envs.processes}) == expected


def by_index(env_index):
    return Subclass() if env_index == 3 else cartpole()


def test_a_server_decides_alike_and_names_the_remedies_where_it_lacks_room(closing):
    offers = ["CartPole-v1", fake("Gadget"), "tests.everyday.test_sharing:by_index"]
    with Server(*(f"--env={each}" for each in offers), "--cpus=2", "--max-workers=5") as server:
        for env, count, workers, expected in [
            ("CartPole-v1", 9, None, 2),
            ("Gadget", 4, None, 4),
            ("Gadget", 9, 3, 3),
            ("by_index", 4, None, 4),
        ]:
            with agentclient.make_vec(server.address, count, env=env, workers=workers) as envs:
                assert envs.num_workers == expected
        for address in (server.address, [server.address] * 2):
            with pytest.raises(agentclient.RefusedError, match=r"pass `workers`.*shareable"):
                agentclient.make_vec(address, 6, env="Gadget")


def test_a_vectors_workers_have_one_thread_however_few_they_are():
    unset = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    with Server("--env", fake("Gadget"), "--cpus=4", env=unset) as server:
        for workers in (1, 4):
            with agentclient.make_vec(server.address, 4, workers=workers) as envs:
                assert {*envs.call("variable", "OMP_NUM_THREADS")} == {"1"}


def test_bench_says_what_sharing_would_gain():
    flags = ["--env", fake("Gadget"), "--num-envs=24", "--transport=shm", "--seconds=0.2"]
    advice = output_of(run("agentclient", "bench", *flags)).splitlines()[-1]
    assert "each environment has a process of its own" in advice
    assert '{"shareable": True}' in advice or "would gain nothing" in advice
