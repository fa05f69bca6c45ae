"""A fitted model's survival curve, for every draw of its parameters at once.

Each draw is a subject of the compiled loop, whose own values stand in the place of the parameters.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from trialwright.chunks import chunks
from trialwright.data import Data
from trialwright.data.columns import plain
from trialwright.data.names import fold, listed
from trialwright.decision.checks import numbers
from trialwright.errors import InputError, suggestion
from trialwright.expressions.columns import Elapsed, FirstRow, Input, Level, Membership, Number, OfEndpoint, Time
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, Value, leaf, leaves, walk
from trialwright.families.family import arguments_of
from trialwright.modeling.evaluation import structure_roots
from trialwright.modeling.hazards.accumulation import events_of, record_of
from trialwright.modeling.hazards.past_events import past_of, remembered
from trialwright.modeling.history import Subjects, along_rows
from trialwright.modeling.model import Model
from trialwright.modeling.structure import RandomEffect, Structure, column
from trialwright.modeling.substitution import substituted
from trialwright.modeling.tracing import with_endpoints
from trialwright.output.progress import tracked
from trialwright.reuse import reused
from trialwright.studies.effects.averages import even_normals

_ROWS_AT_ONCE = 500_000
_NODES = {0: 1, 1: 21, 2: 9}  # of Gauss and Hermite's rule in each direction, by the number of random effects
_POINTS = 256  # evenly spread, for more effects
_MOST_WORK = 2_000_000_000  # draws x cycles x nodes


@dataclass(frozen=True, eq=False)
class FittedSurvival:
    """From a column of times in years to the survival at each, (times, draws)."""

    model: Model
    data: Data | None  # of the fit, if it has them
    draws: Mapping[str, np.ndarray]
    event: str | None
    columns: Mapping[str, Any]
    per_year: float

    def __post_init__(self) -> None:
        needed = {fold(item.label.name): item.label.name for item in self._inputs}
        if unknown := [name for name in self.columns if fold(name) not in needed]:
            raise InputError(f"The hazard reads no column {unknown[0]!r}. {suggestion(unknown[0], needed.values())}")
        if lacking := [name for key, name in needed.items() if key not in set(map(fold, self.columns))]:
            raise InputError(f"The curve needs a value of {listed(lacking)}, as in .survival({lacking[0]}=1).")

    @property
    def _alone(self) -> Structure:
        return _alone(self.model.structure, self.event)

    @property
    def _inputs(self) -> list[Expression]:
        return [item for item in leaves(structure_roots(self._alone), "column") if isinstance(item.label, Input)]

    def __call__(self, years: np.ndarray) -> np.ndarray:
        structure, times = self._alone, years.ravel() * self.per_year
        given = {item: self._value(item.label) for item in self._inputs}
        values: dict[Expression, Any] = {
            leaf("parameter", name): own for name, own in {**self.model.values, **self.draws}.items()
        }
        size = np.broadcast_shapes((1,), *map(np.shape, [*given.values(), *values.values()]))[0]
        given, values = ({key: np.broadcast_to(own, size) for key, own in part.items()} for part in (given, values))

        def key() -> Hashable:
            """Another event's parameters are no part of it, so a change in them leaves this curve as it was."""
            whole = self.model.structure
            names = {*(effect.sd for effect in structure.effects), *whole.correlations.values()}
            read = {*(leaf("parameter", name) for name in names), *leaves(list(whole.mixtures.values()), "parameter")}
            columns = [*given.values(), *(own for item, own in values.items() if item in read)]
            return whole, structure, times.tobytes(), *(np.asarray(own, float).tobytes() for own in columns)

        return reused(key, size * len(times), lambda: self._curves(times, given, values, size))

    def _curves(
        self, times: np.ndarray, given: dict[Expression, Any], values: dict[Expression, Any], size: int
    ) -> np.ndarray:
        structure = self._alone
        effects = [effect for effect in structure.effects if effect.name in self.model.structure.effect_names]
        nodes, weights = _rule(len(effects))
        if (work := size * len(times) * len(weights)) > _MOST_WORK:
            raise InputError(
                f"With its random effects the curve would take {work:.2g} steps, and the limit is {_MOST_WORK:.2g}. "
                "Use longer cycles or fewer draws."
            )
        survival, root = np.zeros((len(times), size)), self._root(effects, values, size)
        chances = compute(list(self.model.structure.mixtures.values()), given | values)
        own = np.array([values[leaf("parameter", effect.sd)] for effect in structure.effects[len(effects) :]]).reshape(
            -1, size
        )
        for classes in product((0.0, 1.0), repeat=len(chances)):
            share = np.prod(
                [np.ones(size), *(p if k else 1 - p for p, k in zip(chances, classes, strict=True))], axis=0
            )
            for draws in tracked(chunks(size, max(1, _ROWS_AT_ONCE // (len(times) * len(weights)))), "Survival curves"):
                random = (
                    (root[draws] @ nodes)
                    .swapaxes(0, 1)
                    .reshape(len(effects), (draws.stop - draws.start) * len(weights))
                )
                hidden = np.vstack([random, own[:, draws].repeat(len(weights), axis=1)])
                columns = {item: each[draws].repeat(len(weights)) for item, each in given.items()}
                curves = np.exp(-_accumulated(structure, times, columns, hidden, classes))
                survival[:, draws] += share[draws] * (weights @ curves.reshape(-1, len(weights), len(times))).T
        if np.isnan(survival).any():
            raise InputError("The fitted hazard is negative or undefined within the horizon, in some draws.")
        return survival

    def _value(self, label: Input) -> Any:
        given = {fold(name): value for name, value in self.columns.items()}[fold(label.name)]
        if not isinstance(label, Level):
            return numbers(given, f"The column {label.name}")
        levels = np.asarray(given, dtype=object)
        codes = {level: self._code(label.name, level) for level in set(levels.flat)}
        own = self._code(label.name, label.level)
        return np.array([codes[level] == own for level in levels.flat], float).reshape(levels.shape)

    def _code(self, name: str, level: Any) -> object:
        """A level that the trial lacks is refused, since it would pass for the one that the model does not name."""
        if level is None:
            return None
        if self.data is not None:
            return self.data.level(name, level)
        named = [own.level for item in self._inputs if isinstance(own := item.label, Level) and own.name == name]
        if fold(plain(level)) not in map(fold, named):
            raise InputError(
                f"The hazard names no {name} {level!r}, only {listed(named)}. For the reference level pass "
                f"{name}=None, or give tw.load the data, which have every level."
            )
        return fold(plain(level))

    def _root(self, effects: list[RandomEffect], values: Mapping[Expression, np.ndarray], size: int) -> np.ndarray:
        """A square root of each draw's covariance of the effects, (draws, effects, effects)."""
        names, correlations = [effect.name for effect in effects], np.tile(np.eye(len(effects)), (size, 1, 1))
        for pair, name in self.model.structure.correlations.items():
            if set(pair) <= set(names):
                row, other = map(names.index, pair)
                correlations[:, row, other] = correlations[:, other, row] = values[leaf("parameter", name)]
        eigenvalues, axes = np.linalg.eigh(correlations)
        sds = np.reshape([values[leaf("parameter", effect.sd)] for effect in effects], (len(effects), size))
        return sds.T[:, :, None] * (axes * np.sqrt(np.maximum(eigenvalues, 0))[:, None, :]) @ axes.mT


def _rule(dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal points, (dimensions, points), and their weights."""
    if dimensions not in _NODES:
        return even_normals(dimensions, _POINTS), np.full(_POINTS, 1 / _POINTS)
    nodes, weights = special.roots_hermitenorm(_NODES[dimensions])
    cells = np.array(list(product(range(len(nodes)), repeat=dimensions)), dtype=int).T
    return nodes[cells], (weights / weights.sum())[cells].prod(axis=0)


def _accumulated(
    structure: Structure,
    times: np.ndarray,
    columns: Mapping[Expression, np.ndarray],
    effects: np.ndarray,
    classes: tuple[float, ...],
) -> np.ndarray:
    """The cumulative hazard of subjects who are never observed, (subjects, times)."""
    count, rows = effects.shape[1], {item: own.repeat(len(times)) for item, own in columns.items()}
    for item in leaves(structure_roots(structure), "column"):
        by_kind = {Time: times, Elapsed: np.diff(times, prepend=times[0]), FirstRow: np.arange(len(times)) == 0}
        own = next((values for kind, values in by_kind.items() if isinstance(item.label, kind)), 0 * times)
        if not isinstance(item.label, Input | Membership):
            rows[item] = np.tile(own * 1.0, count)
    subjects = Subjects(np.arange(count + 1) * len(times), rows, effects, np.outer(classes, np.ones(count)))
    wanted = record_of(structure, next(iter(structure.endpoints))).accumulated
    return along_rows(Model(structure, {}), subjects, [wanted])[wanted].reshape(count, -1)


def _with_past_as_columns(structure: Structure, event: str) -> Structure:
    """A state of health is one in which an earlier event has happened, at the curve's time 0, or has not."""
    past: dict[Expression, Value] = {}
    for name in remembered(structure):
        happened, last = past_of(name)
        past |= {happened: 0 if name == event else column(Number(name)), last: 0}
    return substituted(structure, past)


@lru_cache(maxsize=32)
def _alone(structure: Structure, wanted: str | None) -> Structure:
    """Only what one event needs. Its effects are the model's own, and then one for each parameter, named in `sd`."""
    events = events_of(structure)
    if not (found := [name for name in events if fold(name) == fold(wanted) or (wanted is None and len(events) == 1)]):
        raise InputError(
            f"Name one of the model's events first, as in .survival('death'). {suggestion(str(wanted), events)}"
        )
    name = found[0]
    structure = _with_past_as_columns(structure, name)
    event = replace(events_of(structure)[name], entry=None)
    sources = {**structure.following(), **{item.amount: item for item in structure.compartments}}
    used = set(walk(arguments_of(event)))
    while more := set(walk(arguments_of([sources[state] for state in sources if state in used]))) - used:
        used |= more
    labels = [item.label for item in used if item.operation == "column"]
    scores = set(map(fold, structure.endpoints.keys() - events.keys()))
    compartments = tuple(item for item in structure.compartments if item.amount in used)
    reads_scores = any(isinstance(label, OfEndpoint | Number) and fold(label.name) in scores for label in labels)
    effects = tuple(effect for effect in structure.effects if effect.leaf in used)
    mixed = any(item.kinds - {"parameter", "column"} for item in structure.mixtures.values())
    if reads_scores or mixed or any(item.takes_doses for item in compartments) or any(effect.per for effect in effects):
        raise InputError(
            f"The hazard of {name} depends on doses, visits or occasions, which a cohort does not have. Simulate the "
            "regimen with tw.simulate and fit a curve to that, or let the hazard read a column of exposure."
        )
    states = {state: value for state, value in structure.states.items() if leaf("state", state) in used}
    bare = replace(structure, states=states, compartments=compartments, outputs={}, names=(), calls=(), correlations={})
    alone = with_endpoints(bare, {name: event})
    parameters = [
        RandomEffect(f"parameter {item.label}", item.label) for item in leaves(structure_roots(alone), "parameter")
    ]
    alone = substituted(alone, {leaf("parameter", own.sd): own.leaf for own in parameters})
    return replace(alone, parameters={}, cutpoints={}, effects=(*effects, *parameters))
