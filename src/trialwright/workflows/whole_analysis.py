"""`tw.analyze` and `tw.report`: from a trial's data to its model, treatment effect, test and checks."""

import inspect
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from trialwright.data import Data, read
from trialwright.data.names import as_list, listed
from trialwright.data.tidy.summary import arm_column
from trialwright.diagnostics.concentrations import concentrations
from trialwright.diagnostics.trials import LEAST_REPLICATES, MOST_REPLICATES
from trialwright.errors import InputError, suggestion
from trialwright.estimation.fitting import fit as fit_model
from trialwright.estimation.results.fit import Fit
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.modeling.model import Model
from trialwright.output.progress import heeding_progress
from trialwright.output.text import Printed
from trialwright.simulation.dropout import Rule
from trialwright.studies.analyses.visit_scores import Arms, arms_of
from trialwright.studies.arguments import check_count, fit_behind
from trialwright.studies.subjects import is_per_subject, subject_codes
from trialwright.workflows.analysis import testing
from trialwright.workflows.analysis.characteristics import characteristics
from trialwright.workflows.analysis.checks import checks_of
from trialwright.workflows.analysis.effects import Comparison, Effects
from trialwright.workflows.analysis.missing import sensitivity_of
from trialwright.workflows.analysis.models import Asked, fitted_for
from trialwright.workflows.analysis.parts import AnalysisParts, Choice
from trialwright.workflows.analysis.text import as_text
from trialwright.workflows.arms import with_arms
from trialwright.workflows.event_effects import event_effects
from trialwright.workflows.progress import Progress, teller
from trialwright.workflows.schedule import Schedule
from trialwright.workflows.standard import StandardFit, prepared
from trialwright.workflows.visit_fit import VisitFit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FITTING = ("family", "covariates", "exposure", "course", "effect", "method", "errors")


class TrialAnalysis(AnalysisParts, Printed):
    """Mappings are by endpoint. A part that could not be done is absent, and `omitted` says why."""

    def plot(self, score: str | None = None) -> "Figure":
        """The mean scores, and each arm's difference from the control beside MMRM's."""
        from trialwright.workflows.analysis.plots import headline_figure

        return headline_figure(self, score)

    def report(self, path: str | os.PathLike[str], *, title: str | None = None, patients: bool = False) -> None:
        """Writes one self-contained HTML file; see `tw.report`."""
        from trialwright.workflows.report.report import write_report

        write_report(self, path, title, patients, None)

    def __str__(self) -> str:
        return as_text(self)


