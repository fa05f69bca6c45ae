"""NONMEM's events: which rows are observations, and which are doses."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from trialwright.data.checks import HOW_TO_CENSOR, checked_numbers
from trialwright.data.columns import GAPS, as_numbers, factorize, flagged, gaps, plain
from trialwright.data.names import conventional, counted, fold, listed, match_column

if TYPE_CHECKING:
    from trialwright.data.trial import Data


DECIDING_ITEMS = frozenset({"mdv", "evid", "amt"})  # of which rows are observations
DOSE_ITEMS = frozenset({"AMT", "EVID", "MDV", "CMT", "ADM", "RATE", "DUR", "TINF", "SS", "ADDL", "II"})
_BELOW_LIMIT = "blq|bql|bloq"
_NOT_SUPPORTED = {"SS": "doses at steady state", "RATE": "infusions", "DUR": "infusions", "TINF": "infusions"}


def item(frame: pd.DataFrame, name: str) -> np.ndarray | None:
    """One of NONMEM's data items, with 0 for a gap as NONMEM has it; None if the table lacks it."""
    column = match_column(frame, name)
    if column is None:
        return None
    values = frame[column]
    return values.to_numpy() if values.dtype == np.int64 else np.nan_to_num(as_numbers(values)[0])


def observation_rows(frame: pd.DataFrame) -> np.ndarray:
    """Which rows can hold an observation: MDV and EVID are 0 or, in a table with neither, there is no dose."""
    flags = [values for name in ("MDV", "EVID") if (values := item(frame, name)) is not None]
    if flags:
        return ~np.any(flags, axis=0)
    amount = item(frame, "AMT")
    return np.ones(len(frame), dtype=bool) if amount is None else amount == 0


def has_events(frame: pd.DataFrame) -> bool:
    """Whether the table has NONMEM's items for them."""
    return any(match_column(frame, name) for name in DECIDING_ITEMS)


def check_no_resets(data: "Data", subjects: np.ndarray) -> None:
    """Refuses a reset that has something to reset. The rows are in the source's order, since time may start again."""
    if (kinds := item(data.frame, "EVID")) is None or not (resets := (kinds == 3) | (kinds == 4)).any():
        return
    resets[np.unique(subjects, return_index=True)[1]] = False
    advice = "Make each occasion a subject of its own (subject=['ID', 'OCC']), or keep one occasion with where=."
    _refuse(data, "EVID", resets, f"resets are not supported. {advice}")


def check_events(data: "Data") -> "Data":
    """Refuses the items that no model here would honour, rather than ignore them; notes those left to the model."""
    frame = data.frame
    for name in sorted(DECIDING_ITEMS):
        if column := match_column(frame, name):
            checked_numbers(data, column)
    amounts, kinds = item(frame, "AMT"), item(frame, "EVID")
    doses = np.zeros(len(frame), dtype=bool) if amounts is None else amounts != 0
    if kinds is not None:
        check_no_resets(data, data.row_subjects)
        dosing = (kinds == 1) | (kinds == 4)
        _refuse(
            data,
            "EVID",
            (kinds < 0) | (kinds > 4) | (kinds != np.floor(kinds)),
            "only the events 0 to 4 are supported. Write it as a dose (1) or another event (2).",
        )
        _refuse(
            data,
            "AMT",
            doses & ~dosing,
            "EVID says that the row is no dose. A model would take it for one: set AMT to 0 there, or rename it.",
        )
        doses |= dosing
    notes = _check_doses(data, doses) if amounts is not None or kinds is not None else []
    # Elsewhere CENS is more likely the endpoint of a survival table.
    if has_events(frame) or (data.time and conventional(frame, ["dv|y|conc|obs(ervation)?"])):
        notes += _check_censoring(data)
    return data.noting(*notes) if notes else data


