"""A signal handler's exception at any moment of any call is the caller's, and `close` returns."""

import subprocess
import sys

import pytest

from envserver.signals import signal_behind
from tests.servers import ROOT, assert_succeeds, run

SIGNALS = """
import faulthandler, random, signal, sys, time, warnings
import numpy as np
import agentclient
from tests.fakes import Gadget

address, way = sys.argv[1:]
chance = random.Random(way)
warnings.simplefilter("ignore")
swallowed_by_python = []  # An exception in a finaliser cannot reach anybody.
sys.unraisablehook = swallowed_by_python.append


def handle(*arguments):
    global raised
    raised = kind("the caller's own")
    raise raised


def make():
    if way == "drop-in":
        return agentclient.AsyncVectorEnv([Gadget] * 2, context="fork")
    return agentclient.make_vec(address, 2, env="Gadget", workers=1, transport=way)


def work(envs):
    envs.reset(seed=0)
    for _ in range(3):
        envs.step(np.zeros(2, int))
    envs.set_attr("level", envs.call("add", 0))


signal.signal(signal.SIGALRM, handle)
for number in range(60):
    faulthandler.dump_traceback_later(30, exit=True)
    kind, raised = chance.choice([KeyboardInterrupt, TimeoutError, OSError, ValueError]), None
    swallowed_by_python.clear()
    moment = "work" if way == "drop-in" else chance.choice(["make", "work", "work", "close"])
    envs = None if moment == "make" else make()
    try:
        signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 2e-3 if envs else 2e-2))
        envs = envs or make()
        if moment == "close":
            envs.close()
        while raised is None:
            time.sleep(0.001) if moment == "close" else work(envs)
        assert swallowed_by_python, f"{raised!r} was swallowed in {moment}"
    except BaseException as error:
        if error is not raised:
            raise
    if envs:
        envs.close()
"""


@pytest.mark.parametrize("way", ["shm", "tcp", "grpc", "drop-in"])
def test_finely_timed_signals_give_the_callers_own_exception(server, way):
    assert_succeeds(run("python", "-c", SIGNALS, server.address, way, cwd=ROOT))


def test_an_interrupt_that_the_caller_was_handling_already_is_not_raised_again():
    def fail():
        raise KeyError

    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        with pytest.raises(KeyError) as later:
            fail()
    assert signal_behind(later.value) is None


DAEMON = """
import sys, threading, time, numpy as np, agentclient
envs = agentclient.make_vec(sys.argv[1], 2, env="Gadget")
envs.set_attr("delay", 0.01), envs.reset()
class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)  # The thread wakes while Python is exiting.
slow = SlowExit()
def act():
    while True:
        envs.step(np.zeros(2, int))
threading.Thread(target=act, daemon=True).start()
time.sleep(0.2)
"""


def test_a_program_may_end_while_a_daemon_thread_steps(server):
    command = [sys.executable, "-c", DAEMON, server.address]
    programs = [subprocess.Popen(command) for _ in range(4)]
    assert [each.wait(60) for each in programs] == [0] * 4
