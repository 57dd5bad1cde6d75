"""Plays seeds in a vector, in lock step. An environment takes the next as soon as it is free."""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from agentclient.errors import EnvError, vector_reward_error
from agentclient.evaluating.actors import Actor, row_of, rows_of
from agentclient.evaluating.ledger import Ledger
from agentclient.evaluating.observers import Observer
from agentclient.stepping.info_batching import Part
from agentclient.vector_env import RemoteVectorEnv
from envserver.wire import envserver_pb2 as pb


class VectorPlay:
    """The vector restarts a failed worker once, and resets nothing by itself."""

    def __init__(
        self,
        vector: RemoteVectorEnv,
        actor: Actor,
        ledger: Ledger,
        max_steps: int,
        observers: Sequence[Observer],
    ) -> None:
        self._actor, self._ledger = actor, ledger
        self._max_steps, self._observers = max_steps, observers
        driver = self._driver = vector._driver
        assert driver.recovery is not None
        self._recovery, self._results = driver.recovery, driver.results
        self._actions = driver.workers[0].actions
        self._seeds: dict[int, int] = {}  # By environment, of the episodes under way.
        self._returns, self._lengths = np.zeros(driver.num_envs), np.zeros(driver.num_envs, int)
        self._infos: list[Any] = [{}] * driver.num_envs
        self._errors: dict[int | None, EnvError] = {}  # By environment, since the last look.
        self._recovery.on_error = lambda error: self._errors.setdefault(error.env_index, error)

    def run(self) -> None:
        while self._ledger.waiting or self._seeds:
            if self._ledger.waiting and len(self._seeds) < self._driver.num_envs:
                self._surviving(self._begin)
            else:
                self._surviving(self._take_chunk)

    def _surviving(self, work: Any) -> None:
        """A failure costs its own episode. Those that it takes along are played from the start."""
        try:
            work()
        except EnvError as error:
            self._errors.setdefault(error.env_index, error)
            self._give_up([*self._seeds], self._errors.get(error.env_index))

    def _give_up(self, envs: list[int], raised: EnvError | None = None) -> None:
        errors, self._errors = self._errors, {}
        if raised and raised.env_index not in envs:  # Nobody can be blamed, so it would come again.
            raise raised
        for env in envs:
            seed = self._seeds.pop(env)
            for observer in self._observers:
                observer.end(seed, None if env in errors else {})
            if env in errors:
                self._recovery.failures.clear()
                self._ledger.fail(seed, errors[env])
            else:
                self._ledger.waiting.appendleft(seed)

    def _begin(self) -> None:
        free = [env for env in self._driver.all_envs if env not in self._seeds]
        envs = free[: len(self._ledger.waiting)]
        seeds = [self._ledger.waiting.popleft() for _ in envs]
        self._seeds.update(zip(envs, seeds, strict=True))
        parts = self._driver.start_reset(self._driver.check_ids(envs), seeds, None)()
        self._errors = {env: error for env, error in self._errors.items() if env not in envs}
        self._returns[envs] = self._lengths[envs] = 0
        self._note_infos(parts)
        for env, seed in zip(envs, seeds, strict=True):
            self._actor.begin(env, seed, self._infos[env], functools.partial(self._call, env))
            for observer in self._observers:
                observer.begin(seed, self._observation(env), functools.partial(self._render, env))

    def _take_chunk(self) -> None:
        """An episode that ends midway leaves its environment idle, so that chunks stay in step."""
        acting = envs = self._under_way()
        for actions in self._actor.act(acting, self._results.observations(True), self._infos):
            if len(self._seeds) < len(envs) and not (envs := self._under_way()):
                return
            rows = range(len(envs)) if envs is acting else [acting.index(env) for env in envs]
            self._step(envs, rows_of(self._actions, actions, rows))

    def _under_way(self) -> Sequence[int]:
        is_all = len(self._seeds) == self._driver.num_envs
        return self._driver.all_envs if is_all else sorted(self._seeds)

    def _step(self, envs: Sequence[int], actions: Any) -> None:
        results, where = self._results, slice(None) if isinstance(envs, range) else envs
        self._driver.send(envs, actions, False)
        parts = self._driver.receive_parts()
        for part in parts:
            if "rewards" in part.side:
                raise vector_reward_error(part.side["rewards"].shape[1:])
        self._returns[where] += results.rewards[where]
        self._lengths[where] += 1
        is_over = results.terminated | results.truncated | (self._lengths >= self._max_steps)
        ended = [env for env in is_over.nonzero()[0].tolist() if env in self._seeds]
        if not (ended or self._observers or self._actor.needs_infos):
            return
        self._note_infos(parts)
        if lost := [env for env in ended if "env_failure" in self._infos[env]]:
            self._give_up(lost)
        for at, env in enumerate(envs if self._observers else ()):
            if env not in lost:
                self._show(env, row_of(self._actions, actions, at))
        for env in (each for each in ended if each not in lost):
            seed, info = self._seeds.pop(env), self._infos[env]
            self._ledger.finish(seed, self._returns.item(env), self._lengths.item(env), info)
            self._recovery.failures.clear()
            for observer in self._observers:
                observer.end(seed, info)

    def _note_infos(self, parts: list[Part]) -> None:
        """A native vector may have reset already."""
        for part in parts:
            for env, info in zip(part.envs, part.infos(), strict=True):
                self._infos[env] = info.get("final_info") or info

    def _show(self, env: int, action: Any) -> None:
        results = self._results
        outcome = (
            each.item(env) for each in (results.rewards, results.terminated, results.truncated)
        )
        transition: Any = (self._observation(env), *outcome, self._infos[env])
        for observer in self._observers:
            observer.step(
                self._seeds[env], action, transition, functools.partial(self._render, env)
            )

    def _observation(self, env: int) -> Any:
        return copy.deepcopy(self._results.observation_of(env))

    def _call(self, env: int, name: str) -> Any:
        return self._driver.attribute([env], pb.Attribute.CALL, name)[0]

    def _render(self, env: int) -> Any:
        return self._driver.render([env])[0]
