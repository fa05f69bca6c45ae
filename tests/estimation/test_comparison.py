"""Expected values are SciPy's chi-square and normal distributions. All data are simulated."""

import numpy as np
import pytest
from scipy import optimize, stats

import trialwright as tw
from benchmarks import models
from trialwright.estimation.comparison.likelihood_ratio import fit_nested

FRAME = models.ipss_trial(60, seed=2)
DATA = tw.read(FRAME)


def stepped(family, slope=True, sd=0.3):
    def model(m, time, TRT):
        latent = m.individual("base", 0.0, sd=sd) + (m.parameter("shift", 0.0) + m.parameter("drug", 0.0) * TRT) * (
            time > 0
        )
        latent += m.random("slope", sd=0.1) * time / 182 if slope else 0
        return {"DV": family(latent, m.parameter("noise", 0.3, lower=0))}

    return tw.model(model)


def bounded(latent, noise):
    return tw.BoundedInteger(latent, noise, low=0, high=35)


FULL = stepped(bounded)


def test_a_nested_pair_is_tested_and_ranked():
    full, null = tw.fit(FULL, DATA), tw.fit(FULL.fix(drug=0, shift=0), DATA)
    result = tw.compare(full=full, null=null)
    assert result.p_value == pytest.approx(stats.chi2.sf(2 * (full.loglik - null.loglik), 2))
    assert result.table["delta_aic"].to_dict() == pytest.approx({"full": 0, "null": null.aic - full.aic})
    assert result.best is full
    assert "Likelihood-ratio tests" in str(result)


@pytest.mark.parametrize("null", [FULL.fix(sd_slope=0), stepped(bounded, slope=False)], ids=["held", "written apart"])
def test_a_variance_is_tested_on_its_boundary(null):
    full, smaller = tw.fit(FULL, DATA), tw.fit(null, FRAME)
    result = tw.compare(full=full, null=smaller)
    assert result.p_value == pytest.approx(stats.chi2.sf(2 * (full.loglik - smaller.loglik), 1) / 2, abs=0)
    assert "boundary" in str(result)


def test_models_that_are_not_nested_get_no_test():
    logistic = stepped(lambda latent, noise: tw.BoundedInteger(latent, noise, 0, 35, link="logit"), slope=False)
    result = tw.compare(tw.fit(FULL, DATA), tw.fit(logistic, DATA), held=tw.fit(FULL.fix(drug=0.3), DATA))
    assert result.tests[["full", "null"]].to_numpy().tolist() == [["model", "held"]]


def test_a_null_that_loses_another_parameter_gets_no_chi_square():
    @tw.model
    def onset(m, time, TRT):
        effect = tw.curves.onset_effect(time, m.parameter("drug", -0.2) * TRT, m.parameter("half_life", 20, lower=0))
        return {"DV": bounded(m.individual("base", 0.0) + effect, m.parameter("noise", 0.3, lower=0))}

    result = tw.compare(full=tw.fit(onset, DATA), null=tw.fit(onset.fix(drug=0), DATA))
    assert np.isnan(result.p_value)
    assert "leaves half_life unidentified" in str(result)


def test_a_continuous_model_is_ranked_by_the_probability_of_the_recorded_score():
    scores = FRAME["DV"].to_numpy()
    normal = tw.model(lambda m: {"DV": tw.Normal(m.parameter("mean", 10), m.parameter("sd", 5, lower=0))})
    discrete = tw.model(lambda m: {"DV": bounded(m.parameter("mean", 0), m.parameter("sd", 1, lower=0))})

    def minus_loglik(x):
        upper, lower = np.where(scores == 35, np.inf, scores + 0.5), np.where(scores == 0, -np.inf, scores - 0.5)
        return -np.log(stats.norm.cdf(upper, *x) - stats.norm.cdf(lower, *x)).sum()

    result = tw.compare(normal=tw.fit(normal, DATA), discrete=tw.fit(discrete, DATA))
    expected = optimize.minimize(minus_loglik, [15, 8], method="Nelder-Mead").fun
    assert result.table.loc["normal", "loglik"] == pytest.approx(-expected, abs=1e-3)
    assert "not by its density" in str(result)


