"""Expressions as CasADi formulas, which CasADi then differentiates."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import casadi as ca
from casadi import SX

from trialwright.expressions import special
from trialwright.expressions.graph import Expression, walk
from trialwright.expressions.precision import DOUBLE, Precision

_DIRECT: dict[str, Callable[..., SX]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "negative": operator.neg,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "logical_and": ca.logic_and,
    "logical_or": ca.logic_or,
    "logical_not": ca.logic_not,
    "where": ca.if_else,
    "minimum": lambda x, y: ca.if_else(y < x, y, x),
    "maximum": lambda x, y: ca.if_else(x < y, y, x),
    "absolute": ca.fabs,
    "arctan": ca.atan,
    **{name: getattr(ca, name) for name in ("sign", "floor", "ceil", "sqrt", "sin", "cos")},
    **{name: getattr(ca, name) for name in ("exp", "expm1", "log", "log1p")},
}
_SPECIAL = {"expit": special.expit, "softplus": special.softplus, "gammaln": special.log_gamma}


@dataclass(frozen=True)
class Lowered:
    """Formulas in which each special function is its Taylor polynomial about a fresh symbol.

    Differentiate them up to three times, then `resolve` the results: the argument takes that symbol's place, the
    polynomial's terms cancel, and the function's own derivatives stay.
    """

    formulas: SX
    stand_ins: list[SX]
    meanings: list[SX]

    def resolve(self, formulas: Sequence[SX]) -> list[SX]:
        if not self.stand_ins:
            return list(formulas)
        return list(ca.substitute_inplace(self.stand_ins, self.meanings, list(formulas), False)[1])


def column(entries: Sequence[SX | float]) -> SX:
    """A dense column of these scalars and columns, which may be none."""
    return ca.densify(ca.vertcat(SX(0, 1), *entries))


def lower(roots: Sequence[Expression], symbols: Mapping[Expression, SX], precision: Precision = DOUBLE) -> Lowered:
    """The roots, which `rewriting.prepared` has seen, in terms of symbols for their leaves or for larger parts."""
    known = dict(symbols)
    stand_ins: list[SX] = []
    meanings: list[SX] = []

    def frozen(meaning: SX) -> SX:
        stand_ins.append(SX.sym("frozen"))
        meanings.append(meaning)
        return stand_ins[-1]

    def taylor(derivatives: special.Derivatives, arguments: list[SX]) -> SX:
        offsets = [argument - frozen(argument) for argument in arguments]

        def from_term(key: tuple[int, ...]) -> SX:
            factorial = math.prod(map(math.factorial, Counter(key).values()))
            later = [(*key, index) for index in range(len(offsets)) if (*key, index) in derivatives]
            return frozen(derivatives[key] / factorial) + sum(offsets[term[-1]] * from_term(term) for term in later)

        return from_term(())

    for item in walk(roots, stop=symbols.__contains__):
        if item in known:
            continue
        arguments = [known[argument] for argument in item.arguments]
        if item.operation == "constant":
            known[item] = SX(item.label)
        elif item.operation == "held":
            known[item] = frozen(arguments[0])
        elif item.operation == "lookup":
            known[item] = _select(arguments[1:], arguments[0])
        elif item.operation == "log_interval":
            known[item] = taylor(special.log_interval(item.label, precision, *arguments), arguments[:2])
        elif item.operation in _SPECIAL:
            known[item] = taylor(_SPECIAL[item.operation](*arguments), arguments)
        else:
            known[item] = _DIRECT[item.operation](*arguments)
    return Lowered(column([known[root] for root in roots]), stand_ins, meanings)


def _select(entries: Sequence[SX], index: SX) -> SX:
    chosen = entries[0]
    for position, entry in enumerate(entries[1:], start=1):
        chosen = ca.if_else(index >= position, entry, chosen)
    return chosen
