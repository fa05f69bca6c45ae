"""A subject's missing scores given those seen, under each assumption (Carpenter, Roger and Kenward 2013).

The assumption sets the subject's mean, between that of their own arm and that of the control, and their covariance.
Their missing scores are then the normal distribution's, given the others.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trialwright.studies.analyses.intercurrent.strategies import COPY, INCREMENTS, JUMP, STRATEGIES, Courses
from trialwright.studies.analyses.mmrm.likelihood import pattern_weights

_JUMP, _COPY, _INCREMENTS = map(STRATEGIES.index, (JUMP, COPY, INCREMENTS))


@dataclass(frozen=True, eq=False)
class Cases:
    """The kinds of subject who are imputed alike. One kind has all those with nothing to impute."""

    codes: np.ndarray  # each subject's kind
    given: np.ndarray  # (cases, visits): the scores that the others are inferred from
    missing: np.ndarray  # (cases, visits); a non-responder's scores are neither
    assumptions: np.ndarray
    switches: np.ndarray  # the first visit at which they are like the control
    groups: np.ndarray  # of their own covariance

    @classmethod
    def of(cls, courses: Courses, groups: np.ndarray) -> "Cases":
        given, missing = ~np.isnan(courses.scores), np.isnan(courses.counted)
        by_reference, visits = np.isin(courses.assumptions, [_JUMP, _COPY, _INCREMENTS]), given.shape[1]
        switches = np.where(courses.assumptions == _COPY, 0, np.where(by_reference, courses.firsts, visits))
        assumptions, bits = courses.assumptions * by_reference, 1 << np.arange(visits)
        keys = np.column_stack([given @ bits, missing @ bits, assumptions, switches, groups])
        _, first, codes = np.unique(keys * missing.any(axis=1)[:, None], axis=0, return_index=True, return_inverse=True)
        return cls(codes.ravel(), given[first], missing[first], assumptions[first], switches[first], groups[first])

    @cached_property
    def kept(self) -> np.ndarray:
        """(cases, visits, visits): how much of their arm's difference from the control at one visit (row) is in their
        mean at another."""
        visits, switches = np.arange(self.given.shape[1]), self.switches[:, None]
        after = np.where(self.assumptions[:, None] == _INCREMENTS, switches - 1, -1)
        return (visits[:, None] == np.where(visits < switches, visits, after)[:, None]) * 1.0

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """Cases that differ in their mean alone share a regression: one of each sort, and each case's sort."""
        own = np.where(self.groups > 0, self.switches, 0)
        keys = np.column_stack([self.given @ (1 << np.arange(self.given.shape[1])), self.groups, own])
        _, first, codes = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return first, codes.ravel()

    def _roots(self, roots: np.ndarray) -> np.ndarray:
        """Of each sort's covariance. From the switch on, a score's regression on the earlier ones is the control's."""
        if roots.shape[1] == 1:
            return roots
        first, regressions = self._distinct[0], np.linalg.inv(roots)
        before = np.arange(roots.shape[-1])[:, None] < self.switches[first, None, None]
        return np.linalg.inv(np.where(before, regressions[:, self.groups[first]], regressions[:, :1]))

    def completed(
        self,
        coefficients: np.ndarray,
        roots: np.ndarray,
        cases: np.ndarray,
        rows: np.ndarray,
        noise: np.ndarray | None = None,
    ) -> np.ndarray:
        """(samples, subjects, visits): their scores with the missing ones at their conditional means, or with standard
        normal `noise`, drawn. It is linear in `rows`, so a weighted sum of subjects of one case is a subject too.

        coefficients: (samples, terms, visits). roots: (samples, groups, visits, visits).
        rows: (samples or 1, subjects, columns): their terms; those terms as a control; their scores, 0 if missing.
        """
        own, as_control, scores = np.split(rows, np.array([1, 2]) * coefficients.shape[1], axis=2)
        means = as_control @ coefficients
        means += np.einsum("sni,nij->snj", (own - as_control) @ coefficients, self.kept[cases])
        (first, sorts), roots = self._distinct, self._roots(roots)
        if noise is not None:
            shared = roots.shape[1] == 1
            means += noise @ roots[:, 0].mT if shared else np.einsum("snj,snij->sni", noise, roots[:, sorts[cases]])
        covariances, given = roots @ roots.mT, self.given[first]
        slopes = pattern_weights(covariances, given[:, :, None] & given[:, None])[0] @ covariances
        means += np.einsum("sni,snij->snj", scores - means, slopes[:, sorts[cases]])
        return np.where(self.missing[cases], means, scores)