@heeding_progress
def analyze(
    data: Any,
    score: str | Mapping[str, Any] | None = None,
    low: float | None = None,
    high: float | None = None,
    *,
    model: Model | None = None,
    arm: str | None = None,
    control: Any = None,
    visit: str | None = None,
    at: Any = None,
    observational: bool = False,
    null: Mapping[str, float] | None = None,
    strata: Sequence[str] = (),
    factors: Sequence[str] = (),
    entry: Rule | None = None,
    screening: float | None = None,
    permutations: int = 999,
    replicates: int = 1000,
    seed: int = 1,
    workers: Any = None,
    progress: Progress = None,
    **fitting: Any,
) -> TrialAnalysis:
    """Gives the treatment effect at each visit beside MMRM's, tests it, and fits and checks a model of the scores.

    The effect is `tw.VisitRegression`'s, which assumes no shape in time, unless `effect=` or `model=` states one.

    data: what `tw.read` gives; or a fit, which is then analysed as it is.
    score, low, high: the score and its range; or a mapping of several to their ranges, for a joint model.
    model: your own, in place of the choice. `null` holds the values at which its arms do not differ; by default 0
        for the parameters that the controls do not depend on.
    visit: a column that names the visits, where their times differ between subjects. ADaM's is found.
    at: the visit of the primary contrast, by default the last; a list, or "average", for the mean over visits.
    observational: the arms were not randomised, so there is no p-value.
    strata: the columns within whose levels the trial was randomised. The estimates are adjusted for them.
    factors: covariates whose numbers are codes for groups.
    entry, screening: the entry criteria, for the checks, as in `tw.vpc`.
    fitting: `family`, `covariates`, `exposure`, `course`, `effect`, `method` and `errors`, as in `tw.standard_fit`.
    """
    if unknown := [name for name in fitting if name not in _FITTING]:
        known = [*_FITTING, *list(inspect.signature(analyze).parameters)[:-1]]
        raise InputError(f"tw.analyze has no option {unknown[0]!r}. {suggestion(unknown[0], known)}")
    check_count("permutations", permutations, 19, 1_000_000)
    check_count("replicates", replicates, LEAST_REPLICATES, MOST_REPLICATES)
    check_count("seed", seed, 0, 2**63)
    given = data if isinstance(data, Fit | Choice) else None
    if given is not None and (fitting or model or score or (low, high) != (None, None)):
        raise InputError("A fit is analysed as it is. To choose or refit a model, pass the data.")
    data = _data_of(given) if given else read(data)
    strata, visit = [data.column(name) for name in as_list(strata)], visit and data.column(visit)
    data = read(data, factors=[*strata, *as_list(factors)]) if strata or factors else data
    for name in strata:
        subject_codes(data, name, advice="A stratum is settled before randomisation.")
    if null and model:  # a mistake shows before the long work
        model.fix(null)
    if given is None:
        data = data if arm is None else replace(data, arm=data.column(arm))
        fitting["covariates"] = [data.column(name) for name in as_list(fitting.get("covariates"))]
        data = data if model else with_arms(data, fitting["covariates"])
        given = _fitted(data, score, (low, high), model, Asked(control, visit, strata, progress, fitting))
        if not isinstance(given, Fit):
            data = prepared(data, _scores(given)[0], None, None, given.terms.exposure)[0]
    choice, fit = (None, given) if isinstance(given, Fit) else (given, given.fit)
    omitted: list[str] = []
    arms = _arms(data, choice, arm, control, omitted)
    if isinstance(choice, VisitFit) and choice.schedule.is_named:
        visit = visit or choice.schedule.visits.column
    exposure = choice.terms.exposure if choice else None
    # A concentration is no outcome beside a clinical score, and the end of its sampling is no dropout.
    sampled = [] if choice else concentrations(fit.model, data)
    outcomes = [name for name in _scores(given) if name not in sampled] or (sampled if arms else [])
    schedules = {name: own for name in outcomes if (own := Schedule.of(data, name, visit, exposure))}
    covariates = choice.terms.columns if choice else []

    effects, sensitivity, test, tell = {}, {}, None, teller(progress)
    by_model = choice is None or (isinstance(choice, StandardFit) and "effect" in choice.stated)
    if arms is not None and by_model and not fit.converged:
        omitted.append("The fit did not converge, so there is no treatment effect and no test.")
    elif arms is not None:
        tell("Estimating the treatment effect")
        comparisons = {name: Comparison.of(given, own, arms, at, strata) for name, own in schedules.items()}
        effects = _effects(comparisons, fit if by_model else None, omitted)
        if not events_of(fit.model.structure):
            effects = {name: comparisons[name].with_informative_dropout(own) for name, own in effects.items()}
        if not by_model and (varying := [name for name in covariates if not is_per_subject(data, name)]):
            omitted.append(f"The effect is not adjusted for {listed(varying)}, which changes after randomisation.")
        if not observational:
            sensitivity = {name: found for name in effects if (found := sensitivity_of(comparisons[name], omitted))}
        if observational:
            effects = {name: own.without_p_values() for name, own in effects.items()}
        elif choice is None and not testing.acts_through_doses(fit, arms):
            tell("Permuting the arms")
            options = {"strata": strata, "permutations": permutations, "seed": seed, "workers": workers}
            if (test := testing.by_own_model(fit, model, arms, null, options)).failure:
                omitted.append(f"No randomisation test. {test.failure}")
                test = None
        elif measured := [comparisons[name] for name in effects if not comparisons[name].is_censored]:
            test = testing.by_visits(measured, strata, permutations, seed)
            omitted += ["null= is not used, since this test rests on no model."] * bool(null)
        elif effects:
            omitted.append("No randomisation test. That of the scores alone cannot take censored values.")

    tell("Checking the model")
    by, bins = arms.column if arms else None, None if isinstance(choice, VisitFit) else visit
    return TrialAnalysis(
        data,
        fit,
        choice,
        arms,
        characteristics(data, arms, [data.column(name) for name in outcomes], [*covariates, *strata]),
        {name: own.observed(arms) for name, own in schedules.items()},
        next((own.dropout(arms) for name, own in schedules.items() if name not in sampled), None),
        effects,
        sensitivity,
        event_effects(fit, arms, strata, observational, omitted) if arms and fit.converged else {},
        test,
        checks_of(fit, by, bins, replicates, seed=seed, entry=entry, screening=screening),
        observational,
        seed,
        tuple(omitted),
    )


