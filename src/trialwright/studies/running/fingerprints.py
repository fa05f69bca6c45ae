"""A digest of what defines a study, the same in every process. (Pickles of equal objects differ.)"""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.expressions.columns import Column
from trialwright.expressions.graph import Expression, to_records
from trialwright.modeling.structure import Structure


def fingerprint(item: Any) -> str:
    digest = hashlib.sha256()
    for part in _parts(item, ()):
        digest.update(part if isinstance(part, bytes) else part.encode(errors="backslashreplace") + b"\0")
    return digest.hexdigest()[:32]


def runs_users_code(item: Any, within: tuple[int, ...] = ()) -> bool:
    """Whether the study has a function, class or module that its user could have edited. A model is only a graph."""
    if item is None or isinstance(item, str | bytes | int | float | range | np.generic) or id(item) in within:
        return False
    if isinstance(item, np.ndarray) and item.dtype != object:
        return False
    if isinstance(item, FunctionType | ModuleType | type):
        home = item.__name__ if isinstance(item, ModuleType) else item.__module__ or ""
        if home.partition(".")[0] not in ("trialwright", "builtins", "numpy", "pandas", "scipy"):
            return True
    return any(runs_users_code(part, (*within, id(item))) for part in _contents(item))


def _parts(item: Any, within: tuple[int, ...]) -> Iterator[str | bytes]:
    item = item.item() if isinstance(item, np.generic) else item
    if item is None or isinstance(item, str | bytes | int | float | range):
        yield repr(item)
    elif isinstance(item, np.ndarray) and item.dtype != object:
        yield f"{item.dtype}{item.shape}"
        yield item.tobytes()
    elif id(item) not in within:
        yield "("
        for part in _contents(item):
            yield from _parts(part, (*within, id(item)))
        yield ")"


def _contents(item: Any) -> list[Any]:
    match item:
        case Expression():
            return [repr([(kind, _plain(label), parts) for kind, label, parts in to_records([item])[0]])]
        case Structure():
            further = [part for part in (item.compartments, item.outputs) if part]
            return [item.parameters, item.effect_names, item.mixtures, item.endpoints, item.states, *further]
        case Data():
            return [item.frame, item.subject, item.time, item.arm]
        case pd.DataFrame() | pd.Series():
            return [list(getattr(item, "columns", ())), pd.util.hash_pandas_object(item, index=False).to_numpy()]
        case Mapping():
            return list(item.items())
        case set() | frozenset():
            return sorted(map(fingerprint, item))
        case list() | tuple() | np.ndarray():
            return list(item)
        case np.random.SeedSequence():
            return [item.entropy, item.spawn_key]
        case partial():
            return [item.func, item.args, item.keywords]
        case MethodType():
            return [item.__func__, item.__self__]
        case CodeType():
            return [item.co_code, item.co_consts, item.co_names]
        case FunctionType() if _is_users(item):
            used = {name: item.__globals__[name] for name in _names(item.__code__) if name in item.__globals__}
            cells = [cell.cell_contents for cell in item.__closure__ or ()]
            return [item.__code__, item.__defaults__, item.__kwdefaults__, cells, used]
        case FunctionType() | ModuleType() | type() | np.ufunc():
            return [item.__name__]
    if is_dataclass(item):
        # Fields at their defaults are left out, so that an option added later does not disown a stored study.
        given = {part.name: (getattr(item, part.name), part.default) for part in fields(item)}
        changed = {name: own for name, (own, usual) in given.items() if type(own) is not type(usual) or own != usual}
        return [type(item), changed]
    if hasattr(item, "rvs") and hasattr(item, "dist"):  # a SciPy distribution also holds the global generator
        return [item.dist.name, item.args, item.kwds]
    return [type(item), getattr(item, "__dict__", None)]


def _plain(label: Any) -> Any:
    return label.stored() if isinstance(label, Column) else label


def _is_users(function: FunctionType) -> bool:
    """A library's function is known by its name; a user's may have been edited since."""
    installed = (function.__module__ or "").startswith("trialwright.") or "-packages" in function.__code__.co_filename
    return not installed or "<" in function.__qualname__


def _names(code: CodeType) -> list[str]:
    inner = [name for part in code.co_consts if isinstance(part, CodeType) for name in _names(part)]
    return [*code.co_names, *inner]
