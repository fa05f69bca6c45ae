"""Partitioned survival models."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from trialwright.decision.checks import call, known
from trialwright.decision.cohorts.cycles import Cycle, Move, clocks
from trialwright.decision.cohorts.rewards import StateModel
from trialwright.decision.cohorts.survival import Survival
from trialwright.errors import InputError

# Curves of separate fits may cross at their start or in their tails. One is in the wrong place if, in every draw, the
# next has accumulated so many times its hazard by the time of that share of the next's events.
_OUT_OF_ORDER, _EARLY_SHARE = 1.25, 0.25
_DRAWS_TO_CHECK = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class PartitionedSurvival(StateModel):
    """Health states whose shares are the gaps between survival curves.

    `curves` maps each state, from the best to the worst, to the share that is in it or in an earlier one. So
    `{"stable": progression_free, "progressed": overall}` gives the usual three states, with `dead`. Where a curve
    would lie above the next, it is held to that one.

    `mortality` is that of the general population; no curve's hazard falls below it in any cycle. `death_cost` is paid
    at the end of the cycle of death. The other options are those of `Cohort`.
    """

    curves: Mapping[str, Any]
    death_cost: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.curves, Mapping) or not self.curves or self.dead in self.curves:
            raise InputError('curves= maps each living state to a curve, as in {"stable": pfs, "progressed": os}.')
        known([*self.utilities, *self.costs], [*self.curves, self.dead], "state")
        if self.utilities and (lacking := [state for state in self.curves if state not in self.utilities]):
            raise InputError(f"The state {lacking[0]!r} has no utility. Give it one, even if that is 0.")
        for entry in (entry for rewards in self._rewards for part in rewards for entry in part.values()):
            if "time_in_state" in entry.clocks:
                raise InputError(f"{entry.what} depends on time_in_state, which survival curves do not tell.")

    def _living(self) -> list[str]:
        return list(self.curves)

    def _on_moves(self) -> tuple[Mapping[Move, Any], Mapping[Move, Any]]:
        return {}, {} if self.death_cost is None else {("alive", self.dead): self.death_cost}

    def _hazards(self) -> list[np.ndarray]:
        hazards = [
            call((curve if isinstance(curve, Survival) else Survival(curve)).hazards, f"{state!r}", self._times)
            for state, curve in self.curves.items()
        ]
        for k, (state, worse) in enumerate(pairwise(self.curves)):
            better, overall = np.broadcast_arrays(
                *(own[:, :_DRAWS_TO_CHECK].cumsum(axis=0) for own in hazards[k : k + 2])
            )
            early = (
                (np.expm1(-overall) <= _EARLY_SHARE * np.expm1(-overall[-1])).argmax(axis=0),
                np.arange(overall.shape[1]),
            )
            if (overall[early] > _OUT_OF_ORDER * better[early]).all():
                raise InputError(
                    f"The curve of {state!r} lies above that of {worse!r}. List the states from the best to the "
                    "worst, so that the last curve is overall survival."
                )
        return hazards

    def _cycles(self) -> Iterator[Cycle]:
        hazards, background = self._hazards(), self._hazard()
        curves: list[Any] = [1.0] * len(hazards)
        before = self._shares(curves)
        for clock in clocks(self._times, self.age):
            least = background.at(clock)
            steps = (np.exp(-np.maximum(own[clock["cycle"] - 1], least)) for own in hazards)
            curves = [curve * step for curve, step in zip(curves, steps, strict=True)]
            after = self._shares(curves)
            yield Cycle(clock, before, {("alive", self.dead): after[self.dead] - before[self.dead]}, after)
            before = after

    def _shares(self, curves: list[Any]) -> dict[str, Any]:
        held = [1.0]
        for curve in reversed(curves):
            held.insert(0, np.minimum(curve, held[0]))
        return dict(zip([*self.curves, self.dead], map(np.subtract, held, [0.0, *held[:-1]]), strict=True))
