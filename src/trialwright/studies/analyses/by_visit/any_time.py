"""The randomisation test of no difference between the arms at any visit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trialwright.studies.analyses.analysis import Finding, monte_carlo_p
from trialwright.studies.analyses.by_visit.chain import Chain
from trialwright.studies.analyses.by_visit.panel import Panel, normal_scores
from trialwright.studies.analyses.visit_scores import Arms

_CELLS_AT_ONCE = 2_000_000
_TIE = 1e-9


def any_time_test(
    panels: Sequence[tuple[Panel, np.ndarray]],
    subjects: np.ndarray,
    arms: Arms,
    strata: np.ndarray,
    permutations: int,
    seed: int,
) -> Finding:
    """The largest Welch statistic of any score, arm and visit or their average, against its values under permutation.

    The statistics compare residuals of a chain of regressions that has not seen the arms, so the test is exact if the
    drug changes neither scores nor dropout. Being studentised, it holds in large samples also if the arms differ in
    spread, or in dropout that is at random (Janssen 1997).

    Each score's panel comes with the numbers of its subjects. `arms` and the codes in `strata` are for `subjects`.
    """
    residuals = np.column_stack([_blind_residuals(panel).set_axis(own).reindex(subjects) for panel, own in panels])
    known = ~np.isnan(residuals)
    sums = np.hstack([known, np.nan_to_num(residuals), np.nan_to_num(residuals) ** 2])[
        order := strata.argsort(kind="stable")
    ]
    codes, strata, generator = arms.codes[order], strata[order], np.random.default_rng(seed)
    observed, largest = _largest(codes[None], sums, len(arms.levels))[0], []
    at_once = max(_CELLS_AT_ONCE // len(codes), 1)
    for first in range(0, permutations, at_once):
        drawn = np.tile(codes, (min(at_once, permutations - first), 1))
        for block in np.split(drawn, np.flatnonzero(np.diff(strata)) + 1, axis=1):
            generator.permuted(block, axis=1, out=block)
        largest.append(_largest(drawn, sums, len(arms.levels)).max(axis=1))
    statistics = [observed.max(), *observed] if len(observed) > 1 else list(observed)
    p_values = [monte_carlo_p(own - _TIE, np.concatenate(largest)) for own in statistics]
    rows = {"arm": ["all", *arms.levels[1:]][: len(p_values)], "statistic": statistics, "p_value": p_values}
    return Finding(
        "Randomisation test of no difference at any visit",
        p_values[0],
        float(statistics[0]),
        extras={"permutations": permutations, "failed": 0, "seed": seed, "permuted": [arms.column]},
        details=lambda: pd.DataFrame(rows),
    )


def _blind_residuals(panel: Panel) -> pd.DataFrame:
    """(subjects, visits and their average), in units of each visit's spread."""
    chain, columns = Chain(replace(panel, arms=np.zeros_like(panel.arms), arm_count=1)), []
    for visit, scores in enumerate(panel.scores.T):
        outcomes = normal_scores(scores) if panel.measure == "skewed" else scores
        if np.nanmax(scores) > np.nanmin(scores):
            residuals = chain.means(visit, outcomes[:, None]).residuals[:, 0]
            columns.append(residuals / (np.nanstd(residuals) or 1))
    each = pd.DataFrame(dict(enumerate(columns)), index=range(len(panel.arms)))
    return each.assign(average=each.mean(axis=1))


@np.errstate(all="ignore")
def _largest(codes: np.ndarray, sums: np.ndarray, arm_count: int) -> np.ndarray:
    """For each allocation (a row of codes) and active arm, its largest |t| against the control.

    Each arm's variance gets one more subject with the variance of all, which is about 1. A few like scores in a small
    arm then cannot make a statistic infinite.
    """
    means, variances = [], []
    for arm in range(arm_count):
        count, total, squares = np.split((codes == arm) @ sums, 3, axis=1)
        means.append(total / count)
        variances.append((squares - total**2 / count + 1) / count**2)
    ratios = np.abs(np.array(means[1:]) - means[0]) / np.sqrt(np.array(variances[1:]) + variances[0])
    return np.nan_to_num(ratios).max(axis=2).T
