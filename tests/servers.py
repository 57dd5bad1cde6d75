"""Real server processes for the tests, and ways to watch them."""

import contextlib
import queue
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import grpc
import psutil

from envserver.link.kernel import kernel
from envserver.wire import envserver_pb2 as pb

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
STEPPER = ROOT / "build/cpp/client/stepper"


def as_account(number):
    """What comes before a command that is to run as another account, and still read our files."""
    rights = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
    return ["setpriv", f"--reuid={number}", *rights]


def fake(name):
    return f"{ROOT}/tests/fakes.py:{name}"


class Server:
    """The `envserver` command on a free loopback port."""

    def __init__(self, *flags, program=BIN / "envserver", before=(), **options):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        command = [*before, program, "--port", "0", *map(str, flags)]
        command += ["--insecure"] * (not kernel.CAN_TELL_OWNERS)
        self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log, **options)
        eventually(lambda: "listening on" in self.log or self.process.poll() is not None, 120)
        assert "listening on" in self.log, self.log
        self.address = re.search(r"listening on (\S+)", self.log)[1]

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def workers(self):
        return [each for each in self.descendants() if _name(each) == "env-worker"]

    def __enter__(self):
        return self

    def __exit__(self, kind=None, *exception):
        self.process.terminate()
        self.process.wait(20)
        if kind:  # A worker's last words are here alone.
            print(f"The log of {self.address} ends:\n{self.log[-4000:]}")
        self._log.close()


def _name(process):
    with contextlib.suppress(psutil.Error):
        return process.name()
    return ""


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def freeze(pid):
    """SIGSTOP alone is not enough: until one chosen thread gets a core, the others run on."""
    process = psutil.Process(pid)
    process.suspend()
    eventually(lambda: all(_is_still(thread.id) for thread in process.threads()))


def _is_still(thread_id):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(thread_id).status() == psutil.STATUS_STOPPED
    return True


def eventually(condition, seconds=5):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)


def run(program, *arguments, **options):
    command = [BIN / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=170, **options)


def compile_library(source, path):
    path.unlink(missing_ok=True)
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)
    return str(path)


def assert_succeeds(result):
    assert result.returncode == 0, result.stderr


def output_of(result):
    assert_succeeds(result)
    return result.stdout


def assert_one_clear_error(result, *fragments):
    assert result.returncode != 0
    assert len(result.stderr.strip().splitlines()) == 1, result.stderr
    for fragment in fragments:
        assert fragment in result.stderr


class RawSession:
    """A session's stream without agentclient, as a client in another language would have it."""

    def __init__(self, address, token=None):
        self._channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        self._requests = queue.SimpleQueue()
        method = self._channel.stream_stream(
            "/envserver.v1.EnvServer/Session", None, pb.Reply.FromString
        )
        metadata = [("authorization", f"Bearer {token}")] if token else None
        self.replies = method(iter(self._requests.get, None), timeout=120, metadata=metadata)

    def send(self, request):
        self._requests.put(request if isinstance(request, bytes) else request.SerializeToString())

    def ask(self, request):
        self.send(request)
        return next(self.replies)

    def open(self, **fields):
        return self.ask(pb.Request(open=pb.Open(**{"protocol_version": 1} | fields))).opened

    def command(self, **fields):
        commands = pb.Commands(commands=[pb.Command(**fields)])
        return self.ask(pb.Request(commands=commands)).results.results[0]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._requests.put(None)
        self._channel.close()
