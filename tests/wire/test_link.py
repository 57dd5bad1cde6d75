"""The link between real processes, with each of the two cores at each end."""

import contextlib
import math
import os
import random
import statistics
import subprocess
import sys
import threading
import time

import pytest

from envserver.core import compiled
from envserver.link import ends as link
from envserver.link.ends import HostLink, Link
from envserver.link.kernel import kernel
from envserver.link.mailbox import INLINE_BYTES
from envserver.link.turns import ALL, ANY, COMMAND, DONE, RESULT, STEP, for_one

LIMIT = 2**20
ECHO = """
import sys
from envserver.link.ends import Link
from envserver.link.turns import DONE, RESULT, STEP
index, workers, *descriptors = map(int, sys.argv[1:])
link = Link(descriptors, workers, 2**21)
turns, steps = link.turns, 0
while True:
    if (turn := turns.await_turn(index, 1000)) == STEP:
        turns.answer(index, DONE, b"%d" % (steps := steps + 1))
    elif turn:
        turns.answer(index, RESULT, turns.message(index))
"""


@contextlib.contextmanager
def echoing(workers, pure):
    """A link, and that many workers that send back what they get."""
    with contextlib.ExitStack() as stack:
        driver = stack.enter_context(contextlib.closing(HostLink(workers, LIMIT)))
        for index in range(workers):
            driver.prepare(index, 60)
            descriptors = driver.worker_descriptors
            process = subprocess.Popen(
                [sys.executable, "-c", ECHO, *map(str, [index, workers, *descriptors])],
                pass_fds=descriptors,
                env=os.environ | {"ENVSERVER_PURE": str(int(pure))},
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
        assert driver.turns.collect(ALL, math.inf) == [[b""]] * workers
        yield driver


@pytest.fixture(params=["compiled", "pure"])
def driver_core(request, monkeypatch):
    assert compiled, "the tests need the compiled core"
    monkeypatch.setattr(link, "compiled", compiled if request.param == "compiled" else None)


@pytest.mark.parametrize("pure", [False, True], ids=["compiled workers", "pure workers"])
def test_no_wake_up_is_lost_when_turns_come_just_as_an_end_falls_asleep(
    driver_core, monkeypatch, closing, pure
):
    pauses, steps = random.Random(0), 0
    with echoing(3, pure) as driver:
        monkeypatch.setattr(kernel, "usable_cpus", iter([2, 3, 4]).__next__)
        ends = [closing(Link([*map(os.dup, driver.descriptors)], 3, LIMIT)) for _ in range(3)]
        for number in range(600):
            turns = pauses.choice(ends).turns
            time.sleep(pauses.choice([0, 0, 0.00005, 0.001, 0.003]))
            if pauses.random() < 0.5:
                turns.post(STEP, [b""] * 3, 20)
                assert turns.collect(ALL, math.inf) == [b"%d" % (steps := steps + 1)] * 3
            else:
                worker, message = number % 3, b"%d" % number * pauses.choice([1, 999])
                turns.post(COMMAND, for_one(worker, 3, message), 20)
                assert turns.collect(pauses.choice([worker, ANY]), math.inf)[worker] == [message]


def test_messages_of_any_size_arrive_and_leave_no_memory_behind(driver_core):
    with echoing(1, pure=False) as driver:
        for size in (0, 1, INLINE_BYTES, INLINE_BYTES + 1, LIMIT):
            driver.turns.post(COMMAND, [message := random.Random(0).randbytes(size)], 20)
            assert driver.turns.collect(0, math.inf) == [[message]]
            assert os.fstat(driver.descriptors[1]).st_blocks == 0


@pytest.fixture
def host(driver_core, closing):
    """The link of one worker, which has yet to answer."""
    host = closing(HostLink(1, LIMIT))
    host.prepare(0, math.inf)
    return host


def test_a_message_past_the_limit_is_not_read(host):
    host.turns.answer(0, RESULT, bytes(LIMIT + 1))
    assert host.turns.collect(0, math.inf) == [[]]


def test_waiting_ends_when_the_caller_says_or_at_a_death(host):
    assert host.turns.collect(0, time.monotonic() + 0.01) == [None]
    host.hang_up(0)
    assert host.turns.collect(0, math.inf) == [[]]


def test_waiting_ends_at_the_workers_deadline(host):
    host.prepare(0, 0.01)
    assert host.turns.collect(ALL, math.inf) == [[]]


@pytest.mark.parametrize("waker", ["compiled worker", "pure worker", "death"])
def test_a_driver_that_sleeps_through_a_step_is_woken(driver_core, waker, closing, monkeypatch):
    """A compiled one would also wake by itself, but never within a tenth of a second."""
    monkeypatch.setattr(kernel, "usable_cpus", lambda: 0)
    driver = closing(HostLink(1, LIMIT))
    monkeypatch.setattr(link, "compiled", compiled if waker == "compiled worker" else None)
    worker = closing(Link([*map(os.dup, driver.worker_descriptors)], 1, LIMIT))
    wake = (driver.hang_up, [0]) if waker == "death" else (worker.turns.answer, [0, DONE, b""])

    def seconds_asleep():
        driver.prepare(0, 20)
        (timer := threading.Timer(0.005, *wake)).start()
        start = time.monotonic()
        assert driver.turns.collect(ALL, math.inf) == [[] if waker == "death" else b""]
        seconds = time.monotonic() - start
        timer.join()
        return seconds

    assert statistics.median(seconds_asleep() for _ in range(21)) < 0.1


def test_a_step_ends_when_the_host_and_its_workers_have_gone(host, closing):
    driver = closing(Link([*map(os.dup, host.descriptors)], 1, LIMIT))
    driver.turns.post(STEP, [b""], math.inf)
    host.close()
    assert driver.turns.collect(ALL, math.inf) == [[]]
    assert driver.turns.gone(0)


def test_neither_end_can_shrink_the_block_under_the_other(closing):
    with pytest.raises(PermissionError):
        os.ftruncate(closing(HostLink(1, LIMIT)).descriptors[0], 0)
