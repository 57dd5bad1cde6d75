"""Chooses how a policy's episodes are played, and keeps the environments for the next ones."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from gymnasium.vector import AutoresetMode

from agentclient.errors import RemoteError, TooLargeError
from agentclient.evaluating.actors import FunctionActor
from agentclient.evaluating.in_vector import VectorPlay
from agentclient.evaluating.in_workers import Lane, play_side_by_side
from agentclient.evaluating.ledger import Ledger
from agentclient.evaluating.observers import Observer
from agentclient.target import Target
from agentclient.vector import make_vec
from agentclient.vector_env import RemoteVectorEnv
from envserver.wire import envserver_pb2 as pb

MAX_STEPS = 30_000  # For an environment without a time limit, where a policy could stand still.


class Evaluator:
    def __init__(self, target: Target, num_envs: int, render_mode: str | None = None) -> None:
        self._target, self._render_mode = target, render_mode
        self._is_native = target.environment.HasField("native_autoreset")
        self._num_envs = 1 if self._is_native else num_envs  # It could not reset just one.
        self._lane = Lane(target)
        self._vector: RemoteVectorEnv | None = None

    def open(self) -> None:
        """Now, and not on its first use."""
        if self._is_native:
            self.vector()
        else:
            self._lane.open()

    def vector(self) -> RemoteVectorEnv:
        self._lane.close()
        self._vector = self._vector or make_vec(
            num_envs=self._num_envs,
            workers=self._target.request.workers,
            autoreset_mode=self._target.autoreset_mode(AutoresetMode.DISABLED),
            on_failure="restart",
            max_restarts=1,
            _private=pb.Open(is_evaluation=True),
            **self._target.options(self._render_mode),
        )
        return self._vector

    def play(
        self,
        policy: Any,
        ledger: Ledger,
        deterministic: bool,
        chunk: int = 1,
        max_steps: int | None = None,
        observers: Sequence[Observer] = (),
    ) -> None:
        """One of our own policies has `_runs_in_workers` and `_actor`."""
        limit = max_steps or self._target.environment.spec.max_episode_steps or MAX_STEPS
        try:
            if getattr(policy, "_runs_in_workers", False) and not (observers or self._is_native):
                with contextlib.suppress(TooLargeError):  # Then the policy stays here.
                    if self._num_envs == 1:
                        self._lane.play(policy, ledger, limit, deterministic)
                    else:
                        play_side_by_side(
                            self._target, self._num_envs, policy, ledger, limit, deterministic
                        )
            if ledger.waiting:
                vector, own = self.vector(), getattr(policy, "_actor", None)
                actor = own(vector, deterministic) if own else FunctionActor(policy, chunk, vector)
                VectorPlay(vector, actor, ledger, limit, observers).run()
        except RemoteError:
            self.close()  # The next one starts afresh.
            raise

    def close(self) -> None:
        vector, self._vector = self._vector, None
        self._lane.close()
        with contextlib.suppress(RemoteError):
            if vector:
                vector.close()
