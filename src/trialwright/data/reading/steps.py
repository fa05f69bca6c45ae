"""From any file or frame to a trial's data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from trialwright.data.dates import without_zones
from trialwright.data.files.cells import clean_columns
from trialwright.data.files.tables import load, missing_codes
from trialwright.data.names import (
    SUBJECTS,
    TIMES,
    as_list,
    conventional,
    counted,
    find_column,
    fold,
    listed,
    match_column,
    unused_name,
)
from trialwright.data.reading import adam, layouts
from trialwright.data.reading.censoring import with_censoring_noted, with_flags_assigned, with_limits_shown
from trialwright.data.reading.codes import recoded, with_codes_suspected
from trialwright.data.reading.doses import check_doses, doses_left_out, with_doses_written_out
from trialwright.data.reading.nonmem_tables import with_observations_marked
from trialwright.data.reading.ordering import counted_from, in_order
from trialwright.data.reading.population import choose, unused_flags
from trialwright.data.reading.rxode import with_rxode_doses_translated
from trialwright.data.reading.subjects import check_arms, check_identifiers, with_spellings_merged
from trialwright.data.reading.timing import check_no_intervals
from trialwright.data.tidy import checks, events
from trialwright.data.tidy.origin import Origin
from trialwright.data.tidy.trial import Data
from trialwright.errors import InputError

# A table of times to an event, with a row for each subject, has a status and none of the other columns.
_STATUS = "(event)?status|event|death|died|dead|delta|fustat|cnsr|cens(or(ed)?)?"
_SEVERAL_ROWS = "amt|evid|mdv|dv|t?start"


def read(
    source: Any,
    *,
    subject: str | Sequence[str] | Literal[False] | None = None,
    time: str | None = None,
    arm: str | None = None,
    baseline: str | Mapping[str, str] | None = None,
    start: Any = None,
    where: Any = None,
    population: str | Sequence[str] | None = None,
    imputed: bool = False,
    factors: str | Sequence[str] | None = None,
    wide: Mapping[str, Mapping[float, str]] | None = None,
    long: Sequence[str] | None = None,
    missing: Any = None,
    recode: Mapping[str, Mapping[Any, float]] | None = None,
    censored: Mapping[str, str] | None = None,
    drop: str | Sequence[str] | None = None,
    repeats: bool = False,
    reused_ids: str | None = None,
    dayfirst: bool | None = None,
    sheet: str | int | None = None,
    columns: Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Data:
    """Reads a trial's data from a path, an open file, or a pandas, polars or Arrow table.

    Text, Excel, SAS, SPSS, Stata, Parquet and Dataset-JSON files are known by their content, and NONMEM's and CDISC's
    columns by their names. Whatever is left out is counted in `data.notes`. A `Data` is returned as it is.

    subject: the column, or columns, that identify a subject; False if each row is one.
    time: the column of times or dates. Data with one row per subject need none.
    arm: the column of treatment arms.
    baseline: {score: column}, where the score at time 0 is in a column and not in a row.
    start: when treatment began, if not at time 0: a time, a date, a column, or "first" for each first row.
    where: the rows to keep: a formula such as "site != 3", {column: levels}, or a function of the table.
    population: a flag such as ADaM's EFFFL, which is Y for the subjects to keep.
    imputed: keep the records that ADaM's DTYPE marks, such as LOCF. The time is then AVISITN.
    factors: columns whose numbers name groups, such as a site's code.
    wide: {score: {time: column}}, for one row per subject and a column per visit.
    long: (endpoint column, value column), for a row per endpoint under names other than NONMEM's and CDISC's.
    missing: codes for a missing value, such as [-99], or {column: codes}.
    recode: {column: {label: number}}.
    censored: {score: flag}, where the flag for values below the limit has another name than CENS or BLQ.
    drop: columns to leave out.
    repeats: accept several scores for one subject and time.
    reused_ids: whether an ID that comes back, with its time starting again, is the "same" subject, a "new" one, or
        the same one after a "reset" such as a washout.
    dayfirst: whether 01/02/2024 is the first of February.
    sheet: a workbook's sheet or a transport file's data set, by name or by number from 1.
    columns: the columns' names, for a file with no header.
    separator, decimal, encoding: those of a text file, where it leaves them in doubt.

    `trialwright.data.read_table` has the rules for files and values, `Data.dosing` those for doses, and
    `Data.censoring` those for limits.

    Subjects are ordered by their IDs, numbers by value. An ID such as 1.10 is a label. One such as "ca. 12" among
    numbers is a subject of its own, with a note; but an error if it is one row at a time that subject 12 lacks. IDs
    that differ in case alone are one subject, unless they share a time. Blocks of an ID that hold different endpoints,
    or doses apart from observations, are one subject. With AMT, EVID or MDV, any step back in time but a reset stops
    reading; in other files a stray row is sorted in, with a note. reused_ids="new" adds the column `use`. A table of
    times with a status or event and no ID has a subject on each row. A number in `missing` for all columns spares the
    subject, time and arm. In a score, yes and no are 1 and 0.

    If the start has no time of day, days are whole, so the first morning is still baseline. 20240131 is a date; one
    such as 24-01-15, whose first number looks like the year, is refused; serial numbers need `start`. Offsets from UTC
    count. Clock times stand as written, but need `start` if subjects begin at different times and none at 0:00. Beside
    DATE, AMT, EVID or MDV they count from the subject's first record. DATE is month-day-year unless the dates show
    otherwise, DAT1 day-month-year, DAT2 year-month-day and DAT3 year-day-month; day numbers also serve, and decimal
    hours of the day are refused. Visits' names must have one unit, and the dash of Week-2 needs `recode`. The row that
    `baseline` adds has the columns that are constant within subjects, and is not added if there is such a score.

    In NONMEM's files, DOSE=AMT is the column AMT, and a first column CID is the subject if there is no other. A comment
    mark on every row is part of a label, and a few IDs such as C6 among numbers are refused. So is a $TABLE file whose
    residuals cannot tell doses from observations. Monolix's Y with several YTYPE becomes Y1, Y2 and so on.

    In CDISC's files, a column is blank where a visit's endpoints differ in it. baseline="BASE" gives each endpoint its
    own. A `where` on another flag such as ANL02FL takes the place of ANL01FL. A flagged AVERAGE that is its visit's
    only record is kept. Two baselines are refused, unless each has its APERIOD. With AVISITN or VISITNUM as the time,
    the visit most often flagged as baseline is time 0, and a score after the dose on day 1 keeps a visit of its own.
    """
    if isinstance(source, Data):
        fixed = [wide, long, missing, recode, censored, drop, reused_ids, dayfirst]
        fixed += [sheet, columns, separator, decimal, encoding]
        keys = (
            tuple(map(source.column, as_list(subject or None) or source.subject)),
            source.column(time) if time else source.time,
        )
        if imputed or any(option is not None for option in fixed) or keys != (source.subject, source.time):
            raise InputError(
                "These data have been read already. For this option read their source again, or data.frame."
            )
        return _with_factors(_revise(source, arm, baseline, start, population, where, repeats), factors)

    loaded = load(source, sheet, columns, separator, encoding)
    name, raw = loaded.name, loaded.frame
    raw = raw.drop(columns=[find_column(raw, column) for column in as_list(drop)])
    time = time or next(iter(conventional(raw, ["avisitn", "avisit"]) if imputed else ()), None)
    subjects, time, notes = _key_columns(raw, subject, time, wide is not None)
    arm = arm and find_column(raw, arm)
    codes = missing_codes(raw, layouts.missing_by_visit(missing, wide), keys=[*subjects, time or "", arm or ""])
    named = frozenset(filter(None, (match_column(raw, column) for column in as_list(factors))))
    frame, changed = clean_columns(replace(loaded, frame=raw, factors=loaded.factors | named), subjects, codes, decimal)
    frame, marked = with_observations_marked(frame, name, loaded.is_nonmem_table)
    durations = {fold(column).upper() for column, dtype in raw.dtypes.items() if dtype.kind == "m"}
    if fold(time).upper() in durations:
        check_no_intervals(frame, str(time), durations)
    frame = recoded(with_limits_shown(frame), recode or {})
    stored = loaded.factors - {find_column(frame, column) for column in recode or ()}
    origin = Origin(name, value_labels=loaded.value_labels, titles=loaded.titles, factors=stored)
    frame, origin, left_out = _rows_to_use(frame, origin, subjects, time, population, where, imputed)
    notes = [*loaded.notes, *notes, *changed, *marked, *left_out]
    if not subjects:
        subjects = (unused_name(frame, "ID"),)
        frame = frame.assign(**{subjects[0]: np.arange(1, len(frame) + 1)})
    if wide is not None and time is not None:
        frame = layouts.stack_visits(frame, wide, time)
    long_names = layouts.long_columns(frame, long)
    frame, merged = with_spellings_merged(frame, subjects, time)
    del loaded, raw  # A large file's cells take more room than its table.
    known = tuple(wide or conventional(frame, ["dv", "aval"]))
    data = Data(frame, subjects, time, arm, (*notes, *merged), repeats=repeats, endpoints=known, origin=origin)
    data = in_order(data, start, dayfirst, long_names, reused_ids)
    data = check_doses(with_rxode_doses_translated(replace(data, frame=without_zones(data.frame))))
    if long_names:
        given = baseline.values() if isinstance(baseline, Mapping) else as_list(baseline)
        flags = [find_column(frame, flag) for flag in censored.values()] if isinstance(censored, Mapping) else []
        data = layouts.spread_endpoints(data, long_names, [find_column(frame, column) for column in given], flags)
    data = check_identifiers(with_doses_written_out(data))
    data = with_codes_suspected(with_censoring_noted(with_flags_assigned(data, censored), censored), missing)
    return _with_factors(_with_layout_checked(_with_design(data, baseline)), factors)


def _revise(data: Data, arm: str | None, baseline: Any, start: Any, population: Any, where: Any, repeats: bool) -> Data:
    """Data that were read already, with the options that still make sense."""
    if all(option is None for option in (arm, baseline, start, population, where)) and not repeats:
        return data
    data = replace(data, arm=data.column(arm) if arm else data.arm, repeats=repeats or data.repeats)
    if where is not None or population is not None:
        chosen = choose(data.frame, np.ones(len(data), dtype=bool), data.subject, population, where)
        data = data.take_rows(np.flatnonzero(chosen.rows)).noting(*chosen.notes)
        data = data.selected(*chosen.sentences, names_subjects=chosen.names_subjects)
    if start is not None:
        data = counted_from(data, start)
    return _with_design(data, baseline)


def _with_factors(data: Data, factors: Any) -> Data:
    if not (names := frozenset(map(data.column, as_list(factors)))):
        return data
    return replace(data, origin=replace(data.origin, factors=data.origin.factors | names))


def _key_columns(
    frame: pd.DataFrame, subject: Any, time: str | None, wide: bool
) -> tuple[tuple[str, ...], str | None, list[str]]:
    """The subject's columns and the time's, as given or by convention; and a note where there was a choice."""
    if frame.columns.empty:
        raise InputError("drop= leaves no columns.")
    subjects = (
        []
        if subject is False
        else [find_column(frame, name) for name in as_list(subject)] or conventional(frame, SUBJECTS)[:1]
    )
    if wide:
        return tuple(subjects), time or "time", []
    if not subjects and fold(frame.columns[0]) == "cid" and events.has_events(frame):
        subjects = [frame.columns[0]]  # The C makes NONMEM take the header for a comment.
    times = [find_column(frame, time)] if time else conventional(frame, TIMES)
    is_survival = bool(times and conventional(frame, [_STATUS]) and not conventional(frame, [_SEVERAL_ROWS]))
    if not subjects and subject is not False and not is_survival:
        raise InputError(
            "No column has a usual name for the subject, such as ID or USUBJID. Name it with subject= (--subject). "
            f"The columns are: {listed(map(repr, frame.columns), 30)}."
        )
    guessed = time is None and times and fold(times[0]) != "time" and (len(times) > 1 or "visit" in fold(times[0]))
    notes = [f"{times[0]} was taken as the time; time= (--time) names another column."] if guessed else []
    if not subjects and subject is not False:
        notes.append("No column names the subject, so each row is one; subject= (--subject) names a column.")
    return tuple(dict.fromkeys(subjects)), next(iter(times), None), notes


def _rows_to_use(
    frame: pd.DataFrame,
    origin: Origin,
    subject: Sequence[str],
    time: str | None,
    population: Any,
    where: Any,
    imputed: bool,
) -> tuple[pd.DataFrame, Origin, list[str]]:
    """The table without its empty rows, those that the user rejects, and those that ADaM does not analyse."""
    empty = np.ones(len(frame), dtype=bool)
    for _, column in frame.items():
        if empty.any():
            empty &= column.isna().to_numpy()
    chosen = choose(frame, ~empty, subject, population, where)
    records = adam.analysis_records(frame, chosen.rows, subject, time, imputed, chosen.columns)
    notes = [*chosen.notes, *records.notes]
    if where is not None and subject and events.has_events(frame):
        notes += doses_left_out(frame, records.rows, subject)
    if not records.rows.any():
        raise InputError(" ".join(["No rows of data are left.", *notes]))
    sentences = (*chosen.sentences, *records.sentences)
    origin = replace(origin, population=sentences, selection_names_subjects=chosen.names_subjects)
    return frame if records.rows.all() else frame[records.rows], origin, notes + unused_flags(frame, chosen, subject)


def _with_design(data: Data, baseline: Any) -> Data:
    data = check_arms(data)
    return layouts.with_baselines(data, layouts.baseline_columns(data, baseline)) if baseline else data


def _with_layout_checked(data: Data) -> Data:
    """Notes on rows that are no observations and on repeats; which are an error once an endpoint has them."""
    rows = data.observation_rows
    if not rows.any() and not match_column(data.frame, "EVID"):  # With EVID it may be a regimen to predict for.
        raise InputError(
            f"No row of {data.origin.name} is an observation: MDV or a dose in AMT rules out each. If AMT is "
            "not a dose given at that time, rename it or pass drop=['AMT'] (--drop AMT)."
        )
    if not rows.all():
        data = data.noting(f"Not observations, by MDV, EVID or AMT: {counted((~rows).sum(), 'row')} of {len(data):,}.")
    earlier, later = checks.repeated_pairs(data, rows)
    if not len(later) or data.repeats:
        return data
    first, second = int(earlier[0]), int(later[0])
    if data.time is None:
        raise data.error(
            lambda place: (
                f"A subject has several rows, such as {place(first)} and {place(second)}, but no column has a usual "
                "name for the time. Name it with time= (--time). "
                f"The columns are: {listed(map(repr, data.frame.columns), 30)}."
            )
        )
    return data.noting(
        f"The subject and time of an earlier row come again in {counted(len(later), 'row')}, such as "
        f"{data.place(first)} and {data.place(second)}."
    )
