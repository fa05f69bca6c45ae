"""What is left of a model under a null hypothesis."""

from collections.abc import Iterable, Mapping
from typing import Any

from trialwright.data import Data
from trialwright.data.names import as_list
from trialwright.errors import InputError
from trialwright.estimation.results.fit import Fit
from trialwright.expressions.columns import Input
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import Expression, as_expression, is_constant, leaf, node, walk
from trialwright.modeling.evaluation import roots_of
from trialwright.modeling.model import Model


def hypothesis(model: Any, null: Any) -> tuple[Model, dict[str, float]]:
    """A model (or a fit's) with the tested parameters free, and their null values. A bare name is tested against 0."""
    model = getattr(model, "fit", model)
    model = model.model if isinstance(model, Fit) else model
    if not isinstance(model, Model):
        raise InputError("A test of a model takes the model first. Put @tw.model above the function.")
    if isinstance(null, str | list | tuple):
        null = dict.fromkeys(as_list(null), 0.0)
    if not isinstance(null, Mapping) or not null:
        raise InputError('null= names the parameters to test and their values, such as {"drug": 0}.')
    held = model.fix(null)
    return model.free(*null), {name: held.values[name] for name in null}


def live_leaves(model: Model) -> set[Expression]:
    """The leaves that the likelihood still depends on, once products with the parameters held at 0 are struck out."""
    known = {leaf("parameter", name): as_expression(model.values[name]) for name in model.fixed}
    known |= {effect.leaf: as_expression(0) for effect in model.structure.effects if not model.varies(effect)}
    roots = roots_of(model)
    for item in walk(roots):
        if item not in known:
            known[item] = _folded(node(item.operation, [known[part] for part in item.arguments], item.label))
    return {item for item in walk([known[root] for root in roots]) if item.kinds and not item.arguments}


def columns_among(items: Iterable[Expression], data: Data) -> list[str]:
    """The data's columns that these leaves read."""
    named = [item.label.name for item in items if isinstance(item.label, Input)]
    return sorted(set(map(data.column, named)))


def _folded(item: Expression) -> Expression:
    parts = item.arguments
    if parts and not item.kinds:
        return as_expression(compute([item], {})[0])
    if (item.operation == "multiply" and any(is_constant(part, 0) for part in parts)) or (
        item.operation == "divide" and is_constant(parts[0], 0)
    ):
        return as_expression(0)
    if item.operation == "power" and (is_constant(parts[0], 1) or is_constant(parts[1], 0)):
        return as_expression(1)
    if item.operation == "where" and (not parts[0].kinds or parts[1] is parts[2]):
        return parts[2] if is_constant(parts[0], 0) else parts[1]
    return item


def vanishing(model: Model, null: Mapping[str, float]) -> list[str]:
    """The estimated parameters that the null leaves without effect, as Emax = 0 leaves ED50."""
    held = model.fix(null)
    lost = live_leaves(model) - live_leaves(held)
    names = {
        item.label if item.operation == "parameter" else model.structure.effect(item.label).sd
        for item in lost
        if item.operation != "column"
    }
    return [name for name in held.estimated if name in names]
