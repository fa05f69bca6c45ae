"""Expected values are closed forms of the normal model, or the standard normal that a true model must give."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialwright as tw
from trialwright.diagnostics.posterior import posterior
from trialwright.diagnostics.residuals.residuals import npde

DESIGN = tw.Design(arms={"all": tw.Arm()}, times=[0, 1, 2, 4])


def simple(family):
    return tw.model(lambda m, time: {"DV": family(m, m.individual("level", 0.3, sd=0.8) - 0.1 * time)})


MODELS = {
    "varying noise": simple(lambda m, x: tw.BoundedInteger(x, m.individual("noise", 0.3, 0.5, lower=0), 0, 35)),
    "binary": simple(lambda m, x: tw.Bernoulli(tw.expit(2 * x))),
    "counts": simple(lambda m, x: tw.Poisson(np.exp(x))),
    "censored": simple(lambda m, x: tw.CensoredNormal(x, 0.5, low=0)),
    "rounded": simple(lambda m, x: tw.Normal(2 + x, 0.5, low=0, high=4)),
    "serial": simple(lambda m, x: tw.Normal(x, 0.5, serial=tw.AR1(2))),
    "mixture": simple(lambda m, x: tw.Normal(x / 4 + 2 * m.mixture("high", 0.3), 1)),
    "markov": simple(lambda m, x: tw.MarkovInflated(tw.BoundedInteger(x, 0.5, 0, 10), stay=0.4, moves=[0.3])),
}


def at_truth(model, data):
    return tw.fit(model.fix(*model.values), data, method="laplace")


@pytest.mark.parametrize("name", MODELS)
def test_residuals_are_standard_normal_under_the_true_model(name):
    """With four scores a subject, residuals about the modes would have a standard deviation near 0.87."""
    model = MODELS[name]
    result = tw.residuals(at_truth(model, tw.simulate(model, DESIGN, n=3000, seed=7)), replicates=100)
    for kind in ("quantile", "npde"):
        values = result.table[kind]
        assert stats.kstest(values, "norm").pvalue > 0.001
        assert values.std() == pytest.approx(1, abs=0.04)
        assert abs(result.tests.loc[("DV", kind), "correlation"]) < 0.06
        assert result.tests.loc[("DV", kind), "p_value"] > 0.001


def test_the_posterior_draw_follows_the_conjugate_normal():
    model = simple(lambda m, x: tw.Normal(x, 1.2))
    data = tw.simulate(model, DESIGN, n=3000, seed=1)
    variance = 1 / (1 / 0.8**2 + 4 / 1.2**2)
    mean = variance * (data.observed("DV") - 0.3 + 0.1 * data.times).reshape(-1, 4).sum(axis=1) / 1.2**2
    drawn, means = posterior(model, data, np.random.default_rng(0))
    assert stats.kstest((drawn.effects[0] - mean) / np.sqrt(variance), "norm").pvalue > 0.001
    assert np.std(means[0] - mean) < 0.2 * np.sqrt(variance)


def test_without_random_effects_a_normal_residual_is_the_z_score():
    model = tw.model(lambda m: {"DV": tw.Normal(m.parameter("mean", 0), m.parameter("sd", 1, lower=0))})
    scores = np.random.default_rng(0).gamma(2, size=50)
    table = tw.residuals(tw.fit(model, pd.DataFrame({"ID": range(50), "DV": scores})), replicates=20).table
    np.testing.assert_allclose(table["quantile"], stats.zscore(scores), atol=2e-3)


def test_npde_approach_the_whitened_scores_of_a_multivariate_normal():
    random = np.random.default_rng(0)
    root, white = np.linalg.cholesky(0.6 + np.diag([0.4, 1, 2])), np.array([0.5, -1.2, 0.9])
    found = npde(root @ white, random.standard_normal((50_000, 3)) @ root.T, np.zeros(3, int), False, random)[0]
    np.testing.assert_allclose(found, white, atol=0.03)


def test_a_series_longer_than_the_replicates_still_has_normal_npde():
    random = np.random.default_rng(0)
    scores = random.standard_normal((101, 2000)) + random.standard_normal((101, 1))
    assert stats.kstest(npde(scores[0], scores[1:], np.zeros(2000, int), False, random)[0], "norm").pvalue > 0.001


@pytest.mark.parametrize("values", [[0, 1], [-3, 0, 200], [0, 1, 10**6]])
def test_ties_among_whole_scores_are_broken_evenly(values):
    random = np.random.default_rng(0)
    scores = random.choice(values, (201, 4000)).astype(np.float32)
    found = npde(scores[0], scores[1:], np.arange(4000), True, random)[0]
    assert stats.kstest(found, "norm").pvalue > 0.001
    assert found[scores[0] == values[0]].mean() == pytest.approx(
        stats.truncnorm.mean(-np.inf, stats.norm.ppf(1 / len(values))), abs=0.05
    )


def test_missing_serial_correlation_shows():
    design = tw.Design(arms={"all": tw.Arm()}, times=range(60))
    data = tw.simulate(MODELS["serial"], design, n=40, seed=1)
    result = tw.residuals(at_truth(simple(lambda m, x: tw.Normal(x, 0.5)), data), replicates=300)
    assert (result.tests["p_value"] < 1e-3).all()
    correlations = result.autocorrelation()
    assert correlations.loc[1, "correlation"] == pytest.approx(2**-0.5, abs=0.06)
    assert correlations.loc[1, "pairs"] == 40 * 59
    result.plot("npde").savefig(io.BytesIO(), format="svg")
    with pytest.raises(tw.InputError, match="'quantile' and 'npde' and 'cwres'"):
        result.plot("pearson")


def test_heavy_tails_show():
    model = tw.model(lambda m: {"DV": tw.Normal(m.parameter("mean", 0), m.parameter("sd", 1, lower=0))})
    scores = np.random.default_rng(0).laplace(size=2000)
    row = tw.residuals(tw.fit(model, pd.DataFrame({"ID": range(2000), "DV": scores})), replicates=200).tests.iloc[1]
    assert row["kurtosis"] > 0.3
    assert row["p_value"] < 0.01


def test_rows_join_back_to_the_data_and_gaps_have_none():
    frame = tw.simulate(MODELS["counts"], DESIGN, n=30, seed=1).frame
    frame.loc[frame.index[[0, 1, 2, 3, 6]], "DV"] = np.nan
    data = tw.read(frame)
    table = tw.residuals(tw.fit(MODELS["counts"], data), replicates=20).table
    pd.testing.assert_series_equal(table["observed"], data.frame["DV"].dropna(), check_names=False)
    assert np.isfinite(table[["quantile", "npde"]]).all(axis=None)
