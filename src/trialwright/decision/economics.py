"""Costs against effects: ICERs and the frontier, and acceptability curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialwright.decision.checks import numbers
from trialwright.decision.draws import by_strategy, same_draws
from trialwright.errors import InputError
from trialwright.output.text import Printed, table


@dataclass(frozen=True, repr=False)
class Frontier(Printed):
    """`table` has a row for each strategy, the cheapest first: cost, effect, extra_cost, extra_effect, icer, status.

    The extras and the ICER are against the previous strategy on the frontier.
    """

    table: pd.DataFrame

    def __str__(self) -> str:
        return table(self.table, digits=6)

    def plot(self) -> Any:
        """The cost-effectiveness plane."""
        from trialwright.decision.plots import plot_frontier

        return plot_frontier(self.table)


@dataclass(frozen=True, repr=False)
class Acceptability(Printed):
    """By willingness to pay: the chance that each strategy is best (`table`), the best on average, and the EVPI."""

    table: pd.DataFrame
    best: pd.Series
    evpi: pd.Series

    def __str__(self) -> str:
        shown = pd.concat([self.table, self.best, self.evpi], axis=1)
        return f"Probability that each strategy is best\n{table(shown.iloc[:: max(1, len(shown) // 10)], digits=3)}"

    def plot(self) -> Any:
        """The curves, with the strategy that is best on average marked, beside the EVPI."""
        from trialwright.decision.plots import plot_acceptability

        return plot_acceptability(self.table, self.best, self.evpi)


def frontier(cost: Any, effect: Any) -> Frontier:
    """ICERs from the means of two tables, each with a row for each draw and a column for each strategy."""
    costs, effects = _paired(cost, effect)
    means = pd.DataFrame({"cost": costs.mean(), "effect": effects.mean()}).rename_axis("strategy")
    means = means.sort_values(["cost", "effect"], ascending=[True, False])
    spent, gained = means["cost"].to_numpy(), means["effect"].to_numpy()
    status = ["frontier"] * len(means)
    hull: list[int] = []

    def icer(cheaper: int, dearer: int) -> float:
        return (spent[dearer] - spent[cheaper]) / (gained[dearer] - gained[cheaper])

    for row in range(len(means)):
        if hull and gained[row] <= gained[hull[-1]]:
            same = (spent[row], gained[row]) == (spent[hull[-1]], gained[hull[-1]])
            status[row] = f"same as {means.index[hull[-1]]}" if same else "dominated"
            continue
        while len(hull) > 1 and icer(hull[-2], hull[-1]) > icer(hull[-1], row):
            status[hull.pop()] = "extendedly dominated"
        hull.append(row)
    extras = means.iloc[hull].diff().add_prefix("extra_")
    return Frontier(means.join(extras).assign(icer=extras["extra_cost"] / extras["extra_effect"], status=status))


def acceptability(cost: Any, effect: Any, wtp: Sequence[float] | None = None) -> Acceptability:
    """Acceptability curves. By default `wtp` runs from 0 to twice the greatest ICER."""
    costs, effects = _paired(cost, effect)
    prices = np.atleast_1d(numbers(price_range(costs, effects) if wtp is None else wtp, "The willingness to pay", 0))
    spent, gained = costs.to_numpy().T, effects.to_numpy().T
    shares, best, values = [], [], []
    for price in prices:
        benefit = price * gained - spent
        means = benefit.mean(axis=1)
        shares.append(best_shares(benefit))
        best.append(costs.columns[means.argmax()])
        values.append((benefit.max(axis=0) - benefit[means.argmax()]).mean())
    index = pd.Index(prices, name="wtp")
    return Acceptability(
        pd.DataFrame(shares, index=index, columns=costs.columns),
        pd.Series(best, index=index, name="best on average"),
        pd.Series(values, index=index, name="EVPI"),
    )


def price_range(costs: pd.DataFrame, effects: pd.DataFrame) -> np.ndarray:
    """Willingness to pay from 0 to well past the last change of the best strategy."""
    rows = frontier(costs, effects).table
    top = rows["icer"].max()
    if np.isnan(top):
        top = np.ptp(rows["cost"]) / np.ptp(rows["effect"]) if np.ptp(rows["effect"]) else 0
    return np.linspace(0, float(f"{2 * top or 1:.1e}"), 51)


def best_shares(benefit: np.ndarray) -> np.ndarray:
    """The share of draws in which each strategy is best, from (strategies, draws). Ties are split evenly."""
    tops = benefit >= benefit.max(axis=0) - 1e-12 * np.abs(benefit).max(axis=0)
    return (tops / tops.sum(axis=0)).mean(axis=1)


def _paired(cost: Any, effect: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    costs = by_strategy(cost, "cost")
    effects = by_strategy(same_draws(costs, effect, "effects"), "effect")
    if set(costs.columns) != set(effects.columns):
        raise InputError(
            f"The costs are of {list(costs.columns)} but the effects of {list(effects.columns)}: "
            "name the columns of both after the strategies."
        )
    return costs, effects[costs.columns]
