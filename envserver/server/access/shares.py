"""A user's share of the server: the same resources, behind that user's quotas and metrics."""

from __future__ import annotations

import dataclasses

from envserver.host.quotas import Quota, UserQuota
from envserver.server.access.users import UNNAMED, Users
from envserver.server.access.users_file import User
from envserver.server.resources import Resources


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
            snapshots=whole.snapshots.of_user(user, part(whole.snapshots.quota, "max_snapshots")),
            metrics=whole.metrics.of_user(user.name),
            # Or the default number of workers, which is that of the cores, would be past the quota.
            cpus=min(whole.cpus, user.quotas.get("max_workers") or whole.cpus),
        )
