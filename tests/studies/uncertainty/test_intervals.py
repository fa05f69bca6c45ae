"""Expected values are the closed forms of least squares, unless a test says otherwise."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import trialwright as tw

Z, N = stats.norm.ppf(0.975), 30


def least_squares(fit):
    """The difference, the maximum-likelihood sd, and the standard error that goes with it."""
    groups = fit.data.frame.groupby("TRT")["y"]
    sd = np.sqrt((groups.var(ddof=0) * groups.size()).sum() / N)
    return groups.mean().diff().iloc[1], sd, sd * np.sqrt(1 / 10 + 1 / 20)


def ends(result, name):
    return result.table.loc[name, ["lower", "upper"]].to_numpy(dtype=float)


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_profile_of_a_linear_model(linear, level):
    (b, sd, se), cut = least_squares(linear), stats.chi2.ppf(level, 1)
    result = tw.profile(linear, level=level)
    np.testing.assert_allclose(
        ends(result, "b"), b + np.array([-1, 1]) * se * np.sqrt(N * np.expm1(cut / N)), atol=2e-3
    )
    excess = lambda s: N * (2 * np.log(s / sd) + (sd / s) ** 2 - 1) - cut  # noqa: E731
    np.testing.assert_allclose(ends(result, "sd"), [optimize.brentq(excess, sd, k * sd) for k in (0.1, 10)], atol=1e-3)
    curve = result.curves[result.curves["parameter"] == "b"]
    np.testing.assert_allclose(curve["statistic"], N * np.log1p(((curve["value"] - b) / se) ** 2 / N), atol=1e-4)


def test_profile_reaches_a_bound_and_an_open_end():
    """No subject differs from another, and a response is whole at the first visit: any shorter half-life would do."""

    @tw.model
    def model(m, time):
        rise = tw.curves.exponential(time, m.parameter("size", 3.0), 1 / m.parameter("rate", 1.0, lower=0))
        return {"y": tw.Normal(m.individual("base", 0.0) + rise, m.parameter("sd", 1.0, lower=0))}

    noise = np.random.default_rng(0).normal(size=(40, 3))
    noise -= noise.mean(axis=0) + 0.8 * (noise - noise.mean(axis=0)).mean(axis=1, keepdims=True)
    frame = pd.DataFrame({"ID": np.arange(120) // 3, "time": [0, 1, 2] * 40, "y": (noise + [0, 2.9, 3]).ravel()})  # noqa: RUF005
    result = tw.profile(tw.fit(model, frame), ["sd_base", "rate"])
    assert ends(result, "sd_base")[0] == 0 < ends(result, "sd_base")[1] < 0.5
    assert 1 < ends(result, "rate")[0] < ends(result, "rate")[1] == np.inf
    assert "no upper end for rate" in str(result)
    assert len(result.plot().axes) == 2


def test_profile_ends_are_where_a_refit_rejects(visits):
    """Cutpoints and quadrature, against a fit from the model's own start."""
    model = tw.model(lambda m: {"y": tw.Ordinal(m.random("level", 1.0), m.cutpoints("cut", 3, [-1, -0.9, 1]))})
    fit = tw.fit(model, tw.simulate(model, visits(), seed=1))
    for end in ends(tw.profile(fit, "cut_2"), "cut_2"):
        held = tw.fit(model.update(cut_1=-3, cut_3=3).fix(cut_2=end), fit.data)
        assert 2 * (fit.loglik - held.loglik) == pytest.approx(Z**2, abs=0.02)


def test_stratified_bootstrap(linear):
    """A resampled difference has the variance of each group's own scores. 1,000 replicates give the se to 2%."""
    groups, result = linear.data.frame.groupby("TRT")["y"], tw.bootstrap(linear, 1000, seed=1, workers=1)
    b, se = least_squares(linear)[0], np.sqrt((groups.var(ddof=0) / groups.size()).sum())
    assert result.table.loc["b", "se"] == pytest.approx(se, rel=0.07)
    np.testing.assert_allclose(ends(result, "b"), [b - Z * se, b + Z * se], atol=0.3 * se)
    assert result.failed == 0
    assert "within TRT" in str(result)


def test_parametric_bootstrap(linear):
    (b, sd, se), result = least_squares(linear), tw.bootstrap(linear, 1000, parametric=True, seed=1, workers=1)
    assert stats.kstest(result.draws["b"], stats.norm(b, se).cdf).pvalue > 0.001
    assert stats.kstest(N * (result.draws["sd"] / sd) ** 2, stats.chi2(N - 2).cdf).pvalue > 0.001
    np.testing.assert_allclose(ends(result, "b"), [b - Z * se, b + Z * se], atol=0.3 * se)


def test_failed_replicates_are_counted_and_strata_prevent_them():
    model = tw.model(lambda m, arm: {"y": tw.Normal(m.parameter("a", 0.0) + m.parameter("b", 0.0) * (arm == "x"), 1)})
    frame = pd.DataFrame({"ID": range(20), "arm": ["x"] * 2 + ["y"] * 18, "y": np.arange(20) / 10})
    fit = tw.fit(model, tw.read(frame, arm="arm"))
    loose = tw.bootstrap(fit, 100, strata=[], seed=1)
    assert stats.binom(100, 0.9**20).ppf(0.001) <= loose.failed == 100 - len(loose.draws) < 30
    assert f"{loose.failed} replicates failed" in str(loose)
    assert tw.bootstrap(fit, 100, seed=1).failed == 0


