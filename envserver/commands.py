"""Carries out a worker's commands: reads the frame, asks the group, writes the frame.

There is one class for each kind of session: a single environment, a vector, and a native vector.
"""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gymnasium import Space
from gymnasium.vector.utils import concatenate, create_empty_array

from envserver import attributes
from envserver.describing import describe
from envserver.failures import RefusedError, UnsendableError
from envserver.frames import VectorFrames, check_rows
from envserver.group import EnvGroup, Outcome
from envserver.loading import make_env, make_native_vector
from envserver.native import NativeGroup, autoreset_of
from envserver.offer import Plan
from envserver.painter import Painter
from envserver.sides import pack_side, read_side
from envserver.wire import WireError, values
from envserver.wire import envserver_pb2 as pb
from envserver.wire.cells import TransitionCells, tree_cell
from envserver.wire.layout import Slots, plan_layout, view_slots
from envserver.wire.link import ROW, STEPS, Link
from envserver.wire.spaces import encode_space
from envserver.wire.tree import Tree


def commands_for(plan: Plan, link: Link) -> Commands:
    if plan.offer.native_vector:
        return NativeCommands(plan, link)
    return (SingleCommands if plan.autoreset is None else VectorCommands)(plan, link)


class Commands(abc.ABC):
    def __init__(self, plan: Plan, link: Link) -> None:
        self._plan = plan
        self._link = link
        self._rows = range(plan.num_envs)
        self._steps = link.words[STEPS:]
        self.group = EnvGroup(plan.first_env, plan.autoreset, link.words[ROW:])
        self.attributes_set: dict[str, Any] = {}  # Of row 0, for a recycled worker to set again.
        self.room = plan.max_message  # For a message beside the result frame.
        # Each row's space objects when last compared. Most environments never replace them.
        self._checked: dict[int, tuple[Any, Any]] = {}
        self._painters: dict[int, Painter] = {}

    @abc.abstractmethod
    def build(self) -> pb.Opened:
        """Make the environments, and describe them and the layout."""

    @abc.abstractmethod
    def step(self, side: bytes) -> bytes:
        """Step, from the action frame to the result frame. Side messages come in and go out."""

    @abc.abstractmethod
    def last_step(self) -> Iterable[tuple[int, Any, Any, Any]]:
        """For each environment that it moved: the row, the reward and the two flags."""

    @abc.abstractmethod
    def _reset(self, rows: Sequence[int], seeds: list[Any], options: list[Any]) -> pb.Result: ...

    def run(self, command: pb.Command) -> pb.Result:
        """Every command but `step`."""
        if not self.group.envs:
            raise RefusedError("the environments have been closed")
        match command.WhichOneof("kind"):
            case "reset":
                reset = command.reset
                rows = check_rows(list(reset.rows), self._rows)
                return self._reset(rows, _list(reset.seeds, rows), _list(reset.options, rows))
            case "render":
                found = self._render(check_rows(list(command.render.rows), self._rows))
            case "attribute":
                rows = check_rows(list(command.attribute.rows), self._rows)
                found = self._reach(rows, command.attribute)
            case "recover" if self._plan.autoreset is not None:
                recover, found = command.recover, []
                seeds = _list(recover.seeds, self._rows)
                if not all(seed is None or (type(seed) is int and seed >= 0) for seed in seeds):
                    raise RefusedError("seeds must be whole numbers from 0")
                self._recover(recover, _list(recover.observations, self._rows), seeds)
            case "look":
                row = check_rows([command.look.row], self._rows)[0]
                return pb.Result(view=self.painter(row).operate(command.look))
            case "close":
                self.group.close()
                found = []
            case _:
                raise RefusedError("this server knows no such command for this kind of session")
        try:
            return pb.Result(values=values.pack(found))
        except WireError as error:
            raise UnsendableError(None, f"gave a result in which {error}") from error

    def painter(self, row: int) -> Painter:
        if row not in self._painters:
            self._painters[row] = Painter(self.group.envs[row])
        return self._painters[row]

    def _render(self, rows: Sequence[int]) -> list[Any]:
        return [self.group.envs[row].render() for row in self.group.each(rows)]

    def _reach(self, rows: Sequence[int], command: pb.Attribute) -> list[Any]:
        allowed = self._plan.allow_calls
        arguments = attributes.read_arguments(command, len(rows), allowed)
        found = [
            attributes.reach(self.group.envs[row], command, arguments[position], allowed)
            for position, row in enumerate(self.group.each(rows))
        ]
        if command.verb == pb.Attribute.SET:
            self.attributes_set[command.name] = arguments[0]
        return found

    def _recover(self, recover: pb.Recover, observations: list[Any], seeds: list[Any]) -> None:
        self.group.recover(recover.cause, observations, seeds, recover.restarts)

    def _make_envs(self) -> Any:
        make = functools.partial(make_env, self._plan.offer)
        self.group.build(lambda: self._with_render_mode(make), self._plan.num_envs)
        return self.group.envs[0]

    def _with_render_mode(self, make: Callable[[str | None], Any]) -> Any:
        if not self._plan.may_not_render:
            return make(self._plan.render_mode)
        try:
            return make(self._plan.render_mode)
        except Exception:  # A mode that is declared may still be unusable here.
            return make(None)

    def _lay_out(
        self, observation_space: Space[Any], action_space: Space[Any]
    ) -> tuple[Slots, Tree, Tree]:
        observations, actions = Tree(observation_space), Tree(action_space)
        count, limit = self._plan.num_envs, self._plan.max_message
        layout = plan_layout(observations, actions, count)
        if (size := max(layout.action_size, layout.result_size)) > limit:
            raise RefusedError(
                f"one worker's frame would take {size} bytes, past the limit of {limit}; use more "
                "workers, or raise the server's --max-message-mb"
            )
        self.room = limit - layout.result_size
        frames = self._link.frames(layout.action_size, layout.result_size)
        self._shape = pb.Reshaped(
            observation_space=encode_space(observation_space),
            action_space=encode_space(action_space),
            layout=layout,
        )
        return view_slots(layout, observations, actions, count, frames), observations, actions

    def _opened(self, env: Any) -> pb.Opened:
        plan, shape = self._plan, self._shape
        return pb.Opened(
            environment=describe(plan.offer, env, shape.observation_space, shape.action_space),
            workers=[
                pb.Worker(first_env=plan.first_env, num_envs=plan.num_envs, layout=shape.layout)
            ],
        )

    def _has_other_spaces(self, row: int) -> bool:
        env = self.group.envs[row]
        now, before = (env.observation_space, env.action_space), self._checked.get(row)
        if before and now[0] is before[0] and now[1] is before[1]:
            return False
        shape = self._shape
        if [*map(encode_space, now)] != [shape.observation_space, shape.action_space]:
            return True
        self._checked[row] = now
        return False


