"""Remote environments as a Gymnasium vector, in lock-step or first-ready."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from agentclient.errors import RefusedError, also
from agentclient.many_steps import ManySteps
from agentclient.recording import Recording
from agentclient.stepping.driver import Driver
from agentclient.stepping.info_batching import batch_infos
from agentclient.stepping.mirrored import HeldRecordings
from agentclient.stepping.recovery import Restarts
from agentclient.stepping.snapshots import Snapshot
from agentclient.stepping.sources import Source
from agentclient.stepping.transitions import Transitions
from envserver.recordings import files
from envserver.wire import envserver_pb2 as pb
from envserver.wire.encoding import values
from envserver.wire.encoding.spaces import decode_space

Flags = NDArray[np.bool_]
OnFailure = Literal["raise", "restart", "replay"]

DEFAULT_MAX_RESTARTS = 10


def vector_request(num_envs: int, workers: int | None, mode: AutoresetMode) -> pb.Open:
    vector = pb.Vector(
        num_envs=whole_count("num_envs", num_envs),
        workers=0 if workers is None else whole_count("workers", workers),
        autoreset=mode.name,
        vector_rewards=True,
    )
    return pb.Open(vector=vector)


def restart_limit(on_failure: OnFailure, max_restarts: int) -> Restarts | None:
    if on_failure not in get_args(OnFailure):
        raise RefusedError(f"on_failure is 'raise', 'restart' or 'replay', not {on_failure!r}")
    return None if on_failure == "raise" else Restarts(max_restarts, on_failure == "replay")


def whole_count(name: str, value: Any) -> int:
    if not isinstance(value, (int, np.integer)) or not 0 < value < 2**31:
        raise RefusedError(f"{name} must be a whole number of at least 1, not {value!r}")
    return int(value)


class RemoteVectorEnv(ManySteps, VectorEnv[Any, Any, Any]):
    """What `make_vec` returns."""

    _driver: Driver

    def __init__(self, driver: Driver, autoreset_mode: AutoresetMode, copy: bool) -> None:
        self._driver = driver
        self.copy = copy
        self.autoreset_mode = autoreset_mode
        self.observation_mode: Any = "same"
        self._all = driver.all_envs
        environment, worker = driver.fleet.sessions[0].environment, driver.workers[0]
        self.num_envs = driver.num_envs
        self.metadata = values.unpack(environment.metadata) | {"autoreset_mode": autoreset_mode}
        self.render_mode = environment.render_mode or None
        if environment.HasField("reward_space"):  # Of one environment, as in MO-Gymnasium.
            self.reward_space = decode_space(environment.reward_space)
        self.single_observation_space = worker.observations.space
        self.single_action_space = worker.actions.space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    @property
    def transport(self) -> str:
        """The transport in use, which is "shm", "tcp", "grpc", or "mixed" if the servers differ."""
        return self._driver.fleet.transport

    @property
    def addresses(self) -> tuple[str, ...]:
        """For each environment, the server that holds it now."""
        fleet = self._driver.fleet
        return tuple(fleet.session_of(w).address for w in fleet.workers for _ in w.envs)

    @property
    def num_workers(self) -> int:
        """How many processes hold the environments."""
        return len(self._driver.workers)

    @property
    def restarts(self) -> int:
        """How many times a worker has been replaced, or moved to another server."""
        return self._driver.recovery.restarts if self._driver.recovery else 0

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Reset all, or those in `options["reset_mask"]`. Environment i gets `seed + i`."""
        return self._start_reset(seed, options)()

    def _start_reset(
        self, seed: int | Sequence[int | None] | None, options: dict[str, Any] | None
    ) -> Callable[[], tuple[Any, dict[str, Any]]]:
        """Returns what waits for its results."""
        seeds: Sequence[int | None] | None = None
        if isinstance(seed, int | np.integer):
            seeds = range(int(seed), int(seed) + self.num_envs)
        else:
            seeds = seed
        if seeds is not None and len(seeds) != self.num_envs:
            raise RefusedError(f"expected {self.num_envs} seeds, but got {len(seeds)}")
        envs: Sequence[int] = self._all
        if options is not None and "reset_mask" in options:
            options = dict(options)
            envs = self._masked(options.pop("reset_mask"))
        chosen = None if seeds is None else [seeds[env] for env in envs]
        each = None if options is None else [options] * len(envs)
        receive = self._driver.start_reset(envs, chosen, each)

        def finish() -> tuple[Any, dict[str, Any]]:
            positions = None if len(envs) == self.num_envs else envs
            infos = batch_infos(receive(), self.num_envs, positions)
            return self._driver.results.observations(self.copy), infos

        return finish

    def _masked(self, mask: Any) -> list[int]:
        wrong = RefusedError(f"reset_mask must be a NumPy array of {self.num_envs} bools")
        if not isinstance(mask, np.ndarray) or mask.dtype != np.bool_:
            raise also(wrong, TypeError)  # As in Gymnasium.
        if mask.shape != (self.num_envs,):
            raise wrong
        if not mask.any():
            raise RefusedError("reset_mask must choose at least one environment")
        return [int(env) for env in np.flatnonzero(mask)]

    def step(self, actions: Any) -> tuple[Any, NDArray[np.float64], Flags, Flags, dict[str, Any]]:
        return self._driver.step(actions, self.copy)  # type: ignore[no-any-return]

    def _run_sequence(self, source: Source, last_only: bool) -> Transitions:
        return self._driver.batch(self._driver.run_sequence(source, last_only))

    def send(
        self, actions: Any, env_ids: Sequence[int] | NDArray[np.integer[Any]] | None = None
    ) -> None:
        """Start a step of the environments `env_ids`, or of all, and return at once."""
        envs = self._all if env_ids is None else self._driver.check_ids(env_ids)
        self._driver.send(envs, actions, True)

    def recv(
        self, min_envs: int = 1
    ) -> tuple[Any, NDArray[np.float64], Flags, Flags, dict[str, Any], NDArray[np.int64]]:
        """Wait until `min_envs` environments have stepped, and return every result that is ready.

        The results are as `step` gives them, followed by the ids of their environments. A worker's
        environments become ready together.
        """
        return self._driver.receive(whole_count("min_envs", min_envs))  # type: ignore[no-any-return]

    def render(self) -> tuple[Any, ...]:
        return tuple(self._driver.render())

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a public method of each environment, or read an attribute that is no method."""
        return tuple(self._start_call(name, args, kwargs)())

    def _start_call(
        self, name: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Callable[[], list[Any]]:
        arguments = [list(args), kwargs] if args or kwargs else None
        return self._driver.start_attribute(self._all, pb.Attribute.CALL, name, arguments)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """The same as `call(name)`, as in Gymnasium."""
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Set a public attribute: to one item each of a list or tuple, or to any other value."""
        given = values if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(given) != self.num_envs:
            raise RefusedError(f"expected {self.num_envs} values for {name}, but got {len(given)}")
        self._driver.set_attribute(self._all, name, given)

    def snapshot(self) -> Snapshot:
        """Save the whole state of every environment, pending autoresets included, for `restore`."""
        return self._driver.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot of this vector, even after a crash or a timeout."""
        self._driver.restore(snapshot)

    def recording(self, index: int) -> Recording:
        """How this environment's episode began, and all that has been done to it since."""
        return self._driver.recording(index)

    def replay(self, recordings: Sequence[Recording]) -> tuple[Any, dict[str, Any]]:
        """Bring each environment to the end of its recording. It returns what `reset` does."""
        infos = batch_infos(self._driver.start_replay(recordings)(), self.num_envs)
        return self._driver.results.observations(self.copy), infos

    def _hold_episodes(self) -> tuple[HeldRecordings, list[Any]]:
        """For a learner's checkpoint. The second decides the seeds after a failure."""
        recovery = self._driver.recovery
        return HeldRecordings(self._driver.workers), recovery.seeding() if recovery else [[], []]

    def _resume_episodes(self, recordings: list[bytes], seeding: list[Any]) -> tuple[Any, Any]:
        if self._driver.recovery:
            self._driver.recovery.take_seeding(seeding)
        return self.replay([Recording(files.from_bytes(each)) for each in recordings])

    @property
    def np_random_seed(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.get_attr("np_random_seed")

    @property  # type: ignore[misc]
    def np_random(self) -> tuple[np.random.Generator, ...]:  # type: ignore[override]
        """Copies of the environments' generators."""
        return self.get_attr("np_random")

    def close_extras(self, **kwargs: Any) -> None:
        self._driver.close()

    def __enter__(self) -> RemoteVectorEnv:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        """Older Gymnasium would close here, and wait. The session's own finaliser does not."""
