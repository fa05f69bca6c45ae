"""Kaplan and Meier's curves of a trial, and of trials simulated like it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.expressions.graph import as_expression
from trialwright.families.event import Event
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.modeling.inputs import on_rows
from trialwright.modeling.model import Model
from trialwright.simulation.trials import trials_like
from trialwright.studies.analyses.survival.risk_sets import RiskSets, Spells, spells_of

EVENT_KINDS = ("survival", "events")
_POINTS = 40
_ENTRY = "time of entry"
_LEAST_AT_RISK = 5  # a curve is compared for as long as so many are followed


@dataclass(frozen=True, eq=False)
class Curves:
    """An event's curve at some times in each stratum: the share free of it or, with `counts`, its mean number."""

    name: str
    event: Event
    counts: bool
    strata: np.ndarray  # each observed subject's, or -1
    points: pd.DataFrame  # stratum, x, statistic, n

    @classmethod
    def of(
        cls, data: Data, name: str, event: Event, counts: bool, strata: np.ndarray, times: np.ndarray | None
    ) -> "Curves":
        """By default the times are evenly spaced, or are the visits of an event that is found only at those."""
        spells, subjects = _spells(data, name, event, counts)
        rows = []
        for stratum in np.unique(strata[strata >= 0]):
            own = spells.take(strata[subjects] == stratum)
            ends = np.sort(own.stop[np.diff(subjects[strata[subjects] == stratum], append=-1) != 0])
            if not len(ends):
                continue
            chosen = times
            if chosen is None:
                last = ends[max(len(ends) - _LEAST_AT_RISK, len(ends) // 2)]
                visits = np.unique(data.times[(data.times > 0) & (data.times <= last) & ~np.isnan(data.observed(name))])
                few = event.interval and len(visits) <= _POINTS
                chosen = visits if few else np.linspace(0, last, _POINTS + 1)[1:]
            at_risk = np.searchsorted(np.sort(own.start), chosen) - np.searchsorted(np.sort(own.stop), chosen)
            rows += [
                (stratum, time, "events" if counts else "survival", n)
                for time, n in zip(chosen, at_risk, strict=True)
                if n
            ]
        return cls(name, event, counts, strata, pd.DataFrame(rows, columns=["stratum", "x", "statistic", "n"]))

    def values(self, trials: Data) -> np.ndarray:
        """(trials, points), from data that hold the subjects of one trial after another."""
        spells, subjects = _spells(trials, self.name, self.event, self.counts)
        trial, place = np.divmod(subjects, len(self.strata))
        kept, size, count = self.strata[place] >= 0, self.strata.max() + 1, (len(trials.starts) - 1) // len(self.strata)
        sets, ones = RiskSets.of(spells.take(kept), (trial * size + self.strata[place])[kept]), np.ones(kept.sum())
        steps = sets.with_event(ones) / sets.at_risk(ones)
        steps = steps if self.counts else np.log(np.maximum(1 - steps, 1e-30))
        times, positions = np.unique(self.points["x"], return_inverse=True)
        cells = sets.strata * (len(times) + 1) + np.searchsorted(times, sets.times)
        totals = np.bincount(cells, steps, count * size * (len(times) + 1)).reshape(count, size, -1).cumsum(axis=2)
        found = totals[:, self.points["stratum"].to_numpy(int), positions]
        return found if self.counts else np.exp(found)


def survival_checks(
    model: Model,
    data: Data,
    wanted: Sequence[tuple[str, str]],
    strata: np.ndarray,
    bins: Any,
    replicates: int,
    seed: int,
    **entry: Any,
) -> dict[tuple[str, str], tuple[Curves, np.ndarray]]:
    """For each event and kind, its curves' values, (1 + replicates, points), with the observed trial first."""
    if not wanted:
        return {}
    events, own = events_of(model.structure), np.maximum.reduceat(strata, data.starts[:-1])
    if ((strata >= 0) & (strata != own[data.row_subjects])).any():
        raise InputError("A survival curve is stratified by columns that do not change within a subject.")
    times = np.unique(bins).astype(float) if np.ndim(bins) else None
    curves = {(name, kind): Curves.of(data, name, events[name], kind == "events", own, times) for name, kind in wanted}
    values: dict[tuple[str, str], list[np.ndarray]] = {key: [] for key in curves}
    for trials in chain(
        [data], trials_like(model, data, replicates, np.random.default_rng([seed, *b"events"]), **entry)
    ):
        for key, each in curves.items():
            values[key].append(each.values(trials))
    return {key: (each, np.vstack(values[key])) for key, each in curves.items()}


def with_entry(data: Data, event: Event) -> tuple[Data, str | None]:
    """The data with a column of the event's times of entry, and its name; None if all are at risk from time 0."""
    if event.entry is None:
        return data, None
    times = np.broadcast_to(on_rows([as_expression(event.entry)], data)[0], len(data))
    return data.with_columns(**{_ENTRY: times}), _ENTRY


def _spells(data: Data, name: str, event: Event, counts: bool) -> tuple[Spells, np.ndarray]:
    """Also each one's subject."""
    data, entry = with_entry(data, event)
    spells = spells_of(data, name, entry, True if counts else "first")
    return spells, data.row_subjects[spells.rows]
