import json

from tests.servers import fake, run


def bench(tmp_path, *flags):
    result = run("agentclient", "bench", "--seconds", 0.05, "--json", tmp_path / "out.json", *flags)
    assert result.returncode == 0, result.stderr
    return result.stdout, json.loads((tmp_path / "out.json").read_text())


def test_it_times_every_way_and_advises_a_fast_one(tmp_path):
    shown, report = bench(
        tmp_path, "--env", fake("Gadget"), "--env-kwarg", "length=9", "--num-envs", 2
    )
    times = {
        (row["transport"], row["workers"]): row["seconds_per_step"] for row in report["results"]
    }
    assert times.pop(("in process", 0)) > 0
    assert times.keys() == {("shm", 1), ("shm", 2), ("grpc", 1), ("grpc", 2)}
    assert times[tuple(report["best"].values())] <= 1.05 * min(times.values())
    assert "shared memory" in shown
    assert shown.endswith(f"{report['advice']}\n")


def test_it_never_runs_in_process_what_a_server_names(server, tmp_path):
    _, report = bench(tmp_path, "--server", server.address, "--env", "Gadget", "--num-envs", 1)
    assert [(row["transport"], row["speed"]) for row in report["results"]] == [
        ("shm", None),
        ("grpc", None),
    ]
