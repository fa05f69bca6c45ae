"""The statistics that a predictive check compares. Each is computed alike on observed and simulated scores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from trialwright.diagnostics.bins import Bins
from trialwright.errors import InputError
from trialwright.modeling.limits import Limits
from trialwright.output.text import number

MOST_CATEGORIES = 11
_RANGES = 4
_MOST_BARS = 40
_LONGEST_STEP = 4
_RUN_ENDS = (1, 2, 3, 5, 10, 20, 40)


@dataclass(frozen=True, eq=False)
class Series:
    """One endpoint's observed scores, in the data's order, with what is known of each."""

    scores: np.ndarray
    subjects: np.ndarray
    bins: Bins
    previous: np.ndarray  # the position of the subject's previous one; or -1
    baseline: np.ndarray  # that of its last one up to time 0, for scores after it; or -1
    strata: np.ndarray
    limits: Limits | None = None  # if the endpoint is censored; a score that is beyond one then lies at it


@dataclass(frozen=True, eq=False)
class Classes:
    """Consecutive ranges of a value. Each holds its upper edge."""

    edges: np.ndarray  # between classes
    names: list[str]

    def of(self, values: np.ndarray) -> np.ndarray:
        codes = np.zeros(values.shape, dtype=np.int16)
        for edge in self.edges:
            codes += values > edge
        return codes


@dataclass(frozen=True, eq=False)
class Cells:
    """Some scores, grouped by stratum and, if `timed`, by bin."""

    series: Series
    chosen: np.ndarray
    timed: bool

    @cached_property
    def members(self) -> dict[tuple[int, int], np.ndarray]:
        """By stratum and bin, positions in `chosen`."""
        strata, bins = self.series.strata[self.chosen], self.series.bins.codes[self.chosen]
        keys = np.stack([strata, bins if self.timed else np.minimum(bins, 0)])
        order = np.lexsort(keys[::-1])
        parts = np.split(order, np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1)
        return {tuple(keys[:, part[0]].tolist()): part for part in parts if len(part) and keys[:, part[0]].min() >= 0}

    def rows(self, names: Sequence[str]) -> list[tuple[int, float, str, int]]:
        centres = self.series.bins.centres
        return [
            (stratum, centres[place] if self.timed else math.nan, name, len(part))
            for (stratum, place), part in self.members.items()
            for name in names
        ]

    def percentiles(self, values: np.ndarray, percents: Sequence[float]) -> np.ndarray:
        """Interpolated as NumPy's and R's defaults are. A whole sort is several times faster than np.percentile."""
        results = []
        for part in self.members.values():
            ordered, place = np.sort(values.take(part, axis=1), axis=1), np.array(percents) / 100 * (len(part) - 1)
            below, above = ordered[:, np.floor(place).astype(int)], ordered[:, np.ceil(place).astype(int)]
            results.append(below + (above - below) * (place % 1))
        return np.hstack(results)

    def counts(self, codes: np.ndarray, classes: int) -> np.ndarray:
        """(trials, cells, classes), from codes of shape (trials, chosen)."""
        offsets, size = np.arange(len(codes))[:, None] * classes, len(codes) * classes
        counts = [np.bincount((codes.take(p, axis=1) + offsets).ravel(), minlength=size) for p in self.members.values()]
        return np.stack(counts).reshape(len(counts), len(codes), classes).transpose(1, 0, 2)


@dataclass(frozen=True, eq=False)
class Statistics:
    rows: list[tuple[int, float, str, int]]  # each one's stratum, time, name and number of scores
    compute: Callable[[np.ndarray], np.ndarray]  # from scores, (trials, scores), to (trials, statistics)


@dataclass(frozen=True, eq=False)
class Wishes:
    percentiles: Sequence[float]
    ranges: Sequence[tuple[float, float]] | None
    support: tuple[float, float]
    whole: bool  # whether scores, observed and simulated, are whole numbers


def percentiles(series: Series, wishes: Wishes) -> Statistics:
    cells = Cells(series, np.arange(len(series.scores)), timed=True)
    return Statistics(cells.rows(_percent_names(wishes)), lambda scores: cells.percentiles(scores, wishes.percentiles))


def change(series: Series, wishes: Wishes) -> Statistics:
    cells = _cells(series, series.baseline >= 0, True, "a score at time 0 or before, and one after it")
    later, first = cells.chosen, series.baseline[cells.chosen]
    return Statistics(
        cells.rows(_percent_names(wishes)),
        lambda scores: cells.percentiles(scores.take(later, axis=1) - scores.take(first, axis=1), wishes.percentiles),
    )


def mean(series: Series, wishes: Wishes) -> Statistics:
    cells = Cells(series, np.arange(len(series.scores)), timed=True)
    return Statistics(
        cells.rows(["mean"]),
        lambda scores: np.stack([scores.take(part, axis=1).mean(axis=1) for part in cells.members.values()], axis=1),
    )


def shares(series: Series, wishes: Wishes) -> Statistics:
    cells = Cells(series, np.arange(len(series.scores)), timed=True)
    if wishes.ranges is None:
        classes = _score_classes(series.scores, wishes, MOST_CATEGORIES, _RANGES)
        return _shares(cells, classes.names, classes.of)
    ranges = wishes.ranges
    names = [_range_name(low, high) for low, high in ranges]
    return _shares_where(cells, names, lambda scores: [(scores >= low) & (scores <= high) for low, high in ranges])


def censored(series: Series, wishes: Wishes) -> Statistics:
    """The share of scores beyond each limit that the endpoint has (Bergstrand and Karlsson 2009)."""
    cells, limits = Cells(series, np.arange(len(series.scores)), timed=True), series.limits
    assert limits is not None
    sides = {BELOW_LIMIT: (np.less_equal, limits.below), ABOVE_LIMIT: (np.greater_equal, limits.above)}
    sides = {name: own for name, own in sides.items() if np.isfinite(own[1]).any()} or {BELOW_LIMIT: sides[BELOW_LIMIT]}
    return _shares_where(cells, list(sides), lambda scores: [beyond(scores, limit) for beyond, limit in sides.values()])


def distribution(series: Series, wishes: Wishes) -> Statistics:
    classes = _score_classes(series.scores, wishes, _MOST_BARS, 15, even=True)
    return _shares(Cells(series, np.arange(len(series.scores)), timed=False), classes.names, classes.of)


def steps(series: Series, wishes: Wishes) -> Statistics:
    cells, step = _steps(series, timed=False)
    classes = _step_classes(step(series.scores[None])[0], wishes, _LONGEST_STEP, signed=True)
    return _shares(cells, classes.names, lambda scores: classes.of(step(scores)))


def steps_over_time(series: Series, wishes: Wishes) -> Statistics:
    cells, step = _steps(series, timed=True)
    classes = _step_classes(step(series.scores[None])[0], wishes, _LONGEST_STEP - 1, signed=False)
    return _shares(cells, classes.names, lambda scores: classes.of(np.abs(step(scores))))


def matrix(series: Series, wishes: Wishes) -> Statistics:
    """The share of each next category, given the last. A trial that never visits a category has NaN there."""
    cells, _ = _steps(series, timed=False)
    classes = _score_classes(series.scores, wishes, MOST_CATEGORIES, 5)
    size = len(classes.names)

    def counts(scores: np.ndarray) -> np.ndarray:
        codes = classes.of(scores)
        pairs = codes.take(series.previous[cells.chosen], axis=1) * size + codes.take(cells.chosen, axis=1)
        return cells.counts(pairs, size**2).reshape(len(scores), -1, size)

    def compute(scores: np.ndarray) -> np.ndarray:
        found = counts(scores)
        totals = found.sum(axis=2, keepdims=True)
        return (found / np.where(totals > 0, totals, np.nan)).reshape(len(scores), -1)

    rows = cells.rows([f"{first}{ARROW}{second}" for first in classes.names for second in classes.names])
    sizes = np.repeat(counts(series.scores[None]).sum(axis=2), size).tolist()
    return Statistics([(*row[:3], n) for row, n in zip(rows, sizes, strict=True)], compute)


def runs(series: Series, wishes: Wishes) -> Statistics:
    """The share of scores that lie in a run of each length. A yes/no score has its two kinds of run apart."""
    _steps(series, timed=False)
    cells, positions = Cells(series, np.arange(len(series.scores)), timed=False), np.arange(len(series.scores))
    classes = _score_classes(series.scores, wishes, MOST_CATEGORIES, 5)
    ends = [end for end in _RUN_ENDS if end < np.bincount(series.subjects).max()]
    lengths = _whole_classes(np.array(ends), 1, math.inf)
    apart = len(classes.names) == 2
    names = [f"{name}{OF}{score}" for score in classes.names for name in lengths.names] if apart else lengths.names

    def codes_of(scores: np.ndarray) -> np.ndarray:
        codes = classes.of(scores)
        begins = (series.previous < 0) | (codes != codes.take(positions - 1, axis=1))
        sizes = np.diff(np.flatnonzero(begins), append=begins.size)
        return np.repeat(lengths.of(sizes), sizes).reshape(scores.shape) + codes * len(lengths.names) * apart

    return _shares(cells, names, codes_of)


ARROW, OF = " → ", " of "
BELOW_LIMIT, ABOVE_LIMIT = "below the limit", "above the limit"
KINDS = {
    kind.__name__: kind
    for kind in (percentiles, mean, shares, censored, distribution, change, steps, steps_over_time, matrix, runs)
}
TRANSITIONS = ("steps", "steps_over_time", "matrix", "runs")


def _percent_names(wishes: Wishes) -> list[str]:
    return [f"{percent:g}%" for percent in wishes.percentiles]


def _cells(series: Series, usable: np.ndarray, timed: bool, need: str) -> Cells:
    cells = Cells(series, np.flatnonzero(usable), timed)
    if not cells.members:
        raise InputError(f"This check needs subjects with {need}, and there are none.")
    return cells


def _steps(series: Series, timed: bool) -> tuple[Cells, Callable[[np.ndarray], np.ndarray]]:
    cells = _cells(series, series.previous >= 0, timed, "two scores or more")
    earlier = series.previous[cells.chosen]
    return cells, lambda scores: scores.take(cells.chosen, axis=1) - scores.take(earlier, axis=1)


def _shares(cells: Cells, names: list[str], codes_of: Callable[[np.ndarray], np.ndarray]) -> Statistics:
    def compute(scores: np.ndarray) -> np.ndarray:
        counts = cells.counts(codes_of(scores), len(names))
        return (counts / counts.sum(axis=2, keepdims=True)).reshape(len(scores), -1)

    return Statistics(cells.rows(names), compute)


def _shares_where(cells: Cells, names: list[str], conditions: Callable[[np.ndarray], list[np.ndarray]]) -> Statistics:
    def compute(scores: np.ndarray) -> np.ndarray:
        inside = np.stack(conditions(scores), axis=1)
        return np.hstack([inside.take(part, axis=2).mean(axis=2) for part in cells.members.values()])

    return Statistics(cells.rows(names), compute)


def _score_classes(scores: np.ndarray, wishes: Wishes, most: int, ranges: int, even: bool = False) -> Classes:
    """The user's ranges; or each score of a short scale; or ranges that are about equally full, or equally wide."""
    low, high = wishes.support
    if wishes.ranges is not None:
        if any(below[1] >= above[0] for below, above in pairwise(wishes.ranges)):
            raise InputError("For this check, ranges= must be in increasing order and not overlap.")
        edges = np.array([upper for _, upper in wishes.ranges[:-1]])
    elif wishes.whole and high - low < most:
        edges = np.arange(low, high)
    elif even:
        first, last = np.quantile(scores, [0.005, 0.995])
        width = _round_width((last - first) / ranges, wishes.whole)
        edges = np.arange(math.floor(first / width) + 1, math.ceil(last / width)) * width
    else:
        edges = np.unique([float(number(end, 3)) for end in np.quantile(scores, np.arange(1, ranges) / ranges)])
    if wishes.whole:
        return _whole_classes(np.unique(np.floor(edges[edges < high])), low, high)
    return _classes(edges[edges < high])


