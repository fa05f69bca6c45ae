"""Fits of models with compartments: the solver's error, room for doses, faults, occasions and mirror images.

All data are simulated, by closed forms written here, unless a test names a published data set.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import trialwright as tw
from benchmarks.dosing_models import CASES
from trialwright.estimation.likelihood import binding

HOURS = np.array([0.5, 1, 2, 4, 8, 12, 24])


def dosed(levels, times=HOURS, doses=(0,)):
    """From concentrations, (subjects, times), each subject having had 100 at the times of `doses`."""
    subjects = np.arange(len(levels))
    samples = {"ID": subjects.repeat(len(times)), "TIME": np.tile(times, len(levels)), "DV": levels.ravel(), "AMT": 0}
    given = {"ID": subjects.repeat(len(doses)), "TIME": np.tile(doses, len(levels)), "AMT": 100}
    return pd.concat([pd.DataFrame(given), pd.DataFrame(samples)]).sort_values(["ID", "TIME"], kind="stable")


@tw.model
def saturating(m):
    central, vmax, km = m.compartment("central"), m.individual("vmax", 5, lower=0), m.parameter("km", 50, lower=0)
    m.derivative(central, -vmax * central / (km + central))
    return {"DV": tw.Normal(central, m.parameter("noise", 0.1, lower=0) * central)}


def lambert(vmax, km, time):
    """Michaelis-Menten elimination of a bolus of 100 in closed form (Schnell and Mendoza 1997)."""
    return km * special.lambertw(100 / km * np.exp((100 - vmax * time) / km)).real


@pytest.mark.parametrize("noise", [0.1, 0.001])
def test_the_solvers_error_is_small_and_honest(noise):
    """The closed form gives the true likelihood. The less noise the data have, the finer the steps must be."""
    rng = np.random.default_rng(0)
    frame = dosed(lambert(8, 30, HOURS) * (1 + noise * rng.normal(size=(20, len(HOURS)))))
    fit = tw.fit(saturating.fix(sd_vmax=0), frame)
    scored = frame.dropna()
    mean = lambert(fit.values["vmax"], fit.values["km"], scored["TIME"].to_numpy())
    error = abs(fit.loglik - stats.norm.logpdf(scored["DV"], mean, fit.values["noise"] * mean).sum())
    assert fit.converged
    assert 0 < error < 1.2 * fit.solver_error < 0.006
    assert "solver error" in str(fit)
    if noise < 0.01:
        assert "finer steps" in set(fit.search.attempts["strategy"])
        assert fit.values["km"] == pytest.approx(30, abs=3 * fit.standard_errors["km"])


@tw.model
def delayed(m):
    central = m.compartment("central", lag=m.parameter("lag", 0.4))
    m.derivative(central, -m.parameter("rate", 0.2, lower=0) * central)
    return {"DV": tw.Normal(central, m.parameter("noise", 30, lower=0))}


@tw.model
def infused(m):
    central = m.compartment("central", duration=m.parameter("duration", 0.4, lower=0))
    m.derivative(central, -m.parameter("rate", 0.2, lower=0) * central)
    return {"DV": tw.Normal(central, m.parameter("noise", 30, lower=0))}


def test_infusions_that_turn_out_to_overlap_get_room():
    """Hourly infusions last 5 hours, and the start is one at which each ends before the next."""
    doses, times = np.arange(8.0), np.arange(0.25, 16, 0.5)
    running = np.clip(times[:, None] - doses, 0, 5)
    since = np.maximum(times[:, None] - doses - 5, 0)
    levels = (100 / 5 / 0.3 * -np.expm1(-0.3 * running) * np.exp(-0.3 * since)).sum(axis=1)
    frame = dosed(levels + np.random.default_rng(0).normal(size=(5, len(times))), times, doses)
    data = tw.read(frame.assign(RATE=-2 * (frame["AMT"] > 0)))
    assert binding.dose_slots(infused, data) == 1
    fit = tw.fit(infused, data)
    assert fit.status.kind == "converged"
    assert (fit.values["duration"], fit.values["rate"]) == pytest.approx((5, 0.3), rel=0.01)
    assert fit.solver_error == 0  # a linear system is advanced exactly


def test_a_fault_is_an_error_at_the_start_and_only_a_rejected_point_later():
    """The data want a lag of 0 or less, so the search meets negative ones."""
    levels = 100 * np.exp(-0.2 * (HOURS + 0.3)) + np.random.default_rng(0).normal(size=(5, len(HOURS)))
    with pytest.raises(tw.InputError, match=r"lag of the dose in .*ID 0.*TIME 0.* is negative"):
        tw.fit(delayed.update(lag=-1), dosed(levels))
    fit = tw.fit(delayed, dosed(levels))
    assert np.isinf(fit.search.path.index.get_level_values("loglik")).any()
    assert fit.values["lag"] >= 0
    assert np.isfinite(fit.loglik)


@tw.model
def by_period(m):
    level = m.individual("base", 0, sd=1) + m.random("period", sd=1, per="OCC")
    return {"DV": tw.Normal(level, m.parameter("noise", 1, lower=0))}


def test_occasions_in_the_tables():
    """The modes of a linear model are those of the dense normal formula. Odd subjects lack the third occasion."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"ID": np.arange(40).repeat(6), "TIME": np.tile(range(6), 40), "OCC": np.tile([1, 1, 2, 2, 3, 3], 40)}
    )
    frame["DV"] = rng.normal(size=40).repeat(6) + 0.7 * rng.normal(size=120).repeat(2) + 0.5 * rng.normal(size=240)
    frame = frame[(frame["ID"] % 2 == 0) | (frame["OCC"] < 3)].assign(AGE=lambda rows: rows["ID"] * 7 % 11)
    fit, expected = tw.fit(by_period, frame), np.full((40, 3), np.nan)
    base, sd_base, sd_period, noise = (fit.values[name] for name in ("base", "sd_base", "sd_period", "noise"))
    for subject, rows in frame.groupby("ID"):
        design = pd.get_dummies(rows["OCC"]).to_numpy(float)
        covariance = sd_base**2 + sd_period**2 * design @ design.T + noise**2 * np.eye(len(rows))
        expected[subject, : design.shape[1]] = sd_period**2 * design.T @ np.linalg.solve(covariance, rows["DV"] - base)
    np.testing.assert_allclose(fit.individuals[[f"eta_period[{k}]" for k in (1, 2, 3)]], expected, atol=1e-6)
    assert list(fit.shrinkage.index) == ["base", "period"]
    assert fit.shrinkage["period"] == pytest.approx(1 - np.nanstd(expected, ddof=1) / sd_period)
    omegas = fit.nonmem().filter(like="OMEGA", axis=0)
    assert omegas["estimate"].to_dict() == pytest.approx({"OMEGA(1,1)": sd_base**2, "OMEGA(2,2)": sd_period**2})
    assert set(tw.search_covariates(fit, ["AGE"], workers=1).table["term"]) == {"AGE on base"}


