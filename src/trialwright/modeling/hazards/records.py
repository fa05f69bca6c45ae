"""An event's records in the data: 1 on the row of an event, and 0 where the subject is known to be free of it."""

import numpy as np

from trialwright.data import Data
from trialwright.data.columns import plain, up_to_last
from trialwright.data.names import fold
from trialwright.errors import InputError

_MEAN_CENSORED = ("cnsr", "censored")  # as CDISC's ADTTE has it


def event_records(data: Data, endpoint: str) -> np.ndarray:
    """1, 0, or NaN on a row that says nothing of the event. Any other coding is refused."""
    name = data.column(endpoint)
    if data.time is None:
        raise InputError(f"The event {name} needs its times. Name their column with time= (--time).")
    if fold(name) in _MEAN_CENSORED:
        raise InputError(
            f"{name} is usually 0 for an event, but an event's column is 1 there. Add one, and name that in its place: "
            f"data.with_columns(event=1.0 * (data.numbers({name!r}) == 0))."
        )
    records = _as_numbers(data, name)
    known = ~np.isnan(records)
    if (wrong := known & (records != 0) & (records != 1)).any():
        row, codes = int(wrong.argmax()), np.unique(records[known]).tolist()
        if set(codes) <= {1, 2}:
            remedy = (
                f"If 1 is censored and 2 the event, pass recode={{{name!r}: {{1: 0, 2: 1}}}} to tw.read "
                f'(--recode "{name}:1=0,2=1").'
            )
        else:
            remedy = (
                "If its codes are competing causes, give each cause a column, as in "
                f"data.with_columns(death=1.0 * (data.numbers({name!r}) == {plain(records[row])})). If it is a count, "
                "give each event a row."
            )
        raise data.error(
            lambda place: (
                f"{name} is {plain(records[row])} in {place(row, name)}, but must be 1 for an event, or 0 where the "
                f"subject is free of it. {remedy}"
            )
        )
    if known.any() and not (records == 0).any():
        lacking = ~np.logical_or.reduceat(known, data.starts[:-1])
        if lacking.sum() > len(lacking) / 20:  # more than the odd record that was lost
            row = int(data.starts[1:][lacking.argmax()] - 1)
            raise data.error(
                lambda place: (
                    f"{name} marks the events, but not who stayed free of one, so all would seem to have it. Put 0 "
                    f"at the end of each such subject's follow-up, as in {place(row)}."
                )
            )
    if (early := known & (data.times < 0)).any():
        _check_last_records(data, name, early, known)
    return records


def _as_numbers(data: Data, name: str) -> np.ndarray:
    try:
        return data.observed(name)
    except InputError as error:
        if len(levels := data.labels(name)[1]) != 2 or not all(level[:1].isalpha() for level in levels):
            raise
        raise InputError(
            f"{name} is {levels[0]!r} or {levels[1]!r}, but must be 1 for an event, or 0 where the subject is free of "
            f"it. Say which is which with recode= in tw.read (--recode), as in recode={{{name!r}: {{'dead': 1, "
            "'alive': 0}}."
        ) from error


def _check_last_records(data: Data, name: str, early: np.ndarray, known: np.ndarray) -> None:
    """A follow-up that ends before it begins is most often a wrong date, and would silently count for nothing."""
    reaches_zero = np.logical_or.reduceat(known & ~early, data.starts[:-1])[data.row_subjects]
    if (wrong := early & ~reaches_zero).any():
        row = int(np.flatnonzero(wrong & (data.row_subjects == data.row_subjects[wrong.argmax()]))[-1])
        raise data.error(
            lambda place: (
                f"The follow-up for {name} ends in {place(row, name)}, before time 0, when risk begins. Correct the "
                "time, or leave that subject out."
            )
        )


def up_to_last_record(starts: np.ndarray, records: np.ndarray) -> np.ndarray:
    """The rows whose intervals are part of an event's follow-up."""
    return up_to_last(starts, ~np.isnan(records))


def first_events(data: Data, records: np.ndarray) -> np.ndarray:
    """For each row, the row of its subject's first event; `len(data)` if there is none."""
    rows = np.where(records == 1, np.arange(len(data)), len(data))
    return np.minimum.reduceat(rows, data.starts[:-1])[data.row_subjects]


def check_single(data: Data, endpoint: str, records: np.ndarray, remedy: str) -> None:
    """Refuses any record after a subject's event. `remedy` says how to ask for repeated events."""
    firsts = first_events(data, records)
    if (later := ~np.isnan(records) & (np.arange(len(data)) > firsts)).any():
        again = later & (records == 1)
        row, name = int((again if again.any() else later).argmax()), data.column(endpoint)
        fault = "has a second event" if again.any() else "goes on after its event"
        raise data.error(
            lambda place: (
                f"{name} {fault}, in {place(row, name)}; the first is in {place(int(firsts[row]), name)}. If the event "
                f"can recur, {remedy}. If not, put 1 on the row of its time alone, and leave the later rows empty."
            )
        )


def check_at_risk(data: Data, endpoint: str, outside: np.ndarray, start: str) -> None:
    """Refuses the events on the rows that are `outside` the time at risk, which begins at `start`."""
    if outside.any():
        row, name = int(outside.argmax()), data.column(endpoint)
        raise data.error(
            lambda place: (
                f"{name} has an event in {place(row, name)}, which is not after {start}, when risk begins. Correct "
                "the time; or if the event fell on the first day, give it half a day."
            )
        )
