"""What becomes of the scores after an event, by the strategy for its reason."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.data.columns import plain
from trialwright.data.names import counted, fold, listed
from trialwright.errors import InputError, suggestion
from trialwright.simulation.stopping import DROPOUT, REASON, STOPPED
from trialwright.simulation.trials import SimulatedData
from trialwright.studies.analyses.intercurrent.events import Events, Intercurrent, after_last
from trialwright.studies.analyses.visit_scores import Visits, baselines

AT_RANDOM, HYPOTHETICAL, NON_RESPONDER = "at-random", "hypothetical", "non-responder"
TREATMENT_POLICY, JUMP, COPY, INCREMENTS = "treatment-policy", "jump-to-reference", "copy-reference", "copy-increments"
BY_REFERENCE = (JUMP, COPY, INCREMENTS)
STRATEGIES = (AT_RANDOM, HYPOTHETICAL, NON_RESPONDER, TREATMENT_POLICY, *BY_REFERENCE)
OTHERS = "*"  # the key of a mapping that stands for every reason that it does not name
Strategy = str | Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Courses:
    """Each subject's scores, as the estimand has them."""

    scores: np.ndarray  # (subjects, visits); NaN where missing, set aside, or a non-responder's
    non_responses: np.ndarray  # (subjects, visits): what a non-responder counts as having scored; NaN elsewhere
    assumptions: np.ndarray  # by which each subject's missing scores are imputed, as a position in STRATEGIES
    firsts: np.ndarray  # the first visit for which that holds; the number of visits if there is none
    ends: np.ndarray  # the first visit after any event, or after the last score
    notes: tuple[str, ...]

    @property
    def counted(self) -> np.ndarray:
        """The scores, with those of non-responders."""
        return np.where(np.isnan(self.non_responses), self.scores, self.non_responses)

    def of_subjects(self, kept: np.ndarray) -> "Courses":
        arrays = (self.scores, self.non_responses, self.assumptions, self.firsts, self.ends)
        scores, non_responses, assumptions, firsts, ends = (own[kept] for own in arrays)
        return Courses(scores, non_responses, assumptions, firsts, ends, self.notes)

    def after(self, *assumptions: str) -> np.ndarray:
        """(subjects, visits): where one of these holds."""
        holds = np.isin(self.assumptions, [STRATEGIES.index(name) for name in assumptions])
        return holds[:, None] & (np.arange(self.scores.shape[1]) >= self.firsts[:, None])


def checked_strategy(strategy: Any) -> Strategy:
    """With each name in its own spelling."""

    def checked(name: Any) -> str:
        if (spelt := fold(name).replace(" ", "-").replace("_", "-")) not in STRATEGIES:
            raise InputError(f"There is no strategy {name!r}. {suggestion(spelt, STRATEGIES)}")
        return spelt

    if isinstance(strategy, Mapping):
        return {plain(reason): checked(name) for reason, name in strategy.items()}
    return checked(strategy)


def strategy_for(strategy: Strategy, reason: str) -> str | None:
    """Leaving the trial for no recorded reason is at random, unless a mapping names it."""
    if isinstance(strategy, str):
        return strategy
    given = {fold(key): name for key, name in strategy.items()}
    return given.get(fold(reason), given.get(OTHERS, AT_RANDOM if reason == DROPOUT else None))


