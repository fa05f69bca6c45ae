import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from trialwright import InputError, rates
from trialwright.rates import ZeroTruncatedPoisson
from trialwright.rates.planning.formula import Formula

USUAL = {"control": 0.3, "treated": 0.4, "cluster_size": ZeroTruncatedPoisson(6.5), "icc": 0.2}
SHARED = {"paired": True, "true_correlation": 1}
DESIGNS = {"parallel": {}, "paired": SHARED, "loosely paired": {"paired": True, "true_correlation": 0.5}}


def simulated(replicates=20_000, **options):
    return rates.power(**USUAL | options, method="simulation", replicates=replicates, seed=1).table.iloc[0]


@pytest.mark.parametrize(("options", "expected"), [({"icc": 0, "paired": True}, 57), ({"icc": 0}, 56), ({}, 126)])
def test_sample_sizes_are_guenthers_or_one_more(options, expected):
    # (z_alpha + z_beta)^2 V / difference^2, plus z_alpha^2 / 2 for pairs or z_alpha^2 / 4 for each arm. That takes the
    # variance under the alternative for the test's too, which at the hypothesis is a little larger.
    size = rates.sample_size(**USUAL | options, power=0.8).n_per_arm
    assert size - expected in (0, 1)
    assert rates.sample_size(**USUAL | options, alternative="greater", alpha=0.025).n_per_arm == size


def test_power_of_the_mean_of_rates_matches_scipys_noncentral_t():
    # At a rate of 1/2 nothing is skewed, so the textbook's formula holds.
    parts = 0.25 * (0.18866187 + 0.2 * (1 - 0.18866187)) / np.array([20, 40])
    df = parts.sum() ** 2 / (parts**2 / [19, 39]).sum()
    expected = stats.nct.sf(stats.t.isf(0.025, df), df, 0.1 / math.sqrt(parts.sum()))
    options = USUAL | {"control": 0.5, "treated": 0.5, "margin": 0.1, "alternative": "greater", "alpha": 0.025}
    assert rates.power(**options, variance="t", allocation=2, n=60, method="formula").power == pytest.approx(expected)


def test_ignoring_the_icc_turns_80_percent_power_into_45():
    assert rates.power(**USUAL, n_per_arm=56).power == pytest.approx(0.45, abs=0.015)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (SHARED | {"icc": 0}, {"ztpb": 0.029, "t": 0.025, "jackknife": 0.026}),
        (SHARED, {"ztpb": 0.086, "ztpb-cautious": 0.049, "t": 0.024, "jackknife": 0.025}),
        ({}, {"ztpb": 0.103, "ztpb-cautious": 0.061, "t": 0.025, "jackknife": 0.026}),
        ({"cluster_size": ZeroTruncatedPoisson(12)}, {"ztpb": 0.147, "t": 0.024, "jackknife": 0.024}),
    ],
)
def test_type_one_errors_match_a_simulation_written_apart(options, expected):
    for variance, level in expected.items():
        found = simulated(**options, variance=variance, treated=0.3, n_per_arm=30, alternative="greater", alpha=0.025)
        # Three standard errors of the difference between two simulations of 20,000.
        assert found["power"] == pytest.approx(level, abs=3 * math.sqrt(2 * level * (1 - level) / 20_000))


def test_the_jackknife_keeps_the_pooled_rates_gain_over_the_t_test():
    powers = [simulated(icc=0, paired=True, n=30, variance=variance)["power"] for variance in ("jackknife", "t")]
    assert powers == pytest.approx([0.52, 0.45], abs=0.015)  # from the same simulation written apart


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("icc", [0, 0.05, 0.2, 0.4])
@pytest.mark.parametrize("lam", [1, 3, 6.5, 12])
def test_the_jackknifes_planned_power_level_and_coverage_hold_over_the_grid(lam, icc, design):
    options = {"cluster_size": ZeroTruncatedPoisson(lam), "icc": icc, "variance": "jackknife", **DESIGNS[design]}
    planned = rates.sample_size(**USUAL | options, method="formula")
    assert simulated(10_000, **options, n=planned.n)["power"] == pytest.approx(planned.power, abs=0.02)
    for scale in ("difference", "ratio", "odds_ratio"):
        assert 0.94 <= simulated(**options, n_per_arm=30, scale=scale)["coverage"] <= 0.96
    assert simulated(**options, n_per_arm=30, treated=0.3)["power"] == pytest.approx(0.025, abs=0.005)


