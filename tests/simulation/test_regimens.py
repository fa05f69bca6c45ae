"""Dose rows, stopping and accrual, against tables written by hand and closed forms. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialwright as tw

ARMS = {"placebo": tw.Arm(dose=0), "active": tw.Arm(dose=2)}
WEIGHTS = {"WT": stats.uniform(50, 50)}


@tw.model
def flat(m):
    return {"y": tw.Normal(0, m.parameter("sd", 1, lower=0))}


@tw.model
def summed(m, AMT):
    m.carry("given", total := m.state("given", 0) + AMT)
    return {"y": tw.Normal(total, 1e-9)}


@tw.model
def step(m, time, dose):
    return {"y": tw.Normal(m.individual("base", 10, sd=2) - dose * (time > 0), m.parameter("sd", 1, lower=0))}


def test_a_regimen_becomes_nonmems_rows():
    doses = [
        tw.Dose(0, multiple=3, compartment="central", duration=0.5),
        tw.Dose([0, 8], compartment="depot", steady_state=24),
        tw.Dose(48, 7, rate="model", reset=True),
    ]
    trial = tw.simulate(flat, tw.Design(ARMS, [0, 48, 50], doses=doses, occasions=[0, 48]), 2, seed=1)
    rows = trial.frame.query("dose == 2").fillna({"CMT": ""})
    assert rows[["TIME", "AMT", "EVID", "CMT", "RATE", "DUR", "SS", "II", "OCC"]].to_numpy().tolist() == [
        [0, 0, 0, "", 0, 0, 0, 0, 1],
        [0, 2, 1, "depot", 0, 0, 1, 24, 1],
        [0, 6, 1, "central", 0, 0.5, 0, 0, 1],
        [8, 2, 1, "depot", 0, 0, 2, 24, 1],
        [48, 0, 2, "", 0, 0, 0, 0, 1],
        [48, 0, 0, "", 0, 0, 0, 0, 2],
        [48, 7, 4, "", -1, 0, 0, 0, 2],
        [50, 0, 0, "", 0, 0, 0, 0, 2],
    ]
    assert rows["y"].notna().equals(rows["EVID"] == 0)
    assert tw.read(trial.frame).dosing.steady.tolist() == trial.dosing.steady.tolist()


def test_doses_follow_each_subjects_weight():
    doses = [tw.Dose(0, lambda dose, WT: np.minimum(dose * WT, 150)), tw.Dose([1, 2], per="WT")]
    design = tw.Design(
        ARMS, [0, 3], doses=doses, covariates=WEIGHTS, screening=-7, entry=lambda visit: visit["WT"] > 60
    )
    last = tw.simulate(summed, design, 100, seed=1).frame.query("TIME == 3")
    assert np.allclose(last["y"], np.minimum(last["dose"] * last["WT"], 150) + 2 * last["dose"] * last["WT"])


@pytest.mark.parametrize("arm", [None, "arm"])
@pytest.mark.parametrize("times", [None, [0, 1.5, 9]])
def test_a_design_from_data_keeps_the_pilots_doses_by_weight(times, arm):
    design = tw.Design(ARMS, [0, 1, 2, 3], doses=tw.Dose([0, 1, 2], per="WT", compartment=1), covariates=WEIGHTS)
    pilot = tw.read(tw.simulate(summed, design.update(dropout=0.4 if times else None), 60, seed=1).frame, arm=arm)
    frame = tw.simulate(summed, tw.Design.from_data(pilot, times=times), 200, seed=1).frame
    last = frame.groupby("ID").last()
    assert np.allclose(last["y"], 3 * last["dose"] * last["WT"])
    assert frame["CMT"].notna().equals(frame["EVID"] == 1)


def test_stopping_gives_the_controls_scores_from_then_on():
    stopping = {"adverse event": tw.Stopping({"placebo": 0, "active": 0.4}, followed=0.5)}
    design = tw.Design(ARMS, [0, 5, 10], stopping=stopping)
    frame = tw.simulate(step.update(sd=1e-9), design, 20_000, seed=1).frame
    change = frame["y"] - frame.groupby("ID")["y"].transform("first")
    assert np.allclose(change, -frame["dose"] * (frame["TIME"] > 0) * ~(frame["TIME"] > frame["stopped"]))
    active = frame.query("dose == 2").groupby("ID").last()
    assert active["reason"].notna().equals(active["stopped"].notna())
    assert [(active["stopped"] < time).mean() for time in (2, 10)] == pytest.approx([1 - 0.6**0.2, 0.4], abs=0.015)
    assert (active["TIME"] < 10).mean() == pytest.approx(0.2, abs=0.015)


def test_stopping_may_depend_on_the_scores_and_ends_the_doses():
    design = tw.Design(ARMS, [0, 1, 2, 3], doses=[0, 1, 2], stopping=tw.Stopping(lambda visit: visit["y"] > 3))
    frame = tw.simulate(summed, design.update(times=[0, 1, 1.5, 1.9, 3]), 2, seed=1).frame.query("dose == 2")
    assert frame.query("EVID == 1")["TIME"].tolist() == [0, 1]
    assert frame["y"].iloc[-1] == pytest.approx(4)


def test_a_model_may_say_what_follows_stopping():
    @tw.model
    def slowed(m, time, dose, time_off):
        return {"y": tw.Normal(dose * (time - time_off), 1e-9)}

    design = tw.Design(ARMS, [0, 5, 10], stopping=0.5)
    frame = tw.simulate(slowed, design, 40, seed=1).frame
    assert np.allclose(frame["y"], frame["dose"] * np.fmin(frame["TIME"], frame["stopped"]))
    frame = tw.simulate(slowed, design.followed(design.reasons), 40, seed=1).frame
    assert np.allclose(frame["y"], frame["dose"] * frame["TIME"])


def test_following_everyone_keeps_the_reasons_asked_for():
    design = tw.Design(ARMS, [0, 5, 10], dropout=0.3, stopping={"rescue": tw.Stopping(0.3, followed=0)})
    for own in (design, design.followed()):
        reasons = tw.simulate(step, own, 10_000, seed=1).frame.groupby("ID")["reason"].first()
        assert reasons.value_counts().to_dict() == pytest.approx({"dropout": 2550, "rescue": 2550}, abs=150)
    frame = tw.simulate(step, design.followed(["rescue"]), 100, seed=1).frame
    assert (len(frame), set(frame["reason"].dropna())) == (300, {"dropout"})


@pytest.mark.parametrize(
    ("accrual", "by_date"),
    [(500, {4: 2000, 10: 5000}), (tw.Accrual(500, ramp=8), {4: 500, 10: 3000}), ({0: 100, 5: 900}, {4: 400, 10: 5000})],
)
def test_accrual_has_its_rate_and_keeps_the_arms_in_balance(accrual, by_date):
    design = tw.Design(ARMS, [0, 1])
    frame = tw.simulate(step, design.update(accrual=accrual), 8000, seed=1).frame
    pd.testing.assert_frame_equal(frame.drop(columns="enrolled"), tw.simulate(step, design, 8000, seed=1).frame)
    for date, expected in by_date.items():
        arms = frame.query("TIME == 0 and enrolled <= @date")["arm"].value_counts()
        assert arms.sum() == pytest.approx(expected, abs=4 * expected**0.5)
        assert np.ptp(arms) <= 1
        assert design.update(accrual=accrual).accrual.expected(date) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda: {"doses": tw.Dose(0, rate=1, duration=2)}, "either duration= or rate="),
        (lambda: {"doses": tw.Dose(0, -1)}, "not negative"),
        (lambda: {"doses": tw.Dose(0, steady_state=True)}, "time between doses"),
        (lambda: {"doses": tw.Dose(0, per="WT")}, "no column 'WT'"),
        (lambda: {"doses": tw.Dose(0, per="WT"), "covariates": {"WT": -1}}, "comes to -2"),
        (lambda: {"doses": [0, tw.Dose(1)]}, "list of finite numbers"),
        (lambda: {"stopping": tw.Stopping(0.1, followed=2)}, "from 0 to 1"),
        (lambda: {"accrual": 0}, "last rate"),
        (lambda: {"accrual": "fast"}, "subjects randomised in a unit"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(tw.InputError, match=message):
        tw.simulate(flat, tw.Design(ARMS, [0, 1], **changes()), 4, seed=1)


@tw.model
def oral(m):
    clearance = m.parameter("cl", 2, lower=0) * np.exp(m.random("period", sd=1e-9, per="OCC"))
    concentration = tw.pk(m, clearance, 10, 1.5, bioavailability=0.8)
    return {"y": tw.Normal(m.parameter("slope", 1) * concentration, m.parameter("sd", 1e-9, lower=0))}


def swallowed(time):
    """Bateman's function, for a dose of 1."""
    return 0.8 * 1.5 / 10 / 1.3 * (np.exp(-0.2 * np.maximum(time, 0)) - np.exp(-1.5 * np.maximum(time, 0)))


