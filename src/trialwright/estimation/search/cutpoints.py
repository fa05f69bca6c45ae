"""What the data say of cutpoints before any search: their starts, and the categories that nobody scored."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.errors import InputError
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, as_expression, leaf, leaves, walk
from trialwright.families.family import arguments_of
from trialwright.families.links import find_link
from trialwright.families.threshold import Ruler, Threshold
from trialwright.modeling.inputs import checked_scores, column_values
from trialwright.modeling.model import Model
from trialwright.modeling.structure import Structure

_CLOSED, _OPEN = 1e-11, 1e3  # the width of an empty inner or end category, in the latent value's spreads


@dataclass(frozen=True)
class Cutpoints:
    """The model with starts for all cutpoints; and the arguments of `Coordinates`."""

    model: Model
    anchors: tuple[int, ...]
    pinned: dict[str, float]


@dataclass(frozen=True)
class _Set:
    names: tuple[str, ...]
    users: dict[str, Ruler]  # the endpoints that are cut at exactly these
    exclusive: bool  # whether they do nothing else


def settle_cutpoints(model: Model, data: Data) -> Cutpoints:
    """An empty category's most likely width is 0, and an empty end's cutpoint is infinite. Those need no search."""
    structure, anchors = model.structure, []
    starts: dict[str, float] = {}
    pinned: dict[str, float] = {}
    scores = checked_scores(structure, data) if structure.cutpoints else {}
    for own in _sets(structure):
        names, counts = own.names, np.zeros(len(own.names) + 1)
        for endpoint, ruler in own.users.items():
            categories = scores[endpoint][~np.isnan(scores[endpoint])] - ruler.low
            counts += np.bincount(categories.astype(int), minlength=len(counts))
        all_free = model.fixed.isdisjoint(names)
        if all_free and own.exclusive and np.count_nonzero(counts) == 1:
            raise InputError(
                f"Every score of {next(iter(own.users))} is the same, so its cutpoints cannot be estimated."
            )
        below = counts.cumsum()[:-1]
        shares = (below + 0.25 * np.arange(1, len(counts))) / (counts.sum() + 0.25 * len(counts))
        anchors.append(int(np.argmin(np.abs(shares - 0.5) + ((below == 0) | (below == counts.sum())))))

        values = np.array([model.values[name] for name in names])
        pins = all_free and own.exclusive and not counts.all()
        if all_free and _stale(values, counts):
            values[:] = math.nan
        if np.isnan(values).any() or pins:
            centre, spread, link = 0.0, 1.0, "probit"
            for endpoint, ruler in islice(own.users.items(), 1):
                (centre, spread), link = _moments(model, data, ruler, ~np.isnan(scores[endpoint])), ruler.link
            starts |= zip(
                names, _fill(values, centre + spread * find_link(link).quantile(shares)).tolist(), strict=True
            )
            pinned |= {names[k]: x for k, x in _pins(counts, anchors[-1], spread)} if pins else {}
    return Cutpoints(model.update(starts) if starts else model, tuple(anchors), pinned)


@lru_cache(maxsize=256)
def _sets(structure: Structure) -> list[_Set]:
    declared = {tuple(id(leaf("parameter", name)) for name in names): names for names in structure.cutpoints.values()}
    users: dict[tuple[str, ...], dict[str, Ruler]] = {names: {} for names in declared.values()}
    rest = [*structure.carried(), *structure.mixtures.values()]
    for endpoint, family in structure.endpoints.items():
        arguments = arguments_of(family)
        for inner in _thresholds(family):
            ruler = inner.ruler()
            if names := declared.get(tuple(map(id, ruler.cutpoints))):
                users[names][endpoint] = ruler
                arguments = arguments_of([ruler.latent, ruler.noise]) if inner is family else arguments
        rest += arguments
    elsewhere = {item.label for item in leaves(rest, "parameter")}
    return [_Set(names, own, bool(own) and elsewhere.isdisjoint(names)) for names, own in users.items()]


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


@np.errstate(all="ignore")
def _moments(model: Model, data: Data, ruler: Ruler, rows: np.ndarray) -> tuple[float, float]:
    """The centre of the noisy latent value on these rows, and its spread in units of the link's, at the starts."""
    roots = [as_expression(ruler.latent), as_expression(ruler.noise)]
    parts, given = walk(roots), dict[Expression, Any]()
    for item in parts:
        if item.operation in ("parameter", "state", "effect", "column"):
            value = model.values[item.label] if item.operation == "parameter" else 0.0
            given[item] = 0.0 if math.isnan(value) else value
    given |= {item: values[rows] for item, values in column_values(roots, data).items()}
    latent, noise = compute(roots, given)
    own = find_link(ruler.link).variance
    variance = np.var(latent) + own * np.mean(noise**2)
    for effect in (item for item in parts if item.operation == "effect"):
        variance += np.mean(
            (compute(roots[:1], given | {effect: model.values[model.structure.effect(effect.label).sd]})[0] - latent)
            ** 2
        )
    return (float(np.mean(latent)), math.sqrt(variance / own)) if 0 < variance < math.inf else (0.0, 1.0)


def _fill(values: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """The guesses, moved to pass through the values that are given."""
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
