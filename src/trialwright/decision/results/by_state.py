"""Where a strategy's life-years, QALYs and costs arise."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialwright.chunks import chunks
from trialwright.decision.checks import call
from trialwright.decision.cohorts.rewards import MEASURES, StateModel
from trialwright.decision.graphs.evaluation import CHUNK, followed, rows_of
from trialwright.decision.graphs.nodes import OUTCOMES
from trialwright.decision.results.simulation import Simulation
from trialwright.output.progress import tracked
from trialwright.output.text import Printed, table


@dataclass(frozen=True, repr=False)
class ByState(Printed):
    """`table` has a row for each strategy and state, then for each move with a reward and each other value or cost.

    Its columns are means over the draws: life_years, discounted_life_years, effect and cost.
    """

    table: pd.DataFrame

    @property
    def totals(self) -> pd.DataFrame:
        """By strategy."""
        return self.table.groupby(level="strategy", sort=False).sum()

    def __str__(self) -> str:
        return f"{table(self.table, 5)}\n\nIn all\n{table(self.totals, 5)}"

    def plot(self) -> Any:
        """Stacked bars of life-years, effect and cost."""
        from trialwright.decision.plots import plot_by_state

        return plot_by_state(self.table)


def by_state(results: Simulation) -> ByState:
    graph, drawn, names = results.graph, results.drawn, results.graph.named(*OUTCOMES)
    sums: dict[tuple[int, str], np.ndarray] = defaultdict(lambda: np.zeros(len(MEASURES)))
    for position, strategy in enumerate(results.strategies.values()):
        for rows in tracked(chunks(drawn.size, CHUNK), "Draws"):
            deviates = rows_of(drawn.deviates, rows)
            for taken, values in followed(graph, strategy, names, deviates, {}, rows.stop - rows.start):
                cohorts = [name for name in names if isinstance(values[name], StateModel)]
                accounts = [
                    (f"{name}: {place}" if len(cohorts) > 1 else place, amounts)
                    for name in cohorts
                    for place, amounts in call(values[name].accounts, f"node {name!r}").items()
                ]
                for name in (name for name in names if name not in cohorts):
                    is_cost = graph.nodes[name].kind == "cost"
                    accounts.append((name, [0.0, 0.0, *((0.0, values[name]) if is_cost else (values[name], 0.0))]))
                for place, amounts in accounts:
                    sums[position, place] += [np.sum(taken * np.asarray(amount)) for amount in amounts]
    labels = list(results.strategies)
    index = pd.MultiIndex.from_tuples([(labels[k], place) for k, place in sums], names=["strategy", "state"])
    return ByState(pd.DataFrame(np.array(list(sums.values())) / drawn.size, index, MEASURES))
