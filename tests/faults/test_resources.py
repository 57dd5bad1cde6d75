"""Promises of time and of resources."""

import contextlib
import gc
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import agentclient
from envserver.link.kernel import kernel
from envserver.link.tickets import listener_address
from envserver.wire import envserver_pb2 as pb
from tests.servers import RawSession, Server, as_account, assert_succeeds, eventually, fake, run

CLIENT = """
import agentclient, sys, time
address, count, action = sys.argv[1], *map(int, sys.argv[2:])
envs = agentclient.make_vec(address, count, env="Puppet", workers=count, transport="grpc")
envs.reset()
envs.send([action] * count)
envs.get_attr("level") if action == 0 else time.sleep(0.5)
print(flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize(("count", "action"), [(8, 5), (96, 0)], ids=["stuck", "many"])
def test_a_dead_clients_workers_end_together_and_not_one_after_another(count, action):
    with Server("--env", fake("Puppet")) as server:
        command = [sys.executable, "-c", CLIENT, server.address, str(count), str(action)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as client:
            client.stdout.readline()
            assert len(server.workers()) == count
            client.kill()
        eventually(lambda: not server.workers(), 12)  # One by one, the stuck ones would take 16 s.


def test_a_server_out_of_descriptors_refuses_names_the_limit_and_goes_on():
    limited = ["sh", "-c", 'ulimit -n 80; exec "$@"', "sh"]
    with Server("--env", fake("Gadget"), before=limited) as server:
        with pytest.raises(agentclient.RefusedError, match="ulimit -n"):
            agentclient.make_vec(server.address, 200, workers=200)
        eventually(lambda: not server.workers())
        with agentclient.make(server.address) as env:
            env.reset()


@pytest.mark.extended  # Only root can give a server an account, and so a limit, of its own.
def test_a_server_out_of_processes_refuses_keeps_its_sessions_and_recovers():
    limited = ["prlimit", "--nproc=70", *as_account(54000 + os.getpid() % 1000)]
    with Server("--env", fake("Gadget"), before=limited) as server, contextlib.ExitStack() as held:
        bystander = held.enter_context(agentclient.make(server.address, transport="grpc"))
        bystander.reset()

        def open_sessions():
            with contextlib.ExitStack() as sessions:
                for _ in range(70):
                    sessions.enter_context(agentclient.make(server.address, transport="tcp"))

        for too_much in (
            lambda: agentclient.make_vec(server.address, 100),
            lambda: [bystander.snapshot() for _ in range(100)],
            open_sessions,
        ):
            with pytest.raises(agentclient.RefusedError, match="ulimit -u"):
                too_much()
            bystander.step(0)
            gc.collect()
            eventually(lambda: len(server.descendants()) <= 4, 20)
            agentclient.make(server.address).close()
        assert Path(f"/proc/{bystander.pid()}/oom_score_adj").read_text() == "1000\n"


def test_a_server_that_is_full_of_sessions_keeps_descriptors_to_refuse_with():
    limited = ["sh", "-c", 'ulimit -n 100; exec "$@"', "sh"]
    with Server("--env", fake("Gadget"), before=limited) as server, contextlib.ExitStack() as held:
        envs = []
        with pytest.raises(agentclient.RefusedError, match="ulimit -n"):
            for _ in range(30):
                envs.append(held.enter_context(agentclient.make(server.address, transport="tcp")))
        assert [env.reset()[1] for env in envs] == [{}] * len(envs) != []


def test_a_client_out_of_descriptors_says_so(server):
    program = f"""
import agentclient, os, resource
agentclient.make({server.address!r}).close()
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
for spare in range(20):
    held = []
    try:
        while True:
            held.append(os.dup(0))
    except OSError:
        [os.close(held.pop()) for _ in range(spare)]
    try:
        agentclient.make({server.address!r}).close()
    except agentclient.RemoteError as error:
        print(error)
    [*map(os.close, held)]
"""
    result = run("python", "-c", program)
    assert_succeeds(result)
    assert "too many open files" in result.stdout


def test_idle_connections_take_a_bounded_number_of_threads_and_shut_nobody_out(transport):
    with Server("--env", fake("Gadget")) as server, contextlib.ExitStack() as held:
        opened = held.enter_context(RawSession(server.address)).open()
        for _ in range(300):
            idler = held.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            idler.connect(listener_address(opened.workers[0].ticket.listener))
            held.enter_context(socket.create_connection(("127.0.0.1", opened.step_ticket.port)))
        time.sleep(0.2)
        assert psutil.Process(server.process.pid).num_threads() < 200
        with agentclient.make(server.address, transport=transport) as env:
            env.reset()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/lab/job", {"lab/cpu.max": "100000 100000", "lab/job/cpu.max": "max 100000"}),
        ("0::/not/mounted", {"cpu.max": "50000 100000"}),
        (
            "4:cpu,cpuacct:/job\n3:memory:/job",
            {
                "cpu,cpuacct/job/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            },
        ),
    ],
    ids=["nested v2", "container", "v1"],
)
def test_a_cpu_quota_is_found_in_any_control_group(tmp_path, monkeypatch, membership, files):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64))
    assert kernel.usable_cpus(tmp_path) == 64
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **named}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert kernel.usable_cpus(tmp_path) == 1


def test_a_client_of_an_earlier_protocol_version_is_served(server):
    with RawSession(server.address) as session:
        assert session.open(protocol_version=0).environment.name == "CartPole-v1"
        assert session.command(reset=pb.Reset()).HasField("frame")
