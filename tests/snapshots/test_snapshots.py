import copy
import gc
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from gymnasium import spaces, wrappers
from gymnasium.vector import AutoresetMode

import agentclient
from envserver.wire import envserver_pb2 as pb
from tests.exact import assert_same
from tests.servers import ROOT, RawSession, Server, eventually, is_gone


def play(env, steps=12):
    """Across the ends of episodes, with resets that bring no seed."""
    results = []
    for step in range(steps):
        results.append(result := env.step(step % 2))
        if result[2] or result[3]:
            results.append(env.reset())
    return results


def play_vector(envs, steps=12):
    results = []
    for step in range(steps):
        results.append(result := envs.step(np.full(envs.num_envs, step % 2)))
        if envs.autoreset_mode == AutoresetMode.DISABLED and result[2].any():
            results.append(envs.reset(options={"reset_mask": result[2]}))
    return results


@pytest.fixture(scope="module")
def small():
    flags = ["--env", "tests.snapshots.entangled:Entangled", "--max-snapshots", 3]
    with Server(*flags, cwd=ROOT) as started:
        yield started


@pytest.fixture
def entangled(small, closing):
    env = closing(agentclient.make(small.address, timeout=30))
    env.reset(seed=0)
    return env


def waiting(server):
    return [each for each in server.descendants() if not is_gone(each.pid) and _waits(each)]


def _waits(process):
    try:
        return process.name() == "env-snapshot"
    except psutil.NoSuchProcess:
        return False


def test_snapshots_can_be_restored_in_any_order_and_any_number_of_times(make):
    env = make("Gadget")
    env.reset()
    futures = []
    for _ in range(3):
        futures.append((env.snapshot(), play(env)))
    for snapshot, future in [*futures[::-1], *futures, futures[1], futures[1]]:
        env.restore(snapshot)
        assert_same(play(env), future)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vectors_snapshot_covers_its_pending_autoresets(make_vec, mode):
    envs = make_vec("Gadget", 4, workers=2, autoreset_mode=mode)
    envs.set_attr("length", [2, 3, 3, 5])
    envs.reset(seed=1)
    play_vector(envs, 3)
    snapshot, future = envs.snapshot(), play_vector(envs)
    for _ in range(2):
        envs.restore(snapshot)
        assert_same(play_vector(envs), future)


def test_a_native_vector_has_snapshots_too(make_vec):
    envs = make_vec("Native", 8)
    envs.reset()
    snapshot, future = envs.snapshot(), play_vector(envs, 60)
    envs.restore(snapshot)
    assert_same(play_vector(envs, 60), future)


def test_a_restore_drops_steps_under_way_and_a_snapshot_wants_them_received(make_vec):
    envs = make_vec("Gadget", 2, workers=2)
    unreset = envs.snapshot()
    envs.reset()
    snapshot, future = envs.snapshot(), play_vector(envs)
    envs.send([0], [1])
    with pytest.raises(agentclient.RefusedError, match="recv them"):
        envs.snapshot()
    envs.restore(snapshot)
    assert_same(play_vector(envs), future)
    envs.restore(unreset)
    with pytest.raises(agentclient.RefusedError, match="needs a reset"):
        envs.step([0, 0])


def test_spaces_that_have_changed_are_restored_and_cloned(make, script, folder, closing):
    script(observation_space=spaces.Box(0, 1, (3,)), length=99)
    env = make("Scripted")
    env.reset(seed=0)
    small, first = env.snapshot(), play(env, 2)
    script(observation_space=spaces.Box(0, 1, (5000,)), length=99)
    env.reset(options={"script": str(folder / "script")})
    large, twin, second = env.snapshot(), closing(env.clone()), play(env, 2)
    for snapshot, future in [(small, first), (large, second), (small, first)]:
        env.restore(snapshot)
        assert env.observation_space.shape == future[0][0].shape
        assert_same(play(env, 2), future)
    assert_same(play(twin, 2), second)


