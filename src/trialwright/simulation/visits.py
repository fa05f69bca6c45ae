"""The times of visits, and what a user's rule sees of the simulated subjects at one."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np

from trialwright.data.columns import plain
from trialwright.data.names import fold, listed
from trialwright.errors import InputError, suggestion


class Visit(Mapping[str, np.ndarray]):
    """Columns by name, without regard to case: an array each, with an entry for each subject's visit."""

    def __init__(self, columns: Mapping[str, Callable[[], np.ndarray]], rows: np.ndarray | slice = slice(None)) -> None:
        self._columns, self._rows = columns, rows
        self._names = {fold(name): name for name in columns}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise InputError(f"The simulated trial has no column {name!r}. {suggestion(str(name), self._columns)}")
        return self._columns[name if name in self._columns else self._names[fold(name)]]()[self._rows]

    def __contains__(self, name: object) -> bool:
        return fold(name) in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def at(self, rows: np.ndarray) -> "Visit":
        return Visit(self._columns, rows)

    def adding(self, arrays: Mapping[str, np.ndarray]) -> "Visit":
        return Visit({**self._columns, **{name: values.view for name, values in arrays.items()}}, self._rows)


def call_rule(what: str, size: int, rule: Callable[..., Any], *arguments: Any) -> np.ndarray:
    """The result of a user's function, which gets arrays, as an array of this size."""
    try:
        result = np.asarray(rule(*arguments))
    except ValueError as error:
        if "truth value" not in str(error):
            raise
        raise InputError(
            f"{what} gets arrays, with an entry for each subject. Use np.where in place of `if`, and `&` and `|`, "
            "with each comparison in brackets, in place of `and` and `or`."
        ) from error
    if result.shape not in ((), (size,)):
        raise InputError(f"{what} must give one value or {size:,}, not an array of shape {result.shape}.")
    return np.broadcast_to(result, size)


def call_by_names(what: str, function: Callable[..., Any], visit: Visit) -> np.ndarray:
    """The result of a function of the columns that its arguments name."""
    wanted = inspect.signature(function).parameters.values()
    arguments = [visit[item.name] for item in wanted if item.default is item.empty]
    return call_rule(what, len(visit["time"]), function, *arguments)


def checked_times(what: str, given: Any) -> tuple[float, ...]:
    times = list(given) if isinstance(given, Iterable) else []
    if not times or not all(isinstance(time, Real) and math.isfinite(time) for time in times):
        raise InputError(f"{what} needs a list of finite numbers, not {given!r}.")
    if len(set(times)) < len(times):
        raise InputError(f"{what} has a time twice: {listed(map(plain, times))}.")
    return tuple(sorted(map(float, times)))
