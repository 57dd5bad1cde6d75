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
from envserver.link.ends import Link, LinkClosedError, ServerLink
from envserver.link.mailbox import INLINE_BYTES
from envserver.link.turns import COMMAND, LOCK_STEP, RESULT, SIDE
from envserver.wire import WireError

LIMIT = 2**20
ECHO = """
import sys
from envserver.link.ends import Link
from envserver.link.turns import LOCK_STEP, RESULT, SIDE
index, workers, *descriptors = map(int, sys.argv[1:])
link = Link(descriptors, workers, 2**21)
turns, steps = link.turns, 0
while True:
    if (turn := turns.await_turn(index, 1000)) == LOCK_STEP:
        turns.answer(index, SIDE, b"%d" % (steps := steps + 1))
    elif turn:
        turns.answer(index, RESULT, turns.message(index))
"""


@contextlib.contextmanager
def echoing(workers, pure):
    """A link, and that many workers that send back what they get."""
    with contextlib.ExitStack() as stack:
        driver = stack.enter_context(contextlib.closing(ServerLink(workers, LIMIT)))
        for index in range(workers):
            driver.prepare(index)
            descriptors = driver.worker_descriptors
            process = subprocess.Popen(
                [sys.executable, "-c", ECHO, *map(str, [index, workers, *descriptors])],
                pass_fds=descriptors,
                env=os.environ | {"ENVSERVER_PURE": str(int(pure))},
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
        assert all(driver.turns.wait(index, time.monotonic() + 60) for index in range(workers))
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
        monkeypatch.setattr(link, "usable_cpus", iter([2, 3, 4]).__next__)
        ends = [closing(Link([*map(os.dup, driver.descriptors)], 3, LIMIT)) for _ in range(3)]
        for number in range(600):
            turns = pauses.choice(ends).turns
            time.sleep(pauses.choice([0, 0, 0.00005, 0.001, 0.003]))
            if pauses.random() < 0.5:
                turns.post_all(LOCK_STEP)
                sides = turns.collect_all(time.monotonic() + 20)
                assert list(sides) == [b"%d" % (steps := steps + 1)] * 3
            else:
                worker, message = number % 3, b"%d" % number * pauses.choice([1, 999])
                turns.post(worker, COMMAND, message)
                assert turns.wait(worker, time.monotonic() + 20)
                assert (turns.turn(worker), turns.take(worker)) == (RESULT, message)


def test_messages_of_any_size_arrive_and_leave_no_memory_behind(driver_core):
    with echoing(1, pure=False) as driver:
        worker = driver.link_to(0)
        for size in (0, 1, INLINE_BYTES, INLINE_BYTES + 1, LIMIT):
            worker.post(COMMAND, message := random.Random(0).randbytes(size))
            assert worker.wait(time.monotonic() + 20)
            assert worker.take() == (RESULT, message)
            assert os.fstat(driver.descriptors[1]).st_blocks == 0


def test_a_message_past_the_limit_is_not_read(driver_core, closing):
    driver = closing(ServerLink(1, LIMIT))
    driver.turns.answer(0, RESULT, bytes(LIMIT + 1))
    with pytest.raises(WireError, match="claims 1048577 bytes"):
        driver.link_to(0).take()


def test_waiting_ends_at_the_deadline_or_at_a_death(driver_core, closing):
    driver = closing(ServerLink(1, LIMIT))
    driver.prepare(0)
    worker = driver.link_to(0)
    assert not worker.wait(time.monotonic() + 0.01)
    driver.hang_up(0)
    assert worker.wait(math.inf)
    with pytest.raises(LinkClosedError):
        worker.take()


@pytest.mark.parametrize("answers", [True, False])
def test_a_driver_that_gives_way_knows_whether_it_has_slept(
    driver_core, closing, monkeypatch, answers
):
    monkeypatch.setattr(link, "usable_cpus", lambda: 1)
    driver = closing(ServerLink(1, LIMIT))
    driver.turns.post_all(LOCK_STEP)
    assert driver.turns.driver_cpu() == 0  # So no worker moves out of its way.
    if answers:
        driver.turns.answer(0, SIDE, b"")
    assert driver.turns.collect_all(time.monotonic() + 0.01) == (() if answers else None)
    assert driver.turns.gave_way() == answers


@pytest.mark.parametrize("waker", ["compiled worker", "pure worker", "death"])
def test_a_driver_that_sleeps_through_a_lock_step_is_woken(
    driver_core, waker, closing, monkeypatch
):
    """A compiled one would also wake by itself, but never within a tenth of a second."""
    monkeypatch.setattr(link, "usable_cpus", lambda: 0)
    driver = closing(ServerLink(1, LIMIT))
    monkeypatch.setattr(link, "compiled", compiled if waker == "compiled worker" else None)
    worker = closing(Link([*map(os.dup, driver.worker_descriptors)], 1, LIMIT))
    wake = (driver.hang_up, [0]) if waker == "death" else (worker.turns.answer, [0, SIDE, b""])

    def seconds_asleep():
        driver.prepare(0)
        driver.turns.post_all(LOCK_STEP)
        (timer := threading.Timer(0.005, *wake)).start()
        start = time.monotonic()
        assert driver.turns.collect_all(start + 20) == (None if waker == "death" else ())
        seconds = time.monotonic() - start
        timer.join()
        return seconds

    assert statistics.median(seconds_asleep() for _ in range(21)) < 0.1


def test_the_cores_loop_returns_a_steps_exception_and_leaves_the_turn_unanswered(closing):
    driver = closing(ServerLink(1, LIMIT))
    worker = closing(Link([*map(os.dup, driver.worker_descriptors)], 1, LIMIT))
    driver.turns.post_all(LOCK_STEP)
    error = worker.turns.answer_lock_steps(0, lambda: 1 / 0, LIMIT)
    assert type(error) is ZeroDivisionError
    assert error.__traceback__
    assert driver.turns.turn(0) == LOCK_STEP


def test_a_lock_step_ends_when_the_server_and_its_workers_have_gone(driver_core, closing):
    server = ServerLink(1, LIMIT)
    driver = closing(Link([*map(os.dup, server.descriptors)], 1, LIMIT))
    driver.turns.post_all(LOCK_STEP)
    server.close()
    assert driver.turns.collect_all(math.inf) is None
    assert driver.turns.gone(0)


def test_neither_end_can_shrink_the_block_under_the_other(closing):
    with pytest.raises(PermissionError):
        os.ftruncate(closing(ServerLink(1, LIMIT)).descriptors[0], 0)
