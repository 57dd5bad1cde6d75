"""What `breakpoint()` does in a worker."""

from __future__ import annotations

import fcntl
import os
import sys
from typing import Any, NoReturn


def handle_breakpoints(debug: bool, shared_file: int) -> None:
    """A session's workers share `shared_file`, and lock its first byte to have the terminal."""
    if os.environ.get("PYTHONBREAKPOINT"):  # The user has chosen another debugger, or none.
        return
    if not debug:
        sys.breakpointhook = _refuse
        return

    import pdb  # Only here, as it takes longer to import than a worker takes to start.

    class Prompt(pdb.Pdb):
        def set_continue(self) -> None:
            fcntl.lockf(shared_file, fcntl.LOCK_UN, 1)
            super().set_continue()

        def set_quit(self) -> None:
            fcntl.lockf(shared_file, fcntl.LOCK_UN, 1)
            super().set_quit()

    def stop(*args: Any, **kwargs: Any) -> None:
        fcntl.lockf(shared_file, fcntl.LOCK_EX, 1)
        Prompt(nosigint=True).set_trace(sys._getframe(1))

    sys.breakpointhook = stop


def _refuse(*args: Any, **kwargs: Any) -> NoReturn:
    raise RuntimeError("breakpoint() needs a terminal: pass --debug, or debug=True")
