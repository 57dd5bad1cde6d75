"""A scenario for test_network.py: a hub with TLS, and a visitor in a second network namespace."""

import contextlib
import json
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import trustme

from tests.hub import browsers
from tests.hub.hubs import Hub
from tests.hub.people import Person
from tests.servers import eventually

DOMAIN, HUB_IP, VISITOR_IP = "hub.example.org", "10.9.0.1", "10.9.0.2"
URL = f"https://{DOMAIN}"


def serve(folder):
    authority, pem = trustme.CA(), folder / "hub.pem"
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert(DOMAIN, f"*.{DOMAIN}").private_key_and_cert_chain_pem.write_to_path(pem)
    with contextlib.ExitStack() as cleanup:
        inside = second_namespace(cleanup)
        hub = cleanup.enter_context(Hub("CartPole-v1"))
        tls = [f"--tls-cert={pem}", f"--tls-key={pem}"]
        hub.start("--host=0.0.0.0", "--port=443", f"--public-url={URL}", *tls)
        assert hub.url == URL
        processes = [psutil.Process(hub.process.pid), *hub.processes()]
        ports = {
            each.laddr.port
            for process in processes
            for each in process.net_connections()
            if each.status == "LISTEN"
        }
        order = json.dumps({"password": hub.admin_password, "ports": sorted(ports)})
        command = [*inside, sys.executable, "-m", __spec__.name, folder, "visit"]
        subprocess.run(command, input=order, text=True, check=True, timeout=200)


def second_namespace(cleanup):
    """The words that run a command in it."""
    holder = cleanup.enter_context(subprocess.Popen(["unshare", "--net", "sleep", "600"]))
    cleanup.callback(holder.kill)
    namespace = Path(f"/proc/{holder.pid}/ns/net")
    eventually(lambda: namespace.readlink() != Path("/proc/self/ns/net").readlink())
    inside = ["nsenter", f"--net={namespace}"]
    for before, command in [
        ([], f"link add visitor type veth peer name eth0 netns {holder.pid}"),
        ([], f"address add {HUB_IP}/24 dev visitor"),
        ([], "link set visitor up"),
        (inside, f"address add {VISITOR_IP}/24 dev eth0"),
        (inside, "link set eth0 up"),
        (inside, "link set lo up"),
    ]:
        subprocess.run([*before, "ip", *command.split()], check=True)
    return inside


def visit(folder, password, ports):
    trust = {"ca": folder / "ca.pem", "address": HUB_IP}
    ann = Person(URL, "ann", **trust)
    ann.sign_up()
    Person(URL, "admin", password, **trust).log_in().decide("ann", "approve").raise_for_status()
    ann.log_in().start_workspace()
    steps = ann.run(
        "import agentclient; env = agentclient.make(); env.reset(); print(env.step(0)[1])"
    )
    with browsers.chromium(f"--host-resolver-rules=MAP *{DOMAIN} {HUB_IP}") as browser:
        # Chromium cannot be given an authority. The requests above have checked the certificate.
        profile = browsers.new_profile(browser, URL, ignore_https_errors=True)
        page = browsers.open_projects(profile.new_page(), ann)
        page.get_by_label("Name").fill("far")
        browsers.click(page, "Create")
        published = browsers.publish(page)
        cookies = {each["name"]: each for each in profile.cookies()}
        browsers.click(page, "Log out")
        browsers.see(page.get_by_role("button", name="Sign In"))
    eventually(lambda: ann.get("api/kernels").status_code == 403, 60)
    logins = [each for name, each in cookies.items() if name.startswith("__Host-")]
    outcome = {
        "reward": steps,
        "published": published,
        "logins": sorted({each["domain"] for each in logins if each["secure"]}),
        "reachable": [port for port in ports if is_reachable(port)],
        "listening": len(ports),
    }
    print(json.dumps(outcome))


def is_reachable(port):
    with contextlib.suppress(OSError), socket.create_connection((HUB_IP, port), 5):
        return True
    return False


if __name__ == "__main__":
    if sys.argv[2:]:
        visit(Path(sys.argv[1]), **json.load(sys.stdin))
    else:
        serve(Path(sys.argv[1]))
