"""Cases in which a remote environment must not differ from a local one without a word."""

import os
import shutil
import signal
import threading
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import agentclient
from tests.exact import assert_same, assert_same_batches
from tests.faults import odd_envs
from tests.servers import Server, eventually

NAMES = "Plain GlobalSeed NoOptions NoDefaults FourValues BareReset OwnBounds"


def odd(name):
    return f"{odd_envs.__file__}:{name}"


@pytest.fixture(scope="module")
def server():
    flags = [f"--env={odd(name)}" for name in NAMES.split()]
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with Server(*flags, "--env", "Pendulum-v1", env=buffered) as started:
        yield started


def test_spaces_that_change_around_a_recycling_give_the_local_results(transport):
    def play(env):
        sizes = (40, 1, 1, 3)
        return [(env.reset(options={"size": n}), env.step(0), env.step(1)) for n in sizes]

    with Server("--env", odd("Levels"), "--max-worker-memory-mb", 150) as leaky:
        with agentclient.make(leaky.address, transport=transport) as env:
            assert_same(play(env), play(odd_envs.Levels()))
        assert leaky.log.count("recycling") == 3


@pytest.mark.parametrize("kind", odd_envs.RAISED)
def test_an_exception_of_any_class_is_the_environments_own(make, make_vec, kind):
    env, envs = make("Plain"), make_vec("Plain", 2, on_failure="restart", max_restarts=0)
    for each, action in [(env, 0), (envs, [0, 0])]:
        each.reset()
        each.set_attr("raises", kind)
        with pytest.raises(agentclient.EnvRaisedError, match="from the simulator") as raised:
            each.step(action)
        assert "odd_envs.py" in raised.value.remote_traceback


