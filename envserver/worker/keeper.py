"""A keeper: a process that tells a program how the workers that are not its children have ended.

A server adopts such workers itself. A program that did so would also inherit the orphans of
everything else that it runs.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from envserver.link.kernel import kernel


def fork_under_keeper(exits: int, fork: Callable[[], int]) -> None:
    """Returns in a child that leads a process group. This process becomes its keeper."""
    kernel.adopt_orphans()
    if fork() == 0:
        os.close(exits)
        os.setpgid(0, 0)
        return
    try:
        kernel.set_process_name("env-keeper")
        for descriptor in kernel.descriptors().keys() - {exits}:
            with contextlib.suppress(OSError):
                os.close(descriptor)
        # It reports before it reaps, so that a process that has vanished has been reported.
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT):
            code = ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
            os.write(exits, f"{ended.si_pid} {code}\n".encode())
            os.waitpid(ended.si_pid, 0)
    finally:  # It has no children left, or the program has gone.
        os._exit(0)