def test_a_clone_is_a_session_of_its_own_and_outlives_its_parent(make, transport, closing):
    env = wrappers.TimeLimit(make("Gadget"), 3)
    env.reset()
    env.step(0)
    twin, future = closing(copy.deepcopy(env)), play(env)
    env.close()
    grandchild = closing(copy.deepcopy(twin))
    assert_same(play(twin), future)
    assert_same(play(grandchild), future)
    assert twin.unwrapped.transport == transport
    os.kill(twin.unwrapped.call("pid"), signal.SIGSEGV)
    with pytest.raises(agentclient.EnvCrashedError, match="SIGSEGV"):
        play(twin)
    play(grandchild)


@pytest.mark.parametrize("fault", ["segfault", "hang", "raise"])
def test_a_restore_revives_a_worker_that_has_failed(make, make_vec, fault):
    for env, run in [
        (make("Gadget", timeout=2), play),
        (make_vec("Gadget", 2, timeout=2), play_vector),
    ]:
        env.reset()
        snapshot, future = env.snapshot(), run(env)
        env.restore(snapshot)
        env.set_attr("faults", {"step": fault})
        with pytest.raises(agentclient.EnvError, match={"segfault": "SIGSEGV"}.get(fault)):
            run(env)
        env.restore(snapshot)
        assert_same(run(env), future)


def test_a_restart_after_a_restore_sets_the_attributes_of_that_time(make_vec):
    envs = make_vec("Gadget", 1, on_failure="restart")
    envs.set_attr("level", 2)
    envs.reset()
    snapshot = envs.snapshot()
    envs.set_attr("level", 3)
    envs.restore(snapshot)
    os.kill(envs.call("pid")[0], signal.SIGKILL)
    envs.step([0])
    assert (envs.restarts, envs.get_attr("level")) == (1, (2,))


def test_global_generators_are_restored_and_cloned(entangled, closing):
    entangled.reseed_in_forks()  # As some libraries ask for.
    snapshot, twin, draws = entangled.snapshot(), closing(entangled.clone()), entangled.draw()
    for _ in range(2):
        entangled.restore(snapshot)
        assert entangled.draw() == draws
    assert twin.draw() == draws


def test_a_file_open_for_reading_has_a_position_in_each_copy(entangled, tmp_path, closing):
    (tmp_path / "data").write_text("abcdef")
    entangled.take("data", str(tmp_path / "data"))
    assert entangled.read() == b"a"
    snapshot, twin = entangled.snapshot(), closing(entangled.clone())
    assert [entangled.read(), entangled.read(), twin.read()] == [b"b", b"c", b"b"]
    for _ in range(2):
        entangled.restore(snapshot)
        assert entangled.read() == b"b"
    assert twin.read() == b"c"


def test_shared_memory_without_a_name_is_each_copys_own(entangled, closing):
    entangled.take("unnamed memory", "")
    assert entangled.count() == 1
    snapshot, twin = entangled.snapshot(), closing(entangled.clone())
    assert [entangled.count(), entangled.count(), twin.count()] == [2, 3, 2]
    for _ in range(2):
        entangled.restore(snapshot)
        assert entangled.count() == 2


@pytest.mark.parametrize(
    ("what", "reason"),
    [
        ("helper", r"a helper process \(sleep"),
        ("connection", "an open connection"),
        ("thread", "a running thread"),
        ("native thread", "a running thread"),
        ("database", "a file open for both reading and writing"),
        ("shared memory", "memory that it shares"),
        ("raw log", "whose buffer Python cannot flush"),
        ("timer", "a running timer"),
    ],
)
def test_state_outside_the_process_is_refused_and_the_session_goes_on(
    small, entangled, tmp_path, what, reason
):
    before = entangled.snapshot()
    entangled.take(what, str(tmp_path / "file"))
    for attempt in (entangled.snapshot, entangled.clone) * 2:
        with pytest.raises(agentclient.RefusedError, match=reason):
            attempt()
    future = play(entangled)
    entangled.restore(before)
    assert_same(play(entangled), future)
    eventually(lambda: len(waiting(small)) == 1)