class SingleCommands(Commands):
    def build(self) -> pb.Opened:
        self._env = self._make_envs()
        self._follow_spaces()
        return self._opened(self._env)

    def _follow_spaces(self) -> None:
        env = self._env
        slots, observations, actions = self._lay_out(env.observation_space, env.action_space)
        self._get_action = tree_cell(actions, slots.actions).get
        self._put = TransitionCells(observations, slots).put

    def step(self, side: bytes) -> bytes:
        self._steps[0] += 1
        if side and "action" in (found := read_side(side)):
            self._transition = self._env.step(found["action"])
        else:
            self._transition = self._env.step(self._get_action())
        rest = self._put(self._transition)
        return pack_side(rest) if rest else b""

    def last_step(self) -> Iterable[tuple[int, Any, Any, Any]]:
        _, reward, terminated, truncated, _ = self._transition
        return [(0, reward, terminated, truncated)]

    def _reset(self, rows: Sequence[int], seeds: list[Any], options: list[Any]) -> pb.Result:
        outcome = self.group.reset(rows, seeds, options)
        reshaped = None
        if self._has_other_spaces(0):
            self._follow_spaces()
            self._checked.clear()
            reshaped = self._shape
        rest = self._put((outcome.observations[0], 0.0, False, False, outcome.infos[0]))
        return pb.Result(frame=pb.Frame(side=pack_side(rest) if rest else b""), reshaped=reshaped)


