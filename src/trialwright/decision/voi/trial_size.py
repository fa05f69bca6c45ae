"""The expected net benefit of sampling (ENBS): what a trial is worth to later patients, less what it costs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialwright.decision.checks import numbers
from trialwright.decision.voi.sample_information import SampleValue
from trialwright.errors import InputError
from trialwright.output.text import Printed, number, printable, table

_NEARLY = 0.95


@dataclass(frozen=True)
class Population:
    """Patients who face the decision: so many `per_year` for so many `years`, discounted at a yearly rate."""

    per_year: float
    years: float
    discount: float = 0.0

    def __post_init__(self) -> None:
        numbers(self.per_year, "The patients a year", 0, strict=True)
        numbers(self.years, "The years for which the decision stands", 0, strict=True)
        numbers(self.discount, "The discount rate (0.03 is 3%)", 0, 0.999)

    def after(self, delay: Any = 0.0) -> Any:
        """The discounted number who arrive, at a steady rate, once so many years have passed."""
        start, force = np.minimum(delay, self.years), np.log1p(self.discount)
        if force == 0:
            return self.per_year * (self.years - start)
        return self.per_year * (np.exp(-force * start) - np.exp(-force * self.years)) / force


@dataclass(frozen=True, repr=False)
class TrialValue(Printed):
    """The best trial. `best_n` is 0, and `best_design` None, if none is worth its cost.

    `table` has the sizes that were simulated, and `curve` those between them too: design, n, evsi, patients, benefit,
    cost, enbs, se. `near_best` is the span of n over which the best design keeps 95% of its ENBS.
    """

    table: pd.DataFrame
    curve: pd.DataFrame
    best_design: Any
    best_n: int
    value: float
    se: float
    near_best: tuple[int, int]
    at_edge: bool

    def __str__(self) -> str:
        several = self.table["design"].nunique() > 1
        lines = [table(self.table if several else self.table.drop(columns="design"), index=False)]
        if not self.best_n:
            lines.append("No trial of these sizes is worth its cost.")
        else:
            design = f" with the design {self.best_design}" if several else ""
            lines.append(
                f"Best: n = {self.best_n}{design}, with ENBS {number(self.value)} (SE {number(self.se, 2)}). "
                f"From n = {self.near_best[0]} to {self.near_best[1]} it is within 5% of that."
            )
        if self.at_edge:
            lines.append("That is at an end of the sizes tried, so the best may lie beyond: widen n=.")
        return printable("\n".join(["Expected net benefit of sampling", *lines]))

    def plot(self) -> Any:
        """ENBS against n, with the best size marked."""
        from trialwright.decision.plots import plot_trial_value

        return plot_trial_value(self.curve, self.best_n, self.value, self.se)


def enbs(
    evsi: SampleValue,
    *,
    population: float | Population,
    cost_per_patient: float | Mapping[Any, float],
    fixed_cost: float | Mapping[Any, float] = 0.0,
    recruitment: float | Mapping[Any, float] | None = None,
    follow_up: float | Mapping[Any, float] = 0.0,
) -> TrialValue:
    """ENBS = EVSI x the patients who can gain from the result - the trial's cost, and the n at which it is greatest.

    Costs are in the units of net benefit. Those in the trial cannot gain from its result, and nor can those who arrive
    before it reports: after n / `recruitment` (patients a year) + `follow_up` years. Each of the last four may be a
    mapping by design. Where the table of `evsi` has `expected_n`, as a trial with looks does, that is the n counted.
    """
    if not isinstance(evsi, SampleValue):
        raise InputError("enbs() takes the result of evsi() or evsi_from_summaries().")
    curves = []
    for design, rows in evsi.table.groupby("design", sort=False):
        curve = _filled_in(rows.sort_values("n")).assign(design=design)
        sizes = curve.get("expected_n", curve["n"]).to_numpy()
        delay = _for_design(follow_up, design, "follow_up")
        if recruitment is not None:
            delay = delay + sizes / _for_design(recruitment, design, "recruitment", strict=True)
        patients = _later_patients(population, sizes, delay)
        cost = _for_design(fixed_cost, design, "fixed_cost") + sizes * _for_design(
            cost_per_patient, design, "cost_per_patient"
        )
        benefit = curve["evsi"] * patients
        curves.append(
            curve.assign(patients=patients, benefit=benefit, cost=cost, enbs=benefit - cost, se=curve["se"] * patients)
        )
    names = ["design", "n", "evsi", "patients", "benefit", "cost", "enbs", "se"]
    whole = pd.concat(curves, ignore_index=True)
    simulated, whole = whole.loc[whole["simulated"], names].reset_index(drop=True), whole[names]
    best = whole.loc[whole["enbs"].idxmax()]
    if best["enbs"] <= 0:
        return TrialValue(simulated, whole, None, 0, 0.0, 0.0, (0, 0), False)
    own = whole[whole["design"] == best["design"]]
    near = own.loc[own["enbs"] >= _NEARLY * best["enbs"], "n"]
    span, at_edge = (int(near.min()), int(near.max())), best["n"] in (own["n"].min(), own["n"].max())
    return TrialValue(
        simulated, whole, best["design"], int(best["n"]), float(best["enbs"]), float(best["se"]), span, at_edge
    )


def _for_design(setting: Any, design: Any, name: str, strict: bool = False) -> Any:
    if isinstance(setting, Mapping):
        if design not in setting:
            raise InputError(f"{name}= has no value for the design {design!r}.")
        setting = setting[design]
    return numbers(setting, f"{name}=", 0, strict=strict)


def _later_patients(population: float | Population, sizes: np.ndarray, delay: Any) -> np.ndarray:
    if isinstance(population, Population):
        # Recruiting n patients takes at least as long as it takes for n to arrive.
        return population.after(np.maximum(delay, sizes / population.per_year))
    if np.any(delay):
        raise InputError("recruitment= and follow_up= need patients by year: population=Population(per_year, years).")
    return np.maximum(numbers(population, "The population", 0, strict=True) - sizes, 0)


def _filled_in(rows: pd.DataFrame) -> pd.DataFrame:
    """EVSI between the simulated sizes: made to rise with n, as it must, and interpolated in log n."""
    from scipy.interpolate import PchipInterpolator
    from scipy.optimize import isotonic_regression

    tried = rows["n"].to_numpy()
    sizes = np.union1d(tried, np.geomspace(tried[0], tried[-1], 500).round().astype(int))
    values = isotonic_regression(rows["evsi"].to_numpy()).x
    if len(tried) > 1:
        values = PchipInterpolator(np.log(tried), values)(np.log(sizes))
    standard_errors = np.interp(np.log(sizes), np.log(tried), rows["se"])
    curve = pd.DataFrame({"n": sizes, "evsi": values, "se": standard_errors, "simulated": np.isin(sizes, tried)})
    return curve.assign(expected_n=np.interp(sizes, tried, rows["expected_n"])) if "expected_n" in rows else curve