def test_a_strangers_name_that_is_cut_inside_a_character_does_no_harm(entangled, tmp_path):
    (program := tmp_path / ("é" * 8)).symlink_to(shutil.which("cat"))
    with subprocess.Popen([program], stdin=subprocess.PIPE):
        held = [entangled.snapshot() for _ in range(2)]  # Only the second looks for helpers.
    future = play(entangled)
    entangled.restore(held[1])
    assert_same(play(entangled), future)


def test_only_the_sessions_end_calls_close(small, entangled, tmp_path):
    entangled.note_closing_in(str(tmp_path / "log"))
    entangled.snapshot().release()
    kept = entangled.snapshot()
    entangled.restore(kept)
    entangled.close()
    eventually(lambda: not waiting(small))
    assert (tmp_path / "log").read_text() == "closed\n"


def test_the_limit_is_refused_at_once_and_a_released_or_collected_place_is_free(small, entangled):
    held = [entangled.snapshot() for _ in range(3)]
    with pytest.raises(agentclient.RefusedError, match=r"is 3 \(--max-snapshots\)"):
        entangled.snapshot()
    held[0].release()
    with pytest.raises(agentclient.RefusedError, match="has been released"):
        entangled.restore(held[0])
    for _ in range(10):
        entangled.snapshot()
    held.clear()
    gc.collect()
    eventually(lambda: not psutil.Process(entangled.pid()).children())  # Not even a zombie.


def test_many_restores_leave_nothing_behind(small, entangled):
    def usage():
        processes = [each for each in small.descendants() if not is_gone(each.pid)]
        worker, server = map(psutil.Process, (entangled.pid(), small.process.pid))
        return len(processes), worker.num_fds(), server.num_fds()

    snapshot = entangled.snapshot()
    eventually(lambda: len(waiting(small)) == len(small.workers()) == 1)
    before = usage()
    for _ in range(100):
        entangled.restore(snapshot)
    eventually(lambda: all(map(int.__le__, usage(), before)))


def test_a_snapshot_that_was_killed_is_refused_and_the_worker_goes_on(small, entangled):
    snapshot = entangled.snapshot()
    eventually(lambda: len(waiting(small)) == 1)
    waiting(small)[0].kill()
    eventually(lambda: not waiting(small))
    with pytest.raises(agentclient.RefusedError, match="was killed"):
        entangled.restore(snapshot)
    play(entangled)


def test_only_its_own_session_can_restore_a_snapshot(server, make):
    with pytest.raises(agentclient.RefusedError, match="another session's"):
        make("Gadget").restore(make("Gadget").snapshot())
    with RawSession(server.address) as owner, RawSession(server.address) as other:
        owner.open(), other.open()
        snapshot = owner.ask(pb.Request(take_snapshot={})).snapshot
        assert "another session's" in other.ask(pb.Request(restore=snapshot)).failure.message
        with RawSession(server.address) as cloner:
            refusal = cloner.ask(pb.Request(open=pb.Open(clone_of=snapshot))).failure
        assert "no such snapshot" in refusal.message
        assert owner.ask(pb.Request(restore=snapshot)).HasField("restored")


@pytest.mark.parametrize("victim", ["client", "server"])
def test_snapshots_end_with_their_session_however_it_ends(victim):
    program = """
import agentclient, sys
env = agentclient.make(sys.argv[1])
held = [env.snapshot() for _ in range(3)]
env.restore(held[0])
input("\\n")"""
    with Server("--env", "CartPole-v1") as server:
        command = [sys.executable, "-c", program, server.address]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
            client.stdout.readline()
            eventually(lambda: len(waiting(server)) == 3)
            pids = [each.pid for each in waiting(server) + server.workers()]
            (client if victim == "client" else server.process).kill()
            eventually(lambda: all(map(is_gone, pids)))
            client.kill()


def test_copying_a_vector_names_what_it_has_instead(make_vec):
    with pytest.raises(TypeError, match="has `snapshot` and `restore`"):
        copy.deepcopy(make_vec("CartPole-v1", 2))
