"""Each arm's mean at a visit had nobody left, by a chain of regressions, and every subject's influence on it.

This is the g-formula as iterated conditional expectations (Bang and Robins 2005). Going back from the visit, those
who were last seen at each earlier one get the score that a regression on their history predicts. The completed scores
are then regressed on the arm, the baseline and the covariates, and the predictions under each arm are averaged over
all subjects. With no missing scores that last step is all there is: an analysis of covariance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialwright.studies.analyses.by_visit.panel import Panel

_LEAST_SUBJECTS = 4  # beyond one in each arm, for any regression on the history
_SUBJECTS_A_TERM = 10  # a regression on the history keeps only its first terms if it has fewer subjects for each
_SHARED_SLOPE = 100  # an arm's own slope on the last score is drawn to the shared one as if by so many subjects
_DEPENDENT = 1e-9  # a direction with this share of the greatest information has none
_SOLE = 0.99  # the leverage of a subject who alone decides a coefficient
_MOST_STEPS, _SETTLED = 25, 1e-6  # of Fisher scoring
_LONGEST_STEP = 2.0  # in the log of any subject's rate


@dataclass(frozen=True, eq=False)
class Means:
    """Of several outcomes at one visit. An arm with no score there has NaN."""

    values: np.ndarray  # (arms, outcomes)
    influence: np.ndarray  # (arms, subjects, outcomes); the sum of squares over subjects is the variance
    weights: np.ndarray  # (arms, subjects): the derivative of the mean in each score that was seen
    spare: float  # the share of the scores' degrees of freedom that the covariates leave
    residuals: np.ndarray  # (subjects, outcomes): of the completed scores in the last regression, with their weights


@dataclass(frozen=True, eq=False)
class _Regression:
    """Solves sum of weight * terms * (outcome - mean) = 0. The mean is linear in the terms, or its log is."""

    coefficients: np.ndarray  # (terms, outcomes)
    is_log: bool
    pulls: np.ndarray  # (subjects, terms): the derivative of the coefficients in each subject's outcome
    residuals: np.ndarray  # (subjects, outcomes)
    weights: np.ndarray
    leverages: np.ndarray

    @classmethod
    def linear(cls, terms: np.ndarray, outcomes: np.ndarray, weights: np.ndarray, slopes: int = 0) -> "_Regression":
        """The last `slopes` terms are the arms' own slopes, which have a ridge penalty."""
        ridge = np.diag(_SHARED_SLOPE * weights.mean() * (np.arange(terms.shape[1]) >= terms.shape[1] - slopes))
        pulls = terms * weights[:, None] @ _inverse(terms.T * weights @ terms + ridge)
        coefficients = pulls.T @ outcomes
        return cls(coefficients, False, pulls, outcomes - terms @ coefficients, weights, (pulls * terms).sum(axis=1))

    @classmethod
    def of_rates(cls, terms: np.ndarray, rates: np.ndarray, exposures: np.ndarray) -> "_Regression":
        """A rate's count has the negative binomial's variance."""
        logs = _inverse(terms.T @ terms) @ terms.T @ np.log((rates + max(rates.mean(), 1e-9)) / 2)
        spare = max(len(rates) - terms.shape[1], 1) / len(rates)
        for _ in range(_MOST_STEPS):
            counts = exposures * (means := np.exp(terms @ logs))
            # The moment estimate of 1 / size, in which each subject counts as under a size of 1.
            excess = (exposures * rates - counts) ** 2 / spare - counts
            dispersion = max((excess / (1 + counts) ** 2).sum() / ((counts / (1 + counts)) ** 2).sum(), 0)
            weights = exposures / (1 + dispersion * counts)
            pulls = terms * weights[:, None] @ _inverse(terms.T * (weights * means) @ terms)
            step = pulls.T @ (rates - means)
            if (length := np.abs(terms @ step).max()) < _SETTLED:
                break
            logs = logs + step * min(1, _LONGEST_STEP / length)
        return cls(logs[:, None], True, pulls, (rates - means)[:, None], weights, (pulls * terms).sum(axis=1) * means)

    def predict(self, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means, and their derivatives in the coefficients."""
        linear = terms @ self.coefficients
        return (np.exp(linear), terms * np.exp(linear)) if self.is_log else (linear, terms)

    @property
    def errors(self) -> np.ndarray:
        """Residuals with the variance of the errors (HC2). One that is 0 by construction gets the others' spread."""
        sole = self.leverages > _SOLE
        errors = self.residuals / np.sqrt(1 - np.minimum(self.leverages, _SOLE))[:, None]
        if sole.any():
            errors[sole] = np.sqrt((errors[~sole] ** 2).mean(axis=0)) if not sole.all() else np.nan
        return errors


def _inverse(information: np.ndarray) -> np.ndarray:
    """Terms are of about unit size, so what is this small is a combination of the others."""
    sizes, axes = np.linalg.eigh(information)
    kept = sizes > _DEPENDENT * sizes[-1]
    return axes[:, kept] / sizes[kept] @ axes[:, kept].T


def _standardised(column: np.ndarray) -> np.ndarray:
    """A missing value gets the mean."""
    seen = ~np.isnan(column)
    count = max(int(np.count_nonzero(seen)), 1)
    centred = np.where(seen, column - column[seen].sum() / count, 0)
    return centred / (np.sqrt(centred @ centred / count) or 1)


@dataclass(frozen=True, eq=False)
class Chain:
    panel: Panel

    @cached_property
    def _arms(self) -> np.ndarray:
        return np.eye(self.panel.arm_count)[self.panel.arms]

    @cached_property
    def _before_treatment(self) -> list[np.ndarray]:
        """In a randomised trial a missing baseline may be filled with the mean (White and Thompson 2005)."""
        panel, lacking = self.panel, np.isnan(self.panel.baselines)
        baseline = [] if lacking.all() else panel.as_regressors(panel.baselines)
        gaps = [lacking * 1.0] if 0 < lacking.mean() < 1 else []
        return [_standardised(column) for column in (*baseline, *panel.covariates.T, *gaps)]

    @cached_property
    def _histories(self) -> list[np.ndarray]:
        """For each visit, what is known of a subject who came to it, the most telling first: (subjects, terms)."""
        count = len(self.panel.arms)
        histories, total, seen, previous = [], np.zeros(count), np.zeros(count), np.zeros(count)
        for visit, scores in enumerate(self.panel.scores.T[:-1]):
            last, *forms = map(_standardised, self.panel.as_regressors(scores))
            earlier = [total / np.maximum(seen, 1), previous][:visit]
            first, others = self._before_treatment[:1], self._before_treatment[1:]
            histories.append(np.column_stack([last, *forms, *first, *earlier, *others]))
            came = ~np.isnan(scores)
            total, seen, previous = total + last, seen + came, np.where(came, last, previous)
        return histories

    def means(self, visit: int, outcomes: np.ndarray) -> Means:
        """outcomes: (subjects, outcomes), functions of the score at this visit."""
        panel, outcomes = self.panel, outcomes.copy()
        seen = ~np.isnan(panel.scores[:, visit])
        known, present = seen.copy(), self._arms[seen].any(axis=0)
        exposures = panel.exposures[:, visit]
        steps = []
        for earlier in reversed(range(visit)):
            came = ~np.isnan(panel.scores[:, earlier])
            sizes = self._arms[stayed := came & known].sum(axis=0)
            left = came & ~known & (sizes > 0)[panel.arms]
            if left.any() and (terms := self._terms(earlier, sizes)) is not None:
                if panel.measure == "rate":
                    terms[:, panel.arm_count + 1 : -panel.arm_count] *= self._levels(outcomes[:, 0], stayed)[:, None]
                regression = _Regression.linear(terms[stayed], outcomes[stayed], exposures[stayed], panel.arm_count)
                outcomes[left], slopes = regression.predict(terms[left])
                steps.append((regression, stayed, left, slopes))
                known |= left

        terms, count = np.column_stack([self._arms, *self._before_treatment]), len(known)
        if panel.measure == "rate":
            if not np.isnan(panel.baselines).all():  # with one event added, so that a count of 0 has a log
                terms[:, panel.arm_count] = _standardised(np.log(panel.baselines + 1 / np.median(panel.exposures)))
            regression = _Regression.of_rates(terms[known], np.maximum(outcomes[known, 0], 0), exposures[known])
        else:
            regression = _Regression.linear(terms[known], outcomes[known], exposures[known])
        values = np.full((panel.arm_count, outcomes.shape[1]), np.nan)
        influence, weights = np.zeros((panel.arm_count, *outcomes.shape)), np.zeros((panel.arm_count, count))
        for arm in np.flatnonzero(present):
            terms[:, : panel.arm_count] = np.arange(panel.arm_count) == arm
            predicted, slopes = regression.predict(terms)
            values[arm] = predicted.mean(axis=0)
            influence[arm] = (predicted - values[arm]) / count
            weights[arm, known] = regression.pulls @ slopes.mean(axis=0)
        influence[:, known] += weights[:, known, None] * regression.errors
        # A predicted score hands its weight on to the subjects whose regression predicted it.
        for earlier_regression, stayed, left, slopes in reversed(steps):
            handed = weights[:, left] @ slopes @ earlier_regression.pulls.T
            weights[:, stayed] += handed
            influence[:, stayed] += handed[..., None] * earlier_regression.errors
        residuals = np.full(outcomes.shape, np.nan)
        residuals[known] = regression.residuals * regression.weights[:, None]
        spare = (known.sum() - regression.leverages.sum()) / max(known.sum() - present.sum(), 1)
        return Means(values, influence, weights * seen, float(spare), residuals)

    def _levels(self, rates: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each subject, their arm's mean rate over that of all. A drug that scales rates scales slopes too."""
        sums, sizes = rates[rows] @ self._arms[rows], self._arms[rows].sum(axis=0)
        usual = max(rates[rows].mean(), 1e-9)
        return ((sums / usual + 1) / (sizes + 1))[self.panel.arms]

    def _terms(self, visit: int, sizes: np.ndarray) -> np.ndarray | None:
        """As many as so many subjects in each arm can bear; None if not even the last score."""
        if (spare := int(sizes.sum() - np.count_nonzero(sizes))) < _LEAST_SUBJECTS:
            return None
        history = self._histories[visit][:, : max(spare // _SUBJECTS_A_TERM, 1)]
        return np.column_stack([self._arms, history, self._arms * history[:, :1]])
