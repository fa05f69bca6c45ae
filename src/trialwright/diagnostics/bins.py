"""Groups times into bins: the visits if there are any, and else the clusters that the times fall in."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from trialwright.errors import InputError

_MOST_VISITS = 25
_USUAL_BINS = 10
_MOST_BINS = 200
_LEAST_IN_BIN = 8
_LEAST_SHARE = 0.1  # of the busiest bin
_GRID = 400  # the most places at which a bin may end


@dataclass(frozen=True, eq=False)
class Bins:
    codes: np.ndarray  # each value's bin, in increasing order; -1 if it is in none
    centres: np.ndarray  # each bin's median

    @classmethod
    def of(cls, values: np.ndarray, groups: np.ndarray) -> "Bins":
        """From any numbers that put the values in groups, negative for none. Bins are ordered by their medians."""
        codes, inside = np.full(len(values), -1), groups >= 0
        _, found, sizes = np.unique(groups[inside], return_inverse=True, return_counts=True)
        ordered, firsts = values[inside][np.lexsort((values[inside], found))], sizes.cumsum() - sizes
        centres = (ordered[firsts + (sizes - 1) // 2] + ordered[firsts + sizes // 2]) / 2
        order = np.argsort(centres, kind="stable")
        codes[inside] = np.argsort(order)[found]
        return cls(codes, centres[order])


def bin_values(
    values: np.ndarray,
    subjects: np.ndarray,
    bins: int | Sequence[float] | None = None,
    is_time: bool = True,
    crowded: bool = False,
) -> Bins:
    """`bins` is their number or their edges. Unless edges say so, baseline is never binned with what follows it.

    Times that are `crowded` near 0, as samples are after a dose, are clustered by their square roots.
    """
    if bins is not None and not isinstance(bins, Integral):
        return Bins.of(values, _between(values, bins))
    if bins is not None and not 1 <= int(bins) <= _MOST_BINS:
        raise InputError(f"bins= is a number from 1 to {_MOST_BINS}, a list of edges or a column, not {bins}.")
    after = values > 0 if is_time else np.ones(len(values), dtype=bool)
    spaced = np.sign(values) * np.sqrt(np.abs(values)) if crowded else values
    groups, left = np.zeros(len(values), dtype=int), int(bins or _USUAL_BINS)
    for side in (~after, after):
        if not side.any():
            continue
        distinct, places = np.unique(values[side], return_inverse=True)
        count = max(1, left if side is after or not after.any() else round(left * side.mean()))
        if bins is None and is_time:  # a subject who came four times has at most four visits, whatever their dates
            count = min(count, np.bincount(subjects[side]).max())
        are_visits = bins is None and len(distinct) <= min(_MOST_VISITS, 2 * count + 4 if is_time else _USUAL_BINS)
        found = places if are_visits or _are_attended(places, subjects[side], bins) else _clusters(spaced[side], count)
        found = found if bins else _merged(spaced[side], found)
        groups[side] = found + (groups.max() + 1 if side is after else 0)
        left -= (found.max() + 1) * bool(bins)
    return Bins.of(values, groups)


def _are_attended(places: np.ndarray, subjects: np.ndarray, bins: object) -> bool:
    """Whether the values are a schedule that most subjects keep, and not too long to show visit by visit."""
    visits = places.max() + 1
    return bins is None and visits <= _MOST_VISITS and np.bincount(subjects).max() > visits / 2


def _between(values: np.ndarray, given: object) -> np.ndarray:
    """Each bin holds its upper edge, and the first its lower edge too."""
    try:
        edges = np.array(given, dtype=float)
    except (TypeError, ValueError):
        edges = np.empty(0)
    if edges.ndim != 1 or not 2 <= len(edges) <= _MOST_BINS + 1 or not (np.diff(edges) > 0).all():
        raise InputError(f"bins= is a number, a column, or 2 to {_MOST_BINS + 1} increasing edges, not {given!r}.")
    inside = (values >= edges[0]) & (values <= edges[-1])
    if not inside.any():
        raise InputError(f"The bins hold no score. The values run from {values.min():g} to {values.max():g}.")
    return np.where(inside, np.maximum(np.searchsorted(edges, values) - 1, 0), -1)


def _clusters(values: np.ndarray, count: int) -> np.ndarray:
    """The intervals with the least sum of squares within them (Jenks), by dynamic programming."""
    ends = np.unique(values)
    if len(ends) > _GRID:
        even = np.linspace(ends[0], ends[-1], _GRID // 2)
        ends = np.union1d(np.quantile(values, np.linspace(0, 1, _GRID // 2)), even)
    cells = np.unique(np.searchsorted(ends, values), return_inverse=True)[1]
    centred = values - values.mean()
    sizes, sums = (np.append(0, np.bincount(cells, weights).cumsum()) for weights in (None, centred))
    size, total = sizes - sizes[:, None], sums - sums[:, None]  # of the cells from row to column
    gain = np.where(size > 0, total**2 / np.maximum(size, 1), -np.inf)
    best, choices = gain[0], []
    for _ in range(min(count, cells.max() + 1) - 1):
        choices.append((best[:, None] + gain).argmax(axis=0))
        best = (best[:, None] + gain).max(axis=0)
    firsts = [len(sizes) - 1]
    for choice in reversed(choices):
        firsts.append(choice[firsts[-1]])
    return np.searchsorted(firsts[:0:-1], cells, side="right")


def _merged(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A bin with too few values to say anything joins its nearest neighbour."""
    groups = np.unique(groups, return_inverse=True)[1]
    busiest = np.bincount(groups).max()
    least = max(_LEAST_SHARE * busiest, min(_LEAST_IN_BIN, busiest / 2))
    while (sizes := np.bincount(groups)).min() < least:
        means, small = np.bincount(groups, values) / sizes, sizes.argmin()
        gaps = np.diff(means, prepend=-np.inf, append=np.inf)
        groups = groups - (groups > (small - 1 if gaps[small] <= gaps[small + 1] else small))
    return groups
