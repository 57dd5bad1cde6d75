"""A vector's recordings as of one moment, from the mirrors of its workers' journals."""

from __future__ import annotations

from collections.abc import Sequence

from agentclient.transport.worker import Worker
from envserver.recordings import files
from envserver.recordings.excerpts import excerpt
from envserver.wire import envserver_pb2 as pb


class HeldRecordings:
    """Making one costs next to nothing, and it outlives the vector and its servers."""

    def __init__(self, workers: Sequence[Worker]) -> None:
        self._held = [(len(worker.envs), worker.mirror.hold()) for worker in workers]

    def files(self) -> list[bytes] | None:
        """None if any environment has none."""
        found = []
        for count, journal in self._held:
            if len(known := excerpt(journal(), range(count))) < count:
                return None
            found += [files.to_bytes(pb.Recording(events=known[row])) for row in range(count)]
        return found
