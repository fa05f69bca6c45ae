"""The rewards that a Markov cohort earns as it goes."""

from collections.abc import Mapping
from typing import Any

from trialwright.decision.cohorts.cycles import Entry, Move, Occupancy, durations, everyone


class Ledger:
    """The running totals of one kind of reward, in each state and on each move."""

    def __init__(self, states: dict[str, Entry], moves: dict[Move, Entry], rate: Any) -> None:
        self.states, self.moves, self.rate = states, moves, rate
        self._totals: dict[str | Move, Any] = dict.fromkeys([*states, *moves], 0.0)
        # Constant rewards multiply the discounted time in their state once, at the close.
        self._time: dict[str, Any] = {state: 0.0 for state, entry in states.items() if not entry.clocks}
        self._pending: tuple[Occupancy, Any] = ({}, 0.0)

    def earn(self, occupancy: Occupancy, weight: Any, clock: Mapping[str, Any]) -> None:
        for state, entry in self.states.items():
            if entry.clocks:
                self._pay(state, entry, occupancy[state], weight, clock)
        # One cycle's last count is the next one's first, so their weights are added before the arrays are touched.
        if occupancy is self._pending[0]:
            weight = weight + self._pending[1]
        else:
            self._settle()
        self._pending = (occupancy, weight)

    def move(self, flows: Mapping[Move, Any], weight: Any, clock: Mapping[str, Any]) -> None:
        for move, entry in self.moves.items():
            self._pay(move, entry, flows[move], weight, clock)

    def close(self) -> dict[str | Move, Any]:
        self._settle()
        return self._totals | {state: self.states[state].value * time for state, time in self._time.items()}

    def _pay(self, place: str | Move, entry: Entry, people: Any, weight: Any, clock: Mapping[str, Any]) -> None:
        reward = entry.at(clock, durations(people))
        self._totals[place] = self._totals[place] + weight * everyone(people * reward)

    def _settle(self) -> None:
        occupancy, weight = self._pending
        for state in self._time if occupancy else ():
            self._time[state] = self._time[state] + weight * everyone(occupancy[state])
