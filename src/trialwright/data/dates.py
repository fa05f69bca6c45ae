"""Dates as people and programs write them."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from trialwright.data.columns import GAPS, is_numeric, plain
from trialwright.errors import InputError

_CLOCK = r"(?:[ T:]+(\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?)(?: ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?))?)?"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_PART = rf"\d{{1,4}}|(?:{'|'.join(_MONTHS)})[a-z]*"
_BETWEEN = r"(?:[-/.,] ?| |(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d))"
_DATE = re.compile(rf"(?i)^({_PART}){_BETWEEN}({_PART}){_BETWEEN}(\d{{1,4}}){_CLOCK}$")


def parse_dates(column: pd.Series, source: str, dayfirst: bool | None) -> np.ndarray | None:
    """A column as dates and local times of day; None if it holds no dates. Refuses to guess at 01/02/2024."""
    if column.dtype.kind == "M":
        return column.dt.tz_localize(None).to_numpy("datetime64[us]")
    if is_numeric(column):
        return None
    codes, levels = column.mask(column.str.lower().isin(GAPS)).factorize()
    parts = levels.str.extract(_DATE).set_axis(["first", "second", "third", "clock"], axis=1)
    if parts["first"].isna().all():
        return None

    def place(level: int) -> str:
        return f"{column.name} is {levels[level]!r} in row {column.index[(codes == level).argmax()]} of {source}"

    orders = [True, False] if dayfirst is None else [dayfirst]
    readings = [_days(parts, order) for order in orders]
    whole = [days for days in readings if not days.hasnans]
    if not whole:
        level = int(min(readings, key=lambda days: days.isna().sum()).isna().argmax())
        raise InputError(
            f"{place(level)}, which is not a whole date like the others. Correct it, or leave the row out."
        )
    if dayfirst is None and _year_may_lead(levels):
        raise InputError(
            f"{place(0)}, where the year could come first or last. Write years with four digits or, if they come "
            "last, pass dayfirst=True or dayfirst=False (--day-first or --month-first)."
        )
    if not whole[0].equals(whole[-1]):
        raise InputError(
            f"{place(int((whole[0] != whole[-1]).argmax()))}, where day and month could be either way round. Pass "
            "dayfirst=True or dayfirst=False (--day-first or --month-first)."
        )
    clock = pd.to_datetime("2000-01-01 " + parts["clock"].fillna("0:00"), format="mixed", errors="coerce")
    if clock.hasnans:
        raise InputError(f"{place(int(clock.isna().argmax()))}, which has no valid time of day.")
    dates = (whole[0] + (clock - pd.Timestamp("2000-01-01"))).to_numpy("datetime64[us]")
    return np.append(dates, np.datetime64("NaT"))[codes]


def utc_offsets(column: pd.Series, local: np.ndarray, source: str) -> np.ndarray | None:
    """How far ahead of UTC each of a column's dates is; None if it does not say, or if they have no times of day."""
    if not (local > local.astype("datetime64[D]")).any():
        return None
    if column.dtype.kind == "M":
        return None if column.dt.tz is None else local - column.dt.tz_convert(None).to_numpy("datetime64[us]")
    codes, levels = column.factorize()
    parts = levels.str.extract(r"(?i):\d\d(?:\.\d+)?(?: ?[ap]m)? ?(Z|UTC|[+-])(\d\d)?:?(\d\d)?$")
    stated = np.append(parts[0].notna(), False)[codes]
    if not stated.any():
        return None
    if (lacking := ~stated & ~np.isnat(local)).any():
        raise InputError(
            f"{column.name} has no offset from UTC in row {column.index[lacking][0]} of {source}, while other rows "
            "have one. Give it for all, or for none."
        )
    minutes = np.where(parts[0] == "-", -1, 1) * (parts[[1, 2]].astype(float).fillna(0).to_numpy() @ [60, 1])
    return np.append(minutes, 0).astype("timedelta64[m]")[codes]


def without_zones(frame: pd.DataFrame) -> pd.DataFrame:
    """The table with its dates in local time."""
    zoned = [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.DatetimeTZDtype)]
    return frame.assign(**{name: frame[name].dt.tz_localize(None) for name in zoned}) if zoned else frame


def evident_order(columns: Iterable[pd.Series]) -> bool | None:
    """Whether the day comes first, if a number above 12 shows it and none contradicts it. One file has one order."""
    texts = [column.drop_duplicates() for column in columns if column.dtype == "str"]
    if not texts:
        return None
    dates = pd.concat(texts)
    first, second = (dates.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]").astype(float) > 12).any()
    return None if first == second or _year_may_lead(dates) else bool(first)


def compact_dates(numbers: np.ndarray) -> np.ndarray | None:
    """Numbers such as 20240131 as dates; None unless each is one."""
    if any(((some < 19000101) | (some > 21001231)).any() for some in (numbers[:100], numbers)):
        return None
    codes, levels = pd.factorize(numbers)
    dates = pd.to_datetime([plain(level) for level in levels], format="%Y%m%d", errors="coerce")
    if dates.hasnans or dates.empty:
        return None
    return np.append(dates.to_numpy("datetime64[us]"), np.datetime64("NaT"))[codes]


def _year_may_lead(dates: pd.Index | pd.Series) -> bool:
    """Whether dates such as 24-01-15 vary less in their first number than in their last, as years do."""
    parts = dates.str.extract(r"^(\d\d)[-/.](\d\d?)[-/.](\d\d?)(?!\d)").astype(float)
    spans = parts.max() - parts.min()
    return bool(parts[1].max() <= 12 and parts[2].between(1, 31).sum() == parts[2].count() and spans[0] < spans[2])


def _days(parts: pd.DataFrame, dayfirst: bool) -> pd.Series:
    """The dates that these parts make. A year of four digits or a month's name settles the order; else `dayfirst`."""
    first, second, third = (parts[name].str.lower() for name in ("first", "second", "third"))
    year_first = first.str.fullmatch(r"\d{4}")
    day_first = ~year_first & (second.str.isalpha() | (dayfirst & first.str.isdigit()))
    year, day = third.mask(year_first, first), second.mask(day_first, first).mask(year_first, third)
    month = first.mask(year_first | day_first, second).str[:3]
    month = month.replace({name: str(number) for number, name in enumerate(_MONTHS, 1)})
    texts = year + "-" + month + "-" + day
    short = pd.to_datetime(texts, format="%y-%m-%d", errors="coerce")
    return pd.to_datetime(texts, format="%Y-%m-%d", errors="coerce").mask(year.str.len() < 4, short)
