"""What MMRM and imputation share: the model and the estimand that an analysis plan states."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import ClassVar, TypeVar

import numpy as np

from trialwright.data import Data
from trialwright.data.columns import plain
from trialwright.data.names import ARMS, as_list, counted, fold, follows, listed
from trialwright.errors import InputError, suggestion
from trialwright.simulation.controls import usual_control
from trialwright.simulation.design import Design
from trialwright.studies.analyses.analysis import sides
from trialwright.studies.analyses.intercurrent.events import Intercurrent
from trialwright.studies.analyses.intercurrent.strategies import (
    AT_RANDOM,
    HYPOTHETICAL,
    Courses,
    Strategy,
    checked_strategy,
    courses_of,
    strategy_for,
)
from trialwright.studies.analyses.mmrm.covariances import STRUCTURES
from trialwright.studies.analyses.mmrm.formula import parse
from trialwright.studies.analyses.mmrm.mean_model import MeanModel, Product
from trialwright.studies.analyses.mmrm.moments import Moments
from trialwright.studies.analyses.mmrm.reml import NotEstimable
from trialwright.studies.analyses.mmrm.variables import Variables, column_named
from trialwright.studies.analyses.visit_analysis import VisitAnalysis
from trialwright.studies.analyses.visit_scores import Arms, Visits, arms_of
from trialwright.studies.subjects import subject_codes

MOST_VISITS = 24
_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan(VisitAnalysis):
    name: ClassVar[str]
    formula: str | None = None
    covariance: str | Sequence[str] = "unstructured"
    covariance_by_arm: bool = False
    events: Intercurrent | None = None
    strategy: Strategy | None = None
    non_response: float | None = None
    level: float = 0.95

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.formula is not None and parse(self.formula) and self.covariates is not None:
            raise InputError("Give formula= or covariates=, not both: a formula has all the terms.")
        if not self.structures:
            raise InputError(f"covariance= is one of {listed(STRUCTURES)}, or a list of them to try in turn.")
        for name in self.structures:
            if name not in STRUCTURES:
                raise InputError(f"There is no covariance {name!r}. {suggestion(name, STRUCTURES)}")
        if not isinstance(self.events, Intercurrent | None):
            raise InputError('events= is where they are recorded, as in tw.Intercurrent(time="STOPDY", reason="WHY").')
        if self.strategy is not None:
            vars(self)["strategy"] = checked_strategy(self.strategy)
        elif self.events is not None:
            raise InputError('Say what to do about the events with strategy= (--strategy), such as "hypothetical".')
        if not (self.non_response is None or (isinstance(self.non_response, Real) and np.isfinite(self.non_response))):
            raise InputError(f"non_response= is the score that a non-responder has, not {self.non_response!r}.")
        if not (isinstance(self.level, Real) and 0.5 <= self.level < 1):
            raise InputError(f"level= is that of the intervals, from 0.5 to below 1, such as 0.95; not {self.level!r}.")

    @cached_property
    def structures(self) -> list[str]:
        return [fold(name).replace(" ", "-") for name in as_list(self.covariance)]

    @property
    def strategies(self) -> list[str]:
        return as_list(self.strategy.values() if isinstance(self.strategy, dict) else self.strategy)

    def arms(self, data: Data) -> Arms:
        """Unless named: the formula's column that has a usual name for them, or the control among its levels."""
        if (column := self.arm or data.arm) is None:
            named = [name for _, name in self._columns(data)]
            found = [name for name in named if any(follows(name, pattern) for pattern in ARMS)]
            found = found or [name for name in named if data.is_factor(name) and self._has_control(data, name)]
            column = found[0] if len(found) == 1 else None
        return arms_of(data, column, self.control, self.directed)

    def _has_control(self, data: Data, column: str) -> bool:
        """A level 0 is the usual control of a column of arms, but does not show that a column is that."""
        levels = [fold(level) for level in data.labels(column)[1]]
        if self.control is not None:
            return fold(plain(self.control)) in levels
        return usual_control({code: level for code, level in enumerate(levels) if level != "0"}) is not None

    def visits(self, data: Data) -> Visits:
        """Unless named: the formula's column with a usual name for them, or else the data's own."""
        named = (
            name
            for word, name in self._columns(data)
            if follows(name, "a?visit(n|num)?") and name != data.time and (word != "visit" or not data.visit)
        )
        return Visits.of(data, self.score, self.visit or next(named, None))

    def _columns(self, data: Data) -> list[tuple[str, str]]:
        """The formula's words that name columns, each with its column."""
        words = [name.text for name in parse(self.formula).names] if self.formula else []
        return [(word, column) for word in words if (column := column_named(data, word))]

    def check_visits(self, visits: Visits) -> None:
        if len(visits.labels) > MOST_VISITS:
            raise InputError(
                f"{self.score} has {len(visits.labels):,} different visits, and {self.name} takes at most "
                f"{MOST_VISITS}. If visits are not at the same time for everyone, name the column that labels them "
                "with visit=."
            )

    def courses(self, data: Data, visits: Visits) -> Courses:
        return courses_of(data, self.score, visits, self.events, self.strategy or AT_RANDOM, self.non_response)

    def title(self, arms: Arms, visits: Visits, tested: Sequence[int]) -> str:
        when = f"at {visits.column} {visits.labels[tested[0]]}"
        when = when if len(tested) == 1 else f"averaged over {len(tested)} visits"
        against = f"against {arms.column} {arms.levels[0]}"
        return f"{self.name} of {self.score} {when}, {against}{sides(self.alternative, self.margin)}"

    def terms(self, variables: Variables) -> list[Product]:
        """The formula's; or else the baseline, the covariates and the arm, each with a coefficient at each visit."""
        data = variables.data
        if self.formula is not None:
            formula = parse(self.formula)
            if formula.score is not None and fold(formula.score) != fold(data.column(self.score)):
                raise InputError(f"The formula is of {formula.score}, but the score is {self.score}.")
            found = {name: variables.find(name) for name in formula.names}
            return [tuple(dict.fromkeys(found[name] for name in term)) for term in formula.terms]
        if self.covariates is None:
            try:
                data.require_baseline(self.score)
            except InputError as error:
                raise InputError(f"{error} Or name what to adjust for with covariates=, which may be [].") from None
        own = [baseline] if self.covariates != () and (baseline := variables.baseline()) else []
        for name in self.covariates or ():
            subject_codes(data, name)
            own.append(variables.column(name))
        return [(variable, variables.visit) for variable in (*own, variables.arm)]

    def check_design(self, model: MeanModel, moments: Moments, terms: Sequence[Product], variables: Variables) -> None:
        if self.formula is None:
            return
        if not (model.of_arm or any(variables.arm in term for term in terms)):
            raise InputError(f"The formula does not have the arm, {variables.arm.name}, so it compares nothing.")
        if moments.aliases.size and (cell := model.empty_cell(terms, variables.visit)):
            raise InputError(
                f"The design has an empty cell: no score has {cell}. Pool that level with another, leave it out with "
                "where= (--where), or drop its interaction from the formula."
            )

    def first_that_fits(self, fitted: Callable[[str], _Result]) -> tuple[_Result, str, list[str]]:
        """The result with the first covariance that gives one, its name, and notes on those that did not."""
        failures: dict[str, NotEstimable] = {}
        for name in self.structures:
            try:
                result = fitted(name)
            except NotEstimable as error:
                failures[name] = error
                continue
            notes = [f"The {own} covariance could not be fitted: {error}." for own, error in failures.items()]
            return result, name, [*notes, f"The covariance is {name}."] if len(self.structures) > 1 else []
        each = [f"{name}: {error}" if len(failures) > 1 else str(error) for name, error in failures.items()]
        raise NotEstimable("; ".join(each))

    def imagined_away(self, design: Design) -> list[str]:
        unseen = super().imagined_away(design)
        chosen = {reason: strategy_for(self.strategy or AT_RANDOM, reason) for reason in design.reasons}
        return [own for own, name in chosen.items() if name == HYPOTHETICAL or (name == AT_RANDOM and own in unseen)]

    def outcomes(self, data: Data) -> np.ndarray:
        visits = self.visits(data)
        scores = self.courses(data, visits).counted if self.strategy else visits.scores(data, self.score)
        return scores[:, visits.find(self.at)].mean(axis=1)


def with_every_term(terms: Sequence[Product]) -> np.ndarray | bool:
    """Which subjects have each of the variables that do not change."""
    known: np.ndarray | bool = True
    for variable in {own for term in terms for own in term}:
        if not variable.changes:
            known = known & ~np.isnan(variable.values[:, 0])
    return known


def left_out(used: np.ndarray, lacking: str) -> list[str]:
    return [] if used.all() else [f"Left out {counted(int((~used).sum()), 'subject')} {lacking}."]
