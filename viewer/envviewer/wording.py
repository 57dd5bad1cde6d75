"""Errors and values as the page shows them, free of Python's and gRPC's own words."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict

from agentclient import EnvError, RemoteError, ReplayError, ServerUnavailableError
from envserver.text.escaping import one_line
from envserver.wire import envserver_pb2 as pb

# A worker words a failure as "failed in step: ValueError: why", or ends at the class.
_EXCEPTION_CLASS = re.compile(r"(failed [^:]*|cannot be drawn): [\w.<>]+(?=: |$)")
_GRPC_REASON = re.compile(r" \(.*\)")


def explain(error: Exception) -> str:
    """One sentence, or a few."""
    text = str(error)
    if isinstance(error, EnvError):
        text = re.sub(r"^environment \d+\b", "the environment", _without_class(error.cause))
    elif isinstance(error, ReplayError):
        text = f"the replay differs from the recording: {text}"
    elif isinstance(error, ServerUnavailableError):
        text = _GRPC_REASON.sub("", text)
    elif isinstance(error, OSError) and not isinstance(error, RemoteError):
        text = error.strerror or text
    text = one_line(" ".join(text.split())) or "it failed, and gave no reason"
    return text[0].upper() + text[1:]


def _without_class(text: str) -> str:
    return _EXCEPTION_CLASS.sub(r"\1", text, count=1)


def view_as_news(view: pb.View) -> dict[str, Any]:
    """Its scene and picture. Episodes go through `Returns`."""
    news = MessageToDict(view)
    news.pop("episodes", None)
    if "excuse" in news:
        news["excuse"] = _without_class(news["excuse"])
    return news


def show_value(value: Any, most_items: int) -> str:
    """An action or an info, with at most `most_items` of each array, list or mapping in it."""
    if isinstance(value, np.ndarray) and value.ndim:
        return _show_items(value.flat[: most_items + 1], most_items)
    if isinstance(value, np.ndarray):
        value = value[()]
    if isinstance(value, float | np.floating):
        return f"{value + 0.0:.5g}"
    if isinstance(value, list | tuple):
        return _show_items(value[: most_items + 1], most_items)
    if isinstance(value, Mapping):
        entries = [f"{key}: {show_value(each, most_items)}" for key, each in value.items()]
        return "{" + _show_items(entries, most_items)[1:-1] + "}"
    return one_line("" if value is None else str(value), 40 * most_items)


def _show_items(items: Any, most: int) -> str:
    shown = [
        _show_evenly(float(each))
        if isinstance(each, float | np.floating)
        else show_value(each, most)
        for each in items[:most]
    ]
    return f"[{', '.join(shown)}{', …' if len(items) > most else ''}]"


def _show_evenly(number: float) -> str:
    """Mostly six characters wide, so that an array keeps its lines from one step to the next."""
    return f"{number + 0.0:+{'.3f' if number == 0 or 1e-3 <= abs(number) < 1e4 else '.0e'}}"
