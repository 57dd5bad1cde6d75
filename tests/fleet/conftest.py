import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import Server, fake

OFFERS = ["--env=CartPole-v1", f"--env={fake('Gadget')}"]
# A failure that comes just after an episode's end cuts nothing short, and so would not be counted.
OFFERS += [f"--env=Endless={fake('Gadget')}", "--env-kwarg=length=0"]


@contextlib.contextmanager
def started(*flags_of_each):
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as threads:
        yield list(threads.map(lambda flags: stack.enter_context(Server(*flags)), flags_of_each))


@pytest.fixture(scope="package")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("announced")


@pytest.fixture(scope="package")
def trio(folder):
    """Servers of one, two and one cores. The last has room for three environments."""
    limits = (["--cpus=1"], ["--cpus=2"], ["--cpus=1", "--max-envs=3"])
    with started(*([*OFFERS, "--announce", folder, *each] for each in limits)) as servers:
        yield servers


@pytest.fixture
def addresses(trio):
    return [server.address for server in trio]
