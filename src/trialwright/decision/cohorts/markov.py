"""Markov cohorts. Each number may be an array with a value for each draw, and all the draws advance together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from trialwright.decision.checks import (
    ROUNDING,
    call,
    known,
    numbers,
    probability,
    sums_to_one,
)
from trialwright.decision.cohorts.cycles import Chain, Cycle, Entry, Exits, Move
from trialwright.decision.cohorts.rewards import StateModel
from trialwright.decision.cohorts.survival import Survival
from trialwright.errors import InputError


@dataclass(frozen=True, kw_only=True, eq=False)
class Cohort(StateModel):
    """A cohort that moves between states, and earns QALYs and costs as it goes.

    `transitions` maps each state to its destinations' probabilities in one cycle; whoever does not leave stays.
    A `Survival` curve may stand for a probability. A state's curves compete, and its probabilities apply to the rest.
    `utilities` and `costs` are per year in a state. `transition_utilities` and `transition_costs` are keyed by
    (from, to) and are paid once, at the end of the cycle.

    Any of those may be a function of `cycle` (1 for the first), `time` and `age` (years, at the cycle's start), or
    `time_in_state` (years; 0 on arrival). That last stops counting at `max_time_in_state`, which saves much work.

    `mortality` is a yearly rate, a function that gives one, or a `LifeTable`. It takes people from every state to
    `dead`, scaled by `hazard_ratios`, and `transitions` then apply to the survivors.

    `weights` says which counts of the cohort earn a cycle's rewards: "half-cycle" (the mean of those at its start and
    end), "start", "end", or a weight for each of the `cycles` + 1 counts. Discount rates are yearly.
    """

    states: Sequence[str]
    start: str | Mapping[str, Any]
    transitions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    transition_utilities: Mapping[tuple[str, str], Any] = field(default_factory=dict)
    transition_costs: Mapping[tuple[str, str], Any] = field(default_factory=dict)
    hazard_ratios: Mapping[str, Any] = field(default_factory=dict)
    max_time_in_state: float | None = None

    def __post_init__(self) -> None:
        if len(set(self.states)) != len(self.states):
            raise InputError("A cohort's states must have different names.")
        super().__post_init__()
        for named in (self._start, self.transitions, self.utilities, self.costs, self.hazard_ratios):
            known(named, self.states, "state")
        for state, row in self.transitions.items():
            if not isinstance(row, Mapping):
                raise InputError(f"The transitions from {state!r} must map each destination to its probability.")
            known(row, self.states, "state")
        if self.mortality is not None:
            known([self.dead], self.states, "state for mortality to lead to (dead=) called")
        elif self.hazard_ratios:
            raise InputError("hazard_ratios scale mortality=, which the cohort lacks.")
        for move in (*self.transition_utilities, *self.transition_costs):
            if not (isinstance(move, tuple) and len(move) == 2 and move[1] in self._destinations(move[0])):
                raise InputError(f"{move!r} has a reward, but is not a (from, to) pair that the cohort can move by.")
        for state in self.states:
            if self.utilities and state not in self.utilities and state != self.dead and self._destinations(state):
                raise InputError(f"The state {state!r} has no utility. Give it one, even if that is 0.")

    @cached_property
    def _start(self) -> dict[str, Any]:
        shares = self.start if isinstance(self.start, Mapping) else {self.start: 1.0}
        checked = {state: probability(share, f"The starting share of {state!r}") for state, share in shares.items()}
        sums_to_one(sum(checked.values()), "The starting shares")
        return checked

    def _destinations(self, state: str) -> set[str]:
        dying = {self.dead} if self.mortality is not None and state in self.states else set()
        return (set(self.transitions.get(state, ())) | dying) - {state}

    def _living(self) -> list[str]:
        """Not `dead`, nor a state that nobody leaves and that has no utility."""
        valued = [state for state, value in self.utilities.items() if callable(value) or np.any(value)]
        return [state for state in self.states if state != self.dead and (state in valued or self._destinations(state))]

    def _on_moves(self) -> tuple[Mapping[Move, Any], Mapping[Move, Any]]:
        return self.transition_utilities, self.transition_costs

    def _curve(self, state: str, target: str, curve: Survival) -> Entry:
        """The hazard of a move over each cycle."""
        what = f"The curve from {state!r} to {target!r}"
        if target == state:
            raise InputError(f"{what} leads nowhere. Put it under the state that its event leads to.")
        entered = any(state in self._destinations(other) for other in self.states)
        if entered and curve.clock is None:
            raise InputError(
                f"{what} has a time 0 that could be the cohort's start or each person's arrival in {state!r}. Say "
                'which: curve.timed_from("start") or curve.timed_from("arrival").'
            )
        hazards = call(curve.hazards, f"the curve from {state!r} to {target!r}", self._times)
        if entered and curve.clock == "arrival":
            return Entry(lambda time_in_state: hazards[: len(time_in_state)], ("time_in_state",), what, 0, np.inf)
        return Entry(lambda cycle: hazards[cycle - 1], ("cycle",), what, 0, np.inf)

    def _exits(self, state: str) -> Exits:
        row = self.transitions.get(state, {})
        curves = {target: self._curve(state, target, own) for target, own in row.items() if isinstance(own, Survival)}
        moves = {
            target: self._entry(value, f"The probability of moving from {state!r} to {target!r}", 0, 1 + ROUNDING)
            for target, value in row.items()
            if target not in curves
        }
        ratio = self._entry(self.hazard_ratios.get(state, 1.0), f"The hazard ratio of {state!r}", 0)
        return Exits(state, moves, curves, ratio, None if self.mortality is None or state == self.dead else self.dead)

    def _cycles(self) -> Iterator[Cycle]:
        exits = {state: self._exits(state) for state in self.states}
        entries = [(state, entry) for state, ways in exits.items() for entry in ways.entries]
        for in_states, on_moves in self._rewards:
            entries += [*in_states.items(), *((move[0], entry) for move, entry in on_moves.items())]
        timed = {state for state, entry in entries if "time_in_state" in entry.clocks}
        times, longest = self._times, int(self.cycles)
        if self.max_time_in_state is not None:
            longest = int(np.searchsorted(times, round(numbers(self.max_time_in_state, "max_time_in_state", 0), 10)))
        return Chain(exits, self._hazard(), times, self.age, timed, longest).run(self._start)
