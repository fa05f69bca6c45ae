"""The unbounded coordinates that the optimiser moves in, and how they give parameters and the kernels' inputs.

A bound makes a coordinate a log or a logit. Cutpoints go by the logs of their gaps. A standard deviation is its own
coordinate and may cross 0, and a correlation is the sine of an angle, so that their limits are ordinary points.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import casadi as ca
import numpy as np
from casadi import SX

from trialwright.estimation.likelihood.formula import Formula
from trialwright.expressions.graph import parameter_leaves
from trialwright.expressions.lowering import column, lower
from trialwright.modeling.model import Model
from trialwright.modeling.structure import Structure

Bound = float | str  # a number, or the name of a neighbouring cutpoint


@dataclass(frozen=True)
class _Map:
    bounds: dict[str, tuple[Bound, Bound]]  # in an order in which neighbours come first
    kinds: np.ndarray
    shared: ca.Function
    natural: ca.Function
    moving: np.ndarray


class Coordinates:
    """One coordinate for each parameter that the model estimates.

    `anchors` says which of each set of cutpoints is its own coordinate; the others follow outward from it.
    `pinned` gives the coordinates that are known without a search, and these are left out.
    """

    def __init__(self, model: Model, formula: Formula, anchors: tuple[int, ...], pinned: Mapping[str, float]) -> None:
        self.model, self.anchors, self.pinned = model, anchors, pinned
        self.names = tuple(name for name in model.estimated if name not in pinned)
        tied = frozenset(
            name for name in model.structure.correlations.values() if name in model.fixed and model.values[name]
        )
        self._map = _map(model.structure, formula, model.estimated, anchors, tied, frozenset(pinned))
        self.kinds = self._map.kinds  # "plain", "log", "logit", "sd" or "angle"
        self.moving = self._map.moving  # the entries of the shared vector that depend on any coordinate
        self.unitless = (self.kinds != "plain") & (self.kinds != "sd")
        self.sds, self.angles = self.kinds == "sd", self.kinds == "angle"
        self._held = np.array(list({**model.values, **pinned}.values()))

    @cached_property
    def start(self) -> np.ndarray:
        """The coordinates of the model's own values."""
        return self.locate(self.model.values)

    def shared(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernels' shared vector, and the derivatives of its `moving` entries, (coordinates, moving)."""
        return self._call(self._map.shared, x)

    def natural(self, x: np.ndarray) -> tuple[dict[str, float], np.ndarray]:
        """Every parameter's value, and the derivatives, (coordinates, parameters)."""
        values, slopes = self._call(self._map.natural, x)
        return dict(zip(self.model.values, values.tolist(), strict=True)), slopes

    def _call(self, function: ca.Function, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, slopes = np.empty(function.size1_out(0)), np.empty((len(x), function.size1_out(1)))
        buffer, run = function.buffer()
        inputs = np.concatenate([x, self._held])
        buffer.set_arg(0, inputs.data)
        for position, output in enumerate((values, slopes)):
            if output.size:
                buffer.set_res(position, output.data)
        run()
        return values, slopes

    def locate(self, values: Mapping[str, float]) -> np.ndarray:
        """The coordinates of these values. One that is on a bound, where no coordinate is, moves inside."""
        placed, x = dict(self.model.values), {}
        for name, bounds in self._map.bounds.items():
            low, high = (placed[end] if isinstance(end, str) else end for end in bounds)
            room = min((high - low) / 10, 1 if self.model.structure.parameters[name].kind == "population" else 0.1)
            value = low + room if values[name] <= low else high - room if values[name] >= high else values[name]
            gaps = [(value - low, 1), (high - value, -1)]
            logs = [sign * math.log(max(gap, 1e-300)) for gap, sign in gaps if math.isfinite(gap)]
            placed[name], x[name] = values[name] if name in self.pinned else value, sum(logs) if logs else value
        x |= self._angles(values)
        return np.array([x.get(name, values[name]) for name in self.names])

    def _angles(self, values: Mapping[str, float]) -> dict[str, float]:
        structure = self.model.structure
        if not self.angles.any():
            return {}
        given = {
            name: values[name] if name in self.names else self.model.values[name]
            for name in structure.correlations.values()
        }
        correlation = self.model.update(given | {effect.sd: 1.0 for effect in structure.effects}).covariance()
        root = np.linalg.cholesky(correlation + 1e-8 * np.eye(len(correlation)))
        remaining = np.sqrt(np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1])
        cells = {
            name: tuple(structure.effect_names.index(effect) for effect in pair[::-1])
            for pair, name in structure.correlations.items()
        }
        return {name: math.asin(root[cell] / remaining[cell]) for name, cell in cells.items()}

    def bend(self, x: np.ndarray) -> np.ndarray:
        """|T'' / T'| for the map T from each coordinate to what the likelihood is smooth in, such as a variance."""
        bend = self.unitless * 1.0
        bend[self.angles] = np.abs(np.tan(x[self.angles]))
        bend[self.sds] = 1 / np.maximum(np.abs(x[self.sds]), 1e-100)
        return bend

    def toward_bound(self, index: int, direction: float) -> bool:
        """Whether this coordinate approaches a bound, and not infinity, as it goes that way."""
        end = self._map.bounds[self.names[index]][int(direction > 0)]
        return isinstance(end, str) or math.isfinite(end)


def _bounds(
    structure: Structure, estimated: tuple[str, ...], anchors: tuple[int, ...]
) -> Iterator[tuple[str, Bound, Bound]]:
    for name in estimated:
        if (parameter := structure.parameters[name]).kind == "population":
            yield name, parameter.lower, parameter.upper
    for names, anchor in zip(structure.cutpoints.values(), anchors, strict=True):
        settled = {k for k, name in enumerate(names) if name not in estimated}
        for k in sorted(set(range(len(names))) - settled, key=lambda k: abs(k - anchor)):
            below, above = [j for j in settled if j < k], [j for j in settled if j > k]
            yield names[k], names[max(below)] if below else -math.inf, names[min(above)] if above else math.inf
            settled.add(k)


def _bounded(x: SX, low: Any, high: Any) -> tuple[SX, str]:
    has_low, has_high = (isinstance(end, SX) or math.isfinite(end) for end in (low, high))
    if has_low and has_high:
        return low + (high - low) / (1 + ca.exp(-x)), "logit"
    if has_low or has_high:
        return (low + ca.exp(x) if has_low else high - ca.exp(-x)), "log"
    return x, "plain"


@lru_cache(maxsize=256)
def _map(
    structure: Structure,
    formula: Formula,
    estimated: tuple[str, ...],
    anchors: tuple[int, ...],
    tied: frozenset[str],
    pinned: frozenset[str],
) -> _Map:
    held = {name: SX.sym("held") for name in structure.parameters}
    x = {name: held[name] if name in pinned else SX.sym("x") for name in estimated}
    values = held | x
    kinds = {name: "sd" if structure.parameters[name].kind == "sd" else "angle" for name in estimated}
    bounds = {name: (low, high) for name, low, high in _bounds(structure, estimated, anchors)}
    for name, ends in bounds.items():
        values[name], kinds[name] = _bounded(x[name], *(values[end] if isinstance(end, str) else end for end in ends))

    # A standard deviation's sign turns its correlations round, which a fixed correlation cannot allow.
    unsigned = {effect for pair, name in structure.correlations.items() if name in tied for effect in pair}
    sds = [ca.fabs(values[effect.sd]) if effect.name in unsigned else values[effect.sd] for effect in structure.effects]
    root = _correlation_root(structure, formula, x, {name: held[name] for name in tied})
    lowered = lower(formula.shared, parameter_leaves(values))
    shared = column([lowered.formulas, *(sds[i] * root[i, j] for i, j in formula.factor_cells)])

    signs = [ca.if_else(sd < 0, -1, 1) for sd in sds]
    values |= {effect.sd: sd * sign for effect, sd, sign in zip(structure.effects, sds, signs, strict=True)}
    for pair, name in structure.correlations.items():
        i, j = map(structure.effect_names.index, pair)
        if name in estimated:
            values[name] = ca.fmax(ca.fmin(signs[i] * signs[j] * ca.dot(root[i, :], root[j, :]), 1), -1)

    searched = [name for name in estimated if name not in pinned]
    coordinates = column([x[name] for name in searched])
    inputs = [column([coordinates, *held.values()])]
    shared, slopes = lowered.resolve([shared, ca.jacobian(shared, coordinates)])
    moving = sorted(set(slopes.sparsity().row()))
    natural = column(list(values.values()))
    return _Map(
        bounds,
        np.array([kinds[name] for name in searched], dtype=str),
        ca.Function("shared", inputs, [shared, ca.densify(slopes[moving, :])]),
        ca.Function("natural", inputs, [natural, ca.densify(ca.jacobian(natural, coordinates))]),
        np.array(moving, dtype=np.intp),
    )


def _correlation_root(structure: Structure, formula: Formula, angles: Mapping[str, SX], fixed: Mapping[str, SX]) -> SX:
    """The Cholesky factor of the correlations. Each row has length 1, and each angle spends some of what is left."""
    root, remaining = SX(formula.effects, formula.effects), SX(1)
    for i, j in formula.factor_cells:
        name = structure.correlations.get((structure.effects[j].name, structure.effects[i].name), "")
        if i == j:
            root[i, j], remaining = remaining, SX(1)
        elif name in angles:
            root[i, j], remaining = remaining * ca.sin(angles[name]), remaining * ca.cos(angles[name])
        else:
            root[i, j] = (fixed.get(name, 0) - ca.dot(root[i, :], root[j, :])) / root[j, j]
            left = remaining**2 - root[i, j] ** 2  # 0 but for rounding, if the matrix is singular
            remaining = ca.sqrt(ca.if_else(ca.fabs(left) < 1e-12, 1e-12, left))
    return root
