"""What an analysis says of the arms: their differences at each visit beside MMRM's, and the primary contrast."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.names import listed
from trialwright.errors import InputError
from trialwright.estimation.results.fit import Fit
from trialwright.studies.analyses.analysis import tail
from trialwright.studies.analyses.by_visit.contrasts import Contrasts
from trialwright.studies.analyses.by_visit.panel import Panel
from trialwright.studies.analyses.by_visit.regression import VisitRegression
from trialwright.studies.analyses.mmrm import MMRM
from trialwright.studies.analyses.visit_scores import Arms, Visits, arms_of
from trialwright.studies.effects.treatment import TreatmentEffect, treatment_effect
from trialwright.studies.subjects import is_per_subject
from trialwright.workflows.informative_dropout import LEAST_SHARE, InformativeDropout, informative_dropout
from trialwright.workflows.outcomes import measure_for
from trialwright.workflows.schedule import Schedule
from trialwright.workflows.standard import StandardFit
from trialwright.workflows.visit_fit import VisitFit

_INTERVAL = ["estimate", "se", "lower", "upper"]
_OF_MMRM = [f"mmrm_{name}" for name in (*_INTERVAL, "p_value")]


@dataclass(frozen=True, eq=False)
class Effects:
    """One score's differences from the control. What the data do not determine is NaN, and `notes` say why.

    The tables have estimate, se, lower, upper and p_value. A risk or a rate also has ratio, ratio_lower and
    ratio_upper; the p-value of a rate is its ratio's.
    """

    score: str  # as the file titles it
    arm: str
    control: str
    measure: str  # as in `tw.VisitRegression`
    primary: pd.DataFrame  # a row for each active arm, with adjusted_p_value for their number
    table: pd.DataFrame  # a row for each active arm and visit, with its time; and MMRM's columns, with mmrm_
    average: pd.DataFrame  # a row for each active arm
    means: pd.DataFrame  # for each arm and visit had all subjects been in it and stayed: estimate, and change
    adjusted_for: tuple[str, ...]
    notes: tuple[str, ...]
    model: TreatmentEffect | None = None  # if they come from a model's own shape of effect
    informative: InformativeDropout | None = None  # the primary contrast if leaving depends on the latent course

    @property
    def p_value(self) -> float | None:
        """The primary contrast's; with several active arms, the least of the adjusted ones."""
        known = self.primary["adjusted_p_value"].dropna()
        return float(known.min()) if len(known) else None

    def without_p_values(self) -> "Effects":
        def blanked(table: pd.DataFrame) -> pd.DataFrame:
            return table.assign(**{name: np.nan for name in table if name.endswith("p_value")})

        informative = self.informative and replace(self.informative, table=blanked(self.informative.table))
        tables = {name: blanked(getattr(self, name)) for name in ("primary", "table", "average")}
        return replace(self, **tables, informative=informative)

    def summary(self) -> dict[str, Any]:
        tables = {"primary": self.primary, "visits": self.table, "average": self.average, "means": self.means}
        about = {"measure": self.measure, "adjusted_for": list(self.adjusted_for), "notes": list(self.notes)}
        sensitivity = {"informative_dropout": self.informative and self.informative.summary()}
        return {name: table.to_dict("records") for name, table in tables.items()} | about | sensitivity


