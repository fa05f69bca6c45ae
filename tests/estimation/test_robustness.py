"""The optimum must not depend on units, order, starts, vector width or threads. All data are simulated."""

import numpy as np
import pytest
from scipy import optimize

import trialwright as tw
from benchmarks import models, references
from trialwright.estimation.likelihood.laplace import Laplace
from trialwright.estimation.search import importance
from trialwright.expressions.precision import DOUBLE

TRIAL = models.ipss_trial(120, seed=5).assign(WEIGHT=lambda frame: 60 + frame["ID"] * 37 % 41)


@tw.model
def unitless(m, time, TRT, WEIGHT):
    """Its starts suit days and kilograms, and nothing in it adapts to other units."""
    onset = tw.curves.exponential(time, m.individual("pmax", -0.2), m.parameter("half_life", 20, lower=0))
    slope = tw.curves.linear(time, m.random("drift", sd=0.002))
    latent = m.individual("base", 0.0) + onset + slope + m.parameter("weight", 0.0) * WEIGHT
    effect = tw.curves.offset_effect(time, m.parameter("drug", 0.0) * TRT)
    return {"DV": tw.BoundedInteger(latent + effect, m.parameter("noise", 0.3, lower=0), low=0, high=35)}


@pytest.mark.parametrize("method", ["laplace", "auto"])
@pytest.mark.parametrize(("time", "weight"), [(24, 1000), (86400, 1e-3), (1 / 365, 1e6), (1e-4, 1e-6)])
def test_units(time, weight, method):
    usual = tw.fit(unitless, TRIAL, method)
    other = tw.fit(unitless, TRIAL.assign(TIME=TRIAL["TIME"] * time, WEIGHT=TRIAL["WEIGHT"] * weight), method)
    assert other.status.kind == "converged"
    assert other.loglik == pytest.approx(usual.loglik, abs=2e-3)
    for name, unit in {"drug": 1, "half_life": time, "sd_drift": 1 / time, "weight": 1 / weight}.items():
        assert other.values[name] / unit == pytest.approx(usual.values[name], abs=0.02 * usual.standard_errors[name])
        assert other.standard_errors[name] / unit == pytest.approx(usual.standard_errors[name], rel=0.02)


def test_a_covariate_far_from_zero():
    usual, other = (tw.fit(unitless, TRIAL.assign(WEIGHT=TRIAL["WEIGHT"] + shift), "laplace") for shift in (0, 20_000))
    assert other.status.kind == "converged"
    assert other.loglik == pytest.approx(usual.loglik, abs=1e-3)
    assert other.standard_errors["weight"] == pytest.approx(usual.standard_errors["weight"], rel=0.02)


def test_the_order_of_the_rows(ipss):
    assert tw.fit(ipss, TRIAL.sample(frac=1, random_state=1)).values == tw.fit(ipss, TRIAL).values


def test_the_number_of_threads(ipss, monkeypatch):
    fits = []
    for threads in ("1", "3"):
        monkeypatch.setenv("TRIALWRIGHT_THREADS", threads)
        fits.append(tw.fit(ipss, TRIAL))
    assert fits[0].values == fits[1].values


@pytest.mark.parametrize("method", ["laplace", "auto"])
@pytest.mark.parametrize("width", ["1", "2", "4", "8"])
def test_vector_widths(ipss, width, method, monkeypatch):
    monkeypatch.setattr(importance, "sufficient_precision", lambda *_: DOUBLE)  # single has a test of its own
    frame = TRIAL.sample(frac=0.8, random_state=1)
    usual = tw.fit(ipss, frame, method)
    monkeypatch.setenv("TRIALWRIGHT_WIDTH", width)
    other = tw.fit(ipss, frame, method)
    assert other.solution.problem.layout.width == int(width)
    assert other.loglik == pytest.approx(usual.loglik, abs=1e-6)
    assert other.values == pytest.approx(usual.values, rel=1e-4, abs=1e-6)


def far_start(model, optimum, rng):
    """A fifth of the values are 0; positive ones are up to 30 times off, and the others by several times their size."""
    values = {}
    for name, value in optimum.items():
        if model.structure.parameters[name].lower == 0:
            far = max(value, 0.1) * 10 ** rng.uniform(-1.5, 1.5)
        else:
            far = value + 3 * rng.normal() * (abs(value) + 0.3)
        values[name] = far * (rng.random() > 0.2)
    return model.update(values)


@pytest.mark.parametrize("name", ["ipss", "rise and fall", "linear"])
def test_far_starts_reach_the_optimum_or_say_that_they_failed(name):
    model = {"ipss": models.ipss, "rise and fall": references.dystonia, "linear": references.dystonia_linear}[name]
    data = tw.read(TRIAL.assign(twstrs=TRIAL["DV"], treat=3 - TRIAL["TRT"]))
    best = tw.fit(model, data, "laplace")
    starts = [far_start(model, best.values, np.random.default_rng(seed)) for seed in range(39)]
    fits = [tw.fit(start, data, "laplace") for start in (model.update(dict.fromkeys(model.values, 0)), *starts)]
    reached = [fit.converged and fit.loglik > best.loglik - 0.01 for fit in fits]
    assert np.mean(reached) >= 0.95
    assert not any(fit.converged for fit, right in zip(fits, reached, strict=True) if not right)


@pytest.mark.parametrize("seed", range(10))
def test_trials_of_20_patients(ipss, ipss_truth, seed):
    """SciPy's simplex search, which uses no gradient, must find nothing better nearby."""
    data = tw.read(models.ipss_trial(20, seed))
    rough = tw.fit(ipss, data, "laplace")
    laplace, point = Laplace(rough.solution.problem), rough.solution.optimum.point
    with np.errstate(all="ignore"):
        simplex = optimize.minimize(
            lambda x: laplace(x, point).value, point.x, method="Nelder-Mead", options={"maxfev": 600}
        )
    assert rough.converged
    assert simplex.fun > point.value - 1e-3
    first, second = tw.fit(ipss, data), tw.fit(ipss.update(ipss_truth), data)
    assert first.converged
    assert second.converged
    assert first.loglik == pytest.approx(second.loglik, abs=0.2)
    assert np.isfinite(first.standard_errors["drug"])
