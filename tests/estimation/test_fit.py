"""What a fit reports. Expected values are the closed forms of a balanced one-way layout, on simulated data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialwright as tw

SUBJECTS, VISITS = 30, 5


def one_way(sd_between=2.0, seed=0):
    rng, ids = np.random.default_rng(seed), np.arange(SUBJECTS).repeat(VISITS)
    y = 10 + rng.normal(0, sd_between, SUBJECTS)[ids] + rng.normal(0, 1, len(ids))
    return pd.DataFrame({"id": ids, "time": np.tile(np.arange(VISITS), SUBJECTS), "group": ids % 2, "y": y})


def normal(mean, sd=lambda m: m.parameter("sd", 1, lower=0)):
    return tw.model(lambda m, time, group: {"y": tw.Normal(mean(m, time, group), sd(m))})


FRAME = one_way()
INTERCEPT = normal(lambda m, time, group: m.individual("mean", 8, sd=1))
MEANS = FRAME.groupby("id")["y"].mean().to_numpy()
WITHIN, OF_MEANS = FRAME.groupby("id")["y"].var().mean(), MEANS.var()
BETWEEN = OF_MEANS - WITHIN / VISITS


@pytest.fixture(scope="module")
def fit():
    return tw.fit(INTERCEPT, FRAME)


def test_estimates_errors_and_intervals(fit):
    assert dict(fit.values) == pytest.approx(
        {"mean": MEANS.mean(), "sd_mean": BETWEEN**0.5, "sd": WITHIN**0.5}, abs=1e-3
    )
    mean, sd = fit.estimates.loc["mean"], fit.estimates.loc["sd"]
    assert list(fit.estimates) == ["estimate", "se", "rse", "lower", "upper"]
    assert mean["se"] == pytest.approx((OF_MEANS / SUBJECTS) ** 0.5, rel=1e-3)
    assert mean["upper"] == pytest.approx(mean["estimate"] + 1.959964 * mean["se"])
    relative = (2 * SUBJECTS * (VISITS - 1)) ** -0.5
    assert sd["rse"] == pytest.approx(100 * relative, rel=1e-3)
    assert sd["lower"] == pytest.approx(WITHIN**0.5 * np.exp(-1.959964 * relative), rel=1e-3)
    assert fit.intervals(0.5).loc["mean", "upper"] == pytest.approx(mean["estimate"] + 0.67449 * mean["se"])


def test_criteria(fit):
    rows = len(FRAME)
    twice = rows + SUBJECTS * np.log(VISITS * OF_MEANS) + SUBJECTS * (VISITS - 1) * np.log(WITHIN)
    assert fit.ofv == pytest.approx(twice, abs=1e-5)
    assert fit.aic == pytest.approx(twice + rows * np.log(2 * np.pi) + 6, abs=1e-5)
    assert fit.bic == pytest.approx(fit.aic - 6 + 3 * np.log(rows))


def test_individuals_shrinkage_and_predictions(fit):
    share = BETWEEN / OF_MEANS
    own = MEANS.mean() + share * (MEANS - MEANS.mean())
    np.testing.assert_allclose(fit.individuals["mean"], own, atol=1e-3)
    assert fit.shrinkage["mean"] == pytest.approx(1 - own.std(ddof=1) / BETWEEN**0.5, abs=1e-3)
    shuffled = FRAME.sample(frac=1, random_state=0)
    joined = shuffled.join(tw.fit(INTERCEPT, shuffled).predictions[["observed", "population", "individual"]])
    assert (joined["observed"] == joined["y"]).all()
    np.testing.assert_allclose(joined["individual"], own[joined["id"]], atol=1e-3)
    np.testing.assert_allclose(joined["population"], MEANS.mean(), atol=1e-3)


def test_the_sandwich_holds_when_the_model_ignores_the_subjects():
    wrong = tw.fit(normal(lambda m, time, group: m.parameter("mean", 8)), FRAME, errors="sandwich")
    assert wrong.standard_errors["mean"] == pytest.approx((OF_MEANS / SUBJECTS) ** 0.5, rel=1e-3)
    assert wrong.covariance("hessian").loc["mean", "mean"] == pytest.approx(
        FRAME["y"].var(ddof=0) / len(FRAME), rel=1e-3
    )


def test_the_adjusted_sandwich_gives_an_arm_of_one_subject_its_true_error():
    model = normal(lambda m, time, group: m.individual("mean", 8, sd=1) + m.parameter("arm", 0) * group)
    fit = tw.fit(model, FRAME.assign(group=FRAME["id"] == 0), errors="adjusted")
    assert fit.status.kind == "converged"
    assert fit.standard_errors["arm"] == pytest.approx(MEANS[1:].std(), rel=0.1)
    assert fit.intervals(errors="sandwich").loc["arm", "se"] < MEANS[1:].std() / 3


def test_nonmems_names():
    def combined(m, time):
        mean = m.individual("a", 10, sd=0.2, lower=0) + m.individual("b", 0.0, sd=0.1) * time
        m.correlate("a", "b")
        return {
            "y": tw.Normal(mean, np.hypot(m.parameter("add", 1, lower=0), m.parameter("prop", 0.05, lower=0) * mean))
        }

    fit = tw.fit(tw.model(combined).fix(sd_b=0.1, prop=0.05, corr_a_b=0.5), FRAME)
    table, v = fit.nonmem(errors="hessian"), fit.values
    assert ("se from the Hessian" in str(table), "se from the sandwich" in str(fit.nonmem())) == (True, True)
    assert list(table.index) == [
        "THETA(1)",
        "THETA(2)",
        "OMEGA(1,1)",
        "OMEGA(2,1)",
        "OMEGA(2,2)",
        "SIGMA(1,1)",
        "SIGMA(2,2)",
    ]
    expected = [v["a"], v["b"], v["sd_a"] ** 2, 0.05 * v["sd_a"], 0.01, v["add"] ** 2, 0.0025]
    np.testing.assert_allclose(table["estimate"], expected)
    assert table.loc["OMEGA(1,1)", "se"] == pytest.approx(2 * v["sd_a"] * fit.standard_errors["sd_a"])
    assert np.isnan(table.loc["OMEGA(2,2)", "se"])


@pytest.mark.parametrize("method", ["auto", "laplace", "focei", "quadrature", "importance"])
def test_a_model_is_evaluated_at_its_own_values(method, tmp_path):
    given = tw.evaluate(INTERCEPT, FRAME, method)
    dense = stats.multivariate_normal(np.full(VISITS, 8), 1 + np.eye(VISITS))
    assert given.loglik == pytest.approx(dense.logpdf(FRAME["y"].to_numpy().reshape(-1, VISITS)).sum(), abs=0.01)
    assert (given.model, given.status.kind, given.converged, given.parameters) == (INTERCEPT, "evaluated", False, 3)
    np.testing.assert_allclose(given.individuals["mean"], 8 + (MEANS - 8) * VISITS / (VISITS + 1), atol=1e-6)
    assert given.estimates["se"].isna().all()
    given.save(tmp_path / "given.json", data=True)
    for copy in (tw.load(tmp_path / "given.json"), pickle.loads(pickle.dumps(given))):
        assert (str(copy), copy.solution.loglik) == (str(given), given.loglik)


def test_an_evaluated_model_can_be_checked_but_not_profiled():
    given = tw.evaluate(INTERCEPT, FRAME)
    assert len(tw.residuals(given, replicates=20).table) == len(FRAME)
    with pytest.raises(tw.InputError, match="no search"):
        tw.profile(given)


def test_a_fit_survives_pickling(fit):
    copy = pickle.loads(pickle.dumps(fit))
    assert (copy.loglik, copy.status.kind, copy.values) == (fit.loglik, "converged", fit.values)
    assert copy.standard_errors == pytest.approx(fit.standard_errors, rel=1e-3)


def test_a_variance_at_zero():
    level = FRAME.assign(y=FRAME["y"] - MEANS[FRAME["id"]] * 0.99)
    fit = tw.fit(INTERCEPT, level)
    assert (fit.converged, fit.status.kind, fit.values["sd_mean"]) == (True, "zero variance", 0)
    assert "model.fix(sd_mean=0)" in fit.status
    assert fit.loglik == pytest.approx(stats.norm.logpdf(level["y"], level["y"].mean(), level["y"].std(ddof=0)).sum())
    assert np.isnan(fit.estimates["se"]).tolist() == [False, True, False]


def test_a_parameter_at_its_bound():
    model = normal(lambda m, time, group: m.individual("mean", 8, sd=1) + m.parameter("slope", 0.5, 0, 1) * time)
    fit = tw.fit(model, FRAME.assign(y=FRAME["y"] - FRAME["time"] / 2))
    assert (fit.converged, fit.status.parameters) == (True, {"boundary": ("slope",)})
    assert fit.values["slope"] < 1e-6
    assert np.isnan(fit.estimates["se"]).tolist() == [False, False, True, False]


@pytest.mark.parametrize(
    ("extra", "names"),
    [
        (lambda m, time, group: m.parameter("twin", 1), ("mean", "twin")),
        (lambda m, time, group: m.parameter("late", 1) * (time > 99), ("late",)),
        (lambda m, time, group: m.parameter("p", 1, lower=0) * m.parameter("q", 1) * group, ("p", "q")),
        (lambda m, time, group: m.random("again", 1), ("sd_mean", "sd_again")),
        (lambda m, time, group: m.random("unused", 1) * (time > 99), ("sd_unused",)),
    ],
)
def test_unidentified_parameters_are_named_and_the_rest_stands(extra, names, fit):
    loose = tw.fit(normal(lambda m, *columns: m.individual("mean", 8, sd=1) + extra(m, *columns)), FRAME)
    assert (loose.status.kind, loose.status.parameters["unidentified"]) == ("unidentified", names)
    assert "model.fix()" in loose.status
    assert loose.estimates["se"].isna().to_dict() == {name: name in names for name in loose.values}
    assert loose.standard_errors["sd"] == pytest.approx(fit.standard_errors["sd"], rel=0.01)


@pytest.mark.parametrize("varies", [False, True])
def test_a_rising_slope_leaves_a_saturating_curve_unidentified(varies):
    """The curve's limit, as emax and t50 run off together, is the straight line."""

    def size(m):
        return m.individual("emax", 3, sd=1) if varies else m.parameter("emax", 3)

    def saturating(m, time, group):
        return m.individual("mean", 8, sd=1) + tw.curves.emax(time, size(m), m.parameter("t50", 2, lower=0))

    frame = FRAME.assign(y=FRAME["y"] + (1 + FRAME["id"] % 3) * FRAME["time"] ** 1.8)
    line = tw.fit(normal(lambda m, time, group: m.individual("mean", 8, sd=1) + size(m) * time), frame)
    fit = tw.fit(normal(saturating), frame)
    assert {"emax", "t50"} <= set(fit.status.parameters["unidentified"])
    assert fit.converged
    assert fit.loglik == pytest.approx(line.loglik, abs=0.005)


