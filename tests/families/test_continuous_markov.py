import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize, special

import trialwright as tw


def generator(shares):
    """Schindler and Karlsson's rates, in equilibration times."""
    pairs = shares[1:] + shares[:-1]
    rates = np.diag(shares[1:] / pairs, 1) + np.diag(shares[:-1] / pairs, -1)
    return rates - np.diag(rates.sum(axis=1))


def shares_of(cutpoints, latent=0.0):
    return np.diff([0, *special.expit(np.asarray(cutpoints) - latent), 1])


@np.errstate(all="ignore")
def log_transitions(distribution, gap):
    low, high = distribution.support()
    scores = np.arange(low, high + 1.0)
    return tw.ContinuousMarkov(distribution, 1.0).after(scores[:, None], gap).log_probability(scores)


@given(st.lists(st.floats(0.02, 1.5), min_size=1, max_size=20), st.floats(-4, 14), st.floats(-3, 3))
def test_transitions_are_scipys_matrix_exponential(widths, latent, log_gap):
    cutpoints = np.cumsum(widths) * min(1, 12 / sum(widths))
    expected = linalg.expm(generator(shares_of(cutpoints, latent)) * 10**log_gap)
    found = np.exp(log_transitions(tw.Ordinal(latent, cutpoints, low=1), 10**log_gap))
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("gap", [1e-9, 0.01, 2.0])
def test_long_moves_in_short_gaps_keep_their_relative_accuracy(gap):
    cutpoints = np.linspace(-3, 5, 10)
    with mpmath.workdps(130):
        exact = mpmath.expm(mpmath.matrix(generator(shares_of(cutpoints))) * gap)
        expected = np.array(exact.apply(mpmath.log).tolist(), dtype=float)
    assert log_transitions(tw.Ordinal(0.0, cutpoints), gap) == pytest.approx(expected, abs=1e-7)


def test_no_gap_keeps_the_score_and_a_long_one_forgets_it():
    narrow = tw.BoundedInteger(-1.0, 0.2, low=0, high=10)
    settled = np.tile(narrow.log_probability(np.arange(11.0)), (11, 1))
    assert np.exp(log_transitions(narrow, 0.0)) == pytest.approx(np.eye(11), abs=1e-10)
    assert np.exp(log_transitions(narrow, 1e12)) == pytest.approx(np.exp(settled), abs=1e-10)
    assert log_transitions(narrow, 1e4)[-1, -1] == pytest.approx(settled[0, -1])  # about 1e-31


@tw.model
def grades(m):
    latent, cutpoints = m.random("level", sd=1), m.cutpoints("cut", 3, [-1, 0.5, 2])
    return {"y": tw.ContinuousMarkov(tw.Ordinal(latent, cutpoints), m.parameter("equilibration", 3.0, lower=0))}


def by_matrices(frame, values):
    """The likelihood by SciPy's matrix exponential and the trapezoid rule."""
    points, total = np.linspace(-6, 6, 41), 0.0
    weights = special.softmax(-(points**2) / 2)
    shares = np.array([shares_of([values[f"cut_{k}"] for k in (1, 2, 3)], values["sd_level"] * z) for z in points])
    rates = np.array([generator(row) for row in shares]) / values["equilibration"]
    moves = {gap: linalg.expm(rates * gap) for gap in frame.groupby("ID")["TIME"].diff().dropna().unique()}
    for _, rows in frame.groupby("ID"):
        scores, gaps = rows["y"].to_numpy(dtype=int), np.diff(rows["TIME"])
        steps = [moves[gap][:, i, j] for gap, i, j in zip(gaps, scores, scores[1:], strict=False)]
        total += np.log(weights @ np.prod([shares[:, scores[0]], *steps], axis=0))
    return total


def test_a_fit_to_irregular_visits_is_the_maximum_of_the_matrix_likelihood():
    trial = tw.simulate(grades, tw.Design(arms={"all": tw.Arm()}, times=[0, 0.1, 1, 4, 30, 31, 400]), n=80, seed=1)
    frame = pd.DataFrame({"ID": trial.row_subjects, "TIME": trial.times, "y": trial.observed("y")})
    fit = tw.fit(grades, frame)
    assert fit.loglik == pytest.approx(by_matrices(frame, fit.values), abs=1e-3)
    table = fit.estimates
    slopes = optimize.approx_fprime(
        table["estimate"], lambda x: by_matrices(frame, dict(zip(table.index, x, strict=True))), 1e-6
    )
    assert (abs(slopes * table["se"]) < 0.02).all()
    assert (abs(table["estimate"] - pd.Series(grades.values)) < 3.5 * table["se"]).all()


@pytest.mark.parametrize(
    ("distribution", "time", "message"),
    [(tw.Poisson(1), 1, "at most 21"), (tw.Bernoulli(0.5), 0, "above 0"), (tw.Normal(0, 1), 1, "whole scores")],
)
def test_mistakes_are_named(distribution, time, message):
    with pytest.raises(tw.InputError, match=message):
        tw.ContinuousMarkov(distribution, time)
