"""Plays seeds with one of our own networks. A whole episode takes one message to its worker."""

from __future__ import annotations

import contextlib
import queue
import threading
from typing import Any

import numpy as np

from agentclient.errors import (
    EnvError,
    RefusedError,
    RemoteError,
    RunError,
    TooLargeError,
    vector_reward_error,
)
from agentclient.evaluating.ledger import Ledger
from agentclient.target import Target


class Lane:
    """One environment, in a session of its own. After a failure it opens another."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._env: Any = None

    def open(self) -> Any:
        self._env = self._env or self._target.open_for_evaluation()
        return self._env

    def play(self, policy: Any, ledger: Ledger, max_steps: int, deterministic: bool) -> None:
        while (seed := ledger.take()) is not None:
            try:
                (env := self.open()).reset(seed=seed)
                options = {"seed": seed, "deterministic": deterministic, "observations": "last"}
                steps = env.rollout(policy, max_steps, **options)
            except EnvError as error:
                self.close()
                ledger.fail(seed, error)
            except TooLargeError:
                ledger.waiting.appendleft(seed)
                raise
            except RefusedError as error:
                raise (error if error.step is None else RunError(str(error))) from None  # A mask.
            else:
                if (rewards := np.asarray(steps.rewards, np.float64)).size > len(rewards):
                    raise vector_reward_error(rewards.shape[1:])
                ledger.finish(seed, sum(rewards.ravel().tolist()), len(rewards), steps.infos[-1])

    def close(self) -> None:
        env, self._env = self._env, None
        with contextlib.suppress(RemoteError):  # Its episodes count all the same.
            if env:
                env.close()


def play_side_by_side(target: Target, count: int, *arguments: Any) -> None:
    """With those of `Lane.play`. After an exception, the other lanes end with their episodes."""
    outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def play() -> None:
        try:
            with contextlib.closing(Lane(target)) as lane:
                lane.play(*arguments)
            outcomes.put(None)
        except BaseException as error:
            outcomes.put(error)

    for _ in range(count):
        threading.Thread(target=play, name="agentclient-evaluate", daemon=True).start()
    too_large = None
    for _ in range(count):
        if isinstance(error := outcomes.get(), TooLargeError):
            too_large = error  # Every lane must have put its seed back.
        elif error:
            raise error
    if too_large:
        raise too_large