def infused(time, hours):
    return (1 - np.exp(-0.2 * np.clip(time, 0, hours))) * np.exp(-0.2 * np.maximum(time - hours, 0)) / hours / 2


# Each regimen, and its concentration for an arm's dose of 1, by superposition.
LOADING = [tw.Dose(0, multiple=3, per="WT", compartment="central", duration=2), tw.Dose([6, 12], per="WT")]
REGIMENS = [
    (LOADING, lambda time, weight: weight * (3 * infused(time, 2) + swallowed(time - 6) + swallowed(time - 12))),
    (tw.Dose(0, compartment=2, rate=0.5), lambda time, weight: infused(time, 4)),
    (
        [tw.Dose(0, steady_state=12), tw.Dose(12)],
        lambda time, weight: sum(swallowed(time + 12 * k) for k in range(-1, 30)),
    ),
    (
        [tw.Dose(0), tw.Dose(10, multiple=2, reset=True)],
        lambda time, weight: np.where(time > 10, 2 * swallowed(time - 10), swallowed(time)),
    ),
]


@pytest.mark.parametrize(("doses", "expected"), REGIMENS)
def test_a_regimen_gives_the_concentrations_of_the_closed_form(doses, expected):
    design = tw.Design(ARMS, [1, 3, 6, 12, 13, 20], doses=doses, covariates=WEIGHTS, occasions=[0, 10])
    frame = tw.simulate(oral, design, 6, seed=1).frame.dropna(subset="y")
    np.testing.assert_allclose(frame["y"], frame["dose"] * expected(frame["TIME"], frame["WT"]), rtol=1e-6, atol=1e-7)


