"""Which servers the user means, and which of them answer."""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, as_completed, wait
from pathlib import Path

from agentclient.errors import AccessDeniedError, RefusedError, RemoteError, ServerUnavailableError
from agentclient.servers.placement import share_spaces
from agentclient.servers.threads import in_thread
from agentclient.transport.connection import Connection
from agentclient.transport.served_session import ConnectOptions
from agentclient.transport.tokens import listings, without_alias
from envserver.signals import raise_if_from_signal
from envserver.text.addresses import host_of
from envserver.wire import envserver_pb2 as pb

Addresses = str | Sequence[str]
Answers = dict[str, pb.Server | RemoteError]

_MAX_FILE_BYTES = 2**20
_ANSWER_SECONDS = 10.0
_STRAGGLER_SECONDS = 1.0
_RETRY_SECONDS = 0.25

log = logging.getLogger("agentclient")


class ServerList:
    """It reads lists, files and directories anew each time, and so learns of replacements."""

    def __init__(self, given: Addresses, options: ConnectOptions, count: int | None) -> None:
        self._entries = [given] if isinstance(given, str) else given
        if not (isinstance(self._entries, Sequence) and (self._entries or count)):
            raise RefusedError(f"expected an address or a list of addresses, but got {given!r}")
        self.options = options
        self._count = count
        # For each address, the instance ids that its announcements give. "" stands for any server.
        self._expected: dict[str, set[str]] = {}
        self._first_addresses: dict[str, str] = {}  # By `_identity`.
        # The one server, if the user has named just that. Nobody waits for it, or stands in.
        self.only = given if isinstance(given, str) and given[:1] != "@" and not count else None

    def read(self) -> dict[str, bool]:
        """Each address, and whether it was only announced, perhaps by a server that is no more."""
        found: dict[str, bool] = {}
        expected: dict[str, set[str]] = {}
        for address, instance_id in self._read_entries():
            found[address] = found.get(address, True) and instance_id is not None
            expected.setdefault(address, set()).add(instance_id or "")
        self._expected |= expected
        return found

    def _read_entries(self) -> Iterator[tuple[str, str | None]]:
        """Each address with its announcement's instance id, or with None if the user named it."""
        for entry in list(self._entries):
            if entry == "@" or not str(entry).startswith("@"):
                yield _checked(entry, ""), None
                continue
            try:
                path = Path(entry[1:]).expanduser()
                listed: list[tuple[str, str | None]] = []
                if path.is_dir():
                    listed += _announced(path)
                elif path.exists() or not self._count:  # Its first server may yet make it.
                    listed += ((address, None) for address in read_addresses(path))
                listings.update((entry, address) for address, _ in listed)
                yield from listed
            except (OSError, RuntimeError) as error:  # The second, from an unknown ~user.
                raise_if_from_signal(error)
                raise RefusedError(
                    f"cannot read addresses from {entry[1:300]}: {str(error)[:100]}"
                ) from None

    def survey(self, addresses: Iterable[str], enough: float = math.inf) -> Answers:
        """Ask all at once. Once `enough` have answered, the rest have only a moment more.

        A server that has several addresses is known by the first at which it was found.
        """
        asked = {each: in_thread(functools.partial(self._describe, each)) for each in addresses}
        address_of, present = {answer: address for address, answer in asked.items()}, set()
        for answer in as_completed(address_of):
            if isinstance(server := answer.result(), pb.Server):
                present.add(_identity(address_of[answer], server))
            if len(present) >= enough:
                wait(address_of, _STRAGGLER_SECONDS)
                break
        answers = {address: _so_far(address, answer) for address, answer in asked.items()}
        return {
            address: answer
            for address, answer in answers.items()
            if self._first_addresses.setdefault(_identity(address, answer), address) == address
        }

    def _describe(self, address: str) -> pb.Server | RemoteError:
        options = self.options
        try:
            with contextlib.closing(Connection(address, options.token, options.tls)) as connection:
                server = connection.describe(min(options.timeout or math.inf, _ANSWER_SECONDS))
        except RemoteError as error:
            return error
        if self._expected.get(address, {""}).isdisjoint(("", server.instance_id)):
            return _taken(address)
        return server

    def _doubt_strangers(self, answers: Answers, listed: dict[str, bool]) -> None:
        """An announcement without an id is stale if its server is unlike one that is certain."""
        servers = {at: answer for at, answer in answers.items() if isinstance(answer, pb.Server)}
        doubtful = [
            at
            for at, server in servers.items()
            if listed[at] and server.instance_id not in self._expected[at] - {""}
        ]
        if certain := [server for at, server in servers.items() if at not in doubtful]:
            answers |= {
                at: _taken(at) for at in doubtful if not share_spaces(certain[0], servers[at])
            }

    def gather(self) -> Answers:
        """The servers to start with, at least one of which answers. Stale ones are left out."""
        wanted, start, told = self._count or 1, time.monotonic(), False
        while True:
            listed = self.read()
            answers = self.survey(listed, self._count or math.inf)
            self._doubt_strangers(answers, listed)
            for address, answer in answers.items():
                may_pass = isinstance(answer, ServerUnavailableError) or (
                    isinstance(answer, AccessDeniedError) and listed[address]
                )
                if isinstance(answer, RemoteError) and not may_pass:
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
            if (waited := time.monotonic() - start) > (self.options.timeout or math.inf):
                raise ServerUnavailableError(f"after {waited:.0f} s, only {state}")
            if waited > 5 and not told:
                log.warning("waiting: %s", state)
                told = True
            time.sleep(_RETRY_SECONDS)


def _identity(address: str, answer: pb.Server | RemoteError) -> str:
    """Only the address tells of a server that is absent."""
    instance_id = answer.instance_id if isinstance(answer, pb.Server) else ""
    return instance_id or without_alias(address)


def _taken(address: str) -> RemoteError:
    return ServerUnavailableError(f"another server than the one announced has taken {address}")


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
        raise_if_from_signal(error)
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


def _announced(folder: Path) -> Iterator[tuple[str, str]]:
    """Each address, and the instance id at the end of its file's name, if there is one."""
    for path in sorted(folder.glob("[!.]*.address")):
        last_word = path.stem.rpartition("-")[2]
        instance_id = last_word if re.fullmatch("[0-9a-f]{32}", last_word) else ""
        with contextlib.suppress(RefusedError):  # Its server may have removed it just now.
            yield from ((address, instance_id) for address in read_addresses(path))


def _checked(address: str, where: str) -> str:
    try:
        host_of(address)
    except ValueError as error:
        raise RefusedError(f"{where}{error}") from None
    return address
