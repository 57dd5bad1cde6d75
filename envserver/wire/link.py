"""The shared-memory link between a worker and its driver: the server, or a client on the same host.

The two take turns. One word in the shared block says whose turn it is, and what kind of message and
how many bytes of it wait. Frames lie in the block too, and are read and written in place.

    | control words | small messages | action frame | result frame |

A message too big for its area goes into a second file, the spill. Each end spins briefly for its
turn and then sleeps on a socket, which carries only wake-up bytes and, by closing, news of a death.

This format is private. Change LINK_VERSION with it, and clients of another version will use gRPC.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import math
import mmap
import os
import platform
import select
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Protocol, TypeVar

from envserver.wire import WireError

LINK_VERSION = 1

# Whose turn it is.
DRIVER, WORKER = 0, 1
# What a message is: the side message of the frame in the block, or a serialised Command or Result.
FRAME, PROTOBUF = 0, 1

# Waking a sleeper costs 30 to 100 µs. So an end spins for long enough to cover a small policy or a
# gRPC round trip.
_SPIN_SECONDS = 1e-3
# On a busy virtual machine it can cost milliseconds. Were that to count against the spin, the two
# ends would fall asleep on each other at every step from then on.
_WAKING_SECONDS = 1e-2
# A yield takes as long as thirty looks at the turn, and the turn may come meanwhile.
_LOOKS_PER_YIELD = range(100)
# x86 keeps stores in order, and loads too. It lets only a load overtake a store.
_WEAKLY_ORDERED = platform.machine() != "x86_64"

# With more processes than cores, the one that we wait for may need this very core. Before Python
# 3.12, os.sched_yield keeps the GIL, and would stall a server's other sessions.
_yield_core = ctypes.CDLL(None).sched_yield

# Positions among the 64-bit control words. Words with different writers lie a cache line apart.
_TURN = 0
_ASLEEP = (16, 32)
ROW = 48  # One more than the row whose environment is running, or 0. It outlives a crash.
STEPS = 49
BUSY_NANOSECONDS = 50
RECYCLES = 51
WATCHED = 56  # The server's to write: a new number for each spell of watching, and 0 between.

_IGNORING_OS_ERRORS = contextlib.suppress(OSError)

_MESSAGE = 512
_FRAMES = 65536


class LinkClosedError(Exception):
    """The other end has gone."""


class Link:
    """One end of a link. It owns the three descriptors that it is given."""

    def __init__(self, end: int, descriptors: Sequence[int], max_message: int) -> None:
        bell, self._block, self._spill = descriptors
        self._bell = socket.socket(fileno=bell)
        self._bell.setblocking(False)
        self._poller = select.poll()
        self._poller.register(bell, select.POLLIN)
        self._end = end
        self._other = 1 - end
        self._other_asleep = _ASLEEP[self._other]
        self._max_message = max_message
        self.ended = False
        self._waste = self._rest_until = 0.0
        # Python has no memory fence, but releasing a lock and taking it again is one.
        fence = threading.Lock()
        fence.acquire()
        self._release, self._acquire = fence.release, fence.acquire
        self._map(_FRAMES)

    def frames(self, action_size: int, result_size: int) -> tuple[memoryview, memoryview]:
        """Map the two frames. The worker does so first, which makes room for them."""
        results = _FRAMES + action_size + -action_size % 128
        if self._end == WORKER:
            _reserve(self._block, results + result_size)
        self._map(results + result_size)
        view = memoryview(self._memory)
        return view[_FRAMES : _FRAMES + action_size], view[results : results + result_size]

    def _map(self, size: int) -> None:
        if os.fstat(self._block).st_size < size:
            raise WireError(f"the shared block is smaller than its layout's {size} bytes")
        self._memory = mmap.mmap(self._block, size)
        self.words = memoryview(self._memory)[:_MESSAGE].cast("Q")

    def post(self, kind: int, message: bytes) -> None:
        """Hand the turn to the other end."""
        size = len(message)
        if size > _FRAMES - _MESSAGE:
            _write_all(self._spill, message)
        elif size:
            self._memory[_MESSAGE : _MESSAGE + size] = message
        words = self.words
        if _WEAKLY_ORDERED:
            self._release(), self._acquire()  # The message must be visible before the turn,
        words[_TURN] = size << 2 | kind << 1 | self._other
        self._release(), self._acquire()  # and the turn before we look whether it sleeps.
        if words[self._other_asleep]:
            with _IGNORING_OS_ERRORS:  # If it has died, waiting for it will tell.
                self._bell.send(b"!")

    def share_cores(self, workers: int, cores: int) -> None:
        """A driver whose workers need every core must not spin: it would halve one's speed."""
        if workers >= cores:
            self._rest_until = math.inf

    def ready(self) -> bool:
        """Whether `take` has a message, or a death, to report."""
        return self.words[_TURN] & 1 == self._end or self.ended

    def wait(self, deadline: float, called_away: Callable[[], bool] = bool) -> bool:
        """Wait until `ready`, or until `time.monotonic()` passes `deadline`.

        A sleeper also gives up once `called_away`, which it asks whenever its bell rings.
        """
        words, end = self.words, self._end
        if words[_TURN] & 1 == end:
            return True
        start = since = monotonic()
        while start > self._rest_until:
            _yield_core()
            if (now := monotonic()) - since > _SPIN_SECONDS:
                self._note_wasted_spin(now, now - since)
                break
            if words[self._other_asleep] and now - start < _WAKING_SECONDS:
                since = now
            for _ in _LOOKS_PER_YIELD:
                if words[_TURN] & 1 == end:
                    self._waste *= 0.95
                    return True
        # As `sleep([self], deadline)`, which takes several microseconds longer.
        self.doze(True)
        while not (self.ready() or called_away()) and _poll(self._poller, deadline) is not None:
            self.drain()
        words[_ASLEEP[end]] = False
        return self.ready()

    def _note_wasted_spin(self, now: float, spun: float) -> None:
        """Now and then that is a learner's update. If it keeps happening, sleep at once a while.

        Either the other end is slow, or a busy stranger gets this core for a whole time slice at
        each yield. A sleeper costs nothing, and is let back in as soon as it is woken.
        """
        self._waste = min(self._waste + 1, 3)
        if self._waste > 2:
            self._rest_until = now + 30 * min(spun, 5 * _SPIN_SECONDS)

    def take(self) -> tuple[int, bytes]:
        """The kind and the bytes of the message that waits."""
        word = self.words[_TURN]
        if word & 1 != self._end:
            raise LinkClosedError
        if _WEAKLY_ORDERED:
            self._release(), self._acquire()
        if word < 2:
            return FRAME, b""
        size = word >> 2
        if size <= _FRAMES - _MESSAGE:
            return word >> 1 & 1, self._memory[_MESSAGE : _MESSAGE + size]
        if size > min(self._max_message, os.fstat(self._spill).st_size):
            raise WireError(f"a message claims {size} bytes that it may not or does not have")
        return word >> 1 & 1, os.pread(self._spill, size, 0)

    def fileno(self) -> int:
        return self._bell.fileno()

    def doze(self, asleep: bool) -> None:
        # We say that we sleep and then look at the turn; `post` does the reverse. So at least one
        # of us sees what the other wrote, and no wake-up is lost.
        self.words[_ASLEEP[self._end]] = asleep
        self._release(), self._acquire()

    def drain(self) -> None:
        """Swallow wake-up bytes, and notice if the other end has gone."""
        try:
            self.ended = not self._bell.recv(4096)
        except BlockingIOError:
            pass
        except OSError:
            self.ended = True

    def descriptors(self) -> list[int]:
        return [self._bell.fileno(), self._block, self._spill]

    def hang_up(self) -> None:
        """Wake both ends, in whichever processes hold them, to find the link closed."""
        with contextlib.suppress(OSError):
            self._bell.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Give up this process's descriptors. The memory goes with the last view of it."""
        if self._bell.fileno() >= 0:
            self.ended = True
            self._bell.close()
            os.close(self._block)
            os.close(self._spill)
            self.words = memoryview(bytearray(self.words)).cast("Q")
            del self._memory


