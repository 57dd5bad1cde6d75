"""A session's watchers. However many there are, each worker is asked at one steady rate."""

from __future__ import annotations

import collections
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from envserver.limits import Quota
from envserver.process import WorkerProcess
from envserver.wire import envserver_pb2 as pb

_FRAME_SECONDS = 1 / 30
_EPISODE_SECONDS = 0.25  # For a worker of which nobody wants a picture.
# Each message holds the GIL that gRPC sessions need, so a crowd gets fewer frames each.
_MESSAGES_PER_SECOND = 600
_MOST_EPISODES = 1024  # Held for a watcher that has fallen behind.


@dataclass
class _Screen:
    """The latest of one environment."""

    scene: pb.Scene = field(default_factory=pb.Scene)
    picture: pb.View = field(default_factory=pb.View)
    asked_at: float = 0.0


@dataclass(eq=False)
class _Watcher:
    position: int
    episodes: collections.deque[pb.Episode] = field(
        default_factory=lambda: collections.deque(maxlen=_MOST_EPISODES)
    )
    seen_scene: int = 0
    seen_picture: pb.View | None = None


class Audience:
    """It has no thread: whichever watcher finds that a round of the workers is due makes it."""

    def __init__(self, workers: Callable[[], list[WorkerProcess]]) -> None:
        self._workers = workers
        self._lock = threading.Lock()
        self._watchers: set[_Watcher] = set()
        self._screens: dict[int, _Screen] = {}
        self._spells = itertools.count(1)
        self._spell = 0
        self._round_at = self._full_round_at = 0.0

    def watch(self, position: int, wanted: Callable[[], bool], crowd: Quota) -> Iterator[pb.View]:
        """Views of one environment, while they are `wanted` and the session lasts."""
        watcher = _Watcher(position)
        with self._lock:
            self._watchers.add(watcher)
            if position not in self._screens:
                self._screens[position] = _Screen()
            self._spell = self._spell or next(self._spells)
        try:
            due = time.monotonic()
            while wanted() and (workers := self._workers()):
                with self._lock:
                    self._make_round(workers)
                    view = self._news_for(watcher)
                if view is not None:
                    yield view
                interval = max(_FRAME_SECONDS, crowd.used / _MESSAGES_PER_SECOND)
                due = max(due + interval, now := time.monotonic())
                time.sleep(due - now)
        finally:
            with self._lock:
                self._watchers.remove(watcher)
                if not self._watchers:
                    self._screens.clear()
                    self._spell = 0
                    for worker in self._workers():
                        worker.tap.set_watched(0)

    def _make_round(self, workers: list[WorkerProcess]) -> None:
        """Collect the answers to the last round, and ask again."""
        now = time.monotonic()
        if now < self._round_at + 0.8 * _FRAME_SECONDS:  # A sleep does not end on the dot.
            return
        self._round_at = now
        if full := now >= self._full_round_at + _EPISODE_SECONDS:
            self._full_round_at = now
        watched = {watcher.position for watcher in self._watchers}
        for worker in workers:
            first = worker.plan.first_env - workers[0].plan.first_env
            mine = [each for each in watched if first <= each < first + worker.plan.num_envs]
            if not (mine or full):
                continue
            worker.tap.set_watched(self._spell)
            if answered := worker.tap.collect():
                self._take_in(first + answered[0].look.row, answered[1])
            if not mine:
                worker.tap.ask(pb.Command())
                continue
            position = min(mine, key=lambda each: self._screens[each].asked_at)
            screen = self._screens[position]
            look = pb.Look(row=position - first, known_scene=screen.scene.id)
            if worker.tap.ask(pb.Command(look=look)):
                screen.asked_at = now

    def _take_in(self, position: int, view: pb.View) -> None:
        for watcher in self._watchers:
            watcher.episodes.extend(view.episodes)
        screen = self._screens.get(position)
        if screen and screen.asked_at and (kind := view.WhichOneof("picture")):
            if view.HasField("scene"):
                screen.scene = view.scene
            screen.picture = pb.View(**{kind: getattr(view, kind)})

    def _news_for(self, watcher: _Watcher) -> pb.View | None:
        screen = self._screens[watcher.position]
        if screen.picture is watcher.seen_picture and not watcher.episodes:
            return None
        view = pb.View(episodes=watcher.episodes)
        watcher.episodes.clear()
        if screen.picture is not watcher.seen_picture:
            view.MergeFrom(screen.picture)
        if screen.scene.id != watcher.seen_scene:
            view.scene.CopyFrom(screen.scene)
        watcher.seen_picture, watcher.seen_scene = screen.picture, screen.scene.id
        return view
