"""The treatment effect if leaving depends on a patient's own latent course (Wu and Carroll 1988).

The score and the leaving share random effects. Each patient's latent score is a mean for the visit and arm, a multiple
of the baseline score, and a straight line of their own. Between two visits, the hazard of leaving is a rate for that
interval and arm, times a factor for the baseline and one for where the patient's own line has got to.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.data.names import listed
from trialwright.errors import InputError
from trialwright.estimation.fitting import fit
from trialwright.estimation.results.fit import Fit
from trialwright.expressions.functions import expit, lookup
from trialwright.expressions.graph import Value
from trialwright.families.bernoulli import Bernoulli
from trialwright.families.event import Event
from trialwright.families.family import Family
from trialwright.families.negative_binomial import NegativeBinomial
from trialwright.families.normal import Normal
from trialwright.modeling.model import Model, model
from trialwright.modeling.tracing import Tracer
from trialwright.studies.analyses.analysis import tail
from trialwright.studies.analyses.visit_scores import Arms, Visits, baselines, covariate_terms
from trialwright.studies.uncertainty.derived import delta_errors
from trialwright.workflows.schedule import Schedule

LEAST_SHARE = 0.1  # of the patients must leave early for an analysis to show this
_LEAST_VISITS = 3  # with fewer, a patient's own slope cannot be told from noise
_LEAST_EVENTS = 3  # for a rate of leaving to be estimated apart from its neighbour's
_NODES = 31
ASSUMPTION = (
    "The row assumes that each patient's scores follow a straight line of their own about the arm's mean, also after "
    "leaving, with normal intercepts and slopes; and that leaving depends on that line and the baseline, and not on "
    "the noise in any one score. The data cannot test this against dropout at random."
)


@dataclass(frozen=True, eq=False)
class InformativeDropout:
    table: pd.DataFrame  # a row for each active arm: estimate, se, lower, upper and p_value of the primary contrast
    hazard_ratio: tuple[
        float, float, float
    ]  # of leaving, for one standard deviation of the own line; with its interval
    fit: Fit

    def summary(self) -> dict[str, Any]:
        ratio = dict(zip(("estimate", "lower", "upper"), self.hazard_ratio, strict=True))
        return {"effects": self.table.to_dict("records"), "hazard_ratio": ratio, "assumes": ASSUMPTION}


def sensitivity_sentences(found: Mapping[str, InformativeDropout | None]) -> list[str]:
    """What the row says for each score, and what it assumes."""
    ratios = [
        "{:.2g} (95% interval {:.2g} to {:.2g})".format(*own.hazard_ratio) + f" for {score}" * (len(found) > 1)
        for score, own in found.items()
        if own is not None
    ]
    opening = "The row for informative dropout lets leaving depend on each patient's own latent course instead."
    finding = f"A course that is one SD higher multiplies the hazard of leaving by {listed(ratios)}."
    return [f"{opening} {finding} {ASSUMPTION}"] * bool(ratios)


def informative_dropout(
    schedule: Schedule, arms: Arms, positions: Sequence[int], covariates: Sequence[str], measure: str
) -> InformativeDropout:
    """The mean difference over the visits at these positions. `measure` is as in `tw.VisitRegression`."""
    plan = _Plan.of(schedule, arms, covariates, measure)
    found = fit(plan.model(), plan.data)
    if not found.converged:
        raise InputError("Its fit did not converge.")

    def effects(values: Any) -> np.ndarray:
        means = np.array([[plan.mean(values, arm, visit) for visit in positions] for arm in range(len(arms.levels))])
        return np.append((means[1:] - means[0]).mean(axis=1), values["association"] * plan.spread(values, -1))

    estimates, se = effects(found.values), delta_errors(found, effects, 1e-3)[0]
    if not (se[:-1] > 0).all():
        raise InputError("The data do not determine it.")
    degrees = max(found.subjects - len(arms.levels) - plan.terms.shape[1], 1)
    reach = special.stdtrit(degrees, 0.975) * se
    columns = {"estimate": estimates, "se": se, "lower": estimates - reach, "upper": estimates + reach}
    table = pd.DataFrame(columns)[:-1].assign(p_value=tail(estimates, se, "two-sided", 0, degrees)[:-1])
    table.insert(0, "arm", arms.levels[1:])
    ratio, lower, upper = np.exp(estimates[-1] + np.array([0, -1, 1]) * reach[-1]).tolist()
    return InformativeDropout(table, (ratio, lower, upper), found)


@dataclass(frozen=True, eq=False)
class _Plan:
    """Time runs to 1 at the last visit. Scores in points are standardised by `unit`, and so are the `terms`."""

    data: Data
    measure: str
    unit: float
    places: np.ndarray  # the visits' times
    terms: np.ndarray  # (subjects, terms): the baseline, if any, comes first
    has_baseline: bool
    starts: np.ndarray  # (arms, visits): rough latent means
    periods: np.ndarray  # (arms, visits): which rate of leaving leads up to each
    rates: np.ndarray

    @classmethod
    def of(cls, schedule: Schedule, arms: Arms, covariates: Sequence[str], measure: str) -> "_Plan":
        data, score = schedule.by_visit, schedule.score
        visits = Visits.of(data, score, None)
        if len(visits.labels) < _LEAST_VISITS:
            raise InputError(f"It needs {_LEAST_VISITS} visits after baseline.")
        scores, codes, before = visits.scores(data, score), arms.codes[schedule.subjects], baselines(data, score)
        exposure = visits.scores(data, schedule.exposure) if schedule.exposure else np.ones(scores.shape)
        has_baseline = bool(np.nanmax(np.append(before, -np.inf)) > np.nanmin(np.append(before, np.inf)))
        terms = [np.log1p(before) if measure == "rate" else before] * has_baseline + covariate_terms(data, covariates)
        frame = pd.DataFrame(np.reshape(terms, (len(terms), len(codes))).T)
        frame = frame.loc[:, frame.std() > 0]
        standard = ((frame - frame.mean()) / frame.std()).fillna(0).to_numpy()
        unit = 1.0
        if measure == "risk":
            scores = np.where(np.isnan(scores), np.nan, scores > np.nanmin(scores))
        elif measure == "rate":
            scores = np.round(scores)
        else:
            unit = float(np.nanstd(scores))
            scores = (scores - np.nanmean(scores)) / unit
        means = pd.DataFrame(scores / exposure).groupby(codes).mean().reindex(range(len(arms.levels))).to_numpy()
        if np.isnan(means).any():
            raise InputError("An arm has no scores at some visit.")
        starts = {"risk": special.logit(np.clip(means, 0.02, 0.98)), "rate": np.log(np.abs(means) + 1e-3)}.get(
            measure, means
        )

        count = scores.shape[1]
        last = np.where(~np.isnan(scores), np.arange(count), -1).max(axis=1)
        subjects, visit = np.nonzero(np.arange(count) <= last[:, None] + 1)
        left = visit > last[subjects]
        places, cells = visits.times / visits.times[-1], codes[subjects] * count + visit
        periods = _periods(np.bincount(cells, left, means.size).reshape(means.shape))
        own = periods.ravel()[cells]
        rates = np.bincount(own, left) / np.bincount(own, np.diff(places, prepend=0)[visit])
        columns = {"ID": subjects, "time": places[visit], "visit": visit, "arm": codes[subjects], "left": left * 1.0}
        columns |= {"score": scores[subjects, visit], "exposure": np.nan_to_num(exposure[subjects, visit], nan=1)}
        columns |= {f"term {k}": term[subjects] for k, term in enumerate(standard.T)}
        tidy = Data(pd.DataFrame(columns), ("ID",), "time")
        return cls(tidy, measure, unit, places, standard, has_baseline, starts, periods, rates)

    def model(self) -> Model:
        def shared_parameters(m: Tracer, time: Value, visit: Value, arm: Value, exposure: Value) -> dict[str, Family]:
            def by_visit(name: str, starts: Any, **bounds: float) -> Value:
                return lookup([m.parameter(f"{name}_{k}", start, **bounds) for k, start in enumerate(starts)], visit)

            means = [m.parameter(f"mean_{a}_{k}", start) for (a, k), start in np.ndenumerate(self.starts)]
            terms = [m.column(f"term {k}") for k in range(self.terms.shape[1])]
            own = m.random("level", 0.5) + m.random("slope", 0.4) * (time - 0.5)
            m.correlate("level", "slope")
            cell = arm * len(self.places) + visit
            latent = lookup(means, cell) + own
            for k, term in enumerate(terms):
                by_itself = k or not self.has_baseline
                latent += term * (m.parameter(f"term_{k}", 0) if by_itself else by_visit("baseline", 0 * self.places))
            score: Family
            if self.measure == "risk":
                score = Bernoulli(expit(latent))
            elif self.measure == "rate":
                score = NegativeBinomial(exposure * np.exp(latent), m.parameter("size", 5, lower=0))
            else:
                score = Normal(latent, by_visit("noise", 0.5 + 0 * self.places, lower=0))

            rates = [m.parameter(f"leaving_{k}", np.log(rate)) for k, rate in enumerate(self.rates)]
            risk = lookup([rates[period] for period in self.periods.flat], cell) + m.parameter("association", 0) * own
            if self.has_baseline:
                risk += m.parameter("leaving_baseline", 0) * terms[0]
            return {"score": score, "left": Event(np.exp(risk), interval=True)}

        return model(shared_parameters)

    def spread(self, values: Any, visit: int) -> float:
        """The standard deviation of the patients' own lines at a visit."""
        level, slope = values["sd_level"], values["sd_slope"] * (self.places[visit] - 0.5)
        return float(np.sqrt(max(level**2 + 2 * values["corr_level_slope"] * level * slope + slope**2, 0)))

    def mean(self, values: Any, arm: int, visit: int) -> float:
        """The mean score had all the patients been in this arm and stayed, less any constant."""
        names = [f"term_{k}" if k or not self.has_baseline else f"baseline_{visit}" for k in range(self.terms.shape[1])]
        latent = values[f"mean_{arm}_{visit}"] + self.terms @ [values[name] for name in names]
        if self.measure == "rate":
            return float(np.exp(latent + self.spread(values, visit) ** 2 / 2).mean())
        if self.measure == "risk":
            nodes, weights = special.roots_hermitenorm(_NODES)
            return float(
                expit(latent[:, None] + self.spread(values, visit) * nodes).mean(axis=0) @ weights / weights.sum()
            )
        return float(self.unit * latent.mean())


def _periods(events: np.ndarray) -> np.ndarray:
    """Which rate each arm and interval has. Arms share theirs if any has too few who left."""
    if events.sum(axis=1).min() < _LEAST_EVENTS:
        return np.tile(_joined(events.sum(axis=0)), (len(events), 1))
    own = np.array(list(map(_joined, events)))
    return own + np.append(0, np.cumsum(own[:-1, -1] + 1))[:, None]


def _joined(events: np.ndarray) -> np.ndarray:
    """A number for each interval, which neighbours share until they have events enough between them."""
    periods, number, held = [], 0, 0.0
    for k, count in enumerate(events):
        periods.append(number)
        if (held := held + count) >= _LEAST_EVENTS and events[k + 1 :].sum() >= _LEAST_EVENTS:
            number, held = number + 1, 0.0
    return np.array(periods)
