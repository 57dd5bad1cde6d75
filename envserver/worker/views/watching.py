"""A worker's side of being watched: it adds up returns, and answers the server's requests."""

from __future__ import annotations

import collections
import math
import resource
import traceback
from collections.abc import Callable
from time import monotonic, monotonic_ns, process_time
from typing import Any

import numpy as np

from envserver.link.block import DRAWING, ROW, VIEW_ASKED, WATCHED
from envserver.link.ends import Link
from envserver.link.mailbox import fence
from envserver.link.turns import DONE, RESET, STEP
from envserver.text.escaping import one_line
from envserver.wire import envserver_pb2 as pb
from envserver.wire.plan import Plan
from envserver.worker.commands import Commands

_SHARE_OF_TIME = 0.03  # The most of it that drawing may keep the client waiting.
_MOST_EPISODES = 256  # Between two looks. Older ones are dropped.


def _start_stopwatch() -> Callable[[], float]:
    """For work that never sleeps, it leaves out the time in which others had the core.

    Or on a crowded host, one long wait for a core would stop the pictures for half a minute.
    """

    def sleeps() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw

    start, busy, slept = monotonic(), process_time(), sleeps()
    return lambda: process_time() - busy if sleeps() == slept else monotonic() - start


class WatchResponder:
    def __init__(self, plan: Plan, link: Link, commands: Commands) -> None:
        self._plan = plan
        self._turns = link.turns
        self._words = link.words(plan.worker)
        self._mailbox = link.view_mailbox(plan.worker)
        self._commands = commands
        self._spell = 0
        self._totals: list[float] = []  # NaN for an episode whose start nobody saw.
        self._ended: collections.deque[tuple[int, float]] = collections.deque(maxlen=_MOST_EPISODES)
        self._drawn: set[int] = set()  # Rows that have not moved since their last picture.
        self._rest_until = 0.0
        self._warm: set[int] = set()  # Rows that have had a picture.

    def follow(self, turn: int, answer: int) -> None:
        """Call after each command, while somebody watches."""
        self._catch_up()
        self._drawn.clear()
        totals = self._totals
        if turn == STEP and answer == DONE:
            for row in self._commands.last_rows:
                reward, terminated, truncated = self._commands.frames.outcome_of(row)
                try:
                    totals[row] += float(reward if type(reward) is float else np.sum(reward))
                    over = bool(terminated or truncated)
                except (TypeError, ValueError):  # A single environment may return anything.
                    continue
                if over:
                    if not math.isnan(totals[row]):
                        self._ended.append((self._plan.first_env + row, totals[row]))
                    totals[row] = 0.0
        elif turn == RESET:
            for row in self._commands.last_rows:
                totals[row] = 0.0
        if self._words[VIEW_ASKED]:
            self.answer()

    def state(self) -> list[Any]:
        """For a worker that starts afresh between two episodes."""
        return [self._spell, self._totals, self._ended]

    def resume(self, state: list[Any]) -> None:
        self._spell, self._totals, self._ended = state

    def _catch_up(self) -> None:
        if self._spell != (spell := self._words[WATCHED]):
            self._spell, self._totals = spell, [math.nan] * self._plan.num_envs
            self._ended.clear()
            self._drawn.clear()

    def answer(self) -> None:
        """The server asks with a Command that has a `look`, or for the episodes alone."""
        self._catch_up()
        fence()
        command = pb.Command.FromString(self._mailbox.read())
        view = pb.View()
        if command.HasField("look") and command.look.row not in self._drawn:
            view = self._draw(command.look)
        while self._ended:
            env, total = self._ended.popleft()
            view.episodes.add(env_index=env, total_reward=total)
        self._mailbox.write(view.SerializeToString())
        fence()
        self._words[VIEW_ASKED] = 0

    def _draw(self, look: pb.Look) -> pb.View:
        if (start := monotonic()) < self._rest_until:
            return pb.View()
        self._words[DRAWING], self._words[ROW] = monotonic_ns(), look.row + 1
        seconds_taken = _start_stopwatch()
        try:
            view = self._commands.renderer(look.row).view(look.known_scene)
            if view.ByteSize() > self._plan.max_message // 2:
                view = pb.View(excuse="The picture is past half the server's --max-message-mb.")
        except (Exception, SystemExit) as error:  # Such as a render before the first reset.
            why = one_line(traceback.format_exception_only(error)[-1].strip())
            view = pb.View(excuse=f"It cannot be drawn: {why}")
        self._words[DRAWING] = self._words[ROW] = 0
        self._drawn.add(look.row)
        if self._turns.has_turn(self._plan.worker):  # The client has been kept waiting.
            self._rest_until = start + seconds_taken() / _SHARE_OF_TIME
        if look.row not in self._warm and not view.HasField("excuse"):
            # A first picture imports and sets up the renderer, and says nothing of the next.
            self._warm.add(look.row)
            self._rest_until = 0.0
        return view
