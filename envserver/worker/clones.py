"""A family is an environment and its clones. Each has the same finalisers for the same files.

So only the last to close removes any file. The others write down what they would have removed.
Each member holds a shared lock on the first byte of that list, which no crash can keep.
"""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import os
import weakref
from pathlib import Path
from typing import Any

from envserver.link.inheritance import contents_of
from envserver.link.kernel import kernel

_list: int | None = None  # Its descriptor, from the first clone on.
_is_last = False
_kept: dict[int, Any] = {}  # Objects whose finalisers must not run while the family needs them.


def before_cloning() -> None:
    global _list
    if _list is None:
        _list = kernel.anonymous_file()
    elif _is_alone(_list):
        _kept.clear()
    stay_in_family()
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        if about := finalizer.peek():
            _kept[id(about[0])] = about[0]


def stay_in_family() -> None:
    """A fork inherits no lock."""
    if _list is not None:
        fcntl.lockf(_list, fcntl.LOCK_SH, 1)


def leave_family() -> None:
    """Before the environment is closed."""
    global _is_last
    if _list is not None:
        fcntl.lockf(_list, fcntl.LOCK_UN, 1)
        if not (_is_last := _is_alone(_list)):
            os.unlink = os.remove = os.rmdir = _remove_later


def _is_alone(descriptor: int) -> bool:
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1)
    except OSError:
        return False
    return True


def _remove_later(path: Any, *, dir_fd: int | None = None) -> None:
    assert _list is not None
    folder = Path.cwd() if dir_fd is None else Path(kernel.descriptors()[dir_fd])
    os.write(_list, os.fsencode(folder / os.fsdecode(path)) + b"\0")


@atexit.register  # Before any environment's, so that it runs after them.
def _remove_listed() -> None:
    if _list is not None and _is_last:
        for name in contents_of(_list).split(b"\0")[:-1]:
            path = Path(os.fsdecode(name))
            with contextlib.suppress(OSError):
                path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
