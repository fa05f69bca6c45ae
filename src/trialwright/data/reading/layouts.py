"""Other layouts made tidy: a column per visit, a row per endpoint, and the baseline in a column."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import as_numbers, changes, encode, is_numeric, one_per_group, picked, plain, sorting
from trialwright.data.names import conventional, counted, find_column, fold, follows, listed, match_column
from trialwright.data.tidy.censoring import MARKS, is_mark
from trialwright.data.tidy.events import observation_rows
from trialwright.data.tidy.trial import Data
from trialwright.errors import InputError

# The column that names each row's endpoint and the one that holds its value, in ADaM, SDTM, NONMEM and Monolix.
_LONG = (
    ("paramcd", "aval"),
    ("param", "aval"),
    ("..testcd", "..stresn"),
    ("..testcd", "..orres"),
    ("dvid|ytype|obs(ervation)?id", "dv"),
    ("dvid|ytype|obs(ervation)?id", "y|obs(ervation)?"),
    ("cmt", "dv"),
)
# ADaM's columns that mean something else for each endpoint.
_PER_ENDPOINT = ("base", "chg", "pchg")
_MOST_ENDPOINTS = 2_000


def stack_visits(frame: pd.DataFrame, wide: Any, time: str) -> pd.DataFrame:
    """A row for each visit, from a column for each: `wide` is {score: {time: column}}."""
    if not isinstance(wide, Mapping) or not all(isinstance(visits, Mapping) and visits for visits in wide.values()):
        raise InputError("wide= gives each score's column at each time, such as {'score': {0: 'pre', 2: 'month2'}}.")
    try:
        sources = {
            score: {float(when): find_column(frame, plain(name)) for when, name in visits.items()}
            for score, visits in wide.items()
        }
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError("The times in wide= must be numbers, as in {'score': {0: 'pre', 2: 'month2'}}.") from error
    times = sorted({when for visits in sources.values() for when in visits})
    rest = frame.drop(columns=list({name for visits in sources.values() for name in visits.values()}))
    for name in (time, *sources):
        if match_column(rest, name):
            raise InputError(f"There is a column {name} already. Give another name in wide= or time=, or drop= it.")
    stacked = rest.take(np.tile(np.arange(len(frame)), len(times)))
    stacked[time] = np.repeat(times, len(frame))
    for score, visits in sources.items():
        parts = [frame[visits[when]] if when in visits else pd.Series(np.nan, frame.index) for when in times]
        if not all(map(is_numeric, parts)):
            parts = [part.map(plain, na_action="ignore").astype("str") for part in parts]
        stacked[score] = pd.concat(parts).array
    return stacked


def missing_by_visit(missing: Any, wide: Any) -> Any:
    """`missing=` with the codes for a score of `wide` given to each of its columns."""
    if not isinstance(missing, Mapping) or not isinstance(wide, Mapping):
        return missing
    columns = {fold(score): visits.values() for score, visits in wide.items() if isinstance(visits, Mapping)}
    return {plain(column): codes for name, codes in missing.items() for column in columns.get(fold(name), [name])}


def long_columns(frame: pd.DataFrame, long: Any) -> tuple[str, str] | None:
    """The columns that hold each row's endpoint and its value; None if each endpoint has its own column."""
    if long is not None:
        if isinstance(long, str) or len(long) != 2:
            raise InputError("long= names two columns, the endpoint's and the value's, such as ('test', 'result').")
        return find_column(frame, long[0]), find_column(frame, long[1])
    for key_pattern, value_pattern in _LONG:
        keys, values = conventional(frame, [key_pattern]), conventional(frame, [value_pattern])
        if keys and values:
            observed = _endpoint_keys(frame, keys[0])[observation_rows(frame) & frame[values[0]].notna().to_numpy()]
            if observed.nunique() > is_numeric(observed):  # A lone number names nothing.
                return keys[0], values[0]
    return None


def _endpoint_keys(frame: pd.DataFrame, key: str) -> pd.Series:
    """The column that names each row's endpoint. A negative CMT observes that compartment, and then turns it off."""
    return frame[key].abs() if fold(key) == "cmt" and is_numeric(frame[key]) else frame[key]


def endpoint_name(frame: pd.DataFrame, long: tuple[str, str], level: object) -> str:
    """The column for one endpoint of a long table: its code, such as HAMD17, or DV2 for a DVID of 2."""
    name = plain(level) if isinstance(level, str) else f"{long[1]}{plain(level)}"
    return f"{long[1]}_{plain(level)}" if match_column(frame, name) else name


