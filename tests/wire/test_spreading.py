"""How a worker keeps off the cores of its session's other workers, and of its driver."""

import os

import pytest

from envserver.link.ends import HostLink, Link
from envserver.link.kernel import kernel
from envserver.link.turns import STEP

CPU = 6  # The word that core/block.h calls kCpu.


@pytest.fixture
def meetings_left(monkeypatch, closing):
    """Of 40, with the other worker or with the driver. Linux may move this process at any time."""

    def count(allowed, cores=2, other="worker"):
        monkeypatch.setattr(kernel, "usable_cpus", lambda: cores)
        host = closing(HostLink(2, 2**20))
        link = closing(Link([*map(os.dup, host.worker_descriptors)], 2, 2**20))
        own, core, left = link.words(0), min(allowed), 0
        link.words(1)[CPU] = core + 1 if other == "worker" else 0
        for _ in range(40):
            own[CPU] = 0 if other == "worker" else core + 1
            os.sched_setaffinity(0, {core})
            host.turns.post(STEP, [b"", None], 1)
            os.sched_setaffinity(0, allowed)
            assert link.turns.await_turn(0, 1) == STEP
            assert os.sched_getaffinity(0) == allowed
            left += own[CPU] not in (0, core + 1)
        return left

    before = os.sched_getaffinity(0)
    yield count
    os.sched_setaffinity(0, before)


def test_a_worker_leaves_the_core_of_another_and_is_not_pinned(meetings_left):
    assert meetings_left(os.sched_getaffinity(0)) > 30


@pytest.mark.parametrize("spins", [True, False])
def test_a_worker_leaves_the_core_of_its_driver_only_if_that_spins(meetings_left, spins):
    assert (meetings_left(os.sched_getaffinity(0), 2 + spins, "driver") > 20) == spins


def test_a_worker_that_its_user_has_pinned_stays(meetings_left):
    assert meetings_left({min(os.sched_getaffinity(0))}) == 0


def test_workers_that_outnumber_the_cores_are_left_to_linux(meetings_left):
    assert meetings_left(os.sched_getaffinity(0), cores=1) == 0
