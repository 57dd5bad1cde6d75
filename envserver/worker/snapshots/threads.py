"""A fork copies only the thread that calls it. So the others must end first, or hold nothing."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
import time

import threadpoolctl

from envserver.link.kernel import kernel
from envserver.worker.snapshots.outside_state import inherited, refusal

# They hold nothing of a simulation: pygame's sound and timers, and an allocator's housekeeping.
_HARMLESS = ("SDL", "jemalloc_bg")
_PATIENCE_SECONDS = 0.1
_OMP_PAUSE_HARD = 2
_REMEDIES = {
    "jax": "No setting ends JAX's threads, so keep its state in an attribute, and save that",
    "numba": "For numba's, leave out parallel=True",
    "torch": "For torch's, set OMP_NUM_THREADS for the server in place of calling set_num_threads",
}


def require_no_threads() -> None:
    if others := [each for each in threading.enumerate() if each is not threading.main_thread()]:
        raise refusal(f"a running thread ({others[0].name})")
    if _other_thread():
        _end_pools()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while name := _other_thread():
        if time.monotonic() > deadline:
            remedies = (remedy for module, remedy in _REMEDIES.items() if module in sys.modules)
            raise refusal(". ".join([f"a running thread ({name})", *remedies]))
        time.sleep(0.0002)


def _other_thread() -> str | None:
    for name, sleeps in kernel.threads():
        if not (sleeps and (name in inherited or name.startswith(_HARMLESS))):
            return name
    return None


def _end_pools() -> None:
    """Those of OpenMP end when asked, and those of BLAS at a fork. Both return when needed."""
    for library in threadpoolctl.ThreadpoolController().select(user_api="openmp").lib_controllers:
        with contextlib.suppress(AttributeError):  # It is older than OpenMP 5.
            library.dynlib.omp_pause_resource_all(_OMP_PAUSE_HARD)
    if (child := ctypes.PyDLL(None).fork()) == 0:
        os._exit(0)
    with contextlib.suppress(ChildProcessError):
        if child > 0:
            os.waitpid(child, 0)
