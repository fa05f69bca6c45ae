"""What real trials bring to `tw.analyze`, and to the standard model: simulated by NumPy, and published."""

import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialwright as tw
from benchmarks.trial_scenarios import SCENARIOS
from trialwright.cli.main import main
from trialwright.output.text import to_json
from trialwright.workflows.outcomes import Scale
from trialwright.workflows.schedule import Schedule
from trialwright.workflows.visit_fit import visit_fit

QUICK = {"permutations": 19, "replicates": 20}


def rows_of(name, n=90, seed=0):
    return SCENARIOS[name].trial(np.random.default_rng(seed), n).drop(columns="time")


def analysed(rows, low=0, high=52, **options):
    return tw.analyze(tw.read(rows, arm="arm"), "y", low, high, **QUICK | options)


def all_text(analysis, folder):
    """What it prints and what its report says, none of which may be about a missing number."""
    analysis.report(folder / "report.html")
    text = str(analysis) + re.sub(
        r"<style>.*?</style>|<[^>]+>", " ", (folder / "report.html").read_text("utf-8"), flags=re.S
    )
    assert not re.search(r"\bnan\b|\binf\b|0\.00 to 0\.00", text, re.I)
    json.loads(to_json(analysis.summary()))
    return text


@pytest.mark.parametrize(
    ("at", "weeks"), [(None, [8]), (4, [4]), ("week 4", [4]), ("average", [1, 2, 4, 6, 8]), ([6, 8], [6, 8])]
)
def test_the_primary_contrast_is_ancova_at_the_visits_asked_for(at, weeks):
    """With complete data, by NumPy's least squares."""
    rows = rows_of("late")
    wide = rows.pivot(index=["id", "arm"], columns="week", values="y")
    terms = np.column_stack([wide.index.get_level_values("arm") == "drug", wide[0], np.ones(len(wide))])
    analysis = analysed(rows, at=at)
    primary = analysis.effects["y"].primary.iloc[0]
    assert primary["estimate"] == pytest.approx(np.linalg.lstsq(terms, wide[weeks].mean(axis=1))[0][0])
    assert analysis.p_value == pytest.approx(2 * stats.t.sf(abs(primary["estimate"]) / primary["se"], primary["df"]))
    assert str(analysis).index("Primary contrast") < str(analysis).index("at any time")


