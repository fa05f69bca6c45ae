"""`tw.sensitivity`: one trial under every strategy for its missing scores, and the tipping point."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from trialwright.data import Data, read
from trialwright.errors import InputError, suggestion
from trialwright.output.tables import StudyTable, save_tables
from trialwright.output.text import Printed, decimals, fixed, interval_text, p_text
from trialwright.studies.analyses.imputation.analysis import Imputation
from trialwright.studies.analyses.imputation.results import ImputationResult
from trialwright.studies.analyses.imputation.tipping import TippingPoint
from trialwright.studies.analyses.intercurrent.strategies import (
    AT_RANDOM,
    BY_REFERENCE,
    HYPOTHETICAL,
    NON_RESPONDER,
    TREATMENT_POLICY,
    Strategy,
    non_response,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BY_REASON = "by reason"  # the row of a mapping


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Printed):
    """`table` has a row for each strategy and active arm, the stated strategy first. `results` has each strategy's own
    result, and `tipping_points` each active arm's under the stated one."""

    title: str
    table: pd.DataFrame
    results: Mapping[str, ImputationResult]
    tipping_points: Mapping[str, TippingPoint]
    level: float
    notes: tuple[str, ...]

    def study_tables(self) -> list[StudyTable]:
        rows, places = self.table, decimals(self.table["se"])
        columns = {
            "Strategy": rows["strategy"].where(~rows["strategy"].duplicated(), ""),
            "Arm": rows["arm"],
            "Difference": [fixed(value, places) for value in rows["estimate"]],
            "SE": [fixed(value, places) for value in rows["se"]],
            f"{100 * self.level:g}% CI": [interval_text(row.lower, row.upper, places) for row in rows.itertuples()],
            "p-value": rows["p_value"].map(p_text),
        }
        if "adjusted_p_value" in rows:
            columns["Dunnett's"] = rows["adjusted_p_value"].map(p_text)
        tipping = [own.study_table() for own in self.tipping_points.values() if any(own.imputed)]
        return [StudyTable(self.title, pd.DataFrame(columns), 2, self.notes), *tipping]

    def save(self, path: str | os.PathLike[str]) -> None:
        """The tables, as Word (.docx) or Excel (.xlsx)."""
        save_tables(self.study_tables(), path)

    def plot(self) -> "Figure":
        """Each active arm's tipping point."""
        from trialwright.studies.analyses.imputation.plots import tipping_figure

        return tipping_figure(list(self.tipping_points.values()))

    def summary(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "table": self.table.to_dict("records"),
            "tipping_points": [own.summary() for own in self.tipping_points.values()],
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.study_tables()))


def sensitivity(
    data: Any,
    score: str,
    arm: str | None = None,
    control: Any = None,
    *,
    shifts: Any = None,
    control_shifts: Any = None,
    alpha: float | None = None,
    **options: Any,
) -> Sensitivity:
    """The treatment effect under each strategy that the data allow, and the tipping point under the stated one.

    shifts, control_shifts, alpha: as in `ImputationResult.tipping_point`.
    options: those of `tw.Imputation`, whose strategy is by default at random.
    """
    known = [own.name for own in fields(Imputation)]
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"tw.sensitivity has no option {unknown[0]!r}. {suggestion(unknown[0], known)}")
    plan, data = Imputation(score, arm, control, **options), read(data)
    visits = plan.visits(data)
    seen_after = replace(plan, strategy=TREATMENT_POLICY).courses(data, visits)
    others = [AT_RANDOM, *BY_REFERENCE]
    if (seen_after.after(TREATMENT_POLICY) & pd.notna(seen_after.scores)).any():
        others = [HYPOTHETICAL, TREATMENT_POLICY, *others]
    try:
        notes = [non_response(data, plan.score, seen_after.scores, 0.0 if plan.responder else plan.non_response)[1]]
        others.append(NON_RESPONDER)
    except InputError as error:
        notes = [f"{NON_RESPONDER} is left out. {error.anonymous}"]
    found = compared(plan, data, others, shifts, control_shifts, alpha)
    return replace(found, notes=tuple(dict.fromkeys([*found.notes, *notes, *data.population])))


def compared(
    plan: Imputation,
    data: Data,
    others: Sequence[str],
    shifts: Any = None,
    control_shifts: Any = None,
    alpha: float | None = None,
) -> Sensitivity:
    """Under the plan's own strategy, which must give a result, and under some others."""
    stated = plan.strategy or AT_RANDOM
    strategies: dict[str, Strategy] = {stated if isinstance(stated, str) else BY_REASON: stated}
    strategies |= {name: name for name in others}
    findings = dict(zip(strategies, plan.under_each(data, list(strategies.values())), strict=True))
    if not isinstance(first := next(iter(findings.values())), ImputationResult):
        raise InputError(f"{first.title}: no result. {first.failure}")
    results = {name: own for name, own in findings.items() if isinstance(own, ImputationResult)}
    variables, notes, rows = first.imputed.variables, list(first.notes), []
    for name, finding in findings.items():
        own = results[name].imputed.columns(results[name].imputed.tested) if name in results else {"estimate": math.nan}
        rows.append(pd.DataFrame({"strategy": name, "arm": variables.arms.levels[1:]} | own))
        if finding.failure:
            notes.append(f"{name} has no result. {finding.failure}")
    tipping = {
        arm: first.tipping_point(shifts, control_shifts, alpha=alpha, arm=arm) for arm in variables.arms.levels[1:]
    }
    title = plan.title(variables.arms, variables.visits, first.imputed.tested) + plan.responders_clause
    return Sensitivity(title, pd.concat(rows, ignore_index=True), results, tipping, plan.level, tuple(notes))
