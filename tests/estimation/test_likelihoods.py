"""Likelihoods against closed forms and brute force, and gradients against differences. All data are simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special, stats

import trialwright as tw
from benchmarks import models
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.search import importance, quadrature
from trialwright.estimation.search.solving import pose
from trialwright.expressions.precision import DOUBLE

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the internals are called without their errstate


def ragged(subjects=11, seed=0):
    """Subjects with 1 to 14 rows at uneven times, some doses and some gaps."""
    rng = np.random.default_rng(seed)
    ids = np.arange(subjects).repeat(rng.integers(1, 15, subjects))
    frame = pd.DataFrame({"id": ids, "gap": rng.exponential(1, len(ids)) + 0.1, "x": rng.normal(size=len(ids))})
    frame["time"] = frame.groupby("id")["gap"].cumsum()
    frame["dose"] = rng.integers(0, 3, len(ids))
    frame["y"] = rng.normal(2 + rng.normal(size=subjects)[ids] + 0.2 * frame["time"], 0.7)
    frame["k"] = np.where(rng.random(len(ids)) < 0.3, np.nan, rng.integers(0, 4, len(ids)))
    return frame


def loglik_at(model, frame, method="auto", **options):
    return tw.fit(model.fix(*model.values), frame, method, **options).loglik


@tw.model
def lines(m, time, x):
    mean = m.individual("a", 2, sd=1.1) + m.individual("b", 0.2, sd=0.3) * time + m.individual("c", 0.1, sd=0.5) * x
    m.correlate("a", "b", "c")
    return {"y": tw.Normal(mean, m.parameter("sd", 0.7, lower=0))}


def dense_loglik(model, frame):
    v, total = model.values, 0.0
    for _, rows in frame.groupby("id"):
        design = np.column_stack([np.ones(len(rows)), rows["time"], rows["x"]])
        covariance = design @ model.covariance() @ design.T + v["sd"] ** 2 * np.eye(len(rows))
        total += stats.multivariate_normal(design @ [v["a"], v["b"], v["c"]], covariance).logpdf(rows["y"])
    return total


CORRELATED = lines.update(corr_a_b=0.4, corr_a_c=-0.3, corr_b_c=0.2)


@pytest.mark.parametrize("method", ["auto", "laplace", "focei", "quadrature"])
def test_a_linear_model_equals_the_dense_normal_density(method):
    assert loglik_at(CORRELATED, ragged(), method) == pytest.approx(dense_loglik(CORRELATED, ragged()), abs=1e-8)


def test_importance_sampling_equals_it_within_its_error():
    fit = tw.fit(CORRELATED.fix(*lines.values), ragged(), "importance")
    assert 0 < fit.integration_error < 0.05
    assert fit.loglik == pytest.approx(dense_loglik(CORRELATED, ragged()), abs=4 * fit.integration_error)


@pytest.mark.parametrize("held", [{"corr_a_b": 0.6}, {"corr_b_c": -0.5}, {"corr_a_c": 0}, {"sd_a": 0}, {"sd_b": 0.4}])
@pytest.mark.parametrize("method", ["auto", "quadrature"])
def test_any_sd_or_correlation_can_be_held(held, method):
    frame, slopes = ragged(60, seed=3), np.random.default_rng(3).normal(0, 0.4, (2, 60))
    frame["y"] += slopes[0, frame["id"]] * frame["time"] + slopes[1, frame["id"]] * frame["x"]
    fit = tw.fit(lines.fix(held), frame, method)
    assert fit.converged
    assert {name: fit.values[name] for name in held} == held
    assert fit.loglik == pytest.approx(dense_loglik(fit.model, frame), abs=1e-6)
    for name in ("a", "sd_c", "sd"):
        assert dense_loglik(fit.model.update({name: fit.values[name] + 0.02}), frame) < fit.loglik + 1e-6


@tw.model
def busy(m, time, dose, x):
    """Carried state, two endpoints with gaps, estimated cutpoints, correlated effects and a mixture."""
    rate, slope = m.individual("rate", 0.5, sd=0.4, lower=0), m.individual("slope", 0.4, sd=0.3)
    m.correlate("rate", "slope")
    amount = m.state("amount", m.parameter("initial", 0.3)) * np.exp(-rate * m.elapsed) + dose
    m.carry("amount", amount)
    effect = slope * amount + m.parameter("extra", 0.8) * m.mixture("class", tw.expit(m.parameter("odds", 0.2) * x))
    serial = tw.OrnsteinUhlenbeck(m.parameter("process", 0.5, lower=0), m.parameter("half_life", 2, lower=0))
    return {
        "y": tw.Normal(1.5 + effect, m.parameter("sd", 0.8, lower=0) * np.exp(slope / 3), serial=serial),
        "k": tw.Ordinal(effect + 0.1 * m.previous("k", first=1), m.cutpoints("cut", 3, values=[0, 1, 2.5])),
    }


def busy_by_brute_force(frame):
    """On a grid over both effects, with the dense density of the serially correlated endpoint."""
    z = np.linspace(-6, 6, 61)
    first, second = (axis.ravel() for axis in np.meshgrid(z, z))
    weights = stats.norm.pdf(first) * stats.norm.pdf(second) * (z[1] - z[0]) ** 2
    rate, slope, total = 0.5 * np.exp(0.4 * first), 0.4 + 0.3 * (0.5 * first + 0.75**0.5 * second), 0.0
    for _, rows in frame.groupby("id"):
        t, cuts = rows["time"].to_numpy(), np.array([-np.inf, 0, 1, 2.5, np.inf])
        ages = t[:, None] - t
        decay = np.exp(-rate[:, None, None] * np.maximum(ages, 0)) * (ages >= 0)
        amount = decay @ rows["dose"].to_numpy() + 0.3 * decay[:, :, 0]
        covariance = 0.25 * 2 ** (-np.abs(ages) / 2) + (0.8 * np.exp(slope / 3))[:, None, None] ** 2 * np.eye(len(t))
        seen, likelihood = rows["k"].notna().to_numpy(), 0.0
        k = rows["k"].dropna().to_numpy(dtype=int)
        for member in (0, 1):
            effect = slope[:, None] * amount + 0.8 * member
            errors = (rows["y"].to_numpy() - 1.5 - effect)[:, :, None]
            squares = (errors.mT @ np.linalg.solve(covariance, errors)).ravel()
            density = np.exp(-squares / 2) / np.sqrt(np.linalg.det(2 * np.pi * covariance))
            latent = effect[:, seen] + 0.1 * np.append(1, k)[:-1]
            density *= (special.expit(cuts[k + 1] - latent) - special.expit(cuts[k] - latent)).prod(axis=1)
            likelihood += special.expit((2 * member - 1) * 0.2 * rows["x"].iloc[0]) * (density @ weights)
        total += np.log(likelihood)
    return total


def test_a_model_with_everything_equals_brute_force():
    model = busy.update(corr_rate_slope=0.5)
    assert loglik_at(model, ragged()) == pytest.approx(busy_by_brute_force(ragged()), abs=1e-4)


@pytest.mark.parametrize("method", ["laplace", "quadrature", "importance"])
@pytest.mark.parametrize(
    ("model", "frame"), [(busy, ragged()), (models.ipss, models.ipss_trial(13, seed=1))], ids=["busy", "ipss"]
)
def test_gradients_equal_differences(model, frame, method):
    problem = pose(model, tw.read(frame))
    objective = laplace = Laplace(problem)
    anchor = laplace(problem.coordinates.locate(model.values))
    if method == "quadrature":
        objective = quadrature.integrate(laplace, anchor, np.ones(problem.layout.units, dtype=int), 1.0, top=2)[0]
    if method == "importance":
        objective = importance.maximise(laplace, anchor, None, 3.0).objective
        objective = objective.by(replace(objective.rule, precision=DOUBLE))  # for differences this fine
    x = anchor.x + 0.05
    steps = 1e-5 * np.eye(len(x))
    differences = [(objective(x + step, anchor).values - objective(x - step, anchor).values) / 2e-5 for step in steps]
    np.testing.assert_allclose(objective(x, anchor).gradients, differences, rtol=1e-5, atol=1e-6)


def test_nodes_hold_as_a_small_effect_grows_beside_one_that_it_is_tied_to():
    """The data see the first effect through the second. The expected value is the dense normal density."""

    @tw.model
    def line(m, time):
        mean = m.individual("base", 2.0, sd=0.01) + m.individual("slope", 0.2, sd=0.3) * time
        m.correlate("base", "slope")
        return {"y": tw.Normal(mean, 0.7)}

    frame, start = ragged(), line.update(corr_base_slope=0.99)
    problem, moved = pose(start, tw.read(frame)), start.update(sd_base=0.1)
    laplace = Laplace(problem)
    anchor = laplace(problem.coordinates.locate(start.values))
    nodes = quadrature.integrate(laplace, anchor, np.full(problem.layout.units, 3), 1.0, top=3)[0]
    expected = 0.0
    for _, rows in frame.groupby("id"):
        design = np.vander(rows["time"], 2, increasing=True)
        covariance = design @ moved.covariance() @ design.T + 0.49 * np.eye(len(rows))
        expected += stats.multivariate_normal.logpdf(rows["y"], design @ [2.0, 0.2], covariance)
    assert -nodes(problem.coordinates.locate(moved.values)).value == pytest.approx(expected, abs=1e-4)


def test_laplace_where_the_curvature_is_small():
    """A high score flattens its subject's posterior. The mode is 0, by symmetry, and the
    curvature there is 1 - 2 sd^2 (y - a): Laplace's formula is then in closed form.
    """
    model = tw.model(lambda m: {"y": tw.Normal(m.parameter("a", 0.0) + m.random("u", sd=0.5) ** 2, 1)}).fix("sd_u")
    y = np.append(np.linspace(-1, 0.5, 40), 1.1)
    frame = pd.DataFrame({"id": range(len(y)), "y": y})

    def laplace(a):
        return (stats.norm.logpdf(y - a) - np.log(1 - (y - a) / 2) / 2).sum()

    best = optimize.minimize_scalar(lambda a: -laplace(a), bounds=(-0.7, 0), options={"xatol": 1e-8})
    assert 1 - (y[-1] - best.x) / 2 < 0.25
    fit = tw.fit(model, frame, "laplace")
    assert [fit.values["a"], fit.loglik] == pytest.approx([best.x, -best.fun], abs=2e-4)
    assert loglik_at(model.update(a=-0.8), frame, "laplace") == pytest.approx(laplace(-0.8), abs=1e-8)


class Geometric(tw.Family):
    mean: float

    def log_probability(self, score):
        return score * np.log(self.mean) - (score + 1) * np.log1p(self.mean)


def test_a_users_family_by_laplace_and_exactly():
    """SciPy's geometric distribution counts from 1."""
    model = tw.model(lambda m: {"k": Geometric(m.individual("mean", 1.5, sd=1.2, lower=0))})
    frame, exact, laplace = ragged(), 0.0, 0.0
    for _, k in frame.dropna().groupby("id")["k"]:

        def joint(u, k=k):
            return stats.geom.logpmf(k + 1, 1 / (1 + 1.5 * np.exp(1.2 * u))).sum() + stats.norm.logpdf(u)

        mode = optimize.minimize_scalar(lambda u: -joint(u), tol=1e-12).x
        curvature = (2 * joint(mode) - joint(mode + 1e-3) - joint(mode - 1e-3)) / 1e-6
        laplace += joint(mode) + np.log(2 * np.pi / curvature) / 2
        exact += np.log(integrate.quad(lambda u: np.exp(joint(u)), -9, 9, epsabs=0)[0])
    assert loglik_at(model, frame, "laplace") == pytest.approx(laplace, abs=1e-5)
    assert loglik_at(model, frame) == pytest.approx(exact, abs=1e-5)
    assert tw.fit(model.fix(mean=1.5, sd_mean=1.2), frame).predictions["population"].to_numpy() == pytest.approx(1.5)


