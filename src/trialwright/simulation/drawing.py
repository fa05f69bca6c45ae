"""Draws inside the subject loop, for the endpoints whose scores bear on later rows.

Each is the quantile at a given uniform number, as `Family.draw` is, so a score is the same wherever it is drawn.
"""

from functools import reduce
from itertools import accumulate

import numpy as np

from trialwright.expressions.columns import Supplied
from trialwright.expressions.functions import where
from trialwright.expressions.graph import Expression, Value, leaf
from trialwright.expressions.stages import Assign, Stage, While
from trialwright.families.family import Family, users_family
from trialwright.families.gaussian import Gaussian
from trialwright.families.tabulated import Tabulated
from trialwright.families.threshold import Threshold
from trialwright.modeling.structure import column

_MOST_TERMS = 1_000_000


def score_state(endpoint: str) -> Expression:
    """The row's score as it was drawn."""
    return leaf("state", ("drawn", endpoint))


def chance_column(endpoint: str) -> Expression:
    """What `chances` gives."""
    return column(Supplied(f"chance of {endpoint}"))


def can_draw(family: Family) -> bool:
    """Others have a `draw` that only NumPy can run."""
    if users_family(family):
        return family.discrete and type(family).draw is Family.draw and np.isfinite(family.support()[0])
    return family.discrete or isinstance(family, Gaussian)


def chances(family: Family, uniform: np.ndarray) -> np.ndarray:
    return family.noise_at(uniform) if isinstance(family, Gaussian | Threshold) else uniform


def draw_stages(family: Family, endpoint: str, observed: Expression) -> list[Stage]:
    """They leave the score in `score_state`, and 0 on a row that has none."""
    score, chance = score_state(endpoint), chance_column(endpoint)
    if isinstance(family, Gaussian | Threshold):
        return [Assign.of({score: where(observed, family.with_noise(chance), 0)}, exact=False)]
    low, high = family.support()
    if isinstance(family, Tabulated):
        below: list[Value] = list(accumulate(family.probabilities))
        # Rounding may leave the sum short of the uniform number, which must not give an impossible score.
        passed = reduce(np.add, [(total < chance) & (total < below[-1]) for total in below])
        return [Assign.of({score: where(observed, where(below[-1] > 0, low + passed, np.nan), 0)}, exact=False)]
    count, total = leaf("state", ("count", endpoint)), leaf("state", ("below", endpoint))
    probability = np.exp(family.log_probability(count))
    added = {
        total: total + probability,
        score: where(probability == 0, score, count + 0 * probability),
        count: count + 1,
    }
    going = observed & (total < chance) & (count <= min(high, low + _MOST_TERMS))
    return [Assign.of({count: low, total: 0, score: where(observed, np.nan, 0)}), While(going, (Assign.of(added),))]
