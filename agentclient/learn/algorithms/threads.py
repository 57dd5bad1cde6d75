"""How many threads the networks compute on."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

_ROWS_FOR_A_THREAD = 16


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def acting_threads(num_envs: int) -> contextlib.AbstractContextManager[None]:
    """A small batch gains little from more, and idle ones spin on the environments' cores."""
    count = max(num_envs // _ROWS_FOR_A_THREAD, 1)
    return torch_threads(count) if count < torch.get_num_threads() else contextlib.nullcontext()
