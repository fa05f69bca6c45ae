"""Every family against formulas written apart from it in mpmath. A new family is one line in CASES."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import casadi as ca
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate

import trialwright as tw
from trialwright.expressions.graph import as_expression, leaf
from trialwright.expressions.lowering import lower
from trialwright.expressions.rewriting import prepared
from trialwright.families.tabulated import Tabulated, tabulated
from trialwright.kernels.elementwise import evaluate
from trialwright.modeling.evaluation import distributions


class Case(NamedTuple):
    """A family of two unbounded arguments, its probability or density, and some scores."""

    build: object
    exact: object
    scores: tuple


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def student(x):
    tail = mp.betainc(2, 0.5, 0, 4 / (4 + x * x), regularized=True) / 2
    return 1 - tail if x > 0 else tail


def between(distribution, cuts, k, latent, noise):
    ends = [(cuts[j] - latent) / noise if 0 <= j < len(cuts) else None for j in (k - 1, k)]
    if ends[1] is None or (ends[0] is not None and ends[0] > 0):  # subtract in the lower tail
        ends = [None if end is None else -end for end in ends[::-1]]
    return (1 if ends[1] is None else distribution(ends[1])) - (0 if ends[0] is None else distribution(ends[0]))


def log_odds(p):
    return mp.log(mp.mpf(p) / (1 - p))


def poisson(k, mean):
    return mean**k * mp.exp(-mean) / mp.factorial(k)


def negative_binomial(k, mean, size):
    return mp.binomial(k + size - 1, k) * (size / (size + mean)) ** size * (mean / (size + mean)) ** k


def shapes(a, b):
    return logistic(a) * mp.exp(b + 2), logistic(-a) * mp.exp(b + 2)


def beta_density(share, a, b):
    return share ** (a - 1) * (1 - share) ** (b - 1) / mp.beta(a, b)


def beta(a, b):
    return tw.Beta(tw.expit(a), np.exp(b + 2), low=1, high=8)


def censored(k, a, b):
    return mp.ncdf(-1, a, mp.exp(b)) if k == -1 else mp.ncdf(-2, -a, mp.exp(b)) if k == 2 else mp.npdf(k, a, mp.exp(b))


def generalized_poisson(k, mean, dispersion):
    slope = 1 - dispersion**-0.5
    return poisson(k, mean * (1 - slope) + slope * k) * mean * (1 - slope) / (mean * (1 - slope) + slope * k)


PROBITS = [mp.sqrt(2) * mp.erfinv(mp.mpf(k) / 3 - 1) for k in range(1, 6)]
LOGITS = [log_odds(k / 6) for k in range(1, 6)]
CUTS = [-1.0, 0.2, 1.5]

# fmt: off
CASES = {
    "bounded probit": Case(lambda a, b: tw.BoundedInteger(a, np.exp(b), low=2, high=7), lambda k, a, b: between(mp.ncdf, PROBITS, k - 2, a, mp.exp(b)), (2, 4, 6, 7)),  # noqa: E501
    "bounded logit": Case(lambda a, b: tw.BoundedInteger(a, np.exp(b), 0, 5, link="logit"), lambda k, a, b: between(logistic, LOGITS, k, a, mp.exp(b)), (0, 1, 4, 5)),  # noqa: E501
    "bounded t": Case(lambda a, b: tw.BoundedInteger(a, np.exp(b), 0, 3, CUTS, "t"), lambda k, a, b: between(student, CUTS, k, a, mp.exp(b)), (0, 1, 2, 3)),  # noqa: E501
    "ordinal": Case(lambda a, b: tw.Ordinal(a, [-3, b, 3], low=1), lambda k, a, b: between(logistic, [-3, b, 3], k - 1, a, 1), (1, 2, 3, 4)),  # noqa: E501
    "categorical": Case(lambda a, b: tw.Categorical([tw.expit(a) * tw.expit(b), tw.expit(a) * tw.expit(-b), tw.expit(-a)], low=1), lambda k, a, b: [logistic(a) * logistic(b), logistic(a) * logistic(-b), logistic(-a)][int(k) - 1], (1, 2, 3)),  # noqa: E501
    "graded response": Case(lambda a, b: tw.GradedResponse(a, np.exp(b), CUTS), lambda k, a, b: between(logistic, CUTS, k, a, mp.exp(-b)), (0, 2, 3)),  # noqa: E501
    "coarsened grid": Case(lambda a, b: tw.CoarsenedGrid(a, np.exp(b), 0, 4), lambda k, a, b: between(mp.ncdf, [log_odds(p / 8) for p in (1, 3, 5, 7)], k, a, mp.exp(b)), (0, 2, 4)),  # noqa: E501
    "normal": Case(lambda a, b: tw.Normal(a, np.exp(b)), lambda k, a, b: mp.npdf(k, a, mp.exp(b)), (-1.5, 2.0)),
    "combined error": Case(lambda a, b: tw.Normal(a, np.hypot(0.5, b * a)), lambda k, a, b: mp.npdf(k, a, mp.hypot(0.5, b * a)), (-1.5, 2.0)),  # noqa: E501
    "logit-normal": Case(lambda a, b: tw.LogitNormal(a, np.exp(b), 0, 10), lambda k, a, b: mp.npdf(log_odds((k + 0.5) / 11), a, mp.exp(b)) * 11 / ((k + 0.5) * (10.5 - k)), (0, 3.5, 10)),  # noqa: E501
    "censored normal": Case(lambda a, b: tw.CensoredNormal(a, np.exp(b), -1, 2), censored, (-1, 0.5, 2)),
    "censored": Case(lambda a, b: tw.Censored(tw.Normal(a, np.exp(b)), -1, 2), censored, (-1, 0.5, 2)),
    "beta": Case(beta, lambda k, a, b: beta_density(mp.mpf(k - 0.5) / 8, *shapes(a, b)) / 8, (1, 4, 8)),
    "rounded beta": Case(lambda a, b: beta(a, b).as_recorded(1, 8), lambda k, a, b: mp.betainc(*shapes(a, b), (k - 1) / 8, k / 8, regularized=True), (1, 4, 8)),  # noqa: E501
    "bernoulli": Case(lambda a, b: tw.Bernoulli(tw.expit(a * b)), lambda k, a, b: logistic((2 * k - 1) * a * b), (0, 1)),  # noqa: E501
    "binomial": Case(lambda a, b: tw.Binomial(tw.expit(a + b), 9), lambda k, a, b: mp.binomial(9, k) * logistic(a + b) ** k * logistic(-a - b) ** (9 - k), (0, 4, 9)),  # noqa: E501
    "beta-binomial": Case(lambda a, b: tw.BetaBinomial(tw.expit(a), 9, np.exp(b + 2)), lambda k, a, b: mp.binomial(9, k) * mp.beta(k + shapes(a, b)[0], 9 - k + shapes(a, b)[1]) / mp.beta(*shapes(a, b)), (0, 4, 9)),  # noqa: E501
    "poisson": Case(lambda a, b: tw.Poisson(np.exp(a - b)), lambda k, a, b: poisson(k, mp.exp(a - b)), (0, 3, 40)),
    "positive poisson": Case(lambda a, b: tw.Poisson(np.exp(a - b), low=1), lambda k, a, b: poisson(k, mp.exp(a - b)) / -mp.expm1(-mp.exp(a - b)), (1, 5)),  # noqa: E501
    "negative binomial": Case(lambda a, b: tw.NegativeBinomial(np.exp(a), np.exp(b)), lambda k, a, b: negative_binomial(k, mp.exp(a), mp.exp(b)), (0, 3, 40)),  # noqa: E501
    "truncated negative binomial": Case(lambda a, b: tw.NegativeBinomial(np.exp(a), np.exp(b), 1, 5), lambda k, a, b: negative_binomial(k, mp.exp(a), mp.exp(b)) / sum(negative_binomial(j, mp.exp(a), mp.exp(b)) for j in range(1, 6)), (1, 5)),  # noqa: E501
    "generalised poisson": Case(lambda a, b: tw.GeneralizedPoisson(np.exp(a), dispersion=1 + np.exp(b)), lambda k, a, b: generalized_poisson(k, mp.exp(a), 1 + mp.exp(b)), (0, 3, 20)),  # noqa: E501
    "zero-inflated": Case(lambda a, b: tw.ZeroInflated(tw.Poisson(np.exp(a)), tw.expit(b)), lambda k, a, b: (k == 0) * logistic(b) + logistic(-b) * poisson(k, mp.exp(a)), (0, 3)),  # noqa: E501
    "tight generalised poisson": Case(lambda a, b: tw.GeneralizedPoisson(4 * tw.expit(a), tightness=b, high=4), lambda k, a, b: (w := [poisson(j, r) / r for j in range(5) for r in [4 * logistic(a) * logistic(-b) + logistic(b) * mp.exp(a) * (4 - j)]])[k] / sum(w), (0, 2, 4)),  # noqa: E501
    "markov-inflated": Case(lambda a, b: tw.MarkovInflated(tw.Poisson(np.exp(a)), tw.expit(b), [0.4]).after(0), lambda k, a, b: (k == 0) * logistic(b) + logistic(-b) * ((k == 1) * mp.mpf(0.2) + (1 - mp.mpf(0.2)) * poisson(k, mp.exp(a))), (0, 1, 3)),  # noqa: E501
    "continuous markov": Case(lambda a, b: tw.ContinuousMarkov(tw.Bernoulli(tw.expit(a)), np.exp(b)).after(1, 0.5), lambda k, a, b: logistic((2 * k - 1) * a) + (2 * k - 1) * logistic(-a) * mp.exp(-mp.exp(-b) / 2), (0, 1)),  # noqa: E501
}
# fmt: on
every_family = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
ORDERS = [key for order in range(4) for key in combinations_with_replacement((0, 1), order)]
A, B, SCORE = leaf("effect", "a"), leaf("effect", "b"), leaf("state", "score")


def derivatives(case):
    """A function of (a, b, score) that gives the log-probability's derivatives, as the kernels take them."""
    symbols = {item: ca.SX.sym("x") for item in (A, B, SCORE)}
    lowered = lower(prepared([as_expression(case.build(A, B).log_probability(SCORE))]), symbols)
    found = {(): lowered.formulas}
    for key in ORDERS[1:]:
        found[key] = ca.gradient(found[key[:-1]], symbols[(A, B)[key[-1]]])
    function = ca.Function("all", list(symbols.values()), lowered.resolve([ca.vertcat(*found.values())]))
    return lambda *point: function(*point).full().ravel()


