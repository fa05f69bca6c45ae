"""`tw.Censored`, against SciPy's distribution functions and a quadrature written here. The data are simulated."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import trialwright as tw
from trialwright.expressions.functions import log_gamma

LIMIT = 1.5


class Gamma(tw.Family):
    discrete = False
    form: float
    scale: float

    def support(self):
        return 0, math.inf

    def log_probability(self, score):
        return (
            (self.form - 1) * np.log(score / self.scale)
            - score / self.scale
            - log_gamma(self.form)
            - np.log(self.scale)
        )


class Student(tw.Family):
    """On 3 degrees of freedom."""

    discrete = False
    mean: float
    scale: float

    def log_probability(self, score):
        return np.log(2 / (math.pi * math.sqrt(3) * self.scale)) - 2 * np.log1p(
            ((score - self.mean) / self.scale) ** 2 / 3
        )


@pytest.mark.parametrize("seed", range(3))
@np.errstate(all="ignore")
def test_the_tails_of_a_distribution_known_by_its_density(seed):
    random = np.random.default_rng(seed)
    size, form, share = np.exp(random.uniform([[-9], [-0.5], [-8]], [[9], [6], [0]], (3, 200)))
    mean = random.uniform(0.1, 0.9, 200)
    cases = [
        (Gamma(form, size), stats.gamma(form, scale=size)),
        (Student(size, size / form), stats.t(3, size, size / form)),
        (tw.Beta(mean, 6 + form, 0, 10), stats.beta(mean * (6 + form), (1 - mean) * (6 + form), -0.5, 11)),
    ]
    for family, exact in cases:
        for limit in (exact.ppf(0.999 * share), exact.isf(0.999 * share)):
            assert_allclose(tw.Censored(family, below=limit).log_probability(limit), exact.logcdf(limit), atol=1e-4)
            assert_allclose(tw.Censored(family, above=limit).log_probability(limit), exact.logsf(limit), atol=1e-4)
    found = tw.Censored(tw.LogitNormal(mean, 1 / form, 0, 10), below=2).log_probability(1.0)
    assert_allclose(found, stats.norm.logcdf(special.logit(2.5 / 11), mean, 1 / form), rtol=1e-9)


def decay(wrap):
    @tw.model
    def model(m, time):
        mean = m.individual("top", 10, sd=0.3, lower=0) * np.exp(-m.parameter("k", 0.3, lower=0) * time) * (time > 0)
        return {"DV": wrap(m, tw.Normal(mean, m.parameter("error", 0.2, lower=0) * mean))}

    return model


MODEL = decay(lambda m, normal: tw.Censored(normal, below=LIMIT))


@pytest.fixture(scope="module")
def truth():
    """The sample at time 0 has a mean and a standard deviation of 0."""
    random, times = np.random.default_rng(1), np.array([0, 1, 2, 4, 6, 8, 10.0])
    means = 10 * np.exp(0.3 * random.standard_normal((60, 1)) - 0.3 * times) * (times > 0)
    values = (means * (1 + 0.2 * random.standard_normal(means.shape))).round(1)
    assert (values == LIMIT).any()
    return pd.DataFrame({"ID": np.repeat(np.arange(60), 7), "TIME": np.tile(times, 60), "DV": values.ravel()})


def loglik(frame, values, under, upper=LIMIT, lower=-np.inf):
    nodes = np.linspace(-7, 7, 1401)[:, None]
    times = frame["TIME"].to_numpy()
    means = values["top"] * np.exp(values["sd_top"] * nodes - values["k"] * times)
    normal = stats.norm(means, values["error"] * means)
    terms = np.where(under, normal.cdf(upper) - normal.cdf(lower), normal.pdf(frame["DV"]))
    each = np.where(times > 0, terms, 1).reshape(len(nodes), -1, 7).prod(axis=2)
    return np.log(0.01 * (stats.norm.pdf(nodes) * each).sum(axis=0)).sum()


def spellings(frame):
    under, values = frame["DV"] < LIMIT, frame["DV"]
    return {
        "CENS": frame.assign(DV=values.clip(LIMIT), CENS=under * 1),
        "flag and 0": frame.assign(DV=values.mask(under, 0), BLQ=under * 1),
        "flag and blank": frame.assign(DV=values.mask(under), bql=np.where(under, "Y", "")),
        "sign": frame.assign(DV=values.astype(str).mask(under, "<1.5")),
        "word": frame.assign(DV=values.astype(str).mask(under, "BLQ")),
    }


@pytest.fixture(scope="module")
def fitted(truth):
    return tw.fit(MODEL, tw.read(spellings(truth)["word"]))


def test_the_likelihood_and_its_maximum(truth, fitted):
    under, best = truth["DV"] < LIMIT, fitted.model.values
    assert fitted.converged
    assert fitted.loglik == pytest.approx(loglik(truth, best, under), abs=0.01)
    for name, value in best.items():
        assert all(
            loglik(truth, best | {name: value * step}, under) < loglik(truth, best, under) for step in (0.99, 1.01)
        )
    assert fitted.ofv == pytest.approx(-2 * fitted.loglik - (~under).sum() * math.log(2 * math.pi))


def test_every_spelling_gives_that_likelihood_and_none_passes_as_plain(truth):
    expected = loglik(truth, MODEL.values, truth["DV"] < LIMIT)
    for frame in spellings(truth).values():
        assert tw.evaluate(MODEL, tw.read(frame)).loglik == pytest.approx(expected, abs=0.01)
        with pytest.raises(tw.InputError, match=r"censored values.*tw\.Censored"):
            tw.fit(decay(lambda m, normal: normal), tw.read(frame))
    # With no marks, nothing tells a measured value at the limit from a censored one.
    unmarked = tw.evaluate(MODEL, tw.read(truth)).loglik
    assert unmarked == pytest.approx(loglik(truth, MODEL.values, truth["DV"] <= LIMIT), abs=0.01)


def test_limits_of_the_rows_own_and_in_a_column(truth):
    limits = np.where(truth["ID"] % 2, 2.5, LIMIT)
    under = truth["DV"] < limits
    frame = truth.assign(DV=truth["DV"].clip(limits), CENS=under * 1, LLOQ=limits)
    expected = loglik(truth, MODEL.values, under, limits)
    for wrap in (lambda m, normal: tw.Censored(normal), lambda m, normal: tw.Censored(normal, m.column("LLOQ"))):
        assert tw.evaluate(decay(wrap), tw.read(frame)).loglik == pytest.approx(expected, abs=0.01)
    by_parameter = decay(lambda m, normal: tw.Censored(normal, m.parameter("limit", LIMIT))).fix("limit")
    assert tw.evaluate(by_parameter, tw.read(frame)).loglik == pytest.approx(expected, abs=0.01)
    bounded = tw.evaluate(MODEL, tw.read(frame.assign(LIMIT=np.where(truth["TIME"] > 0, 0.3, np.nan)))).loglik
    assert bounded == pytest.approx(loglik(truth, MODEL.values, under, limits, 0.3), abs=0.01)


def test_predictions_are_of_the_value_itself(truth, fitted):
    table, values = fitted.predictions, fitted.model.values
    assert table["censored"].tolist() == (truth["DV"] < LIMIT).tolist()
    assert_allclose(table["observed"], truth["DV"].clip(LIMIT))
    assert_allclose(table["population"], values["top"] * np.exp(-values["k"] * truth["TIME"]) * (truth["TIME"] > 0))


@pytest.mark.parametrize("spelling", ["CENS", "flag and blank", "sign"])
def test_a_simulated_trial_has_marks_of_its_own(spelling, truth):
    data = tw.read(spellings(truth)[spelling])
    for size in (None, 40):
        trial, raw = (tw.simulate(MODEL, data, size, seed=3, recorded=recorded) for recorded in (True, False))
        again = tw.read(trial.frame)
        assert_allclose(again.observed("DV"), raw.scores("DV").clip(LIMIT))
        assert again.censoring("DV").side.tolist() == (raw.scores("DV") < LIMIT).tolist()


def test_saving(fitted, truth, tmp_path):
    fitted.save(tmp_path / "fit.json")
    loaded = tw.load(tmp_path / "fit.json", fitted.data)
    assert loaded.ofv == fitted.ofv
    assert_allclose(loaded.predictions["individual"], fitted.predictions["individual"], rtol=1e-5)


def test_checks_of_the_true_model(truth, fitted):
    check = tw.vpc(fitted, replicates=200)
    shares = check.table[check.table["kind"] == "censored"]
    assert_allclose(shares["observed"], (truth["DV"] < LIMIT).groupby(truth["TIME"]).mean())
    assert (check.overview["p_value"] > 0.01).all()
    corrected = tw.vpc(fitted, correct=True, replicates=200).table
    assert_allclose(corrected[corrected["kind"] == "censored"]["median"], shares["median"])
    assert [panel.get_yscale() for panel in check.plot(log=True).axes] == ["log", "linear"]
    result = tw.residuals(fitted, replicates=200)
    late = result.table[result.table["TIME"] >= 8]
    assert late["censored"].mean() > 0.8
    for kind in ("quantile", "npde", "cwres"):
        assert stats.kstest(late[kind], "norm").pvalue > 0.01


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda data: tw.Censored(tw.Poisson(1), below=1), "continuous"),
        (lambda data: tw.Censored(tw.Normal(0, 1), below=2, above=1), "below < above"),
        (lambda data: tw.Censored(tw.Normal(0, 1), below="LLOQ"), "a number, a column"),
        (lambda data: decay(lambda m, normal: tw.Censored(normal, normal.mean)), "random effects"),
        (lambda data: decay(lambda m, normal: tw.Censored(tw.Normal(0, 1, tw.AR1(2)), 1)), "serial correlation"),
        (lambda data: tw.fit(MODEL, data, method="focei"), "DV is Censored.*laplace"),
        (lambda data: tw.fit(decay(lambda m, normal: tw.Censored(normal)), data), "neither that row nor the model"),
        (lambda data: tw.simulate(decay(lambda m, normal: tw.Censored(normal)), data), "needs its limit"),
    ],
)
def test_mistakes_are_named(mistake, message, truth):
    with pytest.raises(tw.InputError, match=message):
        mistake(tw.read(spellings(truth)["word"]))


def test_a_users_own_distribution_is_fitted_and_saved(truth, tmp_path):
    @tw.model
    def model(m, time):
        scale = m.parameter("top", 0.5, lower=0) * np.exp(-0.3 * time)
        return {"DV": tw.Censored(Gamma(20, scale), below=LIMIT)}

    rows = truth[truth["TIME"] > 0]
    exact = stats.gamma(20, scale=0.5 * np.exp(-0.3 * rows["TIME"]))
    expected = np.where(rows["DV"] < LIMIT, exact.logcdf(LIMIT), exact.logpdf(rows["DV"])).sum()
    found = tw.evaluate(model, tw.read(spellings(rows)["word"]))
    assert found.loglik == pytest.approx(expected, abs=0.01)
    found.save(tmp_path / "fit.json")
    assert_allclose(tw.load(tmp_path / "fit.json", found.data).predictions["individual"], exact.mean(), rtol=1e-3)
