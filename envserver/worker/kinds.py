"""For each kind of session: its group and its frames."""

from __future__ import annotations

from typing import Any, NamedTuple

from envserver.wire.plan import Kind
from envserver.worker.frames.drop_in import GymnasiumFrames, Sb3Frames
from envserver.worker.frames.frames import Frames
from envserver.worker.frames.library import LibraryFrames
from envserver.worker.frames.multi_agent import MultiAgentFrames
from envserver.worker.frames.native import NativeFrames
from envserver.worker.frames.single import SingleFrames
from envserver.worker.frames.vector import VectorFrames
from envserver.worker.groups.drop_in import DropInGroup
from envserver.worker.groups.group import Group
from envserver.worker.groups.library import LibraryGroup
from envserver.worker.groups.multi_agent import MultiAgentGroup
from envserver.worker.groups.native import NativeGroup
from envserver.worker.groups.single import SingleGroup
from envserver.worker.groups.vector import VectorGroup


class Parts(NamedTuple):
    group: type[Group[Any, Any]]
    frames: type[Frames[Any, Any]]


PARTS = {
    Kind.SINGLE: Parts(SingleGroup, SingleFrames),
    Kind.VECTOR: Parts(VectorGroup, VectorFrames),
    Kind.NATIVE_VECTOR: Parts(NativeGroup, NativeFrames),
}
DROP_INS = {
    "gymnasium": Parts(DropInGroup, GymnasiumFrames),
    "sb3": Parts(DropInGroup, Sb3Frames),
}
# For a single environment that turns out to be PettingZoo's, which only making it can tell.
MULTI_AGENT = Parts(MultiAgentGroup, MultiAgentFrames)
LIBRARY = Parts(LibraryGroup, LibraryFrames)  # For a vector of a library's, without wrappers.
