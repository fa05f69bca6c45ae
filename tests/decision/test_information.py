"""True values are closed forms: `normal_gain`, and E|X| = sqrt(2 / pi) for a standard normal."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from trialwright import InputError
from trialwright.decision import Between, Diagram, Estimate, Normal, evpi, evppi, information

EVPI, EVPPI_A, EVPPI_B = 0.4798107, 0.0833155, 0.3955931


def draws(size, width, seed=1):
    return pd.DataFrame(np.random.default_rng(seed).standard_normal((size, width))).add_prefix("x")


def against_nothing(gain):
    return pd.DataFrame({"usual": 0.0, "new": gain})


def test_the_normal_case(normal):
    normal.uncertain("idle", Normal(0, 1))
    results = normal.simulate(200_000, seed=1)
    assert results.evpi().value == pytest.approx(EVPI, abs=3 * results.evpi().se)
    for of, truth in [("a", EVPPI_A), ("b", EVPPI_B), (["a", "b"], EVPI), ("idle", 0), (["b", "idle"], EVPPI_B)]:
        assert results.evppi(of).value == pytest.approx(truth, abs=0.02 * EVPI)
    for of, truth in [("a", EVPPI_A), ("b", EVPPI_B)]:
        assert results.evppi(of, method="nested").value == pytest.approx(truth, abs=0.02 * EVPI)


@pytest.mark.parametrize(
    ("width", "expected", "truth"),
    [
        (2, lambda x: x[0] * x[1], 1 / np.pi),
        (3, lambda x: x[0] * x[1] * x[2], (2 / np.pi) ** 1.5 / 2),
        (4, lambda x: x[0] * x[1] + x[2] * x[3], 0.5),  # a Laplace variable
        (12, lambda x: x[3] * x[10], 1 / np.pi),
        (1, lambda x: x[0] ** 2 - 1, 2 * stats.norm.pdf(1)),
        (1, lambda x: np.sign(x[0]), 0.5),
    ],
)
def test_interactions_and_curves_are_within_two_percent_of_evpi(width, expected, truth):
    inputs = draws(100_000, width + 1)
    benefit = against_nothing(expected(inputs.to_numpy().T) + inputs.iloc[:, -1])
    assert evppi(benefit, inputs, list(inputs)[:-1]).value == pytest.approx(truth, abs=0.02 * evpi(benefit).value)


def test_weak_effects_in_few_draws_are_not_shrunk_away(normal_gain):
    found = []
    for seed in range(20):
        inputs = draws(1000, 11, seed)
        benefit = against_nothing(0.3 * inputs.iloc[:, :10].sum(axis=1) + 2 * inputs["x10"])
        found.append(evppi(benefit, inputs, list(inputs)[:10]).value)
    assert np.mean(found) == pytest.approx(normal_gain(0, np.sqrt(0.9)), abs=0.05 * normal_gain(0, np.sqrt(4.9)))


def test_either_factor_of_a_product_is_worth_nothing_alone():
    inputs = draws(50_000, 2)
    table = information(against_nothing(inputs["x0"] * inputs["x1"]), inputs).table
    assert (table["value"][1:] < 0.02 * table["value"][0]).all()


def test_skewed_inputs_labels_and_three_strategies():
    inputs = draws(100_000, 3).assign(
        skewed=lambda x: 1e6 * np.exp(2 * x["x0"]), kind=lambda x: np.where(x["x1"] > 0, "p", "q")
    )
    signed = np.where(inputs["kind"] == "p", 1, -1) * inputs["x0"]
    benefit = pd.DataFrame({"none": 0.0, "up": signed + inputs["x2"], "down": -signed}) + 1e7
    found = evppi(benefit, inputs, ["skewed", "KIND"])
    assert found.value == pytest.approx(np.sqrt(2 / np.pi), abs=0.02 * evpi(benefit).value)


def test_standard_errors_match_the_spread_of_repeats():
    found = []
    for seed in range(100):
        inputs = draws(2000, 2, seed)
        benefit = against_nothing(1 + inputs["x0"] - 2 * inputs["x1"])
        found.append([(value.value, value.se) for value in (evpi(benefit), evppi(benefit, inputs, "x1"))])
    values, errors = np.transpose(found, (2, 1, 0))
    assert errors.mean(axis=1) == pytest.approx(values.std(axis=1), rel=0.25)
    assert (np.abs(values - [[EVPI], [EVPPI_B]]) < 1.96 * errors).mean(axis=1).min() >= 0.9


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(2, 4))
def test_more_inputs_are_worth_more_up_to_evpi(seed, strategies):
    inputs = draws(2000, 4, seed)
    terms = np.column_stack([np.ones(2000), inputs, inputs["x0"] * inputs["x1"], np.abs(inputs["x2"])])
    benefit = terms @ np.random.default_rng(seed).normal(size=(7, strategies))
    found = [evppi(benefit, inputs, list(inputs)[:width]) for width in (1, 2, 3)]
    assert all(0 <= value.value <= evpi(benefit).value for value in found)
    assert all(found[at + 1].value >= found[at].value - 2 * found[at].se for at in (0, 1))
    assert evppi(benefit[:, ::-1] * 1e3 + 5, inputs / 7, "x0").value == pytest.approx(1e3 * found[0].value, rel=1e-4)


def test_constants_copies_and_two_valued_inputs():
    inputs = draws(5000, 2).assign(constant=3, copy=lambda x: x["x0"], flag=lambda x: x["x0"] > 0)
    benefit = against_nothing(inputs["x0"] + inputs["x1"])
    assert evppi(benefit, inputs, "constant").value == 0
    assert evppi(benefit * 0, inputs, "x0").value == 0
    for of in (["x0", "copy", "constant"], "flag"):
        found = evppi(benefit, inputs, of)
        assert found.value == pytest.approx(stats.norm.pdf(0), abs=3 * found.se)


def mixed():
    diagram = Diagram()
    diagram.decision("choice", ["usual", "new"])
    diagram.uncertain("effect", Normal(1, 1), group="trial")
    diagram.patient("frailty", Normal(0, 2))
    diagram.value("gain", lambda choice, effect, frailty: (effect - frailty) * (choice == "new"))
    return diagram


def test_research_and_individualised_care_are_kept_apart():
    results = mixed().simulate(100_000, seed=1)
    table = results.information().table
    assert table["value"].tolist() == pytest.approx([EVPPI_A, EVPPI_A, EVPPI_B, EVPPI_B, EVPI], abs=0.02 * EVPI)
    nested = results.individualized_care(method="nested")
    assert nested.value == pytest.approx(EVPPI_B, abs=3 * nested.se)
    # The chance that the new strategy is best for the population, not the share of patients whom it suits.
    assert results.acceptability([1]).table.loc[1, "new"] == pytest.approx(stats.norm.cdf(1), abs=0.01)
    with pytest.raises(InputError, match="individualized_care"):
        results.evppi("frailty")
    with pytest.raises(InputError, match="evppi"):
        results.individualized_care("trial")


@pytest.mark.parametrize("seed", range(3))
def test_research_is_worth_the_pooled_evpi_when_patients_hardly_differ(seed):
    results = mixed().update(frailty=Normal(0, 0.01)).simulate(20_000, seed=seed)
    assert 0.995 * results.pooled_evpi().value <= results.evpi().value <= results.pooled_evpi().value


def test_luck_is_not_information(normal_gain):
    diagram = mixed()
    diagram.chance("luck", Normal(0, 3))
    diagram.value("windfall", lambda choice, luck: luck**3 / 27 * (choice == "new"))
    results = diagram.simulate(20_000, seed=1)
    for found, truth in [(results.evpi(), EVPPI_A), (results.pooled_evpi(), EVPI)]:
        assert found.value == pytest.approx(truth, abs=3 * found.se)


def test_nested_draws_follow_a_scenario(normal_gain):
    results = mixed().given(effect=Estimate(0, 1), frailty=Between(low=0)).simulate(40_000, seed=1)
    found = results.evpi()
    assert found.value == pytest.approx(normal_gain(0.5 - 2 * np.sqrt(2 / np.pi), np.sqrt(0.5)), abs=3 * found.se)


@pytest.mark.parametrize("method", ["regression", "nested"])
def test_an_input_tells_of_those_correlated_with_it(normal, normal_gain, method):
    normal.correlate("a", "b", -0.5)
    found = normal.simulate(50_000, seed=1).evppi("a", method=method)
    assert found.value == pytest.approx(normal_gain(1, 2), abs=3 * found.se)


def test_nested_refuses_to_split_what_a_scenario_ties(normal):
    normal.computed("total", lambda a, b: a + b)
    with pytest.raises(InputError, match="all of them or none"):
        normal.given(total=Estimate(0, 1)).simulate(100, seed=1).evppi("a", method="nested")


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda x: evpi(x[["x0"]]), "column of zeros"),
        (lambda x: evpi(x.mask(x.index.to_series() == 7, axis=0)), "Row 7 of 'x0' is empty"),
        (lambda x: evpi(x.head(1)), "many draws"),
        (lambda x: evppi(x, x.head(60), "x0"), "100 draws, but 60"),
        (lambda x: evppi(x, x.sort_values("x0"), "x0"), "another order"),
        (lambda x: evppi(x, x, "x11"), "Did you mean 'x1'"),
        (lambda x: evppi(x, x.astype(object).mask(x.index.to_series() == 7, "oops", axis=0), "x0"), "Row 7.*oops"),
        (lambda x: evppi(x.head(10), x.head(10), "x0"), "at least 50"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt(draws(100, 2))


def test_inputs_that_determine_the_outcomes_are_worth_evpi_exactly(normal):
    normal.computed("square", lambda a: a**2)
    results = normal.simulate(500, seed=1)
    assert results.evppi(["a", "b"]).value == results.evpi().value
    assert results.evppi(["square", "b"]).unexplained > 0
