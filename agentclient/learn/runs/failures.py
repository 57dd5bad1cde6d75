"""Keeps the failures of a run's environments: each distinct traceback, and a few recordings."""

from __future__ import annotations

import contextlib
import logging
import shlex
import threading
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from agentclient.errors import EnvCrashedError, EnvError, EnvTimeoutError
from agentclient.learn.runs import directory
from agentclient.learn.runs.storage import write_atomically
from envserver.recordings.files import SUFFIX
from envserver.text.escaping import one_line

log = logging.getLogger("agentclient")

_MOST_KINDS = 100
_RECORDINGS_EACH = 3


class Failures:
    def __init__(self, run: Path, may_write: Callable[[], bool], replay_flags: list[str]) -> None:
        self._run, self._may_write, self._replay_flags = run, may_write, replay_flags
        self._tracebacks: dict[str, str] = {}  # Unwritten, each with its cause.
        self._recordings: dict[Path, bytes] = {}  # Unwritten.
        self._seen: set[str] = set()

    def _keep(self, error: BaseException | None) -> str:
        """Return what to show of `error`: if it is new, its traceback and how to replay it."""
        if not isinstance(error, EnvError):
            return ""
        text = error.remote_traceback.rstrip()
        is_new = (kind := _kind(error)) not in self._seen
        if is_new and len(self._seen) >= _MOST_KINDS:
            return ""
        self._seen.add(kind)
        lines = [text] * bool(text)
        if is_new and text:
            self._tracebacks[text] = one_line(error.cause)
        if error._recorded and (path := self._free_path(kind)):
            self._recordings[path] = error._recorded
            command = shlex.join(["agentclient", "replay", str(path), *self._replay_flags])
            lines.append(f"Run it again with: {one_line(command, 4000)}")
        self._write()
        return "\n".join(lines) if is_new else ""

    def _free_path(self, kind: str) -> Path | None:
        names = (f"{kind}-{count + 1}{SUFFIX}" for count in range(_RECORDINGS_EACH))
        paths = (self._run / directory.FAILURES / name for name in names)
        return next(
            (each for each in paths if not (each.exists() or each in self._recordings)), None
        )

    def _write(self) -> None:
        """Recordings are new files, so even a resumed run that has yet to learn may add them."""
        with contextlib.suppress(OSError):
            while self._recordings:
                path, data = self._recordings.popitem()
                path.parent.mkdir(exist_ok=True)
                write_atomically(path, data)
        if self._tracebacks and self._may_write():
            path = self._run / directory.TRACEBACKS
            with contextlib.suppress(OSError), path.open("a+", encoding="utf-8") as file:
                file.seek(0)
                earlier = file.read()  # From before the run was resumed.
                for text, cause in self._tracebacks.items():
                    file.write("" if text in earlier else f"{cause}\n{text}\n\n")
            self._tracebacks.clear()

    def show(self, error: BaseException) -> None:
        if text := self._keep(error):
            log.warning("the environment failed here:\n%s", text)

    @contextlib.contextmanager
    def shown(self, fatal: bool) -> Iterator[None]:
        """Shows the tracebacks of restarts, and if `fatal` that of an error that ends the block.

        A failure that is survived is logged with its `error`, and this adds to that message.
        """
        thread = threading.get_ident()

        def extend(record: logging.LogRecord) -> bool:
            if record.thread == thread and (text := self._keep(getattr(record, "error", None))):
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


def _kind(error: EnvError) -> str:
    """A name for its places, its signal and its exception's type, but not for the message."""
    lines = error.remote_traceback.splitlines()
    places = [at for at, line in enumerate(lines) if line.startswith("  File ")]
    after = (line for line in lines[places[-1] if places else 0 :] if not line.startswith(" "))
    identity = "".join([*(lines[at] for at in places), next(after, "").partition(":")[0]])
    word = "timeout" if isinstance(error, EnvTimeoutError) else "error"
    word = "crash" if isinstance(error, EnvCrashedError) else word
    return f"{word}-{zlib.crc32(identity.encode(), error.signal or 0):08x}"
