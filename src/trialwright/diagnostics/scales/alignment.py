"""Two scales of one model side by side: their rulers, how uncertain these are, and how their scores go together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from trialwright.data import Data
from trialwright.data.names import listed
from trialwright.diagnostics.scales.population import Population, population
from trialwright.diagnostics.scales.rulers import Marks, Placed, boundaries, place
from trialwright.diagnostics.scales.totals import Sum, Totals, find_sum, probabilities, recorded, require_no_history
from trialwright.errors import InputError
from trialwright.estimation.results.fit import Fit
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, as_expression, leaves
from trialwright.families.bounded_integer import BoundedInteger
from trialwright.families.coarsened_grid import CoarsenedGrid
from trialwright.families.family import Family, arguments_of, map_arguments
from trialwright.families.threshold import Threshold
from trialwright.modeling.model import Model
from trialwright.simulation.spread import Spread, open_parameters
from trialwright.studies.arguments import reach

_STEP = 1e-3  # in standard errors
_DRAWS, _SEED = 2000, 6


@dataclass(frozen=True, eq=False)
class Pair:
    """What does not change with the model's values."""

    scales: tuple[Sum, ...]
    families: Mapping[str, Threshold]  # of their endpoints, as recorded
    axis: Expression
    points: Population

    def placed(self, model: Model) -> list[list[Placed]]:
        rulers = [family.ruler() for family in self.families.values()]
        found = dict(zip(self.families, place(rulers, self.axis, model, self.points), strict=True))
        return [[found[item].counted(sign) for item, sign in scale.signs.items()] for scale in self.scales]


