import pytest
import torch

from agentclient.learn.algorithms.threads import acting_threads, torch_threads


@pytest.mark.parametrize(("num_envs", "expected"), [(1, 1), (8, 1), (32, 2), (1000, 3)])
def test_acting_takes_threads_by_the_size_of_its_batch(num_envs, expected):
    with torch_threads(3):
        with acting_threads(num_envs):
            assert torch.get_num_threads() == expected
        assert torch.get_num_threads() == 3
