"""Likelihoods that are written by hand, but are a known distribution."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trialwright.expressions.calculus import ZERO
from trialwright.expressions.graph import Expression, is_constant, walk
from trialwright.expressions.rewriting import of_data
from trialwright.families.negative_binomial import NegativeBinomial
from trialwright.families.poisson import Poisson
from trialwright.nonmem.translation.algebra import make, rewritten, value_of
from trialwright.nonmem.translation.program import Call, call
from trialwright.nonmem.translation.rows import agree, column_names
from trialwright.nonmem.translation.symbols import SCORE

Probe = Callable[[Sequence[Expression]], list[np.ndarray]]
# A floor on a probability that is this small only keeps its logarithm finite, as the families do by other means.
LARGEST_GUARD = 1e-10
_MOST_CATEGORIES, _MOST_UNSEEN = 30, 10
_SUM_ERROR = 1e-7


@dataclass(frozen=True, eq=False)
class Tail:
    """The probability that a normal value is beyond a limit."""

    side: str  # "below" or "above"
    limit: Expression
    mean: Expression
    sd: Expression


def probability_of(y: Expression, is_minus_2ll: bool) -> Expression:
    if not is_minus_2ll:
        return y
    inner = log_likelihood_of(y, True)
    return inner.arguments[0] if inner.operation == "log" else make("exp", inner)


def log_likelihood_of(y: Expression, is_minus_2ll: bool) -> Expression:
    if not is_minus_2ll:
        return make("log", y)
    if y.operation == "multiply" and value_of(y.arguments[0]) == -2:
        return y.arguments[1]
    return make("divide", y, -2)


def _is_tiny(value: Expression) -> bool:
    return not value.kinds and 0 <= (value_of(value) or 0) <= LARGEST_GUARD


def unguarded(probability: Expression) -> Expression:
    """Without a tiny number that is added to it, or that it may not fall below."""
    while True:
        parts = probability.arguments
        if probability.operation in ("add", "maximum") and any(map(_is_tiny, parts)):
            probability = parts[_is_tiny(parts[0])]
        elif probability.operation == "subtract" and _is_tiny(parts[1]):
            probability = parts[0]
        elif probability.operation == "where" and _is_tiny(parts[1]) and _is_floor(parts[0], parts[2]):
            probability = parts[2]
        else:
            return probability


def _is_floor(condition: Expression, value: Expression) -> bool:
    tested = condition.operation in ("less", "less_equal", "equal") and condition.arguments[0] is value
    return tested and _is_tiny(condition.arguments[1])


def tail_of(probability: Expression) -> Tail | None:
    """Of PHI((LIMIT - MEAN) / SD), and its mirror images."""
    probability, flipped = unguarded(probability), False
    if probability.operation == "subtract" and is_constant(probability.arguments[0], 1):
        probability, flipped = unguarded(probability.arguments[1]), True
    if probability.operation != "exp" or probability.arguments[0].operation != "log_interval":
        return None
    z = probability.arguments[0].arguments[1]
    if z.operation != "divide" or z.arguments[0].operation != "subtract":
        return None
    (first, second), sd = z.arguments[0].arguments, z.arguments[1]
    for limit, mean, below in ((first, second, not flipped), (second, first, flipped)):
        if of_data(limit) or not limit.kinds:
            return Tail("below" if below else "above", limit, mean, sd)
    return None


def discrete_family(probability: Expression, scores: np.ndarray, probe: Probe) -> Call | None:
    """The family whose probabilities the formula gives, as the score runs through the whole numbers."""
    if (scores != np.round(scores.clip(-1e9, 1e9))).any() or SCORE.label.name not in column_names([probability]):
        return None

    def at(score: float) -> Expression:
        return rewritten([probability], {SCORE: score}, {})[0]

    if possible := _categories(at, np.unique(scores).astype(int).tolist(), probe):
        low, high = possible[0], possible[-1]
        shares = [at(k) if k in possible else ZERO for k in range(low, high + 1)]
        if (low, high) == (0, 1):
            return call("tw.Bernoulli", shares[1])
        return call("tw.Categorical", shares, **({"low": low} if low else {}))
    return _count_family(probability, [at(k) for k in range(3)], probe) if scores.min() >= 0 else None


def _categories(at: Callable[[float], Expression], seen: list[int], probe: Probe) -> Sequence[int]:
    """The scores over which the probabilities sum to 1: a range, which may go beyond those seen, or those alone."""
    least, most = seen[0], seen[-1]
    if most - least >= _MOST_CATEGORIES:
        return []
    scores = range(min(least, max(least - _MOST_UNSEEN, 0)), most + _MOST_UNSEEN + 1)
    shares = dict(zip(scores, probe([at(k) for k in scores]), strict=True))
    ranges = [range(low, high + 1) for low in scores for high in scores if low <= least and high >= most]
    choices: list[Sequence[int]] = [*sorted(ranges, key=len), seen]
    return next(
        (own for own in choices if len(own) > 1 and agree(np.sum([shares[k] for k in own], 0), 1, _SUM_ERROR)), []
    )


def _count_family(probability: Expression, at_counts: list[Expression], probe: Probe) -> Call | None:
    """Poisson or negative binomial, whose arguments are found among the parts of the formula."""
    with np.errstate(all="ignore"):
        *found, observed, counts = probe([*at_counts, probability, SCORE])
        ratios = found[1] / found[0], 2 * found[2] / found[1]  # (size + k) q, for k of 0 and 1
        size = ratios[0] / (ratios[1] - ratios[0])
        mean = ratios[0] / (1 - ratios[1] + ratios[0])
        is_poisson = agree(observed, np.exp(Poisson(ratios[0]).log_probability(counts)), 1e-7)
        if not (is_poisson or agree(observed, np.exp(NegativeBinomial(mean, size).log_probability(counts)), 1e-6)):
            return None
    parts = list(_free_of_score(probability))
    values = probe(parts)
    arguments = []
    for wanted in [ratios[0]] if is_poisson else [mean, size]:
        same = [part for part, own in zip(parts, values, strict=True) if agree(own, wanted, 1e-6)]
        if not same:
            return None
        arguments.append(same[0])
    return call("tw.Poisson" if is_poisson else "tw.NegativeBinomial", *arguments)


def _free_of_score(root: Expression) -> Iterator[Expression]:
    with_score = {SCORE}
    for part in walk([root]):
        if part in with_score or any(argument in with_score for argument in part.arguments):
            with_score.add(part)
        elif part is not ZERO:
            yield part