@dataclass(frozen=True, eq=False)
class Alignment:
    model: Model
    fit: Fit | None  # None unless its uncertainty is known
    pair: Pair
    marks: tuple[Marks, ...]
    notes: tuple[str, ...]

    @cached_property
    def _shifts(self) -> list[np.ndarray]:
        """How each scale's boundaries move along each axis of the fit's uncertainty, (boundaries, axes)."""
        assert self.fit is not None
        spread, here = Spread.of(self.fit), list(map(boundaries, self.pair.placed(self.model)))
        shifts = [np.empty((len(found), spread.dimensions)) for found in here]
        for k, step in enumerate(_STEP * np.eye(spread.dimensions)):
            there = self.pair.placed(self.model.update(spread.values(step)))
            for shift, items, found in zip(shifts, there, here, strict=True):
                shift[:, k] = (boundaries(items, found) - found) / _STEP
        return shifts

    def errors(self) -> Iterator[np.ndarray]:
        """The standard errors of each ruler's boundaries, by the delta method."""
        for k, marks in enumerate(self.marks):
            within = slice(marks.first - marks.low, marks.last - marks.low)
            errors = np.linalg.norm(self._shifts[k][within], axis=1) if self.fit else marks.boundaries * np.nan
            yield np.where(errors < 1e-9 * marks.spread, 0, errors)

    def reach(self, level: float) -> float:
        return reach(self.fit, level) if self.fit else np.nan

    @cached_property
    def draws(self) -> list[tuple[Marks, ...]]:
        """The rulers, with boundaries drawn from their sampling distribution. The same fit gives the same draws."""
        if self.fit is None:
            return []
        random = np.random.default_rng(_SEED)
        half = random.standard_normal((_DRAWS // 2, self._shifts[0].shape[1]))
        if np.isfinite(degrees := self.fit.degrees()):
            half /= np.sqrt(special.chdtri(degrees, random.random((len(half), 1))) / degrees)
        return [
            tuple(marks.moved(shifts @ draw) for marks, shifts in zip(self.marks, self._shifts, strict=True))
            for draw in np.concatenate([half, -half])
        ]

    @cached_property
    def joint(self) -> pd.DataFrame:
        """The probability of each pair of scores at a visit. Given the random effects, endpoints are independent."""
        (source, target), families, points = self.pair.scales, self.pair.families, self.pair.points
        arguments, weights = arguments_of(list(families.values())), points.weights
        known = dict(zip(arguments, compute(arguments, points.given(self.model)), strict=True))
        chances = {name: probabilities(map_arguments(own, known.get), len(weights)) for name, own in families.items()}
        common = [name for name in source.signs if name in target.signs]
        shared = source.chances({name: chances[name] for name in common}, len(weights))
        first, second = (
            scale.chances({name: chances[name] for name in scale.signs if name not in common}, len(weights))
            for scale in (source, target)
        )
        joint = np.zeros((len(first) + len(shared) - 1, len(second) + len(shared) - 1))
        for score, chance in enumerate(shared):  # an item in both scales adds the same to each
            joint[score : score + len(first), score : score + len(second)] += first * (chance * weights) @ second.T
        index, columns = (pd.RangeIndex(marks.low, marks.high + 1, name=marks.name) for marks in self.marks)
        return pd.DataFrame(joint, index, columns)


def align(model: Model, data: Data | None, fit: Fit | None, names: Sequence[str], totals: Totals) -> Alignment:
    structure = model.structure
    source, target = scales = tuple(find_sum(structure, name, totals) for name in names)
    if source.name == target.name:
        raise InputError(f"A crosswalk is between two scales, not from {source.name} to itself.")
    if any(target.signs.get(item, sign) != sign for item, sign in source.signs.items()):
        raise InputError(f"An item that is in both {source.name} and {target.name} must count the same way in each.")
    endpoints = list(dict.fromkeys([*source.signs, *target.signs]))
    require_no_history(structure, endpoints, "a crosswalk")
    families = {name: _on_a_ruler(name, structure.endpoints[name]) for name in endpoints}
    grids = [name for name in endpoints if _is_grid(structure.endpoints[name])]
    latents = {name: as_expression(family.ruler().latent) for name, family in families.items()}
    if grids == endpoints and len({frozenset(leaves([latent], "parameter")) for latent in latents.values()}) == 1:
        raise InputError(
            f"{source.name} and {target.name} both have fixed cutpoints on one latent value, so a crosswalk would "
            "repeat that assumption and say nothing of the data. Estimate those of one: cutpoints=m.cutpoints(...)."
        )

    points = population(model, data, endpoints)
    pair = Pair(scales, families, latents[(grids or endpoints)[0]], points)
    placed, (x,) = pair.placed(model), compute([pair.axis], points.given(model))
    centre = points.mean(x)
    sd = np.sqrt(points.mean((x - centre) ** 2))
    marks = tuple(
        Marks.of(scale.name, int(scale.low), items, centre, sd) for scale, items in zip(scales, placed, strict=True)
    )
    weakest = min(abs(item.correlation) for items in placed for item in items)
    if weakest < 0.05:
        raise InputError(f"The latent values of {source.name} and {target.name} are uncorrelated in this model.")
    alignment = Alignment(model, None if fit is None or open_parameters(fit) else fit, pair, marks, ())
    return replace(alignment, notes=tuple(_notes(alignment, fit, weakest)))


def _on_a_ruler(name: str, family: Family) -> Threshold:
    found = recorded(family)
    if not isinstance(found, Threshold):
        raise InputError(
            f"{name} has no cutpoints to align. A crosswalk takes BoundedInteger, Ordinal, GradedResponse, "
            "CoarsenedGrid, or a normal family with low= and high=."
        )
    if not all(as_expression(cutpoint).kinds <= {"parameter"} for cutpoint in found.ruler().cutpoints):
        raise InputError(f"The cutpoints of {name} differ between patients or visits, so it has no one ruler.")
    return found


def _is_grid(family: Family) -> bool:
    """Whether the family itself sets the cutpoints, with no regard to the scale's meaning."""
    unset = isinstance(family, BoundedInteger) and family.cutpoints is None
    return unset or isinstance(family, CoarsenedGrid) or not family.discrete


def _notes(alignment: Alignment, fit: Fit | None, weakest: float) -> Iterator[str]:
    source, target = alignment.marks
    if source.direction != target.direction:
        yield f"{target.name} runs against {source.name}."
    if weakest < 0.995:
        yield (
            f"The scales do not share one latent value (correlation {weakest:.2f}), so their rulers are aligned by "
            "its mean and spread in this population."
        )
    for marks, scale in zip(alignment.marks, alignment.pair.scales, strict=True) if fit and fit.has_data else ():
        assert fit is not None
        seen = scale.observed(fit.data)
        if len(seen := seen[~np.isnan(seen)]) and np.ptp(seen) < marks.high - marks.low:
            beyond = "an extrapolation" if len(marks.boundaries) > np.ptp(seen) else "not told apart from those ends"
            yield f"{marks.name} was seen only from {seen.min():g} to {seen.max():g}; other scores are {beyond}."
    if fit is not None and alignment.fit is None:
        yield f"There are no intervals, since the fit leaves {listed(open_parameters(fit))} unidentified."
