"""Infos out of workers' side messages: batched as Gymnasium does, or one for each environment."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envserver.wire.encoding.info_table import Table

_REALS = {int, float, np.float64}


class Part(NamedTuple):
    """One worker's answer, apart from what its frame holds."""

    envs: Sequence[int]
    side: dict[str, Any]

    def infos(self) -> list[dict[str, Any]]:
        if "table" in self.side:
            return Table.infos(self.side["table"])
        if "batched_infos" in self.side:
            return [pick_info(self.side["batched_infos"], at) for at in range(len(self.envs))]
        return self.side.get("infos") or [{} for _ in self.envs]

    def without(self, envs: set[int]) -> Part:
        kept = [at for at, env in enumerate(self.envs) if env not in envs]
        infos, finals = self.infos(), self.side.get("finals", {})
        side: dict[str, Any] = {
            "infos": [infos[at] for at in kept],
            "finals": {new: finals[at] for new, at in enumerate(kept) if at in finals},
            "leaves": {
                leaf: [column[at] for at in kept]
                for leaf, column in self.side.get("leaves", {}).items()
            },
        }
        if "rewards" in self.side:
            side["rewards"] = self.side["rewards"][kept]
        return Part([self.envs[at] for at in kept], side)


def batch_infos(
    parts: list[Part], count: int, positions: Sequence[int] | None = None
) -> dict[str, Any]:
    """Batch for `count` environments: the parts hold all in order, or those at `positions`.

    Positions ascend.
    """
    sides = [part.side for part in parts]
    if not any(sides):
        return {}
    if "batched_infos" in sides[0]:
        native: dict[str, Any] = sides[0]["batched_infos"]
        return native
    if positions is None and (table := _one_table(sides)):
        batched, mask = {}, _all_true(count)
        for key, column in table.columns().items():
            batched[key], batched[f"_{key}"] = column, mask.copy()
        return batched
    entries: list[tuple[int, dict[str, Any]]] = []
    start = 0
    for part in parts:
        end = start + len(part.envs)
        places = range(start, end) if positions is None else positions[start:end]
        finals = part.side.get("finals", {})
        for at, info in enumerate(part.infos() if part.side else []):
            if at in finals:
                entries.append(
                    (places[at], {"final_obs": finals[at][0], "final_info": finals[at][1]})
                )
            if info:
                entries.append((places[at], info))
        start = end
    return _batch(entries, count)


@functools.lru_cache(maxsize=64)
def _all_true(count: int) -> NDArray[np.bool_]:
    return np.ones(count, np.bool_)


def _one_table(sides: list[dict[str, Any]]) -> Table | None:
    rows = []
    for side in sides:
        if "table" not in side or "finals" in side or side["table"][:2] != sides[0]["table"][:2]:
            return None
        keys, tags, data = side["table"]
        rows.append(data)
    return Table(keys, tags, b"".join(rows))


def _batch(entries: Iterable[tuple[int, dict[Any, Any]]], count: int) -> dict[Any, Any]:
    by_key: dict[Any, dict[int, Any]] = collections.defaultdict(dict)
    for place, info in entries:
        for key, value in info.items():
            by_key[key][place] = value
    batched: dict[Any, Any] = {}
    masks: dict[tuple[int, ...], NDArray[np.bool_]] = {}  # Most keys share one.
    for key, found in by_key.items():
        if (mask := masks.get(places := (*found,))) is None:
            mask = masks[places] = _mask(places, count)
        kinds = {*map(type, found.values())}
        if key == "final_obs":
            batched[key] = _objects(found, count)
        elif (rows := _usual_rows([*found.values()], kinds)) is not None:
            batched[key] = rows if len(rows) == count else _spread(rows, mask)
        elif all(issubclass(kind, dict) for kind in kinds):
            batched[key] = _batch(found.items(), count)
        else:
            batched[key] = _column(found, count)
        batched[f"_{key}"] = mask.copy()
    return batched


def _mask(places: Sequence[int], count: int) -> NDArray[np.bool_]:
    flags = bytearray(count)
    for place in places:
        flags[place] = 1
    return np.frombuffer(flags, np.bool_)


def _spread(rows: NDArray[Any], mask: NDArray[np.bool_]) -> NDArray[Any]:
    column = np.zeros((len(mask), *rows.shape[1:]), rows.dtype)
    column[mask] = rows
    return column


def _usual_rows(values: list[Any], kinds: set[type]) -> NDArray[Any] | None:
    """What `_column` would make of the commonest values, in a tenth of its time. Or else None."""
    first = values[0]
    if kinds <= _REALS:
        if int in kinds and not all(abs(each) < 2**53 for each in values):
            return None
        whole = type(first) is int and (len(kinds) == 1 or all(each % 1 == 0 for each in values))
        return np.array(values, np.int64 if whole else np.float64)
    if len(kinds) == 1 and (type(first) is bool or isinstance(first, np.number)):
        return np.array(values)
    if kinds == {np.ndarray} and len({(each.dtype, each.shape) for each in values}) == 1:
        return np.array(values) if first.dtype.kind in "biuf" and first.dtype.isnative else None
    return None


def _column(found: dict[int, Any], count: int) -> NDArray[Any]:
    """In the first value's dtype, as Gymnasium has it, unless that would lose a later value."""
    first = next(iter(found.values()))
    if not (type(first) in (int, float, bool) or isinstance(first, np.number | np.ndarray)):
        return _objects(found, count)
    try:
        arrays = [np.asarray(value) for value in found.values()]
    except ValueError:  # A ragged list.
        return _objects(found, count)
    shape, dtypes = arrays[0].shape, {array.dtype for array in arrays}
    if any(array.shape != shape for array in arrays):
        return _objects(found, count)
    candidates = [arrays[0].dtype]
    if len(dtypes) > 1:
        kinds = {dtype.kind for dtype in dtypes}
        if not (kinds <= {*"biufc"} or kinds in ({"U"}, {"S"})):
            return _objects(found, count)
        candidates.append(np.result_type(*dtypes))
    for dtype in candidates:
        if len(dtypes) == 1 or all(_survives(array, dtype) for array in arrays):
            column = np.zeros((count, *shape), dtype)
            for place, array in zip(found, arrays, strict=True):
                column[place, ...] = array
            return column
    return _objects(found, count)


def _survives(array: NDArray[Any], dtype: np.dtype[Any]) -> bool:
    if array.dtype.kind == "c" and dtype.kind != "c":
        return False
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
    # As Python numbers, which compare an int with a float exactly.
    same = cast.astype(object) == array.astype(object)
    return bool(np.all(same | ((cast != cast) & (array != array))))


def _objects(found: dict[int, Any], count: int) -> NDArray[Any]:
    column = np.full(count, None, object)
    for place, value in found.items():
        column[place] = value
    return column


def pick_info(batched: dict[Any, Any], at: int) -> dict[Any, Any]:
    """One environment's info out of a batch. A native vector may leave out the masks."""
    return {
        key: pick_info(value, at)
        if isinstance(value, dict)
        else value[at]
        if np.ndim(value)
        else value
        for key, value in batched.items()
        if not str(key).startswith("_") and (f"_{key}" not in batched or batched[f"_{key}"][at])
    }
