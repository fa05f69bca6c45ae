"""What each row does to a subject's compartments, by NONMEM's rules: a dose of some kind, a reset, or nothing."""

from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from trialwright.data.columns import GAPS, as_numbers, changes, factorize, plain
from trialwright.data.names import fold, listed, match_column
from trialwright.data.tidy.events import SERIES, constant_infusions, reset_rows
from trialwright.data.tidy.memory import read_only
from trialwright.data.tidy.table import Table
from trialwright.data.tidy.values import checked_numbers, refuse

MODEL_GIVES_RATE, MODEL_GIVES_DURATION = -1, -2
# A file that gives both a rate and a duration has rounded one of them, often to two digits.
_RATE_ROUNDING = 0.05
# What nlmixr's data sets have in SS on the doses that are not at steady state.
_NOT_APPLICABLE = 99


@dataclass(frozen=True, eq=False)
class Dosing:
    """Read-only arrays with an entry for each row, which is 0 where the table lacks the item or the row is no dose."""

    is_dose: np.ndarray
    amount: np.ndarray
    # 0, an infusion's rate, MODEL_GIVES_RATE or MODEL_GIVES_DURATION.
    rate: np.ndarray
    # An infusion's length, from DUR or TINF, on rows with no rate.
    duration: np.ndarray
    # 1 where the steady state of this dose, given every `interval`, replaces the amounts, and 2 where it is added to
    # them. With no amount and no interval, it is that of a constant infusion which ends at the row.
    steady: np.ndarray
    interval: np.ndarray
    # Where the compartments go back to their initial amounts. Time may start again there.
    reset: np.ndarray
    # Where a negative CMT turns a compartment off, after the row's observation.
    turned_off: np.ndarray
    # For a dose that ADDL added, how many rows earlier the record is that it repeats, and whose lag it has.
    rows_back: np.ndarray

    def __post_init__(self) -> None:
        for each in fields(self):
            object.__setattr__(self, each.name, read_only(getattr(self, each.name)))

    @property
    def is_infusion(self) -> np.ndarray:
        return (self.rate != 0) | (self.duration > 0)


def dosing_of(data: Table) -> Dosing:
    """The table's doses. Refuses a record that makes no sense."""
    frame = data.frame
    amount, is_dose = _doses(data)
    rate, duration = _infusions(data, amount, is_dose)
    steady, interval = _steady_states(data, amount, rate, is_dose)
    turned_off = np.zeros(len(data), dtype=bool)
    if name := match_column(frame, "CMT"):
        turned_off = as_numbers(frame[name])[0] < 0
        refuse(data, "CMT", turned_off & is_dose, "a dose cannot go to a compartment that it turns off.")
    return Dosing(
        is_dose, amount, rate, duration, steady, interval, reset_rows(frame), turned_off, _rows_back(data, is_dose)
    )


def _rows_back(data: Table, is_dose: np.ndarray) -> np.ndarray:
    series, back = on_rows(data, SERIES, is_dose), np.zeros(len(data), dtype=np.int64)
    if len(rows := np.flatnonzero(series)):
        back[rows] = rows - pd.Series(rows).groupby([data.row_subjects[rows], series[rows]]).transform("min")
    return back


def on_rows(data: Table, name: str, rows: np.ndarray | bool = True) -> np.ndarray:
    """An item on these rows, where it must be a number; 0 on other rows, in gaps, and if the table lacks it."""
    column = match_column(data.frame, name) if np.any(rows) else None
    if column is None:
        return np.zeros(len(data))
    values = checked_numbers(data, column, rows)
    return np.where(rows & ~np.isnan(values), values, 0.0)


def _or_drop(name: str) -> str:
    return f"If the column means something else, rename it or pass drop=[{name!r}] (--drop {name})."


def _doses(data: Table) -> tuple[np.ndarray, np.ndarray]:
    """Each row's amount, and whether it is a dose. One of nothing, as of placebo, counts if EVID says so."""
    amount = on_rows(data, "AMT")
    refuse(data, "AMT", amount < 0, "a dose cannot be negative. For a code that means no dose, pass missing=.")
    if not match_column(data.frame, "EVID"):
        return amount, (amount > 0) | constant_infusions(data.frame)
    kinds = on_rows(data, "EVID")
    reason = "the events are 0 (an observation), 1 (a dose), 2 (another event), 3 (a reset) and 4 (a reset and a dose)."
    refuse(data, "EVID", (kinds < 0) | (kinds > 4) | (kinds != np.floor(kinds)), reason)
    is_dose = (kinds == 1) | (kinds == 4)
    reason = "EVID says that the row is no dose. Set EVID to 1 or AMT to 0 there, or rename AMT."
    refuse(data, "AMT", (amount > 0) & ~is_dose, reason)
    return amount, is_dose


