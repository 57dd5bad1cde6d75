"""State that lies outside a worker's own memory, which a fork would share and not copy."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import mmap
import os
import re
import socket
import stat
import threading
import time
from collections.abc import Collection

from envserver.link.kernel import kernel
from envserver.worker.errors import RefusedError

# They hold nothing of a simulation: pygame's sound and timers, and an allocator's housekeeping.
_HARMLESS_THREADS = ("SDL", "jemalloc_bg")
_HARMLESS_DEVICES = re.compile(r"/dev/(null|zero|u?random|tty|pts/)")
_GPU_DEVICES = re.compile(r"/dev/(nvidia|dri/|kfd|dxg)")
_ANONYMOUS = b"/dev/zero (deleted)"
_MAP_FIXED = 0x10
_MESA = re.compile(r"llvmpipe|:disk\$|mesa_shader_cache")
_MESA_HINT = "; set LP_NUM_THREADS=0 and MESA_SHADER_CACHE_DISABLE=true, or render later"

_strangers: set[int] = set()  # Processes known not to be helpers.
_inherited: set[object] = set()  # Descriptors, mappings and threads that are the program's.


def note_inheritance() -> None:
    """For a drop-in vector's worker, before it makes an environment."""
    _inherited.update(kernel.descriptors().items(), kernel.shared_mappings())
    _inherited.update(name for name, _ in kernel.threads())


def refusal(what: str) -> RefusedError:
    what += _MESA_HINT if _MESA.search(what) else ""
    return RefusedError(f"a snapshot copies one process's memory, but the environment has {what}")


def read_positions(own: Collection[int]) -> dict[int, int]:
    """Of the files that are open for reading, by descriptor. Refuses whatever a copy would spoil.

    A file that is open for writing alone is a log, to which each copy may go on adding.
    """
    positions = {}
    outputs = {_identity(each) for each in (0, 1, 2)}
    for descriptor, name in kernel.descriptors().items():
        if descriptor in own or _identity(descriptor) in outputs:
            continue
        if name.startswith("/memfd:envserver "):  # A mapping of the link keeps a descriptor too.
            continue
        kind = stat.S_IFMT(os.fstat(descriptor).st_mode)
        mode = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
        is_read = kind == stat.S_IFREG and mode == os.O_RDONLY
        if (descriptor, name) in _inherited and not is_read:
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
        elif kind not in (stat.S_IFREG, stat.S_IFDIR) and not _HARMLESS_DEVICES.match(name):
            raise refusal(f"{name} open")
    return positions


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
    for start, end, name in (each for each in kernel.shared_mappings() if each not in _inherited):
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


def require_no_python_threads() -> None:
    if others := [
        each.name for each in threading.enumerate() if each is not threading.main_thread()
    ]:
        raise refusal(f"a running thread ({others[0]})")


def require_no_threads() -> None:
    """Call it after a fork, at which a BLAS pool ends. Its threads take a moment to go."""
    deadline = time.monotonic() + 0.1
    while name := _other_thread():
        if time.monotonic() > deadline:
            raise refusal(f"a running thread ({name})")
        time.sleep(0.0002)


def _other_thread() -> str | None:
    names = (name for name, _ in kernel.threads() if name not in _inherited)
    return next((name for name in names if not name.startswith(_HARMLESS_THREADS)), None)
