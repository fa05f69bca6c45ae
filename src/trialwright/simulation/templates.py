"""The rows that simulated subjects are copies of: those of a data set's subjects, or one subject for each arm."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.columns import find_level
from trialwright.data.names import fold, match_column
from trialwright.data.tidy.origin import Origin
from trialwright.errors import InputError
from trialwright.simulation.design import Design


@dataclass(frozen=True, eq=False)
class Template:
    data: Data  # each endpoint is 0 where a score is drawn, and NaN elsewhere
    kept: Mapping[str, np.ndarray]  # the rows on which each endpoint's score is part of the trial
    in_trial: np.ndarray  # false for a row that serves for screening alone
    screening: np.ndarray  # each subject's row for the entry criteria


def column_for(data: Data, endpoint: str) -> str | None:
    """The column that holds an endpoint, if there is one."""
    try:
        return data.column(endpoint)
    except InputError:
        return None


def data_template(
    data: Data, endpoints: Sequence[str], screened: bool = False, screening: float | None = None
) -> Template:
    """An endpoint that the data lack altogether is drawn on every row that could observe it."""
    kept = {name: ~np.isnan(data.observed(name)) if column_for(data, name) else None for name in endpoints}
    masks = {name: data.observation_rows if rows is None or not rows.any() else rows for name, rows in kept.items()}
    plain = replace(data, origin=data.origin.for_copy(data.origin.name))
    template = Template(plain, masks, np.ones(len(data), dtype=bool), data.starts[:-1])
    drawn = masks
    if screened:
        template = _with_screening(template, screening)
        at_screening = np.zeros(len(template.data), dtype=bool)
        at_screening[template.screening] = True
        drawn = {name: rows | at_screening for name, rows in template.kept.items()}
    elif screening is not None:
        raise InputError("screening= is the time of the entry criteria, so it needs entry= too.")
    blanks = {name: np.where(rows, 0.0, np.nan) for name, rows in drawn.items()}
    return replace(template, data=template.data.with_columns(**blanks))


def _with_screening(template: Template, time: float | None) -> Template:
    """Finds each subject's screening visit, or else makes it: a copy of their first row, without any dose."""
    data, firsts = template.data, template.data.starts[:-1]
    possible = np.any(list(template.kept.values()), axis=0)
    if time is not None:
        if not isinstance(time, Real) or not math.isfinite(time) or data.time is None:
            raise InputError(f"screening= is a time, such as -14, and needs a time column; it cannot be {time!r}.")
        possible &= data.times == time
    found = np.minimum.reduceat(np.where(possible, np.arange(len(data)), len(data)), firsts)
    lacking = found == len(data)
    if not lacking.any():
        return replace(template, screening=found)
    if time is None:  # subjects with no scores, of whom nothing is kept
        return replace(template, screening=np.where(lacking, firsts, found))
    before = firsts + np.add.reduceat(data.times < time, firsts, dtype=np.int64)
    rows = np.insert(np.arange(len(data)), before[lacking], firsts[lacking])
    in_trial = np.insert(template.in_trial, before[lacking], False)
    changed = {str(data.time): np.where(in_trial, data.times[rows], time)}
    for name in ("AMT", "EVID", "MDV"):
        if match_column(data.frame, name):
            changed[name] = np.where(in_trial, data.numbers(name)[rows], 0)
    screening = np.where(lacking, before, found) + np.cumsum(lacking) - lacking
    kept = {name: mask[rows] & in_trial for name, mask in template.kept.items()}
    return Template(data.take_rows(rows).with_columns(**changed), kept, in_trial, screening)


def design_template(design: Design, endpoints: Sequence[str]) -> tuple[Template, list[np.ndarray]]:
    """The template, and for each arm the subjects of it that the arm copies."""
    if design.times is None and design.pilot is not None:
        data, pools = _pilot_rows(design, design.pilot, endpoints)
    else:
        data, pools = _planned_rows(design, endpoints), [np.array([k]) for k in range(len(design.arms))]
    return data_template(data, endpoints, design.entry is not None, design.screening), pools


def _planned_rows(design: Design, endpoints: Sequence[str]) -> Data:
    visits = {name: design.visits_of(name) for name in endpoints}
    times = sorted({time for own in visits.values() for time in own})
    parts = []
    for number, (label, arm) in enumerate(design.arms.items(), start=1):
        doses = design.doses_of(label)
        given = np.repeat([0, 1], [len(times), len(doses)])
        columns: dict[str, Any] = {"ID": number, design.time: [*times, *doses], design.arm: label, **arm.columns}
        if design.doses is not None:
            columns |= {"AMT": [0.0] * len(times) + list(doses.values()), "EVID": given}
        taken = {fold(name) for name in (*columns, *design.covariates.sources, *design.exposure)}
        if clashes := [name for name in endpoints if fold(name) in taken]:
            raise InputError(f"{clashes[0]} is an endpoint of the model, so the design cannot set it.")
        for name, own in visits.items():
            columns[name] = np.where(np.isin(columns[design.time], own) & (given == 0), 0.0, np.nan)
        # The sort is stable, so a dose follows the visit at its time.
        parts.append(pd.DataFrame(columns).sort_values(design.time, kind="stable"))
    frame = pd.concat(parts, ignore_index=True)
    origin = (Origin() if design.pilot is None else design.pilot.origin).for_copy("the design")
    return Data(frame, ("ID",), design.time, design.arm, start_given=True, origin=origin)


def _pilot_rows(design: Design, pilot: Data, endpoints: Sequence[str]) -> tuple[Data, list[np.ndarray]]:
    if design.doses is not None:
        raise InputError("doses= needs times= too; without it, the pilot's subjects bring their own rows.")
    pools = [np.arange(len(pilot.starts) - 1)] * len(design.arms)
    if pilot.arm is not None:
        codes, levels = pilot.labels(pilot.arm)
        pools = [
            np.flatnonzero(codes[pilot.starts[:-1]] == find_level(pilot.arm, levels, name)) for name in design.arms
        ]
    subjects = np.concatenate(pools)
    starts, rows = rows_of(pilot.starts, subjects)
    arms = np.repeat(np.repeat(np.arange(len(pools)), [len(pool) for pool in pools]), np.diff(starts))
    scores = {name: pilot.observed(name)[rows] for name in endpoints if column_for(pilot, name)}
    others = [*pilot.subject, *pilot.endpoints, *filter(None, (column_for(pilot, name) for name in ("ID", *endpoints)))]
    frame = pilot.frame.drop(columns=others).take(rows)
    frame.insert(0, "ID", np.repeat(np.arange(len(subjects)) + 1, np.diff(starts)))
    settings = pd.DataFrame(
        [({} if pilot.arm else {design.arm: label}) | dict(arm.columns) for label, arm in design.arms.items()]
    )
    origin = pilot.origin.for_copy(pilot.origin.name)
    data = Data(frame, ("ID",), pilot.time, design.arm, start_given=True, repeats=pilot.repeats, origin=origin)
    data = data.with_columns(**{name: column.array.take(arms) for name, column in settings.items()}, **scores)
    return data, np.split(np.arange(len(subjects)), np.cumsum([len(pool) for pool in pools])[:-1])


def rows_of(starts: np.ndarray, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For copies of these subjects: where each starts, and the row that each of their rows copies."""
    sizes = starts[subjects + 1] - starts[subjects]
    own = np.append(0, np.cumsum(sizes))
    return own, np.repeat(starts[subjects] - own[:-1], sizes) + np.arange(own[-1])
