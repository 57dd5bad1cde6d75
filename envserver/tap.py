"""The server's own line to a worker, for watchers. The worker's link may be a client's to drive."""

from __future__ import annotations

import threading

from envserver.wire import envserver_pb2 as pb
from envserver.wire.link import PROTOBUF, WATCHED, Link, create_second_link


class Tap:
    def __init__(self, link: Link, max_message: int) -> None:
        self._main = link
        self._link = create_second_link(link, max_message)
        self.descriptors = self._link.descriptors()[1:]
        self._lock = threading.Lock()  # A session may close it under a watcher's thread.
        self._asked: pb.Command | None = None

    def set_watched(self, spell: int) -> None:
        self._main.words[WATCHED] = spell

    def collect(self) -> tuple[pb.Command, pb.View] | None:
        """The last question and its answer, if that has come. It never waits."""
        with self._lock:
            if self._asked is None or self._link.ended or not self._link.ready():
                return None
            asked, self._asked = self._asked, None
            return asked, pb.View.FromString(self._link.take()[1])

    def ask(self, command: pb.Command) -> bool:
        """False if the last answer has not been collected."""
        with self._lock:
            if self._asked is not None or self._link.ended:
                return False
            self._asked = command
            self._link.post(PROTOBUF, command.SerializeToString())
            return True

    def close(self) -> None:
        with self._lock:
            self._link.close()
