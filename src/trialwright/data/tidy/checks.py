"""The checks that a column passes before it is used as an endpoint's scores."""

import numpy as np

from trialwright.data.columns import GAPS, as_numbers, changes, encode, is_numeric, plain
from trialwright.data.names import counted, fold, listed
from trialwright.data.tidy.censoring import BELOW, Censoring, censoring_of
from trialwright.data.tidy.events import intervenes, unmarked_doses
from trialwright.data.tidy.table import Table
from trialwright.data.tidy.values import checked_numbers, refuse, source_column
from trialwright.errors import InputError

_ANSWERS = {"no": 0.0, "n": 0.0, "false": 0.0, "yes": 1.0, "y": 1.0, "true": 1.0}


def observed_scores(data: Table, name: str) -> np.ndarray:
    """The column's values on the rows that observe it, and NaN on the others.

    A censored score that is blank or text stands at its limit, or at 0 if the data give none.
    """
    if name in data.origin.untimed:
        fault = (
            f"of {data.origin.name} has a value of {name} but no {data.time}. Fill it in, or leave such rows out with "
            f'where="{data.time} is not None" (--where).'
        )
        raise InputError(f"Row {data.origin.untimed[name]} {fault}", anonymous=f"A row {fault}")
    rows = data.rows_for(name)
    if (marks := censoring_of(data, name)) is not None:
        values, limits = checked_numbers(data, name, rows & (marks.side == 0)), marks.limits
        values = np.where((marks.side != 0) & np.isnan(values), np.where(np.isinf(limits), 0, limits), values)
    else:
        values = checked_numbers(data, name, rows) if (answers := _answers(data, name)) is None else answers
    return values if rows.all() else np.where(rows, values, np.nan)


def check_none_on_doses(data: Table, name: str) -> None:
    """Refuses what look like measurements on dose rows, where no EVID or MDV says that they are to be ignored."""
    if data.observation_rows.all():
        return
    values = np.nan_to_num(as_numbers(data._own_frame[name])[0])
    rows = unmarked_doses(data._own_frame) & (values != 0)
    if len(np.unique(values[rows])) > 1:  # a single value is a filler
        reason = (
            f"that row is a dose, and so no observation. The values on {counted(int(rows.sum()), 'such row')} would be "
            "lost. To use them, give each a row of its own, before or after the dose. To leave them out, add a column "
            "EVID that is 1 for a dose and otherwise 0."
        )
        refuse(data, name, rows, reason)


def check_censored(data: Table, name: str, marks: Censoring, allowed: bool) -> None:
    """Refuses censored scores to whoever would take them for plain values, and to all an empty range."""
    if not allowed and (rows := marks.side != 0).any():
        row, source = int(rows.argmax()), source_column(data, name)
        side = "below" if marks.side[row] == BELOW else "above"
        limit = plain(marks.limits[row]) if np.isfinite(marks.limits[row]) else "LIMIT"
        by, instead = (
            f"{plain(data._own_frame[name].iloc[row])!r}",
            f"give them a value with recode={{{source!r}: ...}}",
        )
        if marks.columns:
            by = marks.columns[0].removeprefix(f"{name}_")
            instead = f"pass drop=[{by!r}]. If {by} is about another score, name that in censored={{SCORE: {by!r}}}"
        raise data.error(
            lambda place: (
                f"{name} has {counted(int(rows.sum()), 'censored value')}, such as the one that {by} puts {side} a "
                f"limit in {place(row, name)}. To use them as plain values, or to leave them out, biases the result. "
                f"Fit a model whose distribution is wrapped as in tw.Censored(tw.Normal(mean, sd), {side}={limit}). "
                f"To analyse them as plain values all the same, {instead}."
            )
        )
    if (empty := marks.lower >= marks.upper).any():
        reason = "it must be the far end of the range in which the censored value lies, and the score the near one."
        refuse(data, marks.columns[-1], empty, f"{reason} If it is the limit of quantification, rename it LLOQ.")


def _answers(data: Table, name: str) -> np.ndarray | None:
    """A column of yes and no as 1 and 0; None for any other."""
    if is_numeric(data._own_frame[name]):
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
