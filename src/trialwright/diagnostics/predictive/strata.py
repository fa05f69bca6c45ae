"""The strata of a predictive check."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.data.names import as_list
from trialwright.errors import InputError
from trialwright.output.text import number

_MOST_STRATA = 24
_MOST_NUMBERS = 8  # more than these are a measurement, and not labels


def strata_of(data: Data, by: Any) -> tuple[np.ndarray, list[str]]:
    """Each row's stratum, or -1 where a column is missing, and the strata's names."""
    if by is None:
        return np.zeros(len(data), dtype=int), ["all"]
    wanted = by if isinstance(by, Mapping) else dict.fromkeys(as_list(by))
    columns = [_levels(data, data.column(name), edges) for name, edges in wanted.items()]
    codes = np.array([codes for codes, _ in columns]).reshape(len(columns), len(data))
    known, strata = (codes >= 0).all(axis=0), np.full(len(data), -1)
    found, strata[known] = np.unique(codes[:, known], axis=1, return_inverse=True)
    if found.shape[1] > _MOST_STRATA:
        raise InputError(f"by= gives {found.shape[1]:,} strata, and the limit is {_MOST_STRATA}.")
    names = [", ".join(levels[code] for code, (_, levels) in zip(each, columns, strict=True)) for each in found.T]
    return strata, [name or "all" for name in names]


def _levels(data: Data, name: str, edges: Sequence[float] | None) -> tuple[np.ndarray, list[str]]:
    codes, levels = data.labels(name)
    if edges is None and (data.is_text(name) or name in (data.arm, *data.subject) or len(levels) <= _MOST_NUMBERS):
        return codes, [f"{name} {level}" for level in levels]
    values = data.numbers(name)
    if edges is None:
        edges = [float(number(edge, 3)) for edge in np.nanquantile(values, [1 / 3, 2 / 3])]
    cuts = np.unique(edges)
    if not len(cuts) or cuts.dtype.kind not in "iuf":
        raise InputError(f"by= maps {name} to the numbers at which to cut it, not {edges!r}.")
    texts = [number(float(cut)) for cut in cuts]
    between = [f"{below} < {name} ≤ {above}" for below, above in pairwise(texts)]
    names = [f"{name} ≤ {texts[0]}", *between, f"{name} > {texts[-1]}"]
    return np.where(np.isnan(values), -1, np.searchsorted(cuts, values)), names
