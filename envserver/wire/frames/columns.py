"""Several arrays with a row for each environment, filled and copied in one call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver.core import compiled


class Columns:
    def __init__(self, arrays: Sequence[NDArray[Any]]) -> None:
        self._arrays = arrays

    def fill(self, batches: Sequence[Any], first: int, total: int) -> bool:
        """Take the rows from `first` on, out of arrays of `total` rows. False if one does not fit.

        Nothing is cast: a float64 action narrowed to float32 gives another trajectory.
        """
        for at, array in enumerate(self._arrays):
            batch = batches[at]
            if not (
                type(batch) is np.ndarray
                and batch.dtype == array.dtype
                and batch.shape == (total, *array.shape[1:])
            ):
                return False
            array[...] = batch if total == len(array) else batch[first : first + len(array)]
        return True

    def copies(self) -> list[NDArray[Any]]:
        return [*map(np.ndarray.copy, self._arrays)]


def quickest_columns(arrays: Sequence[NDArray[Any]]) -> Columns:
    kind: type[Columns] = compiled.Columns if compiled else Columns
    return kind(arrays)
