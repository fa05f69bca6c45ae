import json

import numpy as np
import pandas as pd
import pytest

import trialwright as tw
from trialwright.output.text import to_json

SCORES = {"A": (0, 30), "B": (0, 4), "C": (0, 40)}
CUTS = [-0.6, -0.1, 0.3, 0.8]


@tw.model
def truth(m, time, TRT):
    latent = (
        m.individual("base", 0.2, sd=0.4) + m.individual("response", -0.4, sd=0.3) * time / 6 - 0.3 * TRT * (time > 0)
    )
    return {
        "A": tw.BoundedInteger(latent, 0.2, 0, 30),
        "B": tw.BoundedInteger(-latent, 0.35, 0, 4, CUTS),
        "C": tw.BoundedInteger(latent, 0.25, 0, 40, np.linspace(-1.2, 3.5, 40)),
    }


@pytest.fixture(scope="module")
def data():
    arms = {"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}
    return tw.simulate(truth, tw.Design(arms, {"A": [0, 2, 4, 6], "B": [1, 5], "C": [0, 6]}), 200, seed=1)


@pytest.fixture(scope="module")
def joint(data):
    return tw.joint_fit(data, SCORES, control="placebo", course="linear")


def test_recovers_the_values_simulated_from(joint):
    expected = {"drug": -0.3, "sd_base": 0.4, "noise_A": 0.2, "noise_B": 0.35, "noise_C": 0.25}
    expected = pd.Series(expected | {f"cut_B_{k + 1}": cut for k, cut in enumerate(CUTS)})
    found = joint.fit.estimates.loc[expected.index]
    assert joint.fit.status.kind == "converged"
    assert (abs(found["estimate"] - expected) < 3 * found["se"]).all()
    assert joint.scales["reverse"].tolist() == [False, True, False]
    assert joint.scales["cutpoints"].tolist() == ["fixed", "free", "smooth"]
    walk = tw.crosswalk(joint, "A", "C").cutpoints.loc["C"].loc[1:16]
    assert (abs(walk["estimate"] - np.linspace(-1.2, 3.5, 40)[:16]) < 3 * walk["se"]).all()


def test_prints_and_summarises(joint):
    assert "Scales, on the latent scale of A" in str(joint)
    assert "Difference from arm placebo" in str(joint)
    assert json.loads(to_json(joint.summary()))["scales"]["B"]["reverse"] is True


def test_recoding_a_scale_the_other_way_changes_nothing_else(data, joint):
    turned = tw.joint_fit(data.with_columns(B=4 - data.observed("B")), SCORES, control="placebo", course="linear")
    assert not turned.scales["reverse"].any()
    assert turned.fit.loglik == pytest.approx(joint.fit.loglik, abs=0.01)


def test_own_levels_find_a_lasting_deviation(data):
    lasting = np.random.default_rng(1).integers(0, 8, 200)[data.row_subjects]
    data = data.with_columns(C=data.observed("C") + lasting)
    scores = {"A": (0, 30), "C": (0, 50)}
    fit = tw.joint_fit(data, scores, control="placebo", course="linear", own_levels=True, method="laplace").fit
    assert fit.values["sd_level_C"] / fit.values["noise_C"] == pytest.approx(lasting.std() * 4.7 / 39 / 0.25, rel=0.25)


def test_antidepressant_converges_although_many_categories_are_empty(trial_file):
    frame = pd.read_csv(trial_file("antidepressant.csv"))
    frame["week"] = frame["VISIT"].map({4: 1, 5: 2, 6: 4, 7: 6})
    data = tw.read(frame, time="week", arm="THERAPY", baseline={"HAMDTL17": "BASVAL"})
    scores = {"HAMDTL17": "hamd-17", "HAMATOTL": "hama", "PGIIMP": "pgi-i"}
    smooth, free = (
        tw.joint_fit(data, scores, control="PLACEBO", course="exponential", covariates=["GENDER"], cutpoints=kind).fit
        for kind in ("auto", "free")
    )
    assert smooth.status.kind == "converged"
    assert smooth.estimates["se"].notna().all()
    assert free.converged
    assert free.estimates["se"].isna().sum() == 57 - frame["HAMATOTL"].nunique()
    assert free.loglik > smooth.loglik
    assert free.values["drug"] == pytest.approx(smooth.values["drug"], abs=0.1 * smooth.standard_errors["drug"])


def test_paquid_runs_both_ways_without_arms(trial_file):
    data = tw.read(trial_file("paquid.csv"), time="age")
    joint = tw.joint_fit(data, {"MMSE": "mmse", "CESD": "cesd"}, course="linear")
    assert joint.fit.converged
    assert joint.scales.loc["CESD", "reverse"]
    assert "CESD is only weakly related" in str(joint)
    # New data count time as the fit did, from each subject's first row.
    own, again = (
        tw.predict_scales(joint, rows, "CESD").table["mean"] for rows in (None, data.take_subjects(range(20)))
    )
    assert again.to_numpy() == pytest.approx(own[again.index].to_numpy(), abs=0.02)


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        ({"A": (0, 30)}, {}, "two scores or more"),
        (["A", "B"], {}, "with their ranges"),
        ({"A": (0, 30), "B": (None, None)}, {}, "Declare the range of B"),
        ({"A": (0, 30), "B": (0, 3)}, {}, "B is 4"),
        ({"A": (0, 30), "B": (0, 4.5)}, {}, "whole numbers"),
        ({"A": (0, 30), "a": (0, 30)}, {}, "twice"),
        ({"TRT": (0, 1), "A": (0, 30)}, {}, "two categories"),
        (SCORES, {"covariates": ["c"]}, "C cannot be a covariate"),
        (SCORES, {"reverse": ["A"]}, "after the first"),
        (SCORES, {"cutpoints": "fixed"}, "cutpoints= is"),
    ],
)
def test_mistakes(data, scores, options, message):
    with pytest.raises(tw.InputError, match=message):
        tw.joint_fit(data, scores, control="placebo", **options)


def test_scales_of_different_subjects_cannot_be_tied(data):
    odd = data.row_subjects % 2 == 1
    apart = data.with_columns(A=np.where(odd, data.observed("A"), np.nan), B=np.where(odd, np.nan, data.observed("B")))
    with pytest.raises(tw.InputError, match="Too few subjects have both A and B"):
        tw.joint_fit(apart, SCORES, control="placebo")
