"""An offer as clients and recordings are told of it."""

from __future__ import annotations

from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import Offer


def source_of(offer: Offer) -> pb.Source:
    return pb.Source(**{e.name: getattr(offer, e.name) for e in pb.Source.DESCRIPTOR.fields})
