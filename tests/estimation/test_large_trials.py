"""A sample of a large trial leads its search. All data are simulated; the reference is the search on everyone."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

import trialwright as tw
from benchmarks.hard_problems import ARMS, PROBLEMS, far_start, plausible_start
from trialwright.estimation.search import quadrature, sample
from trialwright.estimation.search.curvature import hessian

SUBJECTS = 4100


def trial(name):
    truth, times, _, held = PROBLEMS[name]
    return truth.fix(held), tw.simulate(truth, tw.Design(ARMS, times), n=SUBJECTS, seed=1)


def assert_as_on_everyone(model, data, start=None):
    with mock.patch.object(sample, "_LEAST_SAVING", np.inf):
        expected = tw.fit(model, data, "laplace")
    with mock.patch.object(sample, "Laplace", wraps=sample.Laplace) as sampled:
        fit = tw.fit(start or model, data, "laplace")
    assert sampled.called
    assert fit.status.kind == expected.status.kind
    assert fit.loglik == pytest.approx(expected.loglik, abs=0.01)
    assert fit.estimates["se"].to_numpy() == pytest.approx(expected.estimates["se"].to_numpy(), rel=0.01, nan_ok=True)
    return fit


@pytest.mark.parametrize("start", [plausible_start, far_start])
@pytest.mark.parametrize("name", ["ipss", "oral", "responders", "rare events"])
def test_the_maximum_and_its_errors_are_everyones(name, start):
    truth, data = trial(name)
    for number in range(2):
        assert_as_on_everyone(truth, data, start(truth, number))


@tw.model
def rare_subgroup(m, time, rare):
    slope = m.individual("slope", -0.2, sd=0.1)
    mean = m.individual("base", 20, sd=3) + slope * time + m.parameter("extra", 8) * rare
    return {"y": tw.Normal(mean, m.parameter("noise", 2, lower=0))}


def test_what_the_sample_knows_nothing_of_is_still_estimated():
    """Two subjects decide one parameter, and the slopes vary less than their noise alone would make them."""
    rng, times = np.random.default_rng(1), np.arange(3.0)
    rare, noise = np.isin(np.arange(SUBJECTS), [1234, 3001]), rng.normal(0, 2, (SUBJECTS, 3)) * [0.5, 1.5, 0.5]
    y = rng.normal(20, 3, (SUBJECTS, 1)) - 0.2 * times + 8 * rare[:, None] + noise
    columns = {"id": np.arange(SUBJECTS).repeat(3), "time": np.tile(times, SUBJECTS), "rare": 1.0 * rare.repeat(3)}
    data = tw.read(pd.DataFrame({**columns, "y": y.ravel()}))
    fit = assert_as_on_everyone(rare_subgroup.update(extra=0), data)
    assert fit.values["extra"] == pytest.approx(y[rare].mean() - y[~rare].mean(), abs=0.01)  # a balanced layout
    assert fit.values["sd_slope"] == 0


def test_a_sample_gives_the_error_of_quadrature():
    @tw.model
    def scores(m, time):
        latent = m.individual("base", 0.0, sd=0.4) + m.individual("slope", -0.05, sd=0.05) * time
        return {"y": tw.BoundedInteger(latent, m.parameter("noise", 0.25, lower=0), low=0, high=35)}

    data = tw.simulate(scores, tw.Design({"all": tw.Arm()}, range(6)), n=SUBJECTS, seed=1)
    with mock.patch.object(quadrature, "_SAMPLE", SUBJECTS):
        expected = tw.evaluate(scores, data)
    found = tw.evaluate(scores, data)
    assert found.loglik == pytest.approx(expected.loglik, abs=expected.integration_error / 10)
    assert found.integration_error == pytest.approx(expected.integration_error, rel=0.15)
    assert found.integration_error != expected.integration_error


def test_a_disputed_direction_is_measured_without_upsetting_correlated_parameters():
    """The intercept is at a time far from the data, so it and the slope are all but one parameter."""

    @tw.model
    def far_origin(m, time, rare):
        mean = m.individual("base", 20, sd=3) + m.parameter("slope", -0.2) * (time + 30 + 20 * rare)
        return {"y": tw.Normal(mean, m.parameter("noise", 2, lower=0))}

    rare = np.isin(np.arange(SUBJECTS), np.arange(0, SUBJECTS, 40)).repeat(3)  # all in the first sample, at any width
    columns = {"id": np.arange(SUBJECTS).repeat(3), "time": np.tile([0, 1, 2], SUBJECTS), "rare": 1.0 * rare, "y": 0}
    solution = tw.fit(far_origin, tw.simulate(far_origin, tw.read(pd.DataFrame(columns)), seed=1)).solution
    laplace, point = solution.laplace, solution.laplace(solution.optimum.point.x)
    exact = hessian(laplace, laplace.problem.coordinates, point, solution.optimum.curvature)
    ratios = np.linalg.eigvals(np.linalg.solve(exact, sample.sure_hessian(laplace, point)))
    assert ratios == pytest.approx(np.ones(4), abs=0.25)
