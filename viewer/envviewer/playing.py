"""Playing an environment at its own pace, in one session after another if need be."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterable
from time import monotonic
from typing import Any

from google.protobuf.json_format import ParseDict, ParseError

from agentclient import (
    EnvError,
    Recording,
    RefusedError,
    RemoteError,
    ServerUnavailableError,
)
from envserver.wire import envserver_pb2 as pb
from envviewer.actors import KEYBOARD, RECORDING
from envviewer.controls import Controls
from envviewer.facts import Facts, facts_of
from envviewer.feeds import Order
from envviewer.game import Episode, Game
from envviewer.orders import Orders
from envviewer.pages import PresentPage
from envviewer.playback import Playback
from envviewer.returns import Returns
from envviewer.runs import Runs
from envviewer.server import Server
from envviewer.wording import explain, show_value

_FRAME_SECONDS = 1 / 60
_CHECK_SECONDS = 1.0  # Between two tries at a lost server, or two checks on an idle game.
_REPEAT_SECONDS = 0.4  # Before a held key moves a game that waits for keys a second time.
_SESSION_KEPT_SECONDS = 120  # Without a page. After that, going on means repeating the episode.
_GAME_KEPT_SECONDS = 3600


class _OrderError(Exception):
    """An order cannot be carried out, and the game goes on."""


class Player:
    """The phase is "opening", "playing", "repeating", "lost" or "failed".

    A lost server is tried again, and the episode repeated there. A failed game waits for a reset.
    Without a page, the game stands still.
    """

    def __init__(
        self, server: Server, env: str, runs: Runs | None, first: Iterable[Order], notice: str
    ) -> None:
        self.page = PresentPage()
        self.orders = Orders()
        self.recording: Recording | None = None  # Of the failure.
        self.is_stopped = False
        self._server = server
        self._env = env
        self._first_orders = first
        self._controls = Controls(runs, on_loaded=self.orders.wake)
        self._returns = Returns()
        self._seeds = random.Random()
        self._game: Game | None = None
        self._last_facts: Facts = []  # Of the last session, which has ended.
        self._interrupted: Episode | None = None  # By the end of its session.
        self._saved: Episode | None = None  # The game may have a snapshot of it too.
        self._one_actor = True  # The present actor has played the whole episode.
        self._paused_by_ending = False
        self._phase, self._problem, self._traceback = "opening", "", ""
        self._notice = notice
        self._obeyed = 0  # The `id` of the last order. The page shows later ones as it sent them.
        self._stepped_at = self._shown_at = self._checked_at = -math.inf
        self._changed = True

    def stop(self) -> None:
        self.is_stopped = True
        self.orders.wake()

    def run(self) -> None:
        """In a thread of its own, until stopped."""
        try:
            notice = self._notice
            for order in self._first_orders:
                self._guarded(self._obey, order)
            self._notice = self._notice or notice
            while not self.is_stopped:
                self._guarded(self._advance)
                orders = self.orders.take_all(self._seconds_free())
                self._guarded(self._greet_page)
                for order in orders:
                    self._guarded(self._obey, order)
                    self._changed = True
        finally:
            self.is_stopped = True
            self._close()

    # ---- The page

    def _greet_page(self) -> None:
        """Whatever the last page held down, this one does not."""
        if (last_order := self.page.take_arrival()) is None:
            return
        self._obeyed, self._changed = last_order, True
        self._controls.hold([])
        self._controls.forget_taps()
        self.page.tell(self._returns.history())
        self._report()
        if self._game:
            self._game.forget_scene()
            self._game.let_go()

    def _wait_for_page(self, absent_seconds: float) -> None:
        if absent_seconds > _GAME_KEPT_SECONDS:
            self.stop()
        elif absent_seconds > _SESSION_KEPT_SECONDS and self._game:
            self._close()
            self._enter("opening")

    # ---- What happens by itself

    def _seconds_free(self) -> float:
        if self.page.absent_seconds is not None:
            return _CHECK_SECONDS
        show_at = self._shown_at + _FRAME_SECONDS if self._changed else math.inf
        return max(
            min(show_at, self._step_at(), self._checked_at + _CHECK_SECONDS) - monotonic(), 0
        )

    def _step_at(self) -> float:
        game, controls = self._game, self._controls
        if game is None or controls.paused or controls.changing_actor:
            return math.inf
        if controls.awaits_key(game) and not game.episode.over:
            return math.inf
        return self._stepped_at + 1 / (game.fps * controls.speed)

    def _advance(self) -> None:
        if (absent_seconds := self.page.absent_seconds) is not None:
            self._wait_for_page(absent_seconds)
            return
        self._greet_page()
        if monotonic() >= self._checked_at + _CHECK_SECONDS:
            self._check_session()
        self._hand_over()
        if self._game and (due := self._step_at()) <= monotonic():
            self._step(self._game)
            if monotonic() - due < 0.05:  # Keep the beat, but do not race to catch up on a stall.
                self._stepped_at = due
        if self._changed and monotonic() >= self._shown_at + _FRAME_SECONDS:
            self._shown_at, self._changed = monotonic(), False
            if self._game:
                self._game.show()
            self._report()

    def _check_session(self) -> None:
        try:
            if self._game:
                self._game.check_alive()
            elif self._phase != "failed":
                self._open(self._interrupted)
        finally:  # Only now, or a server that is slow to fail would leave no time for orders.
            self._checked_at = monotonic()

    def _hand_over(self) -> None:
        game = self._game
        try:
            if not (self._controls.hand_over(game) and game):
                return
        except Exception as error:  # Whatever a damaged file or a missing package raises.
            self._notice, self._changed = explain(error), True
            return
        self._one_actor, self._changed = not game.episode.steps, True
        self.page.tell(self._returns.restart_mean())
        if playback := self._controls.actor.playback:
            self._seek(game, playback, playback.last_sound_step)

    def _step(self, game: Game) -> None:
        self._stepped_at, self._changed, controls = monotonic(), True, self._controls
        if playback := controls.actor.playback:
            if not playback.advance(game):
                controls.paused = True
                raise _OrderError(playback.ending)
        elif game.episode.over:
            self._reset(game)
        else:
            game.step(self._take_action(game))
            if game.episode.over:
                self._end_episode(game.episode)

    def _take_action(self, game: Game) -> Any:
        try:
            return self._controls.take_action(game)
        except ValueError as error:  # A policy lacks its mask, or refuses what it is to observe.
            self._controls.hand_back()
            self._one_actor = False
            raise _OrderError(explain(error)) from None

    def _end_episode(self, episode: Episode) -> None:
        controls = self._controls
        if episode.is_whole:
            self.page.tell(self._returns.add([episode.total], to_mean=self._one_actor))
        if controls.actor.name == KEYBOARD and not controls.paused:
            controls.paused = self._paused_by_ending = True

    def _seek(self, game: Game, playback: Playback, step: int) -> None:
        self._controls.paused, self._paused_by_ending = True, False
        self._enter("repeating", f"Replaying up to step {min(step, playback.steps):,}…")
        playback.seek(game, step)
        self._phase, self._problem, self._changed = "playing", "", True

    def _reset(self, game: Game, seed: int | None = None) -> None:
        """Every episode has a seed, so that it can be repeated. A given one decides the next."""
        if seed is not None:
            self._seeds.seed(seed)
        game.reset(self._seeds.randrange(10**9) if seed is None else seed)
        self._controls.forget_taps()
        self._one_actor, self._paused_by_ending = True, False

    def _repeat(self, game: Game, episode: Episode) -> None:
        self._enter("repeating", f"Going back to step {episode.steps:,}…")
        if not game.repeat(episode, wanted=lambda: not self.is_stopped):
            self._notice = (
                f"The episode took another course than before, and is at step "
                f"{game.episode.steps:,}. It depends on more than its seed and its actions."
                if episode.moves is not None
                else "The episode was too long to repeat, and has begun again."
            )
        self._phase, self._problem = "playing", ""

    # ---- Sessions

    def _open(self, episode: Episode | None = None, seed: int | None = None) -> Game:
        if self._phase == "failed":
            self._enter("opening")
        game = Game(self._server.open(self._env), self._env, self.page.tell)
        try:
            self._repeat(game, episode) if episode else self._reset(game, seed)
        except BaseException:
            self._last_facts = self._last_facts if episode else facts_of(game)
            game.close()
            raise
        self._game, self._interrupted = game, None
        self._phase, self._problem, self._traceback, self._changed = "playing", "", "", True
        self.recording = None
        return game

    def _close(self) -> None:
        game, self._game = self._game, None
        if game:
            self._interrupted, self._last_facts = game.episode, facts_of(game)
            game.close()

    def _guarded(self, function: Callable[..., object], *arguments: Any) -> None:
        try:
            function(*arguments)
        except _OrderError as error:
            self._notice, self._changed = str(error), True
        except ServerUnavailableError as error:
            self._close()
            self._enter("lost", self._server.explain(error, self._env))
        except (RemoteError, ValueError) as error:
            self._close()
            self._interrupted = None
            self.recording = error.recording if isinstance(error, EnvError) else None
            traceback = error.remote_traceback if isinstance(error, EnvError) else ""
            self._enter("failed", explain(error), traceback)

    def _enter(self, phase: str, problem: str = "", traceback: str = "") -> None:
        self._phase, self._problem, self._traceback = phase, problem, traceback
        self._report()

    def _in_session(self, present: Callable[[Game], None], fresh: Callable[[], object]) -> None:
        """Do the first in the present session. If there is none, or it is lost, do the second."""
        if self._game:
            try:
                return present(self._game)
            except ServerUnavailableError:  # Its successor may be up already.
                self._close()
        fresh()
        return None

    # ---- Orders

    def _obey(self, order: Order) -> None:
        controls = self._controls
        if type(order.get("id")) is int:
            self._obeyed = order["id"]
        if order.keys() - {"id", "keys", "camera", "perturb"}:
            self._notice = ""
        match order:
            case {"pause": bool(paused)}:
                controls.paused, self._paused_by_ending = paused, False
                controls.forget_taps()
            case {"speed": int(speed) | float(speed)} if 0.01 <= speed <= 100:
                controls.speed = speed
            case {"actor": str(name)}:
                controls.choose_actor(name)
                if self._phase == "failed" and name.startswith(RECORDING):
                    self._enter("opening")
                self._hand_over()
            case {"keys": list(keys)}:
                self._press([str(key) for key in keys[:32]])
            case {"step": True} | {"save": True} if self._phase == "failed":
                raise _OrderError("The game has failed. Reset starts a new session.")
            case {"step": True}:
                self._in_session(self._step_once, self._reopen_and(self._step_once))
            case {"seek": int(step)} if step >= 0 and (playback := controls.actor.playback):
                self._seek(self._game or self._open(), playback, step)
            case {"reset": _} | {"save": True} | {"restore": True} if controls.actor.playback:
                raise _OrderError("A recording is acting. Choose another actor first.")
            case {"reset": None | int() as seed} if (seed or 0) >= 0:
                controls.paused &= not self._paused_by_ending
                self._in_session(
                    lambda game: self._reset(game, seed), lambda: self._open(seed=seed)
                )
            case {"save": True}:
                self._in_session(self._save, self._reopen_and(self._save))
            case {"restore": True} if saved := self._saved:
                self._in_session(lambda game: self._restore(game, saved), lambda: self._open(saved))
                self._one_actor, controls.paused = not saved.steps, True
                self._paused_by_ending = False
            case {"camera": "recenter"}:
                self._use_mouse({"recenter_camera": True})
            case {"camera": dict(operation)}:
                self._use_mouse({"move_camera": operation})
            case {"perturb": dict(operation)}:
                self._use_mouse({"move_perturb": operation})
            case _:
                raise _OrderError(f"The viewer cannot carry out {show_value(order, 4)}.")

    def _reopen_and(self, then: Callable[[Game], None]) -> Callable[[], None]:
        return lambda: then(self._open(self._interrupted))

    def _step_once(self, game: Game) -> None:
        if self._controls.changing_actor:
            self._report()
            self._controls.await_loading()
            self._hand_over()
        if self._controls.awaits_key(game) and not game.episode.over:
            raise _OrderError("Press a key to take a step.")
        self._controls.paused = True
        self._step(game)

    def _press(self, keys: list[str]) -> None:
        game, controls = self._game, self._controls
        is_move = game and not game.episode.over and controls.moves_at_once(game, keys)
        controls.hold(keys)
        if is_move:
            self._in_session(self._step, self._reopen_and(self._step))
            self._stepped_at += _REPEAT_SECONDS

    def _save(self, game: Game) -> None:
        self._saved = None
        try:
            game.save()
        except RefusedError as refusal:
            if game.episode.moves is None:
                raise _OrderError(f"{explain(refusal)}. Nothing is saved.") from None
            self._notice = f"{explain(refusal)}. Restore will repeat the episode from its start."
        self._saved = game.episode.copy()

    def _restore(self, game: Game, saved: Episode) -> None:
        if not game.restore():
            self._repeat(game, saved)

    def _use_mouse(self, fields: dict[str, Any]) -> None:
        try:
            if self._game:
                self._game.use_mouse(ParseDict(fields, pb.Look()))
        except (ParseError, RefusedError) as error:
            raise _OrderError(explain(error)) from None

    # ---- What the page shows

    def _report(self) -> None:
        game, controls = self._game, self._controls
        episode = game.episode if game else self._interrupted
        playback = controls.actor.playback
        status = controls.status() | {
            "phase": self._phase,
            "problem": self._problem,
            "traceback": self._traceback,
            "notice": self._notice,
            "caution": "" if controls.changing_actor else controls.actor.caution(self._env),
            "obeyed": self._obeyed,
            "saved": self._saved and self._saved.steps,
            "over": bool(episode and episode.over),
            "awaitsKey": bool(game and controls.awaits_key(game)),
            "dragging": bool(game and game.dragging),
            "keys": list(game.keyboard.meanings.items()) if game else [],
            "keysLacking": game.keyboard.lacking if game else "",
            "facts": facts_of(game) if game else self._last_facts,
            "hasRecording": self.recording is not None,
            "playback": playback
            and {
                "step": episode.steps if episode else None,
                "steps": playback.steps,
                "failure": playback.failure,
            },
        }
        self.page.tell({"status": status})
