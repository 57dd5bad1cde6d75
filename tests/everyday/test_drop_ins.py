"""AsyncVectorEnv and SubprocVecEnv, against their originals."""

import collections
import functools
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time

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
from tests.servers import ROOT, RawSession, assert_succeeds, eventually, is_gone, output_of, run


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


def test_it_has_all_that_the_original_has_but_the_pipes_to_its_workers(envs, closing):
    theirs = closing(gymnasium.vector.AsyncVectorEnv(closures(1)))
    lacking = {name for name in dir(theirs) if name[0] != "_" and not hasattr(envs, name)}
    assert lacking == {"error_queue", "parent_pipes"}
    assert isinstance(envs, type(theirs))
    assert tuple(each.pid for each in envs.processes) == envs.call("pid")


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


def test_a_shared_tensor_stays_shared(envs):
    envs.set_attr("level", weights := torch.zeros(2).share_memory_())
    weights += 1
    assert envs.call("level.tolist") == ([1, 1],) * 3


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


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_each_has_a_process_of_its_own_and_can_be_restarted(closing, method):
    envs = closing(agentclient.AsyncVectorEnv(closures(), context=method, on_failure="restart"))
    envs.reset()
    for number in (signal.SIGKILL, signal.SIGTERM):
        pids = envs.call("pid")
        assert len({*pids}) == 3
        os.kill(pids[2], number)
        *_, truncated, infos = envs.step([0] * 3)
        assert truncated[2] and number.name in infos["env_failure"][2]
        envs.reset()
    assert envs.get_attr("length") == (2, 3, 4)


def test_a_restart_forks_the_program_as_it_was(closing):
    length = [5]
    envs = closing(
        agentclient.AsyncVectorEnv([lambda: fakes.Gadget(length=length[0])], on_failure="restart")
    )
    length[0] = 9
    os.kill(envs.call("pid")[0], signal.SIGKILL)
    envs.reset()
    assert (envs.restarts, envs.get_attr("length")) == (1, (5,))


def test_a_snapshot_outlasts_crashes_whose_signals_are_named():
    with agentclient.AsyncVectorEnv(closures(2)) as envs:
        envs.reset(seed=0)
        snapshot, expected, pids = envs.snapshot(), envs.step([1, 0]), []
        for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
            pids += envs.call("pid")
            os.kill(pids[-1], number)
            with pytest.raises(agentclient.EnvCrashedError, match=number.name) as raised:
                envs.step([0, 0])
            assert isinstance(raised.value, EOFError)
            envs.restore(snapshot)
            assert_same(envs.step([1, 0]), expected)
        keepers = [psutil.Process(pid).ppid() for pid in envs.call("pid")]
    eventually(lambda: all(map(is_gone, pids + keepers)))


def test_what_cannot_be_pickled_is_inherited_by_a_fork_and_refused_for_a_spawn():
    lock = threading.Lock()
    agentclient.AsyncVectorEnv([lambda: lock and fakes.Gadget()]).close()
    with pytest.raises(agentclient.RefusedError, match=r"cannot be sent .*lock"):
        agentclient.AsyncVectorEnv([lambda: lock and fakes.Gadget()], context="spawn")


def test_an_environments_exception_is_both_its_own_and_ours(envs):
    envs.set_attr("level", lambda: open("/no/such/file"))  # noqa: SIM115, PTH123
    with pytest.raises(FileNotFoundError) as raised:
        envs.call("level")
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert isinstance(error, agentclient.EnvRaisedError)
        assert (error.env_index, error.filename) == (0, "/no/such/file")


@pytest.mark.parametrize("verb", ["reset", "call"])
def test_every_wait_honours_its_timeout_and_close_ends_a_hang(verb):
    envs = agentclient.AsyncVectorEnv([fakes.Gadget])
    envs.set_attr("faults", {"reset": "hang"})
    envs.set_attr("level", functools.partial(fakes.misbehave, "hang"))
    envs.reset_async() if verb == "reset" else envs.call_async("level")
    with pytest.raises(multiprocessing.TimeoutError):
        getattr(envs, f"{verb}_wait")(timeout=0.05)
    envs.close(timeout=0.05)
    assert not envs.processes[0].is_alive()


def test_max_concurrency_limits_how_many_step_at_once(closing):
    class Counted(gymnasium.Wrapper):
        def step(self, action):
            start = time.monotonic()
            time.sleep(0.05)
            return *super().step(action)[:4], {"span": np.array([start, time.monotonic()])}

    envs = closing(
        agentclient.AsyncVectorEnv([lambda: Counted(fakes.Gadget())] * 5, max_concurrency=2)
    )
    envs.reset()
    starts, ends = envs.step([0] * 5)[4]["span"].T
    assert max(((starts <= each) & (each < ends)).sum() for each in starts) <= 2
    assert envs.num_workers == 5


def test_ctrl_c_lets_every_environment_close(tmp_path, ctrl_c_after):
    class Saving(gymnasium.Wrapper):
        def close(self):
            (tmp_path / str(os.getpid())).touch()

    envs = agentclient.AsyncVectorEnv([lambda: Saving(fakes.Gadget())] * 2)
    envs.reset(), envs.set_attr("delay", [60, 0])
    pids = envs.call("pid")
    ctrl_c_after(0.2)
    with pytest.raises(KeyboardInterrupt):
        envs.step([0, 0])
    envs.close()
    assert all((tmp_path / str(pid)).exists() for pid in pids)