def _step_classes(observed: np.ndarray, wishes: Wishes, count: int, signed: bool) -> Classes:
    """No change, and so many sizes of it. On a long scale, each class is several points wide."""
    width, span = _round_width(observed.std() / 2, wishes.whole), wishes.support[1] - wishes.support[0]
    if not wishes.whole:
        return _classes(np.arange(1 - count if signed else 1, count + (not signed)) * width)
    edges = np.arange(count) * (1 if span < 2 * MOST_CATEGORIES else width)
    edges = edges[edges < span]
    top = span if span == edges[-1] + 1 else math.inf
    return _whole_classes(np.append(-1 - edges[::-1], edges) if signed else edges, -top if signed else 0, top)


def _round_width(rough: float, whole: bool) -> float:
    """The nearest of 1, 2 and 5 times a power of ten."""
    rough = max(rough, 1) if whole or not rough > 0 else rough
    widths = 10.0 ** math.floor(math.log10(rough)) * np.array([1, 2, 5, 10])
    return float(widths[np.abs(np.log(widths / rough)).argmin()])


def _whole_classes(edges: np.ndarray, low: float, high: float) -> Classes:
    return Classes(edges, [_range_name(below + 1, above) for below, above in pairwise([low - 1, *edges, high])])


def _classes(edges: np.ndarray) -> Classes:
    names = [_range_name(below, above) for below, above in pairwise([-math.inf, *edges])]
    return Classes(edges, [*names, f"> {number(edges[-1])}" if len(edges) else "any"])


def _range_name(low: float, high: float) -> str:
    if math.isinf(low) or math.isinf(high):
        return "any" if low == -high else f"≤ {number(high)}" if math.isinf(low) else f"≥ {number(low)}"
    return number(low) if low == high else f"{number(low)} to {number(high)}"
