"""Whoever is killed, nobody hangs and nothing is left."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium
import psutil
import pytest

import agentclient
from tests.exact import assert_same_episodes
from tests.servers import ROOT, Server, eventually, fake, freeze, is_gone


@pytest.fixture
def lone():
    with Server("--env", fake("Gadget"), "--max-sessions", 1) as server:
        yield server


def client(program):
    """A client process, once it has printed its first line."""
    command = [sys.executable, "-u", "-c", f"import agentclient, os, sys\n{program}"]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT
    )
    return process, process.stdout.readline()


def holdings(pid):
    shared = Path(f"/proc/{pid}/maps").read_text().count("memfd:envserver")
    return psutil.Process(pid).num_fds(), shared


def test_a_killed_server_takes_its_workers_and_their_children_along(lone, transport):
    env = agentclient.make(lone.address, transport=transport)
    env.reset()
    family = [*env.call("start_helpers"), *(each.pid for each in lone.descendants())]
    env.set_attr("faults", {"step": "hang"})
    threading.Timer(0.3, lone.process.kill).start()
    start = time.monotonic()
    with pytest.raises(
        agentclient.ServerUnavailableError, match=f"lost the server at {lone.address}"
    ):
        env.step(0)
    assert time.monotonic() - start < 60  # It has not waited for its timeout.
    eventually(lambda: all(map(is_gone, family)))
    env.close()


def test_a_killed_worker_is_noticed_though_its_children_hold_on(make):
    env = make("Gadget", timeout=None)
    helpers = env.call("start_helpers")
    os.kill(env.call("pid"), signal.SIGKILL)
    with pytest.raises(agentclient.EnvCrashedError, match="SIGKILL"):
        env.reset()
    eventually(lambda: all(map(is_gone, helpers)))


@pytest.mark.parametrize("command_waits", [False, True])
def test_an_exception_between_two_steps_ends_the_worker(make, command_waits):
    env = make("Gadget")
    worker = psutil.Process(env.call("pid"))
    env.call("raise_at_signal", int(signal.SIGUSR1))
    env.reset()
    env.step(0)
    freeze(worker.pid)
    worker.send_signal(signal.SIGUSR1)
    (resuming := threading.Timer(0.2, worker.resume)).start()
    if not command_waits:
        eventually(lambda: is_gone(worker.pid))
    with pytest.raises(agentclient.EnvCrashedError):
        env.call("pid")
    resuming.join()


def test_a_killed_client_frees_its_place_even_mid_step(lone, transport):
    process, line = client(f"""
env = agentclient.make({lone.address!r}, transport={transport!r})
env.reset(), env.set_attr("faults", {{"step": "hang"}})
print(env.call("pid"), *env.call("start_helpers"))
env.step(0)""")
    time.sleep(0.2)
    process.kill(), process.communicate()
    eventually(lambda: all(is_gone(int(pid)) for pid in line.split()) and "closed" in lone.log)
    agentclient.make(lone.address).close()


def test_a_killed_client_takes_the_server_that_it_launched_along():
    process, line = client("print(agentclient.launch('CartPole-v1').pid)\ninput()")
    process.kill(), process.communicate()
    eventually(lambda: is_gone(int(line)))


def test_a_client_that_forgets_to_close_frees_its_place_and_exits(lone):
    agentclient.make(lone.address).reset()
    gc.collect()
    eventually(lambda: "session 1 closed" in lone.log)
    process, _ = client(f"envs = agentclient.make_vec({lone.address!r})\nprint(envs.reset())")
    assert process.wait(10) == 0


def test_a_frozen_server_is_given_up(lone):
    env = agentclient.make(lone.address, transport="grpc", timeout=1)
    freeze(lone.process.pid)
    try:
        with pytest.raises(agentclient.ServerUnavailableError, match="has stopped answering"):
            env.reset()
    finally:
        lone.process.send_signal(signal.SIGCONT)
    env.close()


def test_sessions_leave_no_descriptors_or_memory_behind(lone, transport):
    def session():
        with agentclient.make_vec(
            lone.address, 2, transport=transport, on_failure="restart"
        ) as envs:
            envs.reset()
            lone.workers()[0].kill()
            envs.send([0, 0]), envs.recv(2)

    def held():
        gc.collect()
        return holdings(lone.process.pid), holdings(os.getpid())

    session()
    time.sleep(0.3)
    before = held()
    for _ in range(2):
        session()
    eventually(
        lambda: all(
            a <= b
            for now, then in zip(held(), before, strict=True)
            for a, b in zip(now, then, strict=True)
        )
    )
    assert held()[0][1] == 0


@pytest.mark.parametrize("vector", [False, True])
def test_ctrl_c_during_a_step_ends_the_session(make, make_vec, vector, ctrl_c_after):
    env = make_vec("Gadget", 1) if vector else make("Gadget")
    env.reset(), env.set_attr("delay", 60)
    pid = env.call("pid")[0] if vector else env.call("pid")
    ctrl_c_after(0.2)
    with pytest.raises(KeyboardInterrupt):
        env.step([0] if vector else 0)
    with pytest.raises(agentclient.SessionClosedError, match="interrupted by KeyboardInterrupt"):
        env.reset()
    eventually(lambda: is_gone(pid))


def test_a_forked_child_is_told_so_and_the_parent_goes_on(server, transport):
    process, first = client(f"""
