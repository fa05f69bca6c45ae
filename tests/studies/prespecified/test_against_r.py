"""The expected values are those of R's mmrm 0.3.18 and emmeans, by from_r.R unless they are written out."""

import numpy as np
import pytest

import trialwright as tw
from trialwright.studies.analyses.mmrm.covariances import STRUCTURES

METHODS = ["satterthwaite", "kenward-roger", "sandwich"]
PLAN = {"control": "TAU", "formula": "baseline + drug + length + treatment * month"}


def assert_rows(table, expected):
    for name, values in expected.items():
        assert table[name].tolist() == pytest.approx(
            np.atleast_1d(values), rel=1e-3 if name == "df" else 1e-4, abs=1e-4
        )


@pytest.fixture(scope="module")
def trial(blues):
    return tw.read(blues)


@pytest.mark.parametrize("by", ["shared", "by-arm"])
@pytest.mark.parametrize("covariance", STRUCTURES)
def test_every_covariance_by_every_method(trial, from_r, covariance, by):
    for df in METHODS:
        result = tw.MMRM("bdi", **PLAN, covariance=covariance, covariance_by_arm=by == "by-arm", df=df)(trial)
        estimate, se, degrees, deviance, aic = from_r[f"{covariance} {by} {df}"]
        assert_rows(result.table[-1:], {"estimate": estimate, "se": se, "df": degrees})
        assert [-2 * result.loglik, result.aic] == pytest.approx([deviance, aic], abs=1e-3)


@pytest.mark.parametrize("weights", ["equal", "observed"])
def test_least_squares_means(trial, from_r, weights):
    result = tw.MMRM("bdi", **PLAN, df="kenward-roger", weights=weights)(trial)
    assert_rows(result.means, from_r[weights])
    assert result.covariance_matrix.to_numpy() == pytest.approx(np.array(from_r["matrix"]), rel=1e-4)


def test_the_change_in_a_mean_is_the_mean_of_the_change(blues):
    later = blues.query("month > 0").eval("gain = bdi - before").drop(columns="bdi")
    change = tw.MMRM("gain", control="TAU", formula=PLAN["formula"].replace("baseline", "before"))(later)
    assert tw.MMRM("bdi", **PLAN)(blues).means["change"].tolist() == pytest.approx(change.means["estimate"].tolist())


def test_subgroups(trial, from_r):
    result = tw.MMRM("bdi", **PLAN, df="kenward-roger")(trial)
    found = result.subgroups("length", "before >= 25")
    assert found.table["subgroup"].tolist() == ["", "<6m", ">6m", "< 25", ">= 25"]
    assert found.table["estimate"][0] == pytest.approx(result.estimate)
    assert_rows(found.table[1:3], from_r["subgroups"]["within"])
    assert_rows(found.tests[:1], from_r["subgroups"]["interaction"])
    assert found.table.groupby("by")[["n", "control_n"]].sum().to_numpy().tolist() == [[52, 45]] * 3


@pytest.mark.parametrize("df", METHODS)
def test_four_arms(chicks, from_r, df):
    def analysed(**options):
        return tw.MMRM("weight", "diet", 1, formula="baseline + diet * day", df=df, **options)(chicks)

    result, expected = analysed(), from_r[df]
    assert_rows(result.table.query("visit == '21'"), expected["last"])
    assert_rows(analysed(at="average").table.query("visit == 'average'"), expected["average"])
    assert_rows(result.trend({1: 0, 2: 10, 3: 20, 4: 40}).table, expected["trend"])
    assert_rows(result.contrast({(3, 21): 1, (1, 21): -1, (3, 6): -1, (1, 6): 1}).table, expected["growth"])

    together = result.contrast([{arm: 1, 1: -1} for arm in (2, 3, 4)])
    assert {**together.extras, "p_value": together.p_value} == pytest.approx(expected["together"], rel=1e-3)
    assert result.p_value == pytest.approx(together.p_value)

    # emmeans rounds the degrees of freedom down, and integrates to about 0.001.
    dunnett = analysed(adjust="dunnett")
    rows = dunnett.table.query("visit == '21'")
    assert rows["adjusted_p_value"].tolist() == pytest.approx(expected["dunnett"]["p_value"], abs=1e-3)
    assert rows["adjusted_lower"].tolist() == pytest.approx(expected["dunnett"]["lower"], abs=0.01 * rows["se"].max())
    assert dunnett.p_value == rows["adjusted_p_value"].min()


@pytest.mark.parametrize(
    ("covariance", "estimate", "se", "df", "deviance"),
    [
        ("unstructured", 4.398457, 1.680545, 133.39, None),
        ("unstructured by arm", 4.503671, 1.674474, 132.93, 3378.688),
        ("toeplitz", 4.175175, 1.150286, 506.56, 3520.644),
        ("heterogeneous-toeplitz", 4.340265, 1.696560, 132.44, 3397.131),
        ("ar1", 4.097715, 1.156879, 504.94, 3525.079),
        ("heterogeneous-ar1", 4.112086, 1.702305, 131.17, 3404.219),
        ("compound-symmetry", 4.217793, 1.148140, 518.76, 3522.043),
        ("heterogeneous-compound-symmetry", 4.351546, 1.693802, 132.99, 3398.001),
        ("antedependence", 4.090197, 1.200179, 378.96, 3504.642),
        ("heterogeneous-antedependence", 4.202355, 1.684690, 131.97, 3393.097),
    ],
)
def test_fev(trial_file, covariance, estimate, se, df, deviance):
    data, (name, *by_arm) = tw.read(trial_file("fev.csv")), covariance.split()
    plan = {"control": "PBO", "formula": "RACE + SEX + ARMCD * AVISIT", "covariance": name}
    result = tw.MMRM("FEV1", **plan, covariance_by_arm=bool(by_arm))(data)
    assert_rows(result.table[-1:], {"estimate": estimate, "se": se, "df": df})
    if deviance:
        assert -2 * result.loglik == pytest.approx(deviance, abs=1e-3)
    else:
        assert tw.MMRM("FEV1", **plan, df="kenward-roger")(data).se == pytest.approx(1.693408, rel=1e-4)


def test_the_cdisc_pilot(trial_file):
    data = tw.read(trial_file("cdisc_adas.csv"), population="EFFFL", factors="SITEGR1")
    plan = {"formula": "SITEGR1 + (baseline + TRTP) * visit", "df": "kenward-roger"}
    rows = tw.MMRM("ACTOT", **plan)(data).table.query("visit == 'Week 24'").sort_values("arm")
    assert_rows(rows, {"estimate": [-0.828198, -0.593896], "se": [1.070692, 1.016785], "df": [167.45, 166.15]})
    means = tw.MMRM("ACTOT", **plan, at="average")(data).means.query("visit == 'average'").sort_values("arm")
    assert means["change"].tolist() == pytest.approx([1.55, 1.13, 1.51], abs=0.005)
    assert means["se"].tolist() == pytest.approx([0.493, 0.555, 0.524], abs=0.0005)


def test_the_cdisc_pilots_own_table(trial_file):
    """Its Table 14-3.02, with the last score carried forward."""
    data = tw.read(trial_file("cdisc_cibic.xpt"), population="EFFFL", factors="SITEGR1", imputed=True)
    rows = tw.ANCOVA("CIBICVAL", formula="SITEGR1 + TRTP", at=24)(data).table.sort_values("arm")
    assert rows["p_value"].tolist() == pytest.approx([0.799, 0.489], abs=5e-4)
    assert rows["df"].tolist() == pytest.approx([221, 221])
