"""What is assumed of a trial's endpoint: its power by formula, and a model and analysis that simulate the same."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.families.bernoulli import Bernoulli
from trialwright.families.normal import Normal
from trialwright.families.serial import AR1
from trialwright.modeling.model import Model, model
from trialwright.simulation.design import Design
from trialwright.studies.analyses.analysis import Analysis, Finding, tail
from trialwright.studies.analyses.mmrm import MMRM

COVARIANCES = ("compound-symmetry", "ar1")


@dataclass(frozen=True, eq=False)
class Means:
    """A difference at the last of these visits after time 0, by MMRM, adjusted for a baseline that correlates."""

    difference: float
    sd: float
    correlation: float
    covariance: str
    times: tuple[float, ...]

    def __post_init__(self) -> None:
        if not (isinstance(self.difference, Real) and 0 < abs(self.difference) < math.inf):
            raise InputError(f"The difference to detect is a number other than 0, not {self.difference!r}.")
        if not (isinstance(self.sd, Real) and 0 < self.sd < math.inf):
            raise InputError(f"The sd is that of the score at the last visit, a positive number, not {self.sd!r}.")
        if not (isinstance(self.correlation, Real) and 0 <= self.correlation < 1):
            raise InputError(
                f"The correlation between a subject's scores is from 0 to below 1, not {self.correlation!r}."
            )
        if self.covariance not in COVARIANCES:
            raise InputError(f"The covariance is {' or '.join(COVARIANCES)}, not {self.covariance!r}.")

    @property
    def effect(self) -> float:
        return self.difference

    @property
    def _terms(self) -> int:
        """At each visit: a mean for each arm, and a slope on any baseline."""
        return 2 + (self.correlation > 0)

    @property
    def least(self) -> int:
        """The fewest subjects at the last visit with which the analysis has a variance."""
        return self._terms + len(self.times) + 1

    @cached_property
    def parts(self) -> np.ndarray:
        """What is new at each visit adds this much to the last one's variance, given the baseline."""
        times = np.array([0, *self.times])
        gaps = np.abs(times - times[:, None]) / np.diff(times).mean()
        correlations = self.correlation ** (gaps if self.covariance == "ar1" else gaps > 0)
        return self.sd**2 * np.linalg.cholesky(correlations)[-1, 1:] ** 2

    def power(self, controls: np.ndarray, treated: np.ndarray, alpha: float) -> float:
        """From the numbers seen at each visit, when those who leave do not return; `alpha` is one-sided.

        Each part is known from those seen at its visit (Lu, Luo and Chen 2008). The slopes on the baseline and the
        earlier visits are estimated, which adds the terms in 1 / n^2.
        """
        inverse, seen, visit = 1 / controls + 1 / treated, controls + treated, np.arange(len(self.times))
        by_baseline = inverse * (self._terms - 2) / (seen - self._terms - 1)
        by_earlier = ((visit + 1) * inverse - inverse.cumsum()) / (seen - self._terms - 1 - visit)
        shift = abs(self.difference) / math.sqrt(self.parts @ (inverse + by_baseline + by_earlier))
        degrees = (seen[0] - self._terms) * inverse[0] * self.parts.sum() / (self.parts @ inverse)
        if shift > 30:  # beyond the reach of SciPy's non-central t
            return float(special.chdtr(degrees, degrees * (shift / special.stdtrit(degrees, alpha)) ** 2))
        return 1 - float(np.nan_to_num(special.nctdtr(degrees, shift, -special.stdtrit(degrees, alpha))))

    def truth(self) -> Model:
        half_life = self.times[-1] / len(self.times) / -math.log2(self.correlation or 0.5)
        shared = self.correlation * (self.covariance != "ar1")

        def assumed(m: Any, time: Any, treated: Any) -> dict[str, Any]:
            mean = m.parameter("effect", self.difference) * treated * time / self.times[-1]
            mean += m.random("subject", sd=self.sd * math.sqrt(shared)) if shared else 0
            serial = AR1(half_life) if self.correlation > shared else None
            return {"score": Normal(mean, self.sd * math.sqrt(1 - shared), serial=serial)}

        return model(assumed)

    def analysis(self) -> Analysis:
        return MMRM("score", covariates=None if self.correlation else [])

    def __str__(self) -> str:
        text = f"a difference of {self.difference:g}, with sd {self.sd:g}"
        between = "any two scores" if self.covariance != "ar1" else "neighbouring visits (AR(1))"
        text += f" and a correlation of {self.correlation:g} between {between}, baseline included" * bool(
            self.correlation
        )
        test = f"MMRM at the last of {len(self.times)} visits" if len(self.times) > 1 else "a t test"
        return f"{text}, by {'ANCOVA' if self.correlation and len(self.times) == 1 else test}"


@dataclass(frozen=True, eq=False)
class Rates:
    """The shares of subjects who respond by the last visit, by the chi-square test."""

    control: float
    treated: float
    times: tuple[float, ...]
    least = 2

    def __post_init__(self) -> None:
        if not all(isinstance(rate, Real) and 0 < rate < 1 for rate in (self.control, self.treated)):
            raise InputError(f"Rates are shares between 0 and 1, such as 0.3, not {self.control} and {self.treated}.")
        if self.control == self.treated:
            raise InputError("The two rates are the same, so there is no difference to detect.")

    @property
    def effect(self) -> float:
        return self.treated - self.control

    @property
    def parts(self) -> np.ndarray:
        return np.ones(1)

    def power(self, controls: np.ndarray, treated: np.ndarray, alpha: float) -> float:
        rates, sizes = np.array([self.control, self.treated]), np.append(controls, treated)
        pooled = rates @ sizes / sizes.sum()
        needed = -special.ndtri(alpha) * math.sqrt(pooled * (1 - pooled) * (1 / sizes).sum())
        return float(special.ndtr((abs(self.effect) - needed) / math.sqrt((rates * (1 - rates) / sizes).sum())))

    def truth(self) -> Model:
        def assumed(m: Any, treated: Any) -> dict[str, Any]:
            return {"score": Bernoulli(self.control + m.parameter("effect", self.effect) * treated)}

        return model(assumed)

    def analysis(self) -> Analysis:
        return _ChiSquare()

    def __str__(self) -> str:
        return f"a rate of {self.treated:g} against the control's {self.control:g}, by the chi-square test"


@dataclass(frozen=True, eq=False)
class _ChiSquare(Analysis):
    def analyse(self, data: Data) -> Finding:
        title, after = "Chi-square test", data.times > 0
        treated = data.numbers("treated")[after].astype(np.int64)
        sizes, events = np.bincount(treated, minlength=2), np.bincount(treated, data.observed("score")[after], 2)
        if not sizes.all() or events.sum() in (0, sizes.sum()):
            return Finding.failed(title, "An arm has no outcomes, or all are the same.")
        pooled, difference = events.sum() / sizes.sum(), float(np.diff(events / sizes)[0])
        se = math.sqrt(pooled * (1 - pooled) * (1 / sizes).sum())
        return Finding(title, float(tail(difference, se, "two-sided")), estimate=difference, se=se)

    def true_effect(self, truth: Model, design: Design) -> float:
        return truth.values["effect"]
