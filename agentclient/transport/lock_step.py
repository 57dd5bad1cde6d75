"""A step of all of a session's workers at once, at a cost that does not grow with their number."""

from __future__ import annotations

from agentclient.transport.relayed_link import RelayedLink
from envserver.link.ends import Link
from envserver.wire.frames.columns import quickest_columns
from envserver.wire.frames.layout import Slots


class LockStep:
    """`fill` the session's action frame, `post` LOCK_STEP, and `collect` as Turns describes."""

    def __init__(self, link: Link | RelayedLink, slots: Slots, envs: range) -> None:
        self.slots = slots
        self.envs = envs
        turns = link.turns if isinstance(link, Link) else link
        self.post, self.collect = turns.post_all, turns.collect_all
        self.fill = quickest_columns([slot.rows for slot in slots.actions if slot]).fill
