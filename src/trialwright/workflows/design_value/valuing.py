"""What each strategy is worth in each possible world: a draw of a score model's parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data.names import listed
from trialwright.decision.checks import call, defaulted_arguments, required_arguments
from trialwright.decision.diagram import Diagram
from trialwright.decision.draws import by_strategy
from trialwright.decision.inputs.distributions import Uniform
from trialwright.errors import InputError, suggestion
from trialwright.studies.effects.treatment import TreatmentEffect, treatment_effect
from trialwright.studies.running.runner import run

_BATCH = 100
_WORLD = "score_model_draw"


@dataclass(frozen=True, eq=False)
class Valued:
    worlds: pd.DataFrame  # the parameters, and the outcomes in points that the decision model uses
    net_benefit: pd.DataFrame
    used: list[str]


def valued(
    decision: Any,
    parameters: pd.DataFrame,
    source: Any,
    outcomes: Any,
    wtp: float | None,
    seed: int,
    workers: Any,
    progress: bool | None,
) -> Valued:
    if isinstance(decision, Diagram):
        required, wanted = [], list(decision.check().named("uncertain"))
    elif callable(decision) and wtp is None:
        required = list(required_arguments(decision))
        wanted = [*required, *defaulted_arguments(decision)]
    else:
        raise InputError("decision= is a tw.decision.Diagram, or a function that gives net benefits and needs no wtp=.")
    if outcomes is None and any(name.partition("_")[0] == "effect" and name not in parameters for name in wanted):
        outcomes = treatment_effect(source)
    if not (outcomes is None or isinstance(outcomes, TreatmentEffect)):
        raise InputError(f"outcomes= takes the result of tw.treatment_effect, not {type(outcomes).__name__}.")
    known = [*(outcomes.outcomes if outcomes else ()), *parameters]
    used = [name for name in wanted if name in known]
    if unknown := [name for name in required if name not in known]:
        raise InputError(
            f"decision= takes {unknown[0]!r}, which is no outcome or parameter. {suggestion(unknown[0], known)}"
        )
    if not used:
        raise InputError(
            "The decision does not depend on the score model, so no trial could change it. Give it an argument, or an "
            f"uncertain node, with one of these names: {listed(known if outcomes else ['effect', *known], 30)}."
        )
    worlds = parameters
    if outcomes and set(used) & set(outcomes.outcomes):
        batches = [parameters.iloc[first : first + _BATCH] for first in range(0, len(parameters), _BATCH)]
        points = run(outcomes.under, batches, workers, progress, label="Outcomes in points")
        worlds = parameters.assign(**pd.concat(points))
    inputs = {name: worlds[name].to_numpy() for name in used}
    if isinstance(decision, Diagram):
        return Valued(worlds, _by_diagram(decision, inputs, len(worlds), wtp, seed), used)
    return Valued(worlds, _by_function(decision, inputs, worlds.index), used)


def _by_function(decision: Callable[..., Any], inputs: dict[str, np.ndarray], index: pd.Index) -> pd.DataFrame:
    result = call(decision, "the decision", **inputs)
    if not isinstance(result, Mapping | pd.DataFrame):
        raise InputError(
            'decision= returns each strategy\'s net benefit, as in {"usual": 0, "new": -900 * effect - 2500}.'
        )
    if wrong := [name for name, values in result.items() if np.shape(values) not in ((), index.shape)]:
        raise InputError(f"The net benefit of {wrong[0]!r} must be one number, or one for each of the draws.")
    return by_strategy(pd.DataFrame({name: np.asarray(values)[()] for name, values in result.items()}, index))


def _by_diagram(
    diagram: Diagram, inputs: dict[str, np.ndarray], size: int, wtp: float | None, seed: int
) -> pd.DataFrame:
    """A new node tags each of the diagram's draws. The same seed gives the same tags, so that draw k gets world k."""
    tagged = diagram.fix()
    tagged.uncertain(_WORLD, Uniform(0, 1))
    tags = tagged.simulate(size, seed=seed, wtp=wtp).nodes(_WORLD)[_WORLD].to_numpy()
    order = np.argsort(tags)
    ordered = tags[order]

    def reader(values: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return lambda score_model_draw: values[order[np.minimum(ordered.searchsorted(score_model_draw), len(tags) - 1)]]

    results = tagged.fix(**{name: reader(values) for name, values in inputs.items()}).simulate(size, seed=seed, wtp=wtp)
    if len(tags) < size or not np.array_equal(results.nodes(_WORLD)[_WORLD], tags):
        raise InputError(
            "The diagram's scenario is too unlikely, or is about what the score model gives. Leave it out."
        )
    return by_strategy(results.net_benefit)
