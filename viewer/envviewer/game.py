"""A session of one's own, which can go back to a moment of play in two ways.

A snapshot is exact and immediate, and ends with its session. From the record of an episode, any
session can repeat it.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from agentclient import EnvRaisedError, Recording, RefusedError, RemoteEnv, RemoteError, Snapshot
from envserver.scene import Camera
from envserver.wire import envserver_pb2 as pb
from envviewer.feeds import Tell
from envviewer.keyboard import NO_KEYS, keyboard_for
from envviewer.wording import explain, view_as_news

_MOST_MOVES = 100_000  # In one episode's record.
_MOST_CAMERA_MOVES = 2000


class Replayed(NamedTuple):
    """The moment after so many steps of a recording."""

    recording: Recording
    steps: int


@dataclass
class Episode:
    """How an episode has gone so far."""

    seed: int | None
    start: Replayed | None = None  # In place of a reset with that seed.
    observation: Any = None  # Until its start has succeeded.
    info: Any = None
    # Actions, and a Look for each move of the mouse. None once there have been too many.
    moves: list[Any] | None = field(default_factory=list)
    action: Any = None  # The last that was tried.
    steps: int = 0
    total: float = 0.0
    over: bool = False

    @property
    def is_whole(self) -> bool:
        """Whether `total` counts from its first step."""
        return self.start is None

    def record(self, move: Any) -> None:
        if self.moves is not None and len(self.moves) < _MOST_MOVES:
            self.moves.append(move)
        else:
            self.moves = None

    def copy(self) -> Episode:
        return dataclasses.replace(self, moves=None if self.moves is None else [*self.moves])


@dataclass
class _Drag:
    """Places are in heights of the view."""

    button: pb.Operation.Button
    body: int
    start: Any  # Where the body was seen when it was grabbed.
    moved: Any  # How far the pointer has gone since.

    def operation(self, dx: float = 0, dy: float = 0) -> pb.Operation:
        return pb.Operation(button=self.button, body=self.body, dx=dx, dy=dy)


@dataclass(frozen=True)
class _Moment:
    snapshot: Snapshot
    episode: Episode
    drag: _Drag | None
    camera_moves: list[pb.Look]


class Game:
    def __init__(self, env: RemoteEnv, name: str, tell: Tell) -> None:
        self.env = env
        self.name = name
        self.episode = Episode(None)
        self.keyboard = NO_KEYS
        self.fps = _frames_per_second(env)
        self._tell = tell
        self._scene, self._poses = pb.Scene(), pb.Poses()
        self._drag: _Drag | None = None
        self._action_space: Any = None
        self._saved: _Moment | None = None
        # A drag's direction depends on the camera, so each record starts by placing that.
        self._camera_moves: collections.deque[pb.Look] = collections.deque(
            maxlen=_MOST_CAMERA_MOVES
        )

    @property
    def dragging(self) -> bool:
        return self._drag is not None

    def reset(self, seed: int | None) -> None:
        """A body that is held stays held."""
        drag = self._drag
        self.let_go()
        episode = self.episode = Episode(seed, moves=[*self._camera_moves])
        episode.observation, episode.info = self.env.reset(seed=seed)
        self._follow_action_space()
        self.env.action_space.seed(seed)
        if drag:
            self._grab_again(drag)

    def replay(self, start: Replayed) -> None:
        """Raises ReplayError if a result is not the recorded one."""
        self.let_go()
        recording, steps = start
        episode = self.episode = Episode(recording.seed, start, moves=[*self._camera_moves])
        episode.steps, episode.action = steps, recording.actions[steps - 1] if steps else None
        episode.observation, episode.info = self.env.replay(recording, steps=steps)
        self._follow_action_space()

    def _follow_action_space(self) -> None:
        """A reset may change the spaces, and a restore may change them back."""
        if self.env.action_space is not self._action_space:
            self._action_space, self.keyboard = self.env.action_space, keyboard_for(self.env)

    def step(self, action: Any) -> None:
        if self._drag:  # A scene is promised one before every step.
            self._operate(pb.Look(move_perturb=self._drag.operation()))
        self._step(action)

    def _step(self, action: Any) -> None:
        episode = self.episode
        episode.action = action
        episode.observation, reward, terminated, truncated, episode.info = self.env.step(action)
        episode.record(action)
        episode.steps += 1
        with contextlib.suppress(TypeError, ValueError):  # They may be anything.
            episode.total += float(np.sum(reward))
        episode.over = bool(np.any(terminated) or np.any(truncated))

    def save(self) -> None:
        """In place of the last snapshot. Raises RefusedError if the server can take none."""
        earlier, self._saved = self._saved, None
        if earlier:
            earlier.snapshot.release()
        snapshot = self.env.snapshot()
        self._saved = _Moment(snapshot, self.episode.copy(), self._drag, [*self._camera_moves])

    def restore(self) -> bool:
        """False if this session has no snapshot, or no longer."""
        if (saved := self._saved) is None:
            return False
        try:
            self.env.restore(saved.snapshot)
        except RefusedError:  # Its process has been killed.
            return False
        self.episode, self._drag, self._scene = saved.episode.copy(), saved.drag, pb.Scene()
        self._follow_action_space()
        self.let_go()
        if [*self._camera_moves] != saved.camera_moves:  # The snapshot holds the camera too.
            self._place_camera([*self._camera_moves])
        return True

    def _place_camera(self, moves: list[pb.Look]) -> None:
        with self._unseen():
            for look in [pb.Look(recenter_camera=True), *moves]:
                self.use_mouse(look)

    @contextlib.contextmanager
    def _unseen(self) -> Iterator[None]:
        tell, self._tell = self._tell, lambda news: None
        try:
            yield
        finally:
            self._tell = tell
            self.forget_scene()

    def forget_scene(self) -> None:
        """The page may lack it, so the next picture brings it again."""
        self._scene = pb.Scene()

    def repeat(self, recorded: Episode, wanted: Callable[[], bool]) -> bool:
        """Play a recorded episode again, while that is `wanted`. True if it came out the same."""
        self.let_go()
        camera_moves = [*self._camera_moves] if self.episode.observation is not None else None
        self._camera_moves.clear()
        self.replay(recorded.start) if recorded.start else self.reset(recorded.seed)
        with self._unseen():
            self._look(pb.Look(recenter_camera=True))
            for move in recorded.moves or []:
                if self.episode.over or not wanted():
                    break
                if isinstance(move, pb.Look):
                    self.use_mouse(move)
                else:
                    self._step(move)
            self.let_go()
        if camera_moves is not None:  # A new session keeps the camera of the record.
            self._place_camera(camera_moves)
        return recorded.observation is None or (
            self.episode.steps == recorded.steps
            and _same(self.episode.observation, recorded.observation)
        )

    def use_mouse(self, look: pb.Look) -> None:
        operation = look.move_perturb
        start = self._place_in_view(operation.body)
        self._operate(look)
        if look.recenter_camera:
            self._camera_moves.clear()
        elif look.HasField("move_camera"):
            self._camera_moves.append(look)
        elif not operation.button:
            self._drag = None
        else:
            self._drag = self._drag or _Drag(operation.button, operation.body, start, np.zeros(2))
            self._drag.moved += (operation.dx, operation.dy)

    def let_go(self) -> None:
        if self._drag:
            self.use_mouse(pb.Look(move_perturb=pb.Operation()))

    def _grab_again(self, drag: _Drag) -> None:
        """The body has jumped to its start, and the pointer has stayed where it was."""
        self.show()
        moved = drag.moved
        if drag.button == pb.Operation.LEFT:
            moved = moved + drag.start - self._place_in_view(drag.body)
        self.use_mouse(pb.Look(move_perturb=drag.operation(*np.clip(moved, -10, 10))))

    def _place_in_view(self, body: int) -> Any:
        bodies, seen = [each.body for each in self._scene.elements], self._poses.camera
        if not body or body not in bodies or not seen.distance:
            return np.zeros(2)
        position = np.frombuffer(self._poses.data, "<f8")[12 * bodies.index(body) :][:3]
        camera = Camera(
            seen.target, seen.distance, seen.azimuth, seen.elevation, seen.field_of_view
        )
        axes = np.array([camera.displacement(1, 0), camera.displacement(0, 1)])
        return np.nan_to_num(axes @ (position - np.array(seen.target)) / (axes[0] @ axes[0]))

    def _operate(self, look: pb.Look) -> None:
        self._look(look)
        self.episode.record(look)

    def show(self) -> None:
        self._look(pb.Look())

    def _look(self, look: pb.Look) -> None:
        command = pb.Command(look=look)
        command.look.known_scene = self._scene.id
        try:
            view = pb.View.FromString(self.env._run(command))
        except EnvRaisedError as error:  # Such as a renderer that is not installed.
            why = explain(error).partition(": ")[2]
            view = pb.View(excuse=f"It cannot be drawn{': ' + why if why else '.'}")
        self._scene = view.scene if view.HasField("scene") else self._scene
        self._poses = view.poses
        self._tell(view_as_news(view))

    def check_alive(self) -> None:
        """Raises if the server or the worker has gone. Any question of the worker will do."""
        with contextlib.suppress(EnvRaisedError):
            self.env.has_wrapper_attr("make_scene")

    def close(self) -> None:
        with contextlib.suppress(RemoteError):
            self.env.close()


def _frames_per_second(env: RemoteEnv) -> float:
    with contextlib.suppress(TypeError, ValueError):
        if math.isfinite(fps := float(env.metadata.get("render_fps") or 30)):
            return max(fps, 1)
    return 30


def _same(first: Any, second: Any) -> bool:
    with contextlib.suppress(TypeError, ValueError):
        return bool(data_equivalence(first, second, exact=True))
    return False
