"""A worker's side of being watched: it adds up returns, and answers the server's tap."""

from __future__ import annotations

import collections
import math
import traceback
from time import monotonic
from typing import Any

import numpy as np

from envserver.commands import Commands
from envserver.offer import Plan
from envserver.wire import envserver_pb2 as pb
from envserver.wire.link import PROTOBUF, WATCHED, Link
from envserver.wire.text import one_line

_SHARE_OF_TIME = 0.03  # The most of it that drawing may keep the client waiting.
_MOST_EPISODES = 256  # Between two looks. Older ones are dropped.


class Window:
    def __init__(self, plan: Plan, link: Link, tap: Link, commands: Commands) -> None:
        self.asked = tap.ready
        self._plan = plan
        self._link = link
        self._tap = tap
        self._commands = commands
        self._spell = 0
        self._totals: list[float] = []  # NaN for an episode whose start nobody saw.
        self._ended: collections.deque[tuple[int, float]] = collections.deque(maxlen=_MOST_EPISODES)
        self._drawn: set[int] = set()  # Rows that have not moved since their last picture.
        self._rest_until = 0.0

    def follow(self, stepped: bool, command: pb.Command | None) -> None:
        """Call after each command, while somebody watches."""
        self._catch_up()
        self._drawn.clear()
        totals = self._totals
        if stepped:
            for row, reward, terminated, truncated in self._commands.last_step():
                try:
                    totals[row] += float(reward if type(reward) is float else np.sum(reward))
                    over = bool(terminated or truncated)
                except (TypeError, ValueError):  # A single environment may return anything.
                    continue
                if over:
                    if not math.isnan(totals[row]):
                        self._ended.append((self._plan.first_env + row, totals[row]))
                    totals[row] = 0.0
        elif command is not None and command.HasField("reset"):
            for row in {*range(len(totals))}.intersection(command.reset.rows or range(len(totals))):
                totals[row] = 0.0
        if self.asked():
            self.answer()

    def state(self) -> list[Any]:
        """For a worker that starts afresh between two episodes."""
        return [self._spell, self._totals, self._ended]

    def resume(self, state: list[Any]) -> None:
        self._spell, self._totals, self._ended = state

    def _catch_up(self) -> None:
        if self._spell != (spell := self._link.words[WATCHED]):
            self._spell, self._totals = spell, [math.nan] * self._plan.num_envs
            self._ended.clear()
            self._drawn.clear()

    def answer(self) -> None:
        """The server asks with a Command that has a `look`, or for the episodes alone."""
        self._catch_up()
        command = pb.Command.FromString(self._tap.take()[1])
        view = pb.View()
        if command.HasField("look") and command.look.row not in self._drawn:
            view = self._draw(command.look)
        while self._ended:
            env, total = self._ended.popleft()
            view.episodes.add(env_index=env, total_reward=total)
        self._tap.post(PROTOBUF, view.SerializeToString())

    def _draw(self, look: pb.Look) -> pb.View:
        if (start := monotonic()) < self._rest_until:
            return pb.View()
        try:
            view = self._commands.painter(look.row).paint(look.known_scene)
            if view.ByteSize() > self._plan.max_message // 2:
                view = pb.View(excuse="The picture is past half the server's --max-message-mb.")
        except Exception as error:  # Such as a render before the first reset.
            why = one_line(traceback.format_exception_only(error)[-1].strip())
            view = pb.View(excuse=f"It cannot be drawn: {why}")
        self._drawn.add(look.row)
        if self._link.ready():  # The client has been kept waiting.
            self._rest_until = start + (monotonic() - start) / _SHARE_OF_TIME
        return view
