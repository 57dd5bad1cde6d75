"""A vector's sessions. Those of this class stay where they are: see also moving_fleet.py."""

from __future__ import annotations

from collections.abc import Sequence

from agentclient.errors import RemoteError
from agentclient.transport.session import Session
from agentclient.transport.worker import Worker


class Fleet:
    displaced: Sequence[object] = ()  # Workers that run on another server than their own.
    moves = 0  # How often its sessions have changed.

    def __init__(self, sessions: list[Session]) -> None:
        self.sessions = sessions
        self.environment = sessions[0].environment
        everyone = (worker for session in sessions for worker in session.workers)
        self.workers = sorted(everyone, key=lambda worker: worker.envs.start)
        self.num_envs = self.workers[-1].envs.stop

    def evacuate(self, worker: Worker, error: RemoteError) -> None:
        """Move the workers of a session that is lost, or raise."""
        raise error

    def move_back(self) -> None:
        """Call often while some are `displaced`."""

    def session_of(self, worker: Worker) -> Session:
        return next(session for session in self.sessions if worker in session.workers)

    @property
    def transport(self) -> str:
        kinds = {session.transport for session in self.sessions}
        return kinds.pop() if len(kinds) == 1 else "mixed"

    @property
    def ended(self) -> str | None:
        return self.sessions[0].ended

    def closed_error(self) -> RemoteError:
        return self.sessions[0].closed_error()

    def interrupted(self, error: BaseException) -> BaseException:
        """As `Session.interrupted`."""
        for session in self.sessions[1:]:
            session.interrupted(error)
        return self.sessions[0].interrupted(error)

    def close(self, idle: list[Worker]) -> None:
        """As `Session.close`."""
        errors = []  # An ExitStack would drop the error, if any, that led to this call.
        for session in self.sessions:
            try:
                session.close([each for each in idle if each in session.workers])
            except BaseException as error:
                errors.append(error)
        if errors:
            raise errors[0]
