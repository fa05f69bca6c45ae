import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import trialwright as tw
from trialwright.expressions.functions import compute
from trialwright.modeling.evaluation import parameter_values


def smooth(n, *arguments, **options):
    return tw.model(
        lambda m: {"Y": tw.BoundedInteger(0, 1, 0, n, tw.smooth_cutpoints(m, "c", n, *arguments, **options))}
    )


def cutpoints(model):
    return np.array(compute(model.structure.endpoints["Y"].cutpoints, parameter_values(model)))


@pytest.mark.parametrize("n", [2, 5, 36])
def test_two_parameters_shift_and_stretch_the_grid(n):
    grid = special.ndtri(np.arange(1, n + 1) / (n + 1))
    assert cutpoints(smooth(n, 2, middle=0.4, spread=1.5)) == pytest.approx(0.4 + 1.5 * grid)


@given(st.integers(5, 40), st.lists(st.floats(-3, 3), min_size=3, max_size=3))
def test_they_increase_whatever_the_bends(n, bends):
    model = smooth(n, 5).update({f"c_bend_{j + 1}": bend for j, bend in enumerate(bends)})
    assert (np.diff(cutpoints(model)) > 0).all()


def test_gaps_bend_as_documented_and_no_further_outside_the_range_given():
    grid = special.ndtri(np.arange(1, 22) / 22)
    t = np.clip(2 * ((grid[1:] + grid[:-1]) / 2 - grid[2]) / (grid[11] - grid[2]) - 1, -1, 1)
    found = cutpoints(smooth(21, within=(3, 12)).update(c_bend_1=0.5, c_bend_2=-0.7))
    assert np.diff(found) == pytest.approx(np.diff(grid) * np.exp(0.5 * t - 0.7 * (3 * t**2 - 1) / 2))


def test_with_a_parameter_for_each_they_are_free():
    counts = np.array([10, 40, 15, 30, 5])
    fit = tw.fit(smooth(4), pd.DataFrame({"ID": range(100), "Y": np.repeat(range(5), counts)}))
    assert cutpoints(fit.model) == pytest.approx(special.ndtri(counts.cumsum()[:-1] / 100), abs=1e-3)


def test_empty_categories_leave_standard_errors_and_a_short_printout():
    scores = np.random.default_rng(1).negative_binomial(6, 0.35, 150)
    assert len(set(scores)) < 30
    fit = tw.fit(
        smooth(60, within=(int(scores.min()) + 1, int(scores.max()))), pd.DataFrame({"ID": range(150), "Y": scores})
    )
    assert fit.status.kind == "converged"
    assert fit.estimates["se"].notna().all()
    assert "smooth_cutpoint(60, c_middle, c_spread, c_bend_1, c_bend_2)" in str(fit.model)


@pytest.mark.parametrize(
    ("n", "options", "message"),
    [(1, {}, "from 2 to"), (3, {}, "from 2 to 3 parameters"), (9, {"within": (0, 5)}, "within=")],
)
def test_mistakes(n, options, message):
    with pytest.raises(tw.InputError, match=message):
        smooth(n, **options)
