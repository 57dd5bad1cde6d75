"""AsyncVectorEnv and SubprocVecEnv, against their originals."""

import collections
import functools
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading

import gymnasium
import msgpack
import numpy as np
import pandas
import psutil
import pytest
import torch
from gymnasium import spaces, wrappers
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

import agentclient
from agentclient.sb3 import SubprocVecEnv
from envserver.link.turns import COMMAND, RESET
from envserver.wire import envserver_pb2 as pb
from tests import fakes
from tests.exact import assert_same, assert_same_batches
from tests.faults.odd_envs import OwnBounds
from tests.faults.test_rogue_server import pickled
from tests.servers import RawSession, eventually, is_gone, run


def closures(count=3):
    def closure(rank):
        return lambda: wrappers.NormalizeObservation(fakes.Gadget(length=rank + 2))

    return [*map(closure, range(count))]


@pytest.fixture(scope="module")
def envs():
    with agentclient.AsyncVectorEnv(closures(), workers=2) as made:
        yield made


@pytest.mark.parametrize("mode", AutoresetMode)
def test_closures_give_gymnasiums_results_and_spaces(closing, mode):
    ours = closing(agentclient.AsyncVectorEnv(closures(), autoreset_mode=mode))
    theirs = SyncVectorEnv(closures(), autoreset_mode=mode)
    for name in ("observation_space", "single_action_space", "metadata", "render_mode"):
        assert_same(getattr(ours, name), getattr(theirs, name))
    assert_same_batches(ours, theirs, 20)
    for got, expected in zip(*(each.get_attr("obs_rms") for each in (ours, theirs)), strict=True):
        assert type(got) is type(expected)
        assert_same(vars(got), vars(expected))


def test_it_has_all_that_the_original_has_but_its_processes(envs, closing):
    theirs = closing(gymnasium.vector.AsyncVectorEnv(closures(1)))
    lacking = {name for name in dir(theirs) if name[0] != "_" and not hasattr(envs, name)}
    assert lacking <= {"error_queue", "observations", "parent_pipes", "processes"}


def test_any_object_travels_both_ways(envs):
    frame = pandas.DataFrame({"shares": [1, 2]}, ["AAA", "BBB"])
    weights, counts = torch.nn.Linear(2, 2).state_dict(), collections.Counter("aab")
    envs.set_attr("level", [frame, weights, (counts, np.ma.array([1], mask=[True]), 2**80)])
    first, second, third = envs.get_attr("level")
    assert first.equals(frame)
    assert torch.equal(second["weight"], weights["weight"])
    assert (type(third[0]), third[1].mask.all(), third[2]) == (collections.Counter, True, 2**80)
    assert envs.call("get_function")[0]() is None
    assert envs.get_attr("unwrapped._secret") == ("hidden",) * 3


def test_the_two_halves_of_a_call_and_their_errors(envs):
    envs.reset_async(seed=0)
    assert envs.reset_wait()[0].shape == (3, 2)
    with pytest.raises(gymnasium.error.NoAsyncCallError):
        envs.step_wait()
    envs.set_attr("delay", 0.2)
    envs.step_async([1, 1, 1])
    with pytest.raises(gymnasium.error.AlreadyPendingCallError):
        envs.call_async("pid")
    with pytest.raises(multiprocessing.TimeoutError):
        envs.step_wait(timeout=0.01)
    assert envs.step_wait(timeout=60)[1].tolist() == [1, 1, 1]
    envs.call_async("pid")
    assert len({*envs.call_wait()}) == 2


def test_bounds_may_differ_where_the_original_lets_them(closing):
    env_fns = [functools.partial(OwnBounds, index) for index in range(3)]
    with pytest.raises(RuntimeError, match=r"environment 1 .* observation_mode='different'"):
        agentclient.AsyncVectorEnv(env_fns)
    ours = closing(agentclient.AsyncVectorEnv(env_fns, observation_mode="different", workers=2))
    theirs = SyncVectorEnv(env_fns, observation_mode="different")
    assert_same(ours.observation_space, theirs.observation_space)


def test_each_can_have_a_process_of_its_own_and_be_restarted(closing):
    envs = closing(agentclient.AsyncVectorEnv(closures(), workers=3, on_failure="restart"))
    envs.reset()
    pids = envs.call("pid")
    assert len({*pids}) == 3
    os.kill(pids[2], signal.SIGKILL)
    assert envs.step([0] * 3)[3].tolist() == [False, False, True]
    assert envs.get_attr("length") == (2, 3, 4)


def test_what_cannot_be_pickled_is_refused_with_the_reason():
    lock = threading.Lock()
    with pytest.raises(agentclient.RefusedError, match=r"cannot be sent .*lock"):
        agentclient.AsyncVectorEnv([lambda: lock])


def test_a_constructors_error_has_its_traceback_and_leaves_no_server():
    before = {*psutil.Process().children()}
    with pytest.raises(agentclient.EnvRaisedError, match=r"(?s)environment 1 .*in misbehave"):
        agentclient.AsyncVectorEnv([fakes.Gadget, lambda: fakes.misbehave("raise")])
    assert {*psutil.Process().children()} <= before


