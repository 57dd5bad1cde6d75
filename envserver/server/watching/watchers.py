"""A session's watchers. However many there are, each worker is asked at one steady rate."""

from __future__ import annotations

import collections
import itertools
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from envserver.host.processes import WorkerProcess
from envserver.host.quotas import Quota
from envserver.link.block import WATCHED
from envserver.server.watching.drawing import DrawingGuard
from envserver.wire import envserver_pb2 as pb

NO_POSITION = -1  # Of a watcher that wants no pictures. No worker holds it.

_FRAME_SECONDS = 1 / 30
_EPISODE_SECONDS = 0.25  # For a worker of which nobody wants a picture.
# Each message holds the GIL that gRPC sessions need, so a crowd gets fewer frames each.
_MESSAGES_PER_SECOND = 600
_MOST_EPISODES = 1024  # Held for a watcher that has fallen behind.


@dataclass
class _Latest:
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


class Watchers:
    """It has no thread: whichever watcher finds that a round of the workers is due makes it."""

    def __init__(self, workers: list[WorkerProcess], guards: Mapping[str, DrawingGuard]) -> None:
        self._workers = workers  # The session's own list, which its thread changes.
        self._guards = guards
        self._lock = threading.Lock()
        self._watchers: set[_Watcher] = set()
        self._latest: dict[int, _Latest] = {}
        self._spells = itertools.count(1)
        self._spell = 0
        self._round_at = self._full_round_at = 0.0

    def watch(self, position: int, wanted: Callable[[], bool], crowd: Quota) -> Iterator[pb.View]:
        """Views of one environment, while they are `wanted` and the session lasts."""
        watcher = _Watcher(position)
        with self._lock:
            self._watchers.add(watcher)
            if position not in self._latest:
                self._latest[position] = _Latest()
            self._spell = self._spell or next(self._spells)
        try:
            due = time.monotonic()
            while wanted() and (workers := self._workers[:]):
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
                    self._latest.clear()
                    self._spell = 0
                    for worker in self._workers[:]:
                        worker.words[WATCHED] = 0

    def _make_round(self, workers: list[WorkerProcess]) -> None:
        """Collect the answers to the last round, and ask again."""
        now = time.monotonic()
        if now < self._round_at + 0.8 * _FRAME_SECONDS:  # A sleep does not end on the dot.
            return
        self._round_at = now
        if full := now >= self._full_round_at + _EPISODE_SECONDS:
            self._full_round_at = now
        watched = {watcher.position for watcher in self._watchers}
        guard = self._guards[workers[0].plan.offer.name]
        if excuse := guard.excuse:
            watched.clear()
            self._show_excuse(excuse)
        for worker in workers:
            first = worker.plan.first_env - workers[0].plan.first_env
            mine = [each for each in watched if first <= each < first + worker.plan.num_envs]
            if not (mine or full):
                continue
            worker.words[WATCHED] = self._spell
            if answered := worker.collect_view():
                self._take_in(first + answered[0].look.row, answered[1])
            if not mine:
                worker.ask_for_view(pb.Command())
                continue
            position = min(mine, key=lambda each: self._latest[each].asked_at)
            latest = self._latest[position]
            look = pb.Look(row=position - first, known_scene=latest.scene.id)
            if guard.ask(worker, look):
                latest.asked_at = now
            elif full:  # Its returns do not wait for its turn to draw.
                worker.ask_for_view(pb.Command())

    def _show_excuse(self, excuse: str) -> None:
        for position, latest in self._latest.items():
            if position != NO_POSITION and latest.picture.excuse != excuse:
                latest.picture = pb.View(excuse=excuse)

    def _take_in(self, position: int, view: pb.View) -> None:
        for watcher in self._watchers:
            watcher.episodes.extend(view.episodes)
        latest = self._latest.get(position)
        if latest and latest.asked_at and (kind := view.WhichOneof("picture")):
            if view.HasField("scene"):
                latest.scene = view.scene
            latest.picture = pb.View(**{kind: getattr(view, kind)})

    def _news_for(self, watcher: _Watcher) -> pb.View | None:
        latest = self._latest[watcher.position]
        if latest.picture is watcher.seen_picture and not watcher.episodes:
            return None
        view = pb.View(episodes=watcher.episodes)
        watcher.episodes.clear()
        if latest.picture is not watcher.seen_picture:
            view.MergeFrom(latest.picture)
        if latest.scene.id != watcher.seen_scene:
            view.scene.CopyFrom(latest.scene)
        watcher.seen_picture, watcher.seen_scene = latest.picture, latest.scene.id
        return view
