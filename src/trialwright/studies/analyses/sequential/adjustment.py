"""A look's finding, with a p-value, an estimate and an interval that allow for the looks."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from trialwright.studies.analyses.analysis import Finding
from trialwright.studies.analyses.sequential import inference
from trialwright.studies.analyses.sequential.boundaries import Look, Rule
from trialwright.studies.analyses.sequential.findings import CONTINUE, EFFICACY, Interim, boundary_table, decision_at


class Hypothesis(NamedTuple):
    alternative: str
    no_effect: float
    margin: float


def allowing_for_looks(
    finding: Finding,
    rule: Rule,
    hypothesis: Hypothesis,
    looks: list[Look],
    scores: list[float],
    z: float,
    number: int,
    course: Mapping[str, Any],
) -> Interim:
    """While the trial goes on, the repeated p-value and interval; once it has ended, those of the stagewise ordering.

    `scores` are the z values at `looks`. `z` is the last as the boundaries see it, and `number` its place in the plan.
    """
    sides = 2 if hypothesis.alternative == "two-sided" else 1
    decision, degrees = decision_at(looks[-1], z), finding.extras.get("df", math.inf)
    sign = -1 if hypothesis.alternative == "less" or (sides == 2 and scores[-1] < 0) else 1
    null = hypothesis.no_effect - sign * hypothesis.margin
    ratio = sign * (finding.estimate - null) / finding.se
    if decision == CONTINUE:
        p_value = inference.repeated_p_value(rule, looks, z)
        reach = -special.stdtrit(degrees, special.ndtr(-looks[-1].efficacy)) if looks[-1].efficacy < 30 else math.inf
        ends = ratio + np.array([0, -reach, reach])
    else:
        p_value = float(inference.stagewise_tail(looks, np.zeros(1), np.array([z]))[0])
        # Earlier boundaries are about the estimate only if it is all that is tested.
        ends = np.array([ratio, math.nan, math.nan])
        if finding.degrees == 1 or all(look.efficacy == math.inf for look in looks[:-1]):
            ends = inference.stagewise_interval(looks, ratio, degrees, rule.alpha)
    p_value = min(p_value, rule.alpha) if decision == EFFICACY else max(p_value, np.nextafter(rule.alpha, 1))
    estimate, *interval = (null + sign * finding.se * ends).tolist()
    lower, upper = interval[::sign]
    going = looks[-1].fraction < 1 and decision != EFFICACY
    return Interim(
        f"{finding.title}, at look {number} of {len(rule.fractions)}",
        min(sides * float(p_value), 1.0),
        degrees=finding.degrees,
        estimate=estimate,
        se=finding.se,
        notes=finding.notes,
        values=finding.values,
        errors=finding.errors,
        extras={**finding.extras, "look": number, "decision": decision, "lower": lower, "upper": upper, **course},
        details=lambda: boundary_table(looks).assign(z=scores),
        decision=decision,
        look=len(looks),
        z=z,
        lower=lower,
        upper=upper,
        level=1 - 2 * rule.alpha,
        conditional_power=rule.conditional_power(z, looks[-1].fraction) if going else math.nan,
        analysis=finding,
    )
