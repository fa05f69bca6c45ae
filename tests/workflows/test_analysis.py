"""The whole analysis, on the shipped simulated trial and on published ones."""

import json

import numpy as np
import pandas as pd
import pytest

import trialwright as tw
from trialwright.output.text import to_json
from trialwright.studies.analyses.visit_scores import arms_of
from trialwright.workflows.analysis.choice import choose_model
from trialwright.workflows.analysis.effects import Comparison
from trialwright.workflows.analysis.missing import sensitivity_of
from trialwright.workflows.schedule import Schedule

QUICK = {"permutations": 19, "replicates": 50, "workers": 1}


@pytest.fixture(scope="module")
def trial():
    return tw.example_trial()


@pytest.fixture(scope="module")
def analysis(trial):
    return tw.analyze(trial, "score", 0, 35, control="placebo", course="exponential", **QUICK)


@tw.model
def own(m, time, arm):
    effect = m.parameter("drug", 0.0) * (arm == "active") + m.individual("response", -0.2)
    latent = m.individual("base", 0.0) + tw.curves.exponential(time, effect, m.parameter("half_life", 2, lower=0))
    return {"score": tw.BoundedInteger(latent, m.parameter("noise", 0.3, lower=0), low=0, high=35)}


def test_every_choice_is_the_same_whatever_the_arms(trial):
    arms = trial.frame["arm"].to_numpy()[trial.starts[:-1]]
    shuffled = trial.with_columns(arm=np.random.default_rng(0).permutation(arms)[trial.row_subjects])
    first, second = (choose_model(data, "score", 0, 35, control="placebo") for data in (trial, shuffled))
    for table in ("candidates", "families", "noises"):
        pd.testing.assert_frame_equal(getattr(first, table), getattr(second, table))
    assert first.blind.values == second.blind.values
    assert set(first.families.index) == {"bounded-integer", "ordinal", "normal"}
    assert abs(first.fit.values["drug"]) > 3 * abs(second.fit.values["drug"])


def test_varying_noise_is_found_last_and_drops_no_term():
    @tw.model
    def truth(m, time):
        latent = m.individual("base", 0, 0.4) + m.individual("response", -0.4) * (time > 0)
        latent += m.random("drift", 0.3) * time / 6
        return {"DV": tw.BoundedInteger(latent, m.individual("noise", 0.2, 0.6, lower=0), low=0, high=10)}

    data = tw.simulate(truth, tw.Design(arms={"all": tw.Arm()}, times=range(7)), n=100, seed=1).frame.drop(
        columns="arm"
    )
    chosen = choose_model(data, "DV", 0, 10, course="step with drift")
    assert chosen.noises.index[0] == "varies between subjects"
    assert {"sd_noise", "sd_drift", "sd_response"} <= set(chosen.fit.model.estimated)


def test_the_parts_are_those_of_the_separate_calls(analysis, trial):
    table = analysis.effects["score"].table
    np.testing.assert_allclose(table["mmrm_estimate"], tw.MMRM("score")(trial).table["estimate"], atol=1e-6)
    np.testing.assert_allclose(table["estimate"], (regression := tw.VisitRegression("score")(trial)).table["estimate"])
    assert (analysis.p_value, analysis.test.p_value) == (regression.p_value, 1 / 20)
    assert analysis.checks.failed() == []
    summary = json.loads(to_json(analysis.summary()))
    assert (summary["test"]["p_value"], summary["family"], len(summary["data_hash"])) == (0.05, "bounded-integer", 64)


def test_jump_to_reference_and_the_tipping_point_are_shown_if_over_a_tenth_leave(analysis, trial):
    jump, tipping = tw.Imputation("score", strategy="jump-to-reference")(trial), tw.Imputation("score")(trial)
    row = analysis.sensitivity["score"].table.iloc[-1]
    assert [row["estimate"], row["se"]] == pytest.approx([jump.estimate, jump.se])
    assert tipping.tipping_point().sentence in str(analysis)

    stayed = trial.frame.groupby("id").filter(lambda rows: rows["week"].max() == 24)
    ids = stayed["id"].unique()[:90]
    for leavers, shown in ((9, False), (10, True)):
        rows = stayed[stayed["id"].isin(ids) & ~(stayed["id"].isin(ids[:leavers]) & (stayed["week"] == 24))]
        data = tw.read(rows, arm="arm")
        comparison = Comparison(Schedule.of(data, "score", None), arms_of(data, None, None))
        assert (sensitivity_of(comparison, []) is not None) == shown


def test_a_stated_shape_makes_the_effect_the_models(trial):
    result = tw.analyze(trial, "score", 0, 35, course="exponential", effect="constant", **QUICK)
    np.testing.assert_allclose(
        result.effects["score"].table["estimate"], tw.treatment_effect(result.choice).table["estimate"]
    )
    assert "presume the model" in str(result)


def test_observed_means_and_dropout_are_those_of_pandas(analysis, trial):
    rows = trial.frame.dropna(subset="score")
    expected = rows.groupby([rows["arm"] == "active", "week"])["score"].agg(["size", "mean", "std"])
    np.testing.assert_allclose(analysis.observed["score"][["subjects", "mean", "sd"]], expected)
    last = rows.groupby(["arm", "id"])["week"].max()
    assert analysis.dropout["left"].to_dict() == (last < 24).groupby("arm").sum().to_dict()
    assert "assume that dropout is at random" in str(analysis)


def test_a_model_of_ones_own_has_its_null_found(trial):
    result = tw.analyze(trial, model=own, **QUICK)
    assert result.choice is None
    assert result.test.degrees == 1
    assert result.test.statistic == pytest.approx(
        2 * (result.fit.loglik - tw.fit(own.fix(drug=0), trial).loglik), abs=0.1
    )


