"""The rows that simulated subjects are copies of: those of a data set's subjects, or one subject for each arm."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.columns import find_level, plain
from trialwright.data.names import fold, match_column
from trialwright.data.tidy.origin import Origin
from trialwright.data.tidy.runs import rows_of
from trialwright.errors import InputError
from trialwright.simulation.covariates import arm_columns, subject_table
from trialwright.simulation.design import Design
from trialwright.simulation.pilot_doses import ByCovariate, dose_item_names, regimens_in
from trialwright.simulation.regimens import dose_rows
from trialwright.simulation.visits import Visit

Factor = Callable[[Visit], Any]


@dataclass(frozen=True, eq=False)
class OwnAmounts:
    """Doses that differ between subjects: the amount planned on each row, 0 on others, times the subject's factor."""

    planned: np.ndarray
    factor: Factor


@dataclass(frozen=True, eq=False)
class _Regimen:
    rows: pd.DataFrame | None = None  # the index is each one's position in `factors`
    factors: Sequence[Factor | None] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)  # of the pilot's subject who had it


@dataclass(frozen=True, eq=False)
class Template:
    data: Data  # each endpoint is 0 where a score is drawn, and NaN elsewhere
    kept: Mapping[str, np.ndarray]  # the rows on which each endpoint's score is part of the trial
    in_trial: np.ndarray  # false for a row that serves for screening alone
    screening: np.ndarray  # each subject's row for the entry criteria
    amounts: tuple[OwnAmounts, ...] = ()


def column_for(data: Data, endpoint: str) -> str | None:
    """The column that holds an endpoint, if there is one."""
    try:
        return data.column(endpoint)
    except InputError:
        return None


def data_template(
    data: Data,
    endpoints: Sequence[str],
    screened: bool = False,
    screening: float | None = None,
    amounts: tuple[OwnAmounts, ...] = (),
) -> Template:
    """An endpoint that the data lack altogether is drawn on every row that could observe it."""
    kept = {name: ~np.isnan(data.observed(name)) if column_for(data, name) else None for name in endpoints}
    masks = {name: data.observation_rows if rows is None or not rows.any() else rows for name, rows in kept.items()}
    plain = replace(data, origin=data.origin.for_copy(data.origin.name))
    template = Template(plain, masks, np.ones(len(data), dtype=bool), data.starts[:-1], amounts)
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
    amounts = tuple(replace(own, planned=own.planned[rows] * in_trial) for own in template.amounts)
    return Template(data.take_rows(rows).with_columns(**changed), kept, in_trial, screening, amounts)


def design_template(design: Design, endpoints: Sequence[str]) -> tuple[Template, list[np.ndarray]]:
    """The template, and for each arm the subjects of it that the arm copies."""
    copied = design.times is None and design.pilot is not None
    data, pools, amounts = (_pilot_rows if copied else _planned_rows)(design, endpoints)
    return data_template(data, endpoints, design.entry is not None, design.screening, amounts), pools


def _planned_rows(design: Design, endpoints: Sequence[str]) -> tuple[Data, list[np.ndarray], tuple[OwnAmounts, ...]]:
    visits = {name: design.visits_of(name) for name in endpoints}
    times = sorted({time for own in visits.values() for time in own})
    parts: list[pd.DataFrame] = []
    pools, factors = [], []
    for label, regimens in zip(design.arms, _regimens(design, endpoints), strict=True):
        pools.append(len(parts) + np.arange(len(regimens)))
        for regimen in regimens:
            rows = _subject_rows(design, times, regimen.rows)
            named = {"ID": len(parts) + 1, design.time: rows.pop("time"), design.arm: label}
            columns = named | {**design.arms[label].columns, **regimen.columns} | dict(rows.items())
            parts.append(pd.DataFrame(columns, rows.index))
            factors += [regimen.factors[position] if position >= 0 else None for position in rows.index]
    frame = pd.concat(parts, ignore_index=True)
    frame = frame.fillna({name: 0 for name in ("RATE", "DUR", "SS", "II") if name in frame})
    if "CMT" in frame and frame["CMT"].dtype == object:  # names and numbers together
        frame["CMT"] = frame["CMT"].map(plain, na_action="ignore").astype("str")
    taken = {fold(name) for name in (*frame, *design.covariates.sources, *design.exposure)}
    if clashes := [name for name in endpoints if fold(name) in taken]:
        raise InputError(f"{clashes[0]} is an endpoint of the model, so the design cannot set it.")
    is_visit = frame["EVID"] == 0 if "EVID" in frame else True
    for name, own_times in visits.items():
        frame[name] = np.where(frame[design.time].isin(own_times) & is_visit, 0.0, np.nan)
    origin = (Origin() if design.pilot is None else design.pilot.origin).for_copy("the design")
    data = Data(frame, ("ID",), design.time, design.arm, start_given=True, origin=origin)
    amounts = tuple(
        OwnAmounts(np.where([own == factor for own in factors], data.dosing.amount, 0), factor)
        for factor in dict.fromkeys(filter(None, factors))
    )
    return data, pools, amounts


