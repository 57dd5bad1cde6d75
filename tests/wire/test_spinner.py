"""When an end spins, against a clock that only the test moves."""

import pytest

from envserver.link import spinner
from envserver.link.spinner import Spinner


@pytest.fixture
def waits(monkeypatch):
    """For a spinner that has been kept waiting, the share of 1,000 answers that it spins for."""
    now = [0.0]
    monkeypatch.setattr(spinner, "monotonic", lambda: now[0])
    monkeypatch.setattr(spinner, "_yield_core", lambda: None)
    waiter = Spinner()

    def wait(seconds, peer_spins=True):
        due = now[0] + seconds

        def ready():
            now[0] += 1e-6
            return now[0] >= due

        came = waiter.spin(ready, peer_spins)
        now[0] = max(now[0], due)
        return came

    def waits(seconds, **options):
        return sum(wait(seconds, **options) for _ in range(1000)) / 1000

    waits(0.002)
    while waiter.would_spin(False):
        wait(0.002)
    return waits


def test_an_end_that_rests_from_long_spins_takes_up_brief_ones_for_quick_answers(waits):
    assert waits(10e-6) > 0.95


def test_brief_spins_that_cost_more_than_a_sleep_stay_rare(waits):
    assert waits(90e-6) < 0.2


def test_no_brief_spin_waits_for_a_peer_that_sleeps(waits):
    assert waits(10e-6, peer_spins=False) == 0


@pytest.fixture
def offers(monkeypatch):
    """A list of the yields so far. Each takes 10 µs."""
    made = []
    monkeypatch.setattr(spinner, "monotonic", lambda: 10e-6 * len(made))
    monkeypatch.setattr(spinner, "_yield_core", lambda: made.append(1))
    return made


@pytest.mark.parametrize(("peer_spins", "yields"), [(True, 0), (False, 8)])
def test_a_peer_that_sleeps_is_offered_the_core_after_every_look(offers, peer_spins, yields):
    looks = iter([False] * 9 + [True])
    assert Spinner().spin(lambda: next(looks), peer_spins)
    assert len(offers) == yields


def never():
    return False


@pytest.mark.parametrize(("due", "comes"), [(50, True), (200, False)])
def test_a_driver_whose_core_is_free_spins_for_a_millisecond(offers, due, comes):
    assert Spinner().give_way(lambda: len(offers) >= due, never, never) == comes
    assert len(offers) == pytest.approx(min(due, 101), abs=1)


def test_a_driver_whose_yields_are_refused_sleeps_and_soon_stops_trying(offers):
    driver = Spinner()
    assert not driver.give_way(never, lambda: True, never)
    assert len(offers) == 4
    assert not any(driver.give_way(never, lambda: True, never) for _ in range(1000))
    assert len(offers) < 1000


@pytest.fixture
def steps_given_way(offers, monkeypatch):
    """Of 100 steps that each last for some slices of 2 ms, and leave the workers asleep or not."""
    monkeypatch.setattr(spinner, "monotonic", lambda: 2e-3 * len(offers))

    def count(slices, asleep):
        def step():
            due = len(offers) + slices
            driver.give_way(lambda: len(offers) >= due, lambda: len(offers) < due, lambda: asleep)
            return len(offers) > due - slices

        driver = Spinner()
        return sum(step() for _ in range(100))

    return count


def test_a_driver_gives_way_through_a_step_of_a_few_time_slices(steps_given_way):
    assert steps_given_way(slices=3, asleep=False) == 100


def test_a_driver_soon_stops_interrupting_longer_steps(steps_given_way):
    assert steps_given_way(slices=10, asleep=False) < 10


def test_a_driver_whose_core_goes_to_a_busy_stranger_soon_stops_giving_way(steps_given_way):
    assert steps_given_way(slices=1, asleep=True) < 10
