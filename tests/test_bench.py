import json

import pytest

from agentclient.cli.bench import Way, _report
from tests.servers import assert_succeeds, fake, run


def bench(tmp_path, *flags):
    result = run("agentclient", "bench", "--seconds", 0.05, "--json", tmp_path / "out.json", *flags)
    assert_succeeds(result)
    return result.stdout, json.loads((tmp_path / "out.json").read_text())


def test_it_times_every_way_and_shows_its_advice(tmp_path):
    shown, report = bench(
        tmp_path, "--env", fake("Gadget"), "--env-kwarg", "length=9", "--num-envs", 2
    )
    times = {
        (row["transport"], row["workers"]): row["seconds_per_step"] for row in report["results"]
    }
    assert times.pop(("in process", 0)) > 0
    assert times.keys() == {(way, workers) for way in ("shm", "tcp", "grpc") for workers in (1, 2)}
    assert tuple(report["best"].values()) in times
    assert "shared memory" in shown
    assert "runs the compiled core" in shown
    assert shown.endswith(f"{report['advice']}\n")


@pytest.mark.parametrize(
    ("microseconds", "advice"),
    [
        ((300, 200, 100, 900), "Use shared memory with workers=2: it is 3.00 times as fast as in"),
        ((204, 102, 100, 900), "Use shared memory with workers=1: it is 2.00 times as fast as in"),
        ((300, 110, 100, 900), "Use shared memory with workers=2:"),
        ((300, 400, 250, 150), "Use gRPC with workers=2: it is 2.00 times"),
        ((10, 40, 60, 900), "Use shared memory with workers=1. It adds 30 µs to a step: stay in"),
    ],
    ids=["fastest", "fewer workers if as fast", "but not if slower", "any transport", "no gain"],
)
def test_the_advice_follows_from_the_times(microseconds, advice):
    ways = [Way("in process", 0), Way("shm", 1), Way("shm", 2), Way("grpc", 2)]
    times = {way: each / 1e6 for way, each in zip(ways, microseconds, strict=True)}
    assert _report("Gadget", 2, times, is_alone=False)["advice"].startswith(advice)


def test_it_never_runs_in_process_what_a_server_names(server, tmp_path):
    _, report = bench(tmp_path, "--server", server.address, "--env", "Gadget", "--num-envs", 1)
    assert [(row["transport"], row["speed"]) for row in report["results"]] == [
        ("shm", None),
        ("tcp", None),
        ("grpc", None),
    ]
