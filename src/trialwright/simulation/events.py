"""Draws the times of events, and gives each its row.

Given the past, a row's interval holds a Poisson number of events, which are spread evenly over its cumulative hazard.
An event that changes what follows, by ending follow-up or because the model reads it, settles its subject only up to
its own time. The subject is then run again with the same random effects and noise, and the rest is drawn afresh.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from trialwright.data.names import fold
from trialwright.data.tidy.runs import rows_of, runs
from trialwright.errors import InputError
from trialwright.expressions.columns import Number, Observed, OfEndpoint
from trialwright.expressions.graph import Expression, leaves
from trialwright.families.event import EventRecord
from trialwright.modeling.evaluation import structure_roots
from trialwright.modeling.hazards.accumulation import events_of, record_of, risk_start, row_hazard, waiting_state
from trialwright.modeling.hazards.records import up_to_last_record
from trialwright.modeling.history import Subjects, along_rows
from trialwright.modeling.model import Model
from trialwright.modeling.structure import TIME, Structure
from trialwright.simulation.added_rows import insertion, moved_back, rearranged
from trialwright.simulation.scores import score_leaves, scores_at

MOST_EVENTS = 20_000_000  # in one trial
MOST_IN_TURN = 5_000  # of one subject, where each event changes what follows
_TOLERANCE = 1e-9  # of the cumulative hazard at an event's time, and of that time
_MOST_STEPS = 100


@dataclass(frozen=True, eq=False)
class Histories:
    """Subjects' rows with those of their events. The scores go on after the end of follow-up."""

    starts: np.ndarray
    source: np.ndarray  # the given row that each copies
    added: np.ndarray
    times: np.ndarray
    scores: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]
    followed: np.ndarray  # false after an event that ends follow-up


@dataclass(frozen=True, eq=False)
class _Unsettled:
    """Some of the subjects, part of the way through their histories."""

    subjects: Subjects
    source: np.ndarray
    added: np.ndarray
    uniforms: dict[str, np.ndarray]  # for an event of exact time, 1 on its rows and 0 on its other records
    open: np.ndarray  # the rows whose intervals are still to be drawn
    followed: np.ndarray

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.subjects.starts) - 1), np.diff(self.subjects.starts))

    def take(self, who: np.ndarray) -> "_Unsettled":
        starts, rows = rows_of(self.subjects.starts, who)
        uniforms = {name: values[rows] for name, values in self.uniforms.items()}
        subjects = _part(self.subjects, who, starts, rows)
        return _Unsettled(subjects, self.source[rows], self.added[rows], uniforms, self.open[rows], self.followed[rows])


def exact_events(structure: Structure) -> list[str]:
    return [name for name, event in events_of(structure).items() if not event.interval]


def draw_events(
    model: Model, subjects: Subjects, uniforms: Mapping[str, np.ndarray], generator: np.random.Generator, recorded: bool
) -> Histories:
    """Each event is at risk up to its last row that has a uniform number."""
    structure, size = model.structure, int(subjects.starts[-1])
    exact, outputs = exact_events(structure), list(structure.outputs.values())
    extras = [
        *(row_hazard(structure, name)[0] for name in exact),
        *map(risk_start, map(events_of(structure).__getitem__, exact)),
    ]
    extras += [*score_leaves(structure), *outputs]
    none_yet = {**uniforms, **{name: 0 * uniforms[name] for name in exact}}
    everything = np.ones(size, dtype=bool)
    state = _Unsettled(subjects, np.arange(size), ~everything, none_yet, everything, everything)
    parts: list[list[np.ndarray]] = []
    for _ in range(MOST_IN_TURN):
        scores, found = scores_at(model, state.subjects, state.uniforms, recorded, extras)
        following, changed = _with_next_events(model, state, scores, dict(zip(extras, found, strict=True)), generator)
        own = [state.source, state.added, state.subjects.columns[TIME], state.followed, *scores.values()]
        settled = ~changed[state.owners]
        parts.append([values[settled] for values in (*own, *found[len(extras) - len(outputs) :])])
        if not changed.any():
            break
        state = following.take(np.flatnonzero(changed))
    else:
        raise InputError(
            f"A simulated subject has over {MOST_IN_TURN:,} events, the limit for a model that reads its own events "
            "or carries a state. Check the hazard's units, or model counts."
        )
    order = np.argsort(np.concatenate([part[0] for part in parts]), kind="stable")
    source, added, times, followed, *rest = (np.concatenate(own)[order] for own in zip(*parts, strict=True))
    scores = dict(zip(scores, rest, strict=False))
    named = dict(zip(structure.outputs, rest[len(scores) :], strict=True))
    return Histories(np.searchsorted(source, subjects.starts), source, added, times, scores, named, followed)