def test_workers_run_in_another_python(closing):
    def build():
        return wrappers.TimeLimit(gymnasium.make("CartPole-v1"), 3)

    envs = closing(agentclient.AsyncVectorEnv([build] * 3, python=ROOT / ".venv-floor"))
    envs.reset(seed=0)
    snapshot = envs.snapshot()
    assert [envs.step([0] * 3)[3].all() for _ in range(3)] == [False, False, True]
    envs.restore(snapshot)
    envs.set_attr("gravity", lambda: sys.prefix)
    assert {*envs.call("gravity")} == {str(ROOT / ".venv-floor")}


def test_a_constructors_error_has_its_traceback_and_leaves_no_process():
    before = {*psutil.Process().children()}
    with pytest.raises(agentclient.EnvRaisedError, match=r"(?s)environment 1 .*in misbehave"):
        agentclient.AsyncVectorEnv([fakes.Gadget, lambda: fakes.misbehave("raise")])
    assert {*psutil.Process().children()} <= before


SCRIPT = """
import gymnasium, numpy as np, os, sys, threading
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
envs = agentclient.AsyncVectorEnv([lambda: gymnasium.make("Maze-v0"), Maze], context=sys.argv[1])
SIZE = 2
observations, infos = envs.reset()
assert "grpc" not in sys.modules and threading.active_count() == 1
print(observations, type(infos["note"][0]) is Note, infos["note"][0].size(), flush=True)
print(infos["pid"][0], flush=True)
input()
"""


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_script_needs_no_guard_and_its_workers_end_when_it_is_killed(tmp_path, method):
    (tmp_path / "neighbour.py").write_text("LENGTH = 7")
    (tmp_path / "script.py").write_text(SCRIPT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, tmp_path / "script.py", method], **pipes) as script:
        assert script.stdout.readline() == "[7 7] True 2\n"
        family = [each.pid for each in psutil.Process(script.pid).children(recursive=True)]
        assert int(script.stdout.readline()) in family
        script.kill()
    eventually(lambda: all(map(is_gone, family)), 10)


def test_every_process_ends_with_a_vector_that_is_closed_or_collected():
    before = {*psutil.Process().children()}
    for end in (lambda envs: envs.close(), lambda envs: envs.close(terminate=True), lambda _: None):
        envs = agentclient.AsyncVectorEnv([fakes.Gadget], on_failure="restart")
        helpers = envs.call("start_helpers")[0]
        end(envs)
        del envs
        gc.collect()
        assert {*psutil.Process().children()} <= before
        eventually(lambda helpers=helpers: all(map(is_gone, helpers)))


def test_a_program_that_never_closes_its_vector_ends_although_it_is_no_daemon():
    program = """
import agentclient, gymnasium, os
envs = agentclient.AsyncVectorEnv([lambda: gymnasium.make("CartPole-v1")] * 3, daemon=False)
if os.fork() == 0:
    with agentclient.AsyncVectorEnv(envs.env_fns) as own:
        print(own.reset()[0].shape, flush=True)
    os._exit(0)
os.wait()
print(envs.reset()[0].shape, envs.processes[0].daemon)"""
    assert output_of(run("python", "-c", program)) == "(3, 4)\n(3, 4) False\n"


def test_no_server_can_be_made_to_load_a_pickle(server, tmp_path, closing):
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
        assert_same(
            got, (expected[0], expected[1].astype(got[1].dtype), expected[2], tuple(expected[3]))
        )
    for wrapper in (wrappers.TimeLimit, gymnasium.RewardWrapper, Monitor):
        assert ours.env_is_wrapped(wrapper) == theirs.env_is_wrapped(wrapper)
    assert ours.env_method("add", 1, indices=[1]) == [2]
    assert ours.get_attr("_elapsed_steps", 0) == theirs.get_attr("_elapsed_steps", 0)
    assert type(ours.action_space) is spaces.Discrete


@pytest.mark.parametrize(
    "method",
    ["fork", *(pytest.param(each, marks=pytest.mark.extended) for each in ("forkserver", "spawn"))],
)
@pytest.mark.parametrize("original", ["gymnasium", "sb3"])
def test_a_script_sees_what_it_would_see_of_the_original(original, method):
    script, variables = ROOT / "tests/everyday/against_original.py", {"PYTHONPATH": str(ROOT)}
    assert_succeeds(run("python", script, original, method, env=os.environ | variables))


@pytest.mark.parametrize("reward", [[1, 2.5], np.ones(1, np.float32)])
def test_results_of_other_shapes_are_batched_as_gymnasium_batches_them(closing, reward):
    class Loose(gymnasium.Env):
        observation_space, action_space = spaces.Box(0, 9, (2,)), spaces.Discrete(2)

        def step(self, action):
            return [[action, 2]], reward, True, False, {}

    kinds = (agentclient.AsyncVectorEnv, gymnasium.vector.AsyncVectorEnv)
    both = [closing(kind([Loose] * 2, autoreset_mode="Disabled")) for kind in kinds]
    for _ in range(2):  # Neither insists on a reset.
        assert_same(*(each.step(np.array([0, 1])) for each in both))
