"""Lets a policy act in a vector of environments, in its workers, in lock-step or first-ready."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode

from agentclient.errors import vector_reward_error
from agentclient.infos import InfoReader, info_of
from agentclient.learn.collecting.episodes import Episode, Tally
from agentclient.learn.collecting.in_workers import note_rollout, roll_out
from agentclient.learn.collecting.masks import VectorMasks, suggest_masks
from agentclient.learn.collecting.rollout import Indices, Received, Record, Rollout, Sent
from agentclient.learn.collecting.stopping import Stop
from agentclient.learn.networks.policy import Policy
from envserver.policy.observations import to_arrays

_NOISE_ROWS = 1024  # Drawn at a time.


class Collector:
    """`envs` is a vector that resets by itself. Stepping only some needs `send` and `recv`."""

    def __init__(
        self,
        envs: Any,
        policy: Policy,
        generator: torch.Generator,
        seed: int,
        steps: int,
        info_reader: InfoReader | None = None,
        start: tuple[Any, Any] | None = None,
    ) -> None:
        """`start` stands for what a reset returns, where episodes are under way already."""
        self.steps = steps
        self.stop = Stop()
        self._envs = envs
        self._policy = policy
        self._generator = generator
        self._inputs = policy.architecture.inputs
        count = envs.num_envs
        self._all: Indices = np.arange(count)
        self._resets_later = envs.metadata["autoreset_mode"] == AutoresetMode.NEXT_STEP
        self._resetting = np.zeros(count, np.bool_)
        self.tally = Tally(count, info_reader or InfoReader(()))
        self._all_real, self._no_finals = np.ones(count, np.bool_), np.full(count, -1)
        self._masks: VectorMasks | None = None
        observations, infos = start or envs.reset(seed=seed)
        if policy.architecture.action_mask:
            self._masks = VectorMasks(envs, policy.architecture, infos)
        elif not steps:
            suggest_masks(policy.architecture, infos, envs)
        self._start(observations, infos)

    def restart(self) -> None:
        """Give up the episodes under way, and start others."""
        self._start(*self._envs.reset())

    def _start(self, observations: Any, infos: Any) -> None:
        self._resetting[:] = False
        self.tally.restart(slice(None))
        self._latest = to_arrays(self._inputs, observations, len(self._all))
        if self._masks:
            self._masks.note(self._all, observations, infos, self._all_real)

    def take_episodes(self) -> list[Episode]:
        """Those that have ended since the last call."""
        return self.tally.take()

    def steps_each(self, count: int) -> Rollout:
        """Step all the environments together, `count` times."""
        self._begin()
        policy = self._policy  # With dropout, the update must know which units acted.
        if not policy.architecture.dropout and (
            steps := roll_out(self._envs, policy, count, self._seed, self.stop)
        ):
            resetting = self._resetting if self._resets_later else None
            noted = note_rollout(
                steps, self._inputs, self._latest, resetting, self.tally, self.steps
            )
            self._record, self._latest, self.steps = noted
        else:
            for _ in range(count):
                self._step_all()
        return self._record.sort(self._latest, self._policy.device)

    def first_ready(self, total: int) -> Rollout:
        """Take `total` steps, from whichever environments answer first.

        It waits for the last answers, so that every action in a rollout is the present policy's.
        """
        self._begin()
        idle, awaited = self._all, 0
        while total or awaited:
            if len(chosen := idle[:total]):
                self._envs.send(self._act(chosen), chosen)
                total, awaited = total - len(chosen), awaited + len(chosen)
            idle = self._receive(1).envs
            awaited -= len(idle)
        return self._record.sort(self._latest, self._policy.device)

    def episodes(self, most_steps: int, first_ready: bool) -> Rollout:
        """Play one episode in each environment, or stop after `most_steps` in all."""
        self._begin()
        limit = self.steps + most_steps
        idle, awaited = self._all, 0
        while awaited or (len(idle) and self.steps < limit):
            if len(idle) == len(self._all) and not first_ready:
                received = self._step_all()
            else:
                if len(idle) and self.steps + awaited < limit:
                    self._envs.send(self._act(idle), idle)
                    awaited += len(idle)
                received = self._receive(1 if first_ready else awaited)
                awaited -= len(received.envs)
            idle = received.envs[~received.ended]
        return self._record.sort(self._latest, self._policy.device)

    def _begin(self) -> None:
        self._record = Record()
        self._outputs = self._policy.acting(self._record.features)
        self._chooser = self._policy.head.chooser()
        self._seed: int = int(torch.randint(2**62, (), generator=self._generator))  # Of the noise.
        self._noise, self._noise_stream = np.empty(0, np.float32), np.random.default_rng(self._seed)

    def _act(self, envs: Indices) -> Any:
        self.stop.check()
        chooser, count = self._chooser, len(envs)
        if len(self._noise) < count:
            self._noise = chooser.noise(_NOISE_ROWS + count, self._noise_stream)
        noise, self._noise = self._noise[:count], self._noise[count:]
        observations = self._latest if envs is self._all else [each[envs] for each in self._latest]
        dropout = self._policy.dropout_masks(count, self._generator)
        masks = self._masks.of(envs, ~self._resetting[envs]) if self._masks else None
        actions = chooser.choose(self._outputs(observations, dropout), noise, masks)
        self._record.sent.append(Sent(envs, observations, actions, dropout, masks))
        return chooser.for_env(actions)

    def _step_all(self) -> Received:
        observations, *results = self._envs.step(self._act(self._all))
        self._latest = to_arrays(self._inputs, observations, len(self._all))
        return self._note(self._all, observations, *results)

    def _receive(self, at_least: int) -> Received:
        observations, rewards, terminated, truncated, infos, envs = self._envs.recv(at_least)
        if self._record.sent[-1].observations is self._latest:  # The record keeps those.
            self._latest = [each.copy() for each in self._latest]
        for latest, new in zip(
            self._latest, to_arrays(self._inputs, observations, len(envs)), strict=True
        ):
            latest[envs] = new
        return self._note(envs, observations, rewards, terminated, truncated, infos)

    def _note(
        self,
        envs: Indices,
        observations: Any,
        rewards: Any,
        terminated: Any,
        truncated: Any,
        infos: Any,
    ) -> Received:
        if rewards.ndim > 1:
            raise vector_reward_error(rewards.shape[1:])
        where = slice(None) if envs is self._all else envs
        ended = terminated | truncated
        real, final_at = self._all_real, self._no_finals
        if envs is not self._all:
            real, final_at = real[: len(envs)], final_at[: len(envs)]
        if self._resets_later:
            real = ~self._resetting[where]
            self._resetting[where] = ended
        if "_env_failure" in (news := infos.get("final_info", infos)):
            real = real & ~news["_env_failure"]
        tally = self.tally
        self.steps += int(np.count_nonzero(real))
        tally.totals[where] += rewards
        tally.lengths[where] += real
        for at in ended.nonzero()[0].tolist():
            env = int(envs[at])
            if real[at]:
                tally.complete(env, self.steps, info_of(news, at) if tally.needs_infos else {})
                if not (terminated[at] or self._resets_later):
                    final_at = final_at.copy()
                    final_at[at] = len(self._record.finals)
                    self._record.finals.append(to_arrays(self._inputs, infos["final_obs"][at], 1))
            tally.restart(env)
        if self._masks:
            self._masks.note(envs, observations, infos, ~self._resetting[where])
        received = Received(envs, rewards, terminated, ended, real, final_at)
        self._record.received.append(received)
        return received