def courses_of(
    data: Data,
    score: str,
    visits: Visits,
    intercurrent: Intercurrent | None,
    strategy: Strategy,
    stated_score: float | None,
) -> Courses:
    """A hypothetical or non-responder event ends a subject's scores. Before that, the first event that says how to
    impute does so."""
    scores = visits.scores(data, score)
    (subjects, count), lasts = scores.shape, after_last(~np.isnan(scores))
    events = _events(data, visits, intercurrent, strategy, lasts)
    lasts[events.ongoing] = count  # they have not left, so their later scores are missing at random and not shifted
    chosen = _chosen(strategy, events.names, np.unique(events.reasons).tolist())
    kinds = np.array([STRATEGIES.index(name) for name in chosen], dtype=np.int64)[events.reasons]

    def earliest(names: Sequence[str], before: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each subject's first event of these strategies: its visit, and its strategy."""
        among = np.isin(kinds, [STRATEGIES.index(name) for name in names]) & (events.firsts < before[events.subjects])
        who, at = np.unique(events.subjects[among], return_index=True)
        firsts, own = np.full(subjects, count), np.zeros(subjects, dtype=np.int64)
        firsts[who], own[who] = events.firsts[among][at], kinds[among][at]
        return firsts, own

    stops, endings = earliest([HYPOTHETICAL, NON_RESPONDER], np.full(subjects, count))
    firsts, assumptions = earliest([TREATMENT_POLICY, *BY_REFERENCE], stops)
    ended = np.arange(count) >= stops[:, None]
    failed = ended & (endings == STRATEGIES.index(NON_RESPONDER))[:, None]
    notes = _notes(events, chosen, int((ended & ~failed & ~np.isnan(scores)).sum()), lasts < count)
    non_responses = np.full(scores.shape, np.nan)
    if failed.any():
        values, note = non_response(data, score, scores, stated_score)
        non_responses, notes = np.where(failed, values, np.nan), [*notes, note]
    ends = np.minimum(earliest(STRATEGIES, np.full(subjects, count))[0], lasts)
    return Courses(np.where(ended, np.nan, scores), non_responses, assumptions, firsts, ends, tuple(notes))


def _events(
    data: Data, visits: Visits, intercurrent: Intercurrent | None, strategy: Strategy, lasts: np.ndarray
) -> Events:
    """Where none are recorded, or the strategy names it, leaving the trial is the event."""
    if intercurrent is None and isinstance(data, SimulatedData) and {STOPPED, REASON} <= set(data.frame.columns):
        intercurrent = Intercurrent(STOPPED, REASON)
    nobody = np.zeros(0, dtype=np.int64)
    events = intercurrent.find(data, visits) if intercurrent else Events(nobody, nobody, nobody, (), nobody)
    if intercurrent and not (isinstance(strategy, Mapping) and DROPOUT in map(fold, strategy)):
        return events
    left = np.setdiff1d(np.flatnonzero(lasts < len(visits.labels)), np.append(events.subjects, events.ongoing))
    names = events.names if DROPOUT in events.names else (*events.names, DROPOUT)
    reasons = np.append(events.reasons, np.full(len(left), names.index(DROPOUT)))
    if intercurrent is None and isinstance(strategy, Mapping) and not {DROPOUT, OTHERS} & set(map(fold, strategy)):
        raise InputError(
            f"The strategy is by reason ({listed(strategy)}), so say where the reasons are: "
            'events=tw.Intercurrent(reason="COLUMN") (--event-reason COLUMN).'
        )
    subjects, firsts = np.append(events.subjects, left), np.append(events.firsts, lasts[left])
    return Events(subjects, firsts, reasons, names, events.ongoing)


def _chosen(strategy: Strategy, reasons: Sequence[str], occurring: Sequence[int]) -> list[str]:
    """Each reason's strategy. A key that is nearly a reason must not leave that one to the wildcard."""
    chosen = [strategy_for(strategy, reason) for reason in reasons]
    if isinstance(strategy, Mapping):
        keys, unnamed = set(map(fold, strategy)), {fold(reasons[k]): reasons[k] for k in occurring}
        for key in keys.difference(map(fold, reasons)):
            if near := get_close_matches(key, unnamed.keys() - keys, n=1, cutoff=0.85):
                raise InputError(f"No event has the reason {key!r}. Did you mean {unnamed[near[0]]!r}?")
    if lacking := [repr(reasons[k]) for k in occurring if chosen[k] is None]:
        raise InputError(f'There is no strategy for {listed(lacking)}. Add each, or "{OTHERS}" for all other reasons.')
    return [name or AT_RANDOM for name in chosen]


def _notes(events: Events, chosen: Sequence[str], set_aside: int, left: np.ndarray) -> list[str]:
    sizes = np.bincount(events.reasons, minlength=len(chosen))
    each = [
        f"{reason}, {size:,} ({name})" for reason, size, name in zip(events.names, sizes, chosen, strict=True) if size
    ]
    notes = [f"Events before the last visit: {'; '.join(each) or 'none'}."]
    if set_aside:
        notes.append(f"Set aside {counted(set_aside, 'score')} seen after a hypothetical event.")
    if unrecorded := int(left.sum() - left[np.unique(events.subjects)].sum()):
        notes.append(
            f"The last score is missing with no event in {counted(unrecorded, 'subject')}, taken as at random."
        )
    return notes


def non_response(data: Data, score: str, scores: np.ndarray, stated: float | None) -> tuple[Any, str]:
    """The score that a non-responder counts as having, and a note that says so."""
    if stated is not None or np.isin(scores[~np.isnan(scores)], (0, 1)).all():
        return stated or 0.0, f"A non-responder counts as {plain(stated or 0)}."
    if not data.has_baseline(score) or data.time is None:
        raise InputError(
            f"A non-responder keeps their baseline score, but {score} has none. Give the score that one counts as "
            "having with non_response= (--non-response), which is 0 for a change from baseline."
        )
    return baselines(data, score)[:, None], "A non-responder counts as back at their baseline score."
