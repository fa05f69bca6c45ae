"""Trials simulated like the observed one."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from trialwright.chunks import chunks
from trialwright.data import Data
from trialwright.data.names import listed
from trialwright.diagnostics.concentrations import concentrations
from trialwright.diagnostics.dropout import Leaving, Pool, leaving_from
from trialwright.errors import InputError
from trialwright.families.censored import uncensored
from trialwright.families.family import Family
from trialwright.modeling.hazards.accumulation import events_of
from trialwright.modeling.inputs import checked_scores
from trialwright.modeling.limits import Limits, limits_of
from trialwright.modeling.model import Model
from trialwright.output.progress import tracked
from trialwright.reuse import can_keep, reused
from trialwright.simulation.cohort import LOG_WEIGHT
from trialwright.simulation.dropout import Rule
from trialwright.simulation.trials import simulate_scores
from trialwright.studies.arguments import check_count

LEAST_REPLICATES, MOST_REPLICATES = 20, 100_000
_SCORES_AT_ONCE = 4_000_000
_MOST_FOR_SHARES = 7  # categories
_INSIDE = 1e-6  # of a limit, which single precision can still tell from it
_SHORT = 2**14  # scores below it, and their differences, fit in 16 bits
_LEAST_POOL = 250  # of trials to resample from


@dataclass(frozen=True, eq=False)
class Trials:
    """Each simulated subject has the visits of an observed one, so every statistic has the same scores behind it."""

    model: Model
    data: Data
    replicates: int
    seed: int
    entry: Rule | None = None
    screening: float | None = None
    leaving: Leaving | None = None
    concentrations: tuple[str, ...] = ()
    dropout: Any = True  # as it was asked for

    @classmethod
    def like(
        cls, model: Model, data: Data, replicates: int, seed: int, entry: Any, screening: float | None, dropout: Any
    ) -> "Trials":
        check_count("seed", seed, 0, 2**63)
        if entry is not None and not callable(entry):
            raise InputError('entry= is a function, such as lambda visit: visit["DV"] >= 13.')
        events = events_of(model.structure)
        scores = [name for name in checked_scores(model.structure, data) if name not in events]
        sampled = tuple(concentrations(model, data))
        clinical = [name for name in scores if name not in sampled]
        if scores and events and dropout is True:
            leaving: Leaving | None = _modelled(data, events)
        elif clinical or (scores and dropout is not True):
            leaving = leaving_from(data, [*clinical, *scores][0], dropout)
        else:  # The protocol ends a concentration's sampling, often sooner after a lower dose. That is no dropout.
            leaving = None
        return cls(model, data, replicates, seed, entry, screening, leaving, sampled, dropout)

    @cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """The data's rows that observe each endpoint but the events."""
        names = [name for name in self.model.structure.endpoints if name not in events_of(self.model.structure)]
        return {name: np.flatnonzero(~np.isnan(self.data.observed(name))) for name in names}

    @cached_property
    def whole(self) -> dict[str, bool]:
        """Whether each endpoint's scores are whole numbers."""
        endpoints = self.model.structure.endpoints
        return {name: is_whole(endpoints[name], self.data.observed(name)[rows]) for name, rows in self.rows.items()}

    @property
    def notes(self) -> tuple[str, ...]:
        entered = [] if self.entry is None else ["Simulated subjects met the entry criteria."]
        return (*entered, *([] if self.leaving is None else [self.leaving.note]))

    def observed(self) -> dict[str, np.ndarray]:
        """The real trial, as a batch of one."""
        scores = {name: self.data.observed(name)[rows] for name, rows in self.rows.items()}
        for name, limits in self.limits.items():
            # A statistic knows a censored score by its lying at the limit, so a measured one must lie just inside.
            own, margin = scores[name], _INSIDE * np.maximum(np.abs(scores[name]), 1e-30)
            scores[name] = limits.shown(own + margin * (own == limits.below) - margin * (own == limits.above))
        return {name: own[None] for name, own in scores.items()}

    @cached_property
    def limits(self) -> dict[str, Limits]:
        """Those of each censored endpoint, on its `rows`."""
        found = {name: limits_of(self.model, self.data, name) for name in self.rows}
        return {name: limits.take(self.rows[name]) for name, limits in found.items() if limits is not None}

    def gathered(self, compact: bool = False, censored: bool = True) -> dict[str, np.ndarray]:
        """All the batches as one. If `compact`, in single precision, or as short integers where those will do."""

        def kind(name: str) -> type:
            short = max(map(abs, self.model.structure.endpoints[name].support())) < _SHORT and name not in self.limits
            return float if not compact else np.int16 if short and self.whole[name] else np.float32

        scores: dict[str, np.ndarray] = {
            name: np.empty((self.replicates, len(rows)), kind(name)) for name, rows in self.rows.items()
        }
        first = 0
        for batch in self.batches() if censored else self._uncensored():
            for name, own in batch.items():
                scores[name][first : first + len(own)] = own
            first += len(own)
        return scores

    def batches(self) -> Iterator[dict[str, np.ndarray]]:
        """Each endpoint's scores on its `rows`, (trials, scores), a few trials at a time."""
        for batch in self._uncensored():
            yield batch | {name: np.clip(batch[name], own.below, own.above) for name, own in self.limits.items()}

    def _uncensored(self) -> Iterable[dict[str, np.ndarray]]:
        """The checks of one analysis ask for the same trials, which are simulated once if they are small enough."""
        if not can_keep(size := self.replicates * sum(map(len, self.rows.values()))):
            return self._simulated()
        model, options = self.model, (self.replicates, self.seed, self.entry, self.screening, self.dropout)
        return reused(
            lambda: (model.structure, *model.values.items(), self.data, *options), size, lambda: list(self._simulated())
        )

    def _simulated(self) -> Iterator[dict[str, np.ndarray]]:
        endpoints = {name: self.model.structure.endpoints[name] for name in self.rows}
        random = np.random.default_rng([self.seed, *b"checks"])
        together = max(1, _SCORES_AT_ONCE // (len(self.data) * len(endpoints)))
        least = 1 if self.leaving is None else min(_LEAST_POOL, 10 * together)
        whole = self.whole
        for part in tracked(chunks(self.replicates, max(together, least)), "Simulating trials"):
            count = part.stop - part.start
            options: dict[str, Any] = {
                "entry": self.entry,
                "screening": self.screening,
                "recorded": all(whole.values()) and not self.limits,
            }
            pool = simulate_scores(self.model, self.data, max(count, least), random, **options)
            for name, family in endpoints.items() if not options["recorded"] else ():
                pool[name] = (
                    uncensored(family).record(pool[name]) if whole[name] else np.clip(pool[name], *family.support())
                )
            if self.leaving is None:
                yield {
                    name: pool[name].take(rows, axis=1) if len(rows) < len(self.data) else pool[name]
                    for name, rows in self.rows.items()
                }
            else:
                picks = self.leaving.resample(pool, count, random)
                yield {
                    name: pool[name][picks[:, self.data.row_subjects[rows]], rows] for name, rows in self.rows.items()
                }


def _modelled(data: Data, events: Iterable[str]) -> Leaving:
    """Each subject's simulations are weighted by the model's likelihood of that subject's events."""

    def chance(pool: Pool) -> np.ndarray:
        logs = np.add.reduceat(pool[LOG_WEIGHT], data.starts[:-1], axis=1)
        return np.exp(np.nan_to_num(logs - np.nanmax(logs, axis=0), nan=-np.inf))

    count, note = len(data.starts) - 1, f"The simulated scores allow for {listed(events)}, as the model has it."
    return Leaving(np.arange(count), np.ones(count, dtype=bool), count, chance, note)


def is_whole(family: Family, scores: np.ndarray) -> bool:
    """Whether scores are whole numbers: by their family, or because they were rounded to a declared scale."""
    low, high = family.support()
    return family.discrete or (math.isfinite(high - low) and bool((scores % 1 == 0).all()))


def is_short(family: Family, scores: np.ndarray) -> bool:
    """Whether the scale has so few scores that their percentiles hardly move, and their shares say more."""
    return is_whole(family, scores) and bool(np.ptp(family.support()) < _MOST_FOR_SHARES)
