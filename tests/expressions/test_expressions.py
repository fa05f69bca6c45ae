"""Expected values come from NumPy and SciPy on plain numbers, and from Python's own parser."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import trialwright as tw
from trialwright.expressions.functions import compute, lookup
from trialwright.expressions.graph import leaf
from trialwright.expressions.printing import formulas
from trialwright.expressions.rewriting import prepared
from trialwright.kernels.elementwise import evaluate
from trialwright.modeling.structure import TIME

X, Y = leaf("state", "x"), leaf("state", "y")
GRID = np.array([(x, y) for x in (-2.5, -1.0, 0.0, 0.3, 1.0, 4.0) for y in (-2.0, 0.0, 0.3, 3.0)]).T

FUNCTIONS = {
    "arithmetic": lambda x, y: (x + 2 * y - 1) / (3 + y * y) - -x,
    "power": lambda x, y: x**y,
    "whole powers": lambda x, y: x**3 + (y + 5) ** -2,
    "power of two": lambda x, y: 2**x,
    "root": lambda x, y: np.sqrt(x) + np.hypot(x, y),
    "comparisons": lambda x, y: 1 * (x < y) + 2 * (x <= y) + 4 * (x == y) + 8 * (x != 0) + 16 * (x > y) + 32 * (x <= 1),
    "logic": lambda x, y: 1 * (((x > 0) & (y > 0)) | ~(x < 1)),
    "where": lambda x, y: tw.where(x > 0, np.log(x), y) + np.where(y > 0, 1, x),
    "limits": lambda x, y: np.minimum(x, y) + np.maximum(x, 0) + np.clip(y, -1, 1) + abs(x) + np.sign(y),
    "rounding": lambda x, y: np.floor(x) + np.ceil(y) + x // 2 + x % 2,
    "logs": lambda x, y: np.log1p(x * x) + np.log10(5 + x) + np.log2(3 + y) + np.expm1(y) + np.logaddexp(x, y),
    "hyperbolic": lambda x, y: np.tanh(x) + np.sinh(y) + np.cosh(x) + np.arctanh(y / 4),
    "circular": lambda x, y: np.sin(x) + np.cos(y) + np.tan(x / 5) + np.arctan(y),
    "logistic": lambda x, y: tw.expit(x) + tw.logit((y + 3) / 7) + tw.softplus(y) + special.expit(y),
    "special": lambda x, y: special.ndtr(x) + special.erf(y) + special.gammaln(x + 3) + special.betaln(x + 3, y + 3),
    "lookup": lambda x, y: lookup([y, 5.0, 2 * y], np.floor(x)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_compiled_and_computed_values_equal_numpys(name):
    traced, values = FUNCTIONS[name](X, Y), {X: GRID[0], Y: GRID[1]}
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](*GRID)
    np.testing.assert_allclose(evaluate([traced], values, GRID.shape[1])[0], expected, rtol=1e-13, atol=1e-14)
    np.testing.assert_allclose(compute([traced], values)[0], expected, rtol=1e-13, atol=1e-14)


def test_equal_formulas_are_one_object_even_after_pickling():
    deep = X
    for _ in range(3000):
        deep = deep + Y
    assert np.exp(X + 1) is np.exp(X + 1.0)
    assert pickle.loads(pickle.dumps(deep)) is deep


def test_sequences_give_arrays_of_expressions():
    assert (X + np.array([1.0, 2.0]))[1] is X + 2
    assert ((X, Y) + X)[1] is Y + X  # noqa: RUF005


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda: 1 if X > 0 else 0, "tw.where"),
        (lambda: max(X, 0), "np.maximum"),
        (lambda: 0 < X < 1, "brackets"),
        (lambda: math.exp(X), "np.exp"),
        (lambda: np.arcsin(X), "cannot use arcsin"),
        (lambda: np.mean(X), "cannot use mean"),
        (lambda: X + "placebo", "'placebo'"),
        (lambda: X + 1 == "placebo", "Only a column"),
    ],
)
def test_mistakes_say_what_to_write(mistake, advice):
    with pytest.raises(tw.InputError, match=advice):
        mistake()


def _joined(parts):
    operations = [np.add, np.subtract, np.multiply, np.divide, lambda a, b: -a, lambda a, b: abs(a) ** np.sin(b)]
    return st.builds(lambda operation, a, b: operation(a, b), st.sampled_from(operations), parts, parts)


@given(st.recursive(st.sampled_from([X, Y, X - 2, Y * -1.5]), _joined, max_leaves=8))
def test_a_printed_formula_means_the_same_to_python(expression):
    definitions, (text,) = formulas([expression], {})
    names = {"x": np.float64(0.7), "y": np.float64(1.9), "absolute": abs, "sin": np.sin}
    with np.errstate(all="ignore"):
        for name, definition in definitions.items():
            names[name] = eval(definition, names)
        np.testing.assert_allclose(eval(text, names), compute([expression], {X: 0.7, Y: 1.9})[0], rtol=1e-12)


def test_a_condition_that_guards_a_branch_is_itself_safe_at_time_0():
    @tw.model
    def guarded(m, time):
        grown = m.parameter("a", 1) * time ** m.parameter("b", 0.5)
        return {"DV": tw.Normal(tw.where(grown > 0.5, np.log(grown), 0), 1)}

    found = tw.evaluate(guarded, pd.DataFrame({"ID": 1, "TIME": [0, 4], "DV": [0.0, np.log(2)]}))
    assert found.loglik == pytest.approx(-np.log(2 * np.pi))


def test_what_both_branches_need_has_no_guard():
    own = np.log(leaf("parameter", "a") * TIME)
    (whole,) = prepared([tw.where(TIME > 2, own, 1) + tw.where(TIME > 2, 2, own)])
    assert whole.arguments[0].arguments[1] is own


def test_a_power_in_a_branch_that_is_not_taken_stays_finite():
    """A derivative multiplies such a branch by 0, which would not remove a NaN."""
    a, b = leaf("parameter", "a"), leaf("parameter", "b")
    (whole,) = prepared([tw.where(TIME > 2, a * (TIME / 4) ** b, 0)])
    value, branch = compute([whole, whole.arguments[1]], {a: 3.0, b: 0.5, TIME: np.array([0.0, 1, 16])})
    assert value == pytest.approx([0, 0, 6])
    assert np.isfinite(branch).all()
