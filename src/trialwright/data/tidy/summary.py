"""What was understood of a trial's data, as numbers and as text."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.columns import NUMBER, as_numbers, gaps, one_per_group, plain
from trialwright.data.names import ARMS, conventional, counted, listed
from trialwright.data.tidy.censoring import censoring_of, usual_scores
from trialwright.data.tidy.dosing import dosing_of
from trialwright.data.tidy.events import DOSE_ITEMS, has_events
from trialwright.data.tidy.table import Table
from trialwright.output.text import number, printable, table

_MOST_ARMS = 12
_MOST_VISITS = 16
_OF_DOSES = DOSE_ITEMS - {"EVID", "MDV", "CMT"}  # the items that mean nothing on other rows


def arm_column(data: Table) -> str | None:
    """The arm that was given, or else a column with a usual name for it and few levels."""
    usual = [name for name in conventional(data.frame, ARMS) if 0 < len(data.labels(name)[1]) <= _MOST_ARMS]
    return data.arm or next(iter(usual), None)


def score_columns(data: Table) -> list[str]:
    """The endpoints if any are known; else the columns of numbers that change within subjects."""
    if data.endpoints:
        return list(data.endpoints)
    frame = data.frame
    others = (*data.subject, data.time, arm_column(data), *conventional(frame, ["mdv|evid|amt|cmt|dvid|addl|ii"]))
    if has_events(frame):
        if usual := usual_scores(frame):
            return usual[:1]
        others += tuple(name for name in frame.columns if name.upper() in DOSE_ITEMS)
    names = [name for name in frame.columns if name not in others and not data.is_text(name)]
    return [name for name in names if _changes(data, frame[name])] or names


def _changes(data: Table, column: pd.Series) -> bool:
    return bool(one_per_group(column, data.row_subjects, len(data.subjects))[1].any())


def summarize(data: Table) -> dict[str, Any]:
    frame, arm = data.frame, arm_column(data)
    times, rows = np.unique(data.times[data.observation_rows], return_counts=True)
    summary: dict[str, Any] = {"subject": data.subject, "time": data.time, "arm": arm}
    summary |= {"subjects": len(data.subjects), "rows": len(data), "arms": {}}
    if arm is not None:
        codes, levels = data.labels(arm)
        members = np.unique((data.row_subjects * len(levels) + codes)[codes >= 0]) % max(len(levels), 1)
        summary["arms"] = dict(zip(levels, np.bincount(members, minlength=len(levels)).tolist(), strict=True))
    summary["visits"] = {"times": times.tolist(), "rows": rows.tolist()} if data.time else None
    others = [name for name in frame.columns if name not in (*data.subject, data.time, data.arm, *data.endpoints)]
    summary["endpoints"] = data.endpoints
    scores = {*data.endpoints, *usual_scores(frame)}
    summary["doses"] = _doses(data)
    summary["columns"] = {name: _column(data, name, scores) for name in (*data.endpoints, *others)}
    return summary | {"notes": data.notes}


def _doses(data: Table) -> dict[str, Any] | None:
    dosing = dosing_of(data)
    if not len(amounts := dosing.amount[dosing.is_dose]):
        return None
    each = np.bincount(data.row_subjects[dosing.is_dose], minlength=len(data.subjects))
    counts = {"count": len(amounts), "subjects": int((each > 0).sum()), "most_a_subject": int(each.max())}
    return counts | {"low": float(amounts.min()), "high": float(amounts.max())}


def _column(data: Table, name: str, scores: Collection[str]) -> dict[str, Any]:
    column = data.frame[name]
    rows = data.rows_for(name) if name in scores else np.ones(len(data), dtype=bool)
    if name.upper() in _OF_DOSES and (doses := dosing_of(data).is_dose).any():
        rows = doses
    absent, marks = gaps(column), censoring_of(data, name) if name in scores else None
    censored = np.zeros(len(data), dtype=bool) if marks is None else marks.side != 0
    absent = absent & ~censored
    present = rows & ~absent
    about: dict[str, Any] = {
        "values": int(present.sum()),
        "missing": int((rows & absent).sum()),
        "subjects": int(np.count_nonzero(np.bincount(data.row_subjects[present]))),
        "varies": _changes(data, column.where(present)),
    }
    values, text = as_numbers(column)
    about |= {"censored": int(censored.sum())} if censored.any() else {}
    if not (present := present & ~censored).any():
        return about
    if data.is_text(name) and ((name not in data.endpoints and marks is None) or text[present].any()):
        codes, levels = data.labels(name)
        return about | {"levels": [levels[code] for code in np.unique(codes[present])]}
    finite = values[present & ~text]
    low, high, mean = (finite.min(), finite.max(), finite.mean()) if len(finite) else (np.nan,) * 3
    return about | {"low": float(low), "high": float(high), "mean": float(mean)}


def describe(data: Table) -> str:
    summary = summarize(data)
    who = f"{counted(summary['subjects'], 'subject')} ({', '.join(data.subject)})"
    lines = [f"{who} and {counted(len(data), 'row')} in {data.origin.name}"]
    if summary["arm"]:
        arms = (f"{level} ({count:,})" for level, count in summary["arms"].items())
        lines.append(f"Subjects by {summary['arm']}: {listed(arms, _MOST_ARMS)}")
    if (visits := summary["visits"]) and (times := visits["times"]):
        if len(times) <= _MOST_VISITS:
            each = ", ".join(f"{number(time)} ({rows:,})" for time, rows in zip(times, visits["rows"], strict=True))
            lines.append(f"Rows by {data.time}: {each}")
        else:
            sizes = np.diff(data.starts)
            lines.append(
                f"{data.time}: {len(times):,} times from {number(times[0])} to {number(times[-1])}; "
                f"{_range(sizes.min(), sizes.max())} rows a subject, median {plain(np.median(sizes))}"
            )
    lines += dose_lines(data)
    rows = [
        {
            "role": _role(data, name, about),
            **{key: about[key] for key in ("values", "missing", "subjects")},
            "range or levels": _span(about),
        }
        for name, about in summary["columns"].items()
    ]
    if rows:
        lines += ["", table(pd.DataFrame(rows, index=list(summary["columns"])))]
    if data.notes:
        lines += ["", *data.notes]
    return printable("\n".join(lines))


def dose_lines(data: Table) -> list[str]:
    """A sentence on the doses, if there are any."""
    if not (doses := _doses(data)):
        return []
    amounts = f" of {_range(doses['low'], doses['high'])}" if doses["high"] else ""
    each = f", up to {doses['most_a_subject']:,} each" if doses["most_a_subject"] > 1 else ""
    return [f"{counted(doses['count'], 'dose')}{amounts} in {counted(doses['subjects'], 'subject')}{each}"]


def _range(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(map(number, (low, high))))


def _role(data: Table, name: str, about: dict[str, Any]) -> str:
    if name in data.endpoints:
        return "endpoint"
    if name.upper() in DOSE_ITEMS and has_events(data.frame):
        return "dose item"
    return "by visit" if about["varies"] else "by subject"


def _span(about: dict[str, Any]) -> str:
    if "levels" in about:
        # Words first, since a few among numbers are why the column has no range.
        levels = sorted(about["levels"], key=lambda level: re.match(NUMBER, level) is not None)
        return listed((level if len(level) < 25 else f"{level[:21]}..." for level in levels), 3)
    span = _range(about["low"], about["high"]) if "low" in about else "-"
    return f"{span}; {about['censored']:,} censored" if "censored" in about else span
