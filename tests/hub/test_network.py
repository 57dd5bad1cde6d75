"""Where the hub can be reached, and under which names."""

import pytest
import trustme

from tests.fleet.namespaces import last_line, run_apart
from tests.servers import assert_one_clear_error, run

pytestmark = pytest.mark.extended

TLS = ["--tls-cert=hub.pem", "--tls-key=hub.pem"]


@pytest.mark.timeout(300)
def test_a_visitor_from_another_host_works_over_tls_and_reaches_only_the_proxy(tmp_path):
    outcome = last_line(run_apart("-m", "tests.hub.over_tls", tmp_path))
    assert outcome["reward"] == "1.0"
    assert outcome["published"].startswith("https://gallery--service.hub.example.org/")
    names = ["ann.hub.example.org", "gallery--service.hub.example.org", "hub.example.org"]
    assert outcome["logins"] == names
    assert outcome["listening"] > 3
    assert outcome["reachable"] == [443]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--host=0.0.0.0"], "needs TLS"),
        (["--host=0.0.0.0", "--trial"], "only on loopback"),
        (["--tls-cert=absent.pem"], "needs both"),
        (["--tls-cert=absent.pem", "--tls-key=absent.key"], "No such file"),
        (TLS, "--one-origin-allowing-impersonation lets a person's page act as any colleague"),
        ([*TLS, "--public-url=https://hub.example.org"], "and *.hub.example.org. It is for hub."),
        (["--public-url=http://hub.example.org"], "must begin with https://"),
        (["--public-url=https://10.0.0.1"], "expected a domain name"),
        (["--public-url=https://example.org/hub"], "and no path"),
    ],
)
def test_an_unsafe_address_is_refused_before_anything_is_made(tmp_path, flags, complaint):
    pem = tmp_path / "hub.pem"
    trustme.CA().issue_cert("hub.example.org").private_key_and_cert_chain_pem.write_to_path(pem)
    flags = [each.replace("hub.pem", str(pem)) for each in flags]
    result = run("envhub", "--data", tmp_path / "new", "--port=0", *flags)
    assert_one_clear_error(result, complaint)
    assert list(tmp_path.iterdir()) == [pem]
