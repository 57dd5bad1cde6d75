"""Training with TLS and a token, across a network that fails."""

import pytest

from tests.fleet.namespaces import last_line, run_apart

pytestmark = pytest.mark.extended


@pytest.mark.timeout(300)
def test_training_over_tcp_survives_a_partition_its_healing_and_a_firewall(tmp_path):
    outcome = last_line(run_apart("-m", "tests.fleet.partitioned", tmp_path))
    for summary in outcome["learners"].values():
        assert summary["restarts"] >= 2  # A worker has moved away, and back.
        assert summary["stopped_by"] == "interrupt"
    assert outcome["newcomer"] == "grpc"
