"""Boundaries, and inference at a look, against rpact 4.4 and brute force."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import trialwright as tw
from trialwright.studies.analyses.sequential.boundaries import chances

SCORE = tw.MMRM("DV")


def hwang_shih_decani(share):
    return 1 - np.exp(4 * share)


# From getDesignGroupSequential and getDesignCharacteristics, with bindingFutility = FALSE:
# the options; then efficacy, futility, the inflation factor, and the chance of rejecting at each look.
RPACT = [
    ({"looks": 3}, [3.710303, 2.511427, 1.993047], [], 267.76 / 264.62, None),
    ({"looks": 3, "futility": "obrien-fleming"}, [3.710303, 2.511427, 1.993047], [-0.694541, 1.002460], 1.059393, None),
    ({"looks": [0.3, 0.65, 1], "spending": "pocock"}, [2.311835, 2.288141, 2.288413], [], None, None),
    (
        {"looks": [0.2, 0.45, 0.7, 0.9, 1], "alpha": 0.01, "beta": 0.2, "futility": "pocock"},
        [5.641579, 3.666136, 2.872344, 2.513634, 2.412531],
        [0.049127, 1.033363, 1.724371, 2.167044],
        1.294094,
        [0.000028, 0.105850, 0.442135, 0.219699, 0.032288],
    ),
    (
        {
            "looks": [0.25, 0.6, 1],
            "alpha": 0.05,
            "beta": 0.15,
            "spending": lambda share, alpha: alpha * share**2,
            "futility": lambda share: share**1.5,
        },
        [2.734369, 2.140679, 1.723791],
        [-0.663434, 0.645204],
        1.116910,
        [0.093832, 0.433531, 0.322637],
    ),
    ({"spending": None, "beta": 0.2, "futility": True}, [np.inf, 1.959964], [0.555992], 1.052472, [0, 0.8]),
    (
        {"looks": [0.35, 0.5, 0.8, 1], "spending": hwang_shih_decani},
        [2.983459, 2.856373, 2.347792, 2.022045],
        [],
        1.021645,
        [0.147986, 0.164119, 0.414354, 0.173541],
    ),
]


@pytest.mark.parametrize(("options", "efficacy", "futility", "inflation", "rejections"), RPACT)
def test_boundaries_are_rpacts(options, efficacy, futility, inflation, rejections):
    test = tw.GroupSequential(SCORE, **options)
    assert test.boundaries["efficacy"].tolist() == pytest.approx(efficacy, abs=5e-6)
    assert test.boundaries["futility"].dropna().tolist() == pytest.approx(futility, abs=5e-6)
    assert inflation is None or test.inflation == pytest.approx(inflation, rel=2e-5)
    found = chances(test.rule.planned, test.rule.drift)[0]
    assert rejections is None or found == pytest.approx(rejections, abs=2e-6)


@given(st.lists(st.integers(1, 19), min_size=1, max_size=2, unique=True), st.sampled_from(["pocock", "obrien-fleming"]))
def test_the_boundaries_are_crossed_with_the_chance_alpha(twentieths, spending):
    """By SciPy's multivariate normal."""
    shares = np.array([*sorted(twentieths), 20]) / 20
    bounds = tw.GroupSequential(SCORE, shares.tolist(), spending).boundaries["efficacy"]
    correlation = np.sqrt(np.minimum.outer(shares, shares) / np.maximum.outer(shares, shares))
    assert 1 - stats.multivariate_normal(cov=correlation, seed=0).cdf(bounds) == pytest.approx(0.025, abs=5e-5)


def test_futility_by_conditional_power_is_where_brownian_paths_have_that_chance():
    bounds = tw.GroupSequential(SCORE, [0.4, 1], futility=0.2).boundaries
    so_far = bounds["futility"][0] * 0.4**0.5
    final = so_far + np.random.default_rng(1).normal(0.6 * so_far / 0.4, 0.6**0.5, 400_000)
    assert (final > bounds["efficacy"][1]).mean() == pytest.approx(0.2, abs=0.002)


def reported(data):
    """A normal test of an estimate that was made elsewhere."""
    estimate, se = data.frame[["estimate", "se"]].iloc[0]
    return {"p_value": 2 * stats.norm.sf(abs(estimate) / se), "estimate": estimate, "se": se}


def look(estimate, se):
    return pd.DataFrame({"ID": [1], "estimate": estimate, "se": se})