def create_link(max_message: int) -> tuple[Link, socket.socket]:
    """The driver's end of a new link, and the worker's socket. It is the worker's turn."""
    ours, theirs = socket.socketpair()
    link = _new_link(ours.detach(), max_message)
    link.words[_TURN] = WORKER
    return link, theirs


def create_second_link(first: Link, max_message: int) -> Link:
    """Another link to the same worker, which always rings the first one's bell. It is our turn."""
    link = _new_link(os.dup(first.fileno()), max_message)
    link.words[_ASLEEP[WORKER]] = True
    return link


def _new_link(bell: int, max_message: int) -> Link:
    block, spill = _anonymous_file(), _anonymous_file()
    _reserve(block, _FRAMES)
    return Link(DRIVER, [bell, block, spill], max_message)


def _anonymous_file() -> int:
    if sys.platform == "linux":
        descriptor = os.memfd_create("envserver", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        # Touching a page that the other end has cut off would be a SIGBUS.
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_SEAL)
        return descriptor
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _reserve(descriptor: int, size: int) -> None:
    if sys.platform == "linux":
        # Out of memory is an error now, not a SIGBUS later.
        os.posix_fallocate(descriptor, 0, size)
    elif os.fstat(descriptor).st_size < size:
        os.ftruncate(descriptor, size)


def _write_all(descriptor: int, data: bytes) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, memoryview(data)[written:], written)


class Waitable(Protocol):
    """Anything that `sleep` can wait for, beside links."""

    def ready(self) -> bool: ...

    def fileno(self) -> int: ...

    def doze(self, asleep: bool) -> None: ...

    def drain(self) -> None: ...


W = TypeVar("W", bound=Waitable)


def sleep(waitables: Sequence[W], deadline: float) -> list[W]:
    """Those that are ready, as soon as one is. None of them, if `deadline` passes first."""
    poller = select.poll()
    by_descriptor = {}
    for each in waitables:
        each.doze(True)
        by_descriptor[each.fileno()] = each
        poller.register(each.fileno(), select.POLLIN)
    try:
        while not (ready := [each for each in waitables if each.ready()]):
            if (events := _poll(poller, deadline)) is None:
                break
            for descriptor, _ in events:
                by_descriptor[descriptor].drain()
        return ready
    finally:
        for each in waitables:
            each.doze(False)


def _poll(poller: select.poll, deadline: float) -> list[tuple[int, int]] | None:
    """None if there is nothing to read and the deadline had passed already."""
    left = deadline - monotonic()
    events = poller.poll(3_600_000 if left > 3600 else 1000 * left if left > 0 else 0)
    return events if events or left > 0 else None


class Bell:
    """Lets one thread wake another from `sleep`."""

    def __init__(self) -> None:
        self._listener, self._ringer = socket.socketpair()
        self._listener.setblocking(False)
        self._ringer.setblocking(False)

    def ring(self) -> None:
        with contextlib.suppress(OSError):  # It is full of rings already, or nobody listens.
            self._ringer.send(b"!")

    def fileno(self) -> int:
        return self._listener.fileno()

    def doze(self, asleep: bool) -> None:
        """A bell always rings, so there is nobody to tell."""

    def drain(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._listener.recv(4096)

    def close(self) -> None:
        self._listener.close()
        self._ringer.close()