SCRIPT = """
import gymnasium, numpy as np, os, sys
import agentclient
from neighbour import LENGTH

class Note:
    def size(self):
        return SIZE

class Maze(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(9)
    def reset(self, *, seed=None, options=None):
        import neighbour
        return neighbour.LENGTH, {"note": Note(), "pid": os.getpid()}

SIZE = 1
gymnasium.register("Maze-v0", Maze)
os.chdir("/")
envs = agentclient.AsyncVectorEnv([lambda: gymnasium.make("Maze-v0"), Maze])
SIZE = 2
observations, infos = envs.reset()
print(observations, type(infos["note"][0]) is Note, infos["note"][0].size(), flush=True)
print(infos["pid"][0], flush=True)
input()
"""


def test_a_script_needs_no_guard_and_its_server_ends_when_it_is_killed(tmp_path):
    (tmp_path / "neighbour.py").write_text("LENGTH = 7")
    (tmp_path / "script.py").write_text(SCRIPT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], **pipes) as script:
        assert script.stdout.readline() == "[7 7] True 2\n"
        family = [each.pid for each in psutil.Process(script.pid).children(recursive=True)]
        assert int(script.stdout.readline()) in family
        script.kill()
    eventually(lambda: all(map(is_gone, family)), 10)


def test_the_server_ends_with_a_vector_that_is_closed_or_collected():
    for end in (lambda envs: envs.close(), lambda envs: envs.close(terminate=True), lambda _: None):
        envs = agentclient.AsyncVectorEnv([fakes.Gadget])
        server = psutil.Process(envs.call("pid")[0]).ppid()
        end(envs)
        del envs
        gc.collect()
        assert is_gone(server)


def test_no_other_client_can_reach_a_private_server(envs):
    (address,) = {*envs.addresses}
    for transport in ("auto", "grpc"):
        with pytest.raises(agentclient.AccessDeniedError):
            agentclient.make_vec(address, 1, transport=transport)
    assert "denied access" in run("agentclient", "info", address).stderr
    token = envs._driver.fleet.sessions[0].options.token
    with pytest.raises(agentclient.RefusedError, match="limit on sessions is 1"):
        agentclient.make(address, token=token)
    server = psutil.Process(envs.call("pid")[0]).parent()
    assert token not in f"{server.cmdline()} {server.environ()}"


def test_a_private_server_takes_no_command_from_a_socket_even_from_its_owner(tmp_path):
    with agentclient.AsyncVectorEnv([fakes.Gadget]) as envs:
        arguments = msgpack.packb([pickled(tmp_path / "loaded")])
        command = {"attribute": {"name": "level", "verb": "SET", "arguments": arguments}}
        with pytest.raises(agentclient.RefusedError, match="no such request"):
            envs._driver.fleet.sessions[0]._ask(pb.Request(commands={"commands": [command]}))
        envs.close(terminate=True)
    assert not (tmp_path / "loaded").exists()


def test_no_other_server_can_be_made_to_load_a_pickle(server, tmp_path, closing):
    bomb = msgpack.packb([pickled(tmp_path / "loaded")])
    commands = [
        {"attribute": {"name": "level", "verb": "SET", "arguments": bomb}},
        {"reset": {"options": bomb}},
        {"step": {"data": bytes(16), "side": bomb}},
    ]
    launched = closing(agentclient.launch(lambda **_: fakes.Gadget(), allow_kwargs=["x"]))
    for address, name in [(server.address, "Gadget"), (launched.address, "")]:
        with RawSession(address) as session:
            session.open(env=name)
            for command in commands:
                assert "unknown extension type" in session.command(**command).failure.message
        with agentclient.make(address, env=name, transport="shm") as env:
            for turn, message in [
                (COMMAND, pb.Command(**commands[0])),
                (RESET, pb.Reset(options=bomb)),
            ]:
                with pytest.raises(agentclient.RefusedError, match="unknown extension type"):
                    env._driver.worker.exchange(turn, message.SerializeToString())
    with RawSession(launched.address) as session:
        reply = session.ask(pb.Request(open={"env_kwargs": [{"values": {"x": bomb}}]}))
        assert "unknown extension type" in reply.failure.message
    assert not (tmp_path / "loaded").exists()


def test_subproc_vec_env_gives_sb3s_results_and_knows_each_environments_wrappers(closing):
    def env_fns():
        return [
            lambda: wrappers.TimeLimit(fakes.Gadget(), 3),
            lambda: fakes.Doubled(fakes.Gadget()),
        ]

    ours, theirs = closing(SubprocVecEnv(env_fns(), "spawn")), DummyVecEnv(env_fns())
    ours.seed(1), theirs.seed(1)
    assert_same(ours.reset(), theirs.reset())
    for _ in range(12):
        got, expected = (each.step(np.array([1, 1])) for each in (ours, theirs))
        assert_same(got, (expected[0], expected[1].astype(np.float64), *expected[2:]))
    for wrapper in (wrappers.TimeLimit, gymnasium.RewardWrapper, Monitor):
        assert ours.env_is_wrapped(wrapper) == theirs.env_is_wrapped(wrapper)
    assert ours.env_method("add", 1, indices=[1]) == [2]
    assert ours.get_attr("_elapsed_steps", 0) == theirs.get_attr("_elapsed_steps", 0)
    assert type(ours.action_space) is spaces.Discrete
