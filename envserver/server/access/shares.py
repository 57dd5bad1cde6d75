"""A user's share of the server: the same resources, behind that user's quotas and metrics."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Iterator

from envserver.host.quotas import Quota
from envserver.server.access.users import UNNAMED, Users
from envserver.server.access.users_file import User
from envserver.server.resources import Resources
from envserver.wire import envserver_pb2 as pb


class UserQuota(Quota):
    """One user's part of a quota of the server's. Whatever it holds counts in both."""

    def __init__(self, whole: Quota, users: Users, name: str, key: str) -> None:
        super().__init__(whole.things, f"{key} in the users file", limit=0)
        self._whose = f"{name}'s quota"
        self._whole = whole
        self._users, self._name, self._key = users, name, key

    def _read_limit(self) -> None:
        """At each use, so that a change reaches open sessions. What they hold stays held."""
        if user := self._users.named(self._name):
            self.limit = user.quotas.get(self._key, sys.maxsize)

    @contextlib.contextmanager
    def hold(self, count: int) -> Iterator[None]:
        self._read_limit()
        with super().hold(count), self._whole.hold(count):
            yield

    def usage(self) -> pb.Usage:
        """Of whichever leaves less room, so that a client places no more than it will be given."""
        self._read_limit()
        if self._whole.limit - self._whole.used <= self.limit - self.used:
            return self._whole.usage()
        return pb.Usage(used=min(self.used, self.limit), limit=self.limit)


class Shares:
    def __init__(self, resources: Resources, users: Users | None) -> None:
        self._resources = resources
        self._users = users
        self._quotas: dict[tuple[str, str], UserQuota] = {}  # By user and key.

    def of(self, user: User) -> Resources:
        """A session that is given these needs to know nothing of users."""
        whole, users = self._resources, self._users
        if users is None or user is UNNAMED:
            return whole

        def part(quota: Quota, key: str) -> UserQuota:
            new = UserQuota(quota, users, user.name, key)
            return self._quotas.setdefault((user.name, key), new)

        return dataclasses.replace(
            whole,
            sessions=part(whole.sessions, "max_sessions"),
            envs=part(whole.envs, "max_envs"),
            workers=part(whole.workers, "max_workers"),
            watchers=part(whole.watchers, "max_watchers"),
            snapshots=whole.snapshots.of_user(
                user,
                lambda owner: user.may_see(owner or UNNAMED),
                part(whole.snapshots.quota, "max_snapshots"),
            ),
            counters=whole.metrics.of_user(user.name),
            # Or a shareable vector's workers, one for each core, would be past the quota.
            cpus=min(whole.cpus, user.quotas.get("max_workers") or whole.cpus),
        )
