"""The traced value: a node of a graph that records arithmetic instead of doing it."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from functools import partial, reduce
from numbers import Real
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from trialwright.errors import InputError
from trialwright.expressions.columns import Level, Number

# An expression, a number or an array: the functions that models are written in take all three.
Value = Any
Records = list[tuple[str, Hashable, tuple[int, ...]]]

LEAVES = frozenset({"constant", "parameter", "effect", "state", "column"})


def _method(operation: str, swapped: bool = False) -> Callable[["Expression", Value], Value]:
    def method(self: "Expression", other: Value) -> Value:
        return apply(operation, other, self) if swapped else apply(operation, self, other)

    return method


class Expression:
    """A value inside a model function. It stands for any row of any subject, so it has no one number.

    Equal formulas are one object, which makes a graph its own cache key. `==` builds a comparison, so look
    expressions up in dictionaries and sets, which try identity first, and never in lists.
    """

    __slots__ = ("__weakref__", "arguments", "kinds", "label", "operation")
    operation: str
    arguments: tuple["Expression", ...]
    label: Any
    kinds: frozenset[str]  # the kinds of leaf, other than constants, that it depends on

    __add__, __radd__ = _method("add"), _method("add", swapped=True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", swapped=True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", swapped=True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", swapped=True)
    __pow__, __rpow__ = _method("power"), _method("power", swapped=True)
    __floordiv__, __rfloordiv__ = _method("floor_divide"), _method("floor_divide", swapped=True)
    __mod__, __rmod__ = _method("remainder"), _method("remainder", swapped=True)
    __and__, __rand__ = _method("logical_and"), _method("logical_and", swapped=True)
    __or__, __ror__ = _method("logical_or"), _method("logical_or", swapped=True)
    __lt__, __gt__ = _method("less"), _method("greater")
    __le__, __ge__ = _method("less_equal"), _method("greater_equal")
    __hash__ = object.__hash__

    def __eq__(self, other: Value) -> Value:
        if not isinstance(other, str):
            return apply("equal", self, other)
        if not isinstance(self.label, Number):
            raise InputError(f"Only a column of the data can be compared with the text {other!r}.")
        return leaf("column", Level(self.label.name, other))

    def __ne__(self, other: Value) -> Value:
        return ~(self == other) if isinstance(other, str) else apply("not_equal", self, other)

    def __neg__(self) -> Value:
        return apply("negative", self)

    def __pos__(self) -> "Expression":
        return self

    def __abs__(self) -> Value:
        return apply("absolute", self)

    def __invert__(self) -> Value:
        return apply("logical_not", self)

    def isin(self, values: Iterable[Value]) -> Value:
        """1 where this equals any of the values, else 0."""
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"isin takes a list, as in isin([{values!r}]).")
        # A set's order changes between runs, and the graph must not.
        tests = [self == value for value in (sorted(values, key=repr) if isinstance(values, Set) else values)]
        return reduce(np.logical_or, tests) if tests else as_expression(0)

    def __bool__(self) -> NoReturn:
        raise InputError(
            "A value of the model differs between rows and during the fit, so Python's `if`, `and`, `or`, `not`, "
            "`min` and `max` cannot decide on it. Use tw.where(condition, yes, no); `&`, `|` and `~` with each "
            "comparison in brackets; np.minimum and np.maximum."
        )

    def __float__(self) -> NoReturn:
        raise InputError(
            "A value of the model is not one number. Use NumPy's functions (np.exp, not math.exp; np.floor, not int), "
            "and tw.where in place of an index into a list."
        )

    __index__ = __float__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Value, **options: Any) -> Value:
        if method != "__call__" or options:
            raise InputError(f"In a model, call np.{ufunc.__name__} with its arguments alone.")
        return apply(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Value:
        if function is np.isin and len(inputs) == 2 and inputs[0] is self and not options:
            return self.isin(inputs[1])
        if function is np.clip:
            return _clip(*inputs, **options)
        if function is not np.where:
            raise _unknown(function.__name__)
        return apply("where", *inputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _last_of, (to_records([self])[0],)

    def __repr__(self) -> str:
        return f"<{self.operation} {self.label}>" if self.operation in LEAVES else f"<expression: {self.operation}>"


_nodes: WeakValueDictionary[Hashable, Expression] = WeakValueDictionary()


def node(operation: str, arguments: Sequence[Expression], label: Hashable = None) -> Expression:
    """The one expression with this operation, these arguments and this label."""
    key = (operation, label, *map(id, arguments))
    if (found := _nodes.get(key)) is None:
        found = Expression()
        found.operation, found.arguments, found.label = operation, tuple(arguments), label
        own = {operation} if operation in LEAVES and operation != "constant" else ()
        found.kinds = frozenset(own).union(*(argument.kinds for argument in arguments))
        _nodes[key] = found
    return found


def leaf(kind: str, label: Hashable) -> Expression:
    return node(kind, (), label)


def parameter_leaves(values: Mapping[str, Any]) -> dict[Expression, Any]:
    """Parameters' values, by leaf in place of by name."""
    return {leaf("parameter", name): value for name, value in values.items()}


def as_expression(value: Value) -> Expression:
    if isinstance(value, Expression):
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return as_expression(value.item())
    if not isinstance(value, Real | np.bool_):
        raise InputError(f"A model computes with numbers and its own values, not with {value!r}.")
    return leaf("constant", float(value))


def is_constant(expression: Expression, value: float) -> bool:
    return expression.operation == "constant" and expression.label == value


