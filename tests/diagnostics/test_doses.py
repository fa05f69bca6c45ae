"""Checks of models with compartments. The data are simulated here from the closed form for one compartment."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import trialwright as tw

AFTER = np.array([0.5, 2, 5, 9, 12])


@tw.model
def bolus(m):
    clearance = m.individual("cl", 2, sd=0.3, lower=0) * np.exp(m.random("visit", 0.2, per="OCC"))
    concentration = tw.pk(m, clearance, m.parameter("v", 20, lower=0))
    return {"DV": tw.Normal(concentration, m.parameter("error", 0.1, lower=0) * concentration)}


def amounts(times, dose, rate):
    """Of doses at 0 and 12, before the second at its own time."""
    return dose * (np.exp(-rate * times) + (times > 12) * np.exp(-rate * (times - 12)))


def trial(subjects, lasts=(24, 24), periods=(1, 2)):
    """A crossover with two doses a period. Those on the low and on the high dose are sampled up to `lasts`."""
    random, rows = np.random.default_rng(1), []
    for subject in range(subjects):
        own, dose = 0.3 * random.standard_normal(), (50, 400)[subject % 2]
        for period in periods:
            times = np.concatenate([AFTER, 12 + AFTER])
            values = amounts(times, dose, 0.1 * np.exp(own + 0.2 * random.standard_normal())) / 20
            values *= 1 + 0.1 * random.standard_normal(len(times))
            rows.append((subject, period, 0, 4, dose, 1, 12, np.nan))
            rows += [
                (subject, period, t, 0, 0, 0, 0, y)
                for t, y in zip(times, values, strict=True)
                if t <= lasts[subject % 2]
            ]
    return tw.read(pd.DataFrame(rows, columns=["ID", "OCC", "TIME", "EVID", "AMT", "ADDL", "II", "DV"]))


@pytest.fixture(scope="module")
def fit():
    return tw.evaluate(bolus, trial(40))


def test_a_predictive_check_by_time_after_dose(fit):
    check = tw.vpc(fit, against="tad", correct=True, replicates=200)
    assert check.table["x"].unique().tolist() == AFTER.tolist()
    assert (check.table["n"] == 160).all()
    assert check.overview["p_value"].iloc[0] > 0.01
    # The doses differ eightfold, and correction takes that out.
    early = check.table[check.table["x"] == 0.5].set_index("statistic")["observed"]
    assert early["95%"] < 2 * early["5%"]
    assert check.plot(log="dv").axes[0].get_yscale() == "log"
    assert tw.vpc(bolus.update(cl=3), data=fit.data, against="tad", correct=True, replicates=200).inside < 0.5


def test_sampling_that_the_protocol_ends_is_no_dropout():
    check = tw.vpc(bolus, data=trial(200, lasts=(9, 24), periods=[1]), correct=True, replicates=200)
    assert check.notes == ()
    assert check.overview["p_value"].iloc[0] > 0.01


def test_residuals_are_standard_normal(fit):
    result = tw.residuals(fit, replicates=200)
    assert (result.tests["p_value"] > 0.01).all()
    assert_allclose(result.tests["sd"], 1, atol=0.1)
    assert result.plot("cwres", against="tad").axes[3].get_xlabel() == "time after dose"


def test_an_individual_fit_has_the_curve_between_samples(fit):
    result = tw.individual_fits(fit, [3])
    assert list(dict.fromkeys(result.names)) == ["3, period 1", "3, period 2"]
    curve = result.curves[result.curves["panel"] == "3, period 2"]
    between = curve[curve["TIME"] != 12]
    assert len(between) > 100
    assert_allclose(between["population"], amounts(between["TIME"], 400, 0.1) / 20, rtol=1e-6)
    assert np.ptp(curve["individual"][curve["TIME"] == 12]) == pytest.approx(400 / 20)
    assert len(result.plot(log=True).axes) == 2


def test_state_that_moves_with_each_row_has_no_curve(fit):
    @tw.model
    def counting(m):
        count = m.state("count", 0)
        m.carry("count", count + 1)
        return {"DV": tw.Normal(count * m.parameter("slope", 0.5), 5.0)}

    data = fit.data.take_rows(np.flatnonzero(fit.data.numbers("OCC") == 1))
    assert tw.individual_fits(tw.evaluate(counting, data), 2).curves is None


def test_a_regimen_without_observations_is_read_to_predict_for():
    regimen = pd.DataFrame({"ID": 1, "OCC": 1, "TIME": [0, 5, 12, 17], "EVID": [1, 2, 1, 2], "AMT": [50, 0, 50, 0]})
    assert_allclose(tw.predict(bolus, regimen)["DV"][1::2], amounts(np.array([5, 17]), 50, 0.1) / 20, rtol=1e-6)


def test_predictions_have_their_times_with_those_of_the_doses_that_addl_adds():
    regimen = pd.DataFrame({"OCC": 1, "TIME": [0, 5, 17], "AMT": [50, 0, 0], "II": [12, 0, 0], "ADDL": [1, 0, 0]})
    found = tw.predict(bolus, regimen)
    assert (list(found), found["TIME"].tolist()) == (["TIME", "DV"], [0, 5, 12, 17])
    assert found["DV"].iloc[2] == pytest.approx(50 * (1 + np.exp(-0.1 * 12)) / 20)  # the two doses, added
    assert list(tw.predict(bolus, regimen.assign(ID=7))) == ["ID", "TIME", "DV"]


def test_a_band_that_is_negative_at_one_bin_meets_a_log_axis_at_that_bin():
    decay = tw.model(lambda m, time: {"DV": tw.Normal(m.parameter("top", 20) * np.exp(-time), 1)})
    trial = tw.simulate(decay, tw.Design(times=[0, 1, 3]), n=30, seed=1)
    check = tw.vpc(tw.evaluate(decay, trial), seed=1)
    assert check.table["lower"].min() < 0
    panel = check.plot(log=True).axes[0]
    corners = np.concatenate([band.get_paths()[0].vertices for band in panel.collections])
    assert corners[:, 1].min() == panel.get_ylim()[0]
    assert set(corners[corners[:, 1] == corners[:, 1].min(), 0]) == {3}


def test_phenobarbital_from_its_dose_records_has_nonmems_residuals(trial_file):
    """Against NONMEM 7.4.2's table, at its estimates."""

    @tw.model
    def model(m, WGT, APGR):
        volume = m.individual("volume", 0.984258, sd=0.027906**0.5, lower=0) * (1 + 0.15892 * (APGR < 5))
        cp = tw.pk(m, m.individual("clearance", 0.00469555, sd=0.0293508**0.5, lower=0) * WGT, volume * WGT)
        return {"DV": tw.Normal(cp, m.parameter("error", 0.013241**0.5, lower=0) * cp)}

    fit = tw.evaluate(model, trial_file("phenobarbital.dta"), "focei")
    table = pd.read_csv(trial_file("phenobarbital_nonmem.tab"), skiprows=1, sep=r"\s+").query("AMT == 0")
    assert_allclose(
        tw.residuals(fit, replicates=20).table[["cwres", "time_after_dose"]], table[["CWRES", "TAD"]], atol=0.001
    )
    assert_allclose(tw.goodness_of_fit(fit).table[["population", "individual"]], table[["PRED", "IPRED"]], atol=0.001)
