"""What `tw.trial_value` gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from trialwright.decision.voi.perfect_information import Value
from trialwright.decision.voi.trial_size import TrialValue
from trialwright.output.text import Printed, number, printable, table
from trialwright.studies.power.results import PowerStudy

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class DesignValue(Printed):
    """EVSI and EVPI are for each patient treated later; ENBS is for the whole population, less the trial's cost.

    With interim looks, `table` also has `expected_n`, the mean over the draws, by which the cost is counted.
    """

    table: pd.DataFrame  # design, n, power, assurance (with _lower and _upper), failed, evsi, evsi_se, cost, enbs, se
    sizes: pd.DataFrame  # by design: best_n and its enbs, beside power_n and its power_enbs
    trial: TrialValue
    power: Mapping[Any, PowerStudy]  # by design, at the estimates
    evpi: Value  # of all that the decision takes from the score model, which no trial can exceed
    worlds: pd.DataFrame  # the draws of the parameters, and of the outcomes in points
    net_benefit: pd.DataFrame
    target: float  # the power that `power_n` is for
    seed: int
    notes: tuple[str, ...]

    @property
    def best_design(self) -> Any:
        """None if no trial is worth its cost."""
        return self.trial.best_design

    @property
    def best_n(self) -> int:
        return self.trial.best_n

    def summary(self) -> dict[str, Any]:
        """The result as plain values."""
        best = {"best_design": self.best_design, "best_n": self.best_n, "near_best": list(self.trial.near_best)}
        values = {"enbs": self.trial.value, "evpi": self.evpi.value, "draws": len(self.worlds), "seed": self.seed}
        tables = {"table": self.table.to_dict("records"), "sizes": self.sizes.to_dict("index")}
        return best | values | tables | {"notes": list(self.notes)}

    def plot(self) -> "Figure":
        """Power and assurance, and ENBS, against n."""
        from trialwright.workflows.design_value.plots import value_by_size

        return value_by_size(self.table, self.trial.curve, self.sizes, self.target)

    def __str__(self) -> str:
        trial, means = self.trial, self.net_benefit.mean()
        shown = self.table.drop(
            columns=["assurance_lower", "assurance_upper", *["failed"] * (not self.table["failed"].any())]
        )
        regret = (self.net_benefit.max(axis=1) > self.net_benefit[means.idxmax()]).mean()
        lines = [
            f"Without a trial, choose {means.idxmax()}; another strategy is better in {regret:.0%} of the draws.",
            f"{self.evpi}",
            "",
            table(shown, 3, index=False),
            "",
            f"The best n, beside that for {self.target:.0%} power",
            table(self.sizes.rename_axis(None), 3),
            "",
            f"Best: {trial.best_design}, with n = {trial.best_n}; from {trial.near_best[0]} to {trial.near_best[1]}, "
            f"ENBS is within 5% of its {number(trial.value, 3)}."
            if trial.best_n
            else "No trial of these designs and sizes is worth its cost.",
        ]
        return printable("\n".join([*lines, *self.notes]))
