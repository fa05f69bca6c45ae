"""Endpoints that are computed from the simulated ones."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from trialwright.data.names import as_list, match_column
from trialwright.errors import InputError


@dataclass(frozen=True, init=False)
class Total:
    """The sum of these items, plus `offset`; missing wherever one of them is.

    `items` lists their names, or is a table with a row for each. An item that runs the other way has weight -1, and
    its highest score belongs in the offset.
    """

    items: tuple[str, ...]
    weights: tuple[float, ...]
    offset: float

    def __init__(self, items: Iterable[str], weights: Iterable[float] | None = None, offset: float = 0) -> None:
        if isinstance(items, pd.DataFrame):
            column = match_column(items, "item")
            items = items[column] if column else items.index
        names = () if isinstance(items, str) else tuple(items)
        if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            raise InputError('tw.Total takes a list of the items\' names, each once, such as ["Q1", "Q2"].')
        factors = (1.0,) * len(names) if weights is None else tuple(as_list(weights))
        if len(factors) != len(names):
            raise InputError(f"tw.Total has {len(names)} items, but {len(factors)} weights.")
        if not all(isinstance(value, Real) and math.isfinite(value) for value in (*factors, offset)):
            raise InputError("The weights and the offset of tw.Total must be finite numbers.")
        vars(self).update(items=names, weights=tuple(map(float, factors)), offset=float(offset))

    def __call__(self, visit: Mapping[str, np.ndarray]) -> np.ndarray:
        terms = (weight * visit[name] for name, weight in zip(self.items, self.weights, strict=True))
        return np.asarray(self.offset + sum(terms))
