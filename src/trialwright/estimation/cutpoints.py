"""What the data say of cutpoints before any search: their starts, and the categories that nobody scored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, as_expression, leaf, leaves
from trialwright.families.links import find_link
from trialwright.families.threshold import Ruler, Threshold
from trialwright.modeling.evaluation import parameter_values
from trialwright.modeling.inputs import checked_scores, column_values
from trialwright.modeling.model import Model

_CLOSED, _OPEN = 1e-11, 1e3  # the width of an empty inner or end category, in the latent value's spreads


@dataclass(frozen=True)
class Cutpoints:
    """The model with starts for all cutpoints; and the arguments of `Coordinates`."""

    model: Model
    anchors: tuple[int, ...]
    pinned: dict[str, float]


def settle_cutpoints(model: Model, data: Data) -> Cutpoints:
    """An empty category's most likely width is 0, and an empty end's cutpoint is infinite. Those need no search."""
    structure, anchors = model.structure, []
    pinned: dict[str, float] = {}
    scores = checked_scores(structure, data) if structure.cutpoints else {}
    for names in structure.cutpoints.values():
        own = [id(leaf("parameter", name)) for name in names]
        users = [
            (endpoint, inner.ruler(), inner is family)
            for endpoint, family in structure.endpoints.items()
            for inner in _thresholds(family)
            if list(map(id, inner.ruler().cutpoints)) == own
        ]
        counts = np.zeros(len(names) + 1)
        for endpoint, ruler, _ in users:
            categories = scores[endpoint][~np.isnan(scores[endpoint])] - ruler.low
            counts += np.bincount(categories.astype(int), minlength=len(counts))
        all_free = model.fixed.isdisjoint(names)
        if all_free and np.count_nonzero(counts) == 1:
            raise InputError(f"Every score of {users[0][0]} is the same, so its cutpoints cannot be estimated.")
        shares = (counts + 0.25).cumsum()[:-1] / (counts + 0.25).sum()
        between = (counts.cumsum()[:-1] > 0) & (counts.cumsum()[:-1] < counts.sum())
        anchors.append(int(np.argmin(np.abs(shares - 0.5) + ~between)))

        values = np.array([model.values[name] for name in names])
        pins = all_free and bool(users) and not counts.all() and all(direct for _, _, direct in users)
        if all_free and _stale(values, counts):
            values[:] = math.nan
        if np.isnan(values).any() or pins:
            guesses, spread = (
                _guesses(model, data, users[0][1], shares) if users else (find_link("probit").quantile(shares), 1.0)
            )
            model = model.update(dict(zip(names, _fill(values, guesses).tolist(), strict=True)))
            pinned |= {names[k]: x for k, x in _pins(counts, anchors[-1], spread)} if pins else {}
    return Cutpoints(model, tuple(anchors), pinned)


def _thresholds(item: Any) -> Iterator[Threshold]:
    if isinstance(item, Threshold):
        yield item
    elif is_dataclass(item):
        for field in fields(item):
            yield from _thresholds(getattr(item, field.name))


def _stale(values: np.ndarray, counts: np.ndarray) -> bool:
    """Whether they come from a fit to other data, in which a category that is now in use was empty."""
    gaps = np.diff(values)
    if not len(gaps):
        return False
    used = (counts[1:-1] > 0) & (counts[:-2].cumsum() > 0) & (counts[:1:-1].cumsum()[::-1] > 0)
    return bool(
        (gaps[counts[1:-1] > 0] <= 1e-9 * gaps.max()).any()
        or (used.any() and gaps[used].max() > 300 * gaps[used].min() + 100)
    )


def _guesses(model: Model, data: Data, ruler: Ruler, shares: np.ndarray) -> tuple[np.ndarray, float]:
    """The cutpoints that give these cumulative shares at the model's other starting values; and the latent spread."""
    roots = [as_expression(ruler.latent), as_expression(ruler.noise)]
    given: dict[Expression, Any] = {item: 0.0 for kind in ("state", "effect", "column") for item in leaves(roots, kind)}
    given |= {
        item: np.nan_to_num(value) for item, value in (parameter_values(model) | column_values(roots, data)).items()
    }
    latent, noise = (np.ma.masked_invalid(np.atleast_1d(values)) for values in compute(roots, given))
    link = find_link(ruler.link)
    variance = latent.var() + link.variance * (noise**2).mean()
    for effect in leaves(roots[:1], "effect"):
        variance += ((compute(roots[:1], given | {effect: model.values[f"sd_{effect.label}"]})[0] - latent) ** 2).mean()
    centre, spread = (latent.mean(), math.sqrt(variance / link.variance)) if 0 < variance < math.inf else (0.0, 1.0)
    return centre + spread * link.quantile(shares), spread


def _fill(values: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """The guesses, bent to pass through the values that are given."""
    given = ~np.isnan(values)
    if not given.any():
        return guesses
    inside = np.clip(guesses, guesses[given][0], guesses[given][-1])
    return np.where(given, values, np.interp(inside, guesses[given], values[given]) + guesses - inside)


def _pins(counts: np.ndarray, anchor: int, spread: float) -> Iterator[tuple[int, float]]:
    """Cutpoint k lies between the categories k and k + 1. Its coordinate is the signed log of its gap inward."""
    for k in range(len(counts) - 1):
        side, inward, outward = (1, counts[k], counts[k + 1 :]) if k > anchor else (-1, counts[k + 1], counts[: k + 1])
        if k != anchor and not (inward and outward.any()):
            yield k, side * math.log(spread * (_CLOSED if outward.any() else _OPEN))
