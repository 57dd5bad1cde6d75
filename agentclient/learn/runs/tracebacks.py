"""Shows each distinct traceback of a run's environments once, and keeps it in a file."""

from __future__ import annotations

import contextlib
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from agentclient.errors import EnvError
from envserver.text.escaping import one_line

log = logging.getLogger("agentclient")

_MOST = 100  # Of distinct ones.


class Tracebacks:
    def __init__(self, file: Path, may_write: Callable[[], bool]) -> None:
        self._file, self._may_write = file, may_write
        self._unwritten: dict[str, str] = {}  # Each with its cause.
        self._seen: set[tuple[str, ...]] = set()

    def _keep(self, error: BaseException | None) -> str:
        """Return what to show of `error`: its traceback if that is new, and otherwise nothing."""
        if not isinstance(error, EnvError) or not (text := error.remote_traceback.rstrip()):
            return ""
        if (identity := _identity(text)) in self._seen or len(self._seen) >= _MOST:
            return ""
        self._seen.add(identity)
        self._unwritten[text] = one_line(error.cause)
        self._write()
        return text

    def _write(self) -> None:
        if self._unwritten and self._may_write():
            with contextlib.suppress(OSError), self._file.open("a+", encoding="utf-8") as file:
                file.seek(0)
                earlier = file.read()  # From before the run was resumed.
                for text, cause in self._unwritten.items():
                    file.write("" if text in earlier else f"{cause}\n{text}\n\n")
            self._unwritten.clear()

    def show(self, error: BaseException) -> None:
        if text := self._keep(error):
            log.warning("the environment failed here:\n%s", text)

    @contextlib.contextmanager
    def shown(self, fatal: bool) -> Iterator[None]:
        """Shows the tracebacks of restarts, and if `fatal` that of an error that ends the block.

        A vector logs a restart while it handles the failure, and this adds to that message.
        """
        thread = threading.get_ident()

        def extend(record: logging.LogRecord) -> bool:
            if record.thread == thread and (text := self._keep(sys.exc_info()[1])):
                record.msg, record.args = f"{record.getMessage()}\n{text}", ()
            return True

        log.addFilter(extend)
        try:
            yield
        except EnvError as error:
            (self.show if fatal else self._keep)(error)
            raise
        finally:
            log.removeFilter(extend)
            self._write()


def _identity(traceback: str) -> tuple[str, ...]:
    """Its places and the type of its exception. The message often holds a value that varies."""
    lines = traceback.splitlines()
    places = [at for at, line in enumerate(lines) if line.startswith("  File ")]
    after = (line for line in lines[places[-1] if places else 0 :] if not line.startswith(" "))
    return (*(lines[at] for at in places), next(after, "").partition(":")[0])