def test_a_flip_flops_mirror_image_is_noted():
    oral = tw.model(
        lambda m: {
            "DV": tw.Normal(
                tw.pk(m, *(m.parameter(name, value, lower=0) for name, value in {"cl": 2, "v": 10, "ka": 1}.items())),
                m.parameter("noise", 0.3, lower=0),
            )
        }
    )
    levels = 10 * 1.5 / 1.3 * (np.exp(-0.2 * HOURS) - np.exp(-1.5 * HOURS))
    frame = dosed(levels + 0.1 * np.random.default_rng(0).normal(size=(10, len(HOURS))))
    usual, mirrored = tw.fit(oral, frame), tw.fit(oral.update(ka=0.2, v=1.3), frame)
    assert mirrored.loglik == pytest.approx(usual.loglik, abs=1e-4)
    assert (len(usual.notes), "mirror image" in mirrored.notes[0]) == (0, True)


@pytest.mark.parametrize(("name", "ofv"), [("turnover", 1420.61), ("saturable", 6650.27), ("linear", 6508.61)])
def test_published_data_from_nlmixr2s_own_starts(name, ofv, trial_file):
    """nlmixr2 gives 1420.603 at the first optimum. Its own searches stop at 1428.49, 6650.71 and 6508.73."""
    model, file = CASES[name]
    fit = tw.fit(model, tw.read(trial_file(file), repeats=True), "focei")
    assert (fit.status.kind, fit.ofv) == ("converged", pytest.approx(ofv, abs=0.05))
    assert fit.solver_error < 0.005


