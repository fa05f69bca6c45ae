"""An MMRM as a study report shows it: a column for each arm, a block for each visit, and the method beneath."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from trialwright.output.tables import StudyTable
from trialwright.output.text import decimals, fixed, interval_text, p_clause, p_text
from trialwright.studies.analyses.analysis import Finding
from trialwright.studies.analyses.mmrm.study import Study

_METHODS = {
    "satterthwaite": "Degrees of freedom are Satterthwaite's.",
    "kenward-roger": "Standard errors and degrees of freedom are Kenward and Roger's.",
    "sandwich": "Standard errors are the bias-reduced sandwich's, with Bell and McCaffrey's degrees of freedom.",
}
_MARGINS = {"equal": "weigh each factor's levels equally", "observed": "weigh each factor's levels as observed"}


def study_table(study: Study, means: pd.DataFrame, table: pd.DataFrame, finding: Finding) -> StudyTable:
    variables, arms = study.variables, study.variables.arms
    places, labels, rows = decimals(table["se"]), variables.visits.labels, list[list[str]]()

    def block(label: str, lines: Sequence[Sequence[str]]) -> None:
        rows.extend([label if k == 0 else "", *line] for k, line in enumerate(lines))

    if (baseline := variables.baseline()) is not None:
        block("Baseline", list(_observed(study, baseline.values[:, 0], places)))
    for k, label in enumerate(dict.fromkeys(means["visit"])):
        seen = _observed(study, study.scores[:, k], places) if k < len(labels) else ()
        estimated = _estimated(means[means["visit"] == label], table[table["visit"] == label], study, places)
        name = "Average" if k == len(labels) else label if label[:1].isalpha() else f"{variables.visits.column} {label}"
        block(name, [*seen, *estimated])
    sizes = np.bincount(arms.codes[study.used], minlength=len(arms.levels))
    heads = [f"{level} (N={size:,})" for level, size in zip(arms.levels, sizes, strict=True)]
    tested, p_value = finding.title, finding.p_value
    if finding.degrees > 1:
        how = "Dunnett's" if study.plan.adjust else "by F" if study.plan.alternative == "two-sided" else "Bonferroni's"
        tested += f", all arms together ({how})"
    title = f"{study.plan.name} of {variables.data.title(study.plan.score)}, by {arms.column}"
    footnotes = (f"{tested}: {p_clause(p_value)}.", *_method(study), *variables.data.population, *finding.notes)
    return StudyTable(title, pd.DataFrame(rows, columns=["Visit", "Statistic", *heads]), 2, footnotes)


def contrasts_table(contrasts: Mapping[str, Finding], title: str, level: float) -> StudyTable:
    """Of single contrasts, by their names."""
    rows = []
    for name, finding in contrasts.items():
        row, places = finding.table.iloc[0], decimals(finding.table["se"])
        estimate, ends = _with_spread(row["estimate"], row["se"], places), (row["lower"], row["upper"])
        rows.append([name, estimate, interval_text(*ends, places), fixed(row["df"], 1), p_text(row["p_value"])])
    frame = pd.DataFrame(rows, columns=["Contrast", "Estimate (SE)", f"{100 * level:g}% CI", "df", "p-value"])
    failures = [f"{name}: {own.failure}" for name, own in contrasts.items() if own.failure]
    return StudyTable(f"Contrasts. {title}", frame, 1, failures)


def _observed(study: Study, scores: np.ndarray, places: int) -> Iterator[list[str]]:
    arms = study.variables.arms
    each = [pd.Series(scores[study.used & (arms.codes == arm)]) for arm in range(len(arms.levels))]
    yield ["n", *(f"{own.count():,}" for own in each)]
    yield ["Mean (SD)", *(_with_spread(own.mean(), own.std(), places) for own in each)]


def _estimated(means: pd.DataFrame, table: pd.DataFrame, study: Study, places: int) -> Iterator[list[str]]:
    level, own, active = f"{100 * study.test.level:g}% CI", list(means.itertuples()), list(table.itertuples())
    yield ["LS mean (SE)", *(_with_spread(row.estimate, row.se, places) for row in own)]
    if "change" in means:
        yield ["LS mean change (SE)", *(_with_spread(row.change, row.se, places) for row in own)]
    yield ["Difference (SE)", "", *(_with_spread(row.estimate, row.se, places) for row in active)]
    yield [level, "", *(interval_text(row.lower, row.upper, places) for row in active)]
    yield ["p-value", "", *(p_text(row.p_value) for row in active)]
    if "adjusted_p_value" in table and len(table) > 1:
        ends = [interval_text(row.adjusted_lower, row.adjusted_upper, places) for row in active]
        yield [f"Dunnett's {level}", "", *ends]
        yield ["Dunnett's p-value", "", *(p_text(row.adjusted_p_value) for row in active)]


def _with_spread(value: float, spread: float, places: int) -> str:
    return "-" if np.isnan(value) else f"{fixed(value, places)} ({fixed(spread, places)})"


def _method(study: Study) -> Iterator[str]:
    plan, variables = study.plan, study.variables
    written = " + ".join(term[0].name for term in study.terms) if plan.formula is None else ""
    if len(variables.visits.labels) > 1:
        terms = plan.formula or f"({written}) * {variables.visits.column}"
        own = " for each arm" * plan.covariance_by_arm
        yield f"Model: {terms}, by REML, with {study.structure} covariance between visits{own}. {_METHODS[plan.df]}"
    else:
        yield f"Model: {plan.formula or written}. {_METHODS[plan.df]}"
    named = dict.fromkeys(own for term in study.terms for own in term)
    kinds = {
        "Factors": [own.name for own in named if own.levels is not None],
        "Continuous": [own.name for own in named if own.levels is None],
    }
    yield " ".join(f"{kind}: {', '.join(names)}." for kind, names in kinds.items() if names)
    sides = "two-sided" if plan.alternative == "two-sided" else f"one-sided ({plan.alternative})"
    yield (
        f"Least-squares (LS) means {_MARGINS[plan.weights]}, with covariates at their means. Differences are from "
        f"{variables.arms.levels[0]}. p-values are {sides}{f', with a margin of {plan.margin:g}' * bool(plan.margin)}."
    )