def test_bootstrap_resumes_from_a_checkpoint(mixed, tmp_path):
    first = tw.bootstrap(mixed, 20, checkpoint=tmp_path / "kept")
    more = tw.bootstrap(mixed, 30, checkpoint=tmp_path / "kept")
    assert more.draws.iloc[:20].equals(first.draws)
    assert more.draws.equals(tw.bootstrap(mixed, 30, seed=first.seed).draws)


def test_importance_resampling_gives_the_exact_small_sample_intervals(linear):
    """A flat prior on the coefficients and the log of sd gives Student's and the chi-square interval."""
    (b, sd, se), result = least_squares(linear), tw.sir(linear, 8000, 8000, seed=1, workers=1)
    np.testing.assert_allclose(
        ends(result, "b"), stats.t(N - 2, b, se * np.sqrt(N / (N - 2))).interval(0.95), atol=0.12 * se
    )
    np.testing.assert_allclose(ends(result, "sd"), sd * np.sqrt(N / stats.chi2(N - 2).ppf([0.975, 0.025])), rtol=0.02)
    assert result.effective > 6000


def test_derive_transforms_an_interval_and_gives_fiellers_for_a_ratio(linear):
    result = tw.derive(linear, {"odds": lambda b: np.exp(b)}, ratio=lambda p: p["a"] / p["b"], noise=lambda sd: sd)
    (a, b), v, own = (linear.values[name] for name in "ab"), linear.covariance(), linear.estimates
    np.testing.assert_allclose(ends(result, "odds"), np.exp(own.loc["b", ["lower", "upper"]].astype(float)), rtol=1e-6)
    assert result.table.loc["odds", "se"] == pytest.approx(np.exp(b) * own.loc["b", "se"], rel=1e-5)
    np.testing.assert_allclose(result.table.loc["noise"], own.loc["sd", list(result.table)], rtol=1e-5)
    fieller = np.roots([b**2 - Z**2 * v["b"]["b"], -2 * (a * b - Z**2 * v["a"]["b"]), a**2 - Z**2 * v["a"]["a"]])
    np.testing.assert_allclose(ends(result, "ratio"), np.sort(fieller), rtol=1e-4)


def test_derive_takes_several_values_a_turning_point_and_draws(linear):
    b, _, se = least_squares(linear)
    result = tw.derive(linear, mean=lambda a, b: {"off": a, "on": a + b}, square=lambda p: (p["b"] - b - se) ** 2)
    assert list(result.table.index) == ["mean[off]", "mean[on]", "square"]
    np.testing.assert_allclose(ends(result, "square"), [0, ((1 + Z) * se) ** 2], atol=2e-3)
    sample = tw.bootstrap(linear, 50, seed=1)
    np.testing.assert_allclose(ends(tw.derive(sample, lambda b: 2 * b), "value"), 2 * ends(sample, "b"))


def test_what_the_data_leave_open_gets_no_interval(linear):
    @tw.model
    def ridge(m, TRT):
        mean = m.parameter("a", 0.0) + m.parameter("twin", 0.0) + m.parameter("b", 0.0) * TRT
        return {"y": tw.Normal(mean, m.parameter("sd", 1.0, lower=0))}

    fit = tw.fit(ridge, linear.data)
    result = tw.derive(fit, both=lambda a, b: a + b, alone=lambda b: b)
    assert np.isnan(ends(result, "both")).all()
    assert result.table.loc["alone", "se"] == pytest.approx(least_squares(linear)[2], rel=1e-3)
    with pytest.raises(tw.InputError, match="only a combination"):
        tw.sir(fit)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: tw.derive(fit, lambda drugs: np.exp(drugs)), "Did you mean 'drug'"),
        (lambda fit: tw.derive(fit, lambda p: p["drugs"]), "Did you mean 'drug'"),
        (lambda fit: tw.derive(fit, lambda drug: np.log(drug)), "not a finite number"),
        (lambda fit: tw.derive(fit, lambda drug: drug, level=95), "level="),
        (lambda fit: tw.derive(fit), "needs a function"),
        (lambda fit: tw.profile(fit.model), "result of tw.fit"),
        (lambda fit: tw.profile(fit, "drugs"), "Did you mean 'drug'"),
        (lambda fit: tw.bootstrap(fit, 5), "replicates="),
        (lambda fit: tw.bootstrap(fit, strata="time"), "changes within a subject"),
        (lambda fit: tw.bootstrap(fit, strata="age"), "alone in their stratum"),
        (lambda fit: tw.bootstrap(fit, strata="site", parametric=True), "no strata"),
        (lambda fit: tw.sir(fit, 10), "samples="),
    ],
)
def test_mistakes(mixed, call, message):
    with pytest.raises(tw.InputError, match=message):
        call(mixed)


def test_plots_keep_labels_as_text(mixed):
    sample = tw.bootstrap(mixed, 20, seed=1)
    assert [panel.get_xlabel() for panel in sample.plot("sd", "drug").axes] == ["drug", "sd"]
    figure = tw.derive(sample, {r"$\bad{$": lambda drug: drug}).plot()
    assert figure._repr_png_().startswith(b"\x89PNG")
