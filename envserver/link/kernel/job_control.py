"""Keeps a child away from the terminal's signals, and in its parent's scheduling group.

`setsid` would do the first. But where Linux groups processes by their terminal session, it would
undo the second, and a yield hands a core over only within a group. core/spinner.h relies on that.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import sys
import termios
from typing import Any

# For `subprocess.Popen`, which has `process_group` from 3.11. The child calls `leave_terminal`.
OWN_PROCESS_GROUP: dict[str, Any] = (
    {"process_group": 0}
    if sys.platform == "linux" and sys.version_info >= (3, 11)
    else {"start_new_session": True}
)


def leave_terminal() -> None:
    """Or this process would be stopped, as a background job is, when it read from the terminal."""
    with contextlib.suppress(OSError):  # It has none.
        terminal = os.open(os.ctermid(), os.O_RDONLY)
        try:
            fcntl.ioctl(terminal, termios.TIOCNOTTY)
        finally:
            os.close(terminal)
