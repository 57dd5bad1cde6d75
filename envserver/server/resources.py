"""What all the sessions of one server share."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field

from envserver.host.host import Host
from envserver.host.quotas import Quota
from envserver.server.metrics import Metrics
from envserver.server.relay.step_listener import StepListener
from envserver.server.relay.ticket_listener import TicketListener
from envserver.server.watching.drawing import DrawingGuard


@dataclass(kw_only=True)
class Resources(Host):
    sessions: Quota
    watchers: Quota
    metrics: Metrics
    ticket_listener: TicketListener = field(default_factory=TicketListener)
    step_listener: StepListener | None = None
    drawing_guards: dict[str, DrawingGuard] = field(  # By an offer's name.
        default_factory=lambda: collections.defaultdict(DrawingGuard)
    )
