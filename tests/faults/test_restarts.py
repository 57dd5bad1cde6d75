import os
import signal

import numpy as np
import psutil
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import agentclient
from tests import fakes
from tests.exact import assert_same, assert_same_batches, assert_same_episodes
from tests.servers import Server, compile_library, eventually, fake

ACTIONS = [1] * 4


def kill_worker_of(envs, env):
    os.kill(envs.call("pid")[env], signal.SIGKILL)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_lost_workers_episodes_are_truncated_and_the_others_keep_their_state(
    make_vec, mode, caplog
):
    envs = make_vec("Gadget", 4, workers=2, on_failure="restart", autoreset_mode=mode)
    twin = SyncVectorEnv([fakes.Gadget] * 4, autoreset_mode=mode)
    first, _ = envs.reset(seed=0)
    twin.reset(seed=0), twin.step(ACTIONS)
    last = envs.step(ACTIONS)[0]
    kill_worker_of(envs, 3)

    observations, rewards, terminated, truncated, infos = envs.step(ACTIONS)
    assert_same(observations[:2], twin.step(ACTIONS)[0][:2])
    assert (rewards.tolist(), truncated.tolist(), terminated.any()) == (
        [1, 1, 0, 0],
        [0, 0, 1, 1],
        False,
    )
    if mode == AutoresetMode.SAME_STEP:
        final, infos, fresh = np.stack(infos["final_obs"][2:]), infos["final_info"], observations
    elif mode == AutoresetMode.NEXT_STEP:
        final, fresh = observations[2:], envs.step(ACTIONS)[0]
    else:
        final, fresh = observations[2:], envs.reset(options={"reset_mask": truncated})[0]
    assert_same(final, last[2:])
    assert "SIGKILL" in infos["env_failure"][2]
    assert fresh[2:, 0].tolist() == [0, 0]
    assert len({*fresh[2:, 1], *first[:, 1]}) == 6  # New episodes, and not the old ones again.
    assert envs.get_attr("steps_taken")[2:] == (0, 0)  # The lost step was not repeated.
    assert envs.restarts == 1
    assert "restarting its worker" in caplog.text


def test_seeds_after_a_restart_are_repeatable_and_attributes_are_set_again(make_vec):
    def after_two_failures():
        envs = make_vec("Gadget", 1, on_failure="restart", autoreset_mode=AutoresetMode.SAME_STEP)
        envs.set_attr("level", 9)
        envs.reset(seed=3)
        seen = []
        for _ in range(2):
            kill_worker_of(envs, 0)
            seen.append(envs.step([0])[0][0, 1])
        assert envs.get_attr("level") == (9,)
        return seen

    seen = after_two_failures()
    assert seen[0] != seen[1]
    assert after_two_failures() == seen


@pytest.mark.parametrize("fault", ["raise", "hang"])
def test_an_environment_that_always_fails_ends_the_run_with_its_cause(make_vec, fault):
    timeout = 1 if fault == "hang" else 60
    envs = make_vec("Gadget", 2, workers=1, on_failure="restart", max_restarts=2, timeout=timeout)
    envs.set_attr("faults", [{}, {"step": fault}])
    envs.reset()
    with pytest.raises(agentclient.EnvError, match=r"environment 1 .*giving up after 2 restarts"):
        for _ in range(20):
            envs.step([0, 0])
    assert envs.restarts == 2


def test_a_completed_episode_clears_the_count(make_vec):
    envs = make_vec("Gadget", 1, on_failure="restart", max_restarts=1)
    envs.reset()
    for _ in range(3):
        kill_worker_of(envs, 0)
        while not envs.step([0])[2][0]:
            pass
    assert envs.restarts == 3


def test_a_failure_between_steps_or_first_ready_is_mended_too(make_vec):
    envs = make_vec("Gadget", 2, workers=1, on_failure="restart")
    kill_worker_of(envs, 0)
    assert_same(envs.reset(seed=1), SyncVectorEnv([fakes.Gadget] * 2).reset(seed=1))
    kill_worker_of(envs, 0)
    for env in range(2):
        envs.send([0], [env])
        *_, truncated, infos, ids = envs.recv()
        assert (ids.tolist(), truncated.tolist(), infos["_env_failure"].tolist()) == (
            [env],
            [True],
            [True],
        )
    assert envs.restarts == 2


def test_a_native_vector_is_restarted(server):
    with (
        Server("--env", "CartPole-v1", "--native-vector") as native,
        agentclient.make_vec(native.address, 4, on_failure="restart") as envs,
    ):
        last, _ = envs.reset(seed=0)
        native.workers()[0].kill()
        observations, _, _, truncated, infos = envs.step(np.ones(4, int))
        assert_same(observations, last)
        assert truncated.all() and infos["_env_failure"].all()
        assert [envs.step(np.ones(4, int))[1].sum() for _ in range(2)] == [0, 4]


@pytest.fixture(scope="module")
def recycling():
    with Server("--env", fake("Gadget"), "--max-worker-memory-mb", 200) as server:
        yield server


def leak(envs, server):
    envs.set_attr("leak_mb", 40)
    return lambda: max(each.memory_info().rss for each in server.workers()) / 2**20


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_leaky_worker_is_recycled_between_episodes_unseen(recycling, transport, mode):
    with agentclient.make_vec(
        recycling.address, 1, transport=transport, autoreset_mode=mode
    ) as envs:
        megabytes = leak(envs, recycling)
        assert_same_batches(envs, SyncVectorEnv([fakes.Gadget], autoreset_mode=mode), 13)
        assert envs.get_attr("leak_mb") == (40,)
        assert envs.get_attr("steps_taken")[0] < 5
        assert megabytes() < 300


def test_so_is_a_single_environments(recycling):
    with agentclient.make(recycling.address) as env:
        megabytes = leak(env, recycling)
        with pytest.raises(agentclient.EnvRaisedError):
            env.set_attr("unwrapped", 0)  # What could not be set is not set again.
        assert_same_episodes(env, fakes.Gadget(), 11)
        assert "recycling a worker" in recycling.log
        assert megabytes() < 200


def test_snapshots_work_after_a_recycle_and_leave_no_zombie(recycling):
    with agentclient.make(recycling.address) as env:
        env.reset()
        older = env.snapshot()
        env.leak_if(pid := env.pid()), env.leak_if(pid)
        env.reset()
        assert psutil.Process(pid).memory_info().rss < 200 * 2**20
        env.snapshot().release()
        older.release()
        eventually(lambda: not psutil.Process(pid).children())


SIMULATOR = """
import ctypes, os
from tests.fakes import Gadget
library = ctypes.CDLL(os.path.dirname(__file__) + "/libsim.so")
"""


def test_a_restart_is_refused_once_the_simulators_library_has_been_rebuilt(tmp_path):
    def build(version):
        compile_library(f"int version(void) {{ return {version}; }}", tmp_path / "libsim.so")

    (tmp_path / "sim.py").write_text(SIMULATOR)
    build(1)
    with (
        agentclient.launch(f"{tmp_path}/sim.py:Gadget") as server,
        agentclient.make_vec(server.address, 2, on_failure="restart") as envs,
    ):
        envs.reset()
        build(1)
        kill_worker_of(envs, 0)
        envs.step([0, 0])
        build(2)
        kill_worker_of(envs, 0)
        with pytest.raises(agentclient.RefusedError, match=r"libsim\.so has changed"):
            envs.step([0, 0])
