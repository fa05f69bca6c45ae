"""`tw.simulate`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from numbers import Integral
from typing import Any, cast

import numpy as np
import pandas as pd

from trialwright.chunks import chunks
from trialwright.data import Data, read
from trialwright.data.names import fold, unused_name
from trialwright.data.tidy.censoring import is_mark
from trialwright.data.tidy.events import DOSE_ITEMS
from trialwright.errors import InputError
from trialwright.expressions.columns import Input
from trialwright.families.censored import Censored
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.modeling.limits import with_simulated_marks
from trialwright.modeling.model import Model
from trialwright.modeling.structure import Structure
from trialwright.output.progress import tracked
from trialwright.seeds import Seed, generator_from
from trialwright.simulation.accrual import ENROLLED
from trialwright.simulation.cohort import CLOCK, Cohort
from trialwright.simulation.cohorts import Recruiter
from trialwright.simulation.design import Design
from trialwright.simulation.dropout import Rule, as_dropout
from trialwright.simulation.events import exact_events
from trialwright.simulation.fitted_dropout import FittedDropout
from trialwright.simulation.follow_up import without_events
from trialwright.simulation.memory import room_for
from trialwright.simulation.scores import given_leaves
from trialwright.simulation.stopping import REASON
from trialwright.simulation.templates import column_for, data_template, design_template, untreated_columns
from trialwright.simulation.truths import Truth

MOST_SCORES = 200_000_000
_ROWS_AT_ONCE = 30_000  # a pass then stays in the processor's cache
_SUBJECTS_AT_ONCE = 4_000  # however long their series
_STEPPED_ROWS = 200_000  # enough to hide the cost of a step, where rows are drawn one after another
_NOTE = "These data are simulated."


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedData(Data):
    """Data like any other, which also know how many subjects were screened, and the values that they came from."""

    screened: int = 0
    truth: Mapping[str, float] = field(default_factory=dict)
    follow_up: float | None = None  # the time of the last planned visit, in a whole trial that has calendar time
    events: tuple[str, ...] = ()  # the endpoints that are events at exact times
    completion: Callable[[], Data] | None = None

    @cached_property
    def complete(self) -> Data:
        """The trial with every planned visit, and the scores that those who left would have given there."""
        return self if self.completion is None else self.completion()


def simulate(
    model: Any,
    design: Any,
    n: int | None = None,
    seed: Seed = None,
    *,
    uncertainty: Any = False,
    recorded: bool = True,
) -> Data:
    """One virtual trial from a model or a fit.

    design: a `tw.Design`, with `n` subjects randomised. Or data, whose own rows get new scores; with `n`, they stand
        for `tw.Design.from_data`.
    uncertainty: draws the parameters first: True for a fit's own uncertainty, or a table of draws, or distributions.
    recorded: False keeps a continuous score as it was drawn, and not rounded and clipped to its scale.
    """
    truth, generator = Truth.of(model, uncertainty), generator_from(seed)
    if not isinstance(design, Design):
        data = read(design)
        if n is None and events_of(truth.model.structure):
            drawn = truth.draw(generator)
            trial = next(trials_like(drawn, data, 1, generator, recorded=recorded))
            return with_simulated_marks(drawn, trial if _NOTE in data.notes else trial.noting(_NOTE), recorded)
        if n is None:
            scores = simulate_scores(truth.draw(generator), data, 1, generator, recorded=recorded)
            data = data.with_columns(**{column_for(data, name) or name: own[0] for name, own in scores.items()})
            data = with_simulated_marks(truth.model, data, recorded)
            return data if _NOTE in data.notes else data.noting(_NOTE)
        design = Design.from_data(data)
    if n is None:
        if design.pilot is None:
            raise InputError("Give n=, the number of subjects randomised over all arms.")
        n = len(design.pilot.starts) - 1
    trial = simulate_arms(truth.draw(generator), design, design.allocate(n), generator, recorded)
    return replace(trial, frame=trial.frame)


def simulate_arms(
    model: Model, design: Design, counts: np.ndarray, generator: np.random.Generator, recorded: bool = True
) -> SimulatedData:
    """A trial with so many subjects in each arm."""
    template = _prepared(model.structure, design, recorded)[0].template.data
    _check_size(
        scores := int(counts.sum()) * len(template) // (len(template.starts) - 1) * len(model.structure.endpoints)
    )

    def probe(share: float) -> None:
        _ = _trial(model, design, np.ceil(share * counts).astype(int), np.random.default_rng(0), recorded).frame

    with room_for(scores, probe):
        return _trial(model, design, counts, generator, recorded)


def _trial(
    model: Model, design: Design, counts: np.ndarray, generator: np.random.Generator, recorded: bool
) -> SimulatedData:
    recruiter, pools, arrays = _prepared(model.structure, design, recorded)
    template, n = recruiter.template.data, int(counts.sum())
    places = np.concatenate([generator.choice(pool, count) for pool, count in zip(pools, counts, strict=True)])
    cohort, present, screened = recruiter.recruit(model, places, generator)
    own = {"ID": cohort.per_row(np.arange(1, n + 1))}
    if design.stopping is not None:
        own[column_for(template, REASON) or REASON] = pd.array(cohort.columns[REASON], dtype="str")
    if design.accrual is not None:  # drawn last, so that the trial is otherwise the same without it
        own[ENROLLED] = cohort.per_row(design.accrual.draw(counts, generator))
    tabulate = partial(_table, template, arrays, own, design.pilot is not None)
    table = partial(tabulate, cohort, present)  # most analyses never ask for it
    trial = SimulatedData(
        table,
        ("ID",),
        template.time,
        template.arm,
        (_NOTE, *([f"Screened {screened:,} subjects to randomise {n:,}."] if design.entry else [])),
        start_given=True,
        repeats=template.repeats,
        endpoints=tuple(cohort.scores),
        origin=template.origin.for_copy("the simulated trial"),
        screened=screened,
        truth=model.values,
        follow_up=None if design.accrual is None else design.follow_up,
        events=tuple(exact_events(model.structure)),
    )
    changed = {*cohort.columns, *cohort.scores, *own}
    respelt = design.pilot is not None and any(column_for(template, name) not in (None, name) for name in changed)
    censors = any(isinstance(family, Censored) for family in model.structure.endpoints.values())
    if has_marks := censors or any(map(is_mark, {*arrays, *changed})):
        trial = cast(SimulatedData, with_simulated_marks(model, trial, recorded))
    if cohort.complete is not None:
        frame = trial.frame if has_marks else table
        trial = replace(trial, frame=frame, completion=partial(_completed, trial, recruiter, cohort, tabulate))
    if not (has_marks or respelt or template.origin.long or template.origin.baselines or CLOCK in cohort.marks):
        trial.note_source(template, cohort.rows[present], own["ID"][present], changed)
        for name, values in (*cohort.scores.items(), *([(ENROLLED, own[ENROLLED])] if design.accrual else [])):
            trial.note_numbers(name, values[present])
    return trial


def _table(
    template: Data,
    arrays: Mapping[str, Any],
    own: Mapping[str, Any],
    as_named: bool,
    cohort: Cohort,
    present: np.ndarray,
) -> pd.DataFrame:
    """The rows that are present. `own` are further columns; `as_named` spells all as the template does."""
    kept = slice(None) if present.all() else present
    rows = cohort.rows[kept]
    columns = {name: values.take(rows) for name, values in arrays.items()}
    for name, values in (*cohort.columns.items(), *cohort.scores.items()):
        columns[column_for(template, name) or name if as_named else name] = values[kept]
    columns |= {name: values[kept] for name, values in own.items()}
    if CLOCK in cohort.marks:
        columns[str(template.time)], added = cohort.marks[CLOCK][kept], cohort.added[kept]
        for name, values in columns.items():
            if fold(name).upper() in DOSE_ITEMS - {"CMT", "ADM"}:
                columns[name] = pd.Series(values).mask(added, 0).array
            elif name in template.endpoints and fold(name) not in map(fold, cohort.scores):
                columns[name] = pd.Series(values).mask(added).array
    return pd.DataFrame(columns, index=pd.RangeIndex(1, len(rows) + 1), copy=False)


def _completed(
    trial: SimulatedData, recruiter: Recruiter, cohort: Cohort, tabulate: Callable[..., pd.DataFrame]
) -> Data:
    events, planned = events_of(recruiter.structure), recruiter.template.kept
    scores = {
        name: np.where(planned[name][cohort.rows], values, np.nan) if name in planned else values
        for name, values in (cohort.complete or {}).items()
    }
    frame = tabulate(replace(cohort, scores=scores), recruiter.template.in_trial[cohort.rows] & ~cohort.added)
    endpoints = tuple(name for name in trial.endpoints if name not in events)
    return replace(trial, frame=frame.drop(columns=list(map(trial.column, events))), endpoints=endpoints, events=())


def trials_like(
    model: Model,
    data: Data,
    replicates: int,
    generator: np.random.Generator,
    *,
    recorded: bool = True,
    entry: Rule | None = None,
    screening: float | None = None,
) -> Iterator[Data]:
    """Trials with the data's subjects and planned follow-up, and events of their own; several in each table."""
    structure, count = model.structure, len(data.starts) - 1
    template = data_template(_as_planned(data, structure), list(structure.endpoints), entry is not None, screening)
    recruiter = Recruiter(structure, template, entry=entry, recorded=recorded, draws_events=True)
    arrays, together = arrays_of(template.data), max(1, _STEPPED_ROWS // len(template.data))
    _check_size(len(template.data) * len(structure.endpoints))
    for part in tracked(chunks(replicates, together), "Simulating trials"):
        places = np.tile(np.arange(count), part.stop - part.start)
        cohort = recruiter.recruit(model, places, generator)[0]
        draw = (
            {unused_name(data.frame, "trial"): cohort.per_row(np.arange(len(places)) // count)}
            if replicates > 1
            else {}
        )
        frame = _table(template.data, arrays, draw, True, cohort, cohort.present)
        yield replace(template.data, frame=frame, subject=(*draw, *data.subject))


def _as_planned(data: Data, structure: Structure, dropout: Any = None) -> Data:
    """With the follow-up that the subjects would have had but for the events that are to be simulated."""
    events = events_of(structure) | (events_of(dropout.model.structure) if isinstance(dropout, FittedDropout) else {})
    inputs = [item.label.name for item in given_leaves(structure) if isinstance(item.label, Input)]
    return without_events(data, events, structure.endpoints, inputs)


def arrays_of(data: Data) -> dict[str, Any]:
    return {
        str(name): column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
        for name, column in data.frame.items()
    }


@lru_cache(maxsize=32)
def _prepared(
    structure: Structure, design: Design, recorded: bool
) -> tuple[Recruiter, list[np.ndarray], dict[str, Any]]:
    if design.pilot is not None:
        design = design.update(pilot=_as_planned(design.pilot, structure, design.dropout))
    if isinstance(times := design.times, Mapping):  # an event needs no visits of its own
        visits = sorted({time for own in times.values() for time in own})
        usual = {name: visits if event.interval else visits[-1:] for name, event in events_of(structure).items()}
        design = design.update(
            times={name: own for name, own in usual.items() if fold(name) not in map(fold, times)} | {**times}
        )
    template, pools = design_template(design, list(structure.endpoints))
    rules = (design.covariates, design.exposure, design.derived, design.entry, design.dropout)
    untreated = untreated_columns(design, template, pools) if design.stopping else ((), 0)
    return (
        Recruiter(structure, template, *rules, recorded, design.stopping, untreated, draws_events=True),
        pools,
        arrays_of(template.data),
    )


def simulate_scores(
    model: Any,
    data: Data,
    replicates: int,
    seed: Seed = None,
    *,
    uncertainty: Any = False,
    recorded: bool = True,
    derived: Mapping[str, Rule] | None = None,
    entry: Rule | None = None,
    screening: float | None = None,
    dropout: Any = None,
) -> dict[str, np.ndarray]:
    """New scores on a data set's own rows: for each endpoint (replicates, rows), NaN where the data observe nothing.

    `derived`, `entry`, `screening` and `dropout` are as in a design. A subject who fails the entry criteria is drawn
    again. Dropout blanks rows on top of those that the data lack, so give it data with every planned visit.

    Events are those of the data. Under `LOG_WEIGHT` is then each row's log-likelihood of them, by which the simulated
    subjects must be weighted to stand for the observed.
    """
    if not isinstance(replicates, Integral) or replicates < 1:
        raise InputError(f"replicates= is a positive whole number, not {replicates!r}.")
    truth, generator = Truth.of(model, uncertainty), generator_from(seed)
    structure, subjects = truth.model.structure, len(data.starts) - 1
    _check_size(scores := replicates * len(data) * len(structure.endpoints))
    template = data_template(data, list(structure.endpoints), entry is not None, screening)
    records = {name: np.zeros(len(template.data)) for name in events_of(structure) if column_for(data, name)}
    for name, values in records.items():
        values[template.in_trial] = np.nan_to_num(data.observed(name))
    recruiter = Recruiter(
        structure,
        template,
        derived=derived or {},
        entry=entry,
        dropout=as_dropout(dropout),
        recorded=recorded,
        records=records,
    )
    rows = _STEPPED_ROWS if structure.has_state else _ROWS_AT_ONCE
    together = 1 if truth.uncertain else max(1, rows // len(data), _SUBJECTS_AT_ONCE // subjects)
    results: dict[str, np.ndarray] = {}
    with room_for(scores):
        for part in tracked(chunks(replicates, together), "Drawing scores"):
            count = part.stop - part.start
            cohort = recruiter.recruit(truth.draw(generator), np.tile(np.arange(subjects), count), generator)[0]
            for name, values in (*cohort.scores.items(), *cohort.marks.items()):
                if name not in results:
                    results[name] = np.empty((replicates, len(data)))
                block = values.reshape(count, -1)
                results[name][part] = block if template.in_trial.all() else block[:, template.in_trial]
    return results


def _check_size(scores: int) -> None:
    if scores > MOST_SCORES:
        raise InputError(f"That would be {scores:,} simulated scores at once, and the limit is {MOST_SCORES:,}.")
