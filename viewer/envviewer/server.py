"""The envserver that this viewer shows."""

from __future__ import annotations

import contextlib
import re
import shlex
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.json_format import MessageToDict

import agentclient
from agentclient.cli.info import facts
from agentclient.servers.launching import source_flags
from agentclient.transport.connection import Connection
from envserver.text.escaping import one_line
from envserver.wire import envserver_pb2 as pb
from envviewer.wording import explain

_ANSWER_SECONDS = 5.0
_EXAMPLE = re.compile(r"(?<=Start one with: envserver )--env \S+")
_LONGEST_FLAGS = 4000


@dataclass(frozen=True)
class Server:
    """Each call has a new connection, which finds a server as soon as it is back."""

    address: str
    token: str | None = field(repr=False)
    tls: agentclient.Tls | None
    _offered: dict[str, pb.Environment] = field(default_factory=dict)  # When it last answered.

    def connect(self) -> Connection:
        return Connection(self.address, self.token, self.tls)

    def sessions(self) -> list[pb.LiveSession]:
        with contextlib.closing(self.connect()) as connection:
            return list(connection.list_sessions(_ANSWER_SECONDS).sessions)

    def overview(self) -> dict[str, Any]:
        """What the sidebar shows."""
        try:
            with contextlib.closing(self.connect()) as connection:
                environments = self._describe(connection).values()
                sessions = connection.list_sessions(_ANSWER_SECONDS).sessions
        except agentclient.RemoteError as error:
            return {"error": self.explain(error), "environments": [], "sessions": []}
        return {
            "environments": [
                {"name": each.name, "playable": not each.source.native_vector} | facts(each)
                for each in environments
            ],
            "sessions": [MessageToDict(each) for each in sessions],
        }

    def _describe(self, connection: Connection) -> dict[str, pb.Environment]:
        offered = {each.name: each for each in connection.describe(_ANSWER_SECONDS).environments}
        self._offered.update(offered)
        return offered

    def explain(self, error: Exception, env: str = "") -> str:
        """A command to start the server names `env`, or else all that the server has offered."""
        offered, flags = dict(self._offered), []
        for name in [env] if env else offered:
            source = offered[name].source if name in offered else pb.Source()
            for flag in source_flags(source if source.spec else pb.Source(spec=name)):
                flags += flag.split("=", 1)
        given = one_line(shlex.join(flags), _LONGEST_FLAGS)
        return _EXAMPLE.sub(lambda example: given or example[0], explain(error))

    def open(self, name: str) -> agentclient.RemoteEnv:
        """A session that renders frames or text, if the environment can."""
        with contextlib.closing(self.connect()) as connection:
            offered = self._describe(connection)
        offer = offered.get(name, pb.Environment())  # The server words the refusal of any other.
        if offer.source.native_vector:
            raise agentclient.RefusedError(f"{name} is a native vector, which can only be watched")
        if mode := next((m for m in ("rgb_array", "ansi") if m in offer.render_modes), None):
            with contextlib.suppress(agentclient.EnvRaisedError):  # It may be unusable there.
                return self._make(name, mode)
        return self._make(name, None)

    def _make(self, name: str, mode: str | None) -> agentclient.RemoteEnv:
        return agentclient.make(
            self.address,
            env=name,
            transport="grpc",
            render_mode=mode,
            token=self.token,
            tls=self.tls,
        )