def _with_next_events(
    model: Model,
    state: _Unsettled,
    scores: Mapping[str, np.ndarray],
    found: Mapping[Expression, np.ndarray],
    generator: np.random.Generator,
) -> tuple[_Unsettled, np.ndarray]:
    """The subjects with their events up to the first that changes what follows; and which of them have any."""
    structure, owners, clock = model.structure, state.owners, state.subjects.columns[TIME]
    events, count = events_of(structure), len(state.subjects.starts) - 1
    known = replace(
        state.subjects, columns={**state.subjects.columns, **{item: found[item] for item in score_leaves(structure)}}
    )
    candidates = []
    for kind, (name, event) in enumerate(events.items()):
        at_risk = state.open & up_to_last_record(state.subjects.starts, state.uniforms[name])
        if event.interval:
            rows = _firsts(np.flatnonzero(at_risk & (scores[name] == 1) & (not event.repeated)), owners)
            times = clock[rows]
        else:
            increments = np.where(at_risk, found[row_hazard(structure, name)[0]], 0)
            check_hazards(name, increments, clock)
            rows, targets = _crossings(increments, owners, not _interrupts(structure, name), generator)
            times = crossing_times(model, name, known, rows, targets, increments[rows], found[risk_start(event)][rows])
        candidates.append((rows, times, np.full(len(rows), kind)))
    rows, times, kinds = map(np.concatenate, zip(*candidates, strict=True))
    order = np.lexsort((times, rows))
    rows, times, kinds = rows[order], times[order], kinds[order]
    interrupts, exact, ends = (
        np.array(flags)[kinds]
        for flags in zip(
            *((_interrupts(structure, name), not own.interval, own.is_terminal) for name, own in events.items()),
            strict=True,
        )
    )
    earlier = interrupts.cumsum() - interrupts
    happen = earlier == earlier[np.searchsorted(owners[rows], owners[rows])]
    rows, times, kinds, interrupts, exact, ends = (own[happen] for own in (rows, times, kinds, interrupts, exact, ends))

    starts, source, new = insertion(state.subjects.starts, rows[exact])
    places = np.flatnonzero(~new)[rows]
    places[exact] = np.flatnonzero(new)

    def after(which: np.ndarray) -> np.ndarray:
        last = np.full(count, len(source))
        last[owners[rows[which]]] = places[which]
        return np.arange(len(source)) > last[owners[source]]

    ended = after(ends)
    uniforms = {name: np.where(new, np.nan, values[source]) for name, values in state.uniforms.items()}
    for kind, (name, event) in enumerate(events.items()):
        own, at_risk = uniforms[name], up_to_last_record(starts, uniforms[name])
        if not event.interval:
            own[places[ends & at_risk[places] & np.isnan(own[places])]] = 0  # a competing cause is censored there
            own[places[kinds == kind]] = 1
        own[ended if event.repeated else ended | after(kinds == kind)] = np.nan
    observed = {name: ~np.isnan(values) for name, values in uniforms.items()}
    subjects = rearranged(state.subjects, starts, source, new, times[exact], observed)
    added, followed = state.added[source] | new, state.followed[source] & ~ended
    following = _Unsettled(subjects, state.source[source], added, uniforms, after(interrupts) & ~ended, followed)
    return following, np.bincount(owners[rows], minlength=count) > 0


def check_hazards(name: str, increments: np.ndarray, times: np.ndarray) -> None:
    if not (valid := (increments >= 0) & (increments < np.inf)).all():
        raise InputError(
            f"The hazard of {name} is negative or undefined before time {times[valid.argmin()]:g} for some "
            "simulated subjects. Keep it positive, as np.exp(...) does."
        )


@lru_cache(maxsize=256)
def _interrupts(structure: Structure, name: str) -> bool:
    """Whether an event changes what follows it. Any new row may move a state of the model's own."""
    event = events_of(structure)[name]
    labels = [item.label for item in leaves(structure_roots(structure), "column")]
    read = [
        label.name for label in labels if isinstance(label, OfEndpoint | Number) and not isinstance(label, Observed)
    ]
    carries = any(not state.startswith(tuple(f"{own}." for own in structure.endpoints)) for state in structure.states)
    return not event.repeated or (not event.interval and (carries or fold(name) in map(fold, read)))


