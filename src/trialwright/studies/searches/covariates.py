"""`tw.search_covariates`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import pandas as pd

from trialwright.data.names import listed
from trialwright.errors import InputError
from trialwright.estimation.comparison.ranking import compare
from trialwright.estimation.fitting import fit
from trialwright.estimation.results.fit import Fit
from trialwright.modeling.model import Model
from trialwright.output.progress import heeding_progress
from trialwright.output.text import Printed, printable, table
from trialwright.studies.arguments import converged_fit
from trialwright.studies.refitting import Reference, method_for
from trialwright.studies.running.runner import run
from trialwright.studies.searches.terms import Term, candidate_terms, with_terms

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class CovariateSearch(Printed):
    fit: Fit  # of the model with the chosen effects, and no trace of the others
    chosen: tuple[str, ...]
    coefficients: tuple[str, ...]  # their parameters
    table: pd.DataFrame  # a row for each test: step, direction, term, statistic, df, p_value, error, taken
    forward: float
    backward: float

    def summary(self) -> dict[str, Any]:
        """The result as plain values."""
        return {"chosen": list(self.chosen), "tests": self.table.to_dict("records"), "fit": self.fit.summary()}

    def plot(self) -> "Figure":
        """Each term's p-value at each step."""
        from trialwright.studies.searches.plots import steps

        return steps(self.table, self.forward, self.backward)

    def __str__(self) -> str:
        lines = [f"Stepwise search: in at p < {self.forward:g}, out at p > {self.backward:g}"]
        if len(taken := self.table[self.table["taken"]]):
            lines += [table(taken.drop(columns="taken"), 3, index=False), ""]
        lines.append(f"Chosen: {listed(self.chosen, 50) or 'none'}")
        if self.chosen:
            lines.append(table(self.fit.estimates.loc[list(self.coefficients)].rename_axis(None)))
            lines.append("Chosen effects tend to be overestimated, and their intervals take no account of the search.")
        if len(untested := self.table.loc[self.table["p_value"].isna(), "term"].unique()):
            lines.append(f"Left as they were at a step where a fit failed: {listed(untested)}.")
        return printable("\n".join(lines))


@heeding_progress
def search_covariates(
    fit: Any,
    covariates: Mapping[str, str | Sequence[str]] | Sequence[str],
    *,
    shapes: str | Sequence[str] = "linear",
    forward: float = 0.01,
    backward: float = 0.001,
    workers: Any = None,
    progress: bool | None = None,
) -> CovariateSearch:
    """Adds the most significant covariate effect while any has p < `forward`, then drops any with p > `backward`.

    covariates: for each parameter or random effect, the columns to try; or columns to try on every random effect.
        An effect acts on the log or logit where the parameter has bounds. A text column enters with all its levels.
    shapes: "linear" in the column; "power", which is linear in its log, where it is positive; or both, as rivals.
    """
    base = converged_fit(fit, "tw.search_covariates")
    if not (isinstance(forward, Real) and isinstance(backward, Real) and 0 < forward < 1 and 0 < backward <= 1):
        raise InputError(
            f"forward= and backward= are p-values, such as 0.01 and 0.001, not {forward!r} and {backward!r}."
        )
    terms, method = candidate_terms(base.model, base.data, covariates, shapes), method_for(base)
    # One model holds every term, with those that are out held at 0, so that the whole search compiles once.
    current = with_terms(base.model, terms).fix(*(term.null for term in terms))
    inside: list[Term] = []
    records: list[tuple[Any, ...]] = []
    step = 0
    for adding in (True, False):
        while tried := [term for term in terms if not any(map(term.rivals, inside))] if adding else list(inside):
            task = _Test(Reference(current, base.data, method))
            tests = run(task, [term.null for term in tried], workers, progress, label="Testing covariates")
            passing = [k for k, test in enumerate(tests) if (test[2] < forward if adding else test[2] > backward)]
            pick = (min if adding else max)(passing, key=lambda k: (tests[k][2], -tests[k][0]), default=None)
            step, direction = step + 1, "forward" if adding else "backward"
            records += [(step, direction, term.name, *tests[k][:4], k == pick) for k, term in enumerate(tried)]
            if pick is None:
                break
            term = tried[pick]
            current = (current.free(*term.null) if adding else current.fix(term.null)).update(tests[pick][4])
            (inside.append if adding else inside.remove)(term)

    columns = ["step", "direction", "term", "statistic", "df", "p_value", "error", "taken"]
    coefficients = tuple(name for term in inside for name in term.regressors)
    final = _final(base, inside, current) if inside else base
    return CovariateSearch(
        final,
        tuple(term.name for term in inside),
        coefficients,
        pd.DataFrame(records, columns=columns),
        forward,
        backward,
    )


def _final(base: Fit, terms: list[Term], reached: Model) -> Fit:
    model = with_terms(base.model, terms)
    return fit(
        model.update({name: reached.values[name] for name in model.values}), base.data, method_for(base), base.errors
    )


@dataclass(frozen=True, eq=False)
class _Test:
    """Frees a term's coefficients if they are held, or else holds them: statistic, df, p-value, error, estimates."""

    reference: Reference

    def __call__(self, null: dict[str, float]) -> tuple[float, int, float, float, dict[str, float]]:
        present = self.reference.fit
        adding = present.model.fixed.issuperset(null)
        other = fit(
            present.model.free(*null) if adding else present.model.fix(null), present.data, self.reference.method
        )
        if not (present.converged and other.converged):
            return math.nan, len(null), math.nan, math.nan, {}
        test = compare(present=present, other=other).tests.iloc[0]
        return test["statistic"], len(null), test["p_value"], test["error"], dict(other.values)
