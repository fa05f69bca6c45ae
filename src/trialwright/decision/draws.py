"""Tables of draws from any source, checked."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import find_column, read_table
from trialwright.errors import InputError


def standard_error(values: np.ndarray) -> float:
    """The Monte Carlo error of the mean of independent draws."""
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def as_frame(source: Any) -> pd.DataFrame:
    """A frame from a frame, an array, a mapping of columns, or a file."""
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, str | os.PathLike) or hasattr(source, "to_pandas"):
        return read_table(source)
    try:
        return pd.DataFrame(source)
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected a table with a row for each draw: {error}") from None


def column(frame: pd.DataFrame, name: Any) -> pd.Series:
    """The column of that name, whatever its case."""
    found = frame[name if name in frame.columns else find_column(frame, str(name))]
    if isinstance(found, pd.DataFrame):
        raise InputError(f"Several columns are called {name!r}.")
    return found


def as_numbers(values: pd.Series) -> np.ndarray:
    """A column as finite floats, or an error that names the row."""
    numeric = values if values.dtype.kind in "fiub" else pd.to_numeric(values, errors="coerce")
    numbers = numeric.to_numpy(dtype=float, na_value=np.nan)
    wrong = ~np.isfinite(numbers)
    if wrong.any():
        row = int(wrong.argmax())
        held = "is empty" if pd.isna(values.iloc[row]) else f"holds {str(values.iloc[row])!r:.60}"
        others = f" ({wrong.sum():,} rows lack one)" if wrong.sum() > 1 else ""
        raise InputError(f"Row {values.index[row]} of {values.name!r} {held}, but every draw needs a number{others}.")
    return numbers


def numeric_columns(frame: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
    """These columns as floats."""
    columns = [column(frame, name) for name in names]
    numbers = np.array([as_numbers(values) for values in columns])
    return pd.DataFrame(numbers.T, frame.index, [values.name for values in columns], copy=False)


def by_strategy(source: Any, what: str = "net benefit") -> pd.DataFrame:
    """A checked table with a row for each draw and a column for each strategy."""
    frame = as_frame(source)
    if frame.shape[1] < 2:
        raise InputError(
            f"The {what} needs a column for each of two or more strategies. "
            "If yours is a difference from the usual strategy, add a column of zeros for that one."
        )
    if frame.empty:
        raise InputError(f"The {what} has no rows.")
    return numeric_columns(frame, frame.columns)


def same_draws(reference: pd.DataFrame, source: Any, what: str) -> pd.DataFrame:
    """The source as a frame, if its rows can be those of the reference."""
    frame = as_frame(source)
    if len(frame) != len(reference):
        raise InputError(f"There are {len(reference):,} draws, but {len(frame):,} rows of {what}.")
    labelled = isinstance(source, pd.DataFrame | pd.Series)
    if labelled and not frame.index.equals(reference.index) and frame.index.isin(reference.index).all():
        raise InputError(
            f"The rows of {what} have the draws' labels in another order. Put them in order with .loc[], "
            "or if they match by position, use .reset_index(drop=True) on both."
        )
    return frame


def predictor(values: pd.Series) -> np.ndarray:
    """An input as floats, or as integer codes if it is made of labels."""
    if not pd.api.types.is_numeric_dtype(values) and values.notna().all():
        codes, levels = pd.factorize(values)
        # Many numbers with a word among them are a column with a slip in it, not a set of labels.
        if len(levels) <= 10 or pd.to_numeric(pd.Series(list(levels)), errors="coerce").isna().mean() > 0.5:
            if len(levels) > 50:
                raise InputError(f"The input {values.name!r} has {len(levels):,} different labels; the limit is 50.")
            return codes
    if values.isna().any():
        raise InputError(f"Row {values.index[values.isna().argmax()]} of {values.name!r} is empty.")
    return as_numbers(values)
