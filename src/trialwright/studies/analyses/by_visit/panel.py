"""A trial as arrays with a row for each subject and a column for each visit."""

from dataclasses import dataclass

import numpy as np
from scipy import special

MEASURES = ("points", "skewed", "risk", "rate")


@dataclass(frozen=True, eq=False)
class Panel:
    """`measure` says what kind of score it is, and so how the arms are compared: one of MEASURES."""

    measure: str
    scores: np.ndarray  # (subjects, visits) after baseline, NaN where missing; a rate is the count over its exposure
    exposures: np.ndarray  # the same shape; 1 unless the score is a rate
    baselines: np.ndarray  # (subjects,), NaN where missing
    covariates: np.ndarray  # (subjects, terms)
    arms: np.ndarray  # each subject's, 0 for the control
    arm_count: int

    def as_regressors(self, scores: np.ndarray) -> list[np.ndarray]:
        """The forms in which an earlier score predicts a later one, the main one first. NaN stays NaN."""
        return [normal_scores(scores), scores] if self.measure == "skewed" else [scores]


def normal_scores(scores: np.ndarray) -> np.ndarray:
    """The mean of a standard normal over the part of its range that each score's rank stands for. NaN stays NaN."""
    seen = ~np.isnan(scores)
    _, levels, counts = np.unique(scores[seen], return_inverse=True, return_counts=True)
    shares = counts / max(counts.sum(), 1)
    edges = special.ndtri(np.minimum(np.append(0, shares.cumsum()), 1))
    found = np.full(len(scores), np.nan)
    found[seen] = (-np.diff(np.exp(-(edges**2) / 2)) / np.sqrt(2 * np.pi) / shares)[levels]
    return found


def normality(scores: np.ndarray) -> float:
    """The share of the scores' variance that their normal scores explain, on average over the visits (columns).

    It is also about the variance of a difference in means that is estimated from normal scores, over that of the
    plain difference.
    """
    varied = [own for column in scores.T if len(own := column[~np.isnan(column)]) and np.ptp(own) > 0]
    shares = [np.corrcoef(own, normal_scores(own))[0, 1] ** 2 for own in varied]
    return float(np.average(shares, weights=[len(own) for own in varied])) if varied else 1.0
