"""Announcements, and files of addresses."""

import socket
import threading

import pytest

import agentclient
from agentclient.servers.addresses import read_addresses
from tests.servers import Server, assert_one_clear_error, assert_succeeds, output_of, run


def test_a_directory_gives_its_live_servers_and_stale_files_are_ignored(addresses, folder, vacant):
    (folder / "killed.address").write_text(f"{vacant}\n")
    (folder / "damaged.address").write_bytes(b"\xff\0")
    (folder / "notes.txt").write_text("not an address")
    with agentclient.make_vec(f"@{folder}", 4) as envs:
        assert set(envs.addresses) == set(addresses)
    with pytest.raises(agentclient.ServerUnavailableError, match="only 3 of 4 servers answer"):
        agentclient.make_vec(f"@{folder}", 4, servers=4, timeout=1)
    result = run("agentclient-cpp", "train", f"--server=@{folder}", "--servers=4", "--timeout=1")
    assert_one_clear_error(result, "only 3 of 4 servers answer")


def test_a_learner_waits_for_a_server_whose_file_lasts_as_long_as_it_does(tmp_path):
    folder, opened = tmp_path / "not/yet", []
    learner = threading.Thread(
        target=lambda: opened.append(agentclient.make_vec(f"@{folder}", 1, servers=1))
    )
    learner.start()
    with Server("--env=CartPole-v1", "--announce", folder, "--advertise=localhost") as server:
        learner.join(30)
        address = server.address.replace("127.0.0.1", "localhost")
        assert opened[0].addresses == (address,)
        assert [path.read_text() for path in folder.iterdir()] == [f"{address}\n"]
        opened[0].close()
    assert not list(folder.iterdir())


def test_a_server_on_every_interface_announces_the_machines_name(tmp_path):
    from envserver.server.announcing import announced

    with announced(tmp_path, "0.0.0.0:7", None):
        assert read_addresses(*tmp_path.iterdir()) == [f"{socket.gethostname()}:7"]
    with pytest.raises(ValueError, match="without a port"), announced(tmp_path, "[::]:7", "a:8"):
        pass


def test_a_file_of_addresses_is_read_as_people_write_it(addresses, tmp_path):
    first, second, third = addresses
    text = f"\ufeff# our rack\r\n\r\n  {first}  # new\r\n{second},\t{third}\r\n{first}"
    (path := tmp_path / "servers.txt").write_bytes(text.encode())
    with agentclient.make_vec(f"@{path}", 4) as envs:
        assert envs.addresses == (first, second, second, third)
    flags = [f"--server=@{path}", "--steps=64", "--eval-episodes=0", "--first-ready"]
    result = run("agentclient-cpp", "train", *flags, "--transport=grpc", "--out", tmp_path / "run")
    assert f"3 servers at {', '.join(addresses)}" in result.stdout
    assert_succeeds(result)


def test_info_tells_of_each_listed_server(addresses, vacant, tmp_path):
    (path := tmp_path / "servers.txt").write_text(f"{addresses[0]} {vacant}")
    printed = output_of(run("agentclient", "info", f"@{path}"))
    assert f"at {addresses[0]}\nprotocol" in printed
    assert f"no server at {vacant}" in printed


@pytest.mark.parametrize("given", ["@", "@~nobody-at-all/x", "@" + "x" * 5000, []])
def test_what_names_no_server_is_refused(given):
    with pytest.raises(agentclient.RefusedError):
        agentclient.make_vec(given, 2)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "cannot read"),
        (b"# nobody\n", "holds no address"),
        (b"127.0.0.1:1\nnode7\n", "HOST:PORT"),
        ("127.0.0.1:1\n".encode("utf-16"), "UTF-8"),
        (b"127.0.0.1:1\n" * 100_000, "limit"),
    ],
    ids=["missing", "empty", "portless", "utf-16", "huge"],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, contents, cause):
    path = tmp_path / "servers.txt"
    if contents:
        path.write_bytes(contents)
    with pytest.raises(agentclient.RefusedError, match=cause):
        agentclient.make_vec(f"@{path}", 2)
    assert_one_clear_error(run("agentclient-cpp", "train", f"--server=@{path}"), cause, str(path))