def exact_derivatives(case, a, b, score):
    with mp.workdps(30):
        orders = [(key.count(0), key.count(1)) for key in ORDERS]
        return [float(mp.diff(lambda x, y: mp.log(case.exact(score, x, y)), (a, b), order)) for order in orders]


@every_family
def test_values_and_derivatives_to_third_order(case):
    function = derivatives(case)
    for score, (a, b) in zip(case.scores * 2, [(0.7, -0.4), (-1.3, 0.6), (2.1, 0.1), (-0.2, -1.1)], strict=False):
        np.testing.assert_allclose(function(a, b, score), exact_derivatives(case, a, b, score), rtol=1e-8, atol=1e-10)


@every_family
def test_the_kernel_and_plain_arrays_agree_with_it(case):
    scores = np.array(case.scores, dtype=float)
    expected = [float(mp.log(case.exact(score, mp.mpf(0.7), mp.mpf(-0.4)))) for score in case.scores]
    compiled = evaluate([case.build(A, B).log_probability(SCORE)], {A: 0.7, B: -0.4, SCORE: scores}, len(scores))
    np.testing.assert_allclose(compiled[0], expected, rtol=1e-11)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(case.build(0.7, -0.4).log_probability(scores), expected, rtol=1e-11)


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(("bounded", "ordinal", "coars", "cens"))])
def test_a_score_40_standard_deviations_out_has_its_true_value_and_slope(name, side):
    function = derivatives(CASES[name])
    for score in CASES[name].scores:
        expected = exact_derivatives(CASES[name], side * 42.0, 0.0, score)
        np.testing.assert_allclose(function(side * 42.0, 0.0, score)[:6], expected[:6], rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("name", ["bernoulli", "binomial", "poisson", "positive poisson", "negative binomial"])
def test_a_count_far_out_has_its_true_value_and_slope(name):
    function = derivatives(CASES[name])
    for score in CASES[name].scores:
        expected = exact_derivatives(CASES[name], -41.0, 1.0, score)
        np.testing.assert_allclose(function(-41.0, 1.0, score)[:3], expected[:3], rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.build(0.0, 0.0).discrete])
