"""A drop-in for Gymnasium's AsyncVectorEnv."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Sequence
from typing import Any

from gymnasium import Space
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_differing_spaces, batch_space

from agentclient.errors import RefusedError
from agentclient.private_server import EnvFn, PrivateVector
from agentclient.servers.launching import PathLike
from agentclient.stepping.snapshots import Snapshot
from agentclient.vector import DEFAULT_MAX_RESTARTS, OnFailure, RemoteVectorEnv
from envserver.link.kernel import kernel
from envserver.wire import envserver_pb2 as pb


class AsyncVectorEnv(RemoteVectorEnv):
    """Gymnasium's `AsyncVectorEnv`, on a private server that starts and ends with it.

    It also has all that `make_vec` gives, such as `send`, `recv` and `snapshot`.

    Args:
        env_fns, copy, observation_mode, autoreset_mode, max_concurrency: As in Gymnasium.
        shared_memory, context, daemon: Accepted, and without effect.
        worker: Refused, as our workers have a loop of their own.
        workers: How many processes. The default is one for each core. `len(env_fns)` gives each
            environment a process of its own, as Gymnasium does.
        on_failure, max_restarts, timeout: As for `make_vec`, but nothing times out by default.
        python, debug: As for `launch`.
    """

    def __init__(
        self,
        env_fns: Sequence[EnvFn],
        shared_memory: bool = True,
        copy: bool = True,
        context: str | None = None,
        daemon: bool = True,
        worker: Callable[..., None] | None = None,
        observation_mode: str | tuple[Space[Any], Space[Any]] = "same",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_concurrency: int | None = None,
        *,
        workers: int | None = None,
        on_failure: OnFailure = "raise",
        max_restarts: int = DEFAULT_MAX_RESTARTS,
        timeout: float | None = None,
        python: PathLike | None = None,
        debug: bool = False,
    ) -> None:
        if worker is not None:
            raise RefusedError("a custom `worker` cannot run here; put its logic in a wrapper")
        if not isinstance(observation_mode, tuple) and observation_mode not in (
            "same",
            "different",
        ):
            raise RefusedError("observation_mode is 'same', 'different' or a pair of spaces")
        if max_concurrency is not None:
            workers = min(workers or kernel.usable_cpus(), max_concurrency)
        self.env_fns = list(env_fns)
        self.shared_memory, self.context, self.daemon = shared_memory, context, daemon
        self.worker, self.max_concurrency = worker, max_concurrency
        self._pending: tuple[str, Callable[[], Any]] | None = None
        self._private = PrivateVector(
            self.env_fns,
            mode := AutoresetMode(autoreset_mode),
            workers=workers,
            on_failure=on_failure,
            max_restarts=max_restarts,
            timeout=timeout,
            python=python,
            debug=debug,
        )
        try:
            super().__init__(self._private.driver, mode, copy)
            self.observation_mode = observation_mode
            self._take_spaces()
        except BaseException:
            self._private.close(terminate=True)
            raise
        if self._private.has_objects:
            metadata = self._driver.attribute([0], pb.Attribute.GET, "metadata")[0]
            self.metadata = {**metadata, "autoreset_mode": mode}

    def _take_spaces(self) -> None:
        observations = self._private.spaces("observation_space", self._all)
        actions = self._private.spaces("action_space", self._all)
        _require_equal("action", actions, "")
        self.single_observation_space, self.single_action_space = observations[0], actions[0]
        self.action_space = batch_space(actions[0], self.num_envs)
        if isinstance(self.observation_mode, tuple):
            self.observation_space, self.single_observation_space = self.observation_mode
        elif self.observation_mode == "different":
            self.observation_space = batch_differing_spaces(observations)
        else:
            _require_equal("observation", observations, "; pass observation_mode='different'")
            self.observation_space = batch_space(observations[0], self.num_envs)

    def step_async(self, actions: Any) -> None:
        """Start a step, whose results `step_wait` returns."""
        self._require_nothing_pending("step")
        self._driver.send(self._all, actions, False)
        self._pending = ("step", lambda: self._driver.receive_all(self.copy))

    def step_wait(self, timeout: float | None = None) -> Any:
        """What `step` returns. After a `timeout`, the step goes on and can be waited for again."""
        if timeout is not None and self._pending and not self._driver.all_answer_within(timeout):
            raise multiprocessing.TimeoutError(f"step_wait has timed out after {timeout} s")
        return self._finish("step")

    def reset_async(self, seed: Any = None, options: dict[str, Any] | None = None) -> None:
        """The reset takes place in `reset_wait`."""
        self._require_nothing_pending("reset")
        self._pending = ("reset", lambda: self.reset(seed=seed, options=options))

    def reset_wait(self, timeout: float | None = None) -> Any:
        """What `reset` returns. Only the vector's own timeout applies."""
        return self._finish("reset")

    def call_async(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        """The call takes place in `call_wait`."""
        self._require_nothing_pending("call")
        self._pending = ("call", lambda: self.call(name, *args, **kwargs))

    def call_wait(self, timeout: float | None = None) -> Any:
        """What `call` returns. Only the vector's own timeout applies."""
        return self._finish("call")

    def _require_nothing_pending(self, verb: str) -> None:
        if self._pending:
            waiting = self._pending[0]
            raise AlreadyPendingCallError(f"call {waiting}_wait before {verb}_async", waiting)

    def _finish(self, verb: str) -> Any:
        if not self._pending or self._pending[0] != verb:
            raise NoAsyncCallError(f"{verb}_wait needs a {verb}_async before it", verb)
        (_, finish), self._pending = self._pending, None
        return finish()

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot of this vector, even after a crash or a timeout."""
        super().restore(snapshot)
        self._pending = None

    def close_extras(self, terminate: bool = False, **kwargs: Any) -> None:
        self._private.close(terminate)


def _require_equal(role: str, spaces: list[Space[Any]], remedy: str) -> None:
    for env, space in enumerate(spaces):
        # A class of the user's own may have no `==`, and then two copies never compare equal.
        if type(space).__eq__ is not object.__eq__ and space != spaces[0]:
            raise RuntimeError(
                f"environment {env} has another {role} space than environment 0: {space} and "
                f"{spaces[0]}{remedy}"
            )
