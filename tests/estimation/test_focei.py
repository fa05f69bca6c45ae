import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import trialwright as tw

TIMES = np.array([0.5, 1, 3, 4, 8])


@tw.model
def decline(m, time):
    mean = m.individual("top", 10.0, lower=0) * np.exp(-m.individual("rate", 0.2, lower=0) * time)
    m.correlate("top", "rate")
    serial = tw.AR1(m.parameter("half_life", 1.0, lower=0))
    return {"y": tw.Normal(mean, np.hypot(0.2, m.parameter("proportional", 0.15, lower=0) * mean), serial)}


def by_matrices(scores, values):
    """FOCEI from its definition: a numerical mode, and the information of each score given the earlier ones."""
    sds, correlation = np.array([values["sd_top"], values["sd_rate"]]), values["corr_top_rate"]
    omega = np.outer(sds, sds) * np.array([[1, correlation], [correlation, 1]])
    precision, total = np.linalg.inv(omega), 0.0

    def moments(eta):
        mean = values["top"] * np.exp(eta[0] - values["rate"] * np.exp(eta[1]) * TIMES)
        sd = np.hypot(0.2, values["proportional"] * mean)
        return mean, np.outer(sd, sd) * 2.0 ** -(abs(TIMES[:, None] - TIMES) / values["half_life"])

    def forecasts(eta, own):
        mean, covariance = moments(eta)
        root = np.linalg.cholesky(covariance)
        return np.array([own - root.diagonal() * np.linalg.solve(root, own - mean), root.diagonal()])

    def joint(eta, own):
        mean, covariance = moments(eta)
        squares = (own - mean) @ np.linalg.solve(covariance, own - mean) + eta @ precision @ eta
        return (squares + np.linalg.slogdet(2 * np.pi * covariance)[1] + np.linalg.slogdet(omega)[1]) / 2

    for own in scores:
        mode = optimize.minimize(joint, np.zeros(2), args=(own,), jac="3-point", tol=1e-8)
        sd = forecasts(mode.x, own)[1]
        slopes = [forecasts(mode.x + step, own) - forecasts(mode.x - step, own) for step in 1e-5 * np.eye(2)]
        in_mean, in_sd = np.swapaxes(slopes, 0, 1) / 2e-5 / sd
        total -= mode.fun + np.linalg.slogdet(precision + in_mean @ in_mean.T + 2 * in_sd @ in_sd.T)[1] / 2
    return total


@pytest.fixture(scope="module")
def trial():
    return tw.simulate(decline, tw.Design(arms={"all": tw.Arm()}, times=TIMES), n=12, seed=1)


@pytest.mark.parametrize("half_life", [1e-3, 1.0])
def test_a_fit_is_the_maximum_of_the_definition(trial, half_life):
    fit = tw.fit(decline.fix(half_life=half_life, corr_top_rate=0.3), trial, "focei")
    scores, table = trial.observed("y").reshape(-1, len(TIMES)), fit.estimates.loc[list(fit.model.estimated)]
    assert fit.loglik == pytest.approx(by_matrices(scores, fit.values), abs=1e-4)
    for name, error in table["se"].items():
        ends = [by_matrices(scores, fit.values | {name: fit.values[name] + step * error}) for step in (0.01, -0.01)]
        assert abs(ends[0] - ends[1]) / 0.02 < 0.02


def test_it_is_exact_for_a_linear_model(trial):
    @tw.model
    def line(m, time):
        return {"y": tw.Normal(m.individual("base", 8.0, sd=2) - time, m.parameter("noise", 1.0, lower=0))}

    fit = tw.fit(line, trial, "focei")
    covariance = fit.values["sd_base"] ** 2 + fit.values["noise"] ** 2 * np.eye(len(TIMES))
    density = stats.multivariate_normal(fit.values["base"] - TIMES, covariance)
    assert fit.loglik == pytest.approx(density.logpdf(trial.observed("y").reshape(-1, len(TIMES))).sum())


def test_it_refuses_whole_scores():
    counts = tw.model(lambda m: {"y": tw.Poisson(m.individual("mean", 2.0, lower=0))})
    with pytest.raises(tw.InputError, match="needs normal endpoints"):
        tw.fit(counts, pd.DataFrame({"ID": [1, 2, 3], "y": [0, 2, 5]}), "focei")


def test_phenobarbital_matches_nonmem(trial_file):
    """NONMEM 7.4.2: its estimates, sandwich errors and table of residuals."""

    @tw.model
    def phenobarbital(m, AMT, WGT, APGR):
        clearance = m.individual("clearance", 0.005, sd=0.2, lower=0) * WGT
        volume = m.individual("volume", 1.0, sd=0.2, lower=0) * WGT * (1 + m.parameter("apgar", 0.1) * (APGR < 5))
        concentration = tw.curves.bolus(m, AMT, clearance, volume)
        return {"DV": tw.Normal(concentration, m.parameter("proportional", 0.1, lower=0) * concentration)}

    fit = tw.fit(phenobarbital, tw.read(trial_file("phenobarbital.dta")), "focei")
    estimates = [0.00469555, 0.984258, 0.15892, 0.0293508, 0.027906, 0.013241]
    errors = np.array([0.000210, 0.0269, 0.0838, 0.0134, 0.00748, 0.00228])
    assert fit.ofv == pytest.approx(586.276, abs=0.01)
    assert (abs(fit.nonmem()["estimate"] - estimates) < 0.02 * errors).all()
    assert fit.nonmem()["se"].to_numpy() == pytest.approx(errors, rel=0.05)

    table = pd.read_csv(trial_file("phenobarbital_nonmem.tab"), skiprows=1, sep=r"\s+").query("AMT == 0")
    columns = ["PRED", "IPRED", "CWRES"]
    assert tw.weighted_residuals(fit)[columns].to_numpy() == pytest.approx(table[columns].to_numpy(), abs=0.01)
