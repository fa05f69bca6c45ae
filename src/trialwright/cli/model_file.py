"""A model from the user's own Python file."""

import runpy
import sys
import traceback
from pathlib import Path

from trialwright.errors import InputError, suggestion
from trialwright.modeling.model import Model


def load_model(reference: str) -> Model:
    """Runs the user's file, as Python would, and takes the named model from it, or its only one."""
    file, _, name = (reference, "", "") if reference.endswith(".py") else reference.rpartition(":")
    if not (path := Path(file)).is_file():
        raise InputError(
            f"There is no file {file or reference}. Write --model FILE.py:NAME, or name a ready-made model."
        )
    sys.path.insert(0, str(path.resolve().parent))
    try:
        defined = runpy.run_path(str(path))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{path}{f', line {lines[-1]}' if lines else ''}: {cause}") from error
    models = {key: value for key, value in defined.items() if isinstance(value, Model)}
    if name in models or (not name and len(models) == 1):
        return models[name or next(iter(models))]
    if callable(defined.get(name)):
        raise InputError(f"{name} in {path} is not a model. Put @tw.model above it.")
    raise InputError(f"Name a model of {path}, as in --model {path}:NAME. {suggestion(name, models)}")