@dataclass(frozen=True, eq=False)
class Comparison:
    """Which arms to compare in one score, where, and adjusted for what."""

    schedule: Schedule
    arms: Arms
    at: Any = None
    covariates: Sequence[str] = ()  # none changes within a subject
    measure: str | None = None

    @classmethod
    def of(
        cls,
        fitted: Fit | StandardFit | VisitFit,
        schedule: Schedule,
        arms: Arms,
        at: Any = None,
        strata: Sequence[str] = (),
    ) -> "Comparison":
        """Adjusted for the strata, and for those covariates of a standard model that treatment cannot have changed."""
        data, family, stated, covariates = schedule.data, None, frozenset[str](), list[str]()
        if not isinstance(fitted, Fit):
            family, stated, covariates, fitted = fitted.family, fitted.stated, fitted.terms.columns, fitted.fit
        endpoints = {data.column(name): own for name, own in fitted.model.structure.endpoints.items()}
        measure = measure_for(endpoints[schedule.score], family, stated, data.observed(schedule.score))
        return cls(
            schedule,
            arms,
            at,
            [name for name in dict.fromkeys([*covariates, *strata]) if is_per_subject(data, name)],
            measure,
        )

    @cached_property
    def positions(self) -> list[int]:
        """Of the visits in the primary contrast."""
        return self.schedule.find(self.at)

    @property
    def when(self) -> str:
        labels = [self.schedule.labels[position] for position in self.positions]
        return "average" if len(labels) == len(self.schedule.labels) > 1 else listed(labels, len(labels))

    @cached_property
    def _scored(self) -> Arms:
        """The arms of the subjects who have any score."""
        return replace(self.arms, codes=self.arms.codes[self.schedule.subjects])

    @cached_property
    def _options(self) -> dict[str, Any]:
        has_baseline = self.schedule.by_visit.has_baseline(self.schedule.score)
        covariates = list(self.covariates) or (None if has_baseline else [])
        return {"score": self.schedule.score, "arm": self.arms.column, "covariates": covariates}

    @cached_property
    def regression(self) -> VisitRegression:
        return VisitRegression(**self._options, measure=self.measure, exposure=self.schedule.exposure)

    @cached_property
    def panel(self) -> Panel:
        """With a row for each of `schedule.subjects`."""
        data = self.schedule.by_visit
        return self.regression.panel(data, self._scored, Visits.of(data, self.schedule.score, None))

    def by_regression(self) -> Effects:
        contrasts, regression, schedule = Contrasts(self.panel), self.regression, self.schedule
        visits, active = range(len(schedule.times)), list(enumerate(self.arms.levels))[1:]
        rows = [regression.row(contrasts, arm, [visit]) for arm, _ in active for visit in visits]
        average = [{"arm": level} | regression.row(contrasts, arm, visits) for arm, level in active]
        primary = pd.DataFrame(regression.primary(contrasts, self.positions))

        # A skewed score's difference is not that of the plain means, so an active arm's is the control's plus it.
        control = np.array([contrasts.mean(0, [visit]).value for visit in visits])
        differences = np.reshape([row["estimate"] for row in rows], (len(active), -1))
        own = np.array([[contrasts.mean(arm, [visit]).value for visit in visits] for arm, _ in active])
        levels = np.vstack([control, np.where(np.isnan(differences), own, control + differences)])
        seen = self.panel.baselines[~np.isnan(self.panel.baselines)]
        if len(seen):
            levels = np.column_stack([np.full(len(levels), seen.mean()), levels])
        index = pd.MultiIndex.from_product([self.arms.levels, [0.0] * bool(len(seen)) + list(schedule.times)])
        means = pd.DataFrame({"estimate": levels.ravel()}, index.set_names(["arm", "time"])).reset_index()
        means["change"] = means["estimate"] - (seen.mean() if len(seen) else np.nan)
        adjusted = ("the baseline score",) * bool(len(seen)) + tuple(self.covariates)
        tables = primary, pd.DataFrame(rows), pd.DataFrame(average), means
        return self._effects(self.panel.measure, *tables, adjusted, self._gaps(differences))

    @cached_property
    def many_left(self) -> bool:
        """More than a tenth of the patients, so that an analysis shows what other assumptions about them give."""
        left = self.schedule.dropout(self.arms)[["left", "subjects"]].sum()
        return bool(left["left"] > LEAST_SHARE * left["subjects"])

    @property
    def is_censored(self) -> bool:
        """Whether some scores are beyond a limit, which only a model can allow for."""
        marks = self.schedule.data.censoring(self.schedule.score)
        return marks is not None and bool(marks.side.any())

    def with_informative_dropout(self, effects: Effects) -> Effects:
        if not self.many_left or self.is_censored:
            return effects
        try:
            found = informative_dropout(self.schedule, self.arms, self.positions, self.covariates, effects.measure)
        except InputError as error:
            return replace(
                effects, notes=(*effects.notes, f"There is no estimate under informative dropout. {error.anonymous}")
            )
        return replace(effects, informative=found)

    def by_model(self, fit: Fit) -> Effects:
        """Several active arms are adjusted for by Bonferroni's rule."""
        schedule, arms = self.schedule, self.arms

        def effect(times: np.ndarray) -> TreatmentEffect:
            return treatment_effect(fit, arms.column, arms.levels[0], score=schedule.score, times=times.tolist())

        def tested(table: pd.DataFrame, *times: np.ndarray) -> pd.DataFrame:
            """With a row for every arm, even one that has no scores."""
            keys = pd.MultiIndex.from_product([arms.levels[1:], *times], names=["arm", "time"][: 1 + len(times)])
            table = keys.to_frame(index=False).merge(table, how="left")[["arm", *_INTERVAL]]
            table.loc[~(table["se"] > 0), _INTERVAL] = np.nan
            return table.assign(p_value=tail(table["estimate"], table["se"], "two-sided", 0, fit.degrees()))

        model = effect(schedule.times)
        table, average = tested(model.table, schedule.times).drop(columns="arm"), tested(model.average)
        if len(self.positions) == 1:
            primary = table.iloc[self.positions[0] :: len(schedule.times)].reset_index(drop=True)
        else:
            chosen = average if self.when == "average" else tested(effect(schedule.times[self.positions]).average)
            primary = chosen.drop(columns="arm")
        primary = primary.assign(adjusted_p_value=np.minimum(primary["p_value"] * primary["p_value"].count(), 1))
        measure = self.measure if self.measure in ("risk", "rate") else "points"
        notes = (*model.notes, *self._gaps(table["estimate"].to_numpy().reshape(len(average), -1)))
        return replace(self._effects(measure, primary, table, average, model.means, (), notes), model=model)

    def _effects(
        self,
        measure: str,
        primary: pd.DataFrame,
        table: pd.DataFrame,
        average: pd.DataFrame,
        means: pd.DataFrame,
        adjusted_for: tuple[str, ...],
        notes: Sequence[str],
    ) -> Effects:
        """`table` has a row for each active arm and visit, and `primary` for each active arm, both in order."""
        schedule, (control, *active) = self.schedule, self.arms.levels
        keys = pd.DataFrame({"arm": np.repeat(active, len(schedule.times))})
        keys = keys.assign(visit=schedule.labels * len(active), time=np.tile(schedule.times, len(active)))
        classical, remarks = self._mmrm()
        table = pd.concat([keys, table, classical], axis=1)
        primary = pd.concat([pd.DataFrame({"arm": active, "visit": self.when}), primary], axis=1)
        notes = (*schedule.notes, *notes, *(f"MMRM: {remark}" for remark in remarks))
        title, arm = schedule.data.title(schedule.score), self.arms.column
        return Effects(title, arm, control, measure, primary, table, average, means, adjusted_for, notes)

    def _mmrm(self) -> tuple[pd.DataFrame, Sequence[str]]:
        """A row for each active arm and visit. A count's exposure has no place in MMRM."""
        data, active = self.schedule.by_visit, self.arms.levels[1:]
        if self.is_censored:
            blank = pd.DataFrame(np.nan, range(len(active) * len(self.schedule.times)), _OF_MMRM)
            return blank, ["It cannot take censored values. The observed means are biased by them too."]
        found, remarks = pd.DataFrame(columns=["arm", "visit"]), list[str]()
        try:
            if self.schedule.exposure is None:
                finding = MMRM(**self._options, control=self.arms.levels[0], at=data.times[data.times > 0].min())(data)
                found, remarks = (found, [finding.failure]) if finding.failure else (finding.table, [])
        except InputError as error:
            remarks = [error.anonymous]
        keys = pd.MultiIndex.from_product([active, Visits.of(data, self.schedule.score, None).labels])
        found = found.set_index(["arm", "visit"]).reindex(keys, columns=[*_INTERVAL, "p_value"]).astype(float)
        return found.set_axis(_OF_MMRM, axis=1).reset_index(drop=True), remarks

    def _gaps(self, differences: np.ndarray) -> list[str]:
        """Why some of the (active arms, visits) have no estimate."""
        schedule, (control, *active), notes = self.schedule, self.arms.levels, []
        sizes = np.zeros((len(self.arms.levels), len(schedule.times)))
        np.add.at(sizes, (self.arms.codes[schedule.data.row_subjects[schedule.visits.rows]], schedule.visits.codes), 1)
        labels = np.array(schedule.labels)
        for level, own in zip((control, *active), sizes, strict=True):
            if not own.all():
                where = f"at {listed(labels[own == 0])}" if own.any() else "after baseline"
                notes.append(f"{self.arms.column} {level} has no score {where}, and so no estimate.")
        if (flat := (np.isnan(differences) & (sizes[1:] > 0) & (sizes[0] > 0)).any(axis=0)).any():
            notes.append(f"At {listed(labels[flat])} there are too few different scores to tell an estimate's error.")
        return notes


def standard_effects(standard: Any) -> dict[str, Effects]:
    """For `trialwright fit`: each score's effect as `tw.analyze` gives it. None unless each subject has one arm."""
    data, terms = standard.fit.data, standard.terms
    if (
        not terms.drugs
        or not is_per_subject(data, terms.arm)
        or ("effect" in standard.stated and not standard.fit.converged)
    ):
        return {}
    arms, found = arms_of(data, terms.arm, terms.control), {}
    for name in standard.fit.model.structure.endpoints:
        if schedule := Schedule.of(data, name, None, terms.exposure):
            comparison = Comparison.of(standard, schedule, arms)
            found[name] = (
                comparison.by_model(standard.fit) if "effect" in standard.stated else comparison.by_regression()
            )
    return found