def test_separation_is_named():
    model = tw.model(lambda m, group: {"y": tw.Bernoulli(tw.expit(m.parameter("a", 0) + m.parameter("b", 0) * group))})
    fit = tw.fit(model, FRAME.assign(y=(FRAME["y"] > 10) | (FRAME["group"] == 1)))
    assert fit.status.parameters == {"unidentified": ("b",)}
    assert "infinity" in fit.status


def test_a_likelihood_without_a_maximum_is_no_success():
    fit = tw.fit(INTERCEPT, FRAME.assign(y=FRAME["id"] * 1.0))
    assert (fit.converged, fit.status.kind) == (False, "not converged")
    assert "sd" in fit.status
    assert fit.estimates["se"].isna().all()


@pytest.mark.parametrize(
    ("model", "frame", "options", "message"),
    [
        (INTERCEPT, FRAME, {"method": "saem"}, "method= is one of"),
        (INTERCEPT, FRAME, {"errors": "robust"}, "errors= is one of"),
        (INTERCEPT, FRAME, {"tolerance": -1}, "positive number"),
        (lambda m: None, FRAME, {}, "@tw.model"),
        (INTERCEPT, FRAME.rename(columns={"y": "yy"}), {}, "Did you mean 'yy'"),
        (INTERCEPT, FRAME.assign(y=np.nan), {}, "no observations"),
        (
            normal(lambda m, t, g: m.parameter("a", 0) * g),
            FRAME.assign(group=FRAME["group"].mask(FRAME.index == 7)),
            {},
            "group.*id 1",
        ),
        (normal(lambda m, t, g: m.parameter("a", 0) * np.log(t)), FRAME, {}, r"log\(time\) is -inf in row 0"),
        (normal(lambda m, t, g: m.parameter("a", 0) * (g == "low")), FRAME, {}, "0.*1"),
        (normal(lambda m, t, g: np.log(-m.parameter("a", 1, lower=0))), FRAME, {}, "undefined at the starting values"),
        (tw.model(lambda m: {"y": tw.Poisson(m.parameter("a", 1))}), FRAME, {}, "not a whole number"),
        (
            tw.model(lambda m: {"y": tw.Poisson(m.parameter("a", 1))}),
            FRAME.round(),
            {"method": "focei"},
            "needs normal",
        ),
        (
            tw.model(lambda m, time: {"y": tw.Binomial(m.parameter("a", 0.5), time)}),
            FRAME.round(),
            {},
            "more events than trials",
        ),
    ],
)
def test_mistakes_are_named(model, frame, options, message):
    with pytest.raises(tw.InputError, match=message):
        tw.fit(model, frame, **options)