def report(
    fit: Any,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    patients: bool = False,
    command: str | None = None,
    **options: Any,
) -> TrialAnalysis:
    """Writes the report of an analysis; or of a fit, after `tw.analyze(fit, **options)`. Returns the analysis.

    patients: also show the figures and notes that have a single subject's scores or label. A report gets passed on,
        so by default it has none.
    command: what made the report, to be shown with the versions.
    """
    from trialwright.workflows.report.report import check_destination, write_report

    check_destination(path)
    if not isinstance(fit, TrialAnalysis | Fit | StandardFit | VisitFit):
        raise InputError(f"tw.report takes the result of tw.analyze or tw.fit first, not {type(fit).__name__}.")
    if isinstance(fit, TrialAnalysis) and options:
        raise InputError(f"This analysis is done already. Pass {next(iter(options))}= to tw.analyze.")
    analysis = fit if isinstance(fit, TrialAnalysis) else analyze(fit, **options)
    write_report(analysis, path, title, patients, command)
    return analysis


def _data_of(given: Fit | Choice) -> Data:
    return given.schedule.data if isinstance(given, VisitFit) else fit_behind(given, "tw.analyze").data


def _scores(given: Fit | Choice) -> list[str]:
    structure = fit_behind(given, "tw.analyze").model.structure
    return [name for name in structure.endpoints if name not in events_of(structure)]


def _fitted(data: Data, score: Any, ends: Any, model: Model | None, asked: Asked) -> Fit | Choice:
    if model is None:
        return fitted_for(data, score, ends, asked)
    fitting = {name: value for name, value in asked.fitting.items() if value}
    if extra := [name for name in fitting if name not in ("method", "errors")] + ["score"] * (score is not None):
        raise InputError(f"Leave out {extra[0]}=. With model=, the model itself says that.")
    return fit_model(model, data, **fitting)


def _effects(comparisons: Mapping[str, Comparison], fit: Fit | None, omitted: list[str]) -> dict[str, Effects]:
    """By the fit, if there is one. A model of the user's own may have no way to give an effect."""
    effects = {}
    for name, comparison in comparisons.items():
        comparison.positions  # noqa: B018 (a visit that is not there is a mistake, and no part to omit)
        try:
            effects[name] = comparison.by_model(fit) if fit else comparison.by_regression()
        except InputError as error:
            if fit is None:
                raise
            omitted.append(f"No treatment effect on {name}. {error.anonymous}")
    return effects


def _arms(data: Data, choice: Choice | None, arm: str | None, control: Any, omitted: list[str]) -> Arms | None:
    """With a model of the user's own, a column with a usual name will do, and failing to read it is no mistake."""
    if choice is not None:
        terms = choice.terms
        if arm or control is not None:
            asked = arms_of(data, arm or terms.arm, terms.control if control is None else control)
            if (asked.column, asked.levels[0]) != (terms.arm, terms.control):
                raise InputError("This fit was made with other arms or another control. To change them, pass the data.")
        return arms_of(data, terms.arm, terms.control) if terms.arm else None
    if arm or data.arm or control is not None:
        return arms_of(data, arm, control, directed=True)
    try:
        return arms_of(data, column, None, directed=True) if (column := arm_column(data)) else None
    except InputError as error:
        omitted.append(f"The arms are not compared. {error.anonymous}")
        return None
