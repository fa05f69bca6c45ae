"""The search on the hard problems of benchmarks/hard_problems.py. All data are simulated.

The expected maximum is that which a search from the true values reaches, with every strategy switched off.
"""

import copy
import logging
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import trialwright as tw
from benchmarks import hard_problems
from benchmarks.hard_problems import far_start, plausible_start, problem
from benchmarks.trial_scenarios import SCENARIOS
from trialwright.estimation.search import climb, descent, strategies, true_likelihood
from trialwright.estimation.search.roles import Roles
from trialwright.estimation.search.solving import pose

ALL = [strategy.__name__ for own in strategies.STRATEGIES.values() for strategy in own]
# For each strategy, a problem that needs it: the trial, its seed, the kind of start, its seed, and the method.
NEEDS = {
    "scales_of_the_data": ("rise and fall", 0, far_start, 2, "auto"),
    "no_effects": ("responders", 0, far_start, 0, "auto"),
    "neighbouring_scales": ("ipss", 4, plausible_start, 13, "laplace"),
    "exchanged_scales": ("oral", 0, plausible_start, 0, "auto"),
    "other_modes": ("oral", 0, far_start, 6, "auto"),
}


def without(*names):
    kept = {key: [item for item in own if item.__name__ not in names] for key, own in strategies.STRATEGIES.items()}
    return mock.patch.dict(strategies.STRATEGIES, kept)


def test_every_strategy_has_a_problem():
    assert set(ALL) == {*NEEDS, "without_laplace"}


@pytest.mark.parametrize("strategy", NEEDS)
def test_a_problem_fails_without_its_strategy(strategy):
    name, seed, start, number, method = NEEDS[strategy]
    truth, data = problem(name, seed)
    with without(*ALL):
        expected = tw.fit(truth, data, method).loglik
    with without(strategy):
        assert tw.fit(start(truth, number), data, method).loglik < expected - 0.5  # a chi-square of 1
    fit = tw.fit(start(truth, number), data, method)
    assert fit.converged
    assert fit.loglik > expected - 0.05
    assert strategy.replace("_", " ") in set(fit.search.attempts.query("accepted")["strategy"])


@pytest.mark.parametrize("name", ["oral", "absorption"])
def test_a_flip_flops_mirror_image_is_left_from_any_start(name):
    for seed in range(10):
        truth, data = problem(name, seed)
        with without(*ALL):
            expected = tw.fit(truth, data).loglik
        for start in (plausible_start(truth, seed), far_start(truth, seed), plausible_start(truth, 10 + seed)):
            assert tw.fit(start, data).loglik > expected - 0.5


def test_laplaces_own_error_does_not_trap_the_true_likelihood():
    """The likelihood of three items is summed over a fine grid."""
    truth = hard_problems.items.update(slope_a=1.5).fix(sd_trait=1)
    data, trait = tw.simulate(truth, tw.Design(hard_problems.ARMS, [0]), n=60, seed=3), np.linspace(-8, 8, 8001)

    def loglik(values):
        joint = np.exp(-(trait**2) / 2) / np.sqrt(2 * np.pi) * (trait[1] - trait[0])
        for name in "abc":
            sign = 2 * data.observed(name)[:, None] - 1
            joint = joint * tw.expit(sign * (values[f"slope_{name}"] * trait + values[f"ease_{name}"]))
        return np.log(joint.sum(axis=1)).sum()

    with without("without_laplace"):
        trapped = tw.fit(truth, data, "quadrature")
    fit = tw.fit(truth, data, "quadrature")
    assert fit.loglik == pytest.approx(loglik(fit.values), abs=0.01)
    assert fit.loglik > loglik(trapped.values) + 0.1


def test_a_maximum_made_of_laplaces_error_is_not_followed():
    """Two in three scores are 0, and Laplace's approximation gains 110 by taking the last visit's noise to nothing.

    Sampling from there first leads to the same result, after 190 evaluations on up to thousands of draws.
    """
    frame = SCENARIOS["floor"].trial(np.random.default_rng(3), 300)
    data = tw.read(frame.assign(y=np.maximum(frame["y"] - 5, 0)), time="time", arm="arm")
    fit = tw.standard_fit(data, "y", 0, 52, course="weibull").fit
    attempts = fit.search.attempts.query("method != 'laplace'")
    assert attempts["strategy"].tolist() == ["first start", "without laplace"]
    assert attempts["evaluations"].sum() < 100
    assert (fit.method, fit.status.kind) == ("quadrature", "converged")
    assert fit.values["widening_8"] > 0.5  # as simulated, the visits are about equally noisy


