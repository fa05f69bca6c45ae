"""Model-based clinical trials: fit, check, power, decide."""

from importlib import import_module
from typing import Any

from trialwright.errors import InputError as InputError

__version__ = "0.1.0"

# Names are imported on first use, so that `import trialwright` and `--help` start at once.
_HOMES = {"Data": "data", "read": "data"}
_MODULES = {"rates": "rates", "decision": "decision"}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"trialwright.{_MODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"trialwright.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'trialwright' has no attribute {name!r}")
