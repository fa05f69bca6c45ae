"""The standard model on simulated trials, against the differences that they were simulated with."""

import numpy as np
import pandas as pd
import pytest

import trialwright as tw
from trialwright.workflows.outcomes import OUTCOMES

WEEKS = np.array([0, 1, 2, 4, 8, 12.0])


def trial(effect, patients=400, seed=0):
    """Normal scores with a placebo response whose size varies widely; `effect` is the arms' difference by visit."""
    rng, treated = np.random.default_rng(seed), np.arange(patients)[:, None] % 2
    placebo = rng.normal(-6, 4, (patients, 1)) * (1 - 2 ** (-WEEKS / 2.5))
    y = rng.normal(rng.normal(30, 4, (patients, 1)) + placebo + treated * effect * (WEEKS > 0), 1.5)
    columns = {"id": np.arange(patients).repeat(len(WEEKS)), "week": np.tile(WEEKS, patients), "y": y.ravel()}
    return pd.DataFrame(columns).assign(arm=lambda frame: np.where(frame["id"] % 2, "drug", "placebo"))


def fitted(frame, **options):
    return tw.standard_fit(tw.read(frame, arm="arm"), "y", control="placebo", family="normal", **options)


@pytest.mark.parametrize(
    "effect",
    [0 * WEEKS, 0 * WEEKS - 2, -WEEKS / 2, -4 * (1 - 2 ** (-WEEKS / 2.5))],
    ids=["none", "offset", "growing", "onset"],
)
def test_the_offset_is_the_average_difference_whatever_its_shape(effect):
    row = fitted(trial(effect)).fit.estimates.loc["drug"]
    assert row["estimate"] == pytest.approx(effect[1:].mean(), abs=3 * row["se"])
    assert row["se"] < 0.35


def test_a_constant_offset_alone_misses_an_effect_that_follows_the_placebo_course():
    frame = trial(-4 * (1 - 2 ** (-WEEKS / 2.5)))
    assert fitted(frame, effect="constant").fit.values["drug"] > fitted(frame).fit.values["drug"] + 1


def test_the_course_is_chosen_without_sight_of_the_arms():
    frame = trial(0 * WEEKS - 2, patients=100)
    result, relabelled = fitted(frame), fitted(frame.assign(arm=np.where(frame["id"] < 50, "drug", "placebo")))
    pd.testing.assert_frame_equal(result.candidates, relabelled.candidates)
    assert "shift" in result.fit.values or result.course.startswith("step")
    assert set(result.terms.null) == {name for name in result.fit.values if "drug" in name}
    assert "p-value" not in str(result)


def test_the_unit_of_time_plays_no_part():
    frame = trial(0 * WEEKS - 2, patients=100)
    weeks, seconds = fitted(frame), fitted(frame.assign(week=frame["week"] * 604_800))
    assert seconds.course == weeks.course
    assert seconds.fit.values["drug"] == pytest.approx(weeks.fit.values["drug"], abs=2e-3)


def test_covariates_and_several_arms():
    frame = trial(0 * WEEKS - 2, patients=200).assign(
        sex=lambda f: np.where(f["id"] % 3, "f", "m"), age=lambda f: 40 + f["id"] % 29
    )
    frame = frame.assign(
        y=frame["y"] + 5 * (frame["sex"] == "m") + 0.3 * frame["age"], arm=frame["arm"].mask(frame["id"] == 1, "lone")
    )
    table = fitted(frame, covariates=["SEX", "age"], course="exponential").fit.estimates
    for name, truth in {"beta_sex_m": 5, "beta_age": 0.3, "drug_drug": -2, "drug_lone": -2}.items():
        assert table.loc[name, "estimate"] == pytest.approx(truth, abs=3 * table.loc[name, "se"])
    assert table.loc["drug_lone", "se"] > 4 * table.loc["drug_drug", "se"]


