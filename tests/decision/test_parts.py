"""Nodes with several parts: SciPy's multivariate distributions, tables of samples and cohorts."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from trialwright import InputError
from trialwright.decision import Cohort, Diagram, Dirichlet, Estimate, Near, Normal, NormalStudy, Samples

COVARIANCE = [[1, -0.9], [-0.9, 1]]
Z = stats.norm.ppf(0.975)


def gaining(gain, **inputs):
    diagram = Diagram()
    diagram.decision("arm", ["old", "new"])
    for name, source in inputs.items():
        diagram.uncertain(name, source)
    diagram.computed("gain", gain)
    diagram.value("v", lambda arm, gain: gain * (arm == "new"))
    return diagram


@pytest.mark.parametrize(
    ("frozen", "mean"),
    [
        (stats.multivariate_normal([1, 2], COVARIANCE), [1, 2]),
        (stats.multivariate_normal([1]), [1]),
        (stats.multivariate_normal([1, 2], [[1, 1], [1, 1]], allow_singular=True), [1, 2]),
        (stats.multivariate_t([1, 2], COVARIANCE, df=8), [1, 2]),
        (stats.dirichlet([2, 3, 5]), [0.2, 0.3, 0.5]),
        (stats.multinomial(10, [0.2, 0.8]), [2, 8]),
        (stats.multivariate_hypergeom([10, 30], 8), [2, 6]),
        (stats.wishart(3, np.eye(2)), [3, 0, 0, 3]),
        (stats.matrix_normal([[1, 2, 3], [4, 5, 6]]), [1, 2, 3, 4, 5, 6]),
        (stats.normal_inverse_gamma(1, 1, 5, 8), [1, 2]),
        (stats.Normal(mu=3, sigma=1), [3]),
    ],
)
def test_scipys_distributions_have_their_textbook_means(frozen, mean):
    drawn = gaining(0.0, b=frozen).simulate(20_000, seed=1).inputs
    assert (np.abs(drawn.mean() - mean) < 4 * drawn.sem()).all()


def test_a_multivariate_normal_works_with_every_measure(normal_gain):
    diagram = gaining(lambda b, c: [0.5, 1] @ b + c, b=stats.multivariate_normal([0, 0], COVARIANCE), c=Normal(0.2, 1))
    results = diagram.simulate(20_000, seed=1)
    assert results.inputs["b[0]"].corr(results.inputs["b[1]"]) == pytest.approx(-0.9, abs=0.01)
    # The variance of 0.5 b0 + b1 is 0.35, and its mean given b0 is -0.4 b0.
    for found, sd in [
        (results.evppi("b"), 0.35**0.5),
        (results.evppi("b", method="nested"), 0.35**0.5),
        (results.evppi("c", method="nested"), 1),
        (results.evppi("b[0]"), 0.4),
        (results.evsi(NormalStudy("b[0]", sd=10), 100), 0.4 / 2**0.5),
    ]:
        assert found.value == pytest.approx(normal_gain(0.2, sd), abs=3 * found.se)
    assert results.average("b[1]", patients=1) == pytest.approx(results.nodes("b[1]")["b[1]"])
    diagram.computed("first", lambda b: b[0])
    seen = diagram.given(first=Estimate(2, 1)).simulate(5000, seed=1).nodes("b").mean()
    assert seen.tolist() == pytest.approx([1, -0.9], abs=0.04)


def test_a_tornado_is_the_same_however_a_correlation_was_entered():
    """Each input moves alone, so a linear gain swings by its slope times the width of the input's interval."""
    joint = stats.multivariate_normal([0, 0, 0], [[1, -0.9, 0.3], [-0.9, 1, 0], [0.3, 0, 1]])
    apart = gaining(lambda x, y: 0.5 * x + y, x=Normal(0, 1), y=Normal(0, 1), idle=Normal(0, 1))
    apart.correlate("x", "y", -0.9)
    apart.correlate("x", "idle", 0.3)
    together = [gaining(lambda b: 0.5 * b[0] + b[1], b=source) for source in (joint, Samples(joint.rvs(20_000, 1)))]
    for diagram in (apart, *together):
        table = diagram.simulate(20_000, seed=1).tornado("new", "old").table
        assert table[["at_low", "at_high"]].to_numpy() == pytest.approx(Z * np.outer([1, 0.5, 0], [-1, 1]), abs=0.06)
        assert table["swing"].iloc[-1] == 0


