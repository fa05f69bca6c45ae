"""What a plan simulates from, and how it analyses each trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.data.names import counted, listed
from trialwright.errors import InputError
from trialwright.estimation.results.fit import Fit
from trialwright.expressions.graph import leaves
from trialwright.modeling.evaluation import roots_of
from trialwright.modeling.model import Model
from trialwright.output.text import number
from trialwright.simulation.covariates import Covariates
from trialwright.simulation.design import Design
from trialwright.simulation.truths import Truth
from trialwright.studies.analyses.analysis import Analysis
from trialwright.studies.analyses.model_tests import LikelihoodRatio
from trialwright.studies.analyses.nulls import columns_among
from trialwright.studies.analyses.visit_scores import arms_of
from trialwright.workflows.analysis.effect_text import primary_sentences
from trialwright.workflows.analysis.effects import Comparison
from trialwright.workflows.pilot.dropout import PilotDropout, as_if_all_stayed
from trialwright.workflows.pilot.matching import matched
from trialwright.workflows.schedule import Schedule
from trialwright.workflows.standard import StandardFit
from trialwright.workflows.visit_fit import VisitFit

_DRAWS = 2000  # of the parameters, for assurance


@dataclass(frozen=True, eq=False)
class Basis:
    fit: Fit
    truth: Model
    null: Mapping[str, float]
    control: Any
    data: Data  # the pilot, with the rows that simulated trials have
    schedule: Schedule | None
    like_pilot: Design
    analyses: Mapping[str, Analysis]  # beside MMRM and ANCOVA
    options: Mapping[str, Any]  # of those two
    effect: Sequence[str]  # the pilot's, in words
    strata: Sequence[str]
    covariates: Any = None  # that a planned schedule must be given
    has_exposure: bool = False

    def planned(self, times: Sequence[float], dropout: Any) -> Design:
        return _planned(self.fit, self.control, times, dropout, self.covariates, self.strata)

    def uncertainty(self) -> Any:
        """For `tw.power`: the fit's own, about the values that are simulated from."""
        if self.truth is self.fit.model:
            return True
        truth, generator = replace(Truth.of(self.fit, True), model=self.truth), np.random.default_rng(0)
        return pd.DataFrame([truth.draw(generator).values for _ in range(_DRAWS)])[list(self.truth.estimated)]


def of_model(
    pilot: StandardFit | Fit,
    null: Mapping[str, float] | None,
    control: Any,
    method: str,
    strata: Sequence[str],
    **options: Any,
) -> Basis:
    """From a model that states the effect's shape, and tests each trial. `options` are `visit` and `at`."""
    fit, standard = (pilot.fit, pilot) if isinstance(pilot, StandardFit) else (pilot, None)
    if standard and not standard.terms.drugs:
        raise InputError("A plan needs a pilot with arms: name their column and the control (--arm, --control).")
    if not (null := null or (standard.terms.null if standard else None)):
        raise InputError("Say which values of the model mean no effect, as in --null drug=0.")
    fit.model.fix(null)  # refuses a name that it lacks
    _check(fit, list(standard.terms.drugs if standard else null))
    tests, data = {"model": null}, fit.data
    if standard and any(standard.terms.variations.values()):
        tests = {"model, any effect": null, "model, average effect": dict.fromkeys(standard.terms.drugs, 0.0)}
    analyses = {name: LikelihoodRatio(fit.model, own, method=method, errors=None) for name, own in tests.items()}
    control, errors = standard.terms.control if standard else control, fit.standard_errors
    effect = [f"The effect in the pilot, by {fit.model.name} of {counted(fit.subjects, 'subject')}:"]
    effect += [
        f"  {name} {number(fit.values[name], 3)} (se {number(errors[name], 2)})" for name in null if name in errors
    ]
    strata = [data.column(name) for name in strata]
    design = _without_idle_covariates(Design.from_data(data, control), fit, strata)
    schedule = Schedule.of(data, next(iter(fit.model.structure.endpoints)), options["visit"])
    options["visit"] = options["visit"] and data.column(options["visit"])
    return Basis(fit, fit.model, null, control, data, schedule, design, analyses, options, effect, strata)


