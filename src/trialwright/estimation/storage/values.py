"""Plain JSON values, written exactly and read with their types checked."""

import math
from collections.abc import Callable, Container
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
_NOT_FINITE = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
_LONGEST_NAME = 1000


class Malformed(ValueError):
    """Something in a file that the format does not allow."""


def written(value: Any) -> Any:
    """A number, or an array as nested lists. JSON has no number that is not finite, so those are text."""
    if np.ndim(value):
        array = np.asarray(value, dtype=float)
        return array.tolist() if np.isfinite(array).all() else [written(part) for part in array]
    return float(value) if math.isfinite(value) else str(float(value))


def number(value: Any) -> float:
    if type(value) in (int, float):
        return float(value)
    return _NOT_FINITE[one_of(value, _NOT_FINITE, "a number")]


def whole(value: Any, least: int = 0, most: float = 2**53) -> int:
    if type(value) is not int or not least <= value <= most:
        raise Malformed(f"{value!r:.60} is not a whole number from {least} to {most}")
    return value


def typed(value: Any, kind: type[Item]) -> Item:
    if not isinstance(value, kind):
        expected = {str: "text", bool: "true or false", list: "a list", dict: "an object"}[kind]
        raise Malformed(f"{value!r:.60} is not {expected}")
    return value


def name(value: Any) -> str:
    if len(typed(value, str)) > _LONGEST_NAME:
        raise Malformed(f"the name {value!r:.60} is longer than {_LONGEST_NAME:,} characters")
    return value


def one_of(value: Any, known: Container[str], what: str) -> str:
    if not isinstance(value, str) or value not in known:
        raise Malformed(f"{value!r:.60} is not {what}")
    return value


def each(read: Callable[[Any], Item], values: Any) -> list[Item]:
    return [read(value) for value in typed(values, list)]


def by_name(read: Callable[[Any], Item], entries: Any) -> dict[str, Item]:
    """From a list of [name, value], which keeps its order under any JSON tool."""
    result = {name(key): read(value) for key, value in each(lambda entry: typed(entry, list), entries)}
    if len(result) < len(entries):
        raise Malformed("a name is there twice")
    return result


def matrix(rows: Any, shape: tuple[int, int]) -> np.ndarray:
    if len(typed(rows, list)) != shape[0] or any(len(typed(row, list)) != shape[1] for row in rows):
        raise Malformed(f"a table does not have its {shape[0]} rows of {shape[1]}")
    return np.array([each(number, row) for row in rows], dtype=float).reshape(shape)
