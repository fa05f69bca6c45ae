import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from trialwright.decision import acceptability, frontier


def test_a_frontier_by_hand():
    cost = pd.DataFrame([{"none": 0, "mid": 60, "best": 100, "bad": 150, "twin": 100}])
    effect = pd.DataFrame([{"twin": 4, "none": 0, "mid": 1, "best": 4, "bad": 3}])
    table = frontier(cost, effect).table
    assert table["status"].tolist() == ["frontier", "extendedly dominated", "frontier", "same as best", "dominated"]
    assert table["icer"].dropna().to_dict() == {"best": 25}


@given(st.integers(0, 10**6), st.integers(2, 8))
def test_the_frontier_gives_the_greatest_net_benefit_at_every_price(seed, strategies):
    cost, effect = np.random.default_rng(seed).random((2, 1, strategies))
    efficient = frontier(cost, effect).table.query("status == 'frontier'")
    assert efficient["icer"].dropna().is_monotonic_increasing
    for price in np.geomspace(0.01, 100, 30):
        assert efficient.index[(efficient["icer"] < price).sum()] == (price * effect - cost).argmax()


def test_acceptability_follows_the_closed_form(normal_gain):
    gained = norm.ppf((np.arange(10_000) + 0.5) / 10_000, 1, 0.5)
    cost, effect = pd.DataFrame({"old": 0 * gained, "new": 100}), pd.DataFrame({"old": 0, "new": gained})
    prices = np.array([50, 120, 400])
    found = acceptability(cost, effect, prices)
    assert found.table["new"].to_numpy() == pytest.approx(norm.cdf((prices - 100) / (prices / 2)), abs=1e-3)
    assert found.evpi.to_numpy() == pytest.approx(normal_gain(prices - 100, prices / 2), rel=5e-3)
    assert found.best.tolist() == ["old", "new", "new"]
    assert acceptability(cost, effect).table.index[-1] == pytest.approx(200)
    assert (acceptability(cost * 0, effect * 0).table == 0.5).all(axis=None)
