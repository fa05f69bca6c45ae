"""Scales that are one endpoint or the total of several, and the probabilities of their scores."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.data.names import fold
from trialwright.diagnostics.arguments import chosen_endpoint
from trialwright.errors import InputError
from trialwright.expressions.columns import Previous, Seen, Since
from trialwright.expressions.graph import leaves
from trialwright.families.family import Family, arguments_of
from trialwright.modeling.structure import Structure
from trialwright.simulation.derived import Total

_AT_ONCE = 1024  # so that a long total stays in the processor's cache

# By name, each total's items: a list, or a `tw.Total`.
Totals = Mapping[str, Any] | None


@dataclass(frozen=True)
class Sum:
    """A scale as a sum of endpoints, of which there may be one."""

    name: str
    signs: Mapping[str, int]  # -1 for an item that counts the other way
    offset: float
    low: float

    def observed(self, data: Data) -> np.ndarray:
        return self.offset + np.sum([sign * data.observed(item) for item, sign in self.signs.items()], axis=0)

    def chances(self, items: Mapping[str, np.ndarray], size: int) -> np.ndarray:
        """The probabilities of the sum of these of its items, from the lowest: Lord and Wingersky's recursion."""
        found = np.empty((1 + sum(len(part) - 1 for part in items.values()), size))
        for first in range(0, size, _AT_ONCE):
            block = slice(first, first + _AT_ONCE)
            total = np.ones_like(found[:1, block])
            for item, part in items.items():
                longer = np.zeros((len(total) + len(part) - 1, total.shape[1]))
                for score, chance in enumerate(part[:: self.signs[item], block]):
                    if chance.any():
                        longer[score : score + len(total)] += total * chance
                total = longer
            found[:, block] = total
        return found


def find_sum(structure: Structure, name: str, totals: Totals) -> Sum:
    if not isinstance(name, str) or not isinstance(totals, Mapping | None):
        raise InputError('A scale goes by one name. Give a sum of items one with totals={"NAME": items}.')
    declared = next((own for own in totals or {} if fold(own) == fold(name)), None)
    if totals is None or declared is None:
        endpoint = chosen_endpoint(structure.endpoints, name, totals or ())
        return Sum(endpoint, {endpoint: 1}, 0, structure.endpoints[endpoint].support()[0])
    total = totals[declared] if isinstance(totals[declared], Total) else Total(totals[declared])
    signs = {
        chosen_endpoint(structure.endpoints, item): int(sign)
        for item, sign in zip(total.items, total.weights, strict=True)
    }
    if not (set(total.weights) <= {1, -1} and total.offset.is_integer() and len(signs) == len(total.items)):
        raise InputError(f"{declared} must count each item once, with a weight of 1 or -1, and have a whole offset.")
    if any(recorded(structure.endpoints[item]) is None for item in signs):
        raise InputError(f"Each item of {declared} needs a range of whole scores.")
    lows = [min(sign * end for end in structure.endpoints[item].support()) for item, sign in signs.items()]
    return Sum(declared, signs, total.offset, total.offset + sum(lows))


def recorded(family: Family) -> Family | None:
    """The distribution of the whole score that a trial would record; None unless it has a declared range."""
    low, high = family.support()
    if not (math.isfinite(high - low) and float(low).is_integer() and float(high).is_integer()):
        return None
    return family.as_recorded(int(low), int(high))


def require_no_history(structure: Structure, names: Iterable[str], purpose: str) -> None:
    """Such a score's distribution is known only once the earlier ones are."""
    for name in names:
        roots = arguments_of(structure.conditionals[name])
        roots += structure.carried() if leaves(roots, "state") else []
        own_state = any(state.startswith(f"{name}.") for state in structure.states)
        if own_state or any(isinstance(item.label, Previous | Seen | Since) for item in leaves(roots, "column")):
            raise InputError(f"{name} depends on earlier scores, which {purpose} cannot allow for. Use tw.simulate.")


def probabilities(family: Family, size: int) -> np.ndarray:
    """Of each score of a discrete, bounded family with arrays for arguments: (scores, size)."""
    low, high = family.support()
    scores = np.arange(low, high + 1, dtype=float)[:, None]
    if type(family).cumulative is Family.cumulative:  # which would sum the probabilities anew for each score
        found = np.exp(family.log_probability(scores))
    else:
        found = np.diff(family.cumulative(scores[:-1]), axis=0, prepend=0.0, append=1.0)
    return np.broadcast_to(found, (len(scores), size))
