"""`tw.crosswalk`: from the scores of one scale to those of another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialwright.diagnostics.arguments import model_and_data
from trialwright.diagnostics.scales.alignment import Alignment, align
from trialwright.diagnostics.scales.rulers import Marks
from trialwright.diagnostics.scales.totals import Totals
from trialwright.errors import InputError
from trialwright.estimation.results.uncertainty import check_level
from trialwright.output.text import Printed, printable, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Criterion(Printed):
    """A limit on the source scale, and the one on the target that lies nearest to it on the latent scale."""

    given: str
    scale: str
    relation: str  # ">=" or "<="
    score: int
    lower: float  # the interval of `score`; NaN if the model's uncertainty is unknown
    upper: float
    level: float
    sensitivity: float  # of the visits that meet the given limit, the share that meet the translated one
    specificity: float  # and the same for those that fail it

    def __str__(self) -> str:
        known = (
            f" ({100 * self.level:g}% interval {self.lower:g} to {self.upper:g})" if self.lower <= self.upper else ""
        )
        return printable(
            f"{self.given} corresponds to {self.scale} {self.relation} {self.score}{known}, which keeps "
            f"{self.sensitivity:.0%} of the visits that meet it and rejects {self.specificity:.0%} of the others."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Crosswalk(Printed):
    """The two scales as rulers on one latent axis (`table`, `bands`), and as noisy scores (`distribution`)."""

    alignment: Alignment
    level: float

    @property
    def source(self) -> Marks:
        return self.alignment.marks[0]

    @property
    def target(self) -> Marks:
        return self.alignment.marks[1]

    @cached_property
    def table(self) -> pd.DataFrame:
        """By source score: the target's score at the same latent value, and all that it spans, `first` to `last`.

        `estimate` is that score before rounding; `se`, `lower` and `upper` are its uncertainty, from the cutpoints'.
        `mean` is the target's expected score at a visit with this source score, which noise pulls toward the middle.
        """
        source, target = self.source, self.target
        scores = np.arange(source.first, source.last + 1)
        estimate, draws = (np.clip(read, target.first, target.last) for read in self._read(scores))
        spans = np.array([self.translate(score, score) for score in scores.tolist()])
        nearest, (lower, upper) = np.floor(estimate + 0.5).astype(int), self._interval(draws)
        columns = {
            "first": np.minimum(spans[:, 0], nearest),
            "last": np.maximum(spans[:, 1], nearest),
            "estimate": estimate,
            "se": draws.std(axis=0) if len(draws) else np.nan,
            "lower": lower,
            "upper": upper,
            "mean": self.distribution.loc[scores].to_numpy() @ self.distribution.columns.to_numpy(),
        }
        frame = pd.DataFrame(columns, pd.Index(scores, name=source.name))
        frame.insert(0, target.name, nearest, allow_duplicates=True)
        return frame

    @cached_property
    def cutpoints(self) -> pd.DataFrame:
        """By scale and score: where on the latent axis the score begins, as estimate, se, lower and upper."""
        frames = {}
        for marks, errors in zip(self.alignment.marks, self.alignment.errors(), strict=True):
            reach, at = self.alignment.reach(self.level) * errors, marks.boundaries
            columns = {"estimate": at, "se": errors, "lower": at - reach, "upper": at + reach}
            frames[marks.name] = pd.DataFrame(columns, np.arange(marks.first, marks.last) + 1)
        return pd.concat(frames, names=["scale", "score"])

    @cached_property
    def distribution(self) -> pd.DataFrame:
        """P(target score | source score) at a visit, in the population: a row for each source score."""
        joint = self.alignment.joint
        return joint.div(joint.sum(axis=1), axis=0)

    def translate(self, low: int | None = None, high: int | None = None) -> tuple[int, int]:
        """The target's scores whose middles lie within this range of the source's; or else the one that it lies in."""
        source, target = self.source, self.target
        low, high = (
            self._checked(source.low if low is None else low),
            self._checked(source.high if high is None else high),
        )
        if low > high:
            raise InputError(f"A range of {source.name} runs from low to high, not from {low} to {high}.")
        *edges, middle = target.score(source.position(np.array([low - 0.5, high + 0.5, (low + high) / 2])))
        sign = source.direction * target.direction
        edges = [-sign * np.inf if low == source.low else edges[0], sign * np.inf if high == source.high else edges[1]]
        first, last = max(np.ceil(min(edges)), target.first), min(np.ceil(max(edges)) - 1, target.last)
        if first > last:
            first = last = np.clip(np.floor(middle + 0.5), target.first, target.last)
        return int(self._opened(first, -1)), int(self._opened(last, 1))

    def bands(self, bands: Mapping[str, Sequence[int]] | None = None, /, **named: Sequence[int]) -> pd.DataFrame:
        """Translates bands of severity, such as mild=(0, 7). `agreement` is P(target in band | source in band)."""
        rows = {}
        for name, ends in {**(bands or {}), **named}.items():
            if np.shape(ends) != (2,):
                raise InputError(
                    f"The band {name!r} needs its lowest and highest scores, such as (0, 7), not {ends!r}."
                )
            (first, last), within = self.translate(*ends), self.alignment.joint.loc[ends[0] : ends[1]].sum()
            rows[name] = (*ends, first, last, _share(within.loc[first:last].sum(), within.sum()))
        columns = ["low", "high", "first", "last", "agreement"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("band")

    def criterion(self, *, at_least: int | None = None, at_most: int | None = None) -> Criterion:
        """Translates an entry criterion on the source scale."""
        if (at_least is None) == (at_most is None):
            raise InputError("A criterion takes at_least= or at_most=. For both, use translate(low, high).")
        source, target, joint = self.source, self.target, self.alignment.joint
        side = 1 if at_most is None else -1
        limit, onward = self._checked(at_least if side > 0 else at_most), side * source.direction * target.direction
        if limit == (source.low if side > 0 else source.high):
            raise InputError(f"Every score of {source.name} meets that criterion.")
        (score,), draws = (
            np.clip(np.ceil(edge) - (onward < 0), target.first, target.last)
            for edge in self._read(np.array([limit - side / 2]))
        )
        meets, kept = side * (joint.index - limit) >= 0, onward * (joint.columns - score) >= 0
        (lower,), (upper,) = self._interval(draws)
        relations = {1: ">=", -1: "<="}
        return Criterion(
            f"{source.name} {relations[side]} {limit}",
            target.name,
            relations[onward],
            int(score),
            float(lower),
            float(upper),
            self.level,
            _share(joint.loc[meets, kept].to_numpy().sum(), joint.loc[meets].to_numpy().sum()),
            _share(joint.loc[~meets, ~kept].to_numpy().sum(), joint.loc[~meets].to_numpy().sum()),
        )

    def summary(self) -> dict[str, Any]:
        """The crosswalk as plain values."""
        names = {"source": self.source.name, "target": self.target.name, "level": self.level}
        return names | {"table": self.table.to_dict("index"), "notes": list(self.alignment.notes)}

    def plot(self, *others: "Crosswalk", **named: "Crosswalk") -> "Figure":
        """The aligned rulers. Further crosswalks from the same source, of this model or another, each add one."""
        from trialwright.diagnostics.scales.crosswalk_plots import aligned_rulers

        return aligned_rulers(_on_one_axis([*((walk.target.name, walk) for walk in (self, *others)), *named.items()]))

    def plot_distribution(self) -> "Figure":
        """`distribution` as shades, with the aligned scores and the expected ones."""
        from trialwright.diagnostics.scales.crosswalk_plots import conditional_distribution

        return conditional_distribution(self.distribution, self.table, self.source.name, self.target.name)

    def __str__(self) -> str:
        source, target = self.source.name, self.target.name
        shown = self.table.dropna(axis=1, how="all").round(2).reset_index(allow_duplicates=True)
        interval = f", with its {100 * self.level:g}% interval" if "se" in shown else ""
        lines = [
            f"Crosswalk from {source} to {target}",
            table(shown, index=False),
            "",
            f"first to last: the scores of {target} that span the same latent values. estimate: the score before "
            f"rounding{interval}. mean: the expected {target} at a visit with that {source}.",
            *self.alignment.notes,
        ]
        return printable("\n".join(lines))

    def _read(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The target's fractional scores opposite these: at the estimates, and (draws, scores) under uncertainty."""
        pairs = [self.alignment.marks, *self.alignment.draws]
        read = np.array([target.score(source.position(scores)) for source, target in pairs])
        return read[0], read[1:]

    def _interval(self, draws: np.ndarray) -> np.ndarray:
        if not len(draws):
            return np.full((2, draws.shape[1]), np.nan)
        lower, upper = np.quantile(draws, [(1 - self.level) / 2, (1 + self.level) / 2], axis=0, method="nearest")
        return np.array([self._opened(lower, -1), self._opened(upper, 1)])

    def _opened(self, scores: Any, side: int) -> np.ndarray:
        """The target's outermost score within reach stands for all beyond it, which nobody scored."""
        reached, end = (self.target.last, self.target.high) if side > 0 else (self.target.first, self.target.low)
        return np.where(side * (scores - reached) >= 0, end, scores)

    def _checked(self, score: Any) -> int:
        source = self.source
        if not (isinstance(score, Real) and float(score).is_integer() and source.low <= float(score) <= source.high):
            raise InputError(f"{source.name} has whole scores from {source.low} to {source.high}, not {score!r}.")
        return int(float(score))


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def crosswalk(
    fit: Any, source: str, target: str, *, totals: Totals = None, data: Any = None, level: float = 0.95
) -> Crosswalk:
    """Translates the scores of `source` into those of `target`, by a model that has both.

    fit: a fit, or a model with values, which gives no uncertainty.
    totals: {name: items}, for a scale that is the sum of an item response model's items.
    data: the visits and patients whom `distribution` and the shares describe; by default those of the fit.
    """
    check_level(level)
    return Crosswalk(align(*model_and_data(fit, data, "tw.crosswalk"), (source, target), totals), level)


def _on_one_axis(walks: Sequence[tuple[str, Crosswalk]]) -> list[tuple[str, Marks, pd.DataFrame]]:
    """The first crosswalk's. Another model has its own latent axis, so its ruler is set by the source's."""
    source = walks[0][1].source
    rulers = [(source.name, source, walks[0][1].cutpoints.loc[source.name])]
    for name, walk in walks:
        if (walk.source.name, walk.source.low, walk.source.high) != (source.name, source.low, source.high):
            raise InputError(f"Crosswalks in one figure need one source, not {source.name} and {walk.source.name}.")
        cutpoints = walk.cutpoints.loc[walk.target.name, ["estimate", "lower", "upper"]]
        if not np.array_equal(walk.source.boundaries, source.boundaries):
            read = walk.source.score(cutpoints["estimate"].to_numpy())
            reach = source.position(walk.source.score(cutpoints[["lower", "upper"]].to_numpy()))
            cutpoints = cutpoints.assign(estimate=source.position(read), lower=reach[:, 0], upper=reach[:, 1])
        rulers.append((name, walk.target, cutpoints))
    return rulers
