"""Sums over a subject's rows, against math.fsum of NumPy's terms. Rows go in runs of 8, so lengths fall around that."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import trialwright as tw
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.search.solving import pose


@tw.model
def logs(m, x, used):
    a, b = m.parameter("a", 1.5), m.parameter("b", 0.7)
    return {"y": tw.Likelihood(tw.where(used, -np.log(a * x) / 2, 0) + b * np.log(a + abs(x)) - b * b * used)}


def point_of(model, lengths, **columns):
    rows = {"ID": np.arange(len(lengths)).repeat(lengths), "time": np.concatenate([*map(np.arange, lengths)]), "y": 0}
    problem = pose(model, tw.read(pd.DataFrame(rows | columns)))
    with np.errstate(all="ignore"):
        return Laplace(problem)(problem.coordinates.start)


@given(st.lists(st.integers(1, 26), min_size=1, max_size=6), st.sampled_from([1, 40, 300]), st.integers(0, 99))
def test_logs_whose_product_leaves_the_range_of_numbers(lengths, digits, seed):
    random = np.random.default_rng(seed)
    x, used = 10 ** random.uniform(-digits, digits, sum(lengths)), random.integers(2, size=sum(lengths))
    point = point_of(logs, lengths, x=x, used=used)
    terms = -used * np.log(1.5 * x) / 2 + 0.7 * np.log(1.5 + x) - 0.49 * used
    slopes = -used / 3 + 0.7 / (1.5 + x), np.log(1.5 + x) - 1.4 * used
    assert -point.value == pytest.approx(math.fsum(terms), abs=1e-12 * digits)
    assert -point.gradient == pytest.approx([math.fsum(own) for own in slopes], abs=1e-12 * digits)


@pytest.mark.parametrize("x", [[2, -1, -3], [-1, -3, 2], [2, 0, 1]])
def test_negative_numbers_do_not_cancel_in_the_product(x):
    assert point_of(logs, [3], x=x, used=1).value == math.inf
    assert math.isfinite(point_of(logs, [3], x=x, used=np.greater(x, 0) * 1).value)


def test_an_undefined_factor_of_a_branch_that_is_never_taken():
    @tw.model
    def branching(m, x):
        return {
            "y": tw.Likelihood(tw.where(x > 5, np.sqrt(m.parameter("a", -1.0)) * np.log(m.parameter("b", 2) * x), -x))
        }

    assert point_of(branching.fix("a"), [3], x=[1, 2, 3]).value == pytest.approx(6)


def test_a_state_is_taken_back_across_runs():
    """The state is a * its last value + x, whose derivative follows the same recursion."""

    @tw.model
    def decaying(m, x):
        level = m.parameter("a", 0.8) * m.state("level", 0) + x
        m.carry("level", level)
        return {"y": tw.Likelihood(-np.log(1 + np.exp(level)))}

    lengths, value, slope = [7, 8, 9, 16, 17, 30], 0, 0
    x = np.random.default_rng(1).normal(size=sum(lengths))
    for series in np.split(x, np.cumsum(lengths)[:-1]):
        level = change = 0
        for own in series:
            level, change = 0.8 * level + own, level + 0.8 * change
            value, slope = value + np.logaddexp(0, level), slope + change / (1 + np.exp(-level))
    point = point_of(decaying, lengths, x=x)
    assert (point.value, *point.gradient) == pytest.approx((value, slope), rel=1e-12)
