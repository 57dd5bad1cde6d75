"""An awaited environment gives what a local one does."""

import asyncio
import copy
import threading

import gymnasium
import numpy as np
import psutil
import pytest

import agentclient
from agentclient import aio
from tests.exact import assert_same
from tests.servers import ROOT, output_of, run

EPISODES = 200
MOST_THREADS = 150  # With 400 sessions. gRPC has some of its own, whose number follows the cores.


@pytest.mark.timeout(600)
async def test_200_concurrent_episodes_with_clones_equal_their_local_twins():
    async def finish(env, local, actions):
        while True:
            result = await env.step(action := int(actions.integers(2)))
            assert_same(result, local.step(action))
            if result[2] or result[3]:
                break
        assert_same(await env.reset(), local.reset())

    async def play(seed):
        env, local = await aio.make(server.address), gymnasium.make("CartPole-v1")
        assert_same(await env.reset(seed=seed), local.reset(seed=seed))
        assert_same(await env.step(seed % 2), local.step(seed % 2))
        twins = [(env, local), (await env.clone(), copy.deepcopy(local))]
        await asyncio.gather(
            *(finish(*pair, np.random.default_rng([seed, at])) for at, pair in enumerate(twins))
        )
        return [remote for remote, _ in twins]

    with agentclient.launch("CartPole-v1", max_sessions=2 * EPISODES) as server:
        process, before = psutil.Process(server.pid), threading.active_count()
        pairs = await asyncio.gather(*map(play, range(EPISODES)))
        workers = [each for each in process.children() if each.name() == "env-worker"]
        assert len(workers) == 2 * EPISODES
        assert process.num_threads() < MOST_THREADS
        assert threading.active_count() - before < 10
        assert len([each for each in process.net_connections() if each.raddr]) == 1
        for pair in pairs:
            await asyncio.gather(*(env.close() for env in pair))
        assert not any(each.is_running() for each in workers)


async def test_it_has_the_spaces_attributes_and_frames_of_the_real_one(server):
    local = gymnasium.make("Pendulum-v1", render_mode="rgb_array")
    async with await aio.make(server.address, env="Pendulum-v1", render_mode="rgb_array") as env:
        assert_same(env.observation_space, local.observation_space)
        assert_same(env.action_space, local.action_space)
        assert (env.spec.id, env.render_mode) == ("Pendulum-v1", "rgb_array")
        assert env.metadata == local.metadata
        assert_same(await env.reset(seed=1), local.reset(seed=1))
        assert_same(await env.render(), local.render())
        await env.set_attr("g", 3.0)
        local.unwrapped.g, push = 3.0, np.ones(1, np.float32)
        assert_same(await env.step(push), local.step(push))
        assert await env.get_attr("g") == 3.0
        assert len(await env.recording()) == 1


async def test_calls_on_one_environment_take_turns_in_order(puppets):
    async with await aio.make(puppets.address) as env:
        _, *steps, added = await asyncio.gather(
            env.reset(), env.step(0), env.step(0), env.call("add", 1, b=2)
        )
    assert [info["t"] for *_, info in steps] == [1, 2]
    assert added == 4


async def test_a_snapshot_is_restored_even_after_a_crash(puppets):
    async with await aio.make(puppets.address) as env:
        await env.reset(seed=0)
        with await env.snapshot() as snapshot:
            first = await env.step(0)
            with pytest.raises(agentclient.EnvCrashedError):
                await env.step(3)
            await env.restore(snapshot)
            assert_same(await env.step(0), first)


async def test_messages_of_many_pieces_cross_each_other_whole(puppets):
    async def echo(seed):
        async with await aio.make(puppets.address) as env:
            await env.set_attr("level", sent := np.random.default_rng(seed).bytes(3 * 2**20))
            assert await env.get_attr("level") == sent

    await asyncio.gather(*map(echo, range(3)))


def test_an_environment_outlives_its_event_loop(puppets):
    env = asyncio.run(aio.make(puppets.address))
    asyncio.run(env.reset())
    assert asyncio.run(env.step(0))[4]["t"] == 1
    asyncio.run(env.close())


@pytest.mark.extended
def test_the_text_agent_finds_every_culprit():
    lines = output_of(run("python", ROOT / "examples/text_agent.py", 3)).splitlines()
    assert [line.split()[-1] for line in lines] == ["Right."] * 3