def test_a_model_that_ignores_the_arms_says_what_is_missing(trial):
    blind = tw.model(lambda m: {"score": tw.Normal(m.individual("mean", 15, 4), m.parameter("sd", 3, lower=0))})
    result = tw.analyze(tw.fit(blind, trial), **QUICK)
    assert (result.effects, result.p_value) == ({}, None)
    assert "uses neither arm" in str(result)
    assert "--null" in str(result)


def test_an_observational_study_has_an_effect_and_no_p_value(analysis):
    result = tw.analyze(analysis.choice, observational=True, **QUICK)
    assert result.p_value is None
    assert len(result.effects["score"].table) == 6
    assert "confounding" in str(result)


def test_several_scores_each_get_an_effect(trial):
    noise = np.random.default_rng(0).normal(0, 4, len(trial))
    data = trial.with_columns(bother=np.clip((trial.observed("score") + noise) // 8, 0, 3))
    result = tw.analyze(data, {"score": (0, 35), "bother": (0, 3)}, control="placebo", course="step", **QUICK)
    assert list(result.effects) == list(result.checks.predictive) == ["score", "bother"]
    np.testing.assert_allclose(
        result.effects["bother"].table["estimate"], tw.VisitRegression("bother")(data).table["estimate"]
    )
    smooth = tw.analyze(data, {"score": (0, 35), "bother": (0, 3)}, course="step", effect="average", **QUICK)
    assert (smooth.effects["bother"].table["upper"] < 0).all()
    assert "share one latent effect" in str(smooth)


def test_a_score_that_has_little_to_do_with_the_first_is_a_caution(trial):
    data = trial.with_columns(other=np.random.default_rng(0).binomial(3, 0.4 + 0.2 * (trial.observed("score") > 18)))
    options = {"control": "placebo", "course": "step", "method": "laplace", "observational": True}
    result = tw.analyze(data, {"score": (0, 35), "other": (0, 3)}, **options, **QUICK)
    assert "other is only weakly related" in str(result)


def test_one_score_can_go_by_the_name_of_its_scale(trial, analysis):
    result = tw.analyze(trial, {"score": "ipss"}, control="placebo", course="exponential", **QUICK)
    assert result.fit.loglik == analysis.fit.loglik


@pytest.mark.parametrize(
    ("options", "message"), [({"control": "active"}, "another control"), ({"high": 3}, "as it is")]
)
def test_an_option_that_a_fit_cannot_follow_is_refused(analysis, options, message):
    with pytest.raises(tw.InputError, match=message):
        tw.analyze(analysis.choice, **options, **QUICK)


def test_empty_categories_of_the_chosen_family_are_no_caution(trial):
    data = trial.with_columns(score=np.minimum(trial.observed("score") // 7, 3))
    result = tw.analyze(data, "score", 0, 6, control="placebo", course="step", family="ordinal", **QUICK)
    assert "nobody scored" in result.fit.status
    assert "nobody scored" not in str(result)


def test_a_window_keeps_the_nearest_score():
    times = {k: [0, 7, 14] if k else [0, 7, 8, 14] for k in range(30)}
    rows = pd.DataFrame([(k, time, 10 + time) for k, own in times.items() for time in own], columns=["ID", "day", "DV"])
    schedule = Schedule.of(tw.read(rows), "DV", None)
    assert set(schedule.by_visit.frame["DV"]) == {10, 17, 24}
    assert "leaves out 1 score" in schedule.notes[-1]


def test_the_antidepressant_trial_shows_mmrm_at_week_6(trial_file):
    """The reference is nlme::gls, by REML: -2.8018 (1.1140)."""
    data = tw.read(trial_file("antidepressant.csv"), time="RELDAYS", arm="THERAPY", baseline={"HAMDTL17": "BASVAL"})
    options = {"control": "PLACEBO", "visit": "VISIT", "course": "exponential with drift", "observational": True}
    last = tw.analyze(data, "HAMDTL17", 0, 52, **options, **QUICK).effects["HAMDTL17"].table.iloc[-1]
    assert (last["mmrm_estimate"], last["mmrm_se"]) == pytest.approx((-2.8018, 1.1140), abs=1e-3)
    assert last["mmrm_lower"] < last["estimate"] < last["mmrm_upper"]


def test_a_few_yes_no_scores_get_a_random_level_alone(trial_file):
    """With a course for each subject too, this trial's standard deviations run past 100 logits."""
    rows = pd.read_csv(trial_file("toenail.csv")).assign(y=lambda rows: (rows["outcome"] != "none or mild") * 1)
    data = tw.read(rows, subject="patientID", time="time", arm="treatment")
    fit = choose_model(data, "y", 0, 1, control="itraconazole", course="exponential with drift").fit
    assert fit.values["sd_response"] == 0
    assert 3 < fit.values["sd_base"] < 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name the score"),
        ({"score": "score", "model": own}, "Leave out score"),
        ({"score": "score", "low": 0, "high": 35, "at": 5}, "no level '5'"),
        ({"model": own, "visit": "wek"}, "Did you mean 'week'"),
        ({"model": own, "null": {"drgu": 0}}, "Did you mean 'drug'"),
        ({"model": own, "permutations": 5}, "from 19 to"),
        ({"model": own, "permutatoins": 5}, "Did you mean 'permutations'"),
    ],
)
def test_mistakes_are_named(trial, options, message):
    with pytest.raises(tw.InputError, match=message):
        tw.analyze(trial, **options)