def test_a_tornado_keeps_shares_summing_to_one():
    """Given one share of a Dirichlet, the others divide what is left as they did before."""
    first, second = (stats.dirichlet(counts).rvs(20_000, seed) for seed, counts in enumerate([[2, 3, 5], [4, 4]]))
    sample = np.column_stack([first, second, np.random.default_rng(1).random(20_000)]).round(4)
    ends = stats.beta(2, 8).ppf([0.025, 0.975])
    for source in (Dirichlet({0: 2, 1: 3, 2: 5}), stats.dirichlet([2, 3, 5]), Samples(sample)):
        table = gaining(lambda p: p[2], p=source).simulate(20_000, seed=1).tornado("new", "old").table
        assert table.loc["p[0]", ["at_low", "at_high"]].tolist() == pytest.approx((1 - ends) * 5 / 8, abs=0.01)
        assert not table["swing"].iloc[3:].any()


def test_an_input_that_cannot_be_held_alone_is_named():
    def gain(s):
        moves = {"well": {"ill": s["ill"], "dead": s["dead"]}}
        return (
            Cohort(states=["well", "ill", "dead"], start="well", transitions=moves, cycles=1).totals().effect + s["u"]
        )

    rows = pd.DataFrame({"ill": [0.1, 0.8, 0.3], "dead": [0.7, 0.1, 0.1], "u": [0, 1, 3]})
    found = gaining(gain, s=Samples(rows)).simulate(500, seed=1).tornado("new", "old")
    assert found.table["swing"].dropna().to_dict() == pytest.approx({"s[u]": 3})
    assert "s[ill] cannot be held" in str(found)


def test_nodes_gives_a_cohorts_totals():
    def cohort(p):
        rewards = {"utilities": {"well": 1}, "costs": {"well": 100}, "weights": "start"}
        return Cohort(states=["well", "dead"], start="well", transitions={"well": {"dead": p}}, cycles=2, **rewards)

    diagram = gaining(1.0, p=stats.uniform())
    diagram.value("qalys", cohort)
    results = diagram.simulate(100, seed=1, wtp=1)
    found, years = results.nodes(["v", "qalys"], "new"), 2 - results.inputs["p"].to_numpy()
    assert list(found) == ["v", "qalys", "qalys[cost]"]
    np.testing.assert_allclose(found, np.column_stack([np.ones(100), years, 100 * years]))
    assert results.average("qalys") == pytest.approx(years)


@pytest.mark.parametrize(
    ("function", "columns"),
    [
        (lambda x: pd.Series(x), ["n"]),
        (lambda x: list(x), ["n"]),
        (lambda x: pd.DataFrame({"a": x, "b": x}), ["n[a]", "n[b]"]),
        (lambda x: {"a": {"b": x}}, ["n[a][b]"]),
        (lambda x: (x, x), ["n[0]", "n[1]"]),
        (lambda x: np.stack([x, x]), ["n[0]", "n[1]"]),
        (lambda x: np.column_stack([x, x]), None),
        (lambda x: {"a": x, "b": lambda age: x}, None),
        (lambda x: None, None),
    ],
)
def test_nodes_leaves_nothing_out(function, columns):
    diagram = gaining(lambda x: x, x=Normal(0, 1))
    diagram.computed("n", function)
    results = diagram.simulate(100, seed=1)
    assert results.evsi(NormalStudy("x", sd=1), 10).value > 0
    if columns:
        assert results.nodes("n").equals(pd.DataFrame(dict.fromkeys(columns, results.inputs["x"])))
    else:
        with pytest.raises(InputError, match="'n' has no column"):
            results.nodes(["x", "n"])


def test_a_part_that_only_one_option_has_is_missing_under_the_other():
    diagram = Diagram()
    diagram.patient("x", Normal(0, 1))
    diagram.decision("arm", ["old", "new"], observes="x")
    diagram.computed("doses", lambda arm: {arm: 1.0})
    diagram.value("v", 0.0)
    results = diagram.simulate(100, seed=1, strategies={"rule": {"arm": lambda x: np.where(x > 0, "new", "old")}})
    assert results.nodes("doses", "rule")["doses[new]"].notna().equals(results.inputs["x"] > 0)


def correlated():
    diagram = gaining(0.0, a=Normal(0, 1), b=stats.multivariate_normal([0]))
    diagram.correlate("a", "b", 0.5)
    return diagram


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: gaining(0.0, b=stats.norm([0, 1])), "arrays for parameters"),
        (lambda: gaining(0.0, b=Normal([0, 1], 1)), "arrays for parameters"),
        (lambda: gaining(0.0, b=stats.norm(0, -1)), "cannot take"),
        (lambda: gaining(0.0, b=stats.dirichlet_multinomial([1, 2], 5)), "dirichlet_multinomial.*Samples"),
        (lambda: correlated().simulate(2), "single numbers"),
        (lambda: gaining(0.0, b=stats.dirichlet([1, 2])).given(b=Near(0.5, 0.1)).simulate(2), "several parts"),
        (lambda: gaining(0.0, b=stats.dirichlet([1, 2])).simulate(2).nodes("b[2]"), r"no part 'b\[2\]'"),
        (lambda: gaining(0.0, b=stats.dirichlet([1, 2])).simulate(2).average("b"), r"such as 'b\[0\]'"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
