"""REINFORCE and PPO. This is the only code that needs torch."""

import importlib.util

_NEEDED = ("torch", "matplotlib", "pydantic", "safetensors", "tensorboard", "tqdm")

if _missing := [name for name in _NEEDED if importlib.util.find_spec(name) is None]:
    raise ModuleNotFoundError(
        f"learning needs {_missing[0]}, which is missing. Run: pip install 'envserver[train]'",
        name=_missing[0],
    )