@pytest.mark.parametrize("count", [None, 2], ids=["single", "vector"])
def test_a_second_thread_gets_an_error_and_never_the_firsts_result(make, make_vec, count):
    env = make_vec("Plain", count) if count else make("Plain")
    env.reset()
    env.set_attr("delay", 0.002)
    outcomes = []

    def step_with(number):
        for _ in range(30):
            try:
                outcomes.append(
                    env.step([number] * count if count else number)[0].flat[0] == number
                )
            except agentclient.RefusedError as error:
                outcomes.append("another thread" in str(error) and "refused")

    threads = [threading.Thread(target=step_with, args=(number,)) for number in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert {*outcomes} == {True, "refused"}


def test_a_restart_sets_what_was_set_and_not_what_the_value_became(server, make_vec):
    envs, table = make_vec("Plain", 1, on_failure="restart"), {"rows": [1]}
    envs.set_attr("table", table)
    table["rows"].append(2)
    envs.reset()
    os.kill(envs._driver.workers[0].pid, signal.SIGKILL)
    envs.step([0])
    assert (envs.restarts, envs.get_attr("table")) == (1, ({"rows": [1]},))


def test_an_action_that_waits_in_a_queue_is_the_one_that_was_sent(make_vec):
    envs, action = make_vec("Plain", 2, workers=1), np.array(1)
    envs.reset()
    envs.send([0], [0])
    envs.send([action], [1])
    action[...] = 0
    assert envs.recv(2)[0].tolist() == [[0], [1]]


@pytest.mark.parametrize(("method", "kind"), [("labelled", "Series"), ("masked", "MaskedArray")])
def test_a_value_that_only_looks_like_an_array_comes_with_a_warning(make, method, kind):
    env = make("Plain")
    with pytest.warns(UserWarning, match=f"{kind} arrives as a plain NumPy array"):
        assert env.call(method).tolist() == [1, 2]
    with pytest.warns(UserWarning, match=f"{kind} arrives as a plain NumPy array"):
        env.set_attr("table", getattr(odd_envs.Plain(), method)())


def test_a_reset_that_seeds_the_global_generator_gets_a_warning_where_it_is_shared(make_vec):
    with pytest.warns(UserWarning, match=r"global generator of numpy.random.*--isolate"):
        observations, _ = make_vec("GlobalSeed", 2, workers=1).reset(seed=0)
    assert observations.shape == (2, 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        make_vec("GlobalSeed", 2, workers=2).reset(seed=0)
        make_vec("Plain", 2, workers=1).reset(seed=0)


def test_a_time_limit_past_the_servers_gets_a_warning_and_a_true_spec(server, closing):
    def make(limit):
        options = {"address": server.address, "env": "Pendulum-v1", "max_episode_steps": limit}
        return closing(gymnasium.make("agentclient:Remote-v0", **options))

    with pytest.warns(UserWarning, match="server ends episodes after 200 steps"):
        assert make(400).spec.max_episode_steps == 200
    assert make(50).spec.max_episode_steps == 50


def test_a_restart_after_an_edit_is_refused_and_names_the_file(tmp_path, transport):
    path = shutil.copy(odd_envs.__file__, tmp_path / "edited.py")
    options = {"workers": 2, "on_failure": "restart", "transport": transport}
    with Server("--env", f"{path}:Plain") as server:
        with agentclient.make_vec(server.address, 2, **options) as envs:
            envs.reset()
            path.write_text(path.read_text() + "Plain.table = 'new'\n")
            server.workers()[0].kill()
            with pytest.raises(agentclient.RefusedError, match=r"edited\.py has changed"):
                envs.step([0, 0])
        with agentclient.make(server.address) as env:
            assert env.get_attr("table") == "new"


def test_a_property_that_raises_gives_its_real_cause(make):
    env = make("Plain")
    for read in (lambda: env.get_attr("broken"), lambda: env.get_wrapper_attr("broken")):
        with pytest.raises(agentclient.EnvRaisedError, match=r"'NoneType'.* 'rows'") as raised:
            read()
        assert isinstance(raised.value, AttributeError)
        assert "in broken" in raised.value.remote_traceback


@pytest.mark.parametrize("how", ["thread", "atexit"])
def test_close_waits_for_work_that_the_environment_has_left(server, tmp_path, how):
    with agentclient.make(server.address, env="Plain") as env:
        env.call("save_later", str(tmp_path / "saved"), how)
    assert (tmp_path / "saved").read_text() == "saved"


def test_prints_are_shown_at_once(server, make, transport):
    make("Plain").call("say", f"hello over {transport}")
    eventually(lambda: f"hello over {transport}" in server.log)


def test_a_vector_has_the_public_attributes_of_gymnasiums(make_vec):
    envs = make_vec("Plain", 2, autoreset_mode="SameStep")
    local = SyncVectorEnv([odd_envs.Plain] * 2, autoreset_mode=AutoresetMode.SAME_STEP)
    lacking = {name for name in dir(local) if name[0] != "_" and not hasattr(envs, name)}
    assert lacking == {"envs", "env_fns"}  # They are in other processes.
    for name in ("autoreset_mode", "copy", "observation_mode"):
        assert getattr(envs, name) == getattr(local, name)


def test_a_vectors_spec_makes_another(make_vec, closing):
    envs = make_vec("Pendulum-v1", 3, autoreset_mode=AutoresetMode.SAME_STEP)
    again = closing(gymnasium.make_vec(envs.spec))
    assert (again.num_envs, again.autoreset_mode) == (3, AutoresetMode.SAME_STEP)
    assert_same_batches(again, envs, 5)


@pytest.mark.parametrize("name", ["NoOptions", "NoDefaults"])
def test_reset_is_given_only_what_it_takes(make, make_vec, name):
    envs = make_vec(name, 2)
    assert make(name).reset(seed=1)[1] == envs.reset()[1] == {}
    assert [envs.step([0, 0])[1].sum() for _ in range(2)] == [2, 0 if name == "NoOptions" else 2]


def test_the_old_gyms_results_get_a_message_that_names_the_fix(make, make_vec):
    for env, action in [(make("FourValues"), 0), (make_vec("FourValues", 2), [0, 0])]:
        env.reset()
        with pytest.raises(agentclient.EnvRaisedError, match="`step` returns five values"):
            env.step(action)
    with pytest.raises(agentclient.EnvRaisedError, match=r"not \(observation, info\)"):
        make("BareReset").reset()


def test_so_does_a_class_of_the_old_gym(tmp_path):
    (tmp_path / "gym.py").write_text("class Env: pass")
    (tmp_path / "old.py").write_text("import gym\nclass Stock(gym.Env): pass")
    with pytest.raises(agentclient.ServerUnavailableError, match=r"old gym.*gymnasium.Env.*shimmy"):
        agentclient.launch(f"{tmp_path}/old.py:Stock")


@pytest.mark.parametrize("workers", [1, 2])
def test_environments_with_different_bounds_are_said_to_differ(make_vec, workers):
    with pytest.raises(agentclient.EnvRaisedError, match="environment 1 has other spaces than"):
        make_vec("OwnBounds", 2, workers=workers)


@pytest.mark.parametrize(("variables", "alone"), [({}, 4), ({"OMP_NUM_THREADS": "1"}, 1)])
def test_blas_threads_follow_no_division_into_workers(variables, alone):
    others = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    with (
        Server("--env", odd("Plain"), "--cpus", 4, env=others | variables) as server,
        agentclient.make_vec(server.address, 4, workers=1) as envs,
        agentclient.make(server.address) as env,
    ):
        assert envs.call("blas_threads") == (({1}, "1"),) * 4
        assert env.call("blas_threads") == ({alone}, str(alone))
