"""All that a test needs to know of a trial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trialwright.rates.distributions.sizes import Floats


@dataclass(frozen=True, eq=False)
class Summary:
    """Arrays have the shape (2, trials), control first, and the covariance (trials,)."""

    subjects: tuple[int, int]
    paired: bool
    rates: Floats
    variances: Floats
    covariance: Any
    independent_trials: Floats  # the m for which a rate has the variance p (1 - p)/m, if subjects do not differ
    independent_subjects: Floats  # the same, if the trials of each subject all agree

    @property
    def n(self) -> Floats:
        """The numbers of subjects, with the shape (2, 1)."""
        return np.array(self.subjects, dtype=float)[:, None]


def join(summaries: Sequence[Summary]) -> Summary:
    """Several batches of trials of one design as one."""
    names = "rates", "variances", "covariance", "independent_trials", "independent_subjects"
    joined: dict[str, Any] = {name: np.concatenate([getattr(s, name) for s in summaries], axis=-1) for name in names}
    return replace(summaries[0], **joined)
