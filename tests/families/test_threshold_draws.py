"""Drawn scores against NumPy's binary search."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import trialwright as tw

NUMBERS = st.floats(-1e6, 1e6) | st.sampled_from([0.0, 1e-300, 1.0, np.nextafter(1, 2)])


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(NUMBERS, min_size=1, max_size=12), st.lists(NUMBERS, max_size=12))
def test_a_score_counts_the_cutpoints_below_the_noisy_value(cutpoints, others):
    cutpoints = np.sort(cutpoints)
    values = np.concatenate([others, cutpoints, np.nextafter(cutpoints, np.inf), [-np.inf, np.inf]])
    drawn = tw.Ordinal(values, cutpoints.tolist()).with_noise(np.zeros(len(values)))
    assert (drawn == np.searchsorted(cutpoints, values)).all()
