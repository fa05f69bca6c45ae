"""Covariate effects, put into a traced model from outside."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trialwright.data import Data
from trialwright.data.names import as_list
from trialwright.errors import InputError, suggestion
from trialwright.expressions.columns import Number
from trialwright.expressions.functions import expit, logit
from trialwright.expressions.graph import Expression, Value, leaf
from trialwright.modeling.model import Model
from trialwright.modeling.structure import Parameter, column
from trialwright.modeling.substitution import substituted
from trialwright.studies.subjects import scored_rows

SHAPES = ("linear", "power")
_MOST_LEVELS, _MOST_COEFFICIENTS = 30, 200


@dataclass(frozen=True, eq=False)
class Term:
    """One covariate's effect on one parameter: a coefficient for each of its regressors."""

    parameter: str
    covariate: str
    shape: str  # one of SHAPES, or "levels"
    regressors: Mapping[str, Expression]

    @property
    def name(self) -> str:
        return f"{self.covariate} on {self.parameter}{' (power)' * (self.shape == 'power')}"

    @property
    def null(self) -> dict[str, float]:
        return dict.fromkeys(self.regressors, 0.0)

    def rivals(self, other: "Term") -> bool:
        return (self.parameter, self.covariate) == (other.parameter, other.covariate)


def candidate_terms(model: Model, data: Data, covariates: Any, shapes: str | Sequence[str]) -> list[Term]:
    structure, shapes = model.structure, as_list(shapes)
    if not shapes or not set(shapes) <= set(SHAPES):
        raise InputError(f"shapes= lists 'linear', 'power' or both, not {shapes!r}.")
    effects = [effect.name for effect in structure.effects if not effect.per]  # those that vary between subjects
    wanted = covariates if isinstance(covariates, Mapping) else dict.fromkeys(effects, covariates)
    targets = [*effects, *(name for name, own in structure.parameters.items() if own.kind == "population")]
    observed = scored_rows(model, data)
    terms: list[Term] = []
    for parameter, names in wanted.items():
        if parameter not in targets:
            raise InputError(f"No covariate can act on {parameter!r}. {suggestion(str(parameter), targets)}")
        for name in dict.fromkeys(map(data.column, as_list(names))):
            if name in map(data.column, structure.endpoints):
                raise InputError(f"{name} cannot be a covariate, since it is the score.")
            terms += _terms(parameter, name, data, observed, shapes)
    coefficients = [name for term in terms for name in term.regressors]
    if not 0 < len(coefficients) <= _MOST_COEFFICIENTS:
        raise InputError(
            f"A search takes 1 to {_MOST_COEFFICIENTS} coefficients, not {len(coefficients)}. Name the columns to try "
            'on each parameter, as in {"base": ["age", "sex"]}.'
        )
    if taken := [name for name in coefficients if name in model.values or coefficients.count(name) > 1]:
        raise InputError(f"The name {taken[0]} is taken. Leave that effect out of the search, or rename its column.")
    return terms


def _terms(parameter: str, name: str, data: Data, observed: np.ndarray, shapes: list[str]) -> Iterator[Term]:
    """The reference is the subjects' median, or their commonest level."""
    data.require(name, observed)
    rows, values, stem = np.flatnonzero(observed), column(Number(name)), f"beta_{parameter}_{name}"
    firsts = rows[np.unique(data.row_subjects[rows], return_index=True)[1]]
    codes, levels = data.labels(name)
    if len(present := np.unique(codes[rows])) < 2:
        raise InputError(f"{name} is the same for everyone, so it can explain nothing.")
    if data.is_text(name):
        if len(present) > _MOST_LEVELS:
            raise InputError(f"{name} has {len(present):,} levels; a covariate can have {_MOST_LEVELS}.")
        others = [levels[code] for code in present if code != np.bincount(codes[firsts]).argmax()]
        yield Term(parameter, name, "levels", {f"{stem}_{level}": values == level for level in others})
        return
    numbers = data.numbers(name)
    centre = float(np.quantile(numbers[firsts], 0.5, method="lower"))
    bends = "power" in shapes and len(present) > 2 and numbers[rows].min() > 0
    if "linear" in shapes or not bends:
        yield Term(parameter, name, "linear", {stem: values - centre if centre else values})
    if bends:
        yield Term(parameter, name, "power", {f"power_{parameter}_{name}": np.log(values / centre)})


def with_terms(model: Model, terms: Sequence[Term]) -> Model:
    """The model with these effects, each at 0. They add to a random effect, or act on the scale where one would."""
    structure, sums = model.structure, dict[str, Value]()
    for term in terms:
        for name, regressor in term.regressors.items():
            part = leaf("parameter", name) * regressor
            sums[term.parameter] = sums[term.parameter] + part if term.parameter in sums else part
    replacements = {}
    for name, effect in sums.items():
        varies = name in structure.effect_names and not structure.effect(name).per
        old = leaf("effect" if varies else "parameter", name)
        replacements[old] = old + effect if varies else _moved(old, effect, structure.parameters[name])
    added = {name: 0.0 for term in terms for name in term.regressors}
    parameters = {**structure.parameters, **dict.fromkeys(added, Parameter("population"))}
    return Model(
        replace(substituted(structure, replacements), parameters=parameters), {**model.values, **added}, model.fixed
    )


def _moved(value: Expression, effect: Value, parameter: Parameter) -> Value:
    low, high = parameter.lower, parameter.upper
    if math.isinf(low) and math.isinf(high):
        return value + effect
    if math.isinf(low) or math.isinf(high):
        bound = high if math.isinf(low) else low
        return bound + (value - bound) * np.exp(effect) if bound else value * np.exp(effect)
    return low + (high - low) * expit(logit((value - low) / (high - low)) + effect)
