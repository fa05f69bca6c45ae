"""Simulated events against their closed forms. A p-value above 0.001 passes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialwright as tw
from benchmarks.events import DESIGN, informative

curves = tw.curves
ARMS = {"control": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}


def one_event(hazard, **options):
    return tw.model(lambda m, time: {"e": tw.Event(hazard(m, time, m.parameter("k", 0.4)), **options)})


def in_compartment(m, time, k):
    drug = m.compartment("drug")
    m.derivative(drug, -k * drug)
    return drug


def near(share, expected, n):
    return abs(share - expected) < 3.5 * np.sqrt(expected * (1 - expected) / n)


@pytest.mark.parametrize(
    ("hazard", "cumulative"),
    [
        (lambda m, time, k: curves.weibull_hazard(time, 3, k), lambda time: (time / 3) ** 0.4),
        (lambda m, time, k: k * time / (1 + time**2), lambda time: 0.2 * np.log1p(time**2)),
        (lambda m, time, k: curves.piecewise_hazard(time, [0, k], [2]), lambda time: 0.4 * np.maximum(time - 2, 0)),
        (in_compartment, lambda time: -0.5 * (np.expm1(-0.4 * time) + np.expm1(-0.4 * np.maximum(time - 3, 0)))),
    ],
)
def test_event_times_follow_their_distribution(hazard, cumulative):
    design = tw.Design(times=[1, 6], doses={0: 0.2, 3: 0.2})
    frame = tw.simulate(one_event(hazard), design, 20_000, seed=1).frame
    last, by_end = frame.groupby("ID").tail(1), -np.expm1(-cumulative(6))
    assert frame["e"].sum() == last["e"].sum()
    assert (last.query("e == 0")["TIME"] == 6).all()
    assert (last["AMT"] == 0).all()
    assert near(last["e"].mean(), by_end, 20_000)
    assert stats.kstest(-np.expm1(-cumulative(last.query("e == 1")["TIME"])) / by_end, "uniform").pvalue > 0.001


def test_times_are_exact():
    # With one seed, the cumulative hazard at each subject's event is the same exponential number in any model.
    plain, curved = (
        tw.simulate(one_event(hazard), tw.Design(times=[400]), 200, seed=1).times
        for hazard in (lambda m, time, k: k, lambda m, time, k: k * time**-0.7 * (1 + time / 5))
    )
    assert curved**0.3 / 0.3 + curved**1.3 / 6.5 == pytest.approx(plain, rel=1e-7)


def test_repeated_events_are_a_poisson_process_or_start_their_clock_again():
    design = tw.Design(times=[10])
    rising = tw.simulate(one_event(lambda m, time, k: k * time, repeated=True), design, 1000, seed=1).frame
    counts = rising.groupby("ID")["e"].sum()
    assert (counts.mean(), counts.var()) == pytest.approx((20, 20), rel=0.15)
    assert stats.kstest(rising.query("e == 1")["TIME"] ** 2 / 100, "uniform").pvalue > 0.001

    renewal = one_event(
        lambda m, time, k: curves.weibull_hazard(tw.where(m.seen("e"), m.since("e"), time), 1, 5 * k), repeated=True
    )
    events = tw.simulate(renewal, tw.Design(times=[1, 2, 3, 10]), 500, seed=1).frame.query("e == 1")
    gaps = events.groupby("ID")["TIME"].diff()[events.groupby("ID").cumcount().between(1, 4)]
    assert stats.kstest(gaps, stats.weibull_min(2).cdf).pvalue > 0.001


def test_competing_causes_intervals_and_delayed_entry():
    @tw.model
    def causes(m):
        rate = m.parameter("rate", 0.1)
        return {
            "death": tw.Event(rate, entry=1),
            "transplant": tw.Event(2 * rate, entry=1),
            "relapse": tw.Event(3 * rate, interval=True, ends_follow_up=False),
        }

    trial = tw.simulate(causes, tw.Design(times=[1, 2, 5]), 20_000, seed=1)
    frame, ever = trial.frame, trial.frame.groupby("ID")[["death", "transplant", "relapse"]].sum()
    assert near(ever["death"].mean(), -np.expm1(-1.2) / 3, 20_000)
    assert (ever["death"] + ever["transplant"]).max() == ever["relapse"].max() == 1
    assert (frame.query("death == 1")["transplant"] == 0).all()
    assert near(frame.query("TIME == 1")["relapse"].mean(), -np.expm1(-0.3), 20_000)
    fit = tw.fit(causes, trial)
    assert abs(fit.values["rate"] - 0.1) < 3.5 * fit.standard_errors["rate"]


def test_those_who_leave_give_no_more_scores_but_keep_their_true_ones():
    trial = tw.simulate(informative, DESIGN, 4000, seed=1)
    frame, complete = trial.frame, trial.complete.frame
    left = frame.query("left == 1").set_index("ID")["TIME"]
    assert 0.2 < len(left) / 4000 < 0.6
    seen = frame.dropna(subset="y")
    assert not (seen["TIME"] >= seen["ID"].map(left)).any()
    assert len(complete) == 4000 * len(DESIGN.times)
    assert len(seen.merge(complete, on=["ID", "TIME", "y"])) == len(seen)
    end = complete.query("TIME == 12 and TRT == 0")["y"]
    assert abs(end.mean() - 20 - 12 * informative.values["slope"]) < 3.5 * end.sem()
    assert seen.query("TIME == 12 and TRT == 0")["y"].mean() < end.mean() - 1


def test_a_pilots_subjects_leave_once():
    pilot = tw.simulate(informative, DESIGN, 3000, seed=1)
    for again in (
        tw.simulate(informative, pilot, seed=2),
        tw.simulate(informative, tw.Design.from_data(pilot), seed=2),
    ):
        assert near(again.frame["left"].sum() / 3000, pilot.frame["left"].sum() / 3000, 1500)
        assert again.frame["y"].count() == pytest.approx(pilot.frame["y"].count(), rel=0.03)


def test_censoring_is_that_of_the_pilot():
    random = np.random.default_rng(1)
    deaths, ends = random.exponential(2.5, 8000), random.uniform(0, 5, 8000)
    pilot = pd.DataFrame({"ID": range(8000), "time": np.minimum(deaths, ends), "e": (deaths < ends) * 1})
    planned = tw.simulate(one_event(lambda m, time, k: k).update(k=1e-12), pilot, seed=1).frame
    assert planned["ID"].tolist() == pilot["ID"].tolist()
    assert stats.kstest(planned["time"], stats.uniform(0, 5).cdf).statistic < 0.03


@pytest.mark.parametrize("option", ["dropout", "stopping"])
def test_a_designs_dropout_censors_at_its_own_time(option):
    leaving = {"dropout": 0.5, "stopping": {"any": tw.Stopping(0.5, followed=0)}}[option]
    design = tw.Design(ARMS, times=[4], **{option: leaving})
    frame = tw.simulate(one_event(lambda m, time, k: k), design, 20_000, seed=1).frame
    total = 0.4 + np.log(2) / 4
    assert len(frame) == 20_000
    assert near(frame["e"].mean(), -np.expm1(-4 * total) * 0.4 / total, 20_000)
    assert near((frame["TIME"] == 4).mean(), np.exp(-4 * total), 20_000)


SCORES = tw.model(lambda m: {"y": tw.Normal(m.individual("base", 0, sd=1), 1)})
LEAVING = tw.model(
    lambda m: {"left": tw.Event(m.parameter("rate", np.log(2) / 12) * 1.8 ** m.previous("y"), interval=True)}
)


def test_a_fitted_dropout_and_a_designs_own_are_one_mechanism():
    rules = (LEAVING, tw.Dropout(0.5, score="y", hazard_ratio=1.8, reference=0))
    with_deaths = tw.model(lambda m: {"y": tw.Normal(m.individual("base", 0, sd=1), 1), "death": tw.Event(0.05)})
    for model in (SCORES, with_deaths):
        one, other = (tw.simulate(model, DESIGN.update(dropout=rule), 500, seed=1).frame for rule in rules)
        pd.testing.assert_frame_equal(one, other, rtol=1e-7)
    with pytest.raises(tw.InputError, match="joint model"):
        DESIGN.update(dropout=informative)


@pytest.mark.parametrize("rule", [0.5, tw.model(lambda m: {"left": tw.Event(np.log(2) / 12)})])
def test_the_share_misses_the_last_visit_also_without_a_baseline(rule):
    frame = tw.simulate(SCORES, tw.Design(times=[6, 9, 12], dropout=rule), 20_000, seed=1).frame
    assert near((frame["TIME"] == 12).sum() / 20_000, 0.5, 20_000)


def test_a_pilots_missing_visits_give_its_dropout():
    # As in a wide table that was made long, the visits that were missed have empty rows.
    trial = tw.simulate(SCORES, DESIGN.update(dropout=LEAVING), 3000, seed=1)
    rows = trial.complete.frame.drop(columns="y").merge(trial.frame, how="left")
    pilot = tw.with_dropout(tw.read(rows, arm="arm"), "y")
    last = trial.frame.groupby("ID")["TIME"].max()
    assert pilot.frame.query("left == 1").set_index("ID")["TIME"].to_dict() == (last[last < 12] + 3).to_dict()
    fit = tw.fit(LEAVING, pilot)
    assert abs(fit.values["rate"] - np.log(2) / 12) < 3.5 * fit.standard_errors["rate"]
    again = tw.simulate(SCORES, tw.Design.from_data(pilot, dropout=fit), 20_000, seed=2).frame
    for time, share in (trial.frame.groupby("TIME")["y"].count()[1:] / 3000).items():
        assert near(again.loc[again["TIME"] == time, "y"].count() / 20_000, share, 2600)


def test_power_against_schoenfelds_formula():
    truth = tw.model(lambda m, TRT: {"e": tw.Event(0.1 * np.exp(m.parameter("drug", -0.4) * TRT))})
    analyses = {"log-rank": tw.LogRank("e"), "cox": tw.Cox("e")}
    study = tw.power(truth, tw.Design(ARMS, times=[10]), analyses, n=300, replicates=400, seed=1, workers=1)
    events = -150 * (np.expm1(-1) + np.expm1(-np.exp(-0.4)))
    assert all(near(power, stats.norm.cdf(0.2 * np.sqrt(events) - 1.96), 400) for power in study.table["power"])


def test_a_negative_hazard_is_refused():
    with pytest.raises(tw.InputError, match="negative"):
        tw.simulate(one_event(lambda m, time, k: k - time / 10), tw.Design(times=[6]), 10)
