"""Any supported file or frame as a plain, clean table."""

from typing import Any

import pandas as pd

from trialwright.errors import InputError


def read_table(source: Any, *, sheet: str | int | None = None, missing: Any = None) -> pd.DataFrame:
    """A clean table whose index is the file's own row number."""
    if isinstance(source, pd.DataFrame):
        return source.copy(deep=False)
    try:
        separator = r"\s+" if str(source).endswith((".dta", ".tab")) else ","
        frame = pd.read_csv(source, sep=separator, keep_default_na=False, na_values=["", ".", "NA", *(missing or [])])
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {source}: {error}") from error
    return frame.set_axis(frame.index + 2)
