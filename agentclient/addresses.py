"""Which servers the user means, and which of them answer."""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, as_completed, wait
from pathlib import Path

from agentclient.connection import Connection
from agentclient.errors import AccessDeniedError, RefusedError, RemoteError, ServerUnavailableError
from agentclient.session import Reach
from agentclient.threads import in_thread
from envserver.wire import envserver_pb2 as pb
from envserver.wire.address import host_of

Addresses = str | Sequence[str]
Answers = dict[str, pb.Server | RemoteError]

_MAX_FILE_BYTES = 2**20
_ANSWER_SECONDS = 10.0
_STRAGGLER_SECONDS = 1.0
_RETRY_SECONDS = 0.25

log = logging.getLogger("agentclient")


class Roster:
    """It reads lists, files and directories anew each time, and so learns of replacements."""

    def __init__(self, given: Addresses, reach: Reach, count: int | None) -> None:
        self._entries = [given] if isinstance(given, str) else given
        if not (isinstance(self._entries, Sequence) and (self._entries or count)):
            raise RefusedError(f"expected an address or a list of addresses, but got {given!r}")
        self.reach = reach
        self._count = count
        # The one server, if the user has named just that. Nobody waits for it, or stands in.
        self.only = given if isinstance(given, str) and given[:1] != "@" and not count else None

    def read(self) -> dict[str, bool]:
        """Each address, and whether it was only announced, perhaps by a server that is no more."""
        found: dict[str, bool] = {}
        for entry in list(self._entries):
            if entry == "@" or not str(entry).startswith("@"):
                found[_checked(entry, "")] = False
                continue
            try:
                path = Path(entry[1:]).expanduser()
                if path.is_dir():
                    found |= {address: found.get(address, True) for address in _announced(path)}
                elif path.exists() or not self._count:  # Its first server may yet make it.
                    found |= dict.fromkeys(read_addresses(path), False)
            except (OSError, RuntimeError) as error:  # The second, from an unknown ~user.
                raise RefusedError(
                    f"cannot read addresses from {entry[1:300]}: {str(error)[:100]}"
                ) from None
        return found

    def survey(self, addresses: Iterable[str], enough: float = math.inf) -> Answers:
        """Ask all at once. Once `enough` have answered, the rest have only a moment more."""
        asked = {each: in_thread(functools.partial(self._describe, each)) for each in addresses}
        for answer in as_completed(asked.values()):
            if (enough := enough - isinstance(answer.result(), pb.Server)) <= 0:
                wait(asked.values(), _STRAGGLER_SECONDS)
                break
        return {address: _so_far(address, answer) for address, answer in asked.items()}

    def _describe(self, address: str) -> pb.Server | RemoteError:
        reach = self.reach
        try:
            with contextlib.closing(Connection(address, reach.token, reach.tls)) as connection:
                return connection.describe(min(reach.timeout or math.inf, _ANSWER_SECONDS))
        except RemoteError as error:
            return error

    def gather(self) -> Answers:
        """The servers to start with, at least one of which answers. Stale ones are left out."""
        wanted, start, told = self._count or 1, time.monotonic(), False
        while True:
            listed = self.read()
            answers = self.survey(listed, self._count or math.inf)
            for address, answer in answers.items():
                denied = isinstance(answer, AccessDeniedError) and not listed[address]
                if isinstance(answer, RemoteError) and (denied or isinstance(answer, RefusedError)):
                    raise answer
            errors = [each for each in answers.values() if isinstance(each, RemoteError)]
            if (present := len(answers) - len(errors)) >= wanted:
                return {
                    address: answer
                    for address, answer in answers.items()
                    if isinstance(answer, pb.Server) or not listed[address]
                }
            if not self._count and errors and not any(listed.values()):
                raise errors[0]
            state = f"{present} of {wanted} servers answer at {', '.join(self._entries)}"
            state += f" ({errors[0]})" if errors else ""
            if (waited := time.monotonic() - start) > (self.reach.timeout or math.inf):
                raise ServerUnavailableError(f"after {waited:.0f} s, only {state}")
            if waited > 5 and not told:
                log.warning("waiting: %s", state)
                told = True
            time.sleep(_RETRY_SECONDS)


def _so_far(address: str, answer: Future[pb.Server | RemoteError]) -> pb.Server | RemoteError:
    late = ServerUnavailableError(f"the server at {address} does not answer")
    return answer.result() if answer.done() else late


def read_addresses(path: Path) -> list[str]:
    """Separated by lines, spaces or commas. A # begins a comment."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise RefusedError(f"{path} is past the limit of {_MAX_FILE_BYTES} bytes")
        lines = data.decode("utf-8-sig").splitlines()
    except OSError as error:
        raise RefusedError(f"cannot read addresses from {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise RefusedError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    addresses = [
        _checked(word[:300], f"{path}, line {number}: ")
        for number, line in enumerate(lines, 1)
        for word in line.partition("#")[0].replace(",", " ").split()
    ]
    if not addresses:
        raise RefusedError(f"{path} holds no address")
    return addresses


def _announced(folder: Path) -> list[str]:
    addresses = []
    for path in sorted(folder.glob("[!.]*.address")):
        with contextlib.suppress(RefusedError):  # Its server may have removed it just now.
            addresses += read_addresses(path)
    return addresses


def _checked(address: str, where: str) -> str:
    try:
        host_of(address)
    except ValueError as error:
        raise RefusedError(f"{where}{error}") from None
    return address
