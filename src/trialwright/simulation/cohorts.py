"""Simulated subjects: copied from a template, given covariates and scores, screened and followed up."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from trialwright.data.columns import encode, find_level, plain, up_to_last
from trialwright.data.names import fold
from trialwright.errors import InputError
from trialwright.expressions.columns import Input, Number
from trialwright.expressions.graph import Expression, leaves
from trialwright.families.family import arguments_of
from trialwright.modeling.dynamics.doses import AMOUNT
from trialwright.modeling.evaluation import with_occasions
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.modeling.inputs import (
    check_defaults,
    check_doses_are_taken,
    column_values,
    needed_between,
    require_columns,
)
from trialwright.modeling.model import Model
from trialwright.modeling.structure import Structure
from trialwright.simulation.cohort import CLOCK, LOG_WEIGHT, MISSED, Cohort, censored, with_histories
from trialwright.simulation.copies import Copies
from trialwright.simulation.covariates import Covariates
from trialwright.simulation.derived import Total
from trialwright.simulation.dropout import Departures, Dropout, Leaving, Rule, departures
from trialwright.simulation.events import draw_events, exact_events, given_records
from trialwright.simulation.scores import draw_scores, draw_subjects, draw_uniforms, given_leaves
from trialwright.simulation.stopping import DROPOUT, REASON, STOPPED, TIME_OFF, Stopping
from trialwright.simulation.templates import Template, column_for
from trialwright.simulation.visits import Visit, call_by_names, call_rule

_LEAST_ELIGIBLE = 1e-3
_MOST_TRIES = 200_000  # for one subject's place
_ROWS_AT_ONCE = 200_000


@dataclass(frozen=True, eq=False)
class Recruiter:
    """Fills places in a trial. A place is a subject of the template."""

    structure: Structure
    template: Template
    covariates: Covariates = field(default_factory=lambda: Covariates({}, {}))
    exposure: Mapping[str, Callable[..., np.ndarray]] = field(default_factory=dict)
    derived: Mapping[str, Rule] = field(default_factory=dict)
    entry: Rule | None = None
    dropout: Leaving | None = None
    recorded: bool = True
    stopping: Mapping[str, Stopping] | None = None
    untreated: tuple[Sequence[str], int] = ((), 0)  # as `untreated_columns` gives it
    draws_events: bool = False  # if not, the rows stay the template's, and no event happens but those in `records`
    records: Mapping[str, np.ndarray] = field(default_factory=dict)  # on the template's rows

    def __post_init__(self) -> None:
        check_doses_are_taken(self.structure, self.template.data)
        check_defaults(self.structure, self.template.data, (*self.covariates.names, *self.exposure))

    def recruit(
        self, model: Model, places: np.ndarray, generator: np.random.Generator
    ) -> tuple[Cohort, np.ndarray, int]:
        """A subject for each place; which of their rows take place; and how many were screened."""
        cohort, screened = self._eligible(model, places, generator)
        if self.dropout is not None:
            cohort = self._after_dropout(self.dropout, cohort, generator)
        if self.entry is not None or self.dropout is not None or self.stopping or CLOCK in cohort.marks:
            planned = {name: rows[cohort.rows] | cohort.added for name, rows in self.template.kept.items()}
            attended = cohort.present & ~cohort.marks.get(MISSED, np.False_)
            scores = {
                name: np.where(
                    rows & (cohort.present if name in self._events else attended), cohort.scores[name], np.nan
                )
                for name, rows in planned.items()
            }
            cohort = self._with_derived(replace(cohort, scores=scores, complete=cohort.scores))
        return cohort, cohort.present, screened

    def _departures(self, rule: Leaving, cohort: Cohort, generator: np.random.Generator) -> Departures:
        data, visit = self.template.data, self._visit(cohort)
        if isinstance(rule, Dropout) and isinstance(rule.share, Mapping) and data.arm is not None:
            codes, names = data.labels(data.arm)  # the column itself may hold a statistics package's codes for them
            visit = visit.adding({data.arm: np.array(names)[codes[cohort.rows]]})
        in_trial = self.template.in_trial[cohort.rows] & ~cohort.added  # whatever else ends it: the hazards compete
        scores = {name: np.where(in_trial, values, np.nan) for name, values in cohort.scores.items()}
        for name in self._events:
            scores[name] = np.where(in_trial & self._observed[name][cohort.rows], np.nan_to_num(scores[name]), np.nan)
        duration = data.times[np.any(list(self.template.kept.values()), axis=0)].max()
        return departures(rule, visit, scores, cohort.starts, data.arm, duration, generator, self._has_exact_times)

    def _after_dropout(self, dropout: Leaving, cohort: Cohort, generator: np.random.Generator) -> Cohort:
        gone, columns = self._departures(dropout, cohort, generator), dict(cohort.columns)
        if self.stopping is not None:
            times = cohort.per_row(gone.times)
            on_treatment = times < np.nan_to_num(columns[STOPPED], nan=np.inf)
            columns[STOPPED] = np.where(on_treatment, times, columns[STOPPED])
            columns[REASON] = np.where(on_treatment, DROPOUT, columns[REASON])
        if self._has_exact_times:
            return censored(replace(cohort, columns=columns), self.structure, gone.times)
        return replace(cohort, columns=columns, present=cohort.present & cohort.through(gone.last))

    def _eligible(self, model: Model, places: np.ndarray, generator: np.random.Generator) -> tuple[Cohort, int]:
        """Each place goes to the first of its candidates who meets the entry criteria."""
        if self.entry is None:
            return self._candidates(model, places, generator), len(places)
        parts, filled = [], []
        waiting, copies, tries, screened, drawn, passed = np.arange(len(places)), 1, 0, 0, 0, 0
        while len(waiting):
            subjects = np.repeat(places[waiting], copies)
            cohort = self._candidates(model, subjects, generator)
            screening = (cohort.rows == cohort.per_row(self.template.screening[subjects])) & ~cohort.added
            visit = self._visit(cohort).at(np.flatnonzero(screening))
            met = call_rule("entry=", len(subjects), self.entry, visit).reshape(-1, copies)
            if met.dtype != bool:
                raise InputError('entry= must give true or false, as lambda visit: visit["DV"] >= 13 does.')
            found, first = met.any(axis=1), met.argmax(axis=1)
            parts.append(cohort.take(np.flatnonzero(found) * copies + first[found]))
            filled.append(waiting[found])
            screened += int(np.where(found, first + 1, copies).sum())
            waiting, tries, drawn, passed = waiting[~found], tries + copies, drawn + met.size, passed + int(met.sum())
            if len(waiting) and (tries > _MOST_TRIES or (passed + 20 < _LEAST_ELIGIBLE * drawn and tries > 1)):
                raise InputError(
                    f"Only {passed:,} of {drawn:,} simulated subjects met the entry criteria, and the limit is 1 in "
                    f"{1 / _LEAST_ELIGIBLE:,.0f}. Check entry= against the scale and the model's baseline."
                )
            room = _ROWS_AT_ONCE * len(subjects) // (len(cohort.rows) * max(len(waiting), 1))
            copies = max(1, min(room, math.ceil(met.size / (met.sum() + 0.5)) + 200 // max(len(waiting), 1)))
        return Cohort.joined(parts).take(np.argsort(np.concatenate(filled))), screened

    def _candidates(self, model: Model, subjects: np.ndarray, generator: np.random.Generator) -> Cohort:
        starts, rows = self._copies.rows_of(subjects)
        drawn = self.covariates.draw(len(subjects), generator)
        columns = {name: np.repeat(drawn[name], np.diff(starts)) for name in drawn if fold(name) not in self._endpoints}
        cohort = Cohort(starts, rows, columns, {}, self._copies.take(self.template.in_trial, rows))
        if self.stopping is None:
            return self._scores(model, cohort, generator, events=self.draws_events)
        # Who stops depends on the scores on treatment. The same random numbers then give the same scores until then.
        again = copy.deepcopy(generator)
        stopped, reasons, last = self._stops(self.stopping, self._scores(model, cohort, generator), generator)
        off = self.template.data.times[rows] - cohort.per_row(stopped)
        lost = np.where(last < starts[1:] - 1, stopped, np.inf)
        present = cohort.present & (self._has_exact_times | cohort.through(last))
        present &= ~((off > 0) & self.template.data.dosing.is_dose[rows])
        cohort = self._scores(model, replace(cohort, present=present), again, np.fmax(off, 0), self.draws_events)
        cohort = censored(cohort, self.structure, lost) if self._has_exact_times else cohort
        stops = {STOPPED: cohort.per_row(stopped), REASON: cohort.per_row(reasons)}
        return replace(cohort, columns={**cohort.columns, **stops})

    def _stops(
        self, stopping: Mapping[str, Stopping], cohort: Cohort, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each subject, the time and reason of the first stop (NaN and None if none), and the last row seen."""
        last = cohort.starts[1:] - 1
        times, reasons = np.full(len(last), np.inf), np.full(len(last), None)
        for reason, own in stopping.items():
            stops = self._departures(own.rule, cohort, generator)
            first, stays = stops.times < times, generator.random(len(last)) < own.followed
            times[first], reasons[first] = stops.times[first], reason
            last[first] = np.where(stays, cohort.starts[1:] - 1, stops.last)[first]
        return np.where(times < np.inf, times, np.nan), reasons, last

    def _amounts(self, cohort: Cohort) -> np.ndarray:
        """Each row's AMT."""
        return cohort.columns["AMT"] if self._has_own_doses else self.template.data.dosing.amount[cohort.rows]

    def _own_amounts(self, cohort: Cohort) -> np.ndarray:
        amounts = self.template.data.dosing.amount[cohort.rows]
        for own in self.template.amounts:
            rows = np.flatnonzero(planned := own.planned[cohort.rows])
            amounts[rows] = planned[rows] * own.factor(self._visit(cohort).at(rows))
        if not (valid := (amounts >= 0) & (amounts < np.inf)).all():
            raise InputError(f"A simulated subject's dose comes to {amounts[~valid][0]:g}. Check what it depends on.")
        return amounts

    def _scores(
        self,
        model: Model,
        cohort: Cohort,
        generator: np.random.Generator,
        time_off: np.ndarray | None = None,
        events: bool = False,
    ) -> Cohort:
        """Adds doses, exposure and scores. `time_off` is each row's time since treatment stopped, 0 if it has not."""
        starts, rows, columns = cohort.starts, cohort.rows, dict(cohort.columns)
        cohort, off = replace(cohort, columns=columns), time_off is not None and time_off > 0
        if self._has_own_doses:
            columns["AMT"] = np.where(off, 0.0, self._own_amounts(cohort))
        if self._models_stopping:
            columns[TIME_OFF] = np.zeros(len(rows)) if time_off is None else time_off
        switched = set() if time_off is None or self._models_stopping else set(map(fold, self.untreated[0]))
        treated = np.where(off, self.untreated[1], rows) if switched else rows
        controls = {
            name: values[treated] for name, values in self._arrays.items() if switched and fold(name) in switched
        }
        for name, function in self.exposure.items():
            columns[name] = call_by_names(f"The exposure {name}", function, self._visit(cohort).adding(controls))
        given = {
            item: self._copies.take(
                values, treated if isinstance(item.label, Input) and fold(item.label.name) in switched else rows
            )
            for item, values in self._from_template.items()
        }
        given |= {item: self._drawn_leaf(item, name, columns[name]) for item, name in self._from_draws.items()}
        observed = {name: self._copies.take(mask, rows) for name, mask in self._observed.items()}
        given |= {AMOUNT: self._amounts(cohort)} if AMOUNT in given else {}
        if self._events:
            cohort = self._with_events(model, cohort, given, observed, generator, events)
            rows = cohort.rows
            observed = {
                name: mask[rows] & ~cohort.added & (name not in self._events) for name, mask in self._observed.items()
            }
        else:
            scores, outputs = draw_scores(model, starts, given, observed, generator, self.recorded)
            cohort = replace(cohort, columns=columns | outputs, scores=scores)
        for name, values in cohort.scores.items():
            if np.count_nonzero(np.isfinite(values)) < np.count_nonzero(observed[name]):
                time = self.template.data.times[rows[(observed[name] & ~np.isfinite(values)).argmax()]]
                raise InputError(
                    f"{model.name} gives {name} no distribution at time {time:g} for some subjects: an argument, such "
                    "as a noise, mean or probability, is outside its range or undefined. Check the model's values."
                )
        return self._with_derived(cohort)

    def _with_events(
        self,
        model: Model,
        cohort: Cohort,
        given: dict[Expression, np.ndarray],
        observed: Mapping[str, np.ndarray],
        generator: np.random.Generator,
        drawn: bool,
    ) -> Cohort:
        model = with_occasions(model, given)
        subjects = draw_subjects(model, cohort.starts, given, generator)
        uniforms = draw_uniforms(model.structure, cohort.starts, observed, generator)
        # Stopping draws twice from one generator, and its events must not follow from the numbers that decided it.
        own = np.random.default_rng(generator.integers(2**63))
        if drawn:
            return with_histories(cohort, self.structure, draw_events(model, subjects, uniforms, own, self.recorded))
        records = {name: values[cohort.rows] for name, values in self.records.items()}
        scores, outputs, logs = given_records(model, subjects, uniforms, records, self.recorded)
        return replace(cohort, columns={**cohort.columns, **outputs}, scores=scores, marks={LOG_WEIGHT: logs})

    def _with_derived(self, cohort: Cohort) -> Cohort:
        """A model that has the endpoint itself, and not its items, needs no total; so one design serves both."""
        for name, rule in self.derived.items():
            if fold(name) in self._endpoints:
                if isinstance(rule, Total) and self._endpoints.isdisjoint(map(fold, rule.items)):
                    continue
                raise InputError(f"{name} is an endpoint of the model, so derived= needs another name.")
            scores = [values for own, values in cohort.scores.items() if own not in self._events]
            scored = np.any([~np.isnan(values) for values in scores or cohort.scores.values()], axis=0)
            values = call_rule(f"The derived {name}", len(scored), rule, self._visit(cohort))
            cohort = replace(cohort, scores={**cohort.scores, name: np.where(scored, values, np.nan)})
        return cohort

    def _visit(self, cohort: Cohort) -> Visit:
        copied = {name: partial(values.take, cohort.rows) for name, values in self._arrays.items()}
        clock = (
            dict.fromkeys({"time", self.template.data.time or "time"}, cohort.marks[CLOCK])
            if CLOCK in cohort.marks
            else {}
        )
        return Visit(copied).adding({**cohort.columns, **cohort.scores, **clock})

    @cached_property
    def _copies(self) -> Copies:
        return Copies(self.template.data.starts)

    @cached_property
    def _events(self) -> set[str]:
        return set(events_of(self.structure))

    @cached_property
    def _has_exact_times(self) -> bool:
        """Whether it matters when between two visits a subject leaves."""
        return self.draws_events and bool(exact_events(self.structure))

    @cached_property
    def _arrays(self) -> dict[str, np.ndarray]:
        data = self.template.data
        columns = {str(name): column.to_numpy() for name, column in data.frame.items()}
        return {name: values for name, values in columns.items() if fold(name) not in self._endpoints} | {
            "time": data.times
        }

    @cached_property
    def _endpoints(self) -> set[str]:
        return set(map(fold, self.structure.endpoints))

    @cached_property
    def _observed(self) -> dict[str, np.ndarray]:
        return {name: ~np.isnan(self.template.data.observed(name)) for name in self.structure.endpoints}

    @cached_property
    def _has_own_doses(self) -> bool:
        return bool(self.template.amounts or (self.stopping and self.template.data.dosing.amount.any()))

    @cached_property
    def _models_stopping(self) -> bool:
        """Whether the model takes the time off treatment, and not from the template."""
        names = [item.label.name for item in given_leaves(self.structure) if isinstance(item.label, Input)]
        return TIME_OFF in map(fold, names) and (bool(self.stopping) or not column_for(self.template.data, TIME_OFF))

    @cached_property
    def _from_draws(self) -> dict[Expression, str]:
        added = ["AMT"] * self._has_own_doses + [TIME_OFF] * self._models_stopping
        names = {fold(name): name for name in (*self.covariates.names, *self.exposure, *added)}
        named = [item for item in given_leaves(self.structure) if isinstance(item.label, Input)]
        return {item: names[fold(item.label.name)] for item in named if fold(item.label.name) in names}

    @cached_property
    def _from_template(self) -> dict[Expression, np.ndarray]:
        structure, data = self.structure, self.template.data
        items = [item for item in given_leaves(self.structure) if item not in self._from_draws]
        for item in items:
            if isinstance(item.label, Input) and column_for(data, item.label.name) is None:
                raise InputError(
                    f"{self.structure.name} uses the column {item.label.name!r}, which is not in {data.origin.name}. "
                    "A design gets a column from each tw.Arm, from covariates= or from exposure=."
                )
        rows = np.arange(len(data))
        needs = [(arguments_of(family), self._observed[name]) for name, family in structure.conditionals.items()]
        needs += needed_between(structure, data, np.any(list(self._observed.values()), axis=0))
        needs += [
            (arguments_of(event), (data.times > 0) & up_to_last(data.starts, self._observed[name]))
            for name, event in events_of(structure).items()
        ]
        needs += [(list(structure.mixtures.values()), np.isin(rows, data.starts))]
        for roots, where in needs:
            require_columns(set(items).intersection(leaves(roots, "column")), data, where)
        return {item: np.where(np.isnan(values), 0, values) for item, values in column_values(items, data).items()}

    def _drawn_leaf(self, item: Expression, name: str, values: np.ndarray) -> np.ndarray:
        if pd.isna(values).any():
            raise InputError(f"{name} is missing for some simulated subjects. Fill in its gaps, or leave them out.")
        if isinstance(item.label, Number):
            if values.dtype.kind not in "fiub":
                raise InputError(f'{name} is text, so the model must compare it with a level: {name} == "{values[0]}".')
            return values.astype(float)
        # A level that this trial happens to lack is no mistake, if another trial could have it.
        possible = self.covariates.levels(name)
        codes, levels = encode(pd.Series(values if possible is None else np.concatenate([values, possible])))
        labels = self.template.data.origin.value_labels.get(name, {})
        texts = tuple(labels.get(level, plain(level)) for level in levels.tolist())
        return (codes[: len(values)] == find_level(name, texts, item.label.level)) * 1.0