def spread_endpoints(data: Data, long: tuple[str, str], baselines: Collection[str], flags: Collection[str]) -> Data:
    """A column for each endpoint, with the observations of one subject and time in one row.

    Rows merge only up to the next dose or other event, so that the order of events holds. A repeat of an endpoint
    starts a new row, where the check on repeats finds it.
    """
    key, value = long
    frame = data.frame
    observed = data.observation_rows & (frame[key].notna() | frame[value].notna()).to_numpy()
    data.require(key, observed)
    codes, levels = encode(_endpoint_keys(frame, key).where(observed))
    if len(levels) > _MOST_ENDPOINTS:
        raise InputError(
            f"{key} has {len(levels):,} values, and the limit is {_MOST_ENDPOINTS:,}. Choose some with where=."
        )
    off = data.dosing.turned_off
    blocks = np.cumsum(changes(data.row_subjects, data.times, observed) | ~observed | off | np.roll(off, 1))
    if data.visit is not None:  # One day can be in different windows for different endpoints.
        visits, names = encode(frame[data.visit])
        blocks = encode(pd.Series(blocks * (len(names) + 1) + visits))[0]
    repeat = pd.Series(blocks).groupby(blocks * (len(levels) + 1) + codes).cumcount().to_numpy()
    _, leaders, groups = np.unique(blocks * (repeat.max() + 1) + repeat, return_index=True, return_inverse=True)
    own = conventional(frame, _PER_ENDPOINT) if len(levels) > 1 else []
    # What is said of censoring is about one endpoint, even where the others' rows leave it blank.
    marks = [*flags, *conventional(frame, [*map(fold, MARKS), "[lu]?loq"])]
    columns, unlike = {}, []
    shared = frame.drop(columns=[key, value, *own])
    if (route := match_column(frame, "CMT")) and not observed.all():
        shared[route] = frame[route].where(~observed | off) if route == key else frame[route]
    for name, column in shared.items():
        if len(leaders) == len(frame):  # No rows merge.
            columns[name] = picked(column, leaders)
            continue
        first, differs = one_per_group(column, groups, len(leaders))
        first[groups[differs]] = -1
        unlike += [name] if differs.any() and name not in (route, *marks) else []
        if (first >= 0).any() or not differs.any():
            columns[name] = picked(column, first)
    rows, index, titles = {}, _nullable(frame.index), dict(data.origin.titles)
    described = conventional(frame, [fold(key).removesuffix("cd")]) if follows(key, "paramcd|..testcd") else []
    for code, level in enumerate(levels):
        endpoint = endpoint_name(frame, long, level)
        positions = np.full(len(leaders), -1)
        positions[groups[codes == code]] = np.flatnonzero(codes == code)
        rows[endpoint] = _rows(index, positions)
        if described and len(texts := frame[described[0]][codes == code].dropna()):
            titles[endpoint] = plain(texts.iloc[0])
        columns[endpoint] = _numbers_if_all(pd.Series(picked(frame[value], positions)))
        for name in dict.fromkeys([*own, *marks, *(name for name in baselines if name in unlike)]):
            columns[f"{endpoint}_{name}"] = picked(frame[name], positions)
    origin = replace(data.origin, long=long, rows=rows, titles=titles)
    data = replace(data, frame=pd.DataFrame(columns, frame.index[leaders]), endpoints=tuple(rows), origin=origin)
    if len(levels) > 1:
        data = data.noting(f"{value} became a column for each {key}: {listed(rows)}.")
    return data.noting(f"Left blank where a visit's endpoints differ in them: {listed(unlike)}.") if unlike else data


def _numbers_if_all(column: pd.Series) -> Any:
    """One endpoint's values as numbers, although another's were text."""
    values, text = as_numbers(column)
    return column.array if text.any() else values


def _nullable(index: pd.Index) -> pd.Index:
    return index.astype("Int64" if index.dtype.kind in "iu" else object)


def _rows(index: pd.Index, positions: np.ndarray) -> pd.Index:
    """The source's rows at these positions, and none for -1."""
    return _nullable(index)[positions].where(positions >= 0, pd.NA)


def baseline_columns(data: Data, baseline: Any) -> dict[str, str]:
    """`baseline=` as the column of each endpoint. A bare name is for the one endpoint known, or is ADaM's BASE."""
    if not isinstance(baseline, Mapping):
        if len(data.endpoints) != 1 and not (data.origin.long and fold(baseline) == "base"):
            score = data.endpoints[0] if data.endpoints else "SCORE"
            raise InputError(
                f"Say which score {baseline} is the baseline of: baseline={{{score!r}: {baseline!r}}} "
                f"(--baseline {score}={baseline})."
            )
        baseline = dict.fromkeys(data.endpoints, baseline)
    scores = {data.column(score): name for score, name in baseline.items()}
    return {score: match_column(data.frame, f"{score}_{name}") or data.column(name) for score, name in scores.items()}


