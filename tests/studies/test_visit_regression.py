"""`tw.VisitRegression` against closed forms, brute force, and trials that NumPy drew."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import trialwright as tw
from benchmarks.trial_scenarios import SCENARIOS, counts, yes_no
from trialwright.studies.analyses.by_visit.any_time import any_time_test
from trialwright.studies.analyses.by_visit.contrasts import Contrasts
from trialwright.studies.analyses.by_visit.panel import Panel, normal_scores, normality
from trialwright.studies.analyses.by_visit.regression import dunnett
from trialwright.studies.analyses.visit_scores import Arms


def drawn(name, n, seed=0):
    return tw.read(SCENARIOS[name].trial(np.random.default_rng(seed), n).drop(columns="week"), arm="arm")


def panel_of(measure, arms, scores):
    later = scores[:, 1:]
    return Panel(measure, later, np.ones(later.shape), scores[:, 0], np.zeros((len(arms), 0)), arms, arms.max() + 1)


def one_visit(**columns):
    rows = pd.DataFrame(columns)
    return tw.read(rows.assign(id=rows.index), arm="arm")


@given(st.integers(0, 1000), st.integers(3, 30), st.integers(3, 30))
def test_one_visit_with_no_baseline_is_welchs_test(seed, first, second):
    generator = np.random.default_rng(seed)
    control, drug = generator.normal(0, 1, first), generator.normal(1, 3, second)
    data = one_visit(y=np.append(control, drug), arm=np.repeat([0, 1], [first, second]))
    found, expected = tw.VisitRegression("y", measure="points")(data), stats.ttest_ind(drug, control, equal_var=False)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert found.table.loc[0, ["lower", "upper"]].tolist() == pytest.approx(expected.confidence_interval())


def test_complete_data_give_ancova_with_the_hc2_sandwich():
    """By NumPy's least squares, with a factor."""
    rows = SCENARIOS["spread"].trial(np.random.default_rng(1), 80).assign(site=lambda rows: 701 + rows["id"] % 7 % 3)
    found = tw.VisitRegression("y", covariates=["site"])(tw.read(rows, time="week", arm="arm", factors=["site"]))
    first, last = rows.query("week == 0"), rows.query("week == 8")
    terms = np.column_stack([last["arm"] == "drug", first["y"], pd.get_dummies(last["site"])]).astype(float)
    pulls = np.linalg.pinv(terms)
    residuals = last["y"].to_numpy() - terms @ pulls @ last["y"].to_numpy()
    se = np.sqrt((pulls[0] ** 2 * residuals**2 / (1 - np.diag(terms @ pulls))).sum())
    assert (found.estimate, found.se) == pytest.approx((pulls[0] @ last["y"], se))


def test_with_dropout_it_agrees_with_mmrm(trial_file):
    """The reference is nlme::gls: -2.8018 (1.1140). The arms' own slopes and the sandwich make the difference."""
    data = tw.read(trial_file("antidepressant.csv"), time="RELDAYS", arm="THERAPY", baseline={"HAMDTL17": "BASVAL"})
    found = tw.VisitRegression("HAMDTL17", visit="VISIT")(data)
    assert (found.estimate, found.se) == pytest.approx((-2.8018, 1.1140), abs=0.05)


@pytest.mark.parametrize(("name", "measure"), [("gaps", "points"), ("counts", "rate"), ("floor dropout", "skewed")])
def test_the_standard_error_is_that_of_the_jackknife(name, measure):
    arms, scores = SCENARIOS[name].seen(np.random.default_rng(2), 240)

    def effect(rows):
        return Contrasts(panel_of(measure, arms[rows], scores[rows])).plain_difference(1, [4])

    left_out = [effect(np.arange(240) != k).value for k in range(240)]
    assert effect(slice(None)).se == pytest.approx(np.sqrt(239 * np.var(left_out)), rel=0.08)


@pytest.mark.parametrize("name", ["late", "dropout", "spread", "binary", "floor", "counts", "gaps"])
def test_estimates_have_no_bias_and_intervals_cover(name):
    """The truth is by brute force. Each allowance is the target, widened by three Monte Carlo errors."""
    scenario, trials, rows = SCENARIOS[name], 400, []
    truth, regression = scenario.means[1] - scenario.means[0], tw.VisitRegression("y")
    for trial in range(trials):
        arms, scores = scenario.seen(np.random.default_rng([7, trial]), 100)
        usual = "skewed" if normality(scores[:, 1:]) < 0.9 else "points"
        contrasts = Contrasts(panel_of({yes_no: "risk", counts: "rate"}.get(scenario.scores, usual), arms, scores))
        rows.append(
            [
                [own[key] for key in ("estimate", "lower", "upper")]
                for own in (regression.row(contrasts, 1, [k]) for k in (1, 4))
            ]
        )
    estimates, lower, upper = np.moveaxis(rows, -1, 0) - truth[[1, 4]]
    assert (np.abs(estimates.mean(axis=0)) / estimates.std(axis=0) < 0.1 + 3 / np.sqrt(trials)).all()
    assert ((lower < 0) & (upper > 0)).mean(axis=0) == pytest.approx(0.95, abs=0.015 + 3 * np.sqrt(0.0475 / trials))


def test_ranks_gain_precision_on_a_floor_and_are_not_used_on_normal_scores():
    ranked, plain = (tw.VisitRegression("y", measure=own)(drawn("floor", 4000)) for own in (None, "points"))
    assert ranked.extras["measure"] == "skewed"
    assert ranked.se**2 < 0.85 * plain.se**2
    assert tw.VisitRegression("y")(drawn("late", 300)).extras["measure"] == "points"


