"""`tw.Imputation`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy import special

from trialwright.data import Data, read
from trialwright.data.names import counted, listed
from trialwright.errors import InputError
from trialwright.studies.analyses.analysis import Finding
from trialwright.studies.analyses.imputation.conditional import Cases
from trialwright.studies.analyses.imputation.imputed import Imputed
from trialwright.studies.analyses.imputation.incomplete import Incomplete, Regression
from trialwright.studies.analyses.imputation.jackknife import Jackknife
from trialwright.studies.analyses.imputation.model import ImputationModel
from trialwright.studies.analyses.imputation.responders import Responders, condition_from
from trialwright.studies.analyses.imputation.results import ImputationResult
from trialwright.studies.analyses.imputation.rubin import Rubin
from trialwright.studies.analyses.intercurrent.strategies import AT_RANDOM, Courses, Strategy, courses_of
from trialwright.studies.analyses.mmrm.mean_model import Product
from trialwright.studies.analyses.mmrm.plan import Plan, left_out, with_every_term
from trialwright.studies.analyses.mmrm.reml import NotEstimable
from trialwright.studies.analyses.mmrm.testing import Test
from trialwright.studies.analyses.mmrm.variables import Variables
from trialwright.studies.analyses.visit_scores import Arms, Visits
from trialwright.studies.arguments import check_count

_FOR_RESPONDERS = 1000  # imputations
_MOST_IMPUTATIONS = 100_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Imputation(Plan):
    """Imputes the missing scores from an MMRM, and compares the arms by ANCOVA. It gives an `ImputationResult`, or a
    finding that says why it failed. Several active arms are tested by Dunnett's rule.

    The model and the visits are stated as for `tw.MMRM`. The ANCOVA has the model's terms that do not change over time.

    strategy: "at-random", "jump-to-reference", "copy-reference", "copy-increments", "treatment-policy",
        "hypothetical" or "non-responder"; or a mapping from each reason to one. The reference is the control.
    events: a `tw.Intercurrent`. By default the event is leaving the trial, just after the last score.
    shift: added to the imputed scores after an event or the last score: a mapping from arms, or one number for all
        the active ones.
    imputations: so many random ones, pooled by Rubin's rules. By default each missing score gets its conditional mean,
        and the standard error is the jackknife's.
    responder: a condition such as "score <= 0.5 * baseline" or "change <= -10". The arms' shares of responders are
        then compared, by default over 1,000 imputations.
    """

    name: ClassVar[str] = "Imputation"
    strategy: Strategy | None = AT_RANDOM
    shift: float | Mapping[Any, float] | None = None
    imputations: int | None = None
    responder: str | None = None
    seed: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.imputations is not None:
            check_count("imputations", self.imputations, 2, _MOST_IMPUTATIONS)
        check_count("seed", self.seed, 0, 2**63)
        if self.responder is not None:
            condition_from(self.responder)
        shifts: Any = self.shift.values() if isinstance(self.shift, Mapping) else [self.shift or 0]
        if not all(isinstance(own, Real) and math.isfinite(own) for own in shifts):
            raise InputError(f'shift= is a number, or one for each arm as in {{"drug": 2}}; not {self.shift!r}.')

    @property
    def directed(self) -> bool:
        """The control is the reference, and shifts and tipping points are the other arms'."""
        return True

    def __call__(self, data: Any) -> Any:
        return self.analyse(read(data))

    def analyse(self, data: Data) -> Finding:
        return self._finding(data, np.random.default_rng(self.seed), [])

    def replicate(self, data: Data, generator: np.random.Generator, alpha: float) -> Finding:
        return self._finding(data, generator, [])

    def under_each(self, data: Data, strategies: Sequence[Strategy]) -> list[Finding]:
        """The same analysis under other strategies. Those that fit the same scores share their fits."""
        models: list[ImputationModel] = []
        each = (replace(self, strategy=strategy) for strategy in strategies)
        return [own._finding(data, np.random.default_rng(self.seed), models) for own in each]

    def courses(self, data: Data, visits: Visits) -> Courses:
        if self.responder is None:
            return super().courses(data, visits)
        return courses_of(data, self.score, visits, self.events, self.strategy or AT_RANDOM, 0.0)

    def outcomes(self, data: Data) -> np.ndarray:
        if self.responder is None:
            return super().outcomes(data)
        courses, everyone = self.courses(data, visits := self.visits(data)), np.arange(len(data.starts) - 1)
        variables = Variables.of(data, self.score, Arms("", (), 0 * everyone), visits)  # such a trial has one arm
        responds = Responders.of(self.responder, variables, everyone >= 0, courses)
        return np.mean([responds(courses.counted[:, k], everyone, k) for k in visits.find(self.at)], axis=0)

    def _finding(self, data: Data, generator: np.random.Generator, models: list[ImputationModel]) -> Finding:
        arms, visits = self.arms(data), self.visits(data)
        self.check_visits(visits)
        variables, tested = Variables.of(data, self.score, arms, visits), visits.find(self.at)
        title, terms, courses = self._title(variables, tested), self.terms(variables), self.courses(data, visits)
        if not (used := np.ones(len(arms.codes), dtype=bool) & with_every_term(terms)).any():
            return Finding.failed(title, "No subject has every covariate.")
        try:
            imputed, notes = self._imputed(variables, terms, used, courses.of_subjects(used), generator, models)
        except NotEstimable as error:
            return Finding.failed(title, f"It cannot be fitted: {error}.")
        effects, test = imputed.differences(tested), imputed.test
        if np.isnan(effects.values).any():
            return Finding.failed(title, "The completed outcomes do not vary.")
        p_values, only = test.p_values(effects), len(effects.values) == 1
        p_value = float(test.dunnett(effects).min())
        ratios = effects.values / effects.standard_errors
        return ImputationResult(
            title,
            p_value,
            float(ratios[0] ** 2 if only else special.chdtri(len(ratios), max(p_value, 1e-300))),
            len(ratios),
            *((float(effects.values[0]), float(effects.standard_errors[0])) if only else (math.nan, math.nan)),
            notes=(*courses.notes, *left_out(used, "without a baseline or covariate"), *notes),
            extras={"df": float(effects.degrees.min())},
            details=imputed.table,
            by_arm=lambda: effects.by_arm(arms.levels, p_values),
            imputed=imputed,
            responder=self.responder,
        )

    def _imputed(
        self,
        variables: Variables,
        terms: Sequence[Product],
        used: np.ndarray,
        courses: Courses,
        generator: np.random.Generator,
        models: list[ImputationModel],
    ) -> tuple[Imputed, list[str]]:
        arms, tested, shifts = variables.arms.codes[used], variables.visits.find(self.at), self._shifts(variables)
        model = ImputationModel.of(self, variables, terms, used, courses, models)
        cases, missing = Cases.of(courses, arms * self.covariance_by_arm), np.isnan(courses.counted)
        gaps = model.gaps(cases, courses)
        if why := next((gaps[visit] for visit in tested if visit in gaps), None):
            raise NotEstimable(why)
        rows = np.concatenate([model.design.terms(), model.design.terms(0), np.nan_to_num(courses.counted)], axis=1)
        shifted = missing & (np.arange(missing.shape[1]) >= courses.ends[:, None])
        trial = Incomplete(cases, rows, arms, shifted, Regression.of(terms, variables, used))
        responds = Responders.of(self.responder, variables, used, courses) if self.responder else None
        count = self.imputations or (responds and _FOR_RESPONDERS)

        def pool(structure: str) -> Jackknife | Rubin:
            if count:
                return Rubin.of(trial, model.optimum(structure), count, generator, responds)
            return Jackknife.of(trial, model.fits_without_each(structure))

        pooled, _, fallen = self.first_that_fits(pool)
        counts = (arms == np.arange(len(shifts))[:, None]) @ np.column_stack([np.ones(len(arms), int), missing])
        known, seen = ~np.isin(np.arange(missing.shape[1]), list(gaps)), courses.scores[:, tested]
        spread = float(np.nanstd(seen)) if (~np.isnan(seen)).any() else 0.0
        test = Test(self.alternative, self.margin, self.level)
        method = f"{count:,} imputations, with Rubin's rules" if count else "conditional means, with the jackknife"
        notes = [f"Imputed {counted(int(missing[:, tested].sum()), 'score')} there by {method}.", *fallen]
        notes += [f"A visit has no estimate: {why}." for why in gaps.values()]
        return Imputed(variables, pooled, shifts, tested, test, known, counts, spread or 1.0), notes

    def _shifts(self, variables: Variables) -> np.ndarray:
        shifts = np.zeros(len(variables.arms.levels))
        if isinstance(self.shift, Mapping):
            shifts[[variables.arm_position(arm) for arm in self.shift]] = list(self.shift.values())
        else:
            shifts[1:] = self.shift or 0
        return shifts

    def _title(self, variables: Variables, tested: Sequence[int]) -> str:
        shifts = zip(variables.arms.levels, self._shifts(variables), strict=True)
        how = [*dict.fromkeys(self.strategies), *(f"{arm} shifted by {own:g}" for arm, own in shifts if own)]
        what = self.title(variables.arms, variables.visits, tested) + self.responders_clause
        return f"{what} ({listed(how) or AT_RANDOM})"

    @property
    def responders_clause(self) -> str:
        return f", in the share with {self.responder}" if self.responder else ""