def of_visits(chosen: VisitFit, at: Any, strata: Sequence[str]) -> Basis:
    """From the visit model, matched to the pilot. Each trial is analysed as `tw.analyze` would."""
    schedule, terms, fit = chosen.schedule, chosen.terms, chosen.fit
    strata = [fit.data.column(name) for name in strata]
    comparison = Comparison.of(chosen, schedule, arms_of(schedule.data, terms.arm, terms.control), at, strata)
    effects, tested = comparison.by_regression(), [chosen.plan.later[position] for position in comparison.positions]
    if len(lacking := effects.primary["arm"][effects.primary["estimate"].isna()]):
        raise InputError(
            f"The pilot gives no estimate for {terms.arm} {listed(lacking)} at {comparison.when}, so it is no basis "
            f"for a plan. {' '.join(effects.notes)} Leave out an arm with --where, or name another visit with --at."
        )
    _check(fit, [name for drug in terms.drugs for name in chosen.plan.names(drug, tested)])

    # The pilot's rows bring their own exposure; a planned schedule has the usual one.
    sources = {terms.exposure: float(np.median(fit.data.numbers(terms.exposure)))} if terms.exposure else {}
    columns = list(dict.fromkeys([*terms.columns, *strata]))
    each = fit.data.frame[columns].groupby(fit.data.row_subjects).first()
    covariates = [each, sources] if columns else sources
    stayed = as_if_all_stayed(fit.data)
    dropout = PilotDropout.of(fit.data, schedule.score) if len(stayed) > len(fit.data) else None
    design = _without_idle_covariates(Design.from_data(stayed, terms.control, dropout=dropout), fit, strata)
    complete = _planned(fit, terms.control, chosen.plan.times, None, covariates, strata)
    truth = matched(chosen, effects.means, complete, design)
    options: dict[str, Any] = {"at": None if at is None else "average" if comparison.when == "average" else tested}
    regression = replace(comparison.regression, control=terms.control, measure=effects.measure, **options)
    options["covariates"] = regression.covariates
    opening, *arms = primary_sentences(effects, "The effect in the pilot")
    effect, null = [opening, *(f"  {line}" for line in arms)], chosen.plan.null
    return Basis(
        fit,
        truth,
        null,
        terms.control,
        schedule.by_visit,
        schedule,
        design,
        {"model": regression},
        options,
        effect,
        strata,
        covariates,
        bool(sources),
    )


def _check(fit: Fit, tested: Sequence[str]) -> None:
    if not fit.converged:
        raise InputError(f"The pilot's fit is no basis for a plan. {fit.status}")
    if open_ := [name for name in tested if name in fit.status.parameters.get("unidentified", ())]:
        raise InputError(f"The pilot does not determine {listed(open_)}, so it is no basis for a plan. {fit.status}")


def _planned(
    fit: Fit, control: Any, times: Sequence[float], dropout: Any, covariates: Any, strata: Sequence[str]
) -> Design:
    design = Design.from_data(fit.data, control, times=times, dropout=dropout, covariates=covariates)
    return _without_idle_covariates(design, fit, strata)


def columns_read(fit: Fit) -> list[str]:
    return list(columns_among(leaves(roots_of(fit.model), "column"), fit.data))


def _without_idle_covariates(design: Design, fit: Fit, strata: Sequence[str]) -> Design:
    """Drawing a column that nothing uses, such as one of remarks, would change the random numbers."""
    used = {*columns_read(fit), *strata}
    table = {name: values for name, values in design.covariates.table.items() if name in used}
    return design.update(covariates=Covariates(table, design.covariates.sources))
