"""A user's own family without its Python class: the formulas that it traced to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trialwright.estimation.storage import values
from trialwright.estimation.storage.densities import Tabulated, in_batches
from trialwright.estimation.storage.graph import Reader, Writer
from trialwright.expressions.columns import Supplied
from trialwright.expressions.functions import compute
from trialwright.expressions.graph import LEAVES, Expression, Value, as_expression, leaf, substitute, walk
from trialwright.families.family import Family, arguments_of

_SCORE = leaf("parameter", "score")


def _slots(count: int) -> list[Expression]:
    return [leaf("parameter", f"argument_{k + 1}") for k in range(count)]


class Formulas:
    """In terms of the parameters `score`, `argument_1` and so on. A dataclass's would be taken for arguments."""

    def __init__(
        self,
        name: str,
        discrete: bool,
        support: tuple[float, float],
        log_probability: Expression,
        requirements: Mapping[str, Expression],
        normal_moments: Sequence[Expression],
    ) -> None:
        self.name, self.discrete, self.support = name, discrete, support
        self.log_probability, self.requirements, self.normal_moments = log_probability, requirements, normal_moments

    def __repr__(self) -> str:
        return self.name


class OwnFamily(Family):
    """A discrete one gets its draws by summation, as any family does; a continuous one from a table of its density."""

    formulas: Formulas
    arguments: Sequence[Value]

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.formulas.discrete

    def support(self) -> tuple[float, float]:
        return self.formulas.support

    def log_probability(self, score: Value) -> Value:
        return self._at([self.formulas.log_probability], score)[0]

    def requirements(self, score: Value) -> dict[str, Value]:
        rules = self.formulas.requirements
        return dict(zip(rules, self._at(list(rules.values()), score), strict=True))

    def normal_moments(self) -> tuple[Value, Value] | None:
        moments = self._at(list(self.formulas.normal_moments), 0.0)
        return (moments[0], moments[1]) if moments else None

    def cumulative(self, score: Value) -> np.ndarray:
        return super().cumulative(score) if self.discrete else in_batches(self, Tabulated.cumulative, score)

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return super().draw(uniform) if self.discrete else in_batches(self, Tabulated.quantile, uniform)

    def expectation(self) -> np.ndarray:
        return super().expectation() if self.discrete else in_batches(self, Tabulated.moment, 0.0)

    def variance(self) -> np.ndarray:
        if self.discrete:
            return super().variance()
        return in_batches(self, lambda table, mean: table.moment(mean, 2), self.expectation())

    def _at(self, roots: list[Expression], score: Value) -> list[Value]:
        given = dict(zip([_SCORE, *_slots(len(self.arguments))], [score, *self.arguments], strict=True))
        traced = any(isinstance(value, Expression) for value in given.values())
        return substitute(roots, given) if traced else compute(roots, given)


def traced(family: Family, name: str) -> OwnFamily:
    """The family, which needs no history, as its formulas."""
    if isinstance(family, OwnFamily):
        return family
    score = leaf("column", Supplied("this score"))
    rules, moments = family.requirements(score), family.normal_moments() or ()
    roots = [as_expression(item) for item in (family.log_probability(score), *rules.values(), *moments)]
    own = {item: k for k, item in enumerate(arguments_of(family))}
    inputs = [
        item
        for item in walk(roots, stop=own.__contains__)
        if item.kinds and item is not score and (item in own or item.operation in LEAVES)
    ]
    inputs.sort(key=lambda item: own.get(item, len(own)))
    slots = dict(zip([score, *inputs], [_SCORE, *_slots(len(inputs))], strict=True))
    log_probability, *rest = substitute(roots, slots)
    conditions = dict(zip(rules, rest, strict=False))
    formulas = Formulas(name, bool(family.discrete), family.support(), log_probability, conditions, rest[len(rules) :])
    return OwnFamily(formulas, tuple(inputs))


def write(family: OwnFamily, position: Writer) -> dict[str, Any]:
    formulas, inner = family.formulas, Writer()
    return {
        "family": "own",
        "name": formulas.name,
        "discrete": formulas.discrete,
        "support": values.written(formulas.support),
        "arguments": [position(argument) for argument in family.arguments],
        "log_probability": inner(formulas.log_probability),
        "requirements": [[rule, inner(condition)] for rule, condition in formulas.requirements.items()],
        "normal_moments": [inner(moment) for moment in formulas.normal_moments],
        "nodes": inner.nodes,
    }


def read(entry: dict[str, Any], expression: Reader) -> OwnFamily:
    arguments = tuple(values.each(expression, entry["arguments"]))
    inner = Reader(entry["nodes"], {"parameter": {item.label for item in (_SCORE, *_slots(len(arguments)))}}, False)
    low, high = values.each(values.number, entry["support"])
    moments = values.each(inner, entry["normal_moments"])
    if not low < high or len(moments) not in (0, 2):
        raise values.Malformed("a family's support or moments are impossible")
    formulas = Formulas(
        values.name(entry["name"]),
        values.typed(entry["discrete"], bool),
        (low, high),
        inner(entry["log_probability"]),
        values.by_name(inner, entry["requirements"]),
        moments,
    )
    return OwnFamily(formulas, arguments)
