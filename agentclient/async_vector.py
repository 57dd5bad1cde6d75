"""A drop-in for Gymnasium's AsyncVectorEnv."""

from __future__ import annotations

import contextlib
import multiprocessing
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
from gymnasium import Space
from gymnasium.error import AlreadyPendingCallError, NoAsyncCallError
from gymnasium.vector import AutoresetMode
from gymnasium.vector.async_vector_env import AsyncState
from gymnasium.vector.utils import batch_differing_spaces, batch_space, clear_mpi_env_vars, iterate

from agentclient.errors import EnvRaisedError, RefusedError, RemoteError, also
from agentclient.hosting.local_host import Hosting
from agentclient.hosting.session import HostedSession, check_env_fns
from agentclient.hosting.starter import EnvFn
from agentclient.servers.fleet import Fleet
from agentclient.servers.launching import PathLike
from agentclient.stepping.driver import Driver
from agentclient.stepping.snapshots import Snapshot
from agentclient.stepping.sources import Source
from agentclient.stepping.transitions import Transitions
from agentclient.vector_env import (
    DEFAULT_MAX_RESTARTS,
    OnFailure,
    RemoteVectorEnv,
    restart_limit,
    vector_request,
    whole_count,
)
from envserver.signals import raise_if_from_signal
from envserver.wire import envserver_pb2 as pb
from envserver.worker.explaining import describe_exception
from envserver.worker.loading.sharing import is_shareable

_IDLE, _STEP = AsyncState.DEFAULT, AsyncState.WAITING_STEP
_RESET, _CALL = AsyncState.WAITING_RESET, AsyncState.WAITING_CALL


class AsyncVectorEnv(RemoteVectorEnv, gymnasium.vector.AsyncVectorEnv):
    """Gymnasium's `AsyncVectorEnv`, with the same results, on workers of our own.

    It also has all that `make_vec` gives, such as `send`, `recv` and `snapshot`.

    Args:
        env_fns, copy, context, daemon, observation_mode, autoreset_mode, max_concurrency: As in
            Gymnasium.
        shared_memory: It changes nothing, as every kind of observation works with either value.
        worker: Refused, as our workers have a loop of their own.
        workers, on_failure, max_restarts, timeout: As for `make_vec`, but nothing times out by
            default.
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
        _check_observation_mode(observation_mode)
        check_env_fns(functions := list(env_fns))
        self.env_fns, self.shared_memory, self.context = env_fns, shared_memory, context
        self.daemon, self.worker, self.max_concurrency = daemon, worker, max_concurrency
        self._state = _IDLE
        self._finish: Callable[[], Any] | None = None  # Waits for the last call's results.
        self._has_timed_out = _IDLE  # The call that can still be waited for after a timeout.
        mode, restarts = AutoresetMode(autoreset_mode), restart_limit(on_failure, max_restarts)
        request = vector_request(len(functions), workers, mode)
        permits = (
            None if max_concurrency is None else whole_count("max_concurrency", max_concurrency)
        )
        # The original makes these here too. The program and its forks go on from what that leaves.
        sample = None if python else _Sample(functions, observation_mode == "different")
        hosting = Hosting(
            *("gymnasium", context, daemon, restarts is not None, timeout, python, debug),
            max_concurrency=permits,
            is_shareable=sample.is_shareable if sample else None,
        )
        try:
            with clear_mpi_env_vars():
                self._session = HostedSession(functions, request, hosting)
        except EnvRaisedError as error:
            raise error if error.remote_traceback else also(error, RuntimeError) from None
        try:
            super().__init__(Driver(Fleet([self._session]), True, restarts), mode, copy)
            self.observation_mode = observation_mode
            self._take_spaces(sample)
        except BaseException:
            self._session.terminate()
            raise

    def _take_spaces(self, sample: _Sample | None) -> None:
        """The very objects, with their own classes and their generators."""
        observations, actions = (
            self._driver.attribute(self._all, pb.Attribute.GET, f"{role}_space")
            for role in ("observation", "action")
        )
        _require_equal("action", actions, "")
        if self.observation_mode == "same":
            _require_equal("observation", observations, "; pass observation_mode='different'")
        if sample:
            observations, actions, metadata = sample.observations, sample.actions, sample.metadata
        else:
            (metadata,) = self._driver.attribute([0], pb.Attribute.GET, "metadata")
        self.metadata = {**metadata, "autoreset_mode": self.autoreset_mode}
        self.single_observation_space, self.single_action_space = observations[0], actions[0]
        self.action_space = batch_space(actions[0], self.num_envs)
        if isinstance(self.observation_mode, tuple):
            self.observation_space, self.single_observation_space = self.observation_mode
        elif self.observation_mode == "different":
            self.observation_space = batch_differing_spaces(observations)
        else:
            self.observation_space = batch_space(observations[0], self.num_envs)

    @property
    def processes(self) -> list[Any]:  # type: ignore[override]
        """For each environment, the process that `multiprocessing` has started for it."""
        return self._session.processes

    @property
    def observations(self) -> Any:
        """The latest, which the next call overwrites."""
        return self._driver.results.observations(copy=False)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> Any:
        """`reset_async`, and then `reset_wait`."""
        self.reset_async(seed=seed, options=options)
        return self.reset_wait()

    def reset_async(self, seed: Any = None, options: dict[str, Any] | None = None) -> None:
        """Start a reset, whose results `reset_wait` returns."""
        self._require_idle("reset_async")
        self._finish, self._state = self._start_reset(seed, options), _RESET

    def reset_wait(self, timeout: float | None = None) -> Any:
        """What `reset` returns."""
        return self._wait(_RESET, timeout)

    def step(self, actions: Any) -> Any:
        """`step_async`, and then `step_wait`."""
        self.step_async(actions)
        return self.step_wait()

    def step_async(self, actions: Any) -> None:
        """Start a step, whose results `step_wait` returns."""
        if self._finish:
            self._require_idle("step_async")
        try:
            self._driver.send(self._all, actions, False)
        except RefusedError as refusal:
            raise self._as_the_original_would(refusal, actions) from None
        self._finish, self._state = self._receive_step, _STEP

    def _receive_step(self) -> Any:
        return self._driver.receive_all(self.copy)

    def _as_the_original_would(self, refusal: RefusedError, actions: Any) -> RefusedError:
        try:
            list(iterate(self.action_space, actions))
        except Exception as error:
            return also(refusal, type(error))
        return refusal

    def step_wait(self, timeout: float | None = None) -> Any:
        """What `step` returns. After a `timeout`, the step goes on and can be waited for again."""
        return self._wait(_STEP, timeout)

    def _run_sequence(self, source: Source, last_only: bool) -> Transitions:
        self._require_idle("many steps")
        return super()._run_sequence(source, last_only)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """`call_async`, and then `call_wait`."""
        self.call_async(name, *args, **kwargs)
        return self.call_wait()

    def call_async(self, name: str, /, *args: Any, **kwargs: Any) -> None:
        """Start a call, whose results `call_wait` returns."""
        self._require_idle("call_async")
        if name in ("reset", "step", "close"):
            raise RefusedError(f"`call` cannot run {name}; use the vector's own {name}")
        self._finish, self._state = self._start_call(name, args, kwargs), _CALL

    def call_wait(self, timeout: float | None = None) -> Any:
        """What `call` returns."""
        return tuple(self._wait(_CALL, timeout))

    def render(self) -> Any:
        return self.call("render")

    def set_attr(self, name: str, values: Any) -> None:
        """Set an attribute: to one item each of a list or tuple, or to any other value."""
        self._require_idle("set_attr")
        super().set_attr(name, values)

    def _require_idle(self, verb: str) -> None:
        if self._session.ended:
            raise self._session.closed_error()
        if (waiting := self._state) is not _IDLE:
            raise AlreadyPendingCallError(f"call {waiting.value}_wait before {verb}", waiting.value)
        if self._finish:  # Its caller has given up on it.
            self._wait(self._has_timed_out, None)

    def _wait(self, kind: AsyncState, timeout: float | None) -> Any:
        finish = self._finish
        if not finish or (kind is not self._state and kind is not self._has_timed_out):
            if self._session.ended:
                raise self._session.closed_error()
            verb = kind.value
            raise NoAsyncCallError(f"{verb}_wait needs a {verb}_async before it", verb)
        self._finish, self._state, self._has_timed_out = None, _IDLE, _IDLE
        if timeout is not None and not self._driver.all_answer_within(timeout):
            self._finish, self._has_timed_out = finish, kind
            raise multiprocessing.TimeoutError(f"{kind.value}_wait has timed out after {timeout} s")
        return finish()

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot of this vector, even after a crash or a timeout."""
        super().restore(snapshot)
        self._finish, self._state = None, _IDLE

    def close_extras(  # type: ignore[override]
        self, terminate: bool = False, timeout: float | None = None, **kwargs: Any
    ) -> None:
        """It waits for a call under way, and ends the workers if that outlasts `timeout`."""
        if self._state is not _IDLE:
            gymnasium.logger.warn(f"`close` has come before `{self._state.value}_wait`")
        self._finish, self._state = None, _IDLE
        if terminate or not self._driver.settle(timeout):
            self._session.terminate()
        self._driver.close()


