"""Carries out a worker's commands: reads the frame, asks the group, writes the frame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from google.protobuf.message import DecodeError
from gymnasium import Space

from envserver.link.block import FINISHING, ROW, STEPS
from envserver.link.ends import Link
from envserver.recordings import files
from envserver.recordings.excerpts import excerpt
from envserver.wire import WireError
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding.spaces import encode_space
from envserver.wire.frames.codecs import Transition
from envserver.wire.frames.layout import plan_layout, some_rows, view_slots
from envserver.wire.frames.tree import Tree
from envserver.wire.plan import Kind, Plan
from envserver.worker import attributes, clones, packing
from envserver.worker.describing import describe, reward_space_of
from envserver.worker.errors import RefusedError, UnsendableError
from envserver.worker.frames.frames import Frames, check_rows
from envserver.worker.groups.global_generators import GlobalGenerators
from envserver.worker.groups.multi_agent import MultiAgentGroup, interface_of
from envserver.worker.groups.state import Loss
from envserver.worker.kinds import DROP_INS, LIBRARY, MULTI_AGENT, PARTS, Parts
from envserver.worker.loading.loader import Loader
from envserver.worker.recording.recorder import Recorder
from envserver.worker.simulators.batch import can_batch
from envserver.worker.views.renderer import ViewRenderer

Spaces = tuple[Space[Any], Space[Any]]  # Of observations and of actions.
Message = TypeVar("Message", pb.Command, pb.Reset, pb.Sequence, pb.Replay)

_RESET_ALL = pb.Reset()


class Commands:
    shape: pb.Reshaped  # The spaces and the layout, as the client knows them.
    frames: Frames[Any, Any]

    def __init__(self, plan: Plan, link: Link) -> None:
        self._parts = DROP_INS[plan.original] if plan.original else PARTS[plan.kind]
        self.group = self._parts.group(plan, None)
        self.attributes_set: dict[str, Any] = {}  # Of row 0, for a recycled worker to set again.
        self.room = plan.max_message  # For a message beside the result frame.
        # Each row's space objects when last compared. Most environments never replace them.
        self._checked: dict[int, Spaces] = {}
        self.last_rows: Sequence[int] = ()  # Of the last step or reset.
        self._latest: dict[int, Transition] = {}  # It outlasts the frames, which a clone replaces.
        self.last_name = ""  # Of the last command.
        self._renderers: dict[int, ViewRenderer] = {}
        self.recorder: Recorder | None = None
        self.attach(plan, link)

    def attach(self, plan: Plan, link: Link) -> None:
        """A clone does so again, for its own session."""
        self._plan = plan
        self._link = link
        self._words = link.words(plan.worker)
        self.group.attach(plan, self._words[ROW:])

    def build(self, loader: Loader) -> None:
        """Make the environments."""
        self.group.build(loader.make)
        self._takes_env_index, self.policies = loader.takes_env_index, loader.policies()
        plan, envs = self._plan, self.group.envs
        if interface_of(envs[0]) != pb.GYMNASIUM:
            self._regroup(MULTI_AGENT)
        elif plan.kind is Kind.VECTOR and plan.max_memory is None and can_batch(envs):
            self._regroup(LIBRARY)
        if self._parts is not MULTI_AGENT and plan.kind is not Kind.NATIVE_VECTOR:
            self.recorder = Recorder(plan, self._link, self.group)

    def require_recorder(self) -> Recorder:
        if self.recorder is None:
            raise RefusedError("native vectors and single PettingZoo environments are not recorded")
        return self.recorder

    def _regroup(self, parts: Parts) -> None:
        """As only making the environments could tell."""
        envs, self._parts = self.group.envs, parts
        self.group = parts.group(self._plan, self._words[ROW:])
        self.group.envs = envs

    def open(self) -> pb.Opened:
        """Lay out the frames, and describe them and the environments."""
        plan, group = self._plan, self.group
        self.lay_out(group.spaces(0))
        self._check_spaces(
            range(1, len(group.envs)), f"other spaces than environment {plan.first_env}"
        )
        shape = self.shape
        environment = (  # The first worker's stands for all.
            pb.Environment(
                observation_space=shape.observation_space, action_space=shape.action_space
            )
            if plan.worker
            else describe(plan, group.envs[0], shape, group.spaces(0))
        )
        environment.takes_env_index = self._takes_env_index
        environment.policies.extend(self.policies)
        worker = pb.Worker(
            first_env=plan.first_env, num_envs=plan.num_envs, layout=self.shape.layout
        )
        return pb.Opened(environment=environment, workers=[worker], layout=self._session_layout)

    def lay_out(self, spaces: Spaces) -> None:
        plan, link = self._plan, self._link
        observations, actions = map(Tree, spaces)
        total, limit = sum(plan.worker_sizes), plan.max_message
        own = plan_layout(observations, actions, plan.num_envs)
        if (size := max(own.action_size, own.result_size)) > limit:
            raise RefusedError(
                f"one worker's frame would take {size} bytes, past the limit of {limit}; use more "
                "workers, or raise the server's --max-message-mb"
            )
        self.room = limit - own.result_size
        layout = self._session_layout = plan_layout(observations, actions, total)
        observation_space, action_space = _encode(spaces)
        self.shape = pb.Reshaped(
            observation_space=observation_space, action_space=action_space, layout=own
        )
        link.reserve(layout)
        slots = view_slots(layout, observations, actions, total, link.frames(layout))
        self.frames = self._parts.frames(some_rows(slots, plan.session_rows), observations, actions)
        self.frames.latest = self._latest
        self.frames.may_tabulate = plan.own_client
        if plan.vector_rewards:
            self.frames.reward_space = reward_space_of(self.group.envs[0])
        self._checked = {0: spaces}
        if self.recorder:
            self.recorder.follow(self.frames)

    def step(self, side: bytes) -> bytes:
        """From the action frame to the result frame. Side messages come in and go out."""
        group, recorder = self.group, self.recorder
        rows, actions = self.frames.read(side)
        if recorder:
            recorder.before_step(side)
        self.last_rows = rows
        self._words[STEPS] += len(rows)
        results = group.step(rows, actions)
        if group.state.just_reset:
            self._check_spaces(group.state.just_reset)
        side = self.frames.write(rows, results)
        if recorder:
            recorder.after_frame(rows)
        return side

    def reset(self, message: bytes) -> bytes | pb.Result:
        """New spaces and warnings need a whole Result."""
        group, before = self.group, self.shape
        command = parse(pb.Reset, message) if message else _RESET_ALL
        rows = self.last_rows = check_rows(command.rows[:], group.rows)
        generators = GlobalGenerators() if command.seeds and len(group.envs) > 1 else None
        seeds, options = _list(command.seeds, rows), _list(command.options, rows)
        if self.recorder:
            self.recorder.before_reset(message)
        results = group.reset(rows, seeds, options)
        self._check_spaces(group.state.just_reset)
        side = self.frames.write(rows, results)
        if self.recorder:
            self.recorder.after_frame(rows)
        return self._with_news(side, before, generators.warnings() if generators else None)

    def write_replayed(self, latest: dict[int, Transition]) -> bytes | pb.Result:
        """The last results of a replay, by row. It returns what `reset` does."""
        before, results = self.shape, [*latest.values()]
        self._check_spaces(self.group.state.just_reset)
        self.last_rows = rows = check_rows([*latest], self.group.rows)
        is_single = self._plan.kind is Kind.SINGLE
        side = self.frames.write(rows, results[0] if is_single else (results, {}))
        return self._with_news(side, before, None)

    def _with_news(self, side: bytes, before: pb.Reshaped, warnings: Any) -> bytes | pb.Result:
        if self.shape is before and not warnings:
            return side
        reshaped = None if self.shape is before else self.shape
        return pb.Result(frame=pb.Frame(side=side), reshaped=reshaped, warnings=warnings)

    def run(self, message: bytes) -> bytes | pb.Result:
        """Any other command. It returns packed values, or a Result with a view."""
        group, command = self.group, parse(pb.Command, message)
        found: list[Any] = []
        self.last_name = command.WhichOneof("kind") or "a command"
        if self.recorder:
            self.recorder.before_command(message)
        match self.last_name:
            case "attribute":
                found = self.reach(command.attribute)
            case "excerpt":
                found = self._recordings(check_rows(command.excerpt.rows[:], group.rows))
            case "render":
                found = group.render(check_rows(command.render.rows[:], group.rows))
            case "recover":
                self.recover(command.recover, group.rows)
            case "look":
                row = check_rows([command.look.row], group.rows)[0]
                return pb.Result(view=self.renderer(row).operate(command.look))
            case "agent_query" if isinstance(group, MultiAgentGroup):
                query = command.agent_query
                found = group.query(query.method, query.agent and packing.unpack(query.agent))
            case "close":
                self._words[FINISHING] = 1
                self.close()
            case _:
                raise RefusedError("this server knows no such command")
        try:
            return packing.pack(found)
        except WireError as error:
            raise UnsendableError(None, f"gave a result in which {error}") from error

    def close(self) -> None:
        clones.leave_family()
        self.group.close()

    def renderer(self, row: int) -> ViewRenderer:
        if row not in self._renderers:
            self._renderers[row] = ViewRenderer(self.group.env(row))
        return self._renderers[row]

    def reach(self, command: pb.Attribute) -> list[Any]:
        rows = check_rows(command.rows[:], self.group.rows)
        self.last_name = command.name[:100]
        access = attributes.Access(command, self._plan)
        arguments = access.arguments(len(rows))
        found = self.group.apply(rows, access.reach, arguments)
        if command.verb == pb.Attribute.SET:
            self.attributes_set.pop(command.name, None)  # They are set again in this order.
            self.attributes_set[command.name] = arguments[0]
        if self.recorder:
            self.recorder.remember(command)
        return found

    def _recordings(self, rows: Sequence[int]) -> list[bytes]:
        known = excerpt(self.require_recorder().writer.read(), rows)
        for row in {*rows} - known.keys():
            raise RefusedError(
                f"environment {self._plan.first_env + row} has no recording: it has not been "
                "reset, or its episode has outgrown the limit"
            )
        return [files.to_bytes(files.recording_of(self._plan, row, known[row])) for row in rows]

    def recover(self, command: pb.Recover, lost: Sequence[int]) -> None:
        rows = self.group.rows
        seeds = _list(command.seeds, rows)
        if not all(seed is None or (type(seed) is int and seed >= 0) for seed in seeds):
            raise RefusedError("seeds must be whole numbers from 0")
        observations = _list(command.observations, rows)
        self.group.recover(
            Loss(lost, command.cause, observations, seeds, command.restarts, command.ended)
        )

    def _check_spaces(self, rows: Sequence[int], fault: str = "changed its spaces") -> None:
        """A single environment gets new frames for new spaces. In a vector they are an error."""
        rows, self.group.state.just_reset[:] = [*rows], []
        for row in rows:
            now, before = self.group.spaces(row), self._checked.get(row)
            if before and now[0] is before[0] and now[1] is before[1]:
                continue
            if self._plan.kind is Kind.SINGLE:
                if _encode(now) != [self.shape.observation_space, self.shape.action_space]:
                    self.lay_out(now)
            elif not self._suits_vector(now):
                raise UnsendableError(
                    row,
                    f"has {fault}: {now[0]} and {now[1]}. A vector's environments must all have "
                    "and keep the same spaces; only a single environment, from agentclient.make, "
                    "may change them",
                )
            self._checked[row] = now

    def _suits_vector(self, spaces: Spaces) -> bool:
        """A drop-in vector leaves the bounds to its client, as its original would judge them."""
        if self._plan.original:
            observations, actions = map(Tree, spaces)
            return plan_layout(observations, actions, self._plan.num_envs) == self.shape.layout
        return _encode(spaces) == [self.shape.observation_space, self.shape.action_space]


def parse(kind: type[Message], message: bytes) -> Message:
    try:
        return kind.FromString(message)
    except DecodeError as error:
        raise RefusedError(f"a command is malformed: {error}") from None


def _encode(spaces: Spaces) -> list[pb.Space]:
    try:
        return [*map(encode_space, spaces)]
    except WireError as error:
        raise RefusedError(str(error)) from None


def _list(packed: bytes, rows: Sequence[int]) -> list[Any]:
    items = packing.unpack(packed) if packed else [None] * len(rows)
    if type(items) is not list or len(items) != len(rows):
        raise RefusedError(f"expected a list with an item for each of {len(rows)} environments")
    return items