@given(a=st.floats(-2, 2), b=st.floats(-1, 1))
def test_probabilities_sum_to_one(name, a, b):
    family = CASES[name].build(a, b)
    low, high = family.support()
    with np.errstate(all="ignore"):
        assert np.exp(family.log_probability(np.arange(low, min(high, 1500) + 1.0))).sum() == pytest.approx(1, abs=1e-9)


def expectation_by_brute_force(case, function, top=np.inf):
    family = case.build(0.7, -0.4)
    low, high = family.support()

    def term(score):
        return function(score) * float(case.exact(score, mp.mpf(0.7), mp.mpf(-0.4)))

    if family.discrete:
        return sum(
            term(k)
            for k in range(
                int(low), int(min(high, top, 9 if isinstance(family, tw.Binomial | tw.BetaBinomial) else 300)) + 1
            )
        )
    if isinstance(family, tw.Censored):  # These describe the value itself, which only its record hides.
        return expectation_by_brute_force(CASES["normal"], function, top)
    if isinstance(family, tw.CensoredNormal):
        return term(low) + term(high) * (top >= high) + integrate.quad(term, low, min(high, top))[0]
    return integrate.quad(term, low - 0.5, min(high + 0.5, top), epsabs=1e-11)[0]


@every_family
def test_mean_variance_and_distribution_function(case):
    family = case.build(np.array([0.7, 0.7]), np.array([-0.4, -0.4]))
    mean = expectation_by_brute_force(case, lambda y: y)
    np.testing.assert_allclose(family.expectation(), [mean] * 2, rtol=1e-7)
    np.testing.assert_allclose(
        family.variance(), expectation_by_brute_force(case, lambda y: (y - mean) ** 2), rtol=1e-7
    )
    for score in case.scores:
        expected = expectation_by_brute_force(case, lambda y: 1, score)
        np.testing.assert_allclose(family.cumulative(np.full(2, float(score))), expected, rtol=1e-7)