def test_strata_and_factors_adjust_the_estimate_as_groups():
    rows = rows_of("late").assign(site=lambda rows: np.array([701, 703, 900])[rows["id"] // 2 % 3])
    rows["y"] += 8 * (rows["site"] == 703) * (rows["week"] > 0)
    last, first = rows.query("week == 8"), rows.query("week == 0")
    terms = np.column_stack([last["arm"] == "drug", first["y"], pd.get_dummies(last["site"])]).astype(float)
    expected = np.linalg.lstsq(terms, last["y"])[0][0]
    for options in ({"strata": ["site"]}, {"covariates": ["site"], "factors": ["site"]}):
        last = analysed(rows, **options).effects["y"].table.iloc[-1]
        assert (last["estimate"], last["mmrm_estimate"]) == pytest.approx((expected, expected))


def test_a_trial_needs_no_baseline_unless_a_column_looks_like_one(tmp_path):
    rows = rows_of("late")
    later = rows.query("week > 0")
    means = later.query("week == 8").groupby("arm")["y"].mean()
    analysis = analysed(later)
    assert analysis.effects["y"].primary["estimate"][0] == pytest.approx(means["drug"] - means["placebo"])
    all_text(analysis, tmp_path)
    standard = tw.standard_fit(tw.read(later, arm="arm"), "y", 0, 52, course="linear")
    assert tw.treatment_effect(standard).table["estimate"].iloc[-1] == pytest.approx(
        means["drug"] - means["placebo"], abs=0.3
    )
    for name in ("BASE", "BASVAL", "y_baseline"):
        with pytest.raises(tw.InputError, match=f"--baseline {name}"):
            analysed(later.assign(**{name: later["id"] % 9}))


@pytest.mark.parametrize("columns", [["id", "arm", "y"], ["id", "arm", "week", "y"]])
def test_one_visit_is_welchs_test(columns, tmp_path):
    rows = rows_of("late").query("week == 8")[columns]
    expected = stats.ttest_ind(*(own for _, own in rows.groupby("arm")["y"]), equal_var=False)
    analysis = analysed(rows)
    assert analysis.p_value == pytest.approx(expected.pvalue)
    all_text(analysis, tmp_path)
    standard = tw.standard_fit(tw.read(rows, arm="arm"), "y", family="normal")
    assert standard.fit.values["drug"] == pytest.approx(-rows.groupby("arm")["y"].mean().diff().iloc[1], abs=1e-3)


def test_a_few_prorated_totals_keep_the_scale_whole_and_count_as_they_are():
    rows = rows_of("late")
    rows.loc[rows.index[5::60], "y"] += 0.4
    analysis = analysed(rows)
    assert "bounded-integer" in analysis.choice.families.index
    last = analysis.effects["y"].table.iloc[-1]
    assert last["estimate"] == pytest.approx(tw.ANCOVA("y")(tw.read(rows, arm="arm")).estimate)
    assert tw.standard_fit(tw.read(rows, arm="arm"), "y", 0, 52, course="linear").fit.converged


@pytest.mark.parametrize("low", [0, 1])
def test_yes_no_scores_get_a_risk_difference_and_an_odds_ratio(low, tmp_path):
    rows = rows_of("binary", 200).query("week > 0")
    risks = rows.query("week == 8").groupby("arm")["y"].mean()
    analysis = analysed(rows.assign(y=rows["y"] + low), low, low + 1)
    primary, odds = analysis.effects["y"].primary.iloc[0], risks / (1 - risks)
    assert (primary["estimate"], primary["ratio"]) == pytest.approx(
        (risks["drug"] - risks["placebo"], odds["drug"] / odds["placebo"])
    )
    text = all_text(analysis, tmp_path)
    assert "odds ratio" in text
    assert f"{risks['drug']:.1%} of 100" in text
    assert "in points" not in text


@pytest.mark.parametrize("options", [{"exposure": "at_risk"}, {"family": "poisson"}, {"low": 0, "high": np.inf}])
def test_counts_get_a_rate_ratio(options, tmp_path):
    """The drug's subjects are followed for half as long, which only an exposure allows for."""
    rows = (
        rows_of("counts", 120).query("week == 1").assign(at_risk=lambda rows: np.where(rows["arm"] == "drug", 14, 28))
    )
    means = rows.groupby("arm")["y"].mean()
    analysis = analysed(rows, **{"low": None, "high": None} | options)
    expected = means["drug"] / means["placebo"] * (2 if "exposure" in options else 1)
    assert analysis.effects["y"].primary["ratio"][0] == pytest.approx(expected, rel=1e-4)
    text = all_text(analysis, tmp_path)
    assert "rate ratio" in text
    assert "points" not in text


def test_the_standard_model_takes_an_exposure():
    rows = rows_of("counts", 300).assign(
        at_risk=lambda rows: np.where((rows["arm"] == "drug") & (rows["week"] > 0), 14, 28)
    )
    plain, exposed = (
        tw.standard_fit(tw.read(rows, arm="arm"), "y", family="poisson", course="step", **options).fit.values["drug"]
        for options in ({}, {"exposure": "at_risk"})
    )
    assert exposed - plain == pytest.approx(np.log(2), abs=0.01)


@pytest.mark.parametrize("baseline", [True, False])
def test_an_arm_with_no_score_after_baseline_has_no_estimate_and_the_others_keep_theirs(baseline, tmp_path):
    rows = rows_of("three arms")
    rows["y"] = rows["y"].mask((rows["arm"] == "high dose") & (rows["week"] > 0) | (rows["week"] == 0) & (not baseline))
    analysis, alone = analysed(rows), analysed(rows.query("arm != 'high dose'"))
    columns, table = ["estimate", "se", "mmrm_estimate"], analysis.effects["y"].table
    assert table.query("arm == 'high dose'")[columns].isna().all(axis=None)
    np.testing.assert_allclose(table.query("arm == 'drug'")[columns], alone.effects["y"].table[columns], rtol=1e-6)
    assert analysis.p_value == pytest.approx(alone.p_value)
    assert "high dose has no score after baseline" in all_text(analysis, tmp_path)


@pytest.mark.parametrize(
    "kept",
    [
        "arm != 'high dose' or week < 8",
        "arm != 'placebo' or week < 8",
        "arm != 'high dose' or id == 2",
        "week != 4 or id < 4",
        "id < 9",
        "week > 0 or id % 5 > 0",
    ],
)
def test_thin_data_give_what_can_be_estimated(kept, tmp_path):
    analysis = analysed(rows_of("three arms").assign(visit=lambda rows: rows["week"]).query(kept), visit="visit")
    assert analysis.effects["y"].table.query("time == 1")["se"].between(0.3, 10).all()
    all_text(analysis, tmp_path)


def test_a_visit_with_no_events_has_no_estimate_and_an_arm_with_none_no_ratio(tmp_path):
    rows = rows_of("binary")
    rows["y"] *= (rows["week"] > 1) & ((rows["week"] > 2) | (rows["arm"] == "drug"))
    analysis = analysed(rows, 0, 1)
    table = analysis.effects["y"].table
    assert table["estimate"].isna().tolist() == [True, False, False, False, False]
    assert table["ratio"].isna().tolist() == [True, True, False, False, False]
    all_text(analysis, tmp_path)


def test_no_interval_is_cut_off_in_the_figure():
    rows = rows_of("three arms").query("arm != 'high dose' or id < 12")
    analysis = analysed(rows)
    table = analysis.effects["y"].table
    for panel in analysis.plot().axes[1:3]:
        low, high = panel.get_ylim()
        assert (
            low < table[["lower", "mmrm_lower"]].min(axis=None) < table[["upper", "mmrm_upper"]].max(axis=None) < high
        )


def test_a_diary_is_compared_in_windows_or_by_a_smooth_effect():
    """The drug lowers every day's score by 1."""
    generator, days = np.random.default_rng(0), np.arange(61)
    rows = pd.DataFrame({"id": np.arange(40).repeat(61), "day": np.tile(days, 40)})
    rows["arm"] = np.where(rows["id"] % 2, "drug", "placebo")
    rows["y"] = generator.normal(generator.normal(5, 1, 40)[rows["id"]] - rows["id"] % 2 * (rows["day"] > 0), 1)
    for effect in ("free", "constant"):
        effects = analysed(rows, None, None, family="normal", effect=effect, at="average").effects["y"]
        assert (effects.model is None) == (effect == "free")
        assert effects.primary["estimate"][0] == pytest.approx(-1, abs=3 * effects.primary["se"][0])


@pytest.mark.parametrize("name", ["late", "binary", "dropout"])
def test_the_standard_model_follows_the_effect_at_every_visit(name):
    """A smooth effect is 0.6 points off on the first and third of these, and 0.11 in risk on the second."""
    scenario, data = SCENARIOS[name], tw.read(rows_of(name, 1500), arm="arm")
    table = tw.treatment_effect(tw.standard_fit(data, "y", **scenario.options, course="exponential"), draws=2048).table
    regression = tw.VisitRegression("y")(data).table
    assert (abs(table["estimate"] - (scenario.means[1] - scenario.means[0])) < 3 * table["se"]).all()
    assert (abs(table["estimate"] - regression["estimate"]) < 0.6 * table["se"]).all()


def test_a_condition_that_names_a_subject_stays_out_of_the_report(tmp_path, monkeypatch):
    rows = rows_of("late").assign(id=lambda rows: "patient-" + rows["id"].astype(str))
    rows.to_csv(tmp_path / "trial.csv", index=False)
    for where in (["--where", "id != 'patient-7'"], ["--where=id != 'patient-7'"]):
        words = [
            "analyze",
            str(tmp_path / "trial.csv"),
            "--score",
            "y:0:52",
            "--arm",
            "arm",
            "--replicates",
            "20",
            *where,
        ]
        monkeypatch.setattr(sys, "argv", ["trialwright", *words, "--report", str(tmp_path / "report.html")])
        assert main() == 0
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert "--where" in page
        assert "patient-" not in page


def test_the_cdisc_pilots_adas_cog_agrees_with_mmrm(trial_file, tmp_path):
    """R's mmrm has standard errors of 1.07 and 1.02 at week 24, with one coefficient a site where ours has three."""
    data = tw.read(trial_file("cdisc_adas.csv"), arm="TRTP", where="EFFFL == 'Y'")
    analysis = tw.analyze(data, "ACTOT", 0, 70, strata=["SITEGR1"], **QUICK)
    primary = analysis.effects["ACTOT"].primary
    mmrm = tw.MMRM("ACTOT", covariates=["SITEGR1"])(tw.read(data, factors=["SITEGR1"])).table.query(
        "visit == 'Week 24'"
    )
    assert primary["estimate"].tolist() == pytest.approx(mmrm["estimate"].tolist(), abs=0.05)
    assert primary["se"].tolist() == pytest.approx([1.071, 1.017], rel=0.15)
    text = all_text(analysis, tmp_path)
    for part in ("Adas-Cog(11) Subscore at Week 24", "EFFFL is Y: 234 of 254", "Baseline characteristics", "SEX: F"):
        assert part in text


def test_the_cdisc_pilots_cibic_has_its_published_p_value(trial_file):
    """Table 14-3.02 of its study report: ANCOVA on the site, with the last score carried forward."""
    data = tw.read(trial_file("cdisc_cibic.xpt"), arm="TRTP", population="EFFFL", imputed=True)
    table = tw.ANCOVA("CIBICVAL", covariates=["SITEGR1"])(data).table
    assert table["p_value"].tolist() == pytest.approx([0.799, 0.489], abs=5e-4)


@pytest.mark.parametrize(
    ("name", "score", "ends"), [("cdisc_npi.csv", "NPTOT", (0, 108)), ("cdisc_cibic.xpt", "CIBICVAL", (1, 7))]
)
def test_the_cdisc_pilots_other_scores_need_no_further_option(trial_file, tmp_path, name, score, ends):
    analysis = tw.analyze(tw.read(trial_file(name), arm="TRTP", population="EFFFL"), score, *ends, **QUICK)
    table = analysis.effects[score].table
    assert analysis.fit.converged
    assert not analysis.omitted
    assert table["estimate"].between(table["mmrm_lower"], table["mmrm_upper"]).all()
    all_text(analysis, tmp_path)


def test_a_trial_with_about_as_many_subjects_as_parameters_shows_no_ridge_by_chance():
    trials = [tw.read(rows_of("late", n, seed), arm="arm") for n in (26, 32) for seed in range(25)]
    fits = [visit_fit(Schedule.of(data, "y", None), Scale("y", 0, 52), "normal").fit for data in trials]
    assert {fit.status.kind for fit in fits} <= {"converged", "boundary"}


def test_a_course_whose_shape_the_free_means_take_over_still_gives_intervals():
    """A Weibull course is more than these scores tell, once every visit has its own mean."""
    for seed in range(4):
        standard = tw.standard_fit(tw.read(rows_of("floor", 150, seed), arm="arm"), "y", 0, 52, course="weibull")
        assert {"half_life", "shape"}.isdisjoint(standard.fit.status.parameters.get("unidentified", ()))
        assert standard.fit.standard_errors["drug"] > 0