def _crossings(
    increments: np.ndarray, owners: np.ndarray, all_of_them: bool, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The row of each event, or of each subject's first, and how much of that row's hazard comes before it."""
    if not all_of_them:
        waits = generator.standard_exponential(len(increments))
        rows = _firsts(np.flatnonzero(waits < increments), owners)
        return rows, waits[rows]
    if increments.sum() > MOST_EVENTS:
        raise InputError(f"That would be {increments.sum():.3g} simulated events, and the limit is {MOST_EVENTS:,}.")
    rows = np.repeat(np.arange(len(increments)), generator.poisson(increments))
    return rows, increments[rows] * (1 - generator.random(len(rows)))


@np.errstate(all="ignore")
def crossing_times(
    model: Model,
    name: str,
    known: Subjects,
    rows: np.ndarray,
    targets: np.ndarray,
    increments: np.ndarray,
    begins: np.ndarray,
) -> np.ndarray:
    """When the hazard since the row before reaches each target.

    Newton's method on the logs of both is exact for a Weibull hazard from time 0. A step that would leave the bracket
    halves it instead.
    """
    structure, wanted = model.structure, row_hazard(model.structure, name)
    who = np.searchsorted(known.starts, rows, "right") - 1
    waiting = set(map(waiting_state, events_of(structure)))
    firsts = known.starts[who] if structure.following().keys() - waiting or structure.compartments else rows
    low, high = np.zeros(len(rows)), known.columns[TIME][rows] - begins
    least = np.minimum(np.maximum(1e-13 * begins, 1e-300), high / 2)  # which still makes a later time
    waits, going = np.maximum(high * targets / increments, least), np.arange(len(rows))
    for _ in range(_MOST_STEPS):
        if not len(going):
            break
        starts, history = runs(firsts[going], rows[going] + 1 - firsts[going])
        subjects = moved_back(_part(known, who[going], starts, history), begins[going] + waits[going])
        values = along_rows(model, subjects, wanted)
        reached, hazard = (values[item][starts[1:] - 1] for item in wanted)
        wait, excess = waits[going], np.log(reached / targets[going])
        low[going], high[going] = np.where(excess < 0, wait, low[going]), np.where(excess < 0, high[going], wait)
        step = wait * np.exp(-excess * reached / (wait * hazard))
        inside = (step >= low[going]) & (step <= high[going])
        waits[going] = np.maximum(np.where(inside, step, (low[going] + high[going]) / 2), least[going])
        # After a step that starts from the root of the tolerance, the error is within it.
        close = (inside & (np.abs(excess) < _TOLERANCE**0.5)) | (np.abs(waits[going] - wait) <= _TOLERANCE * wait)
        going = going[~close]
    return begins + waits


def given_records(
    model: Model,
    subjects: Subjects,
    uniforms: Mapping[str, np.ndarray],
    records: Mapping[str, np.ndarray],
    recorded: bool,
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], np.ndarray]:
    """Scores and outputs on the same rows, where events are as recorded, or else never happen.

    Also the log-likelihood of each row's records, by which such subjects are weighted to stand for those observed.
    """
    structure, events = model.structure, events_of(model.structure)
    forced = {name: 0 * uniforms[name] + records.get(name, 0) for name in events}
    parts = [record_of(structure, name) for name in records]
    extras = [item for part in parts for item in (part.hazard, part.accumulated)]
    scores, found = scores_at(model, subjects, {**uniforms, **forced}, recorded, [*extras, *structure.outputs.values()])
    logs = np.zeros(subjects.starts[-1])
    with np.errstate(all="ignore"):
        for k, name in enumerate(records):
            own = EventRecord(found[2 * k], found[2 * k + 1], events[name].interval).log_probability(forced[name])
            logs += np.where(np.isnan(forced[name]), 0, own)
    return scores | forced, dict(zip(structure.outputs, found[len(extras) :], strict=True)), logs


def _part(subjects: Subjects, who: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> Subjects:
    columns = {item: values[rows] for item, values in subjects.columns.items()}
    return Subjects(starts, columns, subjects.effects[:, who], subjects.classes[:, who], subjects.tolerance)


def _firsts(rows: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Each subject's first among these rows."""
    return rows[np.diff(owners[rows], prepend=-1) != 0]
