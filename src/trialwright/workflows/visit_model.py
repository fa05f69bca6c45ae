"""The visit model: a score's distribution at each visit, given the earlier scores, with no shape assumed in time.

Behind each score is a normal latent value. Its mean, its slope on the baseline and its spread are free at every visit,
and so is each arm's difference from the control. What is left is correlated between visits: part of it is new at each,
and the rest fades from one to the next. A Kalman filter carries that from score to score. For a normal score the filter
is exact; for others it keeps the first two moments (Maybeck 1982, assumed density filtering), and the model is the
sequence of distributions that results. There are no random effects, so the likelihood needs no integral.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from trialwright.expressions.columns import Observed, Score
from trialwright.expressions.functions import log_interval, lookup, where
from trialwright.expressions.graph import Value
from trialwright.families.bounded_integer import BoundedInteger
from trialwright.families.family import Family
from trialwright.families.gaussian import Gaussian
from trialwright.families.negative_binomial import NegativeBinomial
from trialwright.modeling.model import Model, model
from trialwright.modeling.structure import column
from trialwright.modeling.tracing import Tracer
from trialwright.workflows.by_visit import at_visit, visit_names, visit_number
from trialwright.workflows.terms import Terms

# From the tracer, to a function that takes the latent value's mean and sd and gives the score's distribution.
Reading = Callable[[Tracer], Callable[[Value, Value], Family]]


@dataclass(frozen=True, eq=False)
class VisitPlan:
    """What a visit model has, and where its fit starts."""

    score: str
    times: Sequence[float]  # of the visits, with 0 first if there is a baseline
    terms: Terms
    reading: Reading
    means: Sequence[float]  # rough ones, of the latent value at each of `times`
    sds: Sequence[float]  # likewise
    absent: Mapping[str, Sequence[float]] = field(default_factory=dict)  # the visits at which an arm has no scores
    thin: Sequence[float] = ()  # the visits with too few scores to estimate more than their means

    @property
    def later(self) -> list[float]:
        return [time for time in self.times if time > 0]

    @property
    def has_baseline(self) -> bool:
        return len(self.later) < len(self.times)

    def names(self, stem: str, times: Sequence[float] | None = None) -> list[str]:
        """Those of a parameter that has a value at each visit after baseline, or at these."""
        return visit_names(stem, self.later if times is None else times)

    @property
    def null(self) -> dict[str, float]:
        """The values at which the arms do not differ at all."""
        drugs = self.terms.drugs
        spreads = {f"spread_{drug}": 1.0 for drug in drugs if self.terms.spreads}
        return {name: 0.0 for drug in drugs for name in self.names(drug)} | spreads


def visit_model(plan: VisitPlan, name: str) -> Model:
    """Between the visits its parameters are interpolated, and beyond the last they stay."""
    later, terms = plan.later, plan.terms

    def function(m: Tracer, time: Value) -> dict[str, Family]:
        place, after = visit_number(time, *later), time > 0

        def by_visit(stem: str, starts: Sequence[float] | float, **bounds: float) -> Value:
            pairs = zip(plan.names(stem), np.broadcast_to(starts, len(later)).tolist(), strict=True)
            return at_visit(place, *(m.parameter(own, start, **bounds) for own, start in pairs))

        share = 0.8 if plan.has_baseline else 1.0  # of the spread, that the baseline leaves
        sds = np.array(plan.sds[-len(later) :])
        mean, sd = by_visit("mean", plan.means[-len(later) :]), by_visit("noise", share * sds, lower=0)
        for drug, label in terms.drugs.items():
            mean += (m.column(str(terms.arm)) == label) * by_visit(drug, 0.0)
        mean, sd = sum(terms.of_covariates(m), mean), terms.with_spreads(m, sd)
        if plan.has_baseline:  # where it was not seen, its part of the spread is noise
            slope, baseline, lacking = by_visit("slope", 0.6 * sds), m.state("baseline", 0), m.state("lacking", 1)
            mean, sd = mean + slope * baseline, np.sqrt(sd**2 + lacking * slope**2)

        lasting = m.parameter("lasting", 0.7, lower=0, upper=1)
        kept = m.parameter("kept", 0.7, lower=0, upper=1) ** np.maximum(place - (last := m.state("visit", 0)), 0)
        level, known = m.state("level", 0), m.state("known", 0)
        expected, unknown = kept * level, lasting - kept**2 * known  # of the lasting part
        centre, spread = mean + sd * expected, sd * np.sqrt(unknown + 1 - lasting)
        if plan.has_baseline:
            centre = where(after, centre, m.parameter("mean_0", plan.means[0]))
            spread = where(after, spread, m.parameter("noise_0", plan.sds[0], lower=0))
        family = plan.reading(m)(centre, spread)

        seen = column(Observed(plan.score))
        surprise, certainty = _learnt(family, column(Score(plan.score)), centre, spread)
        gain = sd * unknown / spread
        if plan.has_baseline:
            m.carry("baseline", where(seen * (time <= 0), surprise, baseline))
            m.carry("lacking", where(seen * (time <= 0), 0, lacking))
        m.carry("level", where(seen * after, expected + gain * surprise, level))
        m.carry("known", where(seen * after, lasting - unknown + gain**2 * certainty, known))
        m.carry("visit", where(seen * after, place, last))
        return {plan.score: family}

    function.__name__ = name
    built = model(function)
    # One correlation can be told from two visits, and none from one.
    held = {"lasting": 1.0} if len(later) == 2 else {"lasting": 0.0, "kept": 0.0} if len(later) == 1 else {}
    built = built.fix(
        *(own for stem in ("noise", "slope") for own in plan.names(stem, plan.thin) if own in built.values)
    )
    return built.fix(held | {own: 0.0 for drug, times in plan.absent.items() for own in plan.names(drug, times)})


def _learnt(family: Family, score: Value, centre: Value, spread: Value) -> tuple[Value, Value]:
    """What a score tells of its latent value in standard units: the mean, and the share of the variance explained."""
    if isinstance(family, Gaussian):
        return (family.transformed(score) - centre) / spread, 1
    if isinstance(family, NegativeBinomial):  # its gamma-distributed rate stands for the log-normal one
        shape = family.size + score
        logs = np.log(shape / (family.size + family.mean)) - 0.5 / (shape + 0.5) + 0.5 / (family.size + 0.5)
        return logs / spread, score / shape
    assert isinstance(family, BoundedInteger)
    ruler = family.ruler()
    category = score - ruler.low
    has_ends = category > 0, category < len(ruler.cutpoints)
    lower, upper = ((lookup(ruler.cutpoints, category + side) - centre) / spread for side in (-1, 0))
    scale = log_interval("probit", lower, upper, *has_ends) + math.log(2 * math.pi) / 2
    below, above = (
        where(has, np.exp(-(end**2) / 2 - scale), 0) for has, end in zip(has_ends, (lower, upper), strict=True)
    )
    return below - above, (below - above) ** 2 + upper * above - lower * below
