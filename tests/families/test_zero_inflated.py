import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import trialwright as tw

COUNTS = np.arange(80.0)
POISSON = stats.poisson.pmf(COUNTS, 2.5)
CASES = {
    "poisson": (tw.Poisson(2.5), POISSON),
    "negative binomial": (tw.NegativeBinomial(2.5, 3.0), stats.nbinom.pmf(COUNTS, 3, 3 / 5.5)),
    "binomial": (tw.Binomial(0.4, 6), stats.binom.pmf(COUNTS, 6, 0.4)),
    "hurdle": (tw.Poisson(2.5, low=1), POISSON * (COUNTS > 0) / (1 - POISSON[0])),
}


@pytest.mark.parametrize(("distribution", "plain"), CASES.values(), ids=CASES)
@np.errstate(all="ignore")
def test_it_is_the_mixture_of_scipys_distribution(distribution, plain):
    family, expected = tw.ZeroInflated(distribution, 0.3), 0.7 * plain + 0.3 * (COUNTS == 0)
    uniform, mean = np.linspace(0.001, 0.999, 97), expected @ COUNTS
    assert np.exp(family.log_probability(COUNTS)) == pytest.approx(expected)
    assert family.cumulative(COUNTS) == pytest.approx(expected.cumsum())
    assert [family.expectation(), family.variance()] == pytest.approx([mean, expected @ (COUNTS - mean) ** 2])
    assert np.array_equal(family.draw(uniform), expected.cumsum().searchsorted(uniform))


def test_a_far_count_keeps_its_logarithm():
    expected = np.log(0.7) + stats.poisson.logpmf(900, 2.5)
    assert tw.ZeroInflated(tw.Poisson(2.5), 0.3).log_probability(900.0) == pytest.approx(expected)


def test_the_fit_has_the_closed_form():
    """The mean solves mean / (1 - exp(-mean)) = the average of the positive counts."""
    random = np.random.default_rng(1)
    counts = random.poisson(2.0, 400) * (random.random(400) > 0.3)

    @tw.model
    def inflated(m):
        zeros = m.parameter("zeros", 0.5, lower=0, upper=1)
        return {"y": tw.ZeroInflated(tw.Poisson(m.parameter("mean", 1.0, lower=0)), zeros)}

    mean = optimize.brentq(lambda x: x / -np.expm1(-x) - counts[counts > 0].mean(), 0.1, 10)
    fit = tw.fit(inflated, pd.DataFrame({"ID": range(400), "y": counts}))
    assert fit.values == pytest.approx({"mean": mean, "zeros": 1 - counts.mean() / mean}, rel=1e-3)


@pytest.mark.parametrize(
    ("distribution", "probability", "message"),
    [(tw.Normal(0, 1), 0.1, "whole scores"), (tw.Poisson(1, low=2), 0.1, "starts at 0"), (tw.Poisson(1), 2, "0 to 1")],
)
def test_mistakes_are_named(distribution, probability, message):
    with pytest.raises(tw.InputError, match=message):
        tw.ZeroInflated(distribution, probability)
