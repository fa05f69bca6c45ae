"""What can be learnt of a simulated diagram's nodes, and what that is worth. `Results` documents each measure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.decision import perfect_information, sample_information
from trialwright.decision.checks import count, known
from trialwright.decision.draws import by_strategy
from trialwright.decision.evaluation import node_columns
from trialwright.decision.graph import Graph
from trialwright.decision.nested import Halves, conditional_outcomes
from trialwright.decision.nodes import OUTCOMES, RANDOM
from trialwright.decision.parts import named_columns
from trialwright.decision.perfect_information import Value, Values
from trialwright.decision.studies import Study, as_designs
from trialwright.errors import InputError

if TYPE_CHECKING:
    from trialwright.decision.results import Results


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
    results: "Results", measure: str, names: list[str], method: str, outer: int | None = None, inner: int | None = None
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
    results: "Results", held: list[str], prices: Any, outer: int | None = None, inner: int | None = None
) -> Halves:
    """Expected outcomes given the `held` nodes, precise enough for a choice at each of these prices."""
    size = results.drawn.size
    outer = max(min(size, 5000), size // 4) if outer is None else count(outer, "outer=", 2, size)
    inner = None if inner is None else count(inner, "inner=", 2, 100_000)
    tolerances = [(price, perfect_information.evpi(results.at(price).net_benefit).value / 200) for price in prices]
    strategies = list(results.strategies.values())
    return conditional_outcomes(results.graph, strategies, results.drawn, held, outer, inner, tolerances)


def overview(results: "Results") -> Values:
    graph, rows = results.graph, []
    groups = {group: graph.nodes[members[0]].kind for group, members in graph.groups.items()}
    if graph.named("uncertain"):
        rows.append(("EVPI", "all uncertain inputs", results.evpi()))
        rows += [("EVPPI", group, results.evppi(group)) for group, kind in groups.items() if kind == "uncertain"]
    if graph.named("patient"):
        care = "individualised care"
        rows.append((care, "all patient inputs", results.individualized_care()))
        rows += [
            (care, group, results.individualized_care(group)) for group, kind in groups.items() if kind == "patient"
        ]
        rows.append(("pooled EVPI", "all inputs", results.pooled_evpi()))
    return perfect_information.tabulated(rows)


def value_of_study(
    results: "Results", study: Study | Mapping[str, Study], n: int | Sequence[int], strata: Any, seed: int | None
) -> sample_information.SampleValue:
    graph = results.graph
    for design in as_designs(study).values():
        learnable(graph, [name for name in getattr(design, "names", ()) if graph.owner(name) in graph.nodes])
    others = ("decision", "patient", "chance", *OUTCOMES)
    names = [name for name in graph.nodes if not graph.rests_on(name, *others)]
    found = node_columns(graph, names, results.drawn.scores, results.drawn.size, strict=False)
    inputs = pd.DataFrame(named_columns(found), results.effect.index, copy=False)
    strata = results.nodes(strata) if isinstance(strata, str) else strata
    seed = results.drawn.seed if seed is None else seed
    return sample_information.evsi(results.net_benefit, inputs, study, n, strata=strata, seed=seed)
