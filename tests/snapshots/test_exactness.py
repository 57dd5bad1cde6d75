"""What a fork alone would get wrong: handlers, threads, buffers and finalisers."""

import gzip
import multiprocessing

import pytest

import agentclient
from tests.fakes import Gadget
from tests.servers import ROOT, Server, compile_library, eventually

GENERATOR = """
#include <pthread.h>
static int state;
static void reseed(void) { state = 1000; }
__attribute__((constructor)) static void start(void) { pthread_atfork(0, 0, reseed); }
int next(void) { return ++state; }
"""


@pytest.fixture(scope="module")
def server():
    with Server("--env", "tests.snapshots.entangled:Entangled", cwd=ROOT) as started:
        yield started


@pytest.fixture
def env(server, closing):
    return closing(agentclient.make(server.address))


def test_a_librarys_fork_handler_does_not_run_in_a_copy(env, tmp_path, closing):
    env.take("library", compile_library(GENERATOR, tmp_path / "libdice.so"))
    assert env.next_number() == 1
    snapshot, twin = env.snapshot(), closing(env.clone())
    for _ in range(2):
        assert env.next_number() == 2
        env.restore(snapshot)
    assert twin.next_number() == 2


def test_a_copy_never_lacks_the_work_of_a_thread_that_was_about_to_end(env):
    env.take("brief thread", "")
    snapshots = []

    def is_taken():
        try:
            snapshots.append(env.snapshot())
        except agentclient.RefusedError:  # The machine is busy, and the thread has not ended yet.
            return False
        return True

    eventually(is_taken)
    env.restore(snapshots[0])
    assert env.level == 2


def test_torchs_threads_are_ended_and_return(env):
    env.run_network()
    snapshot, future = env.snapshot(), env.run_network()
    env.restore(snapshot)
    assert env.run_network() == future


def test_an_open_folder_has_a_position_in_each_copy(env, tmp_path):
    env.take("folder", str(tmp_path))
    snapshot = env.snapshot()
    assert env.seek(1) == 1
    env.restore(snapshot)
    assert env.seek(0) == 0


@pytest.mark.parametrize(("kind", "open_log"), [("log", open), ("compressed log", gzip.open)])
def test_a_logs_buffer_is_written_once(env, tmp_path, kind, open_log):
    env.take(kind, str(tmp_path / "log"))
    env.write("first")
    env.clone().close()
    if kind == "log":
        env.restore(env.snapshot())
    else:
        with pytest.raises(agentclient.RefusedError, match="write plain text"):
            env.snapshot()
    env.write("second")
    env.close()
    with open_log(tmp_path / "log", "rt") as log:
        assert log.read() == "first\nsecond\n"


@pytest.mark.parametrize("first", range(3))
def test_the_last_of_a_family_to_close_removes_its_folders(env, tmp_path, first):
    env.take("temporary folder", str(tmp_path))
    (shared,) = tmp_path.iterdir()
    (shared / "model.xml").touch()
    family = [env, twin := env.clone(), twin.clone()]
    twin.take("temporary folder", str(tmp_path))  # That lets go of the first.
    for member in family[first:] + family[:first]:
        assert (shared / "model.xml").exists()
        member.close()
    eventually(lambda: not any(tmp_path.iterdir()))


@pytest.mark.parametrize(
    "make_shared",
    [lambda: multiprocessing.RawValue("i"), multiprocessing.SimpleQueue],
    ids=["value", "queue"],
)
def test_a_drop_in_refuses_what_an_environment_shares_with_the_program(closing, make_shared):
    shared = make_shared()

    def make():
        env = Gadget()
        env.shared = shared
        return env

    closing(agentclient.AsyncVectorEnv([Gadget], context="fork")).snapshot()
    with pytest.raises(agentclient.RefusedError, match="shares with the program"):
        closing(agentclient.AsyncVectorEnv([make], context="fork")).snapshot()