def _refuse(data: "Data", name: str, rows: np.ndarray, reason: str) -> None:
    """Refuses the item `name` if any of these rows is marked."""
    if rows.any():
        row, column = int(rows.argmax()), data.column(name)
        value = plain(data.frame[column].iloc[row])
        value = "not 0" if name in _NOT_SUPPORTED else value
        raise data.error(lambda place: f"{name} is {value} in {place(row)}, and {reason}")


def _check_doses(data: "Data", doses: np.ndarray) -> list[str]:
    frame = data.frame
    steady, rates = item(frame, "SS"), item(frame, "RATE")
    if steady is not None and rates is not None:
        doses = doses | ((steady != 0) & (rates != 0))  # An infusion at steady state has no amount.
    for name in filter(None, (match_column(frame, name) for name in (*_NOT_SUPPORTED, "ADDL", "II"))):
        checked_numbers(data, name, doses)
    for name, meaning in _NOT_SUPPORTED.items():
        if (values := item(frame, name)) is not None:
            advice = f"Write them as single doses or, if the model makes no use of doses, pass drop=[{name!r}]"
            _refuse(data, name, (values != 0) & doses, f"{meaning} are not supported. {advice} (--drop {name}).")
    if (further := item(frame, "ADDL")) is not None and not match_column(frame, "AMT"):
        _refuse(data, "ADDL", (further != 0) & doses, "there is no AMT to repeat. Call the doses' column AMT.")
    return [note for name in ("CMT", "ADM") if match_column(frame, name) for note in _check_route(data, name, doses)]


def _check_route(data: "Data", name: str, doses: np.ndarray) -> list[str]:
    """A model sees all doses in AMT alike, so they must all go to one place."""
    column = data.frame[data.column(name)]
    _refuse(data, name, (as_numbers(column)[0] < 0) & ~data.observation_rows, "compartments cannot be turned off.")
    if not doses.any() or not match_column(data.frame, "AMT"):
        return []
    # NONMEM's 0 is the default compartment, which for a dose is the first.
    codes, levels = factorize(column[doses])
    names = ["1" if fold(plain(level)) in ("0", *GAPS) else plain(level) for level in [*levels, 0]]
    places = list(dict.fromkeys(names[code] for code in pd.unique(codes)))
    others = np.zeros(len(doses), dtype=bool)
    others[doses] = (np.array(names) != places[0])[codes]
    _refuse(
        data,
        name,
        others,
        f"doses to several compartments ({listed(places)}) are not supported: a model sees AMT alone. Keep "
        f"one route with where=. Or copy {name} to a column of another name, for the model to tell the doses apart by, "
        f"and set {name} to 1 on every dose.",
    )
    return [] if places[0] == "1" else [f"Every dose has {name} {places[0]}; the model says where AMT goes."]


def _check_censoring(data: "Data") -> list[str]:
    frame = data.frame
    if not conventional(frame, [f"cens|limit|{_BELOW_LIMIT}"]):
        return []
    score = match_column(frame, "DV")
    rows = data.observation_rows & (~gaps(frame[score]) if score else True)
    advice = "If the column means something else, rename it."
    if name := match_column(frame, "CENS"):
        numbers, text = as_numbers(frame[name])
        censored = rows & ((np.nan_to_num(numbers) != 0) | (text & flagged(frame[name])))
        reason = f"censoring by a column is not supported. {HOW_TO_CENSOR} Then pass drop=[{name!r}] (--drop {name})."
        _refuse(data, "CENS", censored, f"{reason} {advice}")
    if name := match_column(frame, "LIMIT"):
        limited = rows & np.isfinite(as_numbers(frame[name])[0])
        _refuse(data, "LIMIT", limited, f"a limit for each row is not supported. {HOW_TO_CENSOR} {advice}")
    below = {name: int((rows & flagged(frame[name])).sum()) for name in conventional(frame, [_BELOW_LIMIT])}
    return [
        f"{name} marks {counted(count, 'observation')}, which only a model that uses {name} treats as censored."
        for name, count in below.items()
        if count
    ]
