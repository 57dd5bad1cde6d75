"""The orders that wait for a game's thread."""

from __future__ import annotations

import contextlib
import queue

from envviewer.feeds import Order

_MOST_ORDERS = 1000  # Waiting for a slow simulator. Later moves of the mouse are dropped.
_LONGEST_JOINED_MOVE = 10  # In heights of the view.


class Orders:
    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Order | None] = queue.SimpleQueue()

    def put(self, order: Order) -> None:
        operation = order.get("camera") or order.get("perturb")
        is_move = isinstance(operation, dict) and operation.get("button") != "NONE"
        if self._queue.qsize() < (_MOST_ORDERS if is_move else 2 * _MOST_ORDERS):
            self._queue.put(order)

    def wake(self) -> None:
        self._queue.put(None)

    def take_all(self, timeout: float) -> list[Order]:
        """All at once, or each would wait for a step. Moves of one drag are joined into one."""
        taken: list[Order] = []
        with contextlib.suppress(queue.Empty):
            first = self._queue.get(timeout=timeout)
            for order in [first, *(self._queue.get() for _ in range(self._queue.qsize()))]:
                if order is None:
                    continue
                if taken and (joined := _join(taken[-1], order)):
                    taken[-1] = joined
                else:
                    taken.append(order)
        return taken


def _join(first: Order, second: Order) -> Order | None:
    for kind in ("camera", "perturb"):
        before, after = first.get(kind), second.get(kind)
        with contextlib.suppress(LookupError, TypeError):  # It is no move.
            if before and after and all(before[key] == after[key] for key in ("button", "body")):
                sums = {key: before[key] + after[key] for key in ("dx", "dy")}
                if all(abs(each) <= _LONGEST_JOINED_MOVE for each in sums.values()):
                    return second | {kind: after | sums}
    return None
