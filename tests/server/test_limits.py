import re
import urllib.request

import numpy as np
import pytest
from gymnasium import spaces

import agentclient
from tests.servers import Server, fake


@pytest.fixture(scope="module")
def small(folder, server):
    with Server(
        *(
            "--env",
            fake("Gadget"),
            "--env",
            fake("Scripted"),
            "--env-kwarg",
            f"path={folder / 'script'}",
        ),
        *("--max-sessions", 2, "--max-envs", 10, "--max-workers", 3, "--max-message-mb", 1),
    ) as started:
        yield started


def test_past_a_limit_the_refusal_names_it_and_a_freed_place_can_be_taken_at_once(small):
    with pytest.raises(agentclient.RefusedError, match=r"environments is 10 \(--max-envs\)"):
        agentclient.make_vec(small.address, 2**31 - 1)
    with pytest.raises(agentclient.RefusedError, match=r"workers is 3 \(--max-workers\)"):
        agentclient.make_vec(small.address, 4, workers=4)
    with agentclient.make(small.address):
        with (
            agentclient.make(small.address),
            pytest.raises(agentclient.RefusedError, match=r"sessions is 2 \(--max-sessions\)"),
        ):
            agentclient.make(small.address)
        agentclient.make(small.address).close()


def test_a_message_past_the_limit_names_both_sizes_and_the_session_goes_on(small, transport):
    both_sizes = r"of 2000\d\d\d bytes.* limit of 1048576.*--max-message-mb"
    with agentclient.make(small.address, transport=transport) as env:
        with pytest.raises(agentclient.RefusedError, match=both_sizes):
            env.set_attr("level", bytes(2_000_000))
        with pytest.raises(agentclient.EnvRaisedError, match=both_sizes):
            env.call("blob", 2_000_000)
        assert len(env.call("blob", 1_000_000)) == 1_000_000


def test_the_limit_is_on_one_workers_frame_and_not_on_the_batch(small, script, transport):
    image = spaces.Box(0, 255, (600_000,), np.uint8)
    script(observation_space=image, action_space=image)
    options = {"env": "Scripted", "transport": transport}
    with pytest.raises(agentclient.RefusedError, match="use more workers"):
        agentclient.make_vec(small.address, 3, workers=1, **options)
    with agentclient.make_vec(small.address, 3, workers=3, **options) as envs:
        assert envs.step(envs.reset()[0])[0].shape == (3, 600_000)


def test_nesting_past_the_limit_is_refused(make):
    options = {}
    for _ in range(70):
        options = {"inner": options}
    env = make("Gadget")
    with pytest.raises(agentclient.RefusedError, match="more than 64 levels"):
        env.reset(options=options)
    env.reset()


def test_a_peers_text_stays_text_in_the_log(small):
    with pytest.raises(agentclient.RefusedError):
        agentclient.make(small.address, env="x\nforged line\x1b[2J" + "y" * 100_000)
    assert r"x\nforged line\x1b[2J" in small.log
    assert "\x1b" not in small.log


def test_metrics_count_steps_over_either_transport_and_restarts(transport):
    with Server("--env", fake("Gadget"), "--metrics-port", 0) as server:

        def metrics():
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            page = opener.open(re.search(r"metrics at (\S+)", server.log)[1]).read().decode()
            return {
                k: float(v) for k, v in re.findall(r'envserver_(\w+){env="Gadget"} (\S+)', page)
            }

        with agentclient.make_vec(
            server.address, 2, workers=1, transport=transport, on_failure="restart"
        ) as envs:
            envs.set_attr("delay", 0.01)
            envs.reset()
            for _ in range(3):
                envs.step([0, 0])
            now = metrics()
            assert (now["sessions"], now["steps_total"], now["restarts_total"]) == (1, 6, 0)
            assert now["step_seconds_total"] >= 0.06
            server.workers()[0].kill()
            envs.step([0, 0])
        now = metrics()
        assert (now["sessions"], now["sessions_opened_total"], now["restarts_total"]) == (0, 1, 1)
        assert now["steps_total"] >= 6