def test_a_hopeless_start_is_not_followed():
    def wild(search):
        yield search.laplace(search.best.point.x - 10 * search.roles.noise)

    with mock.patch.dict(strategies.STRATEGIES, laplace=[wild]):
        assert set(tw.fit(*problem("sigmoid", 7)).search.attempts["strategy"]) == {"first start"}


def test_a_start_at_which_the_likelihood_is_undefined_is_tamed():
    """With two groups, the most likely means are the groups' own."""
    frame = pd.DataFrame({"ID": range(6), "x": [0, 0, 0, 1, 1, 1], "y": [1, 2, 3, 4, 6, 8]})
    model = tw.model(lambda m, x: {"y": tw.Poisson(m.parameter("a", 1.0) + m.parameter("b", -5.0) * x)})
    assert dict(tw.fit(model, frame).values) == pytest.approx({"a": 2, "b": 4}, abs=0.01)


def test_a_saddle_is_left():
    """A standard deviation of 0 is a stationary point by symmetry, which the descent from this start runs into."""
    truth, data = problem("two waves", 0)
    with mock.patch.object(climb, "_off_saddle", return_value=None):
        assert tw.fit(plausible_start(truth, 2), data).status.kind == "zero variance"
    assert tw.fit(plausible_start(truth, 2), data).loglik == pytest.approx(tw.fit(truth, data).loglik, abs=1e-4)


def test_a_curved_valley_is_followed_in_logs():
    """The data lie on a straight line, which the curve reaches only as emax and t50 run off together."""

    @tw.model
    def saturating(m, time):
        fall = tw.curves.emax(time, m.parameter("emax", -3), m.parameter("t50", 2, lower=0))
        return {"y": tw.Normal(m.individual("base", 20, sd=3) + fall, m.parameter("noise", 2, lower=0))}

    design = tw.Design(hard_problems.ARMS, hard_problems.WEEKS)
    data = tw.simulate(saturating.update(emax=-5000, t50=10_000), design, n=60, seed=1)
    with mock.patch.object(climb, "descend_in_logs", descent.descend):
        assert not tw.fit(saturating, data).converged
    assert tw.fit(saturating, data).status.parameters == {"unidentified": ("emax", "t50")}


def test_a_variance_that_only_laplace_puts_at_zero_is_started_afresh():
    truth, data = problem("ipss", 2)
    with mock.patch.object(true_likelihood, "at_edges", lambda x, undetermined: x):
        stuck = tw.fit(truth, data)
    fit = tw.fit(truth, data)
    assert (stuck.status.kind, fit.status.kind) == ("zero variance", "converged")
    assert fit.loglik > stuck.loglik + 3 * fit.integration_error


@pytest.mark.parametrize("name", ["two phases", "sigmoid", "relapse", "floor", "rare events", "overdispersed"])
def test_far_and_plausible_starts_reach_the_maximum(name):
    truth, data = problem(name, 7)
    with without(*ALL):
        expected = tw.fit(truth, data).loglik
    for fit in (tw.fit(start(truth, number), data) for start in (far_start, plausible_start) for number in range(3)):
        assert fit.converged
        assert fit.loglik > expected - 0.05


def test_a_noise_is_what_its_family_declares_also_when_a_state_carries_it():
    @tw.model
    def serial(m, time, y):
        noise, line = m.parameter("noise", 1, lower=0), m.parameter("base", 0) + time / m.parameter("pace", 1, lower=0)
        residual = m.state("residual", 0)
        m.carry("residual", (y - line) / noise)
        return {"y": tw.Normal(line + m.parameter("serial", 0) * residual, noise)}

    coordinates = pose(serial, problem("sigmoid", 7)[1]).coordinates
    roles, names = Roles.of(coordinates), np.array(coordinates.names)
    assert (list(names[roles.noise]), list(names[roles.scales])) == (["noise"], ["pace"])


def test_the_record_and_the_log(caplog):
    truth, data = problem("oral", 0)
    with caplog.at_level(logging.DEBUG, "trialwright.search"):
        fit = tw.fit(plausible_start(truth, 0), data)
    record, levels = fit.search, [item.levelname for item in caplog.records]
    assert (levels.count("DEBUG"), levels.count("INFO")) == (record.evaluations, len(record.attempts))
    assert record.path.iloc[0].to_dict() == pytest.approx(dict(plausible_start(truth, 0).values))
    assert record.attempts.query("accepted")["loglik"].iloc[-1] == pytest.approx(fit.loglik, abs=0.01)
    evaluations = record.evaluations
    assert fit.estimates["se"].notna().all()
    assert record.evaluations == evaluations  # standard errors are no part of the search
    assert copy.deepcopy(fit).search.path.equals(record.path)
