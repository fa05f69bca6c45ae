"""What can be learnt of a simulated diagram's nodes, and what that is worth. `Results` documents each measure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trialwright.decision.checks import count, known
from trialwright.decision.draws import by_strategy
from trialwright.decision.graphs.evaluation import node_columns
from trialwright.decision.graphs.graph import Graph
from trialwright.decision.graphs.nested_monte_carlo import Halves, conditional_outcomes
from trialwright.decision.graphs.nodes import OUTCOMES, RANDOM
from trialwright.decision.graphs.parts import named_columns
from trialwright.decision.results.simulation import Simulation
from trialwright.decision.voi import perfect_information, sample_information
from trialwright.decision.voi.perfect_information import Value
from trialwright.decision.voi.studies import Study, as_designs
from trialwright.errors import InputError


def learnable(graph: Graph, names: Any) -> list[str]:
    """The nodes named, provided that research could reveal each."""
    members = graph.members(names)
    for name in members:
        if graph.rests_on(name, "patient"):
            raise InputError(
                f"{name!r} differs between patients, so no research can reveal one value of it. "
                "Use individualized_care() for the value of measuring it, or average() for its mean over patients."
            )
        if graph.rests_on(name, "decision"):
            raise InputError(f"{name!r} depends on a decision. Use average() for its value under one strategy.")
    return members


def measurable(graph: Graph, names: Any) -> list[str]:
    """The nodes named, or else all patient inputs, provided that each could be measured in a patient."""
    members = graph.named("patient") if names is None else graph.members(names)
    if not members:
        raise InputError("No node was added with patient(), so all patients are alike.")
    for name in members:
        if not graph.rests_on(name, "patient") or graph.rests_on(name, "decision"):
            raise InputError(f"{name!r} is not a difference between patients. For an uncertain input, use evppi().")
        if graph.nodes[graph.owner(name)].kind not in RANDOM and graph.rests_on(name, "uncertain"):
            raise InputError(f"{name!r} also rests on uncertain inputs, so it cannot be measured in a patient.")
    return members


def value_of(
    results: Simulation, measure: str, names: list[str], method: str, outer: int | None = None, inner: int | None = None
) -> Value:
    """The gain from knowing these nodes before choosing."""
    known([method], ("regression", "nested"), "method")
    if method == "regression":
        if results.graph.determines(names):  # there is nothing left to average over
            return replace(perfect_information.evpi(results.net_benefit), measure=measure)
        columns = [values for _, values in results.nodes(names).items()]
        return perfect_information.by_regression(measure, by_strategy(results.net_benefit), columns, others=True)
    known(names, results.graph.named(*RANDOM), "random node for nested Monte Carlo to hold called")
    halves = nested_outcomes(results, names, [results.wtp], outer, inner)
    ceiling = perfect_information.gains_over_best(results.net_benefit.to_numpy().T).max(axis=0)
    value, error, bias = halves.gain(results.wtp, ceiling)
    # The bias is taken off only to first order, so it stays in the error.
    note = f"nested, {halves.first.shape[-1]:,} x {halves.inner:,} draws"
    return Value(measure, value, float(np.hypot(error, bias)), note)


def nested_outcomes(
    results: Simulation, held: list[str], prices: Any, outer: int | None = None, inner: int | None = None
) -> Halves:
    """Expected outcomes given the `held` nodes, precise enough for a choice at each of these prices."""
    size = results.drawn.size
    outer = max(min(size, 5000), size // 4) if outer is None else count(outer, "outer=", 2, size)
    inner = None if inner is None else count(inner, "inner=", 2, 100_000)
    tolerances = [(price, perfect_information.evpi(results.at(price).net_benefit).value / 200) for price in prices]
    strategies = list(results.strategies.values())
    return conditional_outcomes(results.graph, strategies, results.drawn, held, outer, inner, tolerances)


def value_of_study(
    results: Simulation, study: Study | Mapping[str, Study], n: int | Sequence[int], strata: Any, seed: int | None
) -> sample_information.SampleValue:
    graph = results.graph
    for design in as_designs(study).values():
        learnable(graph, [name for name in getattr(design, "names", ()) if graph.owner(name) in graph.nodes])
    others = ("decision", "patient", "chance", *OUTCOMES)
    names = [name for name in graph.nodes if not graph.rests_on(name, *others)]
    found = node_columns(graph, names, results.drawn.deviates, results.drawn.size, strict=False)
    inputs = pd.DataFrame(named_columns(found), results.effect.index, copy=False)
    strata = results.nodes(strata) if isinstance(strata, str) else strata
    seed = results.drawn.seed if seed is None else seed
    return sample_information.evsi(results.net_benefit, inputs, study, n, strata=strata, seed=seed)