# From getAnalysisResults with normalApproximation = TRUE, of 40, 70 and 100 an arm. Each look has its estimate and z.
# A trial that goes on has the repeated p-value and interval; one that ends, the stagewise ones and the median estimate.
# rpact standardises an estimate by the last look's sd, and so the information here is in proportion to the subjects.
LOOKS = [
    ([(2.2, 1.405528)], "continue", [0.268087, 2.2, -3.054332, 7.454332]),
    ([(1.2, 0.766652), (1.5, 1.276215)], "continue", [0.182634, 1.5, -1.373194, 4.373194]),
    ([(2.2, 1.405528), (2.928571, 2.484011)], "efficacy", [0.006637, 2.924617, 0.610560, 5.236675]),
    ([(1.2, 0.766652), (1.5, 1.276215), (2.07, 2.103168)], "efficacy", [0.020470, 2.038360, 0.084585, 3.977870]),
    (
        [(1.2, 0.766652), (0.9, 0.765729), (0.93, 0.948648)],
        "not significant",
        [0.171486, 0.929725, -0.991862, 2.851235],
    ),
]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("looks", "decision", "expected"), LOOKS)
def test_a_real_trials_p_value_and_interval_are_rpacts(looks, decision, expected, sign):
    test = tw.GroupSequential(reported, [0.4, 0.7, 1], direction="greater" if sign > 0 else "less")
    estimate, z = looks[-1]
    result = test(look(sign * estimate, estimate / z), look=len(looks))
    ends = [sign * result.lower, sign * result.upper][::sign]
    assert result.decision == decision
    assert [result.p_value, sign * result.estimate, *ends] == pytest.approx(expected, abs=2e-5)


def test_alpha_is_spent_at_the_information_observed():
    """Planned at 0.4, 0.7 and 1, but made at 0.33, 0.78 and 0.92. The values are rpact's, with its spending so far."""
    test = tw.GroupSequential(reported, [0.4, 0.7, 1], information=100, direction="greater")
    first, second, third = (look(0.1, own**-0.5) for own in (33, 78, 92))
    assert test(first).table["efficacy"].tolist() == pytest.approx([3.730665], abs=1e-5)
    result = test(third, [first, test(second, [first])])
    assert result.table["efficacy"].tolist() == pytest.approx([3.730665, 2.286286, 1.997765], abs=1e-5)
    assert result.decision == "not significant"
    assert test(third, [33**-0.5, 78**-0.5]).p_value == result.p_value


def test_a_look_says_what_to_do():
    test = tw.GroupSequential(reported, futility=0.1, direction="less")
    assert "Stop for futility" in str(test(look(-0.5, 1), look=1))
    assert "Stop for efficacy" in str(test(look(-3.5, 1), look=1))
    going = test(look(-2, 1), look=1)
    assert "Continue" in str(going)
    assert going.conditional_power == pytest.approx(stats.norm.cdf((2 * 2**0.5 - 1.968596) * 2**0.5), abs=1e-5)
    assert test(look(-2.5, 1)).table["decision"].tolist() == ["continue", "efficacy"]  # nothing says which look it is


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"looks": [0.7, 0.4, 1]}, "out of order"),
        ({"looks": [0, 1]}, "before any data"),
        ({"looks": [0.4, 0.7]}, "ends at 0.7"),
        ({"looks": [40, 100]}, "from 0 to 1"),
        ({"looks": 3, "dates": [9, 5]}, "out of order"),
        ({"spending": "linear"}, "'pocock'"),
        ({"spending": lambda share: 1 - share}, "must rise"),
        ({"futility": 20}, "conditional power"),
        ({"alpha": 0.95}, "one-sided error rate"),
        ({"information": -1}, "positive number"),
    ],
)
def test_mistakes_in_the_plan_are_named(options, message):
    with pytest.raises(tw.InputError, match=message):
        tw.GroupSequential(SCORE, **options)


def test_mistakes_at_a_look_are_named():
    test = tw.GroupSequential(reported, 3)
    with pytest.raises(tw.InputError, match="out of order"):
        test(look(1, 1), [0.5])
    with pytest.raises(tw.InputError, match="from 1 to 3"):
        test(look(1, 1), look=4)
    with pytest.raises(tw.InputError, match="direction of benefit"):
        tw.GroupSequential(reported, futility=0.1)(look(1, 1), look=1)
    with pytest.raises(tw.InputError, match="standard error"):
        tw.GroupSequential(lambda data: 0.01)(look(1, 1), look=1)
