"""Plans from pilots that NumPy drew, and from published ones."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import trialwright as tw
from benchmarks import pilots
from benchmarks.trial_scenarios import SCENARIOS
from trialwright.workflows.planning import plan_trial

QUICK = {"workers": 1, "seed": 1}


def pilot_of(name, n=150, change=lambda rows: rows, **options):
    scenario = SCENARIOS[name]
    data = tw.read(change(scenario.trial(np.random.default_rng(4), n).drop(columns="time")), arm="arm")
    return tw.analyze(data, "y", **scenario.options, permutations=19, replicates=20, **options)


@pytest.mark.parametrize("name", ["gaps", "floor", "binary dropout", "counts"])
def test_simulated_trials_have_the_pilots_effect_spread_dropout_and_error(name):
    analysis = pilot_of(name, 300)
    plan, primary = plan_trial(analysis.choice, [300], replicates=1, **QUICK), analysis.effects["y"].primary.iloc[0]
    table, usual = plan.likeness.table, analysis.data.frame.groupby(["arm", "week"])["y"].agg(["mean", "std"])
    np.testing.assert_allclose(table.sort_values("arm", kind="stable")[["mean", "sd"]], usual)
    assert plan.likeness.simulated_se == pytest.approx(plan.likeness.pilot_se, rel=0.07)
    assert table["simulated_sd"].mean() == pytest.approx(table["sd"].mean(), rel=0.07)
    np.testing.assert_allclose(table["simulated_left"], table["left"], atol=0.05)
    np.testing.assert_allclose(table["simulated_mean"], table["mean"], atol=0.25 * table["sd"].mean())
    complete = tw.Design(plan.design.arms, [0, 1, 2, 4, 6, 8], time="week")
    assert tw.ANCOVA("y").true_effect(plan.truth, complete) == pytest.approx(
        primary["estimate"], abs=0.15 * primary["se"]
    )


def test_the_size_is_that_which_the_pilots_own_error_implies():
    """n = pilot x ((z of 97.5% + z of 80%) x se / effect)^2, from a standard fit."""
    data = pilot_of("late").data
    own = tw.MMRM("y")(data)
    implied = 150 * (stats.norm.ppf([0.975, 0.8]).sum() * own.se / own.estimate) ** 2
    plan = plan_trial(tw.standard_fit(data, "y", 0, 52), [round(implied)], replicates=200, **QUICK)
    assert plan.table["n"].tolist() == pytest.approx([implied] * 3, rel=0.15)
    assert "MMRM's standard error" in str(plan)


def test_other_visits_effects_and_assurance():
    analysis = pilot_of("waning")
    effect = analysis.effects["y"].table.set_index("time")["estimate"]
    plan = plan_trial(analysis.choice, [60], times=[0, 2, 4], dropout=0.1, effect_sizes=[0.5], replicates=60, **QUICK)
    estimates = plan.study.replicates.query("analysis == 'MMRM' and simulated == 'effect'")["estimate"]
    assert estimates.mean() == pytest.approx(effect[4] / 2, abs=3 * estimates.sem())
    plan = plan_trial(analysis.choice, [600], at=8, assurance=True, replicates=60, **QUICK)
    spreads = plan.study.replicates.query("analysis == 'model'").groupby("simulated")["estimate"].std()
    assert spreads["uncertain"] / spreads["effect"] == pytest.approx(np.sqrt(1 + 600 / 150), rel=0.35)


def test_counts_with_an_exposure():
    analysis = pilot_of("counts", change=lambda rows: rows.assign(at_risk=10 + rows.index % 7), exposure="at_risk")
    for options in ({}, {"times": [0, 8]}):
        plan = plan_trial(analysis.choice, [400], replicates=30, **options, **QUICK)
        estimates = plan.study.replicates.query("simulated == 'effect'")["estimate"]
        assert estimates.mean() == pytest.approx(analysis.effects["y"].primary["estimate"][0], abs=3 * estimates.sem())


@tw.model
def treated(m, arm):
    return {
        "y": tw.Normal(
            m.individual("base", 10, 5) + m.parameter("drug", 0) * (arm == "drug"), m.parameter("sd", 1, lower=0)
        )
    }


@pytest.fixture(scope="module")
def crossover():
    generator, subjects, periods = np.random.default_rng(0), np.arange(24).repeat(2), np.tile([1, 2], 24)
    drug = (subjects + periods) % 2
    y = generator.normal(generator.normal(10, 5, 24)[subjects] + 0.6 * drug, 1)
    return tw.read(
        pd.DataFrame({"id": subjects, "time": periods, "arm": np.where(drug, "drug", "placebo"), "y": y}), arm="arm"
    )


def test_a_crossover_is_simulated_as_one(crossover):
    """Against the power of the paired t test."""
    truth = treated.update(drug=0.6)
    study = tw.power(truth, crossover, tw.Wald(treated, ["drug"]), 50, 150, **QUICK)
    expected = stats.nct.sf(stats.t.ppf(0.975, 49), 49, 0.6 / np.sqrt(2 / 50))
    assert study.table["power"][0] == pytest.approx(expected, abs=3 * np.sqrt(expected * (1 - expected) / 150))
    plan = plan_trial(tw.fit(treated, crossover), [30], null={"drug": 0}, replicates=2, **QUICK)
    assert (plan.study.trial(30, 0).frame.groupby("ID")["arm"].nunique() == 2).all()
    assert "cross over" in str(plan)


def test_a_crossover_is_refused_where_it_cannot_be_kept(crossover):
    with pytest.raises(tw.InputError, match="crossover"):
        tw.Design.from_data(crossover, times=[1, 2])
    with pytest.raises(tw.InputError, match="crossover"):
        tw.analyze(crossover, "y", family="normal")


def test_an_effect_that_the_pilot_does_not_determine_is_no_basis():
    gone = pilot_of("three arms", change=lambda rows: rows.query("arm != 'drug' or week < 8"))
    with pytest.raises(tw.InputError, match="no estimate for arm drug"):
        plan_trial(gone.choice, [60])
    separated = pilot_of("binary", change=lambda rows: rows.assign(y=rows["y"] * (rows["arm"] == "placebo")))
    with pytest.raises(tw.InputError, match="does not determine drug"):
        plan_trial(separated.choice, [60])
    twice = tw.model(
        lambda m, arm: {"y": tw.Normal(m.parameter("drug", 1) + m.parameter("other", 1) + 0 * (arm == "drug"), 5)}
    )
    with pytest.raises(tw.InputError, match="does not determine drug"):
        plan_trial(tw.fit(twice, gone.data), [60], null={"drug": 0})


@pytest.mark.parametrize("name", pilots.PILOTS)
def test_a_published_pilots_standard_error_is_reproduced(trial_file, name):
    found = pilots.likeness(trial_file(name))
    assert found.simulated_se == pytest.approx(found.pilot_se, rel=0.07)