def test_studies_of_a_fit_with_differential_equations():
    """Weight was simulated to raise vmax by 2% a kilogram. The other studies are held to each other."""
    rng = np.random.default_rng(1)
    weights = rng.uniform(50, 100, 30)
    vmax = 8 * np.exp(0.02 * (weights - 75) + 0.15 * rng.normal(size=30))
    frame = dosed(lambert(vmax[:, None], 30, HOURS) * (1 + 0.1 * rng.normal(size=(30, len(HOURS)))))
    fit = tw.fit(saturating, frame.assign(WT=weights[frame["ID"]]))
    upper = tw.profile(fit, "km", workers=1).table.loc["km", "upper"]
    assert tw.LikelihoodRatio(fit.model, {"km": upper})(fit.data).p_value == pytest.approx(0.05, abs=0.003)
    spread = tw.bootstrap(fit, 40, seed=1, workers=1).draws["vmax"].std()
    assert spread == pytest.approx(fit.standard_errors["vmax"], rel=0.35)
    chosen = tw.search_covariates(fit, ["WT"], workers=1).fit
    assert chosen.values["beta_vmax_WT"] == pytest.approx(0.02, abs=3 * chosen.standard_errors["beta_vmax_WT"])


def test_data_without_doses_are_refused_unless_something_else_fills_the_compartment():
    data = dosed(np.tile(lambert(5, 50, HOURS), (3, 1))).rename(columns={"AMT": "Dose"})

    @tw.model
    def oral(m):
        return {"DV": tw.Normal(tw.pk(m, m.individual("cl", 3, lower=0), 40, 1, peripheral=[(2, 50)]), 1)}

    for model in (saturating, oral):
        with pytest.raises(tw.InputError, match="no doses, so the compartment central would stay empty"):
            tw.fit(model, data)
    with pytest.raises(tw.InputError, match="no doses"):
        tw.simulate(oral, tw.Design(times=HOURS), n=3)

    @tw.model
    def made(m):
        source, product = m.compartment("source"), m.compartment("product")
        m.derivative(source, m.parameter("rate", 2))
        m.derivative(product, source)
        return {"DV": tw.Normal(product, 1)}

    times = np.array([0, 1, 3])
    assert tw.predict(made, pd.DataFrame({"TIME": times}))["DV"].to_numpy() == pytest.approx(times**2)


def test_a_regimen_needs_no_column_of_subjects():
    regimen = pd.DataFrame({"TIME": [0, *HOURS], "AMT": [100, *0 * HOURS]})
    assert tw.predict(saturating, regimen)["DV"].to_numpy()[1:] == pytest.approx(lambert(5, 50, HOURS), 1e-6)


def test_a_lag_that_passes_a_sample_leaves_no_subject_at_a_lower_mode(trial_file):
    """NONMEM's FOCEI reaches 225.93 from this start. Modes that are only followed along lead to 248.31."""

    @tw.model
    def lagged(m):
        starts = {"ka": (0.2, 0.7), "cl": (-2, 0.2), "v": (2, 0.2), "lag": (-0.2, 0.6)}
        ka, cl, v, lag = (np.exp(m.individual(name, log, sd=omega**0.5)) for name, (log, omega) in starts.items())
        cp, prop, add = tw.pk(m, cl, v, ka, lag=lag), m.parameter("prop", 0.2, 0), m.parameter("add", 0.5, 0)
        return {"cp": tw.Normal(cp, np.sqrt((prop * cp) ** 2 + add**2))}

    fit = tw.fit(lagged, tw.read(trial_file("warfarin.csv"), repeats=True), "focei")
    assert fit.ofv == pytest.approx(225.93, abs=0.05)
