import math
import os
import random
import threading
import time

import pytest

from envserver.wire import WireError
from envserver.wire.link import FRAME, PROTOBUF, WORKER, Link, LinkClosedError, create_link


@pytest.fixture
def ends(closing):
    driver, socket = create_link(2**20)
    worker = Link(WORKER, [socket.detach(), *map(os.dup, driver.descriptors()[1:])], 2**21)
    return closing(driver), closing(worker)


def test_no_wake_up_is_lost_when_messages_come_just_as_an_end_falls_asleep(ends):
    driver, worker = ends
    pauses = random.Random(0)

    def echo():
        for _ in range(1500):
            worker.wait(math.inf)
            worker.post(*worker.take())

    worker.post(FRAME, b"")
    thread = threading.Thread(target=echo, daemon=True)
    thread.start()
    for number in range(1500):
        time.sleep(pauses.choice([0, 0, 0.00005, 0.001, 0.003]))
        driver.post(PROTOBUF, b"%d" % number)
        assert driver.wait(time.monotonic() + 10)
        assert driver.take() == (PROTOBUF, b"%d" % number)
    thread.join()


@pytest.mark.parametrize("size", [0, 1, 65024, 65025, 2**20])
def test_messages_of_any_size_arrive(ends, size):
    driver, worker = ends
    message = random.Random(0).randbytes(size)
    worker.post(FRAME, message)
    assert driver.take() == (FRAME, message)


def test_a_message_past_the_limit_is_not_read(ends):
    driver, worker = ends
    worker.post(FRAME, bytes(2**20 + 1))
    with pytest.raises(WireError, match="claims 1048577 bytes"):
        driver.take()


def test_waiting_ends_at_the_deadline_or_at_a_death(ends):
    driver, worker = ends
    assert not driver.wait(time.monotonic() + 0.01)
    worker.close()
    assert driver.wait(math.inf)
    with pytest.raises(LinkClosedError):
        driver.take()


def test_neither_end_can_shrink_the_block_under_the_other(ends):
    with pytest.raises(PermissionError):
        os.ftruncate(ends[0].descriptors()[1], 0)
