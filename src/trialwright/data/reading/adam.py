"""ADaM's flags: which records are for analysis, and which one is the baseline."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trialwright.data.columns import GAPS, factorize, flagged, group_codes, plain
from trialwright.data.names import conventional, counted, fold, follows, listed, rows_note
from trialwright.data.tidy.trial import Data
from trialwright.data.tidy.visits import off_schedule, outside_windows, visit_column
from trialwright.errors import InputError

# The values of DTYPE that sum up a visit's own measurements. Any other stands in for a measurement that was not made.
_SUMMARIES = ("average", "mean", "median", "sum")


@dataclass(frozen=True, eq=False)
class Records:
    """The rows to analyse, with notes that list the others and sentences for a report that only count them."""

    rows: np.ndarray
    notes: list[str]
    sentences: list[str]


def analysis_records(
    frame: pd.DataFrame,
    rows: np.ndarray,
    subject: Sequence[str],
    time: str | None,
    imputed: bool,
    chosen_by: Collection[str],
) -> Records:
    """Those of `rows` that ANL01FL flags, that are not imputed, and that are at a scheduled visit; and the baselines.

    `chosen_by` has the columns of the user's own selection. One by any analysis flag takes the place of ANL01FL.
    """
    notes, clauses = [], []
    baseline = _flags(frame, "ablfl")

    def leave_out(these: np.ndarray, reason: str) -> int:
        nonlocal rows
        if (these := these & rows & ~baseline).any():
            notes.append(rows_note(frame.index[these], reason))
            rows = rows & ~these
        return int(these.sum())

    analysed = _flags(frame, "anl01fl")
    if any(follows(name, r"anl\d\df[ln]") for name in chosen_by):
        analysed = rows
    elif analysed.any():
        name = conventional(frame, ["anl01fl"])[0]
        # A parameter with no flag on any record is one that the flag is not about.
        leave_out(~analysed & (_share_of_parameter(frame, analysed) > 0), f"that {name} does not flag")
        clauses.append(f"Records flagged by {name}")
    if (column := _derivation_column(frame)) is not None:
        derived = _derived(frame, column, rows, analysed, subject) & rows & ~baseline
        kinds = listed(frame[column][derived].unique())
        count = counted(int(derived.sum()), f"imputed {'one' if clauses else 'record'}")
        if derived.any():
            clauses.append(f"{count} ({kinds}) {'is' if derived.sum() == 1 else 'are'} ")
            clauses[-1] += "kept" if imputed else "left out"
        if not imputed:
            leave_out(derived, f"as imputed or derived ({column} {kinds})")
        elif derived.any():
            _check_imputed_have_times(frame, time)
    elif imputed:
        raise InputError("imputed=True (--imputed) keeps the records that ADaM's DTYPE marks, but there is no DTYPE.")
    sentences = ["; ".join(clauses) + "."] if clauses else []
    off, names = off_schedule(frame, time, rows & ~baseline)
    if (unnamed := outside_windows(frame)).any():
        # Where most of a parameter's records have no visit, as in a diary, the visits are not its schedule.
        off |= unnamed & (_share_of_parameter(frame, unnamed & rows, rows) < 0.5)
    reason = f"at no scheduled visit{f' ({listed(names, 4)})' if names else ''}"
    if left_out := leave_out(off, reason):
        if names and (visit := visit_column(frame)) and frame[visit].dtype == "str":
            notes.append(f'If such a visit is a scheduled one, give it a time: --recode "{visit}:{names[-1]}=TIME".')
        sentences.append(f"Left out: {counted(left_out, 'record')} {reason}.")
    return Records(rows, notes, sentences)


def _flags(frame: pd.DataFrame, pattern: str) -> np.ndarray:
    names = conventional(frame, [pattern])
    return flagged(frame[names[0]]) if names else np.zeros(len(frame), dtype=bool)


def _parameter(frame: pd.DataFrame) -> list[str]:
    return conventional(frame, ["paramcd", "param"])[:1]


def _share_of_parameter(frame: pd.DataFrame, marked: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
    """For each row, the share of its parameter's rows that are marked."""
    codes = group_codes(frame, _parameter(frame))
    return (np.bincount(codes, marked) / np.maximum(np.bincount(codes, among), 1))[codes]


def _derivation_column(frame: pd.DataFrame) -> str | None:
    names = conventional(frame, ["dtype"])
    return names[0] if names and conventional(frame, ["aval", "paramcd", "usubjid"]) else None


def _derived(
    frame: pd.DataFrame, name: str, rows: np.ndarray, analysed: np.ndarray, subject: Sequence[str]
) -> np.ndarray:
    """Which rows DTYPE marks; but not a flagged average that is all there is for its visit, as in a weekly mean."""
    codes, levels = factorize(frame[name])
    kinds = [fold(plain(level)) for level in levels]
    derived = np.array([*(kind not in GAPS for kind in kinds), False])[codes]
    summaries = np.array([*(kind in _SUMMARIES for kind in kinds), False])[codes] & analysed
    if summaries.any():
        cells = group_codes(frame, [*subject, *_parameter(frame), *filter(None, [visit_column(frame)])])
        derived &= ~summaries | (np.bincount(cells, rows & ~derived) > 0)[cells]
    return derived


def _check_imputed_have_times(frame: pd.DataFrame, time: str | None) -> None:
    if time is not None and follows(time, "ady|adtm?|visit(num)?|..dy"):
        raise InputError(
            f"An imputed record has the {time} of the one that it was copied from, so {time} cannot be the time with "
            f"imputed=True. Pass the analysis visit: time={visit_column(frame) or 'AVISITN'!r} (--time)."
        )


def with_flagged_baselines(data: Data, times: np.ndarray) -> tuple[Data, np.ndarray, np.ndarray]:
    """Makes the record that ABLFL flags the only one up to time 0. Gives the data with notes, the new times, and
    which rows to keep. A later period's baseline stays where it is."""
    frame = data.frame
    flags = _flags(frame, "ablfl")
    if not flags.any():
        return data, times, np.ones(len(frame), dtype=bool)
    name = conventional(frame, ["ablfl"])[0]
    series = group_codes(frame, [*data.subject, *_parameter(frame)])
    # A baseline that was derived from several records has no day of its own.
    times = np.where(flags & np.isnan(times), 0.0, times)
    first = np.full(series.max() + 1, np.inf)
    np.minimum.at(first, series[flags], times[flags])
    own = first[series]
    later = flags & (times > own)
    if (second := later & ((times <= 0) | (not conventional(frame, ["aperiodc?"])))).any():
        row = int(second.argmax())
        other = int((flags & (series == series[row]) & ~later).argmax())
        advice = "Choose one kind with where=, such as by BASETYPE" if conventional(frame, ["basetype"]) else "Keep one"
        raise data.error(
            lambda place: (
                f"{name} flags two baselines of one subject: {place(other)} and {place(row)}. {advice}, or pass "
                f"drop=[{name!r}] (--drop {name}) to take the last score up to time 0."
            )
        )
    before = (times <= 0) | (np.isfinite(own) & (times <= own))
    others = before & ~flags & (_share_of_parameter(frame, flags) > 0)
    if (late := flags & ~later & (times > 0)).any():
        data = data.noting(f"The baseline that {name} flags was moved back to time 0 in {counted(late.sum(), 'row')}.")
    if others.any():
        reason = f"up to time 0 that {name} does not flag as baseline"
        data = data.noting(rows_note(frame.index[others], reason))
        data = data.selected(f"Left out: {counted(int(others.sum()), 'record')} {reason}.")
    return data, np.where(late, 0.0, times), ~others
