"""What moves a decision: sweeps, and the inputs of those who gain and lose."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialwright.output.text import Printed, table


@dataclass(frozen=True, repr=False)
class Sweep(Printed):
    """At each value of a node: the share for whom each strategy is best (`table`), and the mean net benefits."""

    table: pd.DataFrame
    means: pd.DataFrame
    draws: pd.Series

    def __str__(self) -> str:
        return f"Share for whom each strategy is best\n{table(pd.concat([self.table, self.draws], axis=1), digits=3)}"

    def plot(self) -> Any:
        """A curve for each strategy."""
        from trialwright.decision.plots import plot_sweep

        return plot_sweep(self.table)


@dataclass(frozen=True, repr=False)
class Profile(Printed):
    """Groups of draws: the `shares` in each, and the mean of each input in each (`table`), beside everyone's."""

    table: pd.DataFrame
    shares: pd.Series
    sds: pd.Series

    def __str__(self) -> str:
        return table(pd.concat([self.shares.to_frame("share of draws").T, self.table]))

    def plot(self) -> Any:
        """How far each group lies from everyone, in SDs of each input."""
        from trialwright.decision.plots import plot_profile

        return plot_profile(self.table, self.sds, self.shares)


def profile(columns: pd.DataFrame, groups: Mapping[str, np.ndarray]) -> Profile:
    """The columns' means within each group. A column of labels becomes the share with each label."""
    labelled = [name for name, values in columns.items() if not pd.api.types.is_numeric_dtype(values)]
    numeric = pd.get_dummies(columns, columns=labelled, prefix_sep="=").astype(float)
    groups = {"everyone": np.ones(len(columns), bool), **groups}
    means = pd.DataFrame({name: numeric[members].mean() for name, members in groups.items()})
    return Profile(means, pd.Series({name: members.mean() for name, members in groups.items()}), numeric.std())