class _Sample:
    """What the original learns from the environments that it makes in the program itself."""

    def __init__(self, env_fns: list[EnvFn], of_all: bool) -> None:
        with contextlib.closing(_make(env_fns, 0)) as env:
            self.metadata, self.actions = env.metadata, [env.action_space]
            self.observations, self.is_shareable = [env.observation_space], is_shareable(env)
            if of_all:
                self.observations.clear()
                for index in range(len(env_fns)):
                    with contextlib.closing(_make(env_fns, index)) as each:
                        self.observations.append(each.observation_space)


def _make(env_fns: list[EnvFn], index: int) -> Any:
    try:
        return env_fns[index]()
    except RemoteError:
        raise
    except Exception as error:
        raise_if_from_signal(error)
        cause = (
            f"environment {index} failed while it was being made: {type(error).__name__}: {error}"
        )
        ours = EnvRaisedError(cause, index, "".join(traceback.format_exception(error)))
        raise also(ours, *describe_exception(error)) from None


def _check_observation_mode(mode: Any) -> None:
    wrong = RefusedError("observation_mode is 'same', 'different' or a pair of spaces")
    if isinstance(mode, tuple) and len(mode) == 2:
        if not all(isinstance(each, Space) for each in mode):
            raise also(wrong, TypeError)
    elif mode not in ("same", "different"):
        raise wrong


def _require_equal(role: str, spaces: list[Space[Any]], remedy: str) -> None:
    for env, space in enumerate(spaces):
        # A class of the user's own may have no `==`, and then two copies never compare equal.
        if type(space).__eq__ is not object.__eq__ and space != spaces[0]:
            raise RuntimeError(
                f"environment {env} has another {role} space than environment 0: {space} and "
                f"{spaces[0]}{remedy}"
            )
