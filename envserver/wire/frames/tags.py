"""Tags: the byte beside each value in a frame, which names the type that the value had."""

from __future__ import annotations

from typing import Any

import numpy as np

# A scalar's tag is its type's position here. Tag 0 means the NumPy type of the slot itself.
SCALAR_TYPES: tuple[Any, ...] = (
    *(None, bool, int, float, np.bool_),
    *(np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
    *(np.float32, np.float64),
)
SCALAR_TAGS = {kind: tag for tag, kind in enumerate(SCALAR_TYPES) if tag}


def as_given(column: Any, tag: int) -> Any:
    """Some rows of a slot, with the type that this tag names."""
    if not tag:
        return column
    kind = SCALAR_TYPES[tag]
    if issubclass(kind, np.generic):
        return column.astype(kind)
    return column.astype(kind).tolist() if column.dtype.kind == "f" else column.tolist()
