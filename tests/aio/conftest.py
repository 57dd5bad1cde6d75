import asyncio
import inspect

import pytest

import agentclient
from tests.servers import fake


def pytest_pyfunc_call(pyfuncitem):
    """Runs a test that is a coroutine."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    asyncio.run(
        test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters})
    )
    return True


@pytest.fixture(scope="package")
def puppets():
    """A server of Puppets, whose making does what the file `orders` says."""
    with agentclient.launch(fake("Puppet"), allow_kwargs=["orders"], max_message_mb=4) as launched:
        yield launched