def test_the_power_of_a_regimen_is_that_of_its_concentration():
    """With the kinetics known, the slope's estimate is normal, with a variance of sd^2 over the sum of squares."""
    design = tw.Design(ARMS, [13], doses=LOADING, covariates={"WT": 1}, occasions=[0, 10])
    truth, level = oral.update(sd=0.4).fix("cl", "sd", "sd_period"), 2 * REGIMENS[0][1](13, 1)
    analyses = {"model": tw.Wald(truth, "slope"), "t test": tw.ANCOVA("y", covariates=[])}
    study = tw.power(truth, design, analyses, 40, 100, seed=1, workers=1)
    assert study.parameters["true_value"].tolist() == pytest.approx([1, level])
    assert study.parameters["median_se"][0] == pytest.approx(0.4 / level / 20**0.5, rel=1e-3)
    shift = level / 0.4 * np.sqrt([20, 10])
    expected = [stats.norm.cdf(shift[0] - 1.96), stats.nct.sf(stats.t.ppf(0.975, 38), 38, shift[1])]
    assert study.table["power"].tolist() == pytest.approx(expected, abs=0.14)


def test_each_occasion_has_a_clearance_of_its_own():
    doses = tw.Dose([0, 10], compartment="central", reset=True)
    design = tw.Design({"all": tw.Arm(dose=10)}, [5, 15], doses=doses, occasions=[0, 10])
    scores = tw.simulate(oral.update(sd_period=0.3), design, 2000, seed=1).frame["y"].dropna()
    effects = np.log(-np.log(scores)).to_numpy().reshape(-1, 2)  # the concentration is exp(-exp(effect))
    np.testing.assert_allclose(np.cov(effects.T), 0.09 * np.eye(2), atol=0.009)
