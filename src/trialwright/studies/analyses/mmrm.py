"""The mixed model for repeated measures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.data.names import counted, listed
from trialwright.errors import InputError
from trialwright.studies.analyses.analysis import Finding, sides, tail
from trialwright.studies.analyses.reml import Estimates, NotEstimable, fit_unstructured
from trialwright.studies.analyses.visit_analysis import VisitAnalysis
from trialwright.studies.analyses.visit_scores import Arms, Visits, arms_of, baselines, covariate_terms

MOST_VISITS = 24
_MOST_CELLS = 30_000_000  # (terms x visits^2)^2, the size of the derivatives
_MOST_TERMS = 200
_LEAST_DEGREES = 0.5  # of freedom; they are near 0 where the search has ended at a singular covariance


@dataclass(frozen=True, eq=False)
class MMRM(VisitAnalysis):
    """Each visit's score on the baseline score and the arm, with an unstructured covariance between visits.

    It is fitted by REML, with Satterthwaite's degrees of freedom. Several active arms are tested together by F, or
    if one-sided, each against the control with Bonferroni's correction.

    at: the visit to test, by default the last; a list, or "average", tests the mean over visits.
    visit: a column that names the visits, where their times differ between subjects.
    covariates: further columns, each with its own coefficient at each visit. An empty list adjusts for nothing at
        all, not even the baseline.
    """

    name: ClassVar[str] = "MMRM"

    def modelled(self, data: Data, visits: Visits) -> tuple[tuple[str, ...], np.ndarray, list[int]]:
        """The visits in the model, the subjects' scores at them, and the positions of those tested."""
        if len(visits.labels) > MOST_VISITS:
            raise InputError(
                f"{self.score} has {len(visits.labels):,} different visits, and MMRM takes at most {MOST_VISITS}. "
                "If visits are not at the same time for everyone, name the column that labels them with visit=."
            )
        return visits.labels, visits.scores(data, self.score), visits.find(self.at)

    def analyse(self, data: Data) -> Finding:
        arms, visits = arms_of(data, self.arm, self.control), Visits.of(data, self.score, self.visit)
        labels, scores, tested = self.modelled(data, visits)
        when = f"at {visits.column} {labels[tested[0]]}" if len(tested) == 1 else f"averaged over {len(tested)} visits"
        title = f"{self.name} of {self.score} {when}, against {arms.column} {arms.levels[0]}"
        title += sides(self.alternative, self.margin)
        terms = self._terms(data, arms, len(labels))
        used = ~np.isnan(terms).any(axis=1) & ~np.isnan(scores).all(axis=1)
        if not used.any():
            return Finding.failed(title, "No subject has both a score and every covariate.")
        terms, scores, active = terms[used], scores[used], len(arms.levels) - 1
        covariates = terms[:, 1:-active]
        covariates -= covariates.mean(axis=0)
        covariates /= np.maximum(covariates.std(axis=0), 1e-300)
        unit = float(np.nanstd(scores)) or 1.0
        try:
            estimates = fit_unstructured(terms, (scores - np.nanmean(scores)) / unit)
        except NotEstimable as error:
            return Finding.failed(title, f"It cannot be fitted: {error}.")
        # Without controls, the last arm's term is the one that is dropped, and the others would compare with it.
        estimates.coefficients[-active:, np.isnan(scores[arms.codes[used] == 0]).all(axis=0)] = np.nan

        def weights(arm: int, positions: Sequence[int]) -> np.ndarray:
            cells = np.zeros(estimates.coefficients.shape)
            cells[arm - active, positions] = unit / len(positions)
            return cells.ravel()

        def details() -> pd.DataFrame:
            parts = {label: [k] for k, label in enumerate(labels)} | ({"average": tested} if len(tested) > 1 else {})
            rows = [
                (level, label, *estimates.contrast(weights(arm, positions)))
                for arm, level in enumerate(arms.levels[1:])
                for label, positions in parts.items()
            ]
            return self._table(pd.DataFrame(rows, columns=["arm", "visit", "estimate", "se", "df"]))

        contrasts = np.array([weights(arm, tested) for arm in range(active)])
        effects, errors, degrees = np.array([estimates.contrast(row) for row in contrasts]).T
        if not (known := ~np.isnan(effects)).any():
            return Finding.failed(title, "An arm has no scores there, or cannot be told from the covariates.")
        if not degrees[known].min() > _LEAST_DEGREES:
            return Finding.failed(title, "It cannot be fitted: the covariance between visits comes out singular.")
        separate = tail(effects[known], errors[known], self.alternative, self.margin, degrees[known])
        p_value, statistic = self._test(estimates, contrasts[known], separate)
        lost = f"Left out {counted(int((~used).sum()), 'subject')} without a score or without a baseline or covariate."
        absent = f"{arms.column} {listed(np.array(arms.levels[1:])[~known])} has no estimate there, and is not tested."
        return Finding(
            title,
            p_value,
            statistic,
            int(known.sum()),
            *((float(effects[0]), float(errors[0])) if active == 1 else (math.nan, math.nan)),
            notes=(lost,) * (not used.all()) + (absent,) * (not known.all()),
            extras={"df": float(degrees[known].min())},
            details=details,
        )

    def _test(self, estimates: Estimates, contrasts: np.ndarray, separate: np.ndarray) -> tuple[float, float]:
        ratio, degrees = estimates.joint(contrasts)
        if self.alternative != "two-sided" or len(contrasts) == 1:
            return min(float(separate.min()) * len(separate), 1.0), ratio * len(contrasts)
        return float(special.fdtrc(len(contrasts), degrees, ratio)), ratio * len(contrasts)

    def _terms(self, data: Data, arms: Arms, visits: int) -> np.ndarray:
        """An intercept, the covariates, and last an indicator of each active arm."""
        terms = [np.ones(len(arms.codes))]
        if self.covariates != ():
            if self.covariates is None:
                try:
                    data.require_baseline(self.score)
                except InputError as error:
                    raise InputError(f"{error} Or name what to adjust for with covariates=, which may be [].") from None
            if not np.isnan(baseline := baselines(data, self.score)).all() and data.time is not None:
                terms.append(baseline)
        terms += covariate_terms(data, self.covariates or ())
        count = len(terms) + len(arms.levels) - 1
        if count > _MOST_TERMS or (count * visits**2) ** 2 > _MOST_CELLS:
            raise InputError(
                f"{self.name} cannot take {count:,} terms at {counted(visits, 'visit')}. Look for a column with many "
                f"levels among {listed([arms.column, *(self.covariates or ())])}."
            )
        return np.column_stack([*terms, *(arms.codes == code for code in range(1, len(arms.levels)))])

    def _table(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame.loc[frame["df"] <= _LEAST_DEGREES, ["estimate", "se", "df"]] = math.nan
        reach = special.stdtrit(frame["df"], 0.975) * frame["se"]
        p_values = tail(frame["estimate"], frame["se"], self.alternative, self.margin, frame["df"])
        return frame.assign(lower=frame["estimate"] - reach, upper=frame["estimate"] + reach, p_value=p_values)
