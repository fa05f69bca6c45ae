"""MCP-Mod, against DoseFinding 1.4 and brute force."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import trialwright as tw
from trialwright.studies.analyses.multiplicity.maximum import Maximum

THREE = {"linear": None, "emax": [0.05, 0.2]}
SHAPES = {"linear": None, "emax": [10, 50], "exponential": 80}


def test_biom_is_as_in_dosefinding(trial_file):
    result = tw.MCPMod("resp", shapes=THREE, delta=0.4)(trial_file("biom.csv"))
    assert result.tests["statistic"].tolist() == pytest.approx([2.971534, 3.339318, 3.464113], abs=1e-6)
    emax = result.fits.loc["emax", ["e0", "emax", "ed50", "target_dose"]]
    assert emax.tolist() == pytest.approx([0.32161, 0.74630, 0.14219, 0.16424], abs=1e-5)
    assert result.fits["weight"].tolist() == pytest.approx([0.336222, 0.663778], abs=1e-6)


def test_estimates_with_their_covariance_are_as_in_dosefinding():
    """Made-up estimates through MCTtest, fitMod, gAIC and TD, with type = "general"."""
    shapes = {"linear": None, "linlog": None, "emax": [10, 50], "sigEmax": [40, 3], "exponential": 80}
    shapes |= {"quadratic": -0.005, "logistic": [60, 15], "betaMod": [1, 1]}
    result = tw.MCPMod("y", shapes=shapes, delta=0.8).from_estimates(
        [0, 10, 25, 50, 100, 150], [1.1, 1.25, 1.9, 2.1, 2.45, 2.2], np.diag([9, 12, 10, 15, 11, 13]) / 100 + 0.02
    )
    statistics = [3.003241, 3.458383, 3.412435, 3.522748, 3.376827, 2.453071, 3.635505, 3.060400, 3.538963]
    p_values = [0.004121, 0.000916, 0.001075, 0.000734, 0.001206, 0.019265, 0.000481, 0.003455, 0.000702]
    assert result.tests["statistic"].tolist() == pytest.approx(statistics, abs=1e-6)
    assert result.tests["p_value"].tolist() == pytest.approx(p_values, abs=5e-5)  # mvtnorm's own error
    contrast = [-0.850028, -0.116183, 0.128696, 0.185100, 0.338581, 0.313834]
    assert result.contrasts["emax 10"].tolist() == pytest.approx(contrast, abs=1e-6)
    weights = np.exp(np.array([8.714842, 5.773880, 7.034694, 8.395477, 11.529187, 6.515393, 8.499870, 8.482149]) / -2)
    assert result.fits["weight"].tolist() == pytest.approx(weights / weights.sum(), abs=1e-5)
    targets = [102.08787, 21.365452, 27.984767, 25.659772, 113.28523, 35.042165, 25.208968, 31.429557]
    assert result.fits["target_dose"].tolist() == pytest.approx(targets, rel=2e-4)
    assert result.curve(result.target_dose)["effect"][0] == pytest.approx(0.8, rel=1e-4)


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(2, 7), st.integers(2, 6), st.booleans())
def test_the_largest_statistic_has_the_tail_that_drawing_gives(seed, count, rank, two_sided):
    generator = np.random.default_rng(seed)
    units = generator.normal(0.5, size=(count, rank))
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    draws = units @ generator.normal(size=(rank, 100_000)) / np.sqrt(generator.chisquare(9, 100_000) / 9)
    limits, largest = np.array([0.5, 2.5]), (np.abs(draws) if two_sided else draws).max(axis=0)
    found = Maximum.of(units @ units.T, two_sided).tail(limits, 9)
    assert (abs(found - (largest > limits[:, None]).mean(axis=1)) < 4 * np.sqrt(found * (1 - found) / 1e5)).all()


@tw.model
def emax(m, dose):
    return {"y": tw.Normal(m.parameter("effect", 0.4) * 1.2 * dose / (0.2 + dose), 0.7)}


BIOM = tw.Design({str(dose): tw.Arm(dose=dose) for dose in (0, 0.05, 0.2, 0.6, 1)}, [1])


def test_power_is_dosefindings_and_the_right_dose_is_counted():
    """powMCT gives 0.917. The true effects are 0.096, 0.24, 0.36 and 0.4, so 0.6 is the least dose to reach 0.3."""
    study = tw.power(emax, BIOM, tw.MCPMod("y", shapes=THREE, delta=0.3), 250, 600, seed=1, workers=1)
    assert study.table["power"][0] == pytest.approx(0.917, abs=3 * (0.917 * 0.083 / 600) ** 0.5)
    assert study.doses["true_effect"][:5].tolist() == pytest.approx([0, 0.096, 0.24, 0.36, 0.4], abs=1e-9)
    assert study.doses.query("right")["dose"].tolist() == [0.6]
    assert study.table["right_dose"][0] == study.replicates["target_dose"].between(0.2, 0.6).mean()


def test_the_target_doses_interval_covers_the_true_one():
    """Means drawn by NumPy from an Emax curve that reaches 0.24 at the dose 0.2."""
    doses, generator = np.array([0, 0.05, 0.2, 0.6, 1]), np.random.default_rng(1)
    analysis, draws = tw.MCPMod("y", shapes=THREE, delta=0.24), generator.normal(0, 0.04, (40, 5))
    results = [analysis.from_estimates(doses, 0.48 * doses / (0.2 + doses) + own, 0.04**2 * np.eye(5)) for own in draws]
    lower, upper = np.transpose([own.target_interval for own in results])
    assert ((lower <= 0.2) & (upper >= 0.2)).sum() >= stats.binom.ppf(0.005, 40, 0.95)
    assert np.median(upper - lower) < 0.5


def test_mmrms_estimates_of_complete_data_are_those_of_least_squares(course, five_arms):
    trial = tw.simulate(course, five_arms.update(dropout=None), 200, seed=1)
    scores, doses = trial.numbers("DV").reshape(200, 4), trial.numbers("dose")[::4]
    terms = np.column_stack([doses[:, None] == np.unique(doses), scores[:, 0]])
    means, (squares,), *_ = np.linalg.lstsq(terms, scores[:, -1])
    covariance = squares / 194 * np.linalg.inv(terms.T @ terms)
    analysis = tw.MCPMod(tw.MMRM("DV"), shapes=SHAPES, delta=-1)
    expected = analysis.from_estimates(np.unique(doses), means[:5], covariance[:5, :5], 194).tests
    pd.testing.assert_frame_equal(analysis(trial).tests, expected, rtol=1e-4)
    pd.testing.assert_frame_equal(tw.MCPMod("DV", shapes=SHAPES, delta=-1)(trial).tests, expected, rtol=1e-4)


@pytest.mark.parametrize("kind", [tw.Wald, tw.LikelihoodRatio])
def test_a_models_estimates_with_a_known_sd_are_the_doses_means(kind):
    effects = {0.05: 0.1, 0.2: 0.25, 0.6: 0.35, 1: 0.4}

    @tw.model
    def each(m, dose):
        gains = (m.parameter(f"dose_{k}", effect) * (dose == own) for k, (own, effect) in enumerate(effects.items()))
        return {"y": tw.Normal(m.parameter("placebo", 0) + sum(gains), 0.7)}

    analysis = tw.MCPMod(kind(each, [f"dose_{k}" for k in range(4)]), shapes=THREE, delta=0.3)
    study = tw.power(each, BIOM, analysis, 500, 2, seed=1, workers=1)
    means = study.trial(500, 0).frame.groupby("dose")["y"].mean()
    expected = analysis.from_estimates(means.index, means, 0.49 / 100 * np.eye(5))
    assert study.replicates["p_value"][0] == pytest.approx(expected.p_value, rel=1e-3)
    assert study.doses["true_effect"][1:5].tolist() == list(effects.values())


def test_a_target_outside_the_doses_tried_is_called_so():
    def found(delta, sign=1):
        analysis = tw.MCPMod("y", shapes={"linear": None}, delta=delta)
        return analysis.from_estimates([0, 10, 20], sign * np.array([0, 1, 2]), 0.01 * np.eye(3))

    assert found(3).target_dose == math.inf
    assert "beyond the highest dose tried, 20" in str(found(3))
    assert "below the lowest active dose tried, 10" in str(found(0.5))
    slopes = 0.1 + np.array([1.96, -1.96]) * 0.1 / 200**0.5
    assert found(0.5).target_interval == pytest.approx(0.5 / slopes, abs=0.07)  # three errors of 2,000 draws
    assert "give direction='less'" in str(found(1, -1))
    assert found(3).summary()["beyond_doses_tried"]
    assert found(1).plot().axes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"sigmoid-emax": [1, 2]}}, "needs 4 doses, placebo included. The trial has 3"),
        ({"shapes": {"emx": 1}}, "emax"),
        ({"shapes": {"emax": None}}, "guess of ed50"),
        ({"shapes": {"exponential": 0.0001}}, "flat or infinite"),
        ({"shapes": None}, "maps each shape"),
        ({"delta": 0}, "other than 0"),
        ({"dose": "mg"}, "mg"),
        ({"response": "blank"}, "blank has no scores"),
    ],
)
def test_mistakes_are_named(options, message):
    trial = pd.DataFrame({"dose": [0, 0, 1, 1, 2, 2], "y": [1, 2, 2, 4, 3, 7], "blank": np.nan})
    with pytest.raises(tw.InputError, match=message):
        tw.MCPMod(**{"response": "y", "shapes": THREE} | options)(trial)