class VectorCommands(Commands):
    def build(self) -> pb.Opened:
        env = self._make_envs()
        self._frames = VectorFrames(*self._lay_out(env.observation_space, env.action_space))
        self._require_same_spaces(self._rows)
        return self._opened(env)

    def step(self, side: bytes) -> bytes:
        if not self.group.envs:
            raise RefusedError("the environments have been closed")
        rows, columns = self._frames.read(side)
        self._steps[0] += len(rows)
        return self._write(
            rows, self.group.step(rows, self._frames.each_action(columns, len(rows)))
        )

    def last_step(self) -> Iterable[tuple[int, Any, Any, Any]]:
        return self._frames.last_step()

    def _reset(self, rows: Sequence[int], seeds: list[Any], options: list[Any]) -> pb.Result:
        return pb.Result(
            frame=pb.Frame(side=self._write(rows, self.group.reset(rows, seeds, options)))
        )

    def _write(self, rows: Sequence[int], outcome: Outcome) -> bytes:
        if self.group.just_reset:
            self._require_same_spaces(self.group.just_reset)
        return self._frames.write(rows, outcome)

    def _require_same_spaces(self, rows: Sequence[int]) -> None:
        for row in rows:
            if self._has_other_spaces(row):
                env = self.group.envs[row]
                raise UnsendableError(
                    row,
                    f"has changed its spaces, to {env.observation_space} and {env.action_space}. "
                    "A vector's environments must all keep the same spaces; only a single "
                    "environment, from agentclient.make, may change them",
                )


class NativeCommands(Commands):
    def build(self) -> pb.Opened:
        plan = self._plan
        envs = self._with_render_mode(
            functools.partial(make_native_vector, plan.offer, plan.num_envs)
        )
        self.group.envs = [envs]  # To be closed with the group.
        self._native = NativeGroup(envs)
        if plan.autoreset not in (None, mode := autoreset_of(envs)):
            name = pb.Vector.Autoreset.Name
            raise RefusedError(
                f"this native vector has only the autoreset mode {name(mode)}, "
                f"and not {name(plan.autoreset)}"
            )
        laid_out = self._lay_out(envs.single_observation_space, envs.single_action_space)
        self._frames, self._actions = VectorFrames(*laid_out), laid_out[2]
        opened = self._opened(envs)
        opened.environment.native_autoreset = mode
        return opened

    def step(self, side: bytes) -> bytes:
        rows, columns = self._frames.read(side)
        self._steps[0] += len(rows)
        return self._frames.write_batch(self._native.step(rows, self._actions.join(columns)))

    def last_step(self) -> Iterable[tuple[int, Any, Any, Any]]:
        return self._frames.last_step()

    def painter(self, row: int) -> Painter:
        raise RefusedError("a native vector cannot draw just one of its environments")

    def _reset(self, rows: Sequence[int], seeds: list[Any], options: list[Any]) -> pb.Result:
        side = self._frames.write_batch(self._native.reset(rows, seeds, options))
        return pb.Result(frame=pb.Frame(side=side))

    def _render(self, rows: Sequence[int]) -> list[Any]:
        frames = self._native.envs.render()
        return [None if frames is None else frames[row] for row in rows]

    def _reach(self, rows: Sequence[int], command: pb.Attribute) -> list[Any]:
        """There is one object to ask, so every row gets its answer."""
        allowed = self._plan.allow_calls
        arguments = attributes.read_arguments(command, len(rows), allowed)
        return [attributes.reach(self._native.envs, command, arguments[0], allowed)] * len(rows)

    def _recover(self, recover: pb.Recover, observations: list[Any], seeds: list[Any]) -> None:
        space = self._native.envs.single_observation_space
        out: Any = create_empty_array(space, len(observations))
        batch = concatenate(space, observations, out)
        self._native.recover(recover.cause, batch, seeds[0], recover.restarts)


def _list(packed: bytes, rows: Sequence[int]) -> list[Any]:
    items = values.unpack_request(packed) if packed else [None] * len(rows)
    if type(items) is not list or len(items) != len(rows):
        raise RefusedError(f"expected a list with an item for each of {len(rows)} environments")
    return items
