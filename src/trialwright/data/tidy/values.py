"""The checks that a column passes before it is used as numbers."""

import re

import numpy as np

from trialwright.data.columns import BEYOND_LIMIT, GAPS, NUMBER, as_numbers, plain
from trialwright.data.names import fold, listed
from trialwright.data.tidy.table import Table
from trialwright.errors import InputError

# PsN's code for a missing value, and its like.
USUAL_CODES = (-99, -999, -9999)


def checked_numbers(data: Table, name: str, rows: np.ndarray | bool = True) -> np.ndarray:
    """The column as floats, provided that none of these rows holds text."""
    column = data._own_frame[name]
    values, wrong = as_numbers(column)
    if (wrong := wrong & rows).any():
        position = int(wrong.argmax())
        value = plain(column.iloc[position])
        advice = f"Correct it or, if it stands for a missing value, pass missing=[{value!r}] (--missing)."
        levels = [level for level in data.labels(name)[1] if fold(level) not in GAPS]
        if re.search(BEYOND_LIMIT, value):
            limit = re.sub(r"^[<>=\u2264\u2265 ]+", "", value)
            limit, source = limit if re.match(NUMBER, limit) else "LIMIT", source_column(data, name)
            advice = (
                "Only a score can be censored at a limit of measurement, and only at a plain number. "
                f"Give it a value with recode={{{source!r}: {{{value!r}: {limit}}}}} "
                f'(--recode "{source}:{value}={limit}").'
            )
        elif len(levels) == 2 and np.isnan(values).all():
            advice = (
                f"To count {levels[0]!r} as 1 and the other level as 0, pass recode={{{name!r}: {{{levels[0]!r}: 1, "
                f'{levels[1]!r}: 0}}}} or the reverse (--recode "{name}:{levels[0]}=1,{levels[1]}=0").'
            )
        elif np.isnan(values).all():
            advice = f"Its levels are {listed(map(repr, levels))}; recode= (--recode) gives each a number."
        if name in data.subject:
            raise InputError(f"{name} identifies subjects and is not a number.")
        raise data.error(
            lambda place: f"{name} must be a number, but is {value!r} in {place(position, name)}. {advice}"
        )
    return values


def check_no_code(data: Table, name: str, values: np.ndarray) -> None:
    """Refuses a value such as -99 among others that are not negative."""
    if name not in data.origin.suspected_codes or not (coded := np.isin(values, USUAL_CODES)).any():
        return
    row = int(coded.argmax())
    code, source = plain(values[row]), source_column(data, name)
    raise data.error(
        lambda place: (
            f"{name} is {code} in {place(row, name)}, and has no other negative values. Is {code} a code for a missing "
            f"value? If so, pass missing={{{source!r}: [{code}]}} (--missing {source}:{code}). If it is a true value, "
            f"pass missing={{{source!r}: []}} (--missing {source}:)."
        )
    )


def source_column(data: Table, name: str) -> str:
    """The column's name in the source, which is the one that the options of reading know."""
    if data.origin.long and name in data.origin.rows:
        return data.origin.long[1]
    return next((name.removeprefix(f"{each}_") for each in data.origin.rows if name.startswith(f"{each}_")), name)


def refuse(data: Table, name: str, rows: np.ndarray, reason: str) -> None:
    """Refuses the item `name` if any of these rows is marked."""
    if rows.any():
        row, column = int(rows.argmax()), data.column(name)
        value = plain(data._own_frame[column].iloc[row]).replace("nan", "blank")
        raise data.error(lambda place: f"{column} is {value} in {place(row)}, but {reason}")