@pytest.mark.parametrize(
    "family",
    [
        lambda latent, noise: tw.LogitNormal(latent, noise, 0, 35),
        lambda latent, noise: tw.CensoredNormal(18 + 14 * latent, 14 * noise, 0, 35),
        lambda latent, noise: tw.Beta(tw.expit(latent), noise**-2, 0, 35),
    ],
    ids=["logit-normal", "censored", "beta"],
)
def test_each_continuous_family_can_be_ranked(family):
    """With 36 categories, a cell's probability is close to its density, but for the ends."""
    continuous = tw.fit(stepped(family, slope=False), DATA)
    result = tw.compare(continuous=continuous, discrete=tw.fit(stepped(bounded, slope=False), DATA))
    assert result.fits["continuous"].model.structure.endpoints["DV"].discrete
    assert result.table.loc["continuous", "loglik"] == pytest.approx(continuous.loglik, abs=15)


def test_what_cannot_be_compared_is_refused():
    fit = tw.fit(FULL, DATA)
    serial = stepped(lambda latent, noise: tw.Normal(18 + 14 * latent, 14 * noise, serial=tw.AR1(10)))
    for other, message in (
        (tw.fit(FULL, FRAME.iloc[1:]), "different rows"),
        (tw.fit(FULL, FRAME.assign(DV=35 - FRAME["DV"])), "different rows"),
        (tw.fit(FULL, DATA, "laplace"), "different methods"),
        (tw.fit(serial, DATA), "serial correlation"),
        (FULL, "results of tw.fit"),
    ):
        with pytest.raises(tw.InputError, match=message):
            tw.compare(first=fit, second=other)


def test_sampled_fits_are_compared_on_common_draws(ipss):
    """The expected statistic is from fits with many times the draws."""
    null = ipss.fix(drug=0)
    expected = 2 * (tw.fit(ipss, DATA, tolerance=0.008).loglik - tw.fit(null, DATA, tolerance=0.008).loglik)
    test = tw.compare(full=tw.fit(ipss, DATA), null=tw.fit(null, DATA)).tests.iloc[0]
    assert 0 < test["error"] < 0.15
    assert test["statistic"] == pytest.approx(expected, abs=0.3)
    quick, precise = (fit_nested(ipss, {"drug": 0}, DATA, precise=precise) for precise in (False, True))
    assert quick.converged
    assert quick.statistic**0.5 == pytest.approx(expected**0.5, abs=0.3)
    assert precise.statistic == pytest.approx(expected, abs=0.3)
    assert precise.null.values["drug"] == 0


@pytest.mark.parametrize("method", ["laplace", "auto"])
@pytest.mark.parametrize("null", [{"drug": 0}, {"sd_slope": 0}, {"drug": 0.1, "noise": 0.3}])
def test_fitting_a_pair_together_equals_fitting_each(null, method):
    apart = tw.compare(full=tw.fit(FULL, DATA, method), null=tw.fit(FULL.fix(null), DATA, method))
    together = fit_nested(FULL, null, DATA, method)
    assert together.statistic == pytest.approx(apart.tests["statistic"].iloc[0], abs=1e-3)
    assert together.p_value == pytest.approx(apart.p_value, rel=1e-2, abs=0)


def test_standard_fits_are_compared_as_their_fits():
    fits = {name: tw.standard_fit(DATA, "DV", 0, 35, course=name, method="laplace") for name in ("step", "linear")}
    found = tw.compare(fits).summary()["fits"]
    assert {name: row["aic"] for name, row in found.items()} == pytest.approx({k: v.fit.aic for k, v in fits.items()})