@pytest.mark.parametrize(
    "options",
    [
        {"allocation": 2},
        {"allocation": 3, "control": 0.1, "treated": 0.2},
        {"allocation": 1 / 3, "control": 0.1, "treated": 0.2},
        {"allocation": 3, "control": 0.2, "treated": 0.1},
        {"allocation": 3, "scale": "ratio"},
        {"estimator": "mean"},
        {"cluster_size": rates.ZeroTruncatedNegativeBinomial(6, dispersion=3)},
        {"cluster_size": [2, 2, 3, 9, 14, 0]},
        {"cluster_size": 5},
        {"treated_cluster_size": ZeroTruncatedPoisson(2), "treated_icc": 0.05},
        {"cluster_size": rates.PairedSizes([1, 4, 9, 3], [2, 8, 5, 3]), **DESIGNS["loosely paired"]},
        {"treated": 0.2},
        {"treated": 0.3, "margin": 0.1, "alternative": "greater"},
        {"treated": 0.3, "margin": 1.4, "alternative": "less", "scale": "ratio"},
        {"scale": "ratio", **SHARED},
        {"scale": "odds_ratio"},
        {"variance": "ztpb-cautious", **SHARED},
        {"cluster_size": ZeroTruncatedPoisson(2), "minimum_size": 3, "icc": 0, "variance": "ztpb"},
    ],
    ids=lambda options: ",".join(options),
)
def test_planned_power_holds_for_each_kind_of_plan(options):
    planned = rates.sample_size(**USUAL | options, method="formula")
    assert simulated(**options, n=planned.n)["power"] == pytest.approx(planned.power, abs=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"control": 0.05, "treated": 0.25, "icc": 0.5},
        {"control": 0.02, "treated": 0.15, "scale": "ratio", **SHARED},
        {"control": 0.2, "treated": 0.7, "allocation": 3},
        {"control": 0.95, "treated": 0.95, "margin": 0.1, "alternative": "greater"},
    ],
    ids=str,
)
def test_small_or_rare_plans_are_simulated_unasked_and_say_so(options):
    planned = rates.sample_size(**USUAL | options)
    assert simulated(**options, n=planned.n)["power"] == pytest.approx(planned.power, abs=0.02)
    assert planned.power == rates.power(**USUAL | options, n=planned.n).power >= 0.8
    assert "simulated (10,000 trials, with a fixed seed)" in str(planned)


def test_simulation_analyses_a_trial_as_compare_does():
    names = {"events": "events", "trials": "trials", "arm": "arm", "control": "control", "subject": "subject"}
    options = USUAL | SHARED | {"n": 20, "seed": 3}
    p_value = rates.compare(rates.simulate(**options), **names, alternative="greater").p_value
    one = {"method": "simulation", "replicates": 1, "alternative": "greater"}
    assert [rates.power(**options, **one, alpha=p_value * factor).power for factor in (0.999, 1.001)] == [0, 1]


def test_sample_size_by_simulation_is_near_the_formulas_and_repeatable():
    first, second = (rates.sample_size(**USUAL, method="simulation", seed=1) for _ in range(2))
    assert first.n == second.n
    assert first.n_per_arm == pytest.approx(126, abs=4)
    assert first.power >= 0.8
    assert "in 10,000 simulated trials" in str(first)


@given(
    st.floats(0.02, 0.6), st.floats(0.02, 0.35), st.floats(0, 0.9), st.floats(0.5, 0.99), st.sampled_from([0.5, 1, 3])
)
def test_the_sample_size_is_the_smallest_that_has_the_power(control, difference, icc, power, allocation):
    options = {
        "control": control,
        "difference": difference,
        "icc": icc,
        "allocation": allocation,
        "cluster_size": [2, 9],
    }
    result = rates.sample_size(**options, power=power, method="formula")
    assert result.power >= power
    assert result.n_treated == max(2, math.ceil(result.n_control * allocation))
    assert result.n_control == 2 or Formula(result.plan).power(result.plan.beside(result.n_control - 1)) < power


def test_power_rises_to_one_and_says_when_the_formula_is_rough():
    sizes = [4, 40, 400, 10**5, 10**9]
    chosen, forced = rates.power(**USUAL, n=sizes), rates.power(**USUAL, n=sizes, method="formula")
    for result in (chosen, forced):
        assert (np.diff(result.power) >= 0).all()
        assert result.power[-1] == 1
    assert chosen.table["coverage"].notna().tolist() == [True, True, False, False, False]
    assert "rough" in str(forced)
    assert "rough" not in str(chosen)
    assert not rates.power(**USUAL, n=252).notes
    # Too rare for the formula, and too large to simulate unasked.
    assert "rough" in str(rates.power(**USUAL | {"control": 1e-5, "treated": 1e-4}, n=10**6))


def test_a_large_trial_of_rare_events_is_simulated_with_fewer_replicates(monkeypatch):
    monkeypatch.setattr("trialwright.rates.planning.methods._MOST_UNASKED", 10**6)
    options = {"control": 0.0007, "treated": 0.007, "n": 1000}
    result = rates.power(**USUAL | options)
    assert result.replicates == 1000
    assert "1,000 trials" in result.notes[0]
    assert result.power == pytest.approx(simulated(2000, **options)["power"], abs=0.05)


@given(st.integers(2, 500), st.sampled_from([1 / 3, 0.5, 1, 1.5, 3]))
def test_a_planned_total_is_split_as_it_was_planned(controls, allocation):
    plan = rates.make_plan(**USUAL, allocation=allocation)
    if controls * allocation >= 2:
        assert plan.split(sum(plan.beside(controls))) == plan.beside(controls)


