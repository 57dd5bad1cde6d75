"""Playing a session of one's own, at the environment's own pace."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import queue
from collections.abc import Callable
from time import monotonic
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

import agentclient
from agentclient.errors import EnvRaisedError
from agentclient.target import Request, find_target
from envserver.wire import envserver_pb2 as pb
from envserver.wire.text import one_line
from envviewer.keyboard import keyboard_for
from envviewer.runs import Runs
from envviewer.stage import Tell

_FRAME_SECONDS = 1 / 60
_MOST_ORDERS = 1000  # Waiting for a slow simulator. Later ones are dropped.


class Player:
    def __init__(self, server: Request, env: str, runs: Runs | None) -> None:
        self._server = dataclasses.replace(server, source=pb.Source(spec=env), transport="grpc")
        self._runs = runs
        self._orders: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self._stopped = False

    def obey(self, order: dict[str, Any]) -> None:
        if self._orders.qsize() < _MOST_ORDERS:
            self._orders.put(order)

    def stop(self) -> None:
        self._stopped = True
        self._orders.put({})

    def run(self, tell: Tell) -> str:
        with find_target(self._server) as target:
            modes = target.environment.render_modes
            try:
                env = target.open_single(
                    next((m for m in ("rgb_array", "ansi") if m in modes), None)
                )
            except EnvRaisedError:  # A mode that is declared may still be unusable there.
                env = target.open_single()
            with env:
                self._play(Game(env, self._runs, tell))
        return "The session has ended."

    def _play(self, game: Game) -> None:
        shown_at, changed = 0.0, True
        while True:
            show_at = shown_at + _FRAME_SECONDS if changed else math.inf
            try:
                order = self._orders.get(timeout=_until(min(show_at, game.step_at())))
            except queue.Empty:
                order = None
            if self._stopped:
                return
            if order:
                game.obey(order)
            if stepping := game.step_at() <= monotonic():
                game.step()
            changed = changed or stepping or bool(order)
            if changed and monotonic() >= shown_at + _FRAME_SECONDS:
                game.show()
                shown_at, changed = monotonic(), False


def _until(moment: float) -> float:
    return min(max(moment - monotonic(), 0), 3600)


class Game:
    _steps: int
    _total: float
    _over: bool

    def __init__(self, env: Any, runs: Runs | None, tell: Tell) -> None:
        self._env = env
        self._runs = runs
        self._tell = tell
        self._keyboard = keyboard_for(env)
        self._keys: list[str] = []
        self._choose: Callable[[], Any] = self._at_random
        self._actor = "random"
        self._paused = False
        self._speed = 1.0
        self._fps = max(float(env.metadata.get("render_fps") or 30), 1)
        self._stepped_at = 0.0
        self._drag: pb.Operation | None = None
        self._scene = 0
        self._reset(None)

    def step_at(self) -> float:
        """When the next step is due. An action space with no idle action waits for a key."""
        if self._paused or self._awaits_key():
            return math.inf
        return self._stepped_at + 1 / (self._fps * self._speed)

    def _awaits_key(self) -> bool:
        return self._actor == "keyboard" and self._from_keys() is None

    def step(self) -> None:
        due = self.step_at()
        # Keep the beat, but do not race to catch up after a stall.
        self._stepped_at = due if 0 <= monotonic() - due < 0.05 else monotonic()
        if self._over:
            self._reset(None)
            return
        if self._drag:
            self._look(move_perturb=self._drag)
        self._action = self._choose()
        self._observation, reward, terminated, truncated, self._info = self._env.step(self._action)
        self._steps += 1
        with contextlib.suppress(TypeError, ValueError):  # A reward may be anything.
            self._total += float(np.sum(reward))
        if terminated or truncated:
            self._over = True
            self._tell(MessageToDict(pb.View(episodes=[pb.Episode(total_reward=self._total)])))

    def _reset(self, seed: int | None) -> None:
        if self._drag:
            self._drag = None
            self._look(move_perturb=pb.Operation())
        self._observation, self._info = self._env.reset(seed=seed)
        self._env.action_space.seed(seed)
        self._action, self._steps, self._total, self._over = None, 0, 0.0, False

    def _at_random(self) -> Any:
        return self._env.action_space.sample()

    def _from_keys(self) -> Any:
        return self._keyboard.action(self._keys)

    def obey(self, order: dict[str, Any]) -> None:
        try:
            self._obey(order)
        except (ImportError, OSError, ParseError, TypeError, ValueError) as error:
            self._tell({"notice": one_line(str(error))})

    def _obey(self, order: dict[str, Any]) -> None:
        match order:
            case {"pause": bool(paused)}:
                self._paused = paused
            case {"step": True} if self._awaits_key():
                raise ValueError("Press a key to take a step.")
            case {"step": True}:
                self._paused = True
                self.step()
            case {"reset": None | int() as seed} if (seed or 0) >= 0:
                self._reset(seed)
            case {"speed": int(speed) | float(speed)} if 0.01 <= speed <= 100:
                self._speed = speed
            case {"actor": str(actor)}:
                self._choose, self._actor = self._chooser(actor), actor
            case {"keys": list(keys)}:
                waited, self._keys = self._awaits_key(), [str(key) for key in keys]
                if waited and not self._awaits_key():  # However brief the press, it is a move.
                    self.step()
            case {"camera": dict(operation)}:
                self._look(move_camera=ParseDict(operation, pb.Operation()))
            case {"perturb": dict(operation)}:
                self._look(move_perturb=(drag := ParseDict(operation, pb.Operation())))
                self._drag = (
                    pb.Operation(button=drag.button, body=drag.body) if drag.button else None
                )
            case _:
                raise ValueError(f"The viewer cannot carry out {order}.")

    def _chooser(self, actor: str) -> Callable[[], Any]:
        if actor in ("random", "keyboard"):
            return self._at_random if actor == "random" else self._from_keys
        if self._runs is None or not actor.startswith("run:"):
            raise ValueError(f"There is no actor {actor}.")
        policy = agentclient.load(self._runs.policy(actor.removeprefix("run:")))
        from agentclient.learn.trained import check_fit  # Only a policy needs torch.

        check_fit(policy, self._env.observation_space, self._env.action_space)
        return lambda: policy.predict(self._observation)

    def _look(self, **operations: Any) -> None:
        command = pb.Command(look=pb.Look(known_scene=self._scene, **operations))
        try:
            view = pb.View.FromString(self._env._run(command))
        except EnvRaisedError as error:  # Such as a renderer that is not installed.
            view = pb.View(excuse=error.cause)
        self._scene = view.scene.id or self._scene
        self._tell(MessageToDict(view))

    def show(self) -> None:
        self._look()
        info = self._info.items() if isinstance(self._info, dict) else []
        facts = {"step": self._steps, "return": self._total, "action": self._action}
        status = {"paused": self._paused, "actor": self._actor, "keys": self._keyboard.help}
        status["facts"] = [[str(key), _brief(value)] for key, value in [*facts.items(), *info][:40]]
        self._tell({"status": status})


def _brief(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.5g}"
    with np.printoptions(precision=2, suppress=True, threshold=8, edgeitems=2):
        return one_line("" if value is None else str(value), 80)
