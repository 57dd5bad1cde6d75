import contextlib
import gc
import os
import pickle
import signal
import socket
import threading

import hypothesis
import pytest

os.environ |= {"MUJOCO_GL": "osmesa", "SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
os.environ["OMP_NUM_THREADS"] = "1"  # Tests run side by side, where torch's threads only contend.
for variable in ("ENVSERVER_TOKEN", "ENVSERVER_ADDRESS"):
    os.environ.pop(variable, None)
# A shell's background job ignores Ctrl-C, and so would every process that a test sends one.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("tests.exact", "tests.servers")

import agentclient  # noqa: E402
from tests import fakes  # noqa: E402
from tests.certificates import write_certificates  # noqa: E402
from tests.servers import ROOT, Server, fake  # noqa: E402
from tests.simulators.building import build_walkers  # noqa: E402

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Holds the files through which tests instruct the shared server's environments."""
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="session")
def server(folder):
    (folder / "script").write_bytes(pickle.dumps({}))
    with Server(
        *("--env", "CartPole-v1", "--env", "Pendulum-v1"),
        *("--env", fake("Scripted"), "--env-kwarg", f"path={folder / 'script'}"),
        *("--env", fake("Gadget"), "--env-kwarg", f"orders={folder / 'orders'}"),
        *("--env", f"Isolated={fake('Gadget')}", "--isolate"),
        *("--env", "Native=CartPole-v1", "--native-vector"),
        *(
            f"--env={fake(name)}"
            for name in ("Puppet", "Reuser", "Unsendable", "Treadmill", "endless")
        ),
        cwd=ROOT,  # Scripts may name classes of tests.fakes.
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    ) as started:
        yield started


@pytest.fixture(params=["shm", "tcp", "grpc"])
def transport(request):
    return request.param


@pytest.fixture
def closing():
    """Closes what it is given when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda env: stack.enter_context(contextlib.closing(env))


@pytest.fixture
def ctrl_c_after():
    """The collector rests meanwhile, because Python drops what is raised in a finaliser."""

    def start(seconds):
        gc.disable()
        main = threading.main_thread().ident
        threading.Timer(seconds, signal.pthread_kill, [main, signal.SIGINT]).start()

    yield start
    gc.enable()


@pytest.fixture
def make(server, transport, closing):
    def make(env, **options):
        return closing(agentclient.make(server.address, env=env, transport=transport, **options))

    return make


@pytest.fixture
def make_vec(server, transport, closing):
    def make_vec(env, num_envs, **options):
        options |= {"env": env, "transport": transport}
        return closing(agentclient.make_vec(server.address, num_envs, **options))

    return make_vec


@pytest.fixture
def script(folder):
    """Sets what the next Scripted environments do, and returns a maker of local ones."""

    def script(**entries):
        (folder / "script").write_bytes(pickle.dumps(entries))
        return lambda **options: fakes.Scripted(folder / "script", **options)

    return script


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """A folder of certificates, with a file named token."""
    folder = write_certificates(tmp_path_factory.mktemp("keys"))
    (folder / "token").write_text("open-sesame\n")
    return folder


@pytest.fixture(scope="session")
def guarded(keys):
    """A server with a token and mutual TLS."""
    with Server(
        *(
            "--env",
            "CartPole-v1",
            "--token-file",
            keys / "token",
            "--tls-client-ca",
            keys / "ca.pem",
        ),
        *("--tls-cert", keys / "server.pem", "--tls-key", keys / "server.key"),
    ) as started:
        yield started


@pytest.fixture
def vacant():
    """An address at which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(scope="session")
def quizzes():
    """A server that offers each of the quizzes as OBSERVE-ACT."""
    flags = []
    for observe, act in fakes.QUIZZES:
        flags += [f"--env={observe}-{act}={fake('Quiz')}"]
        flags += [f"--env-kwarg=observe={observe}", f"--env-kwarg=act={act}"]
    with Server(*flags) as started:
        yield started


@pytest.fixture(scope="session")
def walker_files(tmp_path_factory):
    """A simulator in C, as a library and as a program."""
    return build_walkers(tmp_path_factory.mktemp("walkers"))


@pytest.fixture(scope="session")
def simulators(walker_files, tmp_path_factory):
    """A server with each form of that simulator. Its temporary files are in `scratch`."""
    library, program = walker_files
    (script := program.with_name("start.sh")).write_text(f"#!/bin/sh\nsleep 600 &\n{program}\n")
    script.chmod(0o755)
    specs = {"library": library, "program": f"exec:{program}", "script": f"exec:{script}"}
    specs["once"] = f"exec:{program} --once"
    flags = [
        flag
        for name, spec in specs.items()
        for flag in (f"--env={name}={spec}", "--allow-kwarg=fault", "--allow-kwarg=length")
    ]
    scratch = tmp_path_factory.mktemp("s")
    with Server(*flags, env=os.environ | {"TMPDIR": str(scratch)}) as started:
        started.scratch = scratch
        yield started
