"""Distributions of inputs, given as people have them: a mean with an SD, an interval or a range, or counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from trialwright.decision.checks import numbers, probability, sums_to_one
from trialwright.decision.inputs.from_scipy import from_scipy
from trialwright.decision.inputs.intervals import Span, checked_span, sd_for_interval, tails
from trialwright.decision.inputs.quantiles import Continuous, Distribution
from trialwright.errors import InputError


class Normal(Continuous):
    """By `mean` and `sd`, or by an `interval` that holds `coverage` of it (with the mean midway, if not given)."""

    def __init__(self, mean: Any = None, sd: Any = None, *, interval: Span | None = None, coverage: float = 0.95):
        _one_of("Normal", sd=sd, interval=interval)
        if interval is not None:
            low, high = checked_span(interval, "interval", mean)
            sd = (high - low) / (2 * special.ndtri(tails(coverage)[1]))
            mean = (low + high) / 2 if mean is None else mean
        self.mean, self.sd = numbers(mean, "A normal's mean"), numbers(sd, "A normal's sd", 0)
        super().__init__(lambda share: self.mean + self.sd * special.ndtri(share), self.mean)

    def draw(self, deviates: np.ndarray) -> Any:
        return self.mean + self.sd * deviates[0]


class LogNormal(Continuous):
    """By `mean` and `sd`, or, as for a published ratio, by `median` and `interval`. All are on the natural scale."""

    def __init__(
        self,
        mean: Any = None,
        sd: Any = None,
        *,
        median: Any = None,
        interval: Span | None = None,
        coverage: float = 0.95,
    ) -> None:
        _one_of("LogNormal", mean=mean, median=median)
        _one_of("LogNormal", sd=sd, interval=interval)
        center = numbers(median if mean is None else mean, "A log-normal's mean or median", 0, strict=True)
        if interval is not None:
            logs = np.log(
                numbers(checked_span(interval, "interval", center), "A log-normal's interval", 0, strict=True)
            )
            spread = Normal(interval=tuple(logs), coverage=coverage).sd
        else:
            # (sd / mean)^2 = w - 1 and (sd / median)^2 = w (w - 1), where w = exp(spread^2).
            ratio = (numbers(sd, "A log-normal's sd", 0) / center) ** 2
            spread = np.sqrt(np.log1p(ratio if median is None else np.sqrt(0.25 + ratio) - 0.5))
        self._log = Normal(np.log(center) - (spread**2 / 2 if median is None else 0), spread)
        super().__init__(lambda share: np.exp(self._log.quantile(share)), center)

    def draw(self, deviates: np.ndarray) -> Any:
        return np.exp(self._log.draw(deviates))


class Gamma(Continuous):
    """By `mean` with `sd` or `interval`, or for a rate, by `events` in so much `exposure`."""

    def __init__(
        self,
        mean: Any = None,
        sd: Any = None,
        *,
        interval: Span | None = None,
        coverage: float = 0.95,
        events: Any = None,
        exposure: Any = None,
    ) -> None:
        _one_of("Gamma", sd=sd, interval=interval, events=events)
        _one_of("Gamma", mean=mean, exposure=exposure)
        if events is not None:
            events = numbers(events, "A gamma's events", 0, strict=True)
            mean = events / numbers(exposure, "A gamma's exposure", 0, strict=True)
            sd = mean / np.sqrt(events)
        mean = numbers(mean, "A gamma's mean", 0, strict=True)

        def quantile(share: Any, sd: Any) -> Any:
            return special.gammaincinv((mean / sd) ** 2, share) * sd**2 / mean

        if interval is not None:
            sd = sd_for_interval(quantile, checked_span(interval, "interval", mean, (0, np.inf)), coverage, np.inf)
        sd = numbers(sd, "A gamma's sd", 0, strict=True)
        super().__init__(lambda share: quantile(share, sd), mean)


class Beta(Continuous):
    """A quantity between `bounds`, by `mean` and one of three spreads, or by `events` in so many `trials`.

    `interval` holds `coverage` of the distribution: the mean and the interval's width are matched.
    `range` is the least and greatest value possible; the shapes then sum to 6, as in a PERT distribution.
    Counts give the shapes `events` and `trials - events`, each with `prior` added.
    """

    def __init__(
        self,
        mean: Any = None,
        sd: Any = None,
        *,
        interval: Span | None = None,
        coverage: float = 0.95,
        range: Span | None = None,
        bounds: Span = (0, 1),
        events: Any = None,
        trials: Any = None,
        prior: float = 0,
    ) -> None:
        _one_of("Beta", sd=sd, interval=interval, range=range, events=events)
        _one_of("Beta", mean=mean, trials=trials)
        low, high = checked_span(bounds, "bounds") if range is None else checked_span(range, "range")
        if events is not None:
            first = numbers(events, "A beta's events", 0) + numbers(prior, "A beta's prior", 0)
            second = numbers(numbers(trials, "A beta's trials") - events, "Trials less events", 0) + prior
            if np.any(first * second == 0):
                raise InputError("With no events, or only events, a beta has no spread. Add prior=0.5 to each count.")
            place, total = first / (first + second), first + second
        else:
            hint = "A beta's mean" + ("" if range else " (see bounds=)")
            place, total = (numbers(mean, hint, low, high, strict=True) - low) / (high - low), 6
        widest = np.sqrt(place * (1 - place)) * (high - low)

        def quantile(share: Any, total: Any) -> Any:
            return low + (high - low) * special.betaincinv(place * total, (1 - place) * total, share)

        if interval is not None:
            span = checked_span(interval, "interval", mean, (low, high))
            sd = sd_for_interval(lambda share, sd: quantile(share, (widest / sd) ** 2 - 1), span, coverage, widest)
        if sd is not None:
            total = (widest / numbers(sd, "A beta's sd", 0, strict=True)) ** 2 - 1
            if np.any(total <= 0):
                raise InputError(f"A beta with that mean and those bounds must have an sd below {np.min(widest):.4g}.")
        super().__init__(lambda share: quantile(share, total), low + (high - low) * place)


class Uniform(Continuous):
    """Any value from `low` to `high`, each as likely."""

    def __init__(self, low: Any, high: Any) -> None:
        low = numbers(low, "A uniform's low")
        width = numbers(numbers(high, "A uniform's high") - low, "A uniform's high less its low", 0)
        super().__init__(lambda share: low + width * share, low + width / 2)


class Discrete(Distribution):
    """Levels with their probabilities. A plain mapping means the same."""

    def __init__(self, probabilities: Mapping[Any, Any]) -> None:
        self.probabilities = [
            probability(share, f"The probability of {level!r}") for level, share in probabilities.items()
        ]
        sums_to_one(sum(self.probabilities), "The probabilities")
        # NumPy would turn the number 1 into the text "1" if it stood beside text.
        mixed = len({isinstance(level, str) for level in probabilities}) > 1
        self.levels = np.array(list(probabilities), dtype=object if mixed else None)

    def draw(self, deviates: np.ndarray) -> Any:
        share = special.ndtr(deviates[0]) * sum(self.probabilities)
        chosen, below = np.zeros(len(share), np.intp), 0.0
        for chance in self.probabilities[:-1]:
            below = below + chance
            chosen += share > below
        return self.levels[chosen]


class Dirichlet(Distribution):
    """Shares that sum to 1, from counts by level, such as a row of transitions. A draw maps each level to its share."""

    def __init__(self, counts: Mapping[Any, float]) -> None:
        self._counts = dict(counts)
        self._parts = {
            level: Gamma(events=events, exposure=1)
            for level, events in counts.items()
            if numbers(events, f"The count of {level!r}", 0) > 0
        }
        if not self._parts:
            raise InputError("A Dirichlet needs a count above 0.")
        self.width = len(self._parts)

    def draw(self, deviates: np.ndarray) -> Any:
        # Gammas of tiny shape underflow, and their total must not be 0.
        parts = {
            level: part.draw(row[None]) + 1e-300
            for (level, part), row in zip(self._parts.items(), deviates, strict=True)
        }
        total = sum(parts.values())
        return {level: parts.get(level, 0.0) / total for level in self._counts}

    def central(self) -> Any:
        return {level: np.array([events / sum(self._counts.values())]) for level, events in self._counts.items()}

    def ends(self, tail: float) -> dict[tuple[Any, ...], Any]:
        total = sum(self._counts.values())
        return {
            (level,): special.betaincinv(events, total - events, [tail, 1 - tail])
            for level, events in self._counts.items()
            if 0 < events < total
        }


class Samples(Distribution):
    """Values made elsewhere, such as a posterior sample or a list of patients. A frame's rows are drawn whole."""

    def __init__(self, values: Any) -> None:
        frame = pd.DataFrame(values)
        if frame.empty or frame.isna().any(axis=None):
            raise InputError("Samples need at least one value, and none that is missing.")
        self._whole = isinstance(values, pd.DataFrame | Mapping) or frame.shape[1] > 1
        # In order, so that a higher deviate is a higher value and a correlation means what it says.
        self._columns = {name: column.to_numpy() for name, column in frame.sort_values(frame.columns[0]).items()}
        self._size = len(frame)

    def draw(self, deviates: np.ndarray) -> Any:
        rows = np.minimum((special.ndtr(deviates[0]) * self._size).astype(np.intp), self._size - 1)
        drawn = {name: column[rows] for name, column in self._columns.items()}
        return drawn if self._whole else next(iter(drawn.values()))

    def central(self) -> Any:
        if any(column.dtype.kind not in "fiu" for column in self._columns.values()):
            return None
        means = {name: column.mean(keepdims=True) for name, column in self._columns.items()}
        return means if self._whole else next(iter(means.values()))

    def ends(self, tail: float) -> dict[tuple[Any, ...], Any]:
        return {
            (name,) * self._whole: np.quantile(column, [tail, 1 - tail], method="inverted_cdf")
            for name, column in self._columns.items()
            if column.dtype.kind in "fiu"
        }


def as_distribution(source: Any) -> Distribution:
    """A distribution from one of ours, a mapping of levels to probabilities, or a frozen one of SciPy's."""
    if isinstance(source, Distribution):
        return source
    if isinstance(source, Mapping):
        return Discrete(source)
    if found := from_scipy(source):
        return found
    raise InputError(
        f"Expected a distribution, such as tw.decision.Normal(0, 1) or {{'yes': 0.2, 'no': 0.8}}, not {source!r:.60}."
    )


def _one_of(family: str, **options: Any) -> None:
    if sum(value is not None for value in options.values()) != 1:
        raise InputError(f"{family} needs exactly one of {', '.join(f'{name}=' for name in options)}.")