def test_a_model_without_random_effects_is_a_plain_regression():
    frame = ragged()
    model = tw.model(
        lambda m, x: {"y": tw.Normal(m.parameter("a", 0) + m.parameter("b", 0) * x, m.parameter("sd", 1, lower=0))}
    )
    fit, expected = tw.fit(model, frame), stats.linregress(frame["x"], frame["y"])
    assert fit.method == "exact"
    assert fit.values["b"] == pytest.approx(expected.slope, abs=1e-4)
    assert fit.standard_errors["b"] == pytest.approx(expected.stderr * np.sqrt(1 - 2 / len(frame)), rel=1e-3)
    assert "shrinkage" not in str(fit)


@pytest.mark.parametrize(
    ("wide", "plain"),
    [
        (lambda x, size: tw.NegativeBinomial(np.exp(x), size), lambda x, size: tw.Poisson(np.exp(x))),
        (lambda x, size: tw.BetaBinomial(tw.expit(x), 4, size), lambda x, size: tw.Binomial(tw.expit(x), 4)),
    ],
    ids=["negative binomial", "beta-binomial"],
)
def test_data_without_overdispersion_reach_the_plain_familys_likelihood(wide, plain):
    frame = ragged(40).assign(k=lambda rows: rows["k"] % 2 + 1)
    fits = [
        tw.fit(tw.model(lambda m, f=f: {"k": f(m.parameter("a", 0), m.parameter("size", 2, lower=0))}), frame)
        for f in (wide, plain)
    ]
    assert fits[0].status.parameters == {"unidentified": ("size",)}
    assert fits[0].loglik == pytest.approx(fits[1].loglik, abs=1e-3)
    assert loglik_at(fits[0].model.update(size=1e17), frame) == pytest.approx(fits[1].loglik, abs=1e-6)


