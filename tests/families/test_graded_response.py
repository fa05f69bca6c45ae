import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import trialwright as tw


@given(st.floats(-4, 4), st.floats(0.2, 4), st.lists(st.floats(0.05, 2), min_size=1, max_size=6), st.integers(-1, 2))
def test_probabilities_are_differences_of_samejimas_curves(trait, discrimination, gaps, low):
    difficulties = np.cumsum(gaps) - 2
    item = tw.GradedResponse(np.array([trait]), discrimination, difficulties, low)
    chances = -np.diff([1, *special.expit(discrimination * (trait - difficulties)), 0])
    scores = low + np.arange(len(chances))
    assert np.exp(item.log_probability(scores)) == pytest.approx(chances, abs=1e-12)
    assert item.cumulative(scores) == pytest.approx(chances.cumsum())
    assert item.expectation() == pytest.approx([scores @ chances])
    drawn = item.draw((np.arange(2000) + 0.5) / 2000)
    assert (drawn == scores[:, None]).mean(axis=1) == pytest.approx(chances, abs=1e-3)


def test_the_normal_ogive():
    item = tw.GradedResponse(0.5, 2, [-1], link="probit")
    assert np.exp(item.log_probability(1)) == pytest.approx(special.ndtr(3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((0, 0, [0]), "above 0"), ((0, -1, [0]), "pass -trait"), ((0, 1, [1, 0]), "increase"), ((0, 1, 0.5), "a list")],
)
def test_mistakes(arguments, message):
    with pytest.raises(tw.InputError, match=message):
        tw.GradedResponse(*arguments)
