"""State that lies outside a worker's own memory, which a fork would share and not copy."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import gc
import mmap
import os
import re
import signal
import socket
import stat
import sys
import types
from collections.abc import Collection
from multiprocessing.connection import Connection
from multiprocessing.managers import BaseProxy
from multiprocessing.synchronize import SemLock
from typing import Any, NamedTuple

from envserver.link.kernel import kernel
from envserver.link.kernel.portable import Mapping
from envserver.worker.errors import RefusedError

_HARMLESS_DEVICES = re.compile(r"/dev/(null|zero|u?random|tty|pts/)")
_GPU_DEVICES = re.compile(r"/dev/(nvidia|dri/|kfd|dxg)")
_ANONYMOUS = b"/dev/zero (deleted)"
_MAP_FIXED = 0x10
_MESA = re.compile(r"llvmpipe|:disk\$|mesa_shader_cache")
_MESA_HINT = "; set LP_NUM_THREADS=0 and MESA_SHADER_CACHE_DISABLE=true, or render later"
_NUMBA_HINT = "; numba makes such a lock for parallel=True, so leave that out"
_CODE = (type, types.ModuleType, types.FrameType)
_SHARED = (socket.socket, Connection, BaseProxy, SemLock, mmap.mmap)

_strangers: set[int] = set()  # Processes known not to be helpers.
inherited: set[object] = set()  # Descriptors, mappings and threads that are the program's.


def note_inheritance() -> None:
    """For a drop-in vector's worker, before it makes an environment."""
    inherited.update(kernel.descriptors().items(), kernel.shared_mappings())
    inherited.update(name for name, _ in kernel.threads())


def refusal(what: str) -> RefusedError:
    what += _MESA_HINT if _MESA.search(what) else ""
    what += _NUMBA_HINT if "/sem." in what and "numba" in sys.modules else ""
    return RefusedError(f"a snapshot copies one process's memory, but the environment has {what}")


class Files(NamedTuple):
    positions: dict[int, int]  # Of those that are open for reading, by descriptor.
    logs: dict[int, str]  # The names of those open for writing alone. Each copy may add to them.


def read_files(own: Collection[int]) -> Files:
    """Refuses any descriptor that a copy is not known to go on with exactly."""
    positions, logs = {}, {}
    outputs = {_identity(each) for each in (0, 1, 2)}
    for descriptor, name in kernel.descriptors().items():
        if descriptor in own or _identity(descriptor) in outputs:
            continue
        if name.startswith("/memfd:envserver "):  # A mapping of the link keeps a descriptor too.
            continue
        kind = stat.S_IFMT(os.fstat(descriptor).st_mode)
        mode = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
        is_read = kind in (stat.S_IFREG, stat.S_IFDIR) and mode == os.O_RDONLY
        if (descriptor, name) in inherited and not is_read:
            continue
        if kind == stat.S_IFSOCK and _leads_to_kernel(descriptor):
            continue
        if kind in (stat.S_IFSOCK, stat.S_IFIFO):
            raise refusal(f"an open connection ({name})")
        if _GPU_DEVICES.match(name):
            raise refusal(f"a GPU in use ({name})")
        if kind == stat.S_IFREG and mode == os.O_RDWR:
            raise refusal(f"a file open for both reading and writing ({name})")
        if is_read:
            positions[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
        elif kind == stat.S_IFREG:
            logs[descriptor] = name
        elif not _HARMLESS_DEVICES.match(name):
            raise refusal(f"{name} open")
    return Files(positions, logs)


def _leads_to_kernel(descriptor: int) -> bool:
    """pygame listens for new joysticks so."""
    with socket.socket(fileno=os.dup(descriptor)) as connection:
        return connection.family == socket.AF_NETLINK


def _identity(descriptor: int) -> tuple[int, int] | None:
    try:
        found = os.fstat(descriptor)
    except OSError:  # It is closed.
        return None
    return found.st_dev, found.st_ino


def reopen_at(positions: dict[int, int]) -> None:
    """Give each descriptor a position of its own, which after a fork it shares."""
    for descriptor, position in positions.items():
        own = kernel.reopen(descriptor)
        os.lseek(own, position, os.SEEK_SET)
        os.dup2(own, descriptor, inheritable=os.get_inheritable(descriptor))
        os.close(own)


def read_shared_memory() -> dict[int, bytes]:
    """By address, what is mapped as shared but has no name, as stable-retro's RAM is.

    Only a helper process could share that, and there is none. Any other shared memory is refused.
    """
    contents = {}
    for start, end, name in (each for each in kernel.shared_mappings() if each not in inherited):
        if name == _ANONYMOUS:
            contents[start] = ctypes.string_at(start, end - start)
        elif not name.startswith(b"/memfd:envserver "):
            raise refusal(f"memory that it shares with others ({os.fsdecode(name)})")
    return contents


def map_again(contents: dict[int, bytes]) -> None:
    """Put new memory at each address, since after a fork the old is still the parent's too."""
    for address, data in contents.items():
        place = ctypes.c_void_p(address), ctypes.c_size_t(len(data))
        flags = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS | _MAP_FIXED
        access = mmap.PROT_READ | mmap.PROT_WRITE
        if ctypes.CDLL(None).mmap(*place, access, flags, -1, ctypes.c_long(0)) == -1:
            raise MemoryError("no memory is left to restore a snapshot")
        ctypes.memmove(address, data, len(data))


def require_no_helpers(snapshots: frozenset[int]) -> None:
    """`snapshots` are the children that are no helpers."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return
    running = kernel.processes()
    _strangers.intersection_update(running)
    for pid in running - _strangers - snapshots:
        with contextlib.suppress(OSError):
            parent, name = kernel.parent_and_name(pid)
            if parent == os.getpid():
                raise refusal(f"a helper process ({name}, pid {pid})")
            _strangers.add(pid)


def require_no_timers() -> None:
    timers = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
    if any(signal.getitimer(each)[0] for each in timers):
        raise refusal(
            "a running timer; cancel it, as with signal.alarm(0), at the end of each step"
        )


def require_nothing_of_the_programs(envs: list[Any]) -> None:
    """A drop-in's worker inherits much that is none of its environments'. So it follows theirs."""
    seen, found = set(), [*envs] * bool(inherited)
    while found:
        if id(each := found.pop()) in seen or issubclass(type(each), _CODE):
            continue
        seen.add(id(each))
        if issubclass(type(each), _SHARED) and not _is_workers_own(each):
            raise refusal(f"a {type(each).__name__} that it shares with the program")
        is_function = type(each) is types.FunctionType
        found += (each.__closure__ or ()) if is_function else gc.get_referents(each)


def _is_workers_own(shared: Any) -> bool:
    """Memory that the worker has mapped itself is for `read_shared_memory` to judge."""
    if not isinstance(shared, mmap.mmap):
        return False
    with contextlib.suppress(TypeError, ValueError):  # It is read-only, or closed.
        start = ctypes.addressof(ctypes.c_char.from_buffer(shared))
        return not any(each.start == start for each in inherited if isinstance(each, Mapping))
    return True
