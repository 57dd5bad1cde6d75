"""The compiled core: quicker versions of a few Python functions, for the usual case.

Python is the definition. The core declines whatever is unusual, and decides nothing about episodes.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
from typing import Any

_MODULE = "envserver.core._compiled"
_FORCED_OFF = os.environ.get("ENVSERVER_PURE", "") not in ("", "0")

# None where it was not built, or is not to be used.
compiled: Any = (
    None
    if _FORCED_OFF or not importlib.util.find_spec(_MODULE)
    else importlib.import_module(_MODULE)
)


def describe_core() -> str:
    if compiled:
        return "the compiled core"
    return f"pure Python ({'ENVSERVER_PURE is set' if _FORCED_OFF else 'the core was not built'})"
