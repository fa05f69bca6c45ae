"""Adjusts a pilot's visit model until its trials have the pilot's effect and precision.

Maximum likelihood fits the bulk of the scores. Power depends on their means and variances, which a model that is only
roughly right can miss by a tenth; and the sample size goes with the square of that.
"""

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.modeling.model import Model
from trialwright.simulation.design import Design
from trialwright.simulation.trials import simulate_arms
from trialwright.studies.analyses.visit_scores import Visits, arms_of, baselines
from trialwright.workflows.visit_fit import VisitFit

_ROWS = 60_000  # of each simulation
_ROUGH_ROWS = 10_000  # of most of those for the means, whose random numbers are always the same
_LEAST_TRIALS, _MOST_TRIALS = 30, 300
_ROUNDS = 6
_EXACT_ROUNDS = (2, 5)  # in which a whole simulation shows how far those random numbers put the means off
_MOST_WIDENING = 1.5  # by this factor a noise may change, either way: on a short scale it has little say in the spread
_DEPENDENT = 1e-10  # a direction with this share of the greatest information has none
_NUDGE = 0.2  # in noise standard deviations; also half the longest step


def matched(chosen: VisitFit, means: pd.DataFrame, complete: Design, like_pilot: Design) -> Model:
    """At each visit, moves each arm's mean, the slope on the baseline and the noise, all at once and by simulation.

    means: the arms' `estimate` at each `time` had nobody left, which trials of the `complete` design are to have.
    like_pilot: the design whose trials, of the pilot's size, are to have its slopes and residual spreads.
    """
    plan, model, data = chosen.plan, chosen.fit.model, chosen.schedule.by_visit
    levels, later = list(complete.arms), means[means["time"] > 0]
    wanted = later.pivot(index="arm", columns="time", values="estimate").reindex(levels).to_numpy()
    drugs = {level: drug for drug, level in plan.terms.drugs.items()}
    slopes, spreads = _regressions(data, plan.score, plan.terms.control, 1)
    trials = min(max(_ROWS // len(data), _LEAST_TRIALS), _MOST_TRIALS) if len(data) < _ROWS else 1

    def values(stem: str) -> np.ndarray:
        return np.array([model.values[name] for name in plan.names(stem)])

    def moved(stem: str, to: np.ndarray) -> Model:
        pairs = zip(plan.names(stem), to.tolist(), strict=True)
        return model.update({name: own for name, own in pairs if np.isfinite(own) and name not in model.fixed})

    def mean_scores(model: Model, arm: int, rows: int = _ROUGH_ROWS) -> np.ndarray:
        """Every arm gets the same random numbers."""
        counts = rows // len(plan.times) * (np.arange(len(levels)) == arm)
        trial = simulate_arms(model, complete, counts, np.random.default_rng(0))
        rates = trial.observed(plan.score) / (trial.numbers(plan.terms.exposure) if plan.terms.exposure else 1)
        return rates.reshape(-1, len(plan.times))[:, plan.has_baseline :].mean(axis=0)

    fitted_noise, luck = values("noise"), np.zeros_like(wanted)
    for turn in range(_ROUNDS):
        noise, control = values("noise"), mean_scores(model, 0)
        nudged = mean_scores(moved("mean", values("mean") + _NUDGE * noise), 0)
        latent_a_point = _NUDGE * noise / np.where(nudged > control, nudged - control, np.nan)
        longest = 2 * _NUDGE * noise
        rough = np.array([control, *(mean_scores(model, arm) for arm in range(1, len(levels)))])
        if turn in _EXACT_ROUNDS:
            luck = rough - [mean_scores(model, arm, _ROWS) for arm in range(len(levels))]
        steps = np.nan_to_num(np.clip((wanted - rough + luck) * latent_a_point, -longest, longest))
        if turn < _ROUNDS - 2:  # the last rounds settle the means alone
            counts = like_pilot.allocate(len(data.subjects)) * trials
            trial = simulate_arms(model, like_pilot, counts, np.random.default_rng(0))
            own_slopes, own_spreads = _regressions(trial, plan.score, plan.terms.control, trials)
            wider = noise * spreads / np.where(own_spreads > 0, own_spreads, np.nan)
            model = moved("noise", np.clip(wider, fitted_noise / _MOST_WIDENING, fitted_noise * _MOST_WIDENING))
            if plan.has_baseline:
                model = moved(
                    "slope", values("slope") + np.clip((slopes - own_slopes) * latent_a_point, -longest, longest) / 2
                )
        model = moved("mean", values("mean") + steps[0])
        for level, step in zip(levels[1:], steps[1:], strict=True):
            model = moved(drugs[level], values(drugs[level]) + step - steps[0])
    return model


def _regressions(data: Data, score: str, control: str | None, trials: int) -> tuple[np.ndarray, np.ndarray]:
    """Each visit's slope on the standardised baseline and residual sd, given the arm, on average over the trials.

    Subjects are dealt into so many trials, since the sd of a heavy-tailed score is usually smaller in a small one.
    """
    scores, arms = Visits.of(data, score, None).scores(data, score), arms_of(data, None, control).codes
    before = pd.Series(baselines(data, score))
    dealt = np.arange(len(arms)) % trials
    spreads_before = before.groupby(dealt).transform("std")
    before = ((before - before.mean()) / spreads_before.where(spreads_before > 0)).fillna(0)
    terms = np.column_stack([before, np.eye(arms.max() + 1)[arms]])
    padding = ((0, -len(arms) % trials), (0, 0))
    terms = np.pad(terms, padding).reshape(-1, trials, 1, terms.shape[1]).transpose(1, 2, 0, 3)
    scores = np.pad(scores, padding, constant_values=np.nan).reshape(-1, trials, scores.shape[1]).transpose(1, 2, 0)
    seen, scores = ~np.isnan(scores), np.nan_to_num(scores)[..., None]  # by trial, visit and subject
    crossed = (terms := terms * seen[..., None]).mT @ terms
    inverse = np.linalg.pinv(crossed, _DEPENDENT, hermitian=True)
    coefficients, spare = (
        inverse @ (terms.mT @ scores),
        seen.sum(axis=2) - np.round((inverse * crossed).sum(axis=(2, 3))),
    )
    squares = ((scores - terms @ coefficients) ** 2).sum(axis=(2, 3))
    found = np.stack([coefficients[:, :, 0, 0], np.sqrt(squares / np.maximum(spare, 1))], axis=2)
    found[spare < 1] = np.nan
    slopes, spreads = np.ma.masked_invalid(found).mean(axis=0).filled(np.nan).T
    return slopes, spreads
