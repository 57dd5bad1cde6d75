"""A scenario for test_launchers.py: two servers on other hosts, one of which is cut off a while."""

import contextlib
import json
import logging
import os
import subprocess
import sys
import time
from pathlib import Path

import trustme

import agentclient
from tests.servers import Server, eventually


def shell(script):
    subprocess.run(script, shell=True, check=True)


@contextlib.contextmanager
def host(number, folder, authority):
    """A server in a namespace of its own, at the far end of the link `to{number}`."""
    ip = f"10.9.{number}.2"
    authority.issue_cert(ip).private_key_and_cert_chain_pem.write_to_path(
        pem := folder / f"{ip}.pem"
    )
    with subprocess.Popen(["unshare", "--net", "sleep", "600"]) as holder:
        namespace = Path(f"/proc/{holder.pid}/ns/net")
        eventually(lambda: namespace.readlink() != Path("/proc/self/ns/net").readlink())
        inside = ["nsenter", f"--net={namespace}"]
        shell(
            f"ip link add to{number} type veth peer name eth0 netns {holder.pid}"
            f" && ip address add 10.9.{number}.1/24 dev to{number} && ip link set to{number} up"
            f" && {' '.join(inside)} sh -c 'ip address add {ip}/24 dev eth0 && ip link set eth0 up'"
        )
        flags = ["--env=CartPole-v1", "--cpus=1", "--host", ip, "--tls-cert", pem, "--tls-key", pem]
        try:
            with Server(*flags, before=inside) as server:
                yield (
                    server,
                    lambda verb: shell(f"{' '.join(inside)} ip address {verb} {ip}/24 dev eth0"),
                )
        finally:
            holder.kill()


def main(folder):
    authority, news = trustme.CA(), []
    os.environ["ENVSERVER_TOKEN"] = "open-sesame"
    logging.getLogger("agentclient").addFilter(lambda record: news.append(record.getMessage()))
    with host(1, folder, authority) as (near, _), host(2, folder, authority) as (far, address):
        # Without its address a host drops packets in silence, as behind a broken switch.
        plan = ["del", "add"]

        def cut_and_heal(progress):
            if plan and progress.steps > (3000 if len(plan) == 2 else 9000):
                address(plan.pop(0))
            if not plan and len(news) < 2:
                time.sleep(0.1)  # Or a quick run could end before the server has been found again.

        summary = agentclient.train(
            server=[near.address, far.address],
            tls=agentclient.Tls(ca=authority.cert_pem.bytes()),
            timeout=4,
            out=folder / "run",
            callback=cut_and_heal,
            steps=int(sys.argv[2]),
            eval_episodes=10,
        )
    print(json.dumps(summary | {"news": news, "far": far.address}, default=str))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