def _clip(value: Value, a_min: Value = None, a_max: Value = None, **options: Value) -> Value:
    low, high = options.pop("min", a_min), options.pop("max", a_max)
    if options:
        raise InputError("In a model, call np.clip with a value and its two ends alone.")
    value = value if low is None else apply("maximum", value, low)
    return value if high is None else apply("minimum", value, high)


# The operations that are nodes, with their numbers of arguments. They bear NumPy's and SciPy's names.
ARITY = {
    **dict.fromkeys(["negative", "absolute", "sign", "floor", "ceil", "sqrt", "logical_not"], 1),
    **dict.fromkeys(["exp", "expm1", "log", "log1p", "sin", "cos", "arctan"], 1),
    **dict.fromkeys(["expit", "logit", "softplus", "gammaln"], 1),
    **dict.fromkeys(["add", "subtract", "multiply", "divide", "power", "minimum", "maximum"], 2),
    **dict.fromkeys(["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"], 2),
    **dict.fromkeys(["logical_and", "logical_or"], 2),
    "where": 3,
}

# Other functions of NumPy and SciPy, in terms of those.
_DERIVED: dict[str, Callable[..., Value]] = {
    "positive": lambda x: x,
    "fabs": abs,
    "square": lambda x: x**2,
    "reciprocal": lambda x: 1 / x,
    "float_power": np.power,
    "exp2": lambda x: 2**x,
    "log2": lambda x: np.log(x) / np.log(2),
    "log10": lambda x: np.log(x) / np.log(10),
    "logaddexp": lambda x, y: x + apply("softplus", y - x),
    "log_expit": lambda x: -apply("softplus", -x),
    "hypot": lambda x, y: np.sqrt(x**2 + y**2),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "sinh": lambda x: (np.expm1(x) - np.expm1(-x)) / 2,
    "cosh": lambda x: (np.exp(x) + np.exp(-x)) / 2,
    "tanh": lambda x: apply("expit", 2 * x) - apply("expit", -2 * x),
    "arctanh": lambda x: (np.log1p(x) - np.log1p(-x)) / 2,
    "floor_divide": lambda x, y: np.floor(x / y),
    "remainder": lambda x, y: x - y * np.floor(x / y),
    "log_ndtr": lambda x: node("log_interval", [as_expression(item) for item in (0, x, 0, 1)], "probit"),
    "ndtr": lambda x: np.exp(apply("log_ndtr", x)),
    "erfc": lambda x: 2 * apply("ndtr", -np.sqrt(2) * x),
    "erf": lambda x: 1 - apply("erfc", x),
    "betaln": lambda a, b: apply("gammaln", a) + apply("gammaln", b) - apply("gammaln", a + b),
    "fmin": np.minimum,
    "fmax": np.maximum,
    "bitwise_and": np.logical_and,
    "bitwise_or": np.logical_or,
    "invert": np.logical_not,
}


def apply(operation: str, *inputs: Value) -> Value:
    """Records a function of NumPy or SciPy. A sequence among the inputs gives an array of expressions."""
    if operation == "clip":
        return _clip(*inputs)
    if operation not in _DERIVED and ARITY.get(operation) != len(inputs):
        raise _unknown(operation)
    if any(isinstance(item, list | tuple) or getattr(item, "ndim", 0) for item in inputs):
        arrays = np.broadcast_arrays(*(np.array(item, dtype=object) for item in inputs))
        return np.frompyfunc(partial(apply, operation), len(inputs), 1)(*arrays)
    arguments = [as_expression(item) for item in inputs]
    if operation in _DERIVED:
        return _DERIVED[operation](*arguments)
    if operation == "where" and arguments[0].operation == "constant":
        return arguments[1] if arguments[0].label else arguments[2]
    return node(operation, arguments)


def _unknown(operation: str) -> InputError:
    known = ", ".join(sorted([*ARITY, *_DERIVED, "clip", "isin"]))
    return InputError(f"A model cannot use {operation}() so. It takes: {known}.")


def walk(roots: Iterable[Expression], stop: Callable[[Expression], bool] | None = None) -> list[Expression]:
    """Every node under the roots once, arguments first, not looking inside those for which `stop` holds."""
    ordered, seen = [], set()
    waiting, above = iter(roots), list[tuple[Expression, Iterator[Expression]]]()
    while True:
        for current in waiting:
            if current not in seen:
                seen.add(current)
                if (stop is None or not stop(current)) and current.arguments:
                    above.append((current, waiting))
                    waiting = iter(current.arguments)
                    break
                ordered.append(current)
        else:
            if not above:
                return ordered
            current, waiting = above.pop()
            ordered.append(current)


def leaves(roots: Iterable[Expression], kind: str) -> list[Expression]:
    return [item for item in walk(roots) if item.operation == kind]


def substitute(roots: Sequence[Expression], replacements: Mapping[Expression, Value]) -> list[Expression]:
    rebuilt = {old: as_expression(new) for old, new in replacements.items()}
    for item in walk(roots, stop=replacements.__contains__):
        if item not in rebuilt:
            rebuilt[item] = node(item.operation, [rebuilt[argument] for argument in item.arguments], item.label)
    return [rebuilt[root] for root in roots]


def to_records(roots: Sequence[Expression]) -> tuple[Records, list[int]]:
    """The graph as a flat list of (operation, label, positions of the arguments), and the roots' positions."""
    positions = {item: position for position, item in enumerate(walk(roots))}
    records = [(item.operation, item.label, tuple(positions[part] for part in item.arguments)) for item in positions]
    return records, [positions[root] for root in roots]


def from_records(records: Records) -> list[Expression]:
    built: list[Expression] = []
    for operation, label, arguments in records:
        built.append(node(operation, [built[position] for position in arguments], label))
    return built


def _last_of(records: Records) -> Expression:
    return from_records(records)[-1]
