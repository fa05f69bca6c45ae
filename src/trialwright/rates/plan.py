"""A planned trial: what is assumed of its subjects, how it will be analysed, and its power by formula."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import nctdtr, ndtr

from trialwright.errors import InputError
from trialwright.output.text import number
from trialwright.rates.analysis import Analysis, degrees_of_freedom, link, slope
from trialwright.rates.checks import within
from trialwright.rates.comparison import BINOMIAL_WARNING, Comparison
from trialwright.rates.distribution import ClusteredBinomial
from trialwright.rates.factors import variance_factor
from trialwright.rates.sizes import ObservedSizes, PairedSizes, as_sizes
from trialwright.rates.true_rates import TrueRates

# The numbers of subjects in the control and the treated arm. In a paired design they are the same subjects.
Subjects = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything about a trial but its size. `make_plan` builds one from a user's options."""

    control: ClusteredBinomial
    treated: ClusteredBinomial
    paired: bool
    halves: PairedSizes | None  # without them, both halves of a pair have one size
    true_correlation: float
    allocation: float
    analysis: Analysis
    alpha: float
    notes: tuple[str, ...]

    @property
    def arms(self) -> tuple[ClusteredBinomial, ClusteredBinomial]:
        return self.control, self.treated

    @cached_property
    def true_rates(self) -> TrueRates:
        return TrueRates(self.control, self.treated, self.true_correlation)

    @property
    def effect(self) -> float:
        """The true effect on the working scale."""
        return float(link(self.analysis.scale, self.treated.p) - link(self.analysis.scale, self.control.p))

    @property
    def direction(self) -> int:
        """The sign of a statistic that counts towards power."""
        return {"greater": 1, "less": -1}.get(self.analysis.alternative, -1 if self.effect < 0 else 1)

    @property
    def distance(self) -> float:
        """How far the truth lies beyond the null hypothesis, in the direction tested."""
        return self.direction * (self.effect - self.analysis.null)

    def total(self, subjects: Subjects) -> int:
        return subjects[0] if self.paired else sum(subjects)

    def beside(self, controls: int) -> Subjects:
        """The arms' sizes when the control arm has so many subjects."""
        return controls, max(2, math.ceil(round(controls * self.allocation, 9)))

    def split(self, n: int) -> Subjects:
        """The arms' sizes when there are n subjects in all."""
        controls = round(n / (1 + self.allocation))
        return (n, n) if self.paired else (controls, n - controls)

    def at_least(self, minimum: int) -> "Plan":
        """The plan if only subjects with so many trials or more are enrolled."""
        halves = self.halves and self.halves.at_least(minimum)
        sizes = (halves.control, halves.treated) if halves else [arm.sizes.at_least(minimum) for arm in self.arms]
        control, treated = (ClusteredBinomial(size, arm.p, arm.icc) for size, arm in zip(sizes, self.arms, strict=True))
        analysis = replace(self.analysis, minimum_size=max(minimum, self.analysis.minimum_size))
        return replace(self, control=control, treated=treated, halves=halves, analysis=analysis)

    @cached_property
    def _moments(self) -> tuple[list[float], float]:
        """n times the variance of each arm's estimate, and n times their covariance, for large n."""
        covariance = self.true_rates.covariance if self.paired else 0.0
        if self.analysis.estimator == "mean":
            return [arm.rate_variance for arm in self.arms], covariance
        variances = [
            (arm.within_variance + arm.true_variance * arm.sizes.moment(2) / arm.sizes.mean) / arm.sizes.mean
            for arm in self.arms
        ]
        product = self.halves.mean_product if self.halves else self.control.sizes.moment(2)
        return variances, covariance * product / (self.control.sizes.mean * self.treated.sizes.mean)

    def _binomial_moments(self, subjects: Subjects) -> tuple[list[float], float]:
        """What the ZTPB variance will take `_moments` to be."""
        settings = self.analysis.estimator, self.analysis.variance == "ztpb-cautious"
        variances = [
            arm.p * (1 - arm.p) * variance_factor(arm.sizes, n, *settings)
            for arm, n in zip(self.arms, subjects, strict=True)
        ]
        covariance = self.true_rates.covariance if self.paired else 0.0
        return variances, covariance * math.sqrt(math.prod(variances) / math.prod(a.rate_variance for a in self.arms))

    def _spread(self, moments: tuple[list[float], float], subjects: tuple[float, float]) -> tuple[Any, float]:
        """Each arm's part of the effect's variance, and the effect's standard error."""
        slopes = np.array([slope(self.analysis.scale, arm.p) for arm in self.arms])
        parts = slopes**2 * moments[0] / subjects
        return parts, math.sqrt(parts.sum() - 2 * slopes.prod() * moments[1] / subjects[0])

    @property
    def unit_variance(self) -> float:
        """The variance of the effect times the number of control subjects."""
        return self._spread(self._moments, (1, self.allocation))[1] ** 2

    def power(self, subjects: Subjects) -> float:
        """The chance of a significant result in the right direction, from the noncentral t distribution."""
        parts, se = self._spread(self._moments, subjects)
        df = degrees_of_freedom(parts, subjects, self.paired)
        critical = self.analysis.critical(self.alpha / self.analysis.sides, df)
        if self.analysis.binomial:
            presumed = self._spread(self._binomial_moments(subjects), subjects)[1]
            return float(ndtr((self.distance - critical * presumed) / se))
        power = 1 - float(nctdtr(df, self.distance / se, critical))
        # SciPy gives NaN where the tail is too thin to compute.
        return float(self.distance / se > critical) if math.isnan(power) else power

    def __str__(self) -> str:
        def both(control: object, treated: object) -> str:
            return str(control) if control == treated else f"control {control}, treated {treated}"

        design = "paired" if self.paired else "parallel arms"
        if self.allocation != 1:
            design += f", {self.allocation:g} treated to each control"
        icc = both(*(number(arm.icc, 3) for arm in self.arms))
        if self.paired and self.control.icc and self.treated.icc:
            icc += f"; true rates correlate by {number(self.true_correlation, 3)}"
        lines = {
            "design": design,
            "rates": f"control {number(self.control.p)}, treated {number(self.treated.p)}",
            "sizes": self.halves or both(*(str(arm.sizes) for arm in self.arms)),
            "icc": icc,
            "analysis": self.analysis.method,
            "test": f"{self.analysis.hypothesis}, alpha {self.alpha:g}",
        }
        return "\n".join([*(f"{name:9} {text}" for name, text in lines.items()), *self.notes])


