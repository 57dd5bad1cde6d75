"""Where a sequence's actions come from: its message, one of our networks, or a user's function."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from envserver.policy.actor import Actor
from envserver.policy.errors import RunError
from envserver.policy.network import read_network
from envserver.policy.spaces import describe_inputs, describe_output
from envserver.wire import envserver_pb2 as pb
from envserver.wire.frames.tapes import put_rows, spans_of
from envserver.wire.frames.tree import Leaf
from envserver.wire.plan import Kind, Plan
from envserver.worker import packing
from envserver.worker.commands import Commands
from envserver.worker.errors import RefusedError
from envserver.worker.frames.frames import Frames
from envserver.worker.sequences.masks import GroupMasks

# Once it is in the frame: the side message that goes with it, and its choice for the tape.
Action = tuple[bytes, bytes]


def actions_for(
    request: pb.Sequence, first: int, plan: Plan, commands: Commands
) -> Iterator[Action]:
    """Those from step `first` on. Each is chosen only when it is asked for."""
    try:
        match request.WhichOneof("policy"):
            case None:
                yield from _given(request, first, commands.frames)
            case "network":
                yield from _of_network(request, first, plan, commands)
            case _:
                yield from _of_function(request, first, plan, commands)
    except RunError as error:
        raise RefusedError(str(error)) from None


def _given(request: pb.Sequence, first: int, frames: Frames[Any, Any]) -> Iterator[Action]:
    spans, count = spans_of(frames.slots.actions), request.steps - request.first
    rows, sides = request.action_rows[:], request.action_sides[:]
    if not len(rows) == len(sides) == count or {*map(len, rows)} != {sum(map(len, spans))}:
        raise RefusedError("a sequence's actions do not fit its steps or the layout")
    for at in range(first - request.first, count):
        put_rows(rows[at], spans)
        yield sides[at], b""


def _of_network(
    request: pb.Sequence, first: int, plan: Plan, commands: Commands
) -> Iterator[Action]:
    frames = commands.frames
    inputs = describe_inputs(frames.observations.space)
    output = describe_output(frames.actions.space)
    network = read_network(packing.unpack(request.network), inputs, output)
    actor, seed = Actor(network, inputs, output), request.seed if request.HasField("seed") else None
    noises = itertools.islice(actor.noise(seed, _envs(plan)), first, None)
    # A single environment's observation is not in the frame if it differs from its space.
    if plan.kind is not Kind.SINGLE and (slot := frames.slots.actions[0]):
        slot.tags[:] = bytes(plan.num_envs)
        if act := actor.in_core(frames.observed()[0], slot.rows):
            yield from zip(itertools.repeat(b""), map(act, noises))
    masks = GroupMasks(plan, commands, inputs, output) if network.uses_masks else None
    for noise in noises:
        leaves = frames.observed()
        allowed = masks.now(leaves) if masks else None
        actions, raw = actor.act(leaves, noise, allowed)
        choice = raw.tobytes() if allowed is None else raw.tobytes() + allowed.tobytes()
        yield frames.side_for([actions]), choice


def _envs(plan: Plan) -> range:
    return range(plan.first_env, plan.first_env + plan.num_envs)


def _of_function(
    request: pb.Sequence, first: int, plan: Plan, commands: Commands
) -> Iterator[Action]:
    """It gets batches of one, so that no result can depend on which others share the worker."""
    frames, envs = commands.frames, _envs(plan)
    observations, actions = frames.observations, frames.actions
    policy = _find_function(request, commands)
    extras: list[dict[str, Any]] = [{} for _ in envs]
    if _takes_generator(policy):
        for extra, env in zip(extras, envs, strict=True):
            has_seed = request.HasField("seed")
            extra["generator"] = (
                np.random.default_rng([request.seed, env, first]) if has_seed else None
            )
    while True:
        leaves, chosen = [_copy(leaf) for leaf in frames.observed()], []
        with _blaming_the_policy():
            for row, extra in enumerate(extras):
                batch = policy(observations.join(leaf[row : row + 1] for leaf in leaves), **extra)
                chosen.append([_only_action(leaf, batch) for leaf in actions.leaves])
            parts = zip(actions.leaves, zip(*chosen, strict=True), strict=True)
            columns = [[*each] if leaf.dtype is None else np.array(each) for leaf, each in parts]
            action = frames.side_for(columns), packing.pack(columns)
        yield action


def _find_function(request: pb.Sequence, commands: Commands) -> Any:
    if request.HasField("callable"):  # Only a drop-in vector's worker can unpack one.
        return packing.unpack(request.callable)
    if request.offered not in commands.policies:
        raise RefusedError(f"the server offers no policy {request.offered[:100]!r}")
    weights = packing.unpack(request.weights)
    with _blaming_the_policy():
        return commands.policies[request.offered](weights)


def _takes_generator(policy: Callable[..., Any]) -> bool:
    with contextlib.suppress(TypeError, ValueError):  # It has no signature to read.
        return "generator" in inspect.signature(policy).parameters
    return False


def _copy(column: Any) -> Any:
    return column.copy() if type(column) is np.ndarray else column


def _only_action(leaf: Leaf, batch: Any) -> Any:
    column = leaf.pick(batch)
    if leaf.dtype is None:
        (action,) = column
        return action
    if (array := np.array(column)).shape != (1, *leaf.shape) or array.dtype.kind not in "biuf":
        raise ValueError(
            f"for a batch of one observation, it must return {leaf.name('actions')} of shape "
            f"{(1, *leaf.shape)}, not {array.dtype} of shape {array.shape}"
        )
    return array[0]


@contextlib.contextmanager
def _blaming_the_policy() -> Iterator[None]:
    """No restart of an environment would mend it."""
    try:
        yield
    except Exception as error:
        summary, where = traceback.format_exception_only(error)[-1], traceback.format_exc()
        raise RefusedError(f"the policy failed: {summary}\n{where}") from None
