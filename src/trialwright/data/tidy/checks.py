"""The checks that a column passes before it is used as numbers or as an endpoint's scores."""

import re

import numpy as np

from trialwright.data.columns import GAPS, NUMBER, as_numbers, changes, encode, is_numeric, plain
from trialwright.data.names import counted, fold, listed
from trialwright.data.tidy.events import intervenes
from trialwright.data.tidy.table import Table
from trialwright.errors import InputError

_ANSWERS = {"no": 0.0, "n": 0.0, "false": 0.0, "yes": 1.0, "y": 1.0, "true": 1.0}
# Such as <1.0, >= 500, BLQ and "below LLOQ".
BEYOND_LIMIT = r"(?i)^[<>\u2264\u2265]|\b(b[lq][lq]|[abul]?l?lo[qd]|alq|bdl|bld|nq|below|undetect\w*|not detect\w*)\b"
# PsN's code for a missing value, and its like.
USUAL_CODES = (-99, -999, -9999)
HOW_TO_CENSOR = (
    "For one limit, give such a row the limit as its value, and fit tw.CensoredNormal(mean, sd, low=LIMIT), or "
    "high=LIMIT, which takes a value at the limit as censored."
)


def checked_numbers(data: Table, name: str, rows: np.ndarray | bool = True) -> np.ndarray:
    """The column as floats, provided that none of these rows holds text."""
    column = data.frame[name]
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
                f"A value beyond a limit of measurement is censored, and leaving it out biases a fit. {HOW_TO_CENSOR} "
                f"The value is set by recode={{{source!r}: {{{value!r}: {limit}}}}} "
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


def observed_scores(data: Table, name: str) -> np.ndarray:
    """The column's values on the rows that observe it, and NaN on the others."""
    if name in data.origin.untimed:
        fault = (
            f"of {data.origin.name} has a value of {name} but no {data.time}. Fill it in, or leave such rows out with "
            f'where="{data.time} is not None" (--where).'
        )
        raise InputError(f"Row {data.origin.untimed[name]} {fault}", anonymous=f"A row {fault}")
    rows = data.rows_for(name)
    values = _answers(data, name)
    if values is None:
        values = checked_numbers(data, name, rows)
    return values if rows.all() else np.where(rows, values, np.nan)


def _answers(data: Table, name: str) -> np.ndarray | None:
    """A column of yes and no as 1 and 0; None for any other."""
    if is_numeric(data.frame[name]):
        return None
    codes, levels = data.labels(name)
    answers = [fold(level) for level in levels]
    if not all(answer in _ANSWERS or answer in GAPS for answer in answers):
        return None
    return np.array([*(_ANSWERS.get(answer, np.nan) for answer in answers), np.nan])[codes]


def check_scale(data: Table, name: str, scores: np.ndarray, low: float | None, high: float | None, whole: bool) -> None:
    """Refuses a score that the declared scale cannot have."""
    outside = (scores < (-np.inf if low is None else low)) | (scores > (np.inf if high is None else high))
    wrong = outside if outside.any() or not whole else scores > np.floor(scores)
    if not wrong.any():
        return
    position = int(wrong.argmax())
    value = plain(scores[position])
    others = f" There are {wrong.sum():,} such scores." if wrong.sum() > 1 else ""
    fault = f"not a whole number.{others} Correct it, or use a continuous family."
    if outside.any():
        ends = (("from", low), ("up to", high))
        limits = " ".join(f"{word} {plain(limit)}" for word, limit in ends if limit is not None)
        fault = (
            f"outside the scale's range ({limits}).{others} Correct the value or the range or, if it is a code for a "
            f"missing value, pass missing=[{value}] (--missing={value})."
        )
    raise data.error(lambda place: f"{name} is {value} in {place(position, name)}, which is {fault}")


def repeated_pairs(data: Table, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Among the rows marked, the positions of each neighbouring pair that has one subject and one moment."""
    tied = ~changes(data.row_subjects, data.times)
    positions = np.flatnonzero(rows & (tied | np.roll(tied, -1)))
    later = np.flatnonzero(~changes(_moments(data)[positions])) if len(positions) else positions
    return positions[later - 1], positions[later]


def _moments(data: Table) -> np.ndarray:
    """Numbers each subject's times. What follows a dose or a reset is another moment than what came just before."""
    return np.cumsum(changes(data.row_subjects, data.times) | intervenes(data.frame))


def check_repeats(data: Table, name: str, scores: np.ndarray) -> None:
    """Refuses two scores for one subject and time, naming any column that would tell them apart."""
    observed = ~np.isnan(scores)
    earlier, later = repeated_pairs(data, observed)
    if not len(later):
        return
    message = f" There are {len(later):,} such repeats." if len(later) > 1 else ""
    if apart := _telling_apart(data, name, observed):
        subject = [apart[0], *data.subject]
        message += (
            f" They differ in {listed(apart, 4)}. If {apart[0]} is part of what identifies a subject, pass "
            f"subject={subject} (--subject {','.join(subject)}); to keep one of its values, pass where= (--where)."
        )
    raise data.error(
        lambda place: (
            f"{name} has two scores for one subject and time: {place(int(earlier[0]), name)} and "
            f"{place(int(later[0]), name)}.{message} If they are true replicates, pass repeats=True (--repeats)."
        )
    )


def _telling_apart(data: Table, name: str, observed: np.ndarray) -> list[str]:
    """The columns within whose levels no score is repeated, those with the fewest levels first."""
    visits = _moments(data)[observed]
    sizes = {}
    for other, column in data.frame.items():
        if other not in (name, data.time, *data.subject, *data.endpoints):
            codes, levels = encode(column)
            keys = np.sort(visits * (len(levels) + 1) + codes[observed])
            if changes(keys).all():
                sizes[str(other)] = len(levels)
    return sorted(sizes, key=sizes.__getitem__)


def gap_error(data: Table, name: str, positions: np.ndarray) -> InputError:
    """What to say of a column that is needed on these rows and missing there."""
    first = int(positions[0])
    others = f" and in {counted(len(positions) - 1, 'other row')}" if len(positions) > 1 else ""
    advice = f'Fill it in, or leave such rows out with where="{name} is not None" (--where).'
    if data.origin.added is not None and data.origin.added[first]:
        advice = "It changes over time, so its value at baseline is unknown: give it with data.with_columns."
    return data.error(lambda place: f"{name} is missing in {place(first)}{others}. {advice}")
