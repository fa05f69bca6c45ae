"""A whole questionnaire from a table of its items."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.names import fold
from trialwright.errors import InputError, suggestion
from trialwright.expressions.graph import Value
from trialwright.families.graded_response import GradedResponse
from trialwright.modeling.scales import find_scale
from trialwright.modeling.tracing import Tracer

_COLUMNS = ("item", "low", "high", "trait", "reverse", "hold", "discrimination")
_DIFFICULTY = re.compile(r"(?:difficulty|b)[ _.]?([1-9]\d*)")
_ANSWERS = {"true": True, "yes": True, "1": True, "1.0": True, "false": False, "no": False, "0": False, "0.0": False}


@dataclass(frozen=True)
class _Item:
    name: str
    low: int
    high: int
    trait: str | None
    reverse: bool
    hold: bool
    discrimination: float | None
    difficulties: tuple[float, ...] | None


def questionnaire(
    m: Tracer, trait: Value | Mapping[str, Value], items: Any, *, hold: bool = False, link: str = "logit"
) -> dict[str, GradedResponse]:
    """A graded response distribution for each item, to return from a model function.

    trait: the latent value, or a mapping of several by name.
    items: {item: (low, high)}, or a table with a row for each item and these columns:
        item (or else the index), low, high; trait, if there are several; reverse, true if a high score means a low
        trait; discrimination (or a) and difficulty_1, ... (or b1, ...), as starting values; hold.
    hold: keeps the items at the table's values, unless an item's own `hold` says otherwise.

    An estimated item adds `discrimination_<item>` and `difficulty_<item>_1` onward, which the data start unless the
    table does. If no item is held, the trait needs an origin and a unit: give it no intercept, and fix its sd at 1.
    """
    endpoints: dict[str, GradedResponse] = {}
    for item in (_item(row, hold) for row in _rows(items)):
        if fold(item.name) in map(fold, endpoints):
            raise InputError(f"The item {item.name!r} is in the table twice.")
        discrimination: Value = item.discrimination
        difficulties: Value = item.difficulties
        if not item.hold:
            discrimination = m.parameter(f"discrimination_{item.name}", discrimination or 1.0, lower=0)
            difficulties = m.cutpoints(f"difficulty_{item.name}", item.high - item.low, difficulties)
        own = _trait_of(item, trait)
        endpoints[item.name] = GradedResponse(
            -own if item.reverse else own, discrimination, difficulties, item.low, link
        )
    return endpoints


def _trait_of(item: _Item, trait: Value | Mapping[str, Value]) -> Value:
    if not isinstance(trait, Mapping):
        if item.trait is not None:
            raise InputError(f"The table names each item's trait, so pass the traits by name: {{{item.trait!r}: ...}}.")
        return trait
    if item.trait is None:
        raise InputError(f"The item {item.name!r} needs a value in the column 'trait': {', '.join(map(repr, trait))}.")
    by_folded = {fold(name): value for name, value in trait.items()}
    if fold(item.trait) not in by_folded:
        raise InputError(
            f"There is no trait {item.trait!r}, which {item.name!r} names. {suggestion(item.trait, trait)}"
        )
    return by_folded[fold(item.trait)]


def _rows(items: Any) -> list[dict[str, Any]]:
    """Each item's cells, without the empty ones, by the columns' own names."""
    if isinstance(items, Mapping) and "item" not in map(fold, items):
        items = [{"item": name, **_range(name, ends)} for name, ends in items.items()]
    try:
        frame = pd.DataFrame(items)
    except (TypeError, ValueError) as error:
        raise InputError("The items are a data frame with a row for each, or {item: (low, high)}.") from error
    if frame.empty:
        raise InputError("The questionnaire has no items.")
    frame.columns = pd.Index([_column(name) for name in frame.columns])
    if frame.columns.has_duplicates:
        raise InputError(f"The table of items has the column {frame.columns[frame.columns.duplicated()][0]!r} twice.")
    if "item" not in frame:
        if pd.api.types.is_numeric_dtype(frame.index):
            raise InputError("The table of items needs a column 'item', with the name of each one's column of scores.")
        frame["item"] = frame.index
    return [{name: cell for name, cell in row.items() if not pd.isna(cell)} for row in frame.to_dict("records")]


def _range(name: str, ends: Any) -> dict[str, Any]:
    ends = find_scale(ends) if isinstance(ends, str) else ends
    if np.shape(ends) != (2,):
        raise InputError(f"The item {name!r} needs its lowest and highest scores, such as (0, 4), not {ends!r}.")
    return {"low": ends[0], "high": ends[1]}


def _column(name: object) -> str:
    """An unknown column is refused, since a misspelt `reverse` or `hold` would silently give another model."""
    folded = "discrimination" if fold(name) == "a" else fold(name)
    if match := _DIFFICULTY.fullmatch(folded):
        return f"difficulty_{match[1]}"
    if folded not in _COLUMNS:
        raise InputError(
            f"A table of items has no use for the column {name!r}. {suggestion(folded, [*_COLUMNS, 'difficulty_1'])}"
        )
    return folded


def _item(row: dict[str, Any], hold: bool) -> _Item:
    if "item" not in row:
        raise InputError("A row in the table of items has no name.")
    name = str(row["item"]).strip()

    def number(column: str) -> float:
        if not isinstance(row.get(column), Real) or not np.isfinite(row[column]):
            given = f", not {row[column]!r}" if column in row else ""
            raise InputError(f"The item {name!r} needs a number for {column}{given}.")
        return float(row[column])

    def answer(column: str, default: bool) -> bool:
        if (text := fold(row.get(column, default))) not in _ANSWERS:
            raise InputError(f"The item {name!r} needs true or false for {column}, not {row[column]!r}.")
        return _ANSWERS[text]

    low, high, held = number("low"), number("high"), answer("hold", hold)
    if not (low.is_integer() and high.is_integer() and low < high):
        raise InputError(f"The item {name!r} needs whole numbers with low < high, not {low:g} and {high:g}.")
    count, given = int(high - low), sum(column.startswith("difficulty_") for column in row)
    if given != count and (given or held):
        raise InputError(f"The item {name!r}, from {low:g} to {high:g}, needs {count} difficulties, not {given}.")
    difficulties = tuple(number(f"difficulty_{k + 1}") for k in range(given))
    discrimination = number("discrimination") if held or "discrimination" in row else None
    if (discrimination is not None and discrimination <= 0) or any(a > b for a, b in pairwise(difficulties)):
        raise InputError(
            f"The item {name!r} needs a discrimination above 0 and difficulties that increase. If it is published "
            "with a negative discrimination, change the sign of that and of each difficulty, and set reverse."
        )
    trait = str(row["trait"]) if "trait" in row else None
    return _Item(name, int(low), int(high), trait, answer("reverse", False), held, discrimination, difficulties or None)