def _infusions(data: Table, amount: np.ndarray, is_dose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rate, duration = on_rows(data, "RATE", is_dose), np.zeros(len(data))
    wrong = (rate < 0) & (rate != MODEL_GIVES_RATE) & (rate != MODEL_GIVES_DURATION)
    reason = "a rate is 0, positive, -1 (the model gives the rate) or -2 (the model gives the duration)."
    refuse(data, "RATE", wrong, f"{reason} {_or_drop('RATE')}")
    for name in ("DUR", "TINF"):
        given = on_rows(data, name, amount > 0)
        refuse(data, name, given < 0, f"an infusion's duration cannot be negative. {_or_drop(name)}")
        known = np.divide(amount, rate, out=duration.copy(), where=rate > 0)
        differs = (given > 0) & (known > 0) & (np.abs(given - known) > _RATE_ROUNDING * known)
        reason = "that row's other items give the infusion another duration. Correct one of them."
        refuse(data, name, differs, f"{reason} {_or_drop(name)}")
        duration = np.where((rate == 0) & (duration == 0), given, duration)
    return rate, duration


def _steady_states(
    data: Table, amount: np.ndarray, rate: np.ndarray, is_dose: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    steady = on_rows(data, "SS", is_dose)
    if not (rows := steady != 0).any():
        return steady.astype(np.int64), steady
    interval = on_rows(data, "II", rows)
    if (unused := (steady == _NOT_APPLICABLE) & (interval == 0)).any():
        steady, rows = np.where(unused, 0, steady), rows & ~unused
    reason = f"it must be 0, 1 (the steady state replaces the amounts) or 2 (it is added to them). {_or_drop('SS')}"
    refuse(data, "SS", ~np.isin(steady, (0, 1, 2, 3)), reason)
    reason = "a dose at steady state needs the time between doses, above 0, in II."
    refuse(data, "SS", (interval < 0) | (rows & (amount > 0) & (interval == 0)), reason)
    constant = rows & (amount == 0) & (rate != 0)
    reason = "a constant infusion at steady state (SS with a RATE and no AMT) has neither an interval nor a duration."
    refuse(data, "II", constant & (interval > 0), reason)
    refuse(data, "RATE", constant & (rate == MODEL_GIVES_DURATION), reason)
    # NONMEM's 3 differs from 1 only in where its own search for the steady state begins.
    return np.where(steady == 3, 1, steady).astype(np.int64), interval


def compartments_of(data: Table, dosing: Dosing, names: tuple[str, ...]) -> np.ndarray:
    """See `Data.dose_compartments`."""
    frame, is_dose = data.frame, dosing.is_dose
    if not match_column(frame, "AMT"):
        reason = "there is no AMT to say how much was given. Call the doses' column AMT."
        refuse(data, "EVID", is_dose, reason)
    refuse(data, "ADDL", on_rows(data, "ADDL", dosing.amount > 0) != 0, "only tw.read writes out further doses.")
    if (routes := _routes(data, dosing.is_dose)) is None:
        return np.where(is_dose, 0, -1)
    name, codes, places = routes
    if fold(name) == "adm" and all(place.isdigit() for place in places):
        # Monolix's ADM numbers the kinds of dose, in an order that need not be that of the compartments.
        advice = f"Name each one's compartment, as in recode={{{name!r}: {{{places[0]}: {names[0]!r}}}}} (--recode)."
        refuse(data, name, codes > 0, f"that number does not say where the dose goes. {advice}")
        return codes
    known = {str(number + 1): number for number in range(len(names))}
    known |= {fold(each): number for number, each in enumerate(names)}
    found = np.array([*(known.get(place, -1) for place in places), -1])[codes]
    numbered = listed((f"{each} ({number + 1})" for number, each in enumerate(names)), 40)
    reason = f"the model has no such compartment for the dose to go to. It has {numbered}."
    refuse(data, name, is_dose & (found < 0), reason)
    return found


def _routes(data: Table, is_dose: np.ndarray) -> tuple[str, np.ndarray, list[str]] | None:
    """The column that says where doses go, each row's position among its values on doses (or -1), and those values."""
    frame = data.frame
    if (name := match_column(frame, "CMT") or match_column(frame, "ADM")) is None or not is_dose.any():
        return None
    own, levels = factorize(frame[name][is_dose])
    # NONMEM's 0 is the default compartment, which for a dose is the first.
    texts = ["1" if (text := fold(plain(level))) in ("0", *GAPS) else text for level in [*levels, 0]]
    numbers = as_numbers(pd.Series(texts, dtype="str"))[0]
    texts = [text if np.isnan(number) else plain(number) for text, number in zip(texts, numbers, strict=True)]
    codes = np.full(len(data), -1)
    codes[is_dose], places = pd.factorize(np.array(texts, dtype=object)[own])
    return name, codes, places.tolist()


def require_plain(data: Table, dosing: Dosing) -> None:
    """See `Data.require_plain_doses`."""
    reason = (
        "a model that reads AMT itself knows nothing of {}. Give the model compartments (tw.pk, or m.compartment)."
    ).format
    refuse(data, "SS", dosing.steady > 0, reason("steady state"))
    refuse(data, "RATE", dosing.rate != 0, reason("infusions"))
    for name in ("DUR", "TINF"):
        refuse(data, name, on_rows(data, name, dosing.duration > 0) > 0, reason("infusions"))
    later = np.ones(len(data), dtype=bool)
    later[data.starts[:-1]] = False
    refuse(data, "EVID", dosing.reset & later, reason("resets"))
    refuse(data, "CMT", dosing.turned_off, reason("compartments that are turned off"))
    if routes := _routes(data, dosing.is_dose):
        name, codes, places = routes
        refuse(data, name, codes > 0, reason(f"doses to several compartments ({listed(places)})"))


def times_after_dose(data: Table, dosing: Dosing) -> np.ndarray:
    """See `Data.time_after_dose`."""
    given = pd.Series(np.where(dosing.is_dose, data.times, np.nan))
    by_stretch = given.groupby(np.cumsum(changes(data.row_subjects) | dosing.reset))
    since = data.times - by_stretch.ffill().fillna(by_stretch.bfill()).fillna(0).to_numpy()
    # Without the error of the subtraction, which would make one sampling time into several.
    return since.round(10 - int(np.log10(np.abs(data.times).max() or 1)))
