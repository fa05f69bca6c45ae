"""Interim looks at simulated trials, against cuts made with pandas and the theory of group sequential tests."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import trialwright as tw
from trialwright.simulation.calendar import Calendar

ONE = {"seed": 1, "workers": 1}


@tw.model
def survival(m, dose):
    hazard = m.parameter("hazard", 0.05, lower=0) * np.exp(m.parameter("drug", -0.5) * (dose > 0))
    return {"y": tw.Normal(0, 1), "death": tw.Event(hazard)}


def cut(trial, date):
    return Calendar.of(trial, np.random.default_rng(0)).at(date)


def test_a_cut_has_the_visits_so_far_and_says_who_has_left(course, two_arms):
    trial = tw.simulate(course, two_arms.update(dropout=0.5), 200, seed=1)
    known, whole = cut(trial, 18).frame, trial.frame
    pd.testing.assert_frame_equal(known[whole.columns], whole.query("enrolled + TIME <= 18"), check_index_type=False)
    each = whole.groupby("ID").last().query("enrolled <= 18")
    missed = (each["TIME"] < 12) & (each["enrolled"] + each["TIME"] + 4 <= 18)
    expected = np.select([missed, each["enrolled"] + 12 > 18], ["dropout", "ongoing"], "")
    assert known.groupby("ID")["reason"].first().fillna("").tolist() == expected.tolist()


def test_a_cut_does_not_know_who_will_stop_treatment(course, two_arms):
    trial = tw.simulate(course, two_arms.update(stopping={"rash": 0.5}), 200, seed=1)
    known, whole = (own.frame.groupby("ID").first().query("enrolled <= 18") for own in (cut(trial, 18), trial))
    so_far = whole["enrolled"] + whole["stopped"] <= 18
    assert known["stopped"].equals(whole["stopped"].where(so_far))
    assert known["reason"].isin(["rash", "dropout"]).equals(so_far)


def test_events_are_censored_at_the_date_of_the_cut(two_arms):
    trial = tw.simulate(survival, two_arms.update(doses=[0, 3, 6]), 200, seed=1)
    ends = trial.frame.dropna(subset="death").groupby("ID").last().query("enrolled <= 15")
    left = 15 - ends["enrolled"]
    by_hand = ends.assign(TIME=np.minimum(ends["TIME"], left), death=ends["death"] * (ends["TIME"] <= left))
    for analysis in (tw.LogRank("death"), tw.Cox("death")):
        expected = analysis(tw.read(by_hand[["TIME", "arm", "death"]].reset_index(), arm="arm"))
        assert analysis(cut(trial, 15)).estimate == pytest.approx(expected.estimate, rel=1e-9)
    assert cut(trial, 15).frame["y"].count() == trial.frame.query("enrolled + TIME <= 15")["y"].count()


def test_stopping_chances_size_and_duration_are_those_of_theory(course, two_arms):
    """rpact has 0.0338, 0.5265 and 0.3397 for the rejections at three equal looks and 90% power, which n = 244 gives
    here. Without accrual nobody is enrolled in vain, so the size is 0.81 of the fixed one's."""
    design = two_arms.update(times=[0, 12], dropout=None, accrual=None)
    looks = tw.GroupSequential(tw.ANCOVA("DV", alternative="less"), 3)
    study = tw.power(course.update(drug=-1.6167), design, {"looks": looks}, 244, 400, **ONE)
    assert study.looks["efficacy"].tolist() == pytest.approx([0.0338, 0.5265, 0.3397], abs=0.07)
    assert study.table["expected_n"][0] == pytest.approx(244 * 214.73 / 267.76, abs=7)
    assert study.parameters["coverage"][0] == pytest.approx(0.95, abs=0.033)


def test_patients_still_in_follow_up_count_at_a_look(course, two_arms):
    """With one visit, at 12, half the information is there 12 after the hundredth of 200 came, at 8 in each unit."""
    design, looks = two_arms.update(times=[0, 12], dropout=None), tw.GroupSequential(tw.ANCOVA("DV"))
    study = tw.power(course, design, {"looks": looks, "fixed": tw.ANCOVA("DV")}, 200, 60, **ONE)
    assert study.looks["duration"].tolist() == pytest.approx([100 / 8 + 12, 200 / 8 + 12], abs=1.2)
    assert study.looks["subjects"].tolist() == pytest.approx([196, 200], abs=6)
    assert study.table.loc[1, ["expected_n", "duration"]].tolist() == [200, 37]


