import numpy as np
import pytest
from scipy import stats

from trialwright.diagnostics.scales.binned_chances import binned_chances

LINKS = {"probit": stats.norm, "logit": stats.logistic, "t": stats.t(4)}


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("count", [1, 8, 35])
def test_the_sums_are_those_of_scipys_distributions(link, count):
    rng, shape = np.random.default_rng(count), (5, 13)
    cutpoints, places = np.sort(rng.normal(0, 2, count)), rng.integers(3, size=shape)
    latent, noise, weights = rng.normal(0, 3, shape), rng.uniform(0.05, 2, shape), rng.random(shape)
    chances = LINKS[link].cdf((latent[..., None] - cutpoints) / noise[..., None]) * weights[..., None]
    chances[0, 0] = weights[0, 0] = 0
    latent[0, 0] = np.nan  # a draw without weight
    expected = np.einsum("rdc,rdb->rbc", chances, places[..., None] == np.arange(3))
    found = binned_chances(link, cutpoints, latent.ravel(), noise.ravel(), weights, places, 3)
    assert found == pytest.approx(expected, rel=1e-9, abs=1e-12)
