"""Going through a recording in a game, a step at a time."""

from __future__ import annotations

from agentclient import EnvError, Recording
from envserver.policy import masks
from envserver.wire import envserver_pb2 as pb
from envviewer.game import Game, Replayed
from envviewer.wording import explain


class Playback:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._actions = recording.actions
        # The steps before which the environment was reset, or had an attribute set or called.
        self._after_other_events: set[int] = set()
        steps = 0
        for event in recording._message.events:
            if event.kind == pb.Event.STEP:
                steps += 1
            elif event.name != masks.METHOD:  # It changes nothing, and precedes every step.
                self._after_other_events.add(steps)

    @property
    def steps(self) -> int:
        return len(self._actions)

    @property
    def last_sound_step(self) -> int:
        return max(self.steps - (self.recording.failure is not None), 0)

    @property
    def failure(self) -> str:
        """What went wrong at its end, if anything did."""
        failure = self.recording.failure
        return "" if failure is None else explain(EnvError(failure))

    @property
    def ending(self) -> str:
        """For when a game has come through all of it."""
        if self.failure:
            return "The recording ends here, and its failure has not come again."
        return "The recording ends here."

    def seek(self, game: Game, step: int) -> None:
        """From the start, with every result checked."""
        game.replay(Replayed(self.recording, min(step, self.steps)))

    def advance(self, game: Game) -> bool:
        """False at the recording's end."""
        step, was_over, start = game.episode.steps, game.episode.over, game.episode.start
        if step in self._after_other_events and not (start and start.steps == step):
            self.seek(game, step)
            if was_over:
                return True
        if step >= self.steps:
            return False
        game.step(self._actions[step])
        return True