@pytest.mark.parametrize("family", OUTCOMES)
def test_every_family_finds_the_examples_drug_effect(family):
    data, high = tw.example_trial(), 35
    if family in ("bernoulli", "ordinal"):
        width, high = {"bernoulli": (18, 1), "ordinal": (6, 5)}[family]
        data = data.with_columns(score=data.numbers("score") // width)
    scale = (None, None) if family in ("poisson", "negative-binomial") else (0, high)
    result = tw.standard_fit(data, "score", *scale, control="placebo", family=family, course="exponential")
    assert result.fit.converged
    assert result.fit.estimates.loc["drug", "upper"] < 0


def test_without_arms_time_counts_from_each_subjects_first_row():
    frame = trial(0 * WEEKS, patients=60).drop(columns="arm")
    staggered = frame.assign(week=frame["week"] + 3 * frame["id"] + 50)
    first, second = (tw.standard_fit(item, "y", family="normal") for item in (frame, staggered))
    assert second.fit.loglik == pytest.approx(first.fit.loglik)
    assert "shift" not in second.fit.values


def test_progress_is_printed_on_request_and_apart_from_the_result(capsys):
    for progress, expected in ((None, ""), (True, "Fitting the linear time course\n")):
        tw.standard_fit(tw.example_trial(), "score", 0, 35, control="placebo", course="linear", progress=progress)
        assert capsys.readouterr() == ("", expected)


def test_a_baseline_and_one_visit():
    """The estimate is then that of an analysis of covariance, if the variances at the two visits are equal."""
    frame = trial(0 * WEEKS - 2).query("week <= 1")
    wide = frame.pivot(index="id", columns="week", values="y")
    design = np.column_stack([np.ones(len(wide)), wide[0], wide.index % 2])
    result = fitted(frame)
    assert result.course == "constant"
    assert result.fit.values["drug"] == pytest.approx(np.linalg.lstsq(design, wide[1])[0][2], abs=0.02)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda frame: frame.query("week > 0").assign(base=frame["id"]), {}, "has no baseline.*--baseline"),
        (lambda frame: frame.replace("placebo", "usual"), {"control": None}, "one of drug, usual"),
        (lambda frame: frame, {"control": "sham"}, "placebo"),
        (lambda frame: frame.query("arm == 'placebo'"), {}, "in the control arm and in another"),
        (lambda frame: frame, {"family": None}, "Declare the range"),
        (lambda frame: frame, {"family": "nromal"}, "Did you mean 'normal'"),
        (lambda frame: frame, {"course": "exponentail"}, "Did you mean 'exponential'"),
        (lambda frame: frame, {"covariates": ["arm"]}, "cannot be a covariate"),
        (lambda frame: frame.assign(y=3), {}, "nothing to model"),
    ],
)
def test_mistakes_are_named(change, options, message):
    data = tw.read(change(trial(0 * WEEKS, patients=10)), arm="arm")
    with pytest.raises(tw.InputError, match=message):
        tw.standard_fit(data, "y", **{"control": "placebo", "family": "normal"} | options)


def test_a_variance_that_the_data_hardly_see_does_not_inflate_the_drugs_error(trial_file):
    """In theory the adjustment adds at most the Hessian's variance. The fit without that variance is as likely."""
    data = tw.read(trial_file("schizophrenia.csv"), time="Week", arm="TxDrug")
    options = {"family": "ordinal", "course": "exponential with drift", "effect": "average"}
    fit = tw.standard_fit(data, "imps79o", 1, 4, **options).fit
    without = tw.fit(fit.model.fix(sd_drift=0), data, errors="adjusted")
    most = np.diag(fit.covariance("sandwich") + fit.covariance("hessian"))
    assert (np.diag(fit.covariance("adjusted")) <= most * (1 + 1e-9)).all()
    assert without.loglik == pytest.approx(fit.loglik, abs=0.1)
    assert fit.standard_errors["drug"] == pytest.approx(without.standard_errors["drug"], rel=0.3)
