"""Keeps a renderer that hangs or crashes from costing sessions more than one worker."""

from __future__ import annotations

import logging
import threading
import time

from envserver.host.processes import WorkerProcess
from envserver.link.block import VIEW_ASKED
from envserver.wire import envserver_pb2 as pb

log = logging.getLogger("envserver")

# An owner's timeout usually ends a drawing that hangs. This is for an owner that has none.
_LONGEST_SECONDS = 120.0
# A worker that is busy with a long step holds up no other's first picture for longer.
_FIRST_TURN_SECONDS = 1.0
_CHECK_SECONDS = 0.5


class DrawingGuard:
    """Every request for a watcher's picture of one offer goes through it.

    At first one worker at a time may try its first picture, and each that has drawn lets one more
    try, so that a crowd does not queue. Once a worker has been lost while it drew, no other is
    asked for as long as the server runs.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._asked: set[WorkerProcess] = set()  # At any time, of those that still run.
        self._untried: dict[WorkerProcess, float] = {}  # When those that have not drawn were asked.
        self._checking = False
        self.excuse = ""  # Why the offer is no longer drawn.

    def ask(self, worker: WorkerProcess, look: pb.Look) -> bool:
        """False if the worker may not, or cannot, be asked now."""
        with self._lock:
            self._forget_ended()
            is_first = worker not in self._asked
            if self.excuse or (is_first and not self._has_room_for_a_try()):
                return False
            if not worker.ask_for_view(pb.Command(look=look)):
                return False
            if is_first:
                self._asked.add(worker)
                self._untried[worker] = time.monotonic()
            else:
                self._untried.pop(worker, None)
            if not self._checking:
                self._checking = True
                threading.Thread(target=self._check_on_workers, daemon=True).start()
            return True

    def _has_room_for_a_try(self) -> bool:
        drawn = len(self._asked) - len(self._untried)
        return sum(map(self._is_trying, self._untried)) <= drawn

    def _is_trying(self, worker: WorkerProcess) -> bool:
        if not worker.words[VIEW_ASKED]:
            return False
        waited = time.monotonic() - self._untried[worker]
        return waited < _FIRST_TURN_SECONDS or worker.drawing_seconds() is not None

    def _forget_ended(self) -> None:
        for worker in [
            each for each in self._asked if each.lost_drawing or each.child.ended.done()
        ]:
            self._asked.remove(worker)
            self._untried.pop(worker, None)
            if worker.lost_drawing and not self.excuse:
                name = worker.plan.offer.name
                self.excuse = (
                    f"Drawing {name} has hung or crashed a worker, so this server no longer draws "
                    "it for watchers."
                )
                log.warning("%s is no longer drawn for watchers: that has cost a worker", name)

    def _check_on_workers(self) -> None:
        """In a thread of its own, because a drawing can outlast its watcher."""
        while True:
            time.sleep(_CHECK_SECONDS)
            with self._lock:
                self._forget_ended()
                for worker in self._asked:
                    worker.limit_drawing(_LONGEST_SECONDS)
                if not self._asked:
                    self._checking = False
                    return
