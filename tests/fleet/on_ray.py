"""A scenario for test_launchers.py: two Ray nodes, one of which is removed during training."""

import http.server
import json
import os
import re
import sys
import threading
from pathlib import Path
from unittest import mock

import psutil
import pytest

import agentclient
from tests.servers import ROOT, assert_succeeds, eventually, run

OWN_ENV = "import gymnasium\ndef make():\n    return gymnasium.make('CartPole-v1')\n"
ARM_ENV = """
import pathlib, gymnasium
def make():
    return gymnasium.make(pathlib.Path("assets/arm.xml").read_text())
"""


def servers():
    return [
        each
        for each in psutil.process_iter(["cmdline"])
        if "--port=0" in (each.info["cmdline"] or [])
    ]


def keep_ray_at_home(home):
    """Ray would otherwise report its use, ask a cloud for metadata and probe a public address."""
    reports = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Thread(target=reports.serve_forever, daemon=True).start()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ |= {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{reports.server_port}",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


def use_a_working_dir_behind_a_proxy(project, address):
    import ray

    (project / "assets").mkdir(parents=True)
    (project / "assets/arm.xml").write_text("Pendulum-v1")
    (project / "arm.py").write_text(ARM_ENV)
    ray.init(address, runtime_env={"working_dir": str(project)})
    with (
        mock.patch.dict(os.environ, http_proxy="http://127.0.0.1:9"),
        agentclient.cluster.launch(f"{project}/arm.py:make") as cluster,
        agentclient.make_vec(cluster.addresses, 1, token=cluster.token, tls=cluster.tls) as envs,
    ):
        assert envs.single_observation_space.shape == (3,)
    run_the_manuals_example(project)
    ray.shutdown()


def run_the_manuals_example(project):
    """On fewer servers and cores."""
    page = (ROOT / "docs/scaling.md").read_text()
    example = re.search(r"```python\n(import agentclient.cluster.*?)```", page, re.DOTALL)[1]
    for old, new in ("my_env.py:Arm", f"{project}/arm.py:make"), ("=8", "=1"), (": 4}", ": 1}"):
        example = example.replace(old, new)
    exec(example.replace(", 32,", ", 2,"), names := {})
    assert names["envs"].num_envs == 2


def meet_another_release(folder, address):
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(
        "import sys; sys.modules['agentclient.servers.ray_actor'] = None"
    )
    on_the_nodes = {"runtime_env": {"env_vars": {"PYTHONPATH": str(folder)}}}
    with pytest.raises(agentclient.ServerUnavailableError, match=r"^.*same release.*\Z"):
        agentclient.cluster.launch("CartPole-v1", address=address, actor_options=on_the_nodes)


def main(folder):
    keep_ray_at_home(folder)
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 2**27}
    ray = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    doomed = ray.add_node(**node)
    meet_another_release(folder / "older", ray.address)
    (own := folder / "own.py").write_text(OWN_ENV)

    flags = ["--ray", ray.address, "--servers=2", f"--env={own}:make", "--out", folder / "brief"]
    result = run("agentclient", "train", *flags, "--steps=512", "--eval-episodes=1")
    assert "started 2 servers" in result.stdout, result.stderr
    assert_succeeds(result)
    eventually(lambda: not servers(), 10)

    with agentclient.cluster.launch(f"{own}:make", 2, address=ray.address) as cluster:
        own.unlink()  # A replacement has to do with what was sent along.
        first = set(cluster.addresses)
        with pytest.raises(agentclient.AccessDeniedError):
            agentclient.make_vec(cluster.addresses, 2, tls=cluster.tls)
        nodes = [doomed]

        def replace_a_node(progress):
            if nodes:
                ray.remove_node(nodes.pop(), allow_graceful=False)
                ray.add_node(**node)

        access = {"server": cluster.addresses, "token": cluster.token, "tls": cluster.tls}
        summary = agentclient.train(
            out=folder / "run", callback=replace_a_node, steps=4096, eval_episodes=2, **access
        )
        eventually(lambda: len(cluster.addresses) == 2 and {*cluster.addresses} != first, 60)
        with agentclient.make_vec(
            cluster.addresses, 2, token=cluster.token, tls=cluster.tls
        ) as envs:
            assert set(envs.addresses) == set(cluster.addresses)
    eventually(lambda: not servers(), 10)
    use_a_working_dir_behind_a_proxy(folder / "project", ray.address)
    print(json.dumps(summary, default=str))
    ray.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
