"""When to spin before sleeping. envserver/core/spinner.h is its compiled twin.

Waking a core that has gone idle can cost ten cheap steps, so an end that waits first spins. It does
so in two stages, and each process judges for itself whether they pay.

The brief spin keeps its core. A driver always tries it, and a worker only if its driver spins. On a
crowded host, two such ends take hundreds of steps whenever both have a core, where sleepers would
start each step with cold caches. A spin that succeeds earns what a sleep costs, less its own time,
and one that fails loses its time. An end whose credit is spent leaves this stage out, and earns a
little by each wait.

The long spin yields. But on a crowded host it still holds the core that its peer needs, because a
yield does not hand that to a process of another scheduling group. Then its spins run out, or it
loses its core in the middle of one. So it adds up the time that goes that way, and when there is
too much it rests from this stage, for longer each time. A slow peer does that too.

A yield that takes long has run another process, so the core is shared, perhaps with the peer. Then
each look is followed by a yield, until one returns at once. It always is for a worker whose driver
sleeps, because that driver may wake on any core, and would wait there for the next yield.

Where the workers fill the cores, their driver has none of its own, and gives way: it yields until
the worker on its core has answered, and then spins for the others. So nobody has to be woken, which
is most of what a cheap step costs. A yield comes back early when that worker's time slice ends, and
at once where Linux refuses to hand the core over. It refuses between scheduling groups, and older
kernels also where that would be unfair. The driver would then take the worker's time. So after a
few offers it sleeps, and counts that as waste. A yield may also come back late, because the core
went to a stranger. Then all the workers have fallen asleep, which makes that time waste too.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from time import monotonic

Check = Callable[[], object]

_BRIEF_SECONDS = 100e-6  # Enough for a peer to wake.
_SLEEP_SECONDS = 40e-6  # What a step costs more on a crowded host, if its two ends sleep.
_MOST_CREDIT, _CREDIT_FOR_SLEEP = 10e-3, 5e-6
_SPIN_SECONDS = 1e-3  # Enough for a small policy, or a round trip on a socket.
_MOST_AT_ONCE, _MOST_WASTE = 4e-3, 12e-3  # So a few stalls of a virtual machine cause no rest.
_FORGIVEN_SHARE = 0.1  # Of the time that passes.
_SHORTEST_REST, _LONGEST_REST = 0.02, 0.64
_HAND_OVER_SECONDS = 5e-6
_OFFERS, _REFUSAL_WASTE = range(4), 100e-6
_MANY_LOOKS, _ONE_LOOK = range(20), range(1)

# Before Python 3.12, os.sched_yield keeps the GIL, and would stall a server's other sessions.
_yield_core = ctypes.CDLL(None).sched_yield


class Spinner:
    def __init__(self) -> None:
        self._credit = _MOST_CREDIT
        self._waste = self._forgiven_at = self._rest_until = 0.0
        self._rest = _SHORTEST_REST
        self._looks = _MANY_LOOKS

    def would_spin(self, peer_spins: bool) -> bool:
        return (peer_spins and self._credit >= 0) or monotonic() >= self._rest_until

    def spin(self, ready: Check, peer_spins: bool) -> bool:
        """Whether `ready` came true before it was time to sleep."""
        if ready():
            return True
        start = monotonic()
        if peer_spins and self._spin_briefly(ready, start):
            return True
        if start < self._rest_until:
            return False
        while True:
            for _ in self._looks if peer_spins else _ONE_LOOK:
                if ready():
                    return True
            yielded = monotonic()
            _yield_core()
            now = monotonic()
            self._looks = _ONE_LOOK if now - yielded > _HAND_OVER_SECONDS else _MANY_LOOKS
            if now - start > _SPIN_SECONDS:
                self._note_waste(now, now - start)
                return bool(ready())

    def give_way(self, ready: Check, is_in_the_way: Check, are_peers_asleep: Check) -> bool:
        """As `spin`, for an end that shares its core with those that it waits for."""
        if (start := monotonic()) < self._rest_until or ready():
            return bool(ready())
        for _ in _OFFERS:
            _yield_core()
            if (answered := ready()) or not is_in_the_way():
                break
        else:
            now = monotonic()
            self._note_waste(now, max(now - start, _REFUSAL_WASTE))
            return False
        if (now := monotonic()) - start > _SPIN_SECONDS and are_peers_asleep():
            self._note_waste(now, now - start)
        return bool(answered) or self.spin(ready, False)

    def _spin_briefly(self, ready: Check, start: float) -> bool:
        if self._credit < 0:
            self._credit += _CREDIT_FOR_SLEEP
            return False
        spent = 0.0
        while not ready():
            if (spent := monotonic() - start) > _BRIEF_SECONDS:
                self._credit -= _BRIEF_SECONDS
                return False
        self._credit = min(self._credit + _SLEEP_SECONDS - spent, _MOST_CREDIT)
        return True

    def _note_waste(self, now: float, seconds: float) -> None:
        self._waste = max(self._waste - _FORGIVEN_SHARE * (now - self._forgiven_at), 0)
        if not self._waste:
            self._rest = _SHORTEST_REST
        self._waste += min(seconds, _MOST_AT_ONCE)
        self._forgiven_at = now
        if self._waste > _MOST_WASTE:
            self._rest_until = self._forgiven_at = now + self._rest
            self._rest = min(2 * self._rest, _LONGEST_REST)
            self._waste = _MOST_WASTE - _SPIN_SECONDS