def test_an_uneven_shift_of_skewed_scores_leaves_no_bias_in_a_large_trial():
    """The drug adds 1 to a log-normal score. An even shift of the ranks would make that 2.3."""
    generator, arm = np.random.default_rng(0), np.arange(20_000) % 2
    found = tw.VisitRegression("y")(one_visit(y=generator.lognormal(0, 1, len(arm)) + arm, arm=arm))
    assert found.extras["measure"] == "skewed"
    assert found.estimate == pytest.approx(1, abs=3 * found.se)


def test_a_two_by_two_table_gives_the_risk_difference_and_woolfs_odds_ratio():
    data = one_visit(y=np.repeat([1, 0, 1, 0], [300, 700, 450, 550]), arm=np.repeat([0, 1], 1000))
    row = tw.VisitRegression("y")(data).table.iloc[0]
    ratio, reach = 450 * 700 / (300 * 550), 1.96 * np.sqrt(1 / 300 + 1 / 700 + 1 / 450 + 1 / 550)
    assert row["estimate"] == pytest.approx(0.15)
    assert row[["ratio", "ratio_lower", "ratio_upper"]].tolist() == pytest.approx(
        ratio * np.exp([0, -reach, reach]), rel=1e-3
    )


def test_counts_with_an_exposure_give_the_negative_binomials_rate_ratio():
    """Against maximum likelihood by SciPy, whose dispersion differs a little from the moment estimate."""
    generator, arm = np.random.default_rng(3), np.arange(600) % 2
    years = generator.uniform(0.2, 2, 600) * np.where(arm, 0.6, 1)
    y = generator.poisson(2 * years * 0.7**arm * generator.gamma(2, 0.5, 600))

    def deviance(x):
        return -stats.nbinom.logpmf(y, np.exp(x[2]), 1 / (1 + years * np.exp(x[0] + x[1] * arm - x[2]))).sum()

    best = optimize.minimize(deviance, np.zeros(3))
    row = tw.VisitRegression("y", exposure="years")(one_visit(y=y, arm=arm, years=years)).table.iloc[0]
    assert np.log(row["ratio"]) == pytest.approx(best.x[1], abs=0.005)
    assert np.log(row["ratio_upper"] / row["ratio"]) == pytest.approx(1.96 * np.sqrt(best.hess_inv[1, 1]), rel=0.1)


@given(
    st.integers(0, 1000),
    st.sampled_from(["late", "binary dropout", "floor", "three arms"]),
    st.sampled_from([None, "average", 2]),
)
def test_an_interval_excludes_0_just_when_p_is_below_5_percent(seed, name, at):
    table = tw.VisitRegression("y", at=at)(drawn(name, 60, seed)).table.dropna(subset="estimate")
    assert ((table["lower"] > 0) | (table["upper"] < 0)).tolist() == (table["p_value"] < 0.05).tolist()


def test_dunnetts_critical_values():
    """Dunnett's (1955, 1964) tables, with infinite degrees of freedom: 2.21 and 2.35 two-sided, 1.92 one-sided."""
    for limit, arms, two_sided in ((2.212, 2, True), (2.349, 3, True), (1.916, 2, False)):
        p_values = np.full(arms, (1 + two_sided) * stats.norm.sf(limit))
        assert dunnett(p_values, np.full(arms, 0.5), two_sided) == pytest.approx(0.05, abs=2e-4)


def test_normal_scores_are_means_of_the_normal_between_the_ranks():
    found = normal_scores(np.array([0, 0, np.nan, 5, 9]))
    expected = [stats.truncnorm(*stats.norm.ppf(ends)).mean() for ends in ((0, 0.5), (0.5, 0.75), (0.75, 1))]
    assert found[[0, 3, 4]] == pytest.approx(expected)
    assert np.isnan(found[2])


def test_the_test_at_any_time_holds_its_level_when_dropout_differs_by_arm():
    trials, p_values = 400, []
    for trial in range(trials):
        arms, scores = SCENARIOS["dropout"].seen(np.random.default_rng([8, trial]), 120)
        everyone, named = np.arange(120), Arms("arm", ("placebo", "drug"), arms)
        panels = [(panel_of("points", arms, scores), everyone)]
        p_values.append(any_time_test(panels, everyone, named, 0 * everyone, 99, trial).p_value)
    assert np.mean(np.array(p_values) <= 0.05) == pytest.approx(0.05, abs=3 * np.sqrt(0.0475 / trials))


def test_it_runs_in_a_power_study():
    """Against the noncentral t of an analysis of covariance."""
    truth = tw.model(
        lambda m, time, arm: {
            "y": tw.Normal(m.random("base", 1.0) + m.parameter("drug", 0.7) * (time > 0) * (arm == "b"), 1.0)
        }
    )
    design = tw.Design({"a": tw.Arm(arm="a"), "b": tw.Arm(arm="b")}, [0, 1, 2])
    study = tw.power(truth, design, tw.VisitRegression("y"), 80, 300, seed=1, workers=1)
    expected = stats.nct.sf(stats.t.ppf(0.975, 77), 77, 0.7 / np.sqrt(1.5 * 4 / 80))
    assert study.table.loc[0, "power"] == pytest.approx(expected, abs=3 * np.sqrt(expected * (1 - expected) / 300))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "odds"}, "measure= is one of"),
        ({"measure": "risk"}, "yes/no"),
        ({"measure": "risk", "exposure": "time"}, "belongs to counts"),
        ({"at": 3}, "no level '3'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(tw.InputError, match=message):
        tw.VisitRegression("y", **options)(drawn("late", 20))
