"""Simulated trials, analysed many at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from trialwright.errors import InputError
from trialwright.rates.checks import whole
from trialwright.rates.inference.contrasts import contrast
from trialwright.rates.inference.counts import Counts
from trialwright.rates.inference.summary import Summary, join
from trialwright.rates.planning.plan import Plan, Subjects
from trialwright.seeds import Seed, generator_from

MOST_SIMULATED_SUBJECTS = 10**9
MOST_SUBJECTS_IN_A_TRIAL = 10**7
# Trials are simulated in batches of about so many subjects, which stay in the processor's cache.
_BATCH = 2**15
_TESTED_TOGETHER = 2**12


@dataclass(frozen=True)
class Tally:
    """Of so many simulated trials: the shares significant each way, and the share whose interval held the truth."""

    replicates: int
    power: float
    wrong_direction: float
    coverage: float

    def row(self) -> dict[str, float]:
        """The shares, with Clopper and Pearson's 95% interval for the power."""
        hits = round(self.power * self.replicates)
        misses = self.replicates - hits
        return {
            "power": self.power,
            "power_lower": float(betaincinv(hits, misses + 1, 0.025)) if hits else 0.0,
            "power_upper": float(betaincinv(hits + 1, misses, 0.975)) if misses else 1.0,
            "wrong_direction": self.wrong_direction,
            "coverage": self.coverage,
        }


def check_work(plan: Plan, sizes: Sequence[Subjects], replicates: int) -> int:
    """The number of replicates, unless simulating so many trials of each size is past the limits."""
    replicates = whole("replicates", replicates, 1, MOST_SIMULATED_SUBJECTS)
    totals = [plan.total(subjects) for subjects in sizes]
    if max(totals) > MOST_SUBJECTS_IN_A_TRIAL or sum(totals) * replicates > MOST_SIMULATED_SUBJECTS:
        raise InputError(
            f"{replicates:,} replicates of {sum(totals):,} subjects are past the limits of a simulation: "
            f"{MOST_SUBJECTS_IN_A_TRIAL:,} subjects in a trial and {MOST_SIMULATED_SUBJECTS:,} in all. "
            "Use fewer replicates, or the formula, which is accurate for large trials."
        )
    return replicates


def _summaries(plan: Plan, subjects: Subjects, replicates: int, seed: Seed) -> Iterator[Summary]:
    generator = generator_from(seed)
    for tested in _split(replicates, _TESTED_TOGETHER):
        batches = _split(tested, max(1, _BATCH // max(subjects)))
        yield join([plan.draw(subjects, batch, generator).summary(plan.analysis) for batch in batches])


def _split(total: int, most: int) -> list[int]:
    return [min(most, total - done) for done in range(0, total, most)]


def tally(plan: Plan, subjects: Subjects, replicates: int, seed: Seed) -> Tally:
    """Simulates trials and analyses each as `compare` would. An interval holds the truth if the test accepts it."""
    totals = np.zeros(3)
    for summary in _summaries(plan, subjects, replicates, seed):
        effect = contrast(summary, plan.analysis)
        verdict = plan.direction * effect.verdict(plan.analysis.null, plan.tail)
        outcomes = verdict > 0, verdict < 0, effect.verdict(plan.effect, plan.tail) == 0
        totals += [np.count_nonzero(outcome) for outcome in outcomes]
    return Tally(replicates, *(totals / replicates).tolist())


def as_frame(counts: Counts) -> pd.DataFrame:
    """The first of these trials, as `compare` reads it."""
    first_treated = 1 if counts.paired else 1 + counts.control.subjects
    parts = [
        {
            "subject": first + np.arange(arm.subjects),
            "arm": label,
            "events": arm.events[0].astype(np.int64),
            "trials": arm.trials[0].astype(np.int64),
        }
        for label, arm, first in zip(("control", "treated"), counts.arms, (1, first_treated), strict=True)
    ]
    return pd.concat(map(pd.DataFrame, parts)).sort_values("subject", kind="stable", ignore_index=True)
