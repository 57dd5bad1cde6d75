"""What goes wrong in one session leaves the others on its connection alone."""

import asyncio
import gc
import os
import signal

import psutil
import pytest

import agentclient
from agentclient import aio
from tests.servers import eventually, fake, is_gone, output_of, run

RAISE, EXIT, SEGFAULT, HANG = 2, 3, 4, 5  # A Puppet's actions.


async def started(address, **options):
    env = await aio.make(address, **options)
    await env.reset()
    return env


async def assert_all_works(address):
    async with await started(address) as env, await env.clone() as clone:
        assert (await clone.step(0))[4]["t"] == 1


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def workers_of(server):
    children = psutil.Process(server.pid).children()
    return [each for each in children if not is_gone(each.pid) and _is_worker(each)]


def _is_worker(process):
    try:
        return process.name() == "env-worker"
    except psutil.NoSuchProcess:
        return False


async def test_hangs_in_making_stepping_and_closing_hold_up_no_other_session(puppets, tmp_path):
    (orders := tmp_path / "orders").write_text("hang")
    address = puppets.address
    stepping, closing, other = [await started(address, timeout=None) for _ in range(3)]
    await closing.set_attr("faults", {"close": "hang"})
    making = aio.make(address, env_kwargs={"orders": str(orders)}, timeout=None)
    hanging = [*map(asyncio.create_task, [making, stepping.step(HANG), closing.close()])]
    await asyncio.sleep(0)
    await assert_all_works(address)
    assert not any(task.done() for task in hanging)

    await asyncio.gather(*map(cancel, hanging))
    with pytest.raises(agentclient.SessionClosedError, match="CancelledError"):
        await stepping.step(0)
    eventually(lambda: len(workers_of(puppets)) == 1, 60)
    assert (await other.step(0))[4]["t"] == 1
    await other.close()


async def test_a_call_that_is_cancelled_before_its_turn_ends_nothing(puppets):
    async with await started(puppets.address) as env:
        first, second = (asyncio.create_task(env.step(0)) for _ in range(2))
        await asyncio.sleep(0)
        await cancel(second)
        await first
        assert (await env.step(0))[4]["t"] == 2


@pytest.mark.parametrize("cancelled_after", [0, 0.002, 0.01, 0.03])
async def test_a_cancelled_make_or_clone_leaves_no_process(puppets, cancelled_after):
    env = await started(puppets.address)
    tasks = [asyncio.create_task(each) for each in (aio.make(puppets.address), env.clone())]
    await asyncio.sleep(cancelled_after)
    for task in tasks:
        task.cancel()
    for outcome in [env, *await asyncio.gather(*tasks, return_exceptions=True)]:
        if not isinstance(outcome, asyncio.CancelledError):
            await outcome.close()
    eventually(lambda: not workers_of(puppets), 60)


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (RAISE, agentclient.EnvRaisedError, "the reactor melted"),
        (SEGFAULT, agentclient.EnvCrashedError, "SIGSEGV"),
        (HANG, agentclient.EnvTimeoutError, "misbehave"),
    ],
)
async def test_a_failure_is_explained_to_its_own_caller_alone(puppets, action, error, words):
    async with await started(puppets.address) as other:
        async with await started(puppets.address, timeout=5 if action == HANG else 120) as env:
            with pytest.raises(error, match=words):
                await env.step(action)
        assert (await other.step(0))[4]["t"] == 1


async def test_a_session_that_cannot_open_leaves_the_connection_to_the_others(puppets, tmp_path):
    (orders := tmp_path / "orders").write_text("raise")
    async with await started(puppets.address) as other:
        with pytest.raises(agentclient.EnvRaisedError, match="the reactor melted"):
            await aio.make(puppets.address, env_kwargs={"orders": str(orders)})
        with pytest.raises(agentclient.RefusedError, match="offers no environment 'Pong'"):
            await aio.make(puppets.address, env="Pong")
        with pytest.raises(agentclient.RefusedError, match="--max-message-mb"):
            await aio.make(puppets.address, env_kwargs={"orders": bytes(5 * 2**20)})
        assert (await other.step(0))[4]["t"] == 1
    with pytest.raises(agentclient.RefusedError, match="offers no environment 'Pong'"):
        await aio.make(puppets.address, env="Pong")


async def test_an_environment_that_is_collected_ends_its_session(puppets):
    env = await aio.make(puppets.address)
    pid = await env.call("pid")
    del env
    gc.collect()
    eventually(lambda: is_gone(pid), 60)


async def test_a_lost_server_fails_every_session():
    with agentclient.launch(fake("Puppet")) as server:
        busy, idle = [await started(server.address) for _ in range(2)]
        step = asyncio.create_task(busy.step(HANG))
        await idle.step(0)
        os.kill(server.pid, signal.SIGKILL)
        for call in (step, idle.step(0)):
            with pytest.raises(agentclient.ServerUnavailableError):
                await call
        await asyncio.gather(busy.close(), idle.close())


async def test_all_who_ask_hear_that_there_is_no_server(vacant):
    errors = await asyncio.gather(*(aio.make(vacant) for _ in range(3)), return_exceptions=True)
    assert all(f"no server at {vacant}" in str(each) for each in errors)


@pytest.mark.parametrize("ending", ["", "os._exit(0)"])
def test_a_program_that_closes_nothing_exits_and_leaves_no_worker(puppets, ending):
    program = f"""
import asyncio, os, agentclient
async def main():
    return await asyncio.gather(*(agentclient.aio.make({puppets.address!r}) for _ in range(3)))
envs = asyncio.run(main())
print(asyncio.run(envs[0].call("pid")), flush=True)
{ending}"""
    result = run("python", "-c", program)
    assert int(output_of(result)) and result.stderr == ""
    eventually(lambda: not workers_of(puppets), 60)
