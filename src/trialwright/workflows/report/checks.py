"""The report's section on checks."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from trialwright.data.names import counted
from trialwright.diagnostics.patients.agreement import goodness_of_fit
from trialwright.diagnostics.patients.fits import individual_fits, simulated_patients
from trialwright.output.text import fixed, p_text
from trialwright.workflows.analysis.checks import FAILING
from trialwright.workflows.analysis.parts import AnalysisParts
from trialwright.workflows.report.markup import heading, paragraphs, picture, table

MOST_DRAWN = 4  # endpoints
_MOST_RELATIONS = 6
_CAPTIONS = {
    "percentiles": "percentiles of the scores",
    "change": "percentiles of the change from baseline",
    "shares": "the share of each score",
    "distribution": "the distribution of all scores",
    "steps": "the steps between consecutive scores",
    "steps_over_time": "the size of those steps over time",
    "matrix": "the chance of each score after each other",
    "runs": "the length of runs",
    "censored": "the share beyond the limit of quantification",
    "survival": "the share free of the event",
    "events": "the mean number of events",
}
_RESIDUALS = {
    "quantile": "Randomised quantile residuals of {}, given a draw of each subject's own effects. They test the "
    "distribution of scores within a subject.",
    "npde": "Normalised prediction distribution errors of {}. They test the whole model, variation between subjects "
    "included.",
    "cwres": "Conditional weighted residuals of {}. They rest on a linear approximation of the model.",
}


def checks_section(analysis: AnalysisParts, patients: bool) -> Iterator[str]:
    checks, fit = analysis.checks, analysis.fit
    rows, names = checks.table, list(checks.predictive)[:MOST_DRAWN]
    replicates = checks.predictive[names[0]][0].replicates
    yield paragraphs(
        [
            f"The trial is set beside {counted(replicates, 'trial')} simulated from the model, with the same subjects' "
            "visits and covariates. Under a true model about 95% of statistics lie in their bands, and residuals have "
            f"mean 0, sd 1, a normal shape and no correlation with the one before. Marked rows have p < {FAILING}. "
            "A large trial can fail a check by a margin too small to matter, so look at the figures.",
            *checks.notes,
        ]
    )
    shown = rows.assign(p_value=rows["p_value"].map(p_text)).set_axis(["Score", "Check", "Found", "p"], axis=1)
    yield table(shown, 3, rows["p_value"] < FAILING)
    if len(checks.predictive) > MOST_DRAWN:
        yield paragraphs([f"Figures are drawn for the first {MOST_DRAWN} scores."], "note")

    logged = [name for name in checks.concentrations if _spans_orders(fit.data.observed(name))]
    yield heading("Predictive checks")
    for name in names:
        for check in checks.predictive[name]:
            what = "; ".join(_CAPTIONS[kind] for kind in check.table["kind"].unique())
            corrected = " Prediction correction takes out what doses and covariates explain." * check.corrected
            yield picture(check.plot(log=name in logged), f"{name}, observed and simulated: {what}.{corrected}")
    yield heading("Residuals")
    for name in names:
        if checks.event_residuals and name in checks.event_residuals.tests.index:
            caption = f"Quantile residuals of the time to {name}; and its events against those that the model expects."
            yield picture(checks.event_residuals.plot(name), caption)
        elif checks.residuals:
            for kind in checks.residuals.kinds(name)[: None if name == names[0] else 1]:
                against = "tad" if name in checks.concentrations else None
                yield picture(checks.residuals.plot(kind, name, against), _RESIDUALS[kind].format(name))
    if checks.covariates:
        yield heading("Covariates")
        caption = (
            "The strongest relations between subjects' random effects and covariates. p-values are adjusted for all "
            "pairs. A small one suggests a covariate that the model lacks, but only if it was measured before "
            "treatment: to adjust for a later one would bias the effect."
        )
        if patients:
            yield picture(checks.covariates.plot(_MOST_RELATIONS), caption)
        else:
            yield _relations(checks.covariates.table.head(_MOST_RELATIONS)) + paragraphs([caption], "note")
    if not patients:
        return

    yield heading("Single subjects")
    if checks.concentrations:
        yield picture(goodness_of_fit(fit).plot(logged), "Each observation against its predictions.")
    for name in dict.fromkeys([*checks.concentrations[:MOST_DRAWN], *list(analysis.observed)[:1]]):
        caption = f"{name} in eight subjects, spread evenly from the best fitted to the worst."
        yield picture(individual_fits(fit, 8, name).plot(log=name in logged), caption)
    for name in list(analysis.observed)[:1]:
        caption = "Subjects taken at random, and below each, two simulated ones with the same visits and covariates."
        yield picture(simulated_patients(fit, endpoint=name, **checks.simulation).plot(), caption)
    if checks.influence:
        drugs = analysis.choice.terms.drugs if analysis.choice else ()
        parameter = next((name for name in drugs if name in checks.influence.changes), None)
        caption = "The subjects without whom the estimates would move most. A move above one standard error is large."
        yield picture(checks.influence.plot(parameter), caption)


def _spans_orders(values: np.ndarray) -> bool:
    """Whether a log scale suits them: they differ tenfold, and hardly any is negative."""
    values = values[~np.isnan(values) & (values != 0)]
    return len(values) > 0 and 0 < 10 * np.quantile(values, 0.02) < values.max()


def _relations(rows: pd.DataFrame) -> str:
    columns = {
        "Random effect": "eta_" + rows["effect"],
        "Covariate": rows["covariate"],
        "Correlation": [fixed(value, 2) for value in rows["correlation"]],
        "Adjusted p": rows["adjusted"].map(p_text),
    }
    return table(pd.DataFrame(columns), 2, rows["adjusted"] < FAILING)
