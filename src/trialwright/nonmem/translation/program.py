"""A model function as data: the calls that it makes. The model and its Python are both made from this."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import trialwright as tw
from trialwright.expressions.graph import Expression, substitute, walk
from trialwright.modeling.model import Model, model
from trialwright.modeling.structure import Structure
from trialwright.modeling.substitution import parts_of
from trialwright.nonmem.translation.algebra import Names


@dataclass(frozen=True, eq=False)
class Call:
    """Of a method of `m` or a name of `tw`. An argument is an expression, a call, a list, a text or a number."""

    function: str
    arguments: tuple[Any, ...] = ()
    keywords: Mapping[str, Any] = field(default_factory=dict)

    def expressions(self) -> list[Expression]:
        return list(_expressions(self))

    def mapped(self, change: Callable[[Expression], Any]) -> "Call":
        return _mapped(self, change)


def call(function: str, *arguments: Any, **keywords: Any) -> Call:
    return Call(function, arguments, keywords)


def _expressions(argument: Any) -> Iterator[Expression]:
    if isinstance(argument, Expression):
        yield argument
    elif isinstance(argument, Call):
        yield from _expressions([*argument.arguments, *argument.keywords.values()])
    elif isinstance(argument, list):
        for part in argument:
            yield from _expressions(part)


def _mapped(argument: Any, change: Callable[[Expression], Any]) -> Any:
    if isinstance(argument, Call):
        keywords = {key: _mapped(value, change) for key, value in argument.keywords.items()}
        return Call(argument.function, tuple(_mapped(list(argument.arguments), change)), keywords)
    if isinstance(argument, list):
        return [_mapped(part, change) for part in argument]
    return change(argument) if isinstance(argument, Expression) else argument


@dataclass(frozen=True, eq=False)
class Step:
    call: Call
    gives: Expression | None = None  # the symbol that stands for its result


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    steps: list[Step]  # a step's symbols are given by earlier ones
    endpoints: dict[str, Call]
    names: Names
    values: dict[str, float]  # those that no step can give: the correlations
    fixed: list[str]

    @np.errstate(divide="ignore")  # a stream that only simulates may have errors of size 0
    def model(self) -> Model:
        given: dict[Expression, Expression] = {}

        def function(m: Any) -> dict[str, Any]:
            for step in self.steps:
                result = _made(step.call, m, given)
                if step.gives is not None:
                    given[step.gives] = result
            return {name: _made(family, m, given) for name, family in self.endpoints.items()}

        function.__name__ = self.name
        traced = model(function)
        structure = replace(traced.structure, names=self._printed_names(given, traced.structure))
        return replace(traced, structure=structure).update(self.values).fix(*self.fixed)

    def _printed_names(
        self, given: dict[Expression, Expression], structure: Structure
    ) -> tuple[tuple[Expression, str], ...]:
        """Each variable's last value that the model has, for its printout."""
        named = sorted((item for item, name in self.names.items() if name.shown), key=self.names.__getitem__)
        used = {item for item in walk(parts_of(structure)) if item.arguments}
        made = zip(named, substitute(named, given), strict=True)
        last = {self.names[item].text: own for item, own in made if own in used}
        return tuple((own, text) for text, own in last.items())


def _made(argument: Any, m: Any, given: Mapping[Expression, Expression]) -> Any:
    if isinstance(argument, Call):
        home, name = argument.function.split(".")
        keywords = {key: _made(value, m, given) for key, value in argument.keywords.items()}
        return getattr(m if home == "m" else tw, name)(*_made(list(argument.arguments), m, given), **keywords)
    if isinstance(argument, list):
        return [_made(part, m, given) for part in argument]
    return substitute([argument], given)[0] if isinstance(argument, Expression) else argument
