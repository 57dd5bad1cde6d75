"""A vector of a library's environments, which in the usual step run no Python at all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

from envserver.wire.frames.layout import Slots
from envserver.worker.groups.vector import DISABLED, SAME_STEP, Finals, VectorGroup
from envserver.worker.simulators.batch import Batch


class ActionsInFrame:
    """Those of all rows, which have not been read yet."""

    def __init__(self, frames: Frames) -> None:
        self.frames = frames

    def __iter__(self) -> Iterator[Any]:
        return iter(self.frames.read_values(b"")[1])


class Frames(Protocol):
    slots: Slots

    def read_values(self, side: bytes) -> tuple[Sequence[int], Iterable[Any]]: ...

    def observation_of(self, row: int) -> Any: ...


class LibraryGroup(VectorGroup):
    """Anything unusual takes VectorGroup's way. A batch's results are `(batch, finals)`."""

    _batch: Batch | None = None
    _is_batching = False  # Then the batch's `resets` stand for `state.ended`.

    def reset(self, rows: Sequence[int], seeds: list[Any], options: list[Any]) -> Any:
        self._stop_batching()
        return super().reset(rows, seeds, options)

    def step(self, rows: Sequence[int], actions: Iterable[Any]) -> Any:
        if type(actions) is not ActionsInFrame or not (
            batch := self._batch if self._is_batching else self._start_batching(actions.frames)
        ):
            self._stop_batching()
            return super().step(rows, actions)
        if not (ended := batch.advance(False)):
            return batch, None
        if ended < 0:
            self._fail(batch)
        if self._plan.autoreset == SAME_STEP:
            return batch, self._reset_now(batch, actions.frames)
        if self._plan.autoreset == DISABLED:
            self._stop_batching()
        return batch, None

    def running_batch(self) -> Batch | None:
        return self._batch if self._is_batching else None

    def go_on_from_replay(self, row: int, has_ended: bool) -> None:
        self._stop_batching()
        super().go_on_from_replay(row, has_ended)

    def _reset_now(self, batch: Batch, frames: Frames) -> Finals:
        finals = {
            row: [
                frames.observation_of(row),
                dict(zip(batch.info_names, batch.infos[row].tolist(), strict=True)),
            ]
            for row in batch.resets.nonzero()[0].tolist()
        }
        if batch.advance(True) < 0:
            self._fail(batch)
        return finals

    def _fail(self, batch: Batch) -> None:
        self.state.resetting = bool(batch.resets[self._running[0] - 1])
        batch.raise_error()

    def _start_batching(self, frames: Frames) -> Batch | None:
        state = self.state
        if (
            state.unstarted
            or state.unreported
            or (state.ended and self._plan.autoreset == DISABLED)
        ):
            return None
        self._batch = self._batch or Batch(self.envs, frames.slots, self._running)
        self._batch.resets[[*state.ended]] = True
        state.ended.clear()
        self._is_batching = True
        return self._batch

    def _stop_batching(self) -> None:
        if self._is_batching and self._batch:
            self.state.ended.update(self._batch.resets.nonzero()[0].tolist())
            self._batch.resets[:] = self._is_batching = False
