"""Simulated subjects: copied from a template, given covariates and scores, screened and followed up."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from trialwright.data.columns import encode, find_level, plain
from trialwright.data.names import fold
from trialwright.errors import InputError
from trialwright.expressions.columns import Input, Number
from trialwright.expressions.graph import Expression, leaves
from trialwright.families.family import arguments_of
from trialwright.modeling.inputs import check_defaults, column_values, require_columns
from trialwright.modeling.model import Model
from trialwright.modeling.structure import Structure
from trialwright.simulation.covariates import Covariates
from trialwright.simulation.derived import Total
from trialwright.simulation.dropout import Dropout, Rule, still_there
from trialwright.simulation.scores import draw_scores, given_leaves
from trialwright.simulation.templates import Template, column_for, rows_of
from trialwright.simulation.visits import Visit, call_rule

_LEAST_ELIGIBLE = 1e-3
_MOST_TRIES = 200_000  # for one subject's place
_ROWS_AT_ONCE = 200_000


@dataclass(frozen=True, eq=False)
class Cohort:
    starts: np.ndarray
    rows: np.ndarray  # the template's row behind each
    columns: Mapping[str, np.ndarray]  # covariates and exposure
    scores: Mapping[str, np.ndarray]

    def take(self, subjects: np.ndarray) -> "Cohort":
        starts, rows = rows_of(self.starts, subjects)
        columns, scores = ({name: item[rows] for name, item in part.items()} for part in (self.columns, self.scores))
        return Cohort(starts, self.rows[rows], columns, scores)

    @staticmethod
    def joined(parts: Sequence["Cohort"]) -> "Cohort":
        return Cohort(
            np.append(0, np.cumsum(np.concatenate([np.diff(part.starts) for part in parts]))),
            np.concatenate([part.rows for part in parts]),
            {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns},
            {name: np.concatenate([part.scores[name] for part in parts]) for name in parts[0].scores},
        )


@dataclass(frozen=True, eq=False)
class Recruiter:
    """Fills places in a trial. A place is a subject of the template."""

    structure: Structure
    template: Template
    covariates: Covariates = field(default_factory=lambda: Covariates({}, {}))
    exposure: Mapping[str, Callable[..., np.ndarray]] = field(default_factory=dict)
    derived: Mapping[str, Rule] = field(default_factory=dict)
    entry: Rule | None = None
    dropout: Dropout | Rule | None = None
    recorded: bool = True

    def __post_init__(self) -> None:
        check_defaults(self.structure, self.template.data, (*self.covariates.names, *self.exposure))

    def recruit(
        self, model: Model, places: np.ndarray, generator: np.random.Generator
    ) -> tuple[Cohort, np.ndarray, int]:
        """A subject for each place; which of their rows take place; and how many were screened."""
        cohort, screened = self._eligible(model, places, generator)
        present = self.template.in_trial[cohort.rows]
        if self.dropout is not None:
            present &= self._still_there(self.dropout, cohort, present, generator)
        if self.entry is not None or self.dropout is not None:
            kept = {name: rows[cohort.rows] & present for name, rows in self.template.kept.items()}
            scores = {name: np.where(rows, cohort.scores[name], np.nan) for name, rows in kept.items()}
            cohort = self._with_derived(replace(cohort, scores=scores))
        return cohort, present, screened

    def _still_there(
        self, dropout: Dropout | Rule, cohort: Cohort, present: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        data, visit = self.template.data, self._visit(cohort)
        if isinstance(dropout, Dropout) and isinstance(dropout.share, Mapping) and data.arm is not None:
            codes, names = data.labels(data.arm)  # the column itself may hold a statistics package's codes for them
            visit = visit.adding({data.arm: np.array(names)[codes[cohort.rows]]})
        scores = {name: np.where(present, values, np.nan) for name, values in cohort.scores.items()}
        duration = data.times[np.any(list(self.template.kept.values()), axis=0)].max()
        return still_there(dropout, visit, scores, cohort.starts, data.arm, duration, generator)

    def _eligible(self, model: Model, places: np.ndarray, generator: np.random.Generator) -> tuple[Cohort, int]:
        """Each place goes to the first of its candidates who meets the entry criteria."""
        if self.entry is None:
            return self._candidates(model, places, generator), len(places)
        data, parts, filled = self.template.data, [], []
        waiting, copies, tries, screened, drawn, passed = np.arange(len(places)), 1, 0, 0, 0, 0
        while len(waiting):
            subjects = np.repeat(places[waiting], copies)
            cohort = self._candidates(model, subjects, generator)
            visit = self._visit(cohort).at(cohort.starts[:-1] + (self.template.screening - data.starts[:-1])[subjects])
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
        starts, rows = rows_of(self.template.data.starts, subjects)
        drawn = self.covariates.draw(len(subjects), generator)
        columns = {name: np.repeat(drawn[name], np.diff(starts)) for name in drawn if fold(name) not in self._endpoints}
        cohort = Cohort(starts, rows, columns, {})
        for name, function in self.exposure.items():
            visit, wanted = self._visit(cohort), inspect.signature(function).parameters.values()
            arguments = [visit[item.name] for item in wanted if item.default is item.empty]
            columns[name] = call_rule(f"The exposure {name}", len(rows), function, *arguments)
        given = {item: values[rows] for item, values in self._from_template.items()}
        given |= {item: self._drawn_leaf(item, name, columns[name]) for item, name in self._from_draws.items()}
        observed = {name: mask[rows] for name, mask in self._observed.items()}
        scores = draw_scores(model, starts, given, observed, generator, self.recorded)
        for name, values in scores.items():
            if np.count_nonzero(np.isfinite(values)) < np.count_nonzero(observed[name]):
                time = self.template.data.times[rows[(observed[name] & ~np.isfinite(values)).argmax()]]
                raise InputError(
                    f"{model.name} gives {name} no distribution at time {time:g} for some subjects: an argument, such "
                    "as a noise, mean or probability, is outside its range or undefined. Check the model's values."
                )
        return self._with_derived(replace(cohort, scores=scores))

    def _with_derived(self, cohort: Cohort) -> Cohort:
        """A model that has the endpoint itself, and not its items, needs no total; so one design serves both."""
        for name, rule in self.derived.items():
            if fold(name) in self._endpoints:
                if isinstance(rule, Total) and self._endpoints.isdisjoint(map(fold, rule.items)):
                    continue
                raise InputError(f"{name} is an endpoint of the model, so derived= needs another name.")
            scored = np.any([~np.isnan(values) for values in cohort.scores.values()], axis=0)
            values = call_rule(f"The derived {name}", len(scored), rule, self._visit(cohort))
            cohort = replace(cohort, scores={**cohort.scores, name: np.where(scored, values, np.nan)})
        return cohort

    def _visit(self, cohort: Cohort) -> Visit:
        copied = {name: partial(values.take, cohort.rows) for name, values in self._arrays.items()}
        return Visit(copied).adding({**cohort.columns, **cohort.scores})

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
    def _from_draws(self) -> dict[Expression, str]:
        names = {fold(name): name for name in (*self.covariates.names, *self.exposure)}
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
        last = np.maximum.reduceat(np.where(np.any(list(self._observed.values()), axis=0), rows, -1), data.starts[:-1])
        needs = [(arguments_of(family), self._observed[name]) for name, family in structure.conditionals.items()]
        needs += [(structure.carried(), rows < last[data.row_subjects])]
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