def _regimens(design: Design, endpoints: Sequence[str]) -> Iterator[list[_Regimen]]:
    """For each arm, those that its subjects draw from."""
    pilot = design.pilot
    if design.doses is not None:
        for label in design.arms:
            doses = design.doses_of(label)
            factors = [dose.factor if dose.is_individual else None for dose in doses]
            yield [_Regimen(dose_rows(doses, label, design.dose_of(label)), factors)]
    elif pilot is not None and pilot.dosing.amount.any():
        factor = ByCovariate.found_in(pilot, _drawn_columns(design, pilot))
        # Without arms, a column such as the dose or the cohort may describe the doses, so all stay with them.
        taken = set(map(fold, (*design.columns, *endpoints, *dose_item_names(pilot))))
        table = subject_table(pilot)
        table = table[[name for name in table if pilot.arm is None and fold(name) not in taken]]
        for subjects in _pilot_pools(design, pilot):
            found = regimens_in(pilot, subjects, factor.planned(pilot) if factor else pilot.dosing.amount)
            yield [_Regimen(rows, [factor], {name: table[name][k] for name in table}) for k, rows in found.items()]
    else:
        yield from [[_Regimen()]] * len(design.arms)


def _subject_rows(design: Design, times: Sequence[float], doses: pd.DataFrame | None) -> pd.DataFrame:
    """Visits, whose index is -1, with doses and occasions. A dose follows the visit at its time.

    A row's columns govern the interval that ends at it. So where there are doses, a row of its own ends each occasion.
    """
    rows, occasions = pd.DataFrame({"time": times}, index=[-1] * len(times)), design.occasions or {}
    if doses is not None:
        ends = sorted({time for own in occasions.values() for time in own[1:] if time <= times[-1]})
        closing = pd.DataFrame({"time": np.array(ends, dtype=float)}, index=[-1] * len(ends))
        rows = pd.concat([closing.assign(AMT=0.0, EVID=2), rows.assign(AMT=0.0, EVID=0), doses])
        rows = rows.sort_values("time", kind="stable")
    for name, starts in occasions.items():
        before, through = (np.searchsorted(starts[1:], rows["time"], side) for side in ("left", "right"))
        rows[name] = 1 + np.where(rows.get("EVID", 0) == 2, before, through)
    return rows


def _drawn_columns(design: Design, pilot: Data) -> list[str]:
    return [name for name in design.covariates.names if column_for(pilot, name)]


def _pilot_pools(design: Design, pilot: Data) -> list[np.ndarray]:
    """The pilot's subjects in each arm."""
    if pilot.arm is None:
        return [np.arange(len(pilot.starts) - 1)] * len(design.arms)
    codes, levels = pilot.labels(pilot.arm)
    return [np.flatnonzero(codes[pilot.starts[:-1]] == find_level(pilot.arm, levels, name)) for name in design.arms]


def _pilot_rows(design: Design, endpoints: Sequence[str]) -> tuple[Data, list[np.ndarray], tuple[OwnAmounts, ...]]:
    if design.pilot is None or design.doses is not None or design.occasions is not None:
        raise InputError(
            "doses= and occasions= need times= too; without it, the pilot's subjects bring their own rows."
        )
    pilot = design.pilot
    subjects = np.concatenate(pools := _pilot_pools(design, pilot))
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
    factor = ByCovariate.found_in(pilot, _drawn_columns(design, pilot)) if pilot.dosing.amount.any() else None
    amounts = (OwnAmounts(factor.planned(pilot)[rows], factor),) if factor else ()
    return data, np.split(np.arange(len(subjects)), np.cumsum([len(pool) for pool in pools])[:-1]), amounts


def untreated_columns(design: Design, template: Template, pools: Sequence[np.ndarray]) -> tuple[list[str], int]:
    """The columns that stopping treatment sets to the control's, and a row of the template that has those values."""
    data, controls = template.data, pools[list(design.arms).index(design.control)]
    names = [design.arm, *design.arms[design.control].columns]
    if design.pilot is not None and design.times is None:  # such as each subject's own exposure
        own = data.frame.take(rows_of(data.starts, controls)[1])
        names += [name for name in arm_columns(data) if own[name].nunique() == 1 and name not in dose_item_names(data)]
    return names, int(data.starts[controls[0]])
