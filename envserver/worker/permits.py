"""`max_concurrency`: permits are locks on bytes of the session's block, which no crash can keep."""

from __future__ import annotations

import contextlib
import fcntl
from collections.abc import Callable
from typing import Any

from envserver.wire.plan import Plan

Operation = Callable[[bytes], Any]


def with_a_permit(operation: Operation, plan: Plan, block: int) -> Operation:
    if not (count := plan.max_concurrency) or count >= len(plan.worker_sizes):
        return operation

    def take() -> int:
        """Any that is free, or else its own. The first byte is the debugger's."""
        for byte in range(1, count + 1):
            with contextlib.suppress(OSError):
                fcntl.lockf(block, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
                return byte
        fcntl.lockf(block, fcntl.LOCK_EX, 1, own := 1 + plan.worker % count)
        return own

    def permitted(message: bytes) -> Any:
        byte = take()
        try:
            return operation(message)
        finally:
            fcntl.lockf(block, fcntl.LOCK_UN, 1, byte)

    return permitted
