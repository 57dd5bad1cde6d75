"""Many episodes of a text environment with tools, trying four of a model's replies at each turn.

python examples/text_agent.py [EPISODES]
"""

from __future__ import annotations

import asyncio
import math
import random
import re
import string
import sys
from typing import Any

import gymnasium

import agentclient

BRANCHES = 4
TEXT = gymnasium.spaces.Text(200, charset=string.printable)


class BugHunt(gymnasium.Env[str, str]):
    """Find the commit that broke the build. A reply calls a tool: `test N` or `blame N`.

    A test pays the bits that it has revealed, and the right blame pays 10.
    """

    observation_space = action_space = TEXT

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[str, dict[str, Any]]:
        super().reset(seed=seed)
        self.suspects = range(100)
        self._culprit = int(self.np_random.integers(100))
        return self._say("The build is broken."), {}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        match action.split():
            case ["test", number] if number.isdigit() and int(number) in self.suspects:
                before, split = self.suspects, int(number) + 1
                fails = self._culprit < split
                self.suspects = range(before.start, split) if fails else range(split, before.stop)
                said = self._say(f"Commit {number} {'fails' if fails else 'passes'}.")
                return said, math.log2(len(before) / len(self.suspects)), False, False, {}
            case ["blame", number] if number.isdigit():
                is_right = int(number) == self._culprit
                return "Right." if is_right else "Wrong.", 10.0 * is_right, True, False, {}
        return self._say("Test a suspect, or blame one."), -1.0, False, False, {}

    def _say(self, news: str) -> str:
        return f"{news} The suspects are {self.suspects[0]} to {self.suspects[-1]}."


async def ask_model(prompt: str, sampler: random.Random) -> str:
    """Stands in for a language model's API: it is slow, and its replies vary."""
    first, last = map(int, re.findall(r"\d+", prompt)[-2:])
    reply = f"blame {first}" if first == last else f"test {sampler.randrange(first, last)}"
    await asyncio.sleep(0.05)
    return reply


async def try_reply(env: agentclient.aio.AsyncEnv, prompt: str, sampler: random.Random) -> Any:
    """The reward that one reply would earn, and that reply. `env` does not move."""
    reply = await ask_model(prompt, sampler)
    async with await env.clone() as branch:
        _, reward, *_ = await branch.step(reply)
    return reward, reply


async def play(address: str, seed: int) -> str:
    sampler, replies, ended = random.Random(seed), [], False
    async with await agentclient.aio.make(address) as env:
        prompt, _ = await env.reset(seed=seed)
        while not ended:
            tries = [try_reply(env, prompt, sampler) for _ in range(BRANCHES)]
            _, best = max(await asyncio.gather(*tries))
            prompt, _, ended, _, _ = await env.step(best)
            replies.append(best)
    return f"episode {seed}: {', '.join(replies)}. {prompt}"


async def main(address: str, episodes: int) -> None:
    for line in await asyncio.gather(*(play(address, seed) for seed in range(episodes))):
        print(line)


if __name__ == "__main__":
    episodes = int(sys.argv[1]) if sys.argv[1:] else 20
    most = episodes * (1 + BRANCHES)  # A clone is a session too.
    with agentclient.launch(f"{__file__}:BugHunt", max_sessions=most, max_workers=most) as server:
        asyncio.run(main(server.address, episodes))