env = agentclient.make({server.address!r}, transport={transport!r})
env.reset()
if os.fork() == 0:
    try:
        env.step(0)
    except agentclient.SessionClosedError as error:
        print(error)
    env.close()
    os._exit(0)
os.wait()
print(env.step(0)[1])""")
    assert "was forked while a session was open" in first
    assert process.communicate(timeout=20)[0] == "1.0\n"


def test_a_program_that_leaves_a_session_open_exits_after_grpcs_threads(server, transport):
    """One that Python stopped with a lock in its hand would hang the exit."""
    process, _ = client(f"""
import atexit, grpc._channel, threading, time
def handle_slowly(*arguments, handle=grpc._channel._handle_event):
    time.sleep(0.05)
    return handle(*arguments)
atexit.register(lambda: print([each.name for each in threading.enumerate()]))
env = agentclient.make({server.address!r}, transport={transport!r})
grpc._channel._handle_event = handle_slowly
print()""")
    try:
        assert process.wait(20) == 0
    finally:
        process.kill()
    threads = process.communicate()[0]
    assert "MainThread" in threads
    assert "Thread-" not in threads


def test_concurrent_sessions_each_equal_their_local_twin(server):
    def play(seed):
        with agentclient.make(server.address, transport=["shm", "grpc"][seed % 2]) as env:
            assert_same_episodes(env, gymnasium.make("CartPole-v1"), 200, seed=seed)

    with ThreadPoolExecutor(12) as threads:
        list(threads.map(play, range(12)))


def test_workers_start_two_to_a_core_and_no_more_for_a_killed_client():
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    with Server("--env", "CartPole-v1", "--start", "exec", before=one_core) as server:
        process, _ = client(f"print(); agentclient.make_vec({server.address!r}, 200, workers=200)")
        eventually(lambda: len(server.workers()) >= 3, 30)
        first, _, third, *_ = sorted(each.create_time() for each in server.workers())
        process.kill()
        process.communicate()
        assert third - first > 0.05  # It waited for Python to start and import Gymnasium.
        eventually(lambda: "the client has gone" in server.log and not server.workers())


def test_a_session_that_is_dropped_after_a_crash_is_freed(lone, transport):
    envs = agentclient.make_vec(lone.address, 2, workers=2, transport=transport)
    envs.set_attr("faults", [{"reset": "kill"}, {}])
    with pytest.raises(agentclient.EnvCrashedError):
        envs.reset()
    del envs
    gc.collect()
    eventually(lambda: not lone.workers())


def test_a_client_suspended_in_a_step_for_longer_than_its_timeout_goes_on(server):
    process, _ = client(f"""
env = agentclient.make({server.address!r}, env="Gadget", transport="grpc", timeout=1)
env.reset(), env.set_attr("delay", 0.5), print()
print(env.step(1)[1])""")
    time.sleep(0.1)
    freeze(process.pid)
    time.sleep(5)
    process.send_signal(signal.SIGCONT)
    assert process.communicate(timeout=20)[0] == "1.0\n"
