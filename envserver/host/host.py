"""What all the sessions of one host share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from envserver.host.counters import Counters
from envserver.host.quotas import Quota
from envserver.host.snapshots import Snapshots
from envserver.host.starter import Starter
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import Plan


@dataclass(kw_only=True)
class Host:
    plans: dict[str, Plan]  # For one environment of each offer, by name.
    starter: Starter
    snapshots: Snapshots
    envs: Quota
    workers: Quota
    cpus: int
    max_message: int
    renderable: bool = False
    debug: bool = False
    while_waiting: Callable[[], None] | None = None  # For a host whose children are polled.
    require_headroom: Callable[[], None] = lambda: None  # Before each new process.
    environments: dict[str, pb.Environment] = field(default_factory=dict)  # From the trials.
    counters: Counters = field(default_factory=Counters)
