"""Importance sampling in single precision, against the same draws in double precision. All data are simulated."""

from dataclasses import replace

import mpmath
import numpy as np
import pytest
from casadi import SX
from hypothesis import given, settings
from hypothesis import strategies as st

import trialwright as tw
from benchmarks import models
from trialwright.estimation.likelihood.stacks import inverses
from trialwright.estimation.search import importance
from trialwright.expressions import special
from trialwright.expressions.precision import DOUBLE, SINGLE
from trialwright.kernels.arrays import Array
from trialwright.kernels.builder import Builder
from trialwright.kernels.machine import Kernel
from trialwright.kernels.program import Program

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the internals are called without their errstate
RNG = np.random.default_rng(0)


def in_single(formula, values):
    x, b, found = SX.sym("x"), Builder(4, SINGLE), np.empty(len(values))
    with b.loop(b.begin, b.end) as block:
        given, wanted = (Array(b.argument(name) + block * 4, 4, (1,), outside=True) for name in ("values", "found"))
        wanted[0] = Program({"x": x}, {"y": formula(x)}).finish(b, {"x": [given[0]]})["y"][0]
    Kernel(b)({"values": values, "found": found}, len(values) // 4, 0)
    return found


@pytest.mark.parametrize(
    ("formula", "exact", "values"),
    [
        (SX.exp, mpmath.exp, RNG.uniform(-86, 88.7, 400)),
        (SX.expm1, mpmath.expm1, RNG.choice([-1, 1], 400) * 10 ** RNG.uniform(-20, 1.5, 400)),
        (SX.log, mpmath.log, np.r_[10 ** RNG.uniform(-44, 38, 200), RNG.uniform(0.5, 2, 200)]),
        (SX.log1p, mpmath.log1p, 10 ** RNG.uniform(-20, 30, 400)),
        (
            lambda x: special.log_interval("probit", SINGLE, x, SX(0), SX(1), SX(0))[()],
            lambda x: mpmath.log(mpmath.ncdf(-x)),
            10 ** RNG.uniform(-3, 3, 400),
        ),
    ],
    ids=["exp", "expm1", "log", "log1p", "normal tail"],
)
def test_functions_are_within_a_few_roundings_of_mpmath(formula, exact, values):
    values = values.astype(np.float32).astype(float)
    with mpmath.workdps(40):
        expected = [float(exact(mpmath.mpf(value))) for value in values]
    np.testing.assert_allclose(in_single(formula, values), expected, rtol=8 * SINGLE.rounding)


def sampled(model, frame):
    return tw.fit(model, frame, "importance").solution.optimum


def in_double(nodes):
    return nodes.by(replace(nodes.rule, precision=DOUBLE))


@tw.model
def diary(m, time):
    """With a state, a table of cutpoints and a mixture."""
    latent = m.individual("level", 0.2, sd=1) + m.individual("slope", -0.1, sd=0.1) * time
    latent += m.parameter("memory", 0.3) * m.previous("y", first=1) + m.mixture("high", m.parameter("share", 0.4, 0, 1))
    return {"y": tw.Ordinal(latent, m.cutpoints("cut", 3, values=[-1, 0.5, 2]))}


def simulated(model, times, subjects=150):
    return tw.simulate(model, tw.Design({"all": tw.Arm()}, times), n=subjects, seed=1)


@pytest.mark.parametrize("width", ["1", "4", "8"])
def test_the_sums_equal_those_in_double_precision(width, monkeypatch):
    monkeypatch.setenv("TRIALWRIGHT_WIDTH", width)
    for model, frame in ((models.ipss, models.ipss_trial(100, 1)), (diary.fix("level"), simulated(diary, range(12)))):
        optimum = sampled(model, frame)
        assert optimum.objective.rule.precision is SINGLE
        single, double = (nodes(optimum.point.x) for nodes in (optimum.objective, in_double(optimum.objective)))
        assert np.abs(single.values - double.values).sum() < optimum.error / 100
        sizes = np.linalg.norm(double.gradients, axis=1)
        assert (np.linalg.norm(single.gradients - double.gradients, axis=1) < 1e-4 * sizes).all()


@pytest.mark.parametrize("width", ["1", "2", "4", "8"])
def test_another_processor_changes_a_fit_by_far_less_than_its_error(width, monkeypatch):
    usual = tw.fit(models.ipss, frame := models.ipss_trial(100, 1))
    monkeypatch.setenv("TRIALWRIGHT_WIDTH", width)
    other = tw.fit(models.ipss, frame)
    assert other.loglik == pytest.approx(usual.loglik, abs=usual.integration_error / 1000)
    assert other.values == pytest.approx(usual.values, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("width", ["2", "8"])
def test_it_takes_the_draws_that_double_precision_would(width, monkeypatch):
    monkeypatch.setenv("TRIALWRIGHT_WIDTH", width)
    nodes = sampled(models.ipss, models.ipss_trial(100, 1)).objective
    assert len(nodes.rule.source.units) > 100  # some subjects have branches
    levels = np.full(100, importance.FEWEST_LEVEL)
    single, double = (importance.redrawn(own, levels, 0, 1) for own in (nodes, in_double(nodes)))
    np.testing.assert_array_equal(single.rule.draws, double.rule.draws)
    x = nodes.problem.coordinates.start
    np.testing.assert_allclose(single(x).values, double(x).values, atol=1e-3)


def test_subjects_whose_sums_leave_its_range_are_summed_again():
    optimum = sampled(models.ipss, models.ipss_trial(100, 1))
    coordinates = optimum.objective.problem.coordinates
    far = coordinates.locate(coordinates.natural(optimum.point.x)[0] | {"drug": 6.0})
    single, double = optimum.objective(far), in_double(optimum.objective)(far)
    assert (double.values - optimum.point.values).max() > 100  # exp(-100) is 0 in single precision
    np.testing.assert_allclose(single.values, double.values, atol=1e-3)


def test_kept_draws_equal_those_in_double_precision_even_for_subjects_summed_again():
    optimum = sampled(models.ipss, models.ipss_trial(100, 1))
    nodes, coordinates = (
        importance.redrawn(optimum.objective, np.full(100, 7), 0, 1),
        optimum.objective.problem.coordinates,
    )
    far = coordinates.locate(coordinates.natural(optimum.point.x)[0] | {"drug": 6.0})
    for x in (optimum.point.x, far):
        (u, weights, _), (exact, exact_weights, _) = nodes.draws(x), in_double(nodes).draws(x)
        np.testing.assert_allclose(u, exact, atol=1e-3)
        totals = np.add.reduceat(exact_weights, nodes.nodes.cumsum() - nodes.nodes).repeat(nodes.nodes)
        np.testing.assert_allclose(weights / totals, exact_weights / totals, atol=1e-3)


def line(shift, level):
    @tw.model
    def model(m, time):
        mean = m.individual("level", level, sd=1) + m.individual("slope", 0.5, sd=0.3) * (
            time * m.parameter("one", 1) - shift
        )
        return {"y": tw.Normal(mean, m.individual("noise", 0.5, sd=0.3, lower=0))}

    return model.fix("one")


@pytest.mark.parametrize(("shift", "level"), [(1.7e9, 2), (0, 1e6), (0, 1e4)], ids=["clock", "1e6", "1e4"])
def test_large_numbers_give_the_fit_that_small_ones_do(shift, level):
    frame = simulated(line(0, 2), range(6)).frame
    moved = tw.read(frame.assign(TIME=frame["TIME"] + shift, y=frame["y"] + (level - 2)))
    usual, fit = tw.fit(line(0, 2), frame, "importance"), tw.fit(line(shift, level), moved, "importance")
    assert usual.solution.optimum.objective.rule.precision is SINGLE
    assert fit.solution.optimum.objective.rule.precision is DOUBLE
    assert fit.loglik == pytest.approx(usual.loglik, abs=4 * fit.integration_error)
    assert dict(fit.standard_errors) == pytest.approx(dict(usual.standard_errors), rel=0.03)


@tw.model
def bateman(m, time):
    ka, ke = m.individual("ka", 0.8, sd=0.7, lower=0), m.individual("ke", 0.2, sd=0.4, lower=0)
    return {
        "y": tw.Normal(np.log(ka / (ka - ke) * (np.exp(-ke * time) - np.exp(-ka * time))), m.parameter("sd", 0.15, 0))
    }


@tw.model
def box_cox(m, time):
    """At so small a power, single precision keeps four digits of the value and none of its gradient in the power."""
    power = m.parameter("power", 1e-3)
    mean = m.parameter("level", 1.0) + (np.exp(power * m.random("own", sd=1)) - 1.0000001) / power
    return {"y": tw.Normal(mean, m.parameter("sd", 1.0, lower=0))}


def test_a_divisor_that_draws_can_take_through_zero_needs_double_precision():
    frame = simulated(bateman, [0.5, 1, 2, 4, 8, 12])
    fit, exact = (tw.fit(bateman, frame, method) for method in ("importance", "quadrature"))
    assert fit.solution.optimum.objective.rule.precision is DOUBLE
    assert dict(fit.standard_errors) == pytest.approx(dict(exact.standard_errors), rel=0.05)


def test_so_does_a_gradient_that_rounding_spoils():
    laplace = tw.evaluate(box_cox, simulated(box_cox, range(4)), "laplace").solution.laplace
    problem = laplace.problem.with_model(box_cox)
    anchor = type(laplace)(problem)(problem.coordinates.start)
    assert importance.sufficient_precision(problem, anchor, 1.0) is DOUBLE


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(1, 12), st.integers(0, 5), st.integers(0, 2**32))
def test_inverses_equal_lapacks(size, units, seed):
    roots = np.tril(np.random.default_rng(seed).normal(size=(units, size, size))) / size + 2 * np.eye(size)
    for matrices in (roots, roots @ roots.mT):
        found = inverses(matrices.transpose(1, 2, 0)).transpose(2, 0, 1)
        np.testing.assert_allclose(found, np.linalg.inv(matrices), atol=1e-10)
