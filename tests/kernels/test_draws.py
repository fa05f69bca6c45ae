"""The kernels that turn uniform numbers into scores, against SciPy and NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from trialwright.families.normal_quantile import normal_quantile
from trialwright.kernels.bisection import count_below


def test_the_normal_quantile_from_end_to_end():
    random = np.random.default_rng(0)
    tails = 10 ** random.uniform(-320, 0, 20_000)
    middle = 0.5 + random.choice([-1, 1], 20_000) * 10 ** random.uniform(-16, -1, 20_000)
    uniform = np.concatenate([random.random(60_001), tails, 1 - tails, middle, [0, 0.5, 1, np.nan, -1, 2]])
    np.testing.assert_allclose(normal_quantile(uniform), special.ndtri(uniform), rtol=3e-15)


NUMBERS = st.sampled_from([-np.inf, np.inf]) | st.integers(-9, 9).map(float)


@given(st.lists(NUMBERS, min_size=1, max_size=40), st.lists(NUMBERS | st.just(np.nan), max_size=20))
def test_counts_with_ties_and_infinities(table, values):
    table, values = np.sort(table), np.array(values)
    expected = np.where(np.isnan(values), np.nan, np.searchsorted(table, values))
    np.testing.assert_array_equal(count_below(table, values), expected)
