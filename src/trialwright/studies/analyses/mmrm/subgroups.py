"""The treatment effect within subgroups, and whether it differs between them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.errors import InputError
from trialwright.output.tables import StudyTable
from trialwright.output.text import Printed, decimals, fixed, interval_text, p_text
from trialwright.studies.analyses.mmrm.fitted import Fitted, moments_for
from trialwright.studies.analyses.mmrm.formula import Name
from trialwright.studies.analyses.mmrm.mean_model import MeanModel
from trialwright.studies.analyses.mmrm.plan import left_out
from trialwright.studies.analyses.mmrm.reml import NotEstimable
from trialwright.studies.analyses.mmrm.study import Study
from trialwright.studies.analyses.mmrm.testing import f_tail
from trialwright.studies.analyses.mmrm.variables import Variable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LEVELS = 40
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
OVERALL = "All subjects"


@dataclass(frozen=True, eq=False, repr=False)
class Subgroups(Printed):
    """`table` has each active arm's difference from the control in all subjects, and then in each subgroup, with the
    subjects of both arms (`n`, `control_n`) and that arm's `interaction_p_value`. `tests` has one F test of the
    interaction for each way of dividing them, of all arms together."""

    title: str
    table: pd.DataFrame
    tests: pd.DataFrame
    level: float
    notes: tuple[str, ...]

    def plot(self) -> "Figure":
        """A forest plot."""
        from trialwright.studies.analyses.mmrm.plots import forest

        return forest(self.table, self.title, self.level)

    def study_table(self) -> StudyTable:
        rows, places = self.table, decimals(self.table["se"])
        rows = rows.sort_values("arm", key=lambda arms: arms.map(list(arms).index), kind="stable")
        opens = ~rows.duplicated(["arm", "by"])
        columns = {
            "Arm": rows["arm"].where(~rows["arm"].duplicated(), ""),
            "By": rows["by"].where(opens, ""),
            "Subgroup": rows["subgroup"],
            "n / control": [f"{row.n:,} / {row.control_n:,}" for row in rows.itertuples()],
            "Difference": [fixed(value, places) for value in rows["estimate"]],
            f"{100 * self.level:g}% CI": [interval_text(row.lower, row.upper, places) for row in rows.itertuples()],
            "Interaction p": rows["interaction_p_value"].map(p_text).where(opens & (rows["by"] != OVERALL), ""),
        }
        method = "Each division has its own fit, with its interactions with arm and visit added to the model."
        return StudyTable(self.title, pd.DataFrame(columns), 3, (method, *self.notes))

    def summary(self) -> dict[str, Any]:
        tables = {"table": self.table.to_dict("records"), "tests": self.tests.to_dict("records")}
        return {"title": self.title, **tables, "notes": list(self.notes)}

    def __str__(self) -> str:
        return str(self.study_table())


def subgroups(study: Study, title: str, by: Sequence[str]) -> Subgroups:
    if not by:
        raise InputError('Name what divides the subjects: columns, or conditions such as "age >= 65".')
    factors = [_factor(study, text) for text in by]
    overall = _rows(study, study.fitted, study.fitted.weights(study.fitted.differences(study.tested)), study.used)
    tables, tests, notes = [overall.assign(by=OVERALL, subgroup="", interaction_p_value=math.nan)], [], list[str]()
    for factor in factors:
        used = study.used & ~np.isnan(factor.values[:, 0])
        notes += left_out(used[study.used], f"without {factor.name} from those subgroups")
        try:
            table, test = _within(study, factor, used, notes)
        except NotEstimable as error:
            notes.append(f"The model by {factor.name} cannot be fitted: {error}.")
            continue
        tables.append(table)
        tests.append({"by": factor.name} | test)
    table = pd.concat(tables, ignore_index=True)
    if table["estimate"].hasnans:
        notes.append("A subgroup has no estimate where either arm has no scores, and is left out of the test.")
    table = table[["by", "subgroup", *table.columns.drop(["by", "subgroup"])]]
    return Subgroups(title, table, pd.DataFrame(tests), study.test.level, tuple(notes))


def _factor(study: Study, text: Any) -> Variable:
    variables, text = study.variables, str(text)
    if condition := re.fullmatch(r"(.+?)\s*(<=|>=|==|!=|<|>)\s*(.+)", text if text not in variables.data.frame else ""):
        name, relation, limit = condition.groups()
        levels = (f"{_OPPOSITES[relation]} {limit}", f"{relation} {limit}")
        factor = replace(variables.find(Name(text, is_computed=True)), name=name.strip("` "), levels=levels)
    else:
        factor = variables.column(text, as_factor=True)
    if factor.changes:
        raise InputError(f"{factor.name} changes within subjects, so it does not divide them into subgroups.")
    values = factor.values[study.used, 0]
    if not 2 <= (count := len(np.unique(values[~np.isnan(values)]))) <= _MOST_LEVELS:
        raise InputError(
            f"{text} makes {count:,} subgroups, and there must be from 2 to {_MOST_LEVELS}. Divide a number by a "
            'condition, as in "age >= 65".'
        )
    return factor


def _within(
    study: Study, factor: Variable, used: np.ndarray, notes: list[str]
) -> tuple[pd.DataFrame, dict[str, float]]:
    plan, variables = study.plan, study.variables
    # Where the model has the same column already, that is the one whose level is fixed.
    terms = [tuple(factor if _alike(own, factor) else own for own in term) for term in study.terms]
    terms.append((factor, variables.arm, variables.visit))
    model = MeanModel.of(terms, variables.arm, variables.visit, used, ~np.isnan(study.scores[used]))
    moments = moments_for(model, study.scores[used], plan.covariance_by_arm)
    fitted, structure, _ = plan.first_that_fits(lambda name: Fitted.of(model, moments, name, plan.df, plan.weights))
    if structure != study.structure:
        notes.append(f"By {factor.name}, the covariance is {structure}.")
    shares, levels = fitted.differences(study.tested), model.levels[factor]
    weights = np.array([fitted.weights(shares, {factor: k}) for k in range(len(levels))])
    tables = [
        _rows(study, fitted, own, used & (factor.values[:, 0] == level)).assign(subgroup=(factor.levels or ())[level])
        for own, level in zip(weights, levels, strict=True)
    ]
    known = np.array([table["estimate"].notna() for table in tables])
    gaps = [weights[known[:, arm], arm] for arm in range(len(shares))]
    gaps = [own[1:] - own[:1] for own in gaps]
    each = [_interaction(fitted, own)["p_value"] for own in gaps]
    table = pd.concat([table.assign(by=factor.name, interaction_p_value=each) for table in tables])
    return table, _interaction(fitted, np.concatenate(gaps))


def _alike(own: Variable, factor: Variable) -> bool:
    return own.name == factor.name and own.levels == factor.levels


def _interaction(fitted: Fitted, gaps: np.ndarray) -> dict[str, float]:
    ratio, count, degrees = fitted.inference.joint(gaps) if len(gaps) else (math.nan, 0, math.nan)
    return {"F": ratio, "numerator_df": count, "df": degrees, "p_value": f_tail(ratio, count, degrees)}


def _rows(study: Study, fitted: Fitted, weights: np.ndarray, members: np.ndarray) -> pd.DataFrame:
    arms = study.variables.arms
    sizes = np.bincount(arms.codes[members], minlength=len(arms.levels))
    columns = study.test.columns(fitted.inference.estimates(weights))
    return pd.DataFrame({"arm": arms.levels[1:], "n": sizes[1:], "control_n": sizes[0]} | columns)
