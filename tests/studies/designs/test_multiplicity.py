"""Tests of several hypotheses, against R's p.adjust, the closure principle and the multivariate normal."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import trialwright as tw

NAMES = list("abcde")
EACH = dict.fromkeys(NAMES, tw.MMRM("DV"))


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("holm", [0.044, 0.06, 0.02, 0.3, 0.06]),
        ("hochberg", [0.044, 0.048, 0.02, 0.3, 0.048]),
        ("bonferroni", [0.055, 0.1, 0.02, 1, 0.12]),
        ("fixed-sequence", [0.011, 0.02, 0.02, 0.3, 0.3]),
    ],
)
def test_adjusted_p_values_are_rs_or_by_hand(method, expected):
    adjusted = tw.MultipleTest(EACH, method).adjust(dict(zip(NAMES, [0.011, 0.02, 0.004, 0.3, 0.024], strict=True)))
    assert list(adjusted.values()) == pytest.approx(expected)


@given(st.integers(0, 10**6))
def test_a_graph_is_the_closed_test_whose_weights_a_markov_chain_gives(seed):
    """An intersection's weights are the chances that a walk on the graph first meets it at each of its hypotheses."""
    generator = np.random.default_rng(seed)
    weights, p_values = generator.dirichlet(np.full(5, 0.5)), generator.random(5) ** 3 / 4
    moves = generator.dirichlet(np.full(5, 0.5), 5) * (1 - np.eye(5))
    expected = np.zeros(5)
    for inside in (list(own) for size in range(1, 6) for own in combinations(range(5), size)):
        outside = [k for k in range(5) if k not in inside]
        visits = np.linalg.solve(np.eye(len(outside)) - moves[np.ix_(outside, outside)].T, weights[outside])
        shares = weights[inside] + visits @ moves[np.ix_(outside, inside)]
        expected[inside] = np.maximum(expected[inside], min((p_values[inside] / shares).min(), 1))

    def named(values):
        return dict(zip(NAMES, values, strict=True))

    graph = tw.MultipleTest(EACH, "graph", weights=named(weights), transitions=named(map(named, moves)))
    assert list(graph.adjust(named(p_values)).values()) == pytest.approx(expected)


@tw.model
def two_scores(m, arm):
    """Only the high dose acts on sleep."""
    low, high = arm == "low", arm == "high"
    return {"pain": tw.Normal(-0.45 * low - 0.55 * high, 1), "sleep": tw.Normal(0.5 * high, 1)}


DESIGN = tw.Design({name: tw.Arm() for name in ("placebo", "low", "high")}, [1])
PAIN, SLEEP = (
    tw.ANCOVA(name, covariates=[], alternative=way) for name, way in (("pain", "less"), ("sleep", "greater"))
)
ORDER = {"pain, high": (PAIN, "high"), "pain, low": (PAIN, "low"), "sleep, high": (SLEEP, "high")}


def test_power_for_each_any_and_all_is_that_of_normal_draws():
    names = list(ORDER)
    graph = {"weights": {names[0]: 1}, "transitions": {names[0]: dict.fromkeys(names[1:], 0.5)}}
    tests = {method: tw.MultipleTest(ORDER, method) for method in ("fixed-sequence", "holm", "hochberg")}
    study = tw.power(
        two_scores, DESIGN, tests | {"graph": tw.MultipleTest(ORDER, **graph)}, 240, 150, seed=1, workers=1
    )
    correlation = [[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]]
    p = stats.norm.sf(
        np.random.default_rng(1).multivariate_normal(np.array([0.55, 0.45, 0.5]) * 40**0.5, correlation, 20_000)
    )
    ranks, small = p.argsort().argsort(), np.sort(p) <= 0.025 / np.array([3, 2, 1])
    rejected = {
        "fixed-sequence": (p <= 0.025).cumprod(axis=1),
        "holm": ranks < small.cumprod(axis=1).sum(axis=1, keepdims=True),
        "hochberg": ranks < (small * [1, 2, 3]).max(axis=1, keepdims=True),
        "graph": (p <= [0.025, 0.0125, 0.0125]) & (p[:, :1] <= 0.025),
    }
    for row, own in zip(study.table.itertuples(), rejected.values(), strict=True):
        expected = np.array([*own.mean(axis=0), own.any(axis=1).mean(), own.all(axis=1).mean()])
        found = [*study.hypotheses.query("analysis == @row.analysis")["rejected"], row.power, row.power_all]
        assert (abs(found - expected) < 3 * np.sqrt(expected * (1 - expected) / 150)).all()


def test_an_analysis_of_several_arms_stands_for_each_and_true_nulls_are_told_apart():
    test = tw.MultipleTest({"pain": PAIN, "sleep": SLEEP}, alpha=0.3)
    study = tw.power(two_scores, DESIGN, test, 240, 20, seed=1, workers=1)
    table = study.hypotheses.set_index("hypothesis")
    expected = {"pain: high": -0.55, "pain: low": -0.45, "sleep: high": 0.5, "sleep: low": 0}
    assert table["true_effect"].to_dict() == pytest.approx(expected)
    assert study.table["false_rejection"][0] == table["rejected"]["sleep: low"] > 0
    trial = study.trial(240, 0)
    assert test(trial).table["p_value"].tolist() == [*PAIN(trial).table["p_value"], *SLEEP(trial).table["p_value"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"pain, high": 0.7, "pain, low": 0.6}}, "sum to 1.3"),
        ({"weights": {"pain, high": 1}, "transitions": {"pain, high": {"pain, low": 1.5}}}, "sum to 1.5"),
        ({"weights": {"pain, hihg": 1}}, "pain, high"),
        ({"method": "graph"}, "both weights= and transitions="),
        ({"method": "hommel"}, "'hochberg'"),
        ({"hypotheses": {"a": (PAIN, "medium")}}, "medium"),
        ({"hypotheses": {"a": PAIN, "b": tw.MMRM("sleep")}}, "all one-sided or all two-sided"),
        ({"hypotheses": PAIN, "method": "fixed-sequence"}, "needs the order"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(tw.InputError, match=message):
        tw.MultipleTest(**{"hypotheses": ORDER} | options)(tw.simulate(two_scores, DESIGN, 30, seed=1))
