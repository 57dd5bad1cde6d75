"""A simulator that fails gives the usual errors, and leaves nothing behind."""

import subprocess

import pytest

import agentclient
from agentclient import EnvCrashedError, EnvRaisedError, EnvTimeoutError, RefusedError
from envserver.sdk import SDK_PATH
from tests.servers import ROOT, assert_one_clear_error, eventually, run
from tests.simulators.twins import action

FAULTS = {
    "fail": (EnvRaisedError, "failed in step: the mesh has folded"),
    "exit": (EnvCrashedError, "code 3"),
    "crash": (EnvCrashedError, "SIGSEGV"),
    "hang": (EnvTimeoutError, "timed out"),
    "babble": (EnvRaisedError, "broke the protocol.*Residual"),
}
CASES = [(form, fault) for form in ("library", "program") for fault in FAULTS]
CASES.remove(("library", "babble"))


def open_faulty(server, form, fault, **options):
    kwargs = [{}, {"fault": fault}, {}]
    timeout = 2 if fault == "hang" else 60
    envs = agentclient.make_vec(
        server.address, 3, env=form, env_kwargs=kwargs, timeout=timeout, **options
    )
    envs.reset(seed=[0, 0, 0])
    envs.step_many([action(0, 3)] * 2)
    return envs


def assert_nothing_is_left(server):
    def programs():
        return [each for each in server.descendants() if each.name() in ("walker", "sleep")]

    eventually(lambda: not [*server.scratch.glob("*/scratch")] and not programs(), 15)


@pytest.mark.parametrize(("form", "fault"), CASES)
def test_a_fault_names_its_environment_and_its_cause(simulators, transport, form, fault):
    kind, words = FAULTS[fault]
    with (
        open_faulty(simulators, form, fault, transport=transport) as envs,
        pytest.raises(kind, match=f"environment 1 .*{words}") as caught,
    ):
        envs.step(action(2, 3))
    if form == "program" and fault != "fail":
        assert f"Its output ends:\nabout to {fault}" in str(caught.value)
    assert_nothing_is_left(simulators)


@pytest.mark.parametrize(("form", "fault"), [*CASES, ("script", "exit"), ("script", "hang")])
def test_a_vector_goes_on_after_a_fault(simulators, form, fault):
    with open_faulty(simulators, form, fault, on_failure="restart", workers=3) as envs:
        *_, truncated, infos = envs.step(action(2, 3))
        assert truncated.tolist() == infos["_env_failure"].tolist() == [False, True, False]
        assert envs.step(action(0, 3))[4]["steps"].tolist() == [4, 0, 4]
    assert_nothing_is_left(simulators)


def test_each_copy_has_a_folder_that_goes_even_if_its_worker_is_killed(simulators):
    with agentclient.make_vec(simulators.address, 3, env="script") as envs:
        envs.reset()
        assert len([*simulators.scratch.glob("*/scratch/mesh.dat")]) == 3
        for worker in simulators.workers():
            worker.kill()
        with pytest.raises(EnvCrashedError):
            envs.reset()
    assert_nothing_is_left(simulators)


def test_a_programs_prints_appear_at_once(simulators):
    with open_faulty(simulators, "program", "speak") as envs:
        envs.step(action(2, 3))
        eventually(lambda: "about to speak" in simulators.log)


@pytest.mark.parametrize("form", ["library", "program"])
def test_an_action_outside_its_choices_never_reaches_the_simulator(simulators, form):
    with open_faulty(simulators, form, "") as envs, pytest.raises(EnvRaisedError, match="choices"):
        envs.step(action(3, 3))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--exec", "true"], "before it had connected"),
        (["--exec", "sh -c 'echo no licence; exit 4'"], "code 4"),
        (["--exec", "./absent"], "there is no program ./absent"),
        (["--exec", "sleep 1 && sleep 2"], "put the rest in a script"),
        (["--env", "./libabsent.so"], "there is no file"),
        (["--env", "{library}", "--env-kwarg", "lenght=3"], "reads no argument lenght"),
        (["--exec", "{program}", "--env-kwarg", "length=far"], "must be a number, not 'far'"),
    ],
)
def test_a_mistake_stops_the_server_from_starting(walker_files, flags, words):
    flags = [each.format(library=walker_files[0], program=walker_files[1]) for each in flags]
    result = run("envserver", "--port=0", *flags)
    assert result.returncode != 0
    assert words in result.stderr


def test_a_program_that_never_connects_is_ended():
    result = run("envserver", "check", "--exec", "sleep 613", "--timeout", 2)
    assert "did not call envserver_connect" in result.stdout
    assert subprocess.run(["pgrep", "-xf", ".*sleep 613"]).returncode == 1


@pytest.mark.parametrize("flags", [["-DLIBRARY", "-shared", "-fPIC"], []])
def test_another_version_of_the_header_is_refused_in_words(tmp_path, flags):
    header = (SDK_PATH / "envserver.h").read_text()
    (tmp_path / "envserver.h").write_text(header.replace("VERSION 1\n", "VERSION 7\n"))
    built = tmp_path / ("new.so" if flags else "new")
    source = ROOT / "tests/simulators/walker.c"
    subprocess.run(["cc", f"-I{tmp_path}", *flags, source, "-o", built], check=True)
    result = run("envserver", "--port=0", "--env" if flags else "--exec", built)
    assert_one_clear_error(result, "built for version 7", "--sdk-path")


def test_a_program_that_is_started_by_hand_says_how_to_start_it(walker_files):
    result = subprocess.run(walker_files[1], capture_output=True, text=True)
    assert_one_clear_error(result, "envserver --exec")


def test_a_client_cannot_name_a_command(simulators, tmp_path):
    command = f"touch {tmp_path}/ran"
    with pytest.raises(RefusedError):
        agentclient.make(simulators.address, env=f"exec:{command}")
    with pytest.raises(RefusedError, match="only a server's operator"):
        agentclient.train(exec=command, server=simulators.address)
    assert not [*tmp_path.iterdir()]
