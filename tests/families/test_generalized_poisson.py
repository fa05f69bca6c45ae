import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import trialwright as tw


def consul(mean, d, counts):
    """Consul's formula to 150 digits, normalised over these counts."""
    with mpmath.workdps(150):
        rates = [mpmath.mpf(mean) * (1 - mpmath.mpf(d)) + mpmath.mpf(d) * k for k in counts]
        pairs = zip(counts, rates, strict=True)
        weights = [rate ** (k - 1) * mpmath.exp(-rate) / mpmath.factorial(k) if rate > 0 else 0 for k, rate in pairs]
        total = sum(weights)
        return np.array([float(weight / total) for weight in weights])


def probabilities(family, counts):
    with np.errstate(all="ignore"):
        return np.exp(family.log_probability(np.array(counts, dtype=float)))


@pytest.mark.parametrize("dispersion", [0.03, 0.2, 0.31, 0.7, 1.0, 2.5])
@pytest.mark.parametrize("mean", [0.3, 1.7, 6.1, 45.2])
@pytest.mark.parametrize(("low", "high"), [(None, None), (0, 60)])
def test_probabilities_and_moments_are_consuls(mean, dispersion, low, high):
    counts = range(400 if high is None else high + 1)
    expected = consul(mean, 1 - dispersion**-0.5, counts)
    family = tw.GeneralizedPoisson(np.array([mean]), dispersion, low=low, high=high)
    assert probabilities(family, counts) == pytest.approx(expected, rel=1e-8, abs=1e-200)
    with np.errstate(all="ignore"):
        assert family.expectation() == pytest.approx(expected @ counts, abs=1e-8)
        assert family.variance() == pytest.approx(expected @ (counts - expected @ counts) ** 2, abs=1e-7)
        assert family.cumulative(np.array([2.0])) == pytest.approx(expected[:3].sum(), abs=1e-10)


def test_it_sums_to_one_however_under_dispersed():
    mean, dispersion = np.meshgrid(np.geomspace(0.01, 150, 80), np.geomspace(0.002, 1, 60))
    family = tw.GeneralizedPoisson(mean, dispersion)
    assert np.abs(probabilities(family, np.arange(300)[:, None, None]).sum(axis=0) - 1).max() < 1e-9


@given(st.floats(1, 12), st.floats(0.3, 3))
def test_it_sums_to_one_without_its_zeros(mean, dispersion):
    assert probabilities(tw.GeneralizedPoisson(mean, dispersion, low=1), range(1, 500)).sum() == pytest.approx(1)


@given(st.floats(0.01, 9.99), st.floats(-10, 35))
def test_tightness_keeps_every_score_accurate(mean, tightness):
    with mpmath.workdps(50):
        d = -mpmath.mpf(mean) / (10 - mpmath.mpf(mean)) / (1 + mpmath.exp(-tightness))
    family = tw.GeneralizedPoisson(mean, tightness=tightness, low=0, high=10)
    assert probabilities(family, range(11)) == pytest.approx(consul(mean, d, range(11)), rel=1e-9, abs=1e-300)


@given(
    st.sampled_from([1e-30, 1e-3, 0.5, 1 - 1e-3, 1 - 1e-9]), st.floats(-30, 150), st.integers(0, 3), st.integers(4, 40)
)
def test_tightness_on_any_scale_and_at_its_extremes(share, tightness, low, high):
    mean, counts = share * high, range(low, high + 1)
    with mpmath.workdps(150):
        d = -mpmath.mpf(mean) / (high - mpmath.mpf(mean)) / (1 + mpmath.exp(-tightness))
    family = tw.GeneralizedPoisson(mean, tightness=tightness, low=low, high=high)
    assert probabilities(family, counts) == pytest.approx(consul(mean, d, counts), rel=1e-9, abs=1e-290)


def test_a_mean_of_zero_gives_zeros():
    assert probabilities(tw.GeneralizedPoisson(np.zeros(3), 0.5), range(3)).tolist() == [1, 0, 0]


@pytest.mark.parametrize("mean", [0.2, 7.0, 250.0, 4000.0])
def test_draws_of_small_and_large_counts_are_scipys_quantiles(mean):
    uniform, means = np.random.default_rng(1).random(200), np.full(200, mean)
    for family in (tw.GeneralizedPoisson(means, 1.0), tw.Poisson(means), tw.Poisson(mean)):
        assert np.array_equal(family.draw(uniform), stats.poisson.ppf(uniform, mean))
    assert np.array_equal(tw.NegativeBinomial(means, 2.0).draw(uniform), stats.nbinom.ppf(uniform, 2, 2 / (2 + mean)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either dispersion"),
        ({"dispersion": 1, "tightness": 0, "high": 10}, "either dispersion"),
        ({"tightness": 0}, "high="),
        ({"dispersion": 0}, "above 0"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(tw.InputError, match=message):
        tw.GeneralizedPoisson(3, **options)


@tw.model
def seizures(m, lbase, trt, V4):
    effects = m.parameter("lbase", 0.0) * lbase + m.parameter("drug", 0.0) * (trt == "progabide")
    mean = np.exp(m.individual("intercept", 0.0, sd=1) + effects + m.parameter("V4", 0.0) * V4)
    return {"y": tw.GeneralizedPoisson(mean, m.parameter("dispersion", 1.0, lower=0))}


def test_an_under_dispersed_fit_is_the_maximum_of_consuls_likelihood():
    counts = np.random.default_rng(2).binomial(4, 0.6, 200)
    frame = pd.DataFrame({"ID": range(200), "y": counts, "lbase": 0, "V4": 0, "trt": "progabide"})
    fit = tw.fit(seizures.fix(sd_intercept=0, lbase=0, drug=0, V4=0), frame)
    best = optimize.minimize(
        lambda x: -np.log(consul(x[0], 1 - x[1] ** -0.5, range(15))[counts] + 1e-300).sum(),
        [2.4, 0.5],
        method="Nelder-Mead",
    )
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-4)
    assert fit.values["dispersion"] == pytest.approx(best.x[1], abs=1e-3)


def test_epilepsy_matches_glmmtmb(trial_file):
    fit = tw.fit(seizures, tw.read(trial_file("epilepsy.csv"), subject="subject", time="period"), "laplace")
    table, errors = fit.estimates.loc[["intercept", "lbase", "drug", "V4"]], np.array([0.1072, 0.0980, 0.1468, 0.0790])
    assert fit.loglik == pytest.approx(-636.3859, abs=0.01)
    assert (abs(table["estimate"] - [1.8603, 0.9724, -0.2884, -0.1187]) < 0.02 * errors).all()
    assert table["se"].to_numpy() == pytest.approx(errors, rel=0.02)
    assert [fit.values["sd_intercept"], fit.values["dispersion"]] == pytest.approx([0.4593, 2.2473], rel=1e-3)
