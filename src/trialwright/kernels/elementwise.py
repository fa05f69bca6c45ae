"""Formulas evaluated on whole arrays."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from casadi import SX

from trialwright.expressions.functions import compute
from trialwright.expressions.graph import LEAVES, Expression, Value, walk
from trialwright.expressions.lowering import column, lower
from trialwright.expressions.rewriting import of_data, prepared
from trialwright.kernels.builder import INTEGER, Builder, Register
from trialwright.kernels.legs import last_leg, runs
from trialwright.kernels.machine import Kernel, vector_width
from trialwright.kernels.program import Inputs, Program

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_EXACT = {*_COMPARISONS, "logical_and", "logical_or", "logical_not", "where", "add", "subtract", "absolute"}


def evaluate(
    roots: Sequence[Expression], given: Mapping[Expression, Value], size: int, exact: bool = True
) -> np.ndarray:
    """The roots' values, (roots, size). A parameter's value is one number; another leaf's may be `size` numbers.

    Unless `exact`, they need not be rounded as NumPy would, since nothing compares them.
    """
    kernel, constant, varying = _compiled(tuple(roots), vector_width(), exact)
    length = max(size, kernel.width)
    inputs = {f"input{k}": _filled(values, size, length) for k, values in enumerate(compute(varying, given))}
    numbers, outputs = np.array([given[item] for item in constant], dtype=float), np.empty((len(roots), length))
    kernel({"numbers": numbers, "outputs": outputs, "length": length, **inputs}, -(-size // kernel.width), size)
    return outputs[:, :size]


def _filled(values: Any, size: int, length: int) -> np.ndarray:
    """As a kernel reads them, with no copy if they are so already."""
    if np.shape(values) == (length,):
        return np.ascontiguousarray(values, dtype=float)
    filled = np.ones(length)
    filled[:size] = values
    return filled


def _is_given(item: Expression) -> bool:
    """NumPy computes what the data alone decide, as it does for a fit, unless the kernel would round it alike."""
    return item.operation not in _EXACT if of_data(item) else item.operation in LEAVES and bool(item.kinds)


@lru_cache(maxsize=256)
def _compiled(
    roots: tuple[Expression, ...], width: int, exact: bool
) -> tuple[Kernel, list[Expression], list[Expression]]:
    ready = prepared(roots)
    given = [item for item in walk(ready, stop=_is_given) if _is_given(item)]
    constant = [item for item in given if item.operation == "parameter"]
    varying = [item for item in given if item.operation != "parameter"]
    symbols = {item: SX.sym("given") for item in given}
    lowered = lower(ready, symbols)
    program = Program(
        {
            "numbers": column([symbols[item] for item in constant]),
            "inputs": column([symbols[item] for item in varying]),
        },
        {"outputs": lowered.resolve([lowered.formulas])[0]},
        exact=["outputs"] * exact,  # any of them may be a state, which a later row compares
    )

    b = Builder(width)
    length = b.argument("length", INTEGER)
    started = program.start(b, {"numbers": [b.broadcast(b.argument("numbers") + k) for k in range(len(constant))]})

    def start_of(place: Register) -> Register:
        return b.integer("smin", (b.begin + first + place) * width, length - width)  # the last block overlaps another

    def inputs(place: Register) -> Inputs:
        start = start_of(place)
        return {"inputs": [b.load(b.argument(f"input{k}") + start) for k in range(len(varying))]}

    with (
        runs(b.end - b.begin) as (first, blocks),
        last_leg(program, started, program.sizes, blocks, inputs) as (place, known),
    ):
        for k, output in enumerate(program.finish(b, inputs(place), known)["outputs"]):
            b.store(output, b.argument("outputs") + (length * k + start_of(place)))
    return Kernel(b), constant, varying
