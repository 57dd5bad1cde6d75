"""How a worker keeps off the cores of its session's other workers, and of its driver."""

import contextlib
import os
from unittest import mock

import pytest

from envserver.core import compiled
from envserver.link import ends as links
from envserver.link.block import CPU
from envserver.link.ends import Link, ServerLink
from envserver.link.turns import LOCK_STEP
from envserver.worker.spreading import spreader


@pytest.fixture(params=["compiled", "pure"])
def server(request, monkeypatch):
    monkeypatch.setattr(links, "compiled", compiled if request.param == "compiled" else None)
    allowed = os.sched_getaffinity(0)
    with contextlib.closing(ServerLink(2, 2**20)) as server:
        yield server
    os.sched_setaffinity(0, allowed)


@pytest.fixture
def link(server, closing):
    """A worker's hold on a link of two."""
    return closing(Link([*map(os.dup, server.worker_descriptors)], 2, 2**20))


def meetings_that_it_leaves(link, allowed, driver=None):
    """Of 40, with the other worker or with a driver. Linux may move this process at any time."""
    spread, own, left = spreader(link, 0, 2), link.words(0), 0
    core = min(allowed)
    link.words(1)[CPU] = 0 if driver else core + 1
    for _ in range(40):
        own[CPU] = core + 1 if driver else 0
        os.sched_setaffinity(0, {core})
        if driver:
            driver.turns.post_all(LOCK_STEP)
        os.sched_setaffinity(0, allowed)
        spread()
        assert os.sched_getaffinity(0) == allowed
        left += own[CPU] not in (0, core + 1)
    return left


def test_a_worker_leaves_the_core_of_another_and_is_not_pinned(link):
    assert meetings_that_it_leaves(link, os.sched_getaffinity(0)) > 30


@pytest.mark.parametrize("spins", [True, False])
def test_a_worker_leaves_the_core_of_its_driver_only_if_that_spins(
    server, link, closing, monkeypatch, spins
):
    monkeypatch.setattr(links, "usable_cpus", lambda: 3 if spins else 2)
    driver = closing(Link([*map(os.dup, server.descriptors)], 2, 2**20))
    assert (meetings_that_it_leaves(link, os.sched_getaffinity(0), driver) > 20) == spins


def test_a_worker_that_its_user_has_pinned_stays(link):
    assert meetings_that_it_leaves(link, {min(os.sched_getaffinity(0))}) == 0


def test_a_worker_that_does_not_spin_is_left_to_linux(link):
    link.turns = mock.Mock(wraps=link.turns, spins=lambda: False)
    assert meetings_that_it_leaves(link, os.sched_getaffinity(0)) == 0