def test_a_parameter_to_the_power_of_any_column():
    fits = [
        tw.fit(tw.model(lambda m, x, f=f: {"y": tw.Normal(3 * f(m.parameter("a", 0.9), x), 1)}), ragged())
        for f in (lambda a, x: a**x, lambda a, x: np.exp(x * np.log(a)))
    ]
    assert fits[0].loglik == pytest.approx(fits[1].loglik, abs=1e-6)


def test_a_branch_that_is_not_taken_may_be_undefined():
    def body(m, dose):
        slope = m.individual("slope", 1, lower=0)
        return m.individual("a", 2, sd=1) + tw.where(dose > 0, np.log(slope * dose) + slope * np.log(dose), 0)

    def safe(m, dose):
        slope, positive = m.individual("slope", 1, lower=0), np.maximum(dose, 1)
        return m.individual("a", 2, sd=1) + (dose > 0) * (np.log(slope * positive) + slope * np.log(positive))

    fits = [tw.fit(tw.model(lambda m, dose, f=f: {"y": tw.Normal(f(m, dose), 1)}), ragged()) for f in (body, safe)]
    assert fits[0].loglik == pytest.approx(fits[1].loglik, abs=1e-5)


def test_a_subject_with_thousands_of_rows_and_one_with_none():
    rng = np.random.default_rng(1)
    long = pd.DataFrame(
        {"id": 100, "time": np.arange(5000) / 500, "x": rng.normal(size=5000), "y": rng.normal(3, 1, 5000)}
    )
    empty = pd.DataFrame({"id": [101], "time": 0.0, "x": 0.0, "y": np.nan})
    frame = pd.concat([ragged(), long, empty], ignore_index=True)
    fit = tw.fit(lines, frame)
    assert fit.converged
    assert tw.fit(fit.model, frame, "quadrature").loglik == pytest.approx(fit.loglik, abs=1e-3)
    assert fit.notes == ("Left out 1 subject with no observations: 101.",)
    assert (fit.subjects, len(fit.individuals)) == (12, 12)
