import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from trialwright import InputError
from trialwright.decision import Beta, Dirichlet, Discrete, Gamma, LogNormal, Normal, Samples, Uniform

SHARES = (np.arange(20_000) + 0.5) / 20_000
SCORES = stats.norm.ppf(SHARES)[None]


@pytest.mark.parametrize(
    ("ours", "scipys"),
    [
        (Normal(interval=(1 - 1.959964 * 2, 1 + 1.959964 * 2)), stats.norm(1, 2)),
        (Beta(events=3, trials=10), stats.beta(3, 7)),
        (Beta(events=0, trials=10, prior=0.5), stats.beta(0.5, 10.5)),
        (Beta(0.3, stats.beta(3, 7).std()), stats.beta(3, 7)),
        (Beta(0.3, interval=stats.beta(3, 7).interval(0.8), coverage=0.8), stats.beta(3, 7)),
        (Beta(20, range=(10, 40)), stats.beta(2, 4, 10, 30)),
        (Gamma(6, sd=3), stats.gamma(4, scale=1.5)),
        (Gamma(6, interval=stats.gamma(4, scale=1.5).interval(0.95)), stats.gamma(4, scale=1.5)),
        (Gamma(events=4, exposure=100), stats.gamma(4, scale=0.01)),
        (LogNormal(stats.lognorm(0.5).mean(), stats.lognorm(0.5).std()), stats.lognorm(0.5)),
        (LogNormal(median=1, sd=stats.lognorm(0.5).std()), stats.lognorm(0.5)),
        (LogNormal(median=2, interval=stats.lognorm(0.5, scale=2).interval(0.95)), stats.lognorm(0.5, scale=2)),
        (Uniform(2, 5), stats.uniform(2, 3)),
    ],
)
def test_draws_are_scipys_quantiles(ours, scipys):
    assert np.abs(ours.draw(SCORES) - scipys.ppf(SHARES)).max() < 2e-4 * scipys.std()


@given(st.floats(0.05, 0.95), st.floats(0.05, 0.95))
def test_a_beta_has_the_mean_and_sd_asked_for(mean, spread):
    sd = spread * np.sqrt(mean * (1 - mean))
    draws = Beta(mean, sd).draw(SCORES)
    assert (draws.mean(), draws.std()) == pytest.approx((mean, sd), rel=2e-3)


def test_parameters_may_differ_between_draws():
    draws = Beta(events=np.array([2, 8]), trials=10).draw(np.zeros((1, 2)))
    assert draws == pytest.approx(stats.beta([2, 8], [8, 2]).median())


def test_levels_come_in_their_proportions_and_keep_their_types():
    drawn = pd.Series(Discrete({"never": 0, "none": 0.25, 1: 0.75}).draw(SCORES))
    assert drawn.value_counts(normalize=True).to_dict() == {1: 0.75, "none": 0.25}


def test_a_dirichlet_has_beta_margins():
    drawn = Dirichlet({"a": 2, "never": 0, "b": 3, "c": 5}).draw(np.random.default_rng(1).standard_normal((3, 20_000)))
    assert sum(drawn.values()) == pytest.approx(1)
    assert not drawn["never"].any()
    assert stats.kstest(drawn["b"], stats.beta(3, 7).cdf).statistic < 0.015


def test_samples_keep_their_rows_together():
    drawn = Samples(pd.DataFrame({"x": [3, 1, 2], "y": [30, 10, 20]})).draw(SCORES)
    assert (drawn["y"] == 10 * drawn["x"]).all()
    assert Samples([5, 7]).draw(SCORES).mean() == 6


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Normal(1), "exactly one of sd=, interval="),
        (lambda: Normal(1, -2), "at least 0"),
        (lambda: Normal(9, interval=(1, 2)), "centre"),
        (lambda: Beta(34.7, sd=5), "bounds="),
        (lambda: Beta(0.5, sd=0.6), "below 0.5"),
        (lambda: Beta(events=0, trials=9), "prior=0.5"),
        (lambda: Beta(events=10, trials=9), "Trials less events"),
        (lambda: Gamma(1, interval=(0.5, 500)), "Try LogNormal"),
        (lambda: Discrete({"a": 0.5, "b": 0.4}), "sum to 0.9, not 1"),
        (lambda: Samples([1, np.nan]), "missing"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
