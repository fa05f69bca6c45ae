"""`tw.compare`: fits side by side."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from trialwright.errors import InputError
from trialwright.estimation.comparison.common_basis import (
    check_methods,
    check_same_rows,
    on_common_draws,
    on_one_measure,
)
from trialwright.estimation.comparison.restrictions import restriction
from trialwright.estimation.results.fit import Fit
from trialwright.output.text import Printed, printable, table

_TEST_COLUMNS = ["full", "null", "statistic", "df", "p_value", "error"]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printed):
    """`error` is the integration error of a row's loglik less the best one's, or of a test's statistic."""

    table: pd.DataFrame  # by fit, the least AIC first: parameters, loglik, aic, delta_aic, bic, error
    tests: pd.DataFrame  # a row for each nested pair: full, null, statistic, df, p_value, error
    fits: Mapping[str, Fit]  # as ranked, so a continuous model may have been refitted
    notes: tuple[str, ...]

    @property
    def best(self) -> Fit:
        return self.fits[self.table.index[0]]

    @property
    def p_value(self) -> float:
        """That of the one likelihood-ratio test."""
        if len(self.tests) != 1:
            raise InputError(f"There are {len(self.tests)} nested pairs among these fits, not one. See .tests.")
        return float(self.tests["p_value"].iloc[0])

    def summary(self) -> dict[str, Any]:
        """The tables as plain values."""
        return {"fits": self.table.to_dict("index"), "tests": self.tests.to_dict("records"), "notes": list(self.notes)}

    def __str__(self) -> str:
        ranking = self.table.rename_axis(None).to_string(float_format="{:.2f}".format, na_rep="-")
        tests = ["", "Likelihood-ratio tests", table(self.tests, index=False)] if len(self.tests) else []
        return printable("\n".join([ranking, *tests, *(["", *self.notes] if self.notes else [])]))


def compare(*unnamed: Any, **named: Any) -> Comparison:
    """Ranks fits to the same rows by AIC, and tests each nested pair by its likelihood ratio.

    Each argument is a fit, a result that has one, such as `tw.standard_fit`'s, or a mapping of names to those.
    """
    given = _labelled(unnamed, named)
    check_same_rows(given)
    check_methods(given)
    fits = on_one_measure(given)
    if failed := [name for name, item in fits.items() if not item.converged]:
        raise InputError(f"{failed[0]} has no likelihood to compare. {fits[failed[0]].status}")
    notes = [
        f"{name} is ranked by the probability of each recorded score, to which it was refitted, not by its density."
        for name in fits
        if fits[name] is not given[name]
    ]
    common = on_common_draws(fits)
    logliks = {name: common[name][0] if name in common else item.loglik for name, item in fits.items()}

    def error(first: str, second: str) -> float:
        if first in common and second in common:
            return float(np.linalg.norm(common[first][1] - common[second][1]))
        return math.hypot(fits[first].integration_error, fits[second].integration_error) * (first != second)

    ranking = pd.DataFrame({"parameters": {name: item.parameters for name, item in fits.items()}, "loglik": logliks})
    ranking["aic"] = 2 * ranking["parameters"] - 2 * ranking["loglik"]
    ranking = ranking.sort_values("aic", kind="stable").rename_axis("fit")
    ranking["delta_aic"] = ranking["aic"] - ranking["aic"].iloc[0]
    ranking["bic"] = ranking["parameters"] * math.log(fits[ranking.index[0]].observations) - 2 * ranking["loglik"]
    ranking["error"] = [error(name, ranking.index[0]) for name in ranking.index]

    tests = []
    for full, null in permutations(fits, 2):
        if held := restriction(fits[full], fits[null]):
            statistic, noise = 2 * (logliks[full] - logliks[null]), 2 * error(full, null)
            doubt = _doubt(fits[full], fits[null], statistic, noise)
            p_value = math.nan if doubt else held.p_value(statistic if statistic > 1e-4 else 0)
            tests.append((full, null, max(statistic, 0.0), len(held.parameters), p_value, noise))
            if doubt:
                notes.append(f"{full} against {null} has no p-value: {doubt}")
            elif held.on_boundary:
                notes.append(f"{null} lies on a boundary of {full}, so the p-value is from a mixture of chi-squares.")
    return Comparison(ranking, pd.DataFrame(tests, columns=_TEST_COLUMNS), fits, tuple(notes))


def _doubt(full: Fit, null: Fit, statistic: float, noise: float) -> str | None:
    if statistic < -0.05 - 4 * np.nan_to_num(noise):
        return (
            "the smaller model fits better, so the larger is at a local optimum. Refit it from the other's estimates."
        )
    in_null, in_full = (item.status.parameters.get("unidentified", ()) for item in (null, full))
    if lost := [name for name in in_null if name not in in_full]:
        return (
            f"the null model leaves {', '.join(lost)} unidentified, and then the statistic is not chi-square. "
            "Use tw.randomization_test."
        )
    return None


def _labelled(unnamed: tuple[Any, ...], named: Mapping[str, Any]) -> dict[str, Fit]:
    fits: dict[str, Fit] = {}
    for group in (*unnamed, named):
        for label, given in group.items() if isinstance(group, Mapping) else [(None, group)]:
            if not isinstance(item := getattr(given, "fit", given), Fit):
                raise InputError(f"tw.compare takes the results of tw.fit, not {type(given).__name__}.")
            name = item.model.name if label is None else str(label)
            fits[f"{name} ({len(fits) + 1})" if name in fits else name] = item
    if len(fits) < 2:
        raise InputError("tw.compare needs two fits or more, as in tw.compare(full=fit, null=other).")
    return fits
