"""The vector exp and log against mpmath, and against NumPy at the special arguments."""

import mpmath
import numpy as np
import pytest

from trialwright.expressions.graph import leaf
from trialwright.kernels.elementwise import evaluate

X = leaf("state", "x")
RNG = np.random.default_rng(0)
SMALL = RNG.choice([-1, 1], 300) * 10 ** RNG.uniform(-20, -0.01, 300)
ARGUMENTS = {
    "exp": np.r_[RNG.uniform(-707, 709.78, 500), SMALL],
    "expm1": np.r_[RNG.uniform(-50, 709.78, 300), RNG.uniform(-3, 3, 300), SMALL],
    "log": np.r_[10 ** RNG.uniform(-322, 308, 500), 1 + SMALL],
    "log1p": np.r_[10 ** RNG.uniform(-3, 300, 300), SMALL],
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_within_a_few_units_of_the_last_place(name):
    x = ARGUMENTS[name]
    with mpmath.workdps(40):
        exact = np.array([float(getattr(mpmath, name)(mpmath.mpf(value))) for value in x])
    errors = np.abs(evaluate([getattr(np, name)(X)], {X: x}, len(x))[0] - exact)
    assert (errors <= 3 * np.spacing(np.abs(exact))).all()


@pytest.mark.parametrize("width", ["1", "2", "4", "8"])
@pytest.mark.parametrize("function", [np.exp, np.expm1, np.log, np.log1p])
def test_special_arguments(function, width, monkeypatch):
    monkeypatch.setenv("TRIALWRIGHT_WIDTH", width)
    x = np.array([np.nan, np.inf, -np.inf, 0.0, -1.0, -2.0, 1.0, 709.9, -800.0, 1e308, -1e308])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(evaluate([function(X)], {X: x}, len(x))[0], function(x), rtol=1e-15)
