"""Several endpoints on one latent course."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import trialwright as tw
from benchmarks.joint import BPH, TRUE_CUTPOINTS, TRUTH, three_scales


@tw.model
def mixed(m, time, age):
    latent = m.individual("base", 0.0, sd=0.5) + m.parameter("slope", 0.0) * time + m.parameter("by_age", 0.0) * age
    return {
        "score": tw.BoundedInteger(latent, m.parameter("noise", 0.5, lower=0), 0, 10),
        "grade": tw.BoundedInteger(-latent, m.parameter("blur", 0.5, lower=0), 1, 4, m.cutpoints("cut", 3)),
        "events": tw.Poisson(np.exp(m.parameter("log_rate", 0.0) + latent)),
    }


def brute_force(frame, values):
    """The log-likelihood by SciPy's distributions, on a dense grid of the random effect."""
    base, sd, slope, by_age, noise, blur, *cuts, log_rate = values
    u = np.linspace(-6, 6, 121)
    latent = base + sd * u + (slope * frame["TIME"] + by_age * frame["age"]).to_numpy()[:, None]
    logs = np.zeros_like(latent)
    grids = {
        "score": (1, noise, special.ndtri(np.arange(12) / 11)),
        "grade": (-1, blur, np.r_[0, -np.inf, cuts, np.inf]),
    }
    for name, (sign, spread, edges) in grids.items():
        seen = frame[name].notna().to_numpy()
        k = frame[name].to_numpy()[seen, None].astype(int)
        chance = np.subtract(*(special.ndtr((edges[k + side] - sign * latent[seen]) / spread) for side in (1, 0)))
        logs[seen] += np.log(chance + 1e-300)
    logs += np.nan_to_num(stats.poisson.logpmf(frame[["events"]].to_numpy(), np.exp(log_rate + latent)))
    by_subject = pd.DataFrame(logs).groupby(frame["ID"].to_numpy()).sum().to_numpy()
    return special.logsumexp(by_subject + stats.norm.logpdf(u), b=u[1] - u[0], axis=1).sum()


def test_families_visits_and_directions_may_differ():
    truth = mixed.update(slope=-0.2, by_age=0.3, noise=0.4, blur=0.6, cut_1=-0.5, cut_2=0.2, cut_3=0.9, log_rate=1)
    times = {"score": [0, 1, 2, 4], "grade": [0.5, 3], "events": [0, 4]}
    data = tw.simulate(truth, tw.Design(times=times, covariates={"age": stats.norm()}), 80, seed=1)
    fit = tw.fit(mixed, data)
    best = np.array(list(fit.values.values()))
    assert fit.loglik == pytest.approx(brute_force(data.frame, best), abs=1e-3)
    # Along each axis of the covariance, one standard error either way costs the same: half a unit, on average.
    for axis in 0.1 * np.linalg.cholesky(fit.covariance().to_numpy()).T:
        down, up = (brute_force(data.frame, best + side * axis) - fit.loglik for side in (-1, 1))
        assert abs(up - down) < 0.2 * 0.02
        assert up + down == pytest.approx(-0.01, rel=0.04)


def test_the_cutpoints_of_the_bph_design_are_recovered():
    """Against the values simulated from. `python -m benchmarks.joint --recovery` runs many more trials."""
    truth, distance, degrees = pd.Series(TRUE_CUTPOINTS), 0, 0
    simple = {"sd_half_life": 0, "sd_noise": 0, "sd_drift": 0}
    for seed in range(20):
        fit = tw.fit(three_scales.fix(simple), tw.simulate(TRUTH.update(simple), BPH, 403, seed), "laplace")
        known = fit.estimates.loc[truth.index].dropna().index  # a rare score may be missing from a trial
        error = (pd.Series(fit.values) - truth)[known]
        distance += error @ np.linalg.solve(fit.covariance().loc[known, known], error)
        degrees += len(known)
    assert degrees > 18.5 * 20
    assert 0.001 < stats.chi2.cdf(distance, degrees) < 0.999