def with_baselines(data: Data, columns: Mapping[str, str]) -> Data:
    """Each subject's baseline as a score at time 0, in a row of its own unless there is one at that time.

    A new row takes the columns that are constant within every subject. It has no dose, and no row of the source.
    """
    if data.time is None:
        raise InputError("A baseline is the score at time 0, so the data need a time column. Pass time= (--time).")
    for score in columns:
        if (marks := data.censoring(score)) is not None and not is_numeric(data.frame[score]):
            # The score is about to become numbers, so what its text says of censoring needs a column.
            data = data.with_columns(**{score: _as_written(data, score), f"{score}_CENS": marks.side})
    count, subjects = len(data.subjects), data.row_subjects
    wanted = {score: _baselines_to_add(data, score, name) for score, name in columns.items()}
    homes = np.full(count, -1)
    periods = data.row_periods[data.starts[:-1]]  # A baseline belongs to the subject's first.
    at_zero = np.flatnonzero((data.times == 0) & data.observation_rows & _in_first_period(data))
    homes[subjects[at_zero]] = at_zero
    new = np.flatnonzero((homes < 0) & np.any([~np.isnan(values) for values in wanted.values()], axis=0))
    homes[new] = -1 - np.arange(len(new))[::-1]
    homes += len(new)  # New rows go first, and so come before a dose at time 0.
    owners = np.concatenate([new, subjects])
    times = np.concatenate([np.zeros(len(new)), data.times])
    positions = np.concatenate([np.full(len(new), -1), np.arange(len(data))])
    order = sorting(np.concatenate([periods[new], data.row_periods]), encode(pd.Series(times))[0])
    zeroed = conventional(data.frame, ["mdv|evid|amt|addl|ii|ss"])
    table = {}
    for name, column in data.frame.items():
        if name in wanted:
            values = np.concatenate([np.full(len(new), np.nan), _as_written(data, name)])
            given = ~np.isnan(wanted[name])
            values[homes[given]] = wanted[name][given]
            table[name] = values[order]
        elif name in zeroed:
            table[name] = np.concatenate([np.zeros(len(new)), as_numbers(column)[0]])[order]
        else:
            first, differs = one_per_group(column, subjects, count)
            unknown = (differs.any() and name != data.arm) or name in data.endpoints or is_mark(name)
            table[name] = picked(column, np.where((positions >= 0) | unknown, positions, first[owners])[order])
    table[data.time] = times[order]
    positions, before = positions[order], data.origin
    origin = replace(
        before,
        rows={name: _rows(index, positions) for name, index in before.rows.items()},
        baselines={**before.baselines, **columns},
        added=(positions < 0) | (False if before.added is None else before.added[positions]),
    )
    frame = pd.DataFrame(table, _rows(data.frame.index, positions))
    data = replace(data, frame=frame, origin=origin, endpoints=tuple(dict.fromkeys([*data.endpoints, *columns])))
    for score, values in wanted.items():
        added = counted(int((~np.isnan(values)).sum()), "subject")
        data = data.noting(f"{columns[score]} became {score} at time 0 for {added} of {count:,}.")
    return data


def _as_written(data: Data, name: str) -> np.ndarray:
    """The scores, without the 0 that stands in for a censored one whose limit is not given."""
    scores, marks = data.observed(name), data.censoring(name)
    return scores if marks is None else np.where((marks.side != 0) & np.isinf(marks.limits), np.nan, scores)


def _in_first_period(data: Data) -> np.ndarray:
    return data.row_periods == data.row_periods[data.starts[:-1]][data.row_subjects]


def _baselines_to_add(data: Data, score: str, name: str) -> np.ndarray:
    """Each subject's baseline; NaN if there is none, or if a row up to time 0 has it already."""
    given, subjects = data.numbers(name), data.row_subjects
    first, differs = one_per_group(pd.Series(given), subjects, len(data.subjects))
    if differs.any():
        row = int(differs.argmax())
        raise data.error(
            lambda place: (
                f"{name} is {plain(given[first[subjects[row]]])} in {place(int(first[subjects[row]]), score)} and "
                f"{plain(given[row])} in {place(row, score)}, but a subject has one baseline."
            )
        )
    baselines = np.append(given, np.nan)[first]
    scores = np.where(_in_first_period(data), data.observed(score), np.nan)
    baselines[subjects[(data.times <= 0) & (scores == baselines[subjects])]] = np.nan
    if (clash := (data.times == 0) & ~np.isnan(scores + baselines[subjects])).any():
        row = int(clash.argmax())
        raise data.error(
            lambda place: (
                f"{score} is {plain(scores[row])} in {place(row, score)}, but the baseline in {name} is "
                f"{plain(baselines[subjects[row]])}. If that row is after baseline, pass the time at which treatment "
                "began as start= (--start); if it is the baseline, leave out baseline=."
            )
        )
    return baselines