def make_plan(
    *,
    control: float | None = None,
    treated: float | None = None,
    difference: float | None = None,
    cluster_size: Any = None,
    icc: float | None = None,
    treated_cluster_size: Any = None,
    treated_icc: float | None = None,
    paired: bool | None = None,
    true_correlation: float | None = None,
    allocation: float = 1.0,
    alpha: float = 0.05,
    pilot: Comparison | None = None,
    **analysis: Any,
) -> Plan:
    """The options that `sample_size`, `power`, `screening` and `simulate` share.

    Args:
        control, treated: The true rates. `difference` may stand for `treated`.
        cluster_size: A subject's number of trials (in each half, if paired): a distribution, a pilot's list of
            sizes, one fixed size, or `PairedSizes`.
        icc: The intraclass correlation. It has no default, since a wrong 0 can halve the power.
        treated_cluster_size, treated_icc: For the treated arm, if it differs.
        paired: Whether every subject is in both arms.
        true_correlation: The correlation of a pair's true rates; needed if the design is paired and `icc` is not 0.
        allocation: Treated subjects to each control.
        alpha: The level of the test.
        pilot: A result of `compare`, which supplies whatever else is not given.
        analysis: `estimator`, `variance`, `scale`, `alternative`, `margin` and `minimum_size`, as in `compare`.
    """
    notes = []
    if treated is not None and difference is not None:
        raise InputError("Give the treated rate or the difference, not both.")
    if pilot is not None:
        if not isinstance(pilot, Comparison):
            raise InputError("pilot= takes a result of compare. To plan from a table, use sample_size_from_pilot.")
        seen, counts = pilot.arms, pilot.sample.counts
        paired = pilot.paired if paired is None else paired
        analysis = _inherited(pilot.analysis, analysis)
        if treated is None and difference is None:
            treated = within("The pilot's treated rate", seen["rate"].iloc[1], 0, 1)
            notes.append(
                "The effect is the pilot's own, which is uncertain. It is safer to state the one that matters."
            )
        if control is None:
            control = within("The pilot's control rate", seen["rate"].iloc[0], 0, 1)
        # Where every subject had one trial, the icc cannot be seen, and does not matter to more subjects like them.
        single = cluster_size is None and (seen["trials"] == seen["subjects"]).all()
        if cluster_size is None and paired and pilot.paired:
            cluster_size = PairedSizes(counts.control.trials, counts.treated.trials)
        elif cluster_size is None:
            cluster_size = counts.control.trials
            if treated_cluster_size is None and not paired:
                treated_cluster_size = ObservedSizes(counts.treated.trials)
        if icc is None:
            estimates = seen["icc"].fillna(0.0 if single else pilot.icc).clip(0, 0.99)
            if estimates.notna().all():
                icc, treated_icc = estimates.iloc[0], estimates.iloc[1] if treated_icc is None else treated_icc
        if true_correlation is None and paired and not math.isnan(pilot.true_correlation):
            true_correlation = pilot.true_correlation
        notes.extend(pilot.sample.notes)

    if control is None or (treated is None and difference is None):
        raise InputError("State the true rates: control= and either treated= or difference=.")
    control = within("The control rate", control, 0, 1)
    treated = control + within("difference", difference, -1, 1) if treated is None else treated
    treated = within("The treated rate", treated, 0, 1)
    if cluster_size is None:
        raise InputError("State cluster_size: a distribution such as ZeroTruncatedPoisson(6.5), or a pilot's sizes.")
    if icc is None:
        raise InputError(
            "State icc, the correlation between two trials of one subject. It has no default: planning with 0 when "
            "it is 0.2 can turn 80% power into 45%. compare() estimates it from a pilot."
        )

    halves = cluster_size if paired and isinstance(cluster_size, PairedSizes) else None
    if paired and (allocation != 1 or treated_cluster_size is not None):
        raise InputError(
            "allocation and treated_cluster_size are for parallel arms. "
            "For pairs whose halves differ in size, pass cluster_size=PairedSizes(control, treated)."
        )
    sizes = halves.control if halves else as_sizes(cluster_size)
    other = halves.treated if halves else sizes if treated_cluster_size is None else as_sizes(treated_cluster_size)
    arms = (
        ClusteredBinomial(sizes, control, icc),
        ClusteredBinomial(other, treated, icc if treated_icc is None else treated_icc),
    )

    if true_correlation is None and paired and arms[0].icc and arms[1].icc:
        raise InputError(
            "State true_correlation, the correlation of a subject's true rates in the two arms: 1 if subjects keep "
            "their rank, which needs the fewest pairs, and 0 if pairing gains nothing."
        )
    if true_correlation is not None and not paired:
        raise InputError("true_correlation is for a paired design; pass paired=True too.")
    chosen = Analysis(**analysis)
    plan = Plan(
        *arms,
        paired=bool(paired),
        halves=halves,
        true_correlation=within("true_correlation", true_correlation or 0, -1, 1, "[]"),
        allocation=within("allocation", allocation, 0.001, 1000, "[]"),
        analysis=chosen,
        alpha=within("alpha", alpha, 0, 0.5),
        notes=(*notes, BINOMIAL_WARNING) if chosen.binomial else tuple(notes),
    )
    return plan.at_least(max(chosen.minimum_size, min(sizes.minimum, other.minimum)))


def _inherited(pilot: Analysis, given: dict[str, Any]) -> dict[str, Any]:
    """The pilot's analysis with the given changes, less what was chosen only to go with something changed."""
    inherited = asdict(pilot)
    if given.get("variance") == "t":
        del inherited["estimator"]
    return inherited | given
