"""Values that stand for others: labels that the user recodes, and numbers that may mean a missing value."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import as_numbers, encode, find_level, plain
from trialwright.data.names import find_column, fold, listed
from trialwright.data.tidy.trial import Data
from trialwright.data.tidy.values import USUAL_CODES, source_column
from trialwright.errors import InputError


def recoded(frame: pd.DataFrame, recode: Mapping[str, Mapping[Any, float]]) -> pd.DataFrame:
    if not isinstance(recode, Mapping) or not all(isinstance(numbers, Mapping) for numbers in recode.values()):
        raise InputError("recode= gives each column's numbers by label, such as {'nail': {'mild': 0, 'severe': 1}}.")
    for given, numbers in recode.items():
        name = find_column(frame, given)
        codes, levels = encode(frame[name])
        texts = [plain(level) for level in levels.tolist()]
        changed = {find_level(name, texts, level): plain(number) for level, number in numbers.items()}
        column = pd.Series([changed.get(code, text) for code, text in enumerate(texts)], dtype="str")
        values, text = as_numbers(column)
        frame[name] = (column if text.any() else pd.Series(values)).array.take(codes, allow_fill=True)
    return frame


def with_codes_suspected(data: Data, missing: Any) -> Data:
    """Finds the columns whose only negative values are such as -99, unless `missing` says that they have no codes."""
    given = missing.items() if isinstance(missing, Mapping) else ()
    cleared = {fold(name) for name, codes in given if np.ndim(codes) and not any(map(plain, codes))}
    suspects = {}
    for name, column in data.frame.items():
        if column.dtype.kind in "fi" and name not in (*data.key_columns, data.arm):
            values = column.to_numpy()
            if len(negative := values[values < 0]) and np.isin(negative, USUAL_CODES).all():
                suspects[str(name)] = float(negative[0])
    suspects = {name: code for name, code in suspects.items() if fold(source_column(data, name)) not in cleared}
    if not suspects:
        return data
    found = listed(f"{plain(code)} in {name}" for name, code in suspects.items())
    data = replace(data, origin=replace(data.origin, suspected_codes=suspects))
    return data.noting(f"These look like codes for a missing value, and are refused if they are used: {found}.")
