from urllib.parse import urlsplit

import pytest

from tests.hub.browsers import chromium, new_profile
from tests.hub.hubs import Hub


@pytest.fixture(scope="session")
def hub():
    with Hub("CartPole-v1", "InvertedPendulum-v5", max_envs=20) as new:
        yield new.start()
        assert "Traceback" not in new.output


@pytest.fixture(scope="session")
def admin(hub):
    return hub.admin()


@pytest.fixture(scope="session")
def ann(hub, admin):
    return hub.member("ann", admin).start_workspace()


@pytest.fixture(scope="session")
def bob(hub, admin):
    return hub.member("bob", admin).start_workspace()


@pytest.fixture(scope="module")
def browser():
    with chromium() as new:
        yield new


@pytest.fixture
def new_page(hub, browser):
    """Each in a browser profile of its own. None may open a dialog or reach outside the hub."""
    faults, profiles = [], []

    def note(request):
        url = urlsplit(request.url)
        if url.scheme == "http" and f".{url.netloc}".endswith(f".{urlsplit(hub.url).netloc}"):
            return
        if url.scheme not in ("blob", "data"):
            faults.append(request.url)

    def new_page(**options):
        profiles.append(profile := new_profile(browser, hub.url, **options))
        profile.on("request", note)
        profile.on("dialog", faults.append)
        return profile.new_page()

    yield new_page
    for profile in profiles:
        profile.close()
    assert not faults
