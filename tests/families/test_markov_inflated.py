import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import trialwright as tw

# Each with its scores, and their probabilities from SciPy.
CASES = [
    (tw.Binomial(0.3, 6), np.arange(7.0), stats.binom.pmf(range(7), 6, 0.3)),
    (tw.Poisson(2.0), np.arange(60.0), stats.poisson.pmf(range(60), 2)),
    (tw.Ordinal(0.0, [-1, 0, 2], low=1), np.arange(1.0, 5), np.diff([0, *special.expit([-1, 0, 2]), 1])),
    (tw.BoundedInteger(0.0, 1.0, low=-3, high=3), np.arange(-3.0, 4), np.full(7, 1 / 7)),
    (tw.Bernoulli(0.2), np.arange(2.0), np.array([0.8, 0.2])),
]


def plan(plain, last, stay, moves):
    """The formula of Plan et al., by handing out the probability step by step."""
    extra = np.zeros(len(plain))
    extra[last] = stay
    for size, share in enumerate(moves, start=1):
        extra[[k for k in (last - size, last + size) if 0 <= k < len(plain)]] = share / 2 * (1 - extra.sum())
    return extra + (1 - extra.sum()) * plain


@given(st.sampled_from(CASES), st.integers(0, 40), st.floats(0, 0.99), st.lists(st.floats(0, 0.99), max_size=3))
@np.errstate(all="ignore")
def test_a_step_follows_plans_formula(case, last, stay, moves):
    distribution, scores, plain = case
    last %= len(scores)
    family, expected = tw.MarkovInflated(distribution, stay, moves).after(scores[last]), plan(plain, last, stay, moves)
    uniform, mean = np.random.default_rng(1).random(50), expected @ scores
    assert np.exp(family.log_probability(scores)) == pytest.approx(expected)
    assert family.cumulative(scores) == pytest.approx(expected.cumsum())
    assert [family.expectation(), family.variance()] == pytest.approx([mean, expected @ (scores - mean) ** 2])
    assert np.array_equal(family.draw(uniform), scores[expected.cumsum().searchsorted(uniform)])


@tw.model
def sticky(m):
    stay, move = (m.parameter(name, start, lower=0, upper=1) for name, start in (("stay", 0.4), ("move", 0.3)))
    return {"y": tw.MarkovInflated(tw.Ordinal(0, m.cutpoints("cut", 3, [-1, 0, 2]), low=1), stay, [move])}


def test_the_likelihood_skips_missing_days_and_leaves_first_scores_alone():
    frame = pd.DataFrame({"ID": [1] * 5 + [2] * 3, "TIME": range(8), "y": [2, 2, None, 3, 1, None, 1, 4]})
    plain = CASES[2][2]
    steps = [plan(plain, last - 1, 0.4, [0.3])[score - 1] for last, score in [(2, 2), (2, 3), (3, 1), (1, 4)]]
    assert tw.fit(sticky.fix(*sticky.values), frame).loglik == pytest.approx(np.log([plain[1], plain[0], *steps]).sum())


def test_a_fit_recovers_what_was_simulated():
    trial = tw.simulate(sticky, tw.Design(arms={"all": tw.Arm()}, times=range(40)), n=100, seed=1)
    table = tw.fit(sticky.update(stay=0.1, move=0.1), trial).estimates
    assert (abs(table["estimate"] - pd.Series(sticky.values)) < 3.5 * table["se"]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((tw.Normal(0, 1), 0.5), "whole scores"),
        ((tw.Poisson(1), 0.5, 0.2), "moves= is a list"),
        ((tw.Poisson(1), 0.5, [-0.1]), "from 0 to 1"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(tw.InputError, match=message):
        tw.MarkovInflated(*arguments)
