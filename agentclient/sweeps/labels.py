"""Which runs are seeds of one setting, and the few words that tell settings apart."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from agentclient.sweeps.results import Results
from agentclient.sweeps.run_files import ENV_NAME

# Runs that differ only in these are samples of one setting.
_INCIDENTAL = {"format", "seed", "device", "threads", "checkpoint_seconds", "log_info"}
_INCIDENTAL |= {"eval_every", "eval_episodes", "eval_deterministic"}
_ADDED_IN_FORMAT_2 = {"action_mask": "false"}
# Each brings presets with it, which a label need not repeat.
_FAMILY = (ENV_NAME, "algo")
_MOST_KEYS = 3

Setting = dict[str, str]


def setting_key(run: Results) -> str:
    """The same for all seeds of a setting. A run whose settings are unknown stands alone."""
    identity = sorted(_setting(run).items()) if run.settings else run.name
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]


def label_settings(runs: Sequence[Results]) -> list[str]:
    """A label for each of the runs, of which no two have the same setting."""
    settings = [_setting(run) for run in runs if run.settings]
    return [_label(run, settings) if run.settings else run.name for run in runs]


def _setting(run: Results) -> Setting:
    given = run.settings | {k: v for k, v in _ADDED_IN_FORMAT_2.items() if k not in run.settings}
    return {key: value for key, value in given.items() if key not in _INCIDENTAL}


def _label(run: Results, settings: list[Setting]) -> str:
    own, words = _setting(run), []
    for key in _FAMILY:
        alike = [each for each in settings if each.get(key) == own.get(key)]
        words += [own.get(key, "")] if len(alike) < len(settings) else []
        settings = alike
    keys = [
        key
        for key in dict.fromkeys(key for each in settings for key in each)
        if any(each.get(key) != own.get(key) for each in settings)
    ]
    if len(keys) > _MOST_KEYS:
        keys = _telling_keys(own, settings, keys)
    items = [f"{key}={own.get(key, 'default').replace(', ', ',')}" for key in keys]
    if len(items) > _MOST_KEYS:
        items[_MOST_KEYS - 1 :] = [f"as in {run.name}"]
    return " ".join(words + items) or run.env or run.name


def _telling_keys(own: Setting, settings: list[Setting], keys: list[str]) -> list[str]:
    """Enough of the keys to tell `own` from all the others, taking the most telling first."""
    others, chosen = [each for each in settings if each != own], set()
    while others:
        alike = {key: [each for each in others if each.get(key) == own.get(key)] for key in keys}
        key, others = min(alike.items(), key=lambda item: len(item[1]))
        chosen.add(key)
    return [key for key in keys if key in chosen]