@every_family
def test_draws_follow_the_distribution_function(case):
    """Evenly spread uniform numbers must give each score its share."""
    family, count = case.build(0.7, -0.4), 2000
    draws = family.draw((np.arange(count) + 0.5) / count)
    for score in case.scores:
        assert (draws <= score).mean() == pytest.approx(family.cumulative(np.float64(score)), abs=2 / count)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tw.BoundedInteger(0, 1), "declared, never taken from the data"),
        (lambda: tw.BoundedInteger(0, 1, 0, 3.5), "whole numbers"),
        (lambda: tw.BoundedInteger(0, 1, 5, 0), "low < high"),
        (lambda: tw.BoundedInteger(0, 1, 0, 10**9), "limit of 2,000"),
        (lambda: tw.BoundedInteger(0, 1, 0, 5, cutpoints=[0, 1]), "needs 5 cutpoints, not 2"),
        (lambda: tw.BoundedInteger(0, 1, 0, 5, link="cloglog"), "'probit', 'logit' or 't'"),
        (lambda: tw.Ordinal(0, [1, 0]), "must increase"),
        (lambda: tw.Ordinal(0, 3), "m.cutpoints"),
        (lambda: tw.CensoredNormal(0, 1), "low=, high= or both"),
        (lambda: tw.Poisson(1, low=-1), "0 <= low"),
    ],
)
def test_bad_arguments_are_named(mistake, message):
    with pytest.raises(tw.InputError, match=message):
        mistake()


@pytest.mark.parametrize("name", ["bernoulli", "truncated negative binomial", "tight generalised poisson"])
def test_a_short_scale_is_drawn_from_a_table_of_its_probabilities(name):
    (table,) = distributions(
        [tabulated(CASES[name].build(A, B))], {A: np.full(1000, 0.7), B: np.full(1000, -0.4)}, 1000
    )
    low, high = table.support()
    counts = np.bincount((table.draw((np.arange(1000) + 0.5) / 1000) - low).astype(int), minlength=high - low + 1)
    expected = [float(CASES[name].exact(k, mp.mpf(0.7), mp.mpf(-0.4))) for k in range(low, high + 1)]
    assert isinstance(table, Tabulated)
    np.testing.assert_allclose(counts / 1000, expected, atol=1e-3)
    np.testing.assert_allclose(np.exp(table.log_probability(low)), expected[0])
