"""What a simulation of a diagram found, and the questions that can be put to it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from trialwright.data.names import as_list
from trialwright.decision import economics
from trialwright.decision.checks import count, known
from trialwright.decision.draws import same_draws
from trialwright.decision.graphs.evaluation import (
    Strategy,
    outcomes,
)
from trialwright.decision.graphs.graph import Graph
from trialwright.decision.graphs.nodes import INPUTS
from trialwright.decision.graphs.sampling import Sample
from trialwright.decision.results import sensitivity, valuation
from trialwright.decision.results.base_case import BaseCase
from trialwright.decision.results.by_state import ByState, by_state
from trialwright.decision.results.simulation import Simulation
from trialwright.decision.results.tornado import Tornado, tornado
from trialwright.decision.voi import perfect_information, sample_information
from trialwright.decision.voi.perfect_information import Value, Values
from trialwright.decision.voi.studies import Study
from trialwright.errors import InputError
from trialwright.output.text import Printed, table

_MOST_ROWS = 1_048_574  # of a worksheet, below a title and a header


def run(graph: Graph, strategies: Mapping[Any, Strategy], drawn: Sample, wtp: float | None) -> "Results":
    """Evaluates the strategies on a sample."""
    labels = pd.Index(list(strategies), name="strategy", tupleize_cols=False)
    found = outcomes(graph, strategies.values(), drawn.deviates, drawn.size)
    effect, cost = (pd.DataFrame(part.T, columns=labels, copy=False) for part in found)
    return Results(effect, cost, None, graph, strategies, drawn).at(wtp)


@dataclass(frozen=True, repr=False, eq=False)
class Results(Simulation, Printed):
    """`effect` (such as QALYs) and `cost` have a row for each draw and a column for each strategy."""

    @property
    def best(self) -> Any:
        """The strategy with the greatest mean net benefit."""
        return list(self.strategies)[int(self.net_benefit.mean().argmax())]

    @property
    def shares(self) -> pd.Series:
        """The share of draws in which each strategy is best."""
        return pd.Series(economics.best_shares(self.net_benefit.to_numpy().T), self.effect.columns, name="share_best")

    @property
    def table(self) -> pd.DataFrame:
        """By strategy: the effect's mean, its standard error, SD and central 95%; cost, net benefit and share best."""
        effect = self.effect
        found = {"effect": effect.mean(), "se": effect.sem(), "sd": effect.std()}
        found |= {"lower": effect.quantile(0.025), "upper": effect.quantile(0.975)}
        costly = self.cost.to_numpy().any()
        if costly:
            found["cost"] = self.cost.mean()
        if self.wtp is not None:
            found["net_benefit"] = self.net_benefit.mean()
        if self.wtp is not None or not (costly and effect.to_numpy().any()):
            found["share_best"] = self.shares
        return pd.DataFrame(found)

    def __str__(self) -> str:
        heading = f"{self.effective_draws:,} draws"
        if self.graph.evidence:
            heading = f"{self.effective_draws:,} effective draws; the scenario keeps {self.agreement:.3%} of the prior"
        return f"{heading}\n{table(self.table)}"

    def plot(self) -> Any:
        """A histogram of the effect under each strategy."""
        from trialwright.decision.plots import plot_distributions

        kind, draws = ("value", self.effect) if self.graph.named("value") else ("cost", self.cost)
        return plot_distributions(dict(draws.items()), " + ".join(self.graph.named(kind)))

    def by_state(self) -> ByState:
        """Life-years, QALYs and costs in each state of a cohort, with the other values and costs beside them."""
        return by_state(self)

    def base_case(self) -> BaseCase:
        """The deterministic analysis, with each uncertain input at its mean."""
        return BaseCase.of(self)

    def to_excel(self, path: str | os.PathLike[str], *, draws: int = 10_000) -> None:
        """Writes the probabilistic and the deterministic analysis as a workbook, with the first so many `draws`."""
        from trialwright.decision.results.workbook import write_workbook

        write_workbook(path, self._sheets(count(draws, "draws=", 0, _MOST_ROWS)))

    def _sheets(self, draws: int) -> dict[str, dict[str, pd.DataFrame | str]]:
        base, several = self.base_case(), len(self.strategies) > 1
        costly = several and self.cost.to_numpy().any() and self.effect.to_numpy().any()
        about = f"{self.effective_draws:,} draws with seed {self.drawn.seed}"
        about += "" if self.wtp is None else f"; willingness to pay {self.wtp:,.10g}"
        inputs = self.inputs
        spread = inputs.select_dtypes("number").pipe(
            lambda own: {"mean": own.mean(), "sd": own.std(), "2.5%": own.quantile(0.025), "97.5%": own.quantile(0.975)}
        )
        sheets: dict[str, dict[str, pd.DataFrame | str]] = {
            "Probabilistic": {about: self.table},
            "Base case": {" ".join(["Each uncertain input at its mean.", *base.notes]): base.table},
            "By state": {"Base case": base.by_state().table, "Probabilistic": self.by_state().table},
            "Inputs": {"Inputs": pd.DataFrame({"base": base.inputs, **spread}).rename_axis("input")},
        }
        if costly:
            sheets["Probabilistic"]["ICERs"], sheets["Base case"]["ICERs"] = (
                self.frontier().table,
                base.frontier().table,
            )
            curves = self.acceptability()
            sheets["Acceptability"] = {
                "Probability of being best": pd.concat([curves.table, curves.best, curves.evpi], axis=1)
            }
        if costly and self.wtp is None:
            sheets["One-way"] = {"One-way analysis": "It needs a willingness to pay: results.at(wtp).to_excel(path)."}
        elif several:
            one_way = base.one_way()
            sheets["One-way"] = {" ".join([f"{one_way.title}.", *one_way.notes]): one_way.table}
        if draws:
            outcomes = [self.effect.add_prefix("effect "), self.cost.add_prefix("cost ")]
            rows = pd.concat([part.head(draws) for part in (*outcomes, inputs)], axis=1).rename_axis("draw")
            sheets["Draws"] = {f"{len(rows):,} of {self.effective_draws:,} draws": rows}
        return sheets

    # Who gains, and what moves the decision

    def profile(self, groups: Mapping[str, Any], nodes: Any = (), strategy: Any = None) -> sensitivity.Profile:
        """The mean of each input, and of any other `nodes`, within groups of draws given as boolean arrays."""
        masks = {name: same_draws(self.effect, mask, name).iloc[:, 0].to_numpy(bool) for name, mask in groups.items()}
        return sensitivity.profile(self.nodes([*self.graph.named(*INPUTS), *as_list(nodes)], strategy), masks)

    def who_benefits(self, strategy: Any, over: Any, nodes: Any = ()) -> sensitivity.Profile:
        """Profiles those who gain and who lose by `strategy`, and those whom `over` puts outside its whole range.

        Other `nodes` to show are taken under `over`.
        """
        known([strategy, over], self.strategies, "strategy")
        new, old = self.net_benefit[strategy], self.net_benefit[over]
        groups = {"gain": new > old, "lose": new < old, "below range": old < new.min(), "above range": old > new.max()}
        return self.profile(groups, nodes, over)

    def tornado(self, strategy: Any = None, over: Any = None, *, coverage: float = 0.95) -> Tornado:
        """The gain of `strategy` over another (by default the best two), with each input held low and high.

        Inputs that are correlated with it keep their own draws. Only the nodes that have it as a parent follow it, and
        the other shares of the same total, which keep their ratios.
        """
        strategy, over = self.pair(strategy, over)
        gains = (self.net_benefit[strategy] - self.net_benefit[over]).to_numpy()
        pair = [self.strategies[strategy], self.strategies[over]]
        title = f"Net benefit of {strategy} over {over}"
        return tornado(self.graph, pair, self.drawn, gains, self.wtp, coverage, title)

    def frontier(self) -> economics.Frontier:
        """ICERs, and the strategies that are dominated."""
        return economics.frontier(self.cost, self.effect)

    def acceptability(self, wtp: Sequence[float] | None = None) -> economics.Acceptability:
        """The probability that each strategy is best for the population, by willingness to pay."""
        if not self.graph.named("patient", "chance"):
            return economics.acceptability(self.cost, self.effect, wtp)
        prices = as_list(economics.price_range(self.cost, self.effect) if wtp is None else wtp)
        some = prices[:: max(1, len(prices) // 10)]
        whole = valuation.nested_outcomes(self, self.graph.named("uncertain"), some).whole
        effect, cost = (pd.DataFrame(part.T, columns=self.effect.columns) for part in whole)
        return economics.acceptability(cost, effect, prices)

    # Value of information

    def evpi(self, *, outer: int | None = None, inner: int | None = None) -> Value:
        """The value of research: of knowing every uncertain input, and then choosing one strategy for all patients.

        Where patients differ they are averaged by nested Monte Carlo; `outer` and `inner` set its numbers of draws.
        """
        uncertain = self.graph.named("uncertain")
        if not uncertain:
            raise InputError("No node was added with uncertain(), so research has nothing to reveal.")
        if not self.graph.named("patient", "chance"):
            return perfect_information.evpi(self.net_benefit)
        return valuation.value_of(self, "EVPI", uncertain, "nested", outer, inner)

    def pooled_evpi(self) -> Value:
        """The value of knowing every input, the patient's own included: research and individualised care, mixed."""
        if not self.graph.named("chance"):
            return replace(perfect_information.evpi(self.net_benefit), measure="Pooled EVPI")
        return valuation.value_of(self, "Pooled EVPI", self.graph.named(*INPUTS), "nested")

    def evppi(
        self, of: Any, *, method: str = "regression", outer: int | None = None, inner: int | None = None
    ) -> Value:
        """The value of knowing some uncertain inputs, groups, or nodes computed from them. `method` may be "nested"."""
        names = valuation.learnable(self.graph, of)
        return valuation.value_of(self, f"EVPPI of {', '.join(as_list(of))}", names, method, outer, inner)

    def individualized_care(
        self, by: Any = None, *, method: str = "regression", outer: int | None = None, inner: int | None = None
    ) -> Value:
        """The value of choosing for each patient by their own inputs (by default all), with no new research."""
        names = valuation.measurable(self.graph, by)
        measure = "Value of individualised care" + ("" if by is None else f" by {', '.join(as_list(by))}")
        return valuation.value_of(self, measure, names, method, outer, inner)

    def information(self) -> Values:
        """EVPI and the EVPPI of each group; then, apart, the value of individualised care; then the pooled EVPI."""
        graph, rows = self.graph, []
        groups = {group: graph.nodes[members[0]].kind for group, members in graph.groups.items()}
        if graph.named("uncertain"):
            rows.append(("EVPI", "all uncertain inputs", self.evpi()))
            rows += [("EVPPI", group, self.evppi(group)) for group, kind in groups.items() if kind == "uncertain"]
        if graph.named("patient"):
            care = "individualised care"
            rows.append((care, "all patient inputs", self.individualized_care()))
            rows += [
                (care, group, self.individualized_care(group)) for group, kind in groups.items() if kind == "patient"
            ]
            rows.append(("pooled EVPI", "all inputs", self.pooled_evpi()))
        return perfect_information.tabulated(rows)

    def evsi(
        self, study: Study | Mapping[str, Study], n: int | Sequence[int], *, strata: Any = None, seed: int | None = None
    ) -> sample_information.SampleValue:
        """The EVSI of a study; see `tw.decision.evsi`. It sees the uncertain inputs, and what they alone determine."""
        return valuation.value_of_study(self, study, n, strata, seed)