def test_a_pilot_supplies_the_design(compare, weil):
    names = {"events": "alive", "trials": "born", "arm": "group", "control": "placebo"}
    icc = compare(weil).arms["icc"]
    stated = rates.sample_size(
        control=142 / 158,
        treated=142 / 158 - 0.1,
        cluster_size=weil["born"][:16],
        treated_cluster_size=weil["born"][16:],
        icc=icc["placebo"],
        treated_icc=icc["drug"],
    )
    assert rates.sample_size_from_pilot(weil, **names, difference=-0.1).power == pytest.approx(stated.power)
    assert "pilot's own" in rates.sample_size(pilot=compare(weil)).notes[0]


def test_a_large_paired_pilot_gives_the_size_that_the_truth_does():
    sizes = rates.PairedSizes([1, 4, 9, 3], [2, 8, 5, 3])
    truth = USUAL | DESIGNS["loosely paired"] | {"cluster_size": sizes}
    names = {"events": "events", "trials": "trials", "arm": "arm", "control": "control", "subject": "subject"}
    planned = rates.sample_size_from_pilot(rates.simulate(**truth, n=40_000, seed=1), **names, difference=0.1)
    assert planned.n == pytest.approx(rates.sample_size(**truth).n, rel=0.03)


def test_a_minimum_size_trades_enrolment_for_screening():
    table = rates.screening(**USUAL | {"cluster_size": ZeroTruncatedPoisson(1), "icc": 0}).table.set_index(
        "minimum_size"
    )
    # The ratio of the truncated means, and that over P(Y >= 2 | Y >= 1).
    assert table.loc[2, ["relative_enrolled", "relative_screened"]].tolist() == pytest.approx([0.661, 1.582], abs=5e-4)
    assert (table.loc[2] / table.loc[1])[["enrolled", "screened"]].tolist() == pytest.approx([0.661, 1.582], rel=0.01)
    assert table["eligible"].to_numpy() == pytest.approx(stats.poisson.sf(table.index - 1, 1) / stats.poisson.sf(0, 1))


def test_screening_asks_the_minimum_of_both_halves():
    sizes = rates.PairedSizes([1, 4, 9, 3], [2, 8, 5, 2])
    row = rates.screening(**USUAL | SHARED | {"cluster_size": sizes}, minimum_sizes=[3]).table.iloc[0]
    assert (row["eligible"], row["mean_size"], row["screened"]) == (0.5, 6.5, 2 * row["enrolled"])


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (rates.sample_size, {"icc": None}, "State icc"),
        (rates.sample_size, {"cluster_size": None}, "State cluster_size"),
        (rates.sample_size, {"treated": None}, "State the true rates"),
        (rates.sample_size, {"paired": True}, "State true_correlation"),
        (rates.sample_size, {"true_correlation": 0.5}, "paired=True"),
        (rates.sample_size, {"icc": 1.2}, "icc must be"),
        (rates.sample_size, {"control": 30}, "control rate"),
        (rates.sample_size, {"power": 80}, "power must be"),
        (rates.sample_size, {"cluster_size": 6.5}, "from_mean"),
        (rates.sample_size, {"treated": 0.3}, "No trial is large enough"),
        (rates.sample_size, {"alternative": "less"}, "No trial is large enough"),
        (rates.sample_size, {"treated": 0.300001}, "limit"),
        (rates.sample_size, {"difference": 0.1}, "not both"),
        (rates.sample_size, SHARED | {"allocation": 2}, "for parallel arms"),
        (rates.sample_size, {"pilot": "pilot.csv"}, "sample_size_from_pilot"),
        (rates.sample_size, {"method": "simulate"}, "Did you mean 'simulation'"),
        (rates.power, {}, "either n"),
        (rates.power, {"n": 3}, "at least 2 subjects"),
        (rates.power, {"n_per_arm": 30, "allocation": 2}, "unequal allocation"),
        (rates.power, {"n": 10**6, "method": "simulation"}, "past the limits"),
        (rates.screening, {"cluster_size": [2, 3], "minimum_sizes": [4]}, "No subject would have 4"),
    ],
)
def test_bad_plans_are_named(function, options, message):
    with pytest.raises(InputError, match=message):
        function(**USUAL | options)


@pytest.mark.parametrize("allocation", [3, 1 / 3])
@pytest.mark.parametrize(
    "options",
    [
        {"control": 0.1, "treated": 0.1},
        {"control": 0.1, "treated": 0.1, "estimator": "mean"},
        {"control": 0.3, "treated": 0.3},
        {"control": 0.9, "treated": 0.9, "icc": 0.5},
        {"control": 0.2, "treated": 0.1, "margin": 0.1, "alternative": "greater", "alpha": 0.025},
        {"control": 0.7, "treated": 0.7, "scale": "ratio"},
        {"control": 0.1, "treated": 0.1, "scale": "odds_ratio"},
    ],
    ids=str,
)
def test_the_level_holds_in_unequal_arms_with_skewed_rates(options, allocation):
    result = simulated(**options, allocation=allocation, n=80)
    # Three standard errors of the simulation above 0.025.
    assert max(result["power"], result["wrong_direction"]) < 0.0283