@pytest.mark.parametrize("kind", ["MMRM", "Wald", "LikelihoodRatio", "Imputation", "VisitRegression"])
def test_a_simulated_look_is_the_analysis_of_the_data_at_its_date(course, two_arms, kind):
    options = {"strategy": {"dropout": "jump-to-reference"}} if kind == "Imputation" else {}
    inner = getattr(tw, kind)(*([course, "drug"] if kind in ("Wald", "LikelihoodRatio") else ["DV"]), **options)
    looks = tw.GroupSequential(inner, dates=[20], spending="pocock")
    study = tw.power(course.update(drug=-5), two_arms, {"looks": looks}, 200, 2, **ONE)
    row, so_far = study.replicates.iloc[1], study.trial(200, 1).frame.query("enrolled + TIME <= 20")
    if kind == "Imputation":
        last = so_far.groupby("ID")["TIME"].transform("max")
        so_far = so_far.assign(why=np.where((last < 12) & (so_far["enrolled"] + last + 4 <= 20), "dropout", "ongoing"))
        inner = tw.Imputation("DV", events=tw.Intercurrent(reason="why"), **options)
    data = tw.read(so_far, arm="arm")
    expected = (tw.MMRM("DV", df="kenward-roger") if kind == "MMRM" else inner)(data)
    assert tw.GroupSequential(inner)(data, look=1).se == expected.se
    assert (row["look"], row["decision"], row["subjects"]) == (1, "efficacy", so_far["ID"].nunique())
    assert [row["estimate"], row["se"]] == pytest.approx([expected.estimate, expected.se], rel=1e-3)


def test_a_real_look_does_not_take_waiting_patients_for_leavers(course, two_arms):
    so_far = tw.simulate(course, two_arms, 200, seed=1).frame.query("enrolled + TIME <= 20")
    with pytest.raises(tw.InputError, match="still to come"):
        tw.GroupSequential(tw.Imputation("DV", strategy="jump-to-reference"))(so_far, look=1)


def test_a_trial_may_end_at_a_number_of_events(two_arms):
    looks = tw.GroupSequential(tw.LogRank("death"), [0.6, 1], events=50)
    study = tw.power(survival, two_arms.update(times=[60]), {"looks": looks}, 150, 30, **ONE)
    assert set(map(tuple, study.replicates[["look", "events"]].to_numpy())) == {(1, 30), (2, 50)}
    deaths = study.trial(150, 0).frame.query("death == 1").eval("enrolled + TIME").sort_values()
    assert study.replicates["duration"][0] == pytest.approx(deaths.iloc[study.replicates["events"][0] - 1])
    at_twenty = looks(cut(study.trial(150, 0), deaths.iloc[19]))
    assert at_twenty.table["efficacy"].tolist() == pytest.approx([3.356869], abs=1e-5)  # rpact's, at 0.4


@pytest.mark.parametrize(
    ("options", "changes", "n", "message"),
    [
        ({"dates": [5]}, {}, 100, "look at 5 comes before any data"),
        ({"looks": [0.05, 1]}, {}, 40, "before any data"),
        ({"dates": [20]}, {"accrual": None}, 100, "needs accrual="),
        ({"events": 20}, {}, 100, "goes with tw.LogRank"),
    ],
)
def test_looks_that_cannot_be_made_are_named(course, two_arms, options, changes, n, message):
    with pytest.raises(tw.InputError, match=message):
        tw.power(course, two_arms.update(**changes), tw.GroupSequential(tw.MMRM("DV"), **options), n, 2, **ONE)


def test_results_do_not_depend_on_workers_checkpoints_or_dask(course, five_arms, tmp_path):
    from dask.distributed import Client

    finding = tw.MCPMod(tw.MMRM("DV"), shapes={"linear": None, "emax": 25}, delta=-1)
    analyses = {"looks": tw.GroupSequential(finding, futility=0.1), "holm": tw.MultipleTest(tw.MMRM("DV"))}

    def tables(replicates=6, **options):
        study = tw.power(course, five_arms, analyses, 200, replicates, seed=1, **options)
        return [own.to_csv() for own in (study.table, study.looks, study.doses, study.hypotheses, study.replicates)]

    tables(3, workers=1, checkpoint=tmp_path / "study.jsonl")
    with Client(processes=False, n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        assert tables(workers=client) == tables(workers=1) == tables(workers=2, checkpoint=tmp_path / "study.jsonl")


@pytest.mark.parametrize("wait", [0, 9, 99])
@pytest.mark.parametrize("changes", [{}, {"doses": [0, 4], "stopping": 0.4}, {"accrual": None}, {"pilot": 1}])
def test_what_a_simulated_trial_takes_as_known_is_what_its_table_says(course, five_arms, changes, wait):
    if "pilot" in changes:
        design = tw.Design.from_data(tw.simulate(course, five_arms, 30, seed=1), accrual=8)
    else:
        design = five_arms.update(**changes)
    trial = tw.power(course, design, lambda data: 1.0, 40, 1, **ONE).trial(40, 0)
    calendar = Calendar.of(trial, np.random.default_rng(0))
    known = calendar.at(np.sort(calendar.enrolled)[1] + wait)  # at first, some arms have nobody

    def answers(data):
        layout = [data.starts, data.times, data.observation_rows, len(data), data.visit, data.column("Arm")]
        return [*layout, data.scores("dv"), data.numbers("dose"), data.labels("arm"), data.labels("dose")]

    np.testing.assert_equal(answers(known), answers(replace(known, frame=known.frame)))
