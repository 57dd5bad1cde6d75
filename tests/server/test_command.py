"""The `envserver` command, and `agentclient info`."""

import os
import signal
import socket

import gymnasium
import pytest

import agentclient
from envserver.link.kernel import kernel
from envserver.text.pairs import parse_pairs
from tests.exact import assert_same_episodes
from tests.servers import ROOT, Server, assert_one_clear_error, fake, is_gone, output_of, run


def test_every_form_of_env_loads_and_options_bind_to_the_env_before_them(closing):
    with Server(
        *("--env", "Pendulum-v1", "--env-kwarg", "g=2.5", "--wrapper", fake("Doubled")),
        *("--env", "plain=gymnasium.envs:Pendulum-v1"),
        *("--env", "tests.fakes:long_gadget"),
        *("--env", fake("Gadget"), "--env-kwarg", "length=2"),
        cwd=ROOT,
    ) as server:

        def make(name=None):
            return closing(agentclient.make(server.address, env=name))

        doubled = gymnasium.wrappers.TransformReward(
            gymnasium.make("Pendulum-v1", g=2.5), lambda r: 2 * r
        )
        assert_same_episodes(make(), doubled, 5)
        assert_same_episodes(make("plain"), gymnasium.make("Pendulum-v1"), 5)
        assert [make(name).get_attr("length") for name in ("long_gadget", "Gadget")] == [1000, 2]


def test_values_are_python_literals_or_json_or_else_text():
    pairs = [
        "a=1",
        "b=False",
        "c=false",
        "d=(1, 2)",
        "e=4x4",
        "f=x=y",
        "g='1'",
        'h={"k": null}',
        "i=",
    ]
    expected = [1, False, False, (1, 2), "4x4", "x=y", "1", {"k": None}, ""]
    assert list(parse_pairs(pairs).values()) == expected


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--env", "Cartpole-v1"], "Did you mean CartPole-v1"),
        (["--env", "ALE/Pong-v5"], "name the package too: ale_py:ALE/Pong-v5"),
        (["--env", "no_such_package:Thing-v0"], "No module named 'no_such_package'"),
        (["--env", "absent.py:make"], "there is no file absent.py"),
        (["--env", fake("Gadjet")], "Did you mean Gadget"),
        (["--env", "builtins:dict"], "gave a dict, not Gymnasium's Env"),
        (["--env", "CartPole-v1", "--env-kwarg", "gravity=1"], "unexpected keyword argument"),
        (["--env", "CartPole-v1", "--env-kwarg", "gravity"], "expected K=V"),
        (["--env", "CartPole-v1", "--wrapper", "gymnasium.wrappers:TimeLimt"], "mean TimeLimit"),
        (["--isolate", "--env", "CartPole-v1"], "must follow the --env"),
        (["--env", "CartPole-v1", "--env", "CartPole-v1"], "use --env NAME=SPEC"),
        (["--env", "CartPole-v1", "--prot", "1"], "did you mean --port"),
        (["--env", "CartPole-v1", "--port", "70000"], "from 0 to 65535"),
        (["--env", "CartPole-v1", "--max-worker-memory-mb", "9"], "a new worker takes"),
        ([], "with --env or --exec"),
    ],
    ids=str,
)
def test_a_mistake_gets_one_clear_message(flags, complaint):
    assert_one_clear_error(run("envserver", "--port", "0", *flags), complaint)


def test_a_port_in_use_is_not_shared(server):
    result = run("envserver", "--env", "CartPole-v1", "--port", server.address.split(":")[1])
    assert_one_clear_error(result, f"cannot listen on {server.address}: Address already in use")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_it_logs_sessions_and_stops_cleanly_on_a_signal(number, transport):
    with Server("--env", "CartPole-v1", "--host", "localhost") as server:
        assert server.address.startswith("127.0.0.1:")
        env = agentclient.make(server.address, transport=transport)
        env.reset(), env.step(0)
        children = server.descendants()
        server.process.send_signal(number)
        assert server.process.wait(10) == 0
        assert all(is_gone(child.pid) for child in children)
        assert "session 1 opened for 127.0.0.1" in server.log
        assert "session 1 closed: 1 steps" in server.log
        assert "Traceback" not in server.log
        with pytest.raises(agentclient.ServerUnavailableError, match=server.address):
            env.step(0)
        env.close()


@pytest.mark.parametrize(
    ("membership", "files", "limited"),
    [
        ("0::/", {"cpu.max": "50000 100000\n"}, True),
        ("0::/jobs/7", {"jobs/cpu.max": "50000 100000", "jobs/7/cpu.max": "max 100000"}, True),
        (
            "4:cpu,cpuacct:/docker/ab",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
                "cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            },
            True,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, False),
        ("0::/", {"cpu.max": "max 100000\n"}, False),
    ],
)
def test_a_quota_limits_the_default_number_of_workers(tmp_path, membership, files, limited):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": f"{membership}\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert kernel.usable_cpus(tmp_path) == (1 if limited else len(os.sched_getaffinity(0)))


def test_info_shows_what_is_offered(server):
    shown = output_of(run("agentclient", "info", server.address))
    for fact in ("protocol version 1", "Pendulum-v1", "Discrete(2)", "475", "rgb_array"):
        assert fact in shown


def test_no_server_and_a_bad_address_get_clear_messages():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        assert_one_clear_error(run("agentclient", "info", address), f"no server at {address}")
        reserved.listen()
        with pytest.raises(agentclient.ServerUnavailableError, match="does not answer"):
            agentclient.make(address, timeout=0.5)
    assert_one_clear_error(run("agentclient", "info", "50051"), "an address is HOST:PORT")


def test_a_client_can_open_only_what_is_offered(server):
    for name in ("Acrobot-v1", "os:system", fake("Rude")):
        with pytest.raises(
            agentclient.RefusedError, match=r"offers no environment .* it offers CartPole-v1"
        ):
            agentclient.make(server.address, env=name)
    with pytest.raises(agentclient.RefusedError, match="has no render mode 'ansi'"):
        agentclient.make(server.address, render_mode="ansi")


def test_a_proxy_does_not_capture_loopback(server, monkeypatch):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.delenv("no_proxy", raising=False)
        with agentclient.make(server.address) as env:
            assert env.spec.id == "CartPole-v1"


def test_launch_passes_options_and_stops_its_server():
    with agentclient.launch(
        fake("Gadget"), env_kwargs={"length": "7"}, wrappers=[fake("Doubled")]
    ) as server:
        with agentclient.make(server.address) as env:
            env.reset()
            assert (env.get_attr("length"), env.step(1)[1]) == ("7", 2)
        assert not is_gone(server.pid)
    assert is_gone(server.pid)
    with pytest.raises(agentclient.ServerUnavailableError, match="Did you mean Acrobot-v1"):
        agentclient.launch("Acrobat-v1")
