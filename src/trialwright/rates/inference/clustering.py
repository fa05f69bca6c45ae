"""How much subjects' true rates differ, estimated from one trial's counts."""

import math

import numpy as np

from trialwright.rates.inference.counts import Arm, Counts


def intraclass_correlation(*arms: Arm) -> float:
    """The analysis-of-variance estimate, pooled within arms (Donner and Klar).

    It can fall below 0 by chance, and is NaN if no subject has two trials or no trial differs from the others.
    """
    between = within = weight = 0.0
    for arm in arms:
        between += float(arm.trials @ (arm.rates - arm.rate("pooled")) ** 2)
        within += float(arm.events @ (1 - arm.rates))
        weight += float(arm.total_trials - arm.trials @ arm.trials / arm.total_trials)
    subjects = sum(arm.subjects for arm in arms)
    between_df, within_df = subjects - len(arms), float(sum(arm.total_trials for arm in arms)) - subjects
    if within_df == 0 or between + within == 0:
        return math.nan
    between, within = between / between_df, within / within_df
    return (between - within) / (between + (weight / between_df - 1) * within)


def true_correlation(counts: Counts) -> float:
    """The correlation of a subject's two true rates, by moments; NaN unless both seem to vary between subjects.

    Binomial noise is independent between the halves, so the observed rates have the covariance of the true ones.
    """
    variances = [intraclass_correlation(arm) * arm.rate("pooled") * (1 - arm.rate("pooled")) for arm in counts.arms]
    if not all(variance > 0 for variance in variances):
        return math.nan
    return float(np.clip(counts.moments()[2] / math.sqrt(math.prod(variances)), -1, 1))
