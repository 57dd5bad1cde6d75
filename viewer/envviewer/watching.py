"""Watching somebody's session."""

from __future__ import annotations

from typing import Any

from google.protobuf.json_format import MessageToDict

from agentclient.connection import Connection
from envserver.wire import envserver_pb2 as pb
from envviewer.stage import Tell


class Watcher:
    def __init__(self, connection: Connection, request: pb.WatchRequest) -> None:
        self._connection = connection
        self._request = request

    def run(self, tell: Tell) -> str:
        for view in self._connection.watch(self._request):
            tell(MessageToDict(view))
        return "The session has ended."

    def obey(self, order: dict[str, Any]) -> None:
        """Watching is read-only."""

    def stop(self) -> None:
        self._connection.close()
