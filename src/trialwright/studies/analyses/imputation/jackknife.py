"""Conditional means, with the jackknife's variance (Wolbers et al. 2022).

Each subject is left out in turn, the imputation model is fitted again, and everybody else is imputed and analysed
again. The estimate is a weighted sum of completed scores, and those are linear in the subjects' rows. So each case of
subject is imputed once, as the weighted sum of its members, and a sample costs the same for any number of subjects.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trialwright.output.progress import tracked
from trialwright.studies.analyses.imputation.incomplete import Incomplete
from trialwright.studies.analyses.mmrm.inference import Estimates
from trialwright.studies.analyses.mmrm.reml import Optimum, batches, refit

Fits = tuple[np.ndarray, np.ndarray]  # coefficients and roots: of the whole trial, and then without each subject


@dataclass(frozen=True, eq=False)
class Jackknife:
    """The first sample is the whole trial."""

    means: np.ndarray  # (samples, arms, visits)
    slopes: np.ndarray  # (samples, arms, visits, arms): of those in each arm's shift
    degrees: int

    @classmethod
    def of(cls, trial: Incomplete, fits: Fits) -> "Jackknife":
        regression, cases, (subjects, width) = trial.regression, trial.cases, trial.rows.shape
        (arms, rank), count, visits = regression.means.shape, len(cases.given), trial.shifted.shape[1]
        # Without subject i the means are `pulls[i] @ axes.T @ y - own[i] * y[i]`, by the Sherman-Morrison formula.
        who = np.append(0, np.arange(subjects))
        own = (regression.shares * regression.enlargements[:, None])[who]
        own[0] = 0
        pulls = regression.means + own[:, :, None] * regression.axes[who, None]

        members = (cases.codes == case for case in range(count))
        totals = np.stack([regression.axes[kept].T @ trial.rows[kept] for kept in members], axis=1).reshape(rank, -1)
        means, of_sums = np.empty((len(who), arms, visits)), np.tile(np.arange(count), arms)
        for part in tracked(batches(len(who), len(of_sums) * (width + visits**2)), "Imputing"):
            sums, left = (pulls[part] @ totals).reshape(-1, arms, count, width), who[part]
            sums[np.arange(len(left)), :, cases.codes[left]] -= own[part, :, None] * trial.rows[left, None]
            completed = cases.completed(fits[0][part], fits[1][part], of_sums, sums.reshape(len(left), -1, width))
            means[part] = completed.reshape(-1, arms, count, visits).sum(axis=2)

        units = (trial.shifted[:, :, None] & (trial.arms[:, None, None] == np.arange(arms))).reshape(subjects, -1)
        slopes = pulls @ (regression.axes.T @ units) - own[:, :, None] * units[who, None]
        return cls(means, slopes.reshape(-1, arms, visits, arms), regression.degrees)

    def estimates(self, contrasts: np.ndarray, visits: Sequence[int], shifts: np.ndarray) -> Estimates:
        """contrasts: (sums, arms), of the arms' means averaged over these visits. shifts: (arms,)."""
        samples = (self.means[:, :, visits] + self.slopes[:, :, visits] @ shifts).mean(axis=2) @ contrasts.T
        deviations = samples[1:] - samples[1:].mean(axis=0)
        covariance = deviations.T @ deviations * (1 - 1 / len(deviations))
        return Estimates(samples[0], covariance, np.full(len(contrasts), float(self.degrees)))


def fits_without_each(optimum: Optimum) -> Fits:
    moments, state = optimum.moments, optimum.state
    subjects = np.arange(len(moments.rows))
    parts = tracked(batches(len(subjects), optimum.size), "Leaving each subject out")
    fits = [refit(optimum, moments.without(subjects[part])) for part in parts]
    coefficients, roots = zip((state.coefficients, state.covariance.roots), *fits, strict=True)
    return np.concatenate(coefficients), np.concatenate(roots)
