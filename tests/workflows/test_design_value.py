"""A linear normal model with a known sd, in which every quantity has a closed form. The pilot is simulated."""

from contextlib import nullcontext
from typing import ClassVar
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import trialwright as tw
from examples import design_value
from trialwright.decision import Diagram, Normal
from trialwright.studies.analyses.analysis import OwnAnalysis

SD, PRICE, PER_POINT, PEOPLE, COST = 4.0, 1500.0, 1000.0, 20_000, 8000.0
DESIGN = tw.Design({"placebo": tw.Arm(TRT=0), "active": tw.Arm(TRT=1)}, [1])
COSTS = {"population": PEOPLE, "cost_per_patient": COST, "seed": 1, "workers": 1}


@tw.model
def linear(m, TRT):
    return {"y": tw.Normal(m.parameter("a", 0.0) + m.parameter("drug", 2.0) * TRT, SD)}


def z_test(trial):
    y, treated = trial.numbers("y"), trial.numbers("TRT") == 1
    estimate = y[treated].mean() - y[~treated].mean()
    return {"estimate": estimate, "p_value": 2 * special.ndtr(-abs(estimate) / (2 * SD / np.sqrt(len(y))))}


def benefit(effect):
    return {"usual": 0, "new": PER_POINT * effect - PRICE}


@pytest.fixture(scope="module")
def pilot():
    """Its estimate is exactly 2, with a standard error of 2 SD / sqrt(40)."""
    frame = tw.simulate(linear, DESIGN, 40, seed=1).frame
    frame["y"] += 2 * frame["TRT"] - frame.groupby("TRT")["y"].transform("mean")
    return tw.fit(linear, tw.read(frame, arm="arm"))


def gain(spread):
    """Of choosing after the expected effect has moved with this standard deviation: the normal loss integral."""
    z = abs(2 - PRICE / PER_POINT) / spread
    return PER_POINT * spread * (stats.norm.pdf(z) - z * stats.norm.sf(z))


PRIOR = 2 * SD / np.sqrt(40)


def true_evsi(n):
    return gain(PRIOR**2 / np.sqrt(PRIOR**2 + 4 * SD**2 / n))


def test_the_whole_against_closed_forms(pilot):
    n = np.array([30, 100, 300])
    value = tw.trial_value(pilot, DESIGN, z_test, benefit, n, draws=3000, **COSTS)
    table, error, z = value.table, 2 * SD / np.sqrt(n), stats.norm.ppf(0.975)
    assert value.evpi.value == pytest.approx(gain(PRIOR), abs=3 * value.evpi.se)
    assert (abs(table["evsi"] - true_evsi(n)) < 3 * table["evsi_se"]).all()
    assert (table["evsi_se"] < 0.05 * gain(PRIOR)).all()
    np.testing.assert_allclose(table["assurance"], stats.norm.cdf((2 - z * error) / np.hypot(PRIOR, error)), atol=0.03)
    np.testing.assert_allclose(table["power"], stats.norm.cdf(2 / error - z), atol=0.045)
    assert value.sizes["power_n"].iloc[0] == pytest.approx((2 * SD * (z + stats.norm.ppf(0.8)) / 2) ** 2, rel=0.1)

    every = np.arange(30, 301)
    enbs = pd.Series(true_evsi(every) * (PEOPLE - every) - COST * every, every)
    assert enbs[value.best_n] > 0.97 * enbs.max()
    assert value.trial.value == pytest.approx(enbs.max(), abs=3 * value.trial.se)
    assert value.summary()["best_design"] == "the trial"
    assert value.plot()._repr_png_().startswith(b"\x89PNG")


def test_a_diagram_gets_the_same_worlds_as_a_function(pilot):
    diagram = Diagram()
    diagram.decision("drug", ["usual", "new"])  # named like a parameter, but not uncertain
    diagram.uncertain("effect", Normal(100, 1))
    diagram.value("points", lambda drug, effect: effect * (drug == "new"))
    diagram.cost("price", {"usual": 0, "new": PRICE}, given="drug")
    value = tw.trial_value(pilot, DESIGN, z_test, diagram, 30, wtp=PER_POINT, draws=200, **COSTS)
    np.testing.assert_allclose(value.net_benefit["new"], PER_POINT * value.worlds["drug"] - PRICE, atol=1e-6)


def test_failed_trials_are_counted_and_a_study_resumes(pilot, tmp_path):
    def fragile(trial):
        return z_test(trial) if trial.numbers("y")[0] < 4 else float("nan")

    options = COSTS | {"draws": 200, "checkpoint": tmp_path / "kept"}
    first, again = (tw.trial_value(pilot, DESIGN, fragile, lambda drug: benefit(drug), 30, **options) for _ in range(2))
    assert 15 < first.table["failed"][0] < 60
    assert "teach nothing" in str(first)
    assert again.table.equals(first.table)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"decision": lambda drugs: {}}, "Did you mean 'drug'"),
        ({"decision": lambda: {"a": 0, "b": 1}}, "does not depend"),
        ({"decision": lambda drug: drug}, "each strategy's net benefit"),
        ({"analysis": lambda trial: 0.5}, "no one estimate"),
        ({"analysis": {"other": z_test}}, "maps each"),
        ({"analysis": tw.MMRM("absent")}, "failed on each"),
        ({"cost_per_patient": {"other": 1}}, "no value for the design"),
        ({"uncertainty": False}, "nothing to teach"),
        ({"n": [1]}, "no subjects"),
        ({"draws": 10}, "draws="),
    ],
)
def test_mistakes(pilot, changes, message):
    options = {"design": DESIGN, "analysis": z_test, "decision": lambda drug: benefit(drug), "n": 30, "draws": 200}
    with pytest.raises(tw.InputError, match=message):
        tw.trial_value(pilot, **options | COSTS | changes)


def test_the_example(tmp_path, capsys):
    value = design_value.main(["--quick", "--output", str(tmp_path)])
    table = pd.read_csv(tmp_path / "design_value.csv")
    assert "simulated" in capsys.readouterr().out.splitlines()[0]
    assert table.groupby("design")["assurance"].is_monotonic_increasing.all()
    assert 0 < table["evsi"].max() < 1.2 * value.evpi.value
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_an_argument_with_a_default_gets_its_draws_too(pilot):
    def decision(a, effect=0.0, price=PRICE):
        return {"usual": a, "new": a + PER_POINT * effect - price}

    value = tw.trial_value(pilot, DESIGN, z_test, decision, 30, draws=200, **COSTS)
    gains = value.net_benefit["new"] - value.net_benefit["usual"]
    np.testing.assert_allclose(gains, PER_POINT * value.worlds["drug"] - PRICE, atol=1e-6)


def test_progress_false_shows_no_bar_on_a_terminal(pilot, monkeypatch):
    bars = []
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr("tqdm.tqdm", lambda desc, **_: bars.append(desc) or nullcontext(Mock()))
    tw.trial_value(pilot, DESIGN, z_test, benefit, 30, draws=200, progress=False, **COSTS)
    assert not bars
    tw.trial_value(pilot, DESIGN, z_test, benefit, 30, draws=200, **COSTS)
    assert "Outcomes in points" in bars


def test_failed_trials_are_not_significant(pilot):
    def sure_or_failed(trial):
        return z_test(trial) | {"p_value": 0.0, "estimate": 1.0} if trial.numbers("y")[0] < 4 else float("nan")

    table = tw.trial_value(pilot, DESIGN, sure_or_failed, lambda drug: benefit(drug), 30, draws=200, **COSTS).table
    assert 0 < table["failed"][0] == round(200 * (1 - table["assurance"][0]))


def test_a_test_that_misses_its_level_is_calibrated(pilot):
    """A power of the p-value changes no ranks, so calibration must give back the z test's figures."""

    class Liberal(OwnAnalysis):
        null: ClassVar = {"drug": 0.0}

        def needs_calibration(self):
            return "It is liberal."

    liberal = Liberal(lambda trial: (found := z_test(trial)) | {"p_value": found["p_value"] ** 4})
    table = tw.trial_value(pilot, DESIGN, liberal, lambda drug: benefit(drug), 30, draws=600, **COSTS).table
    error, z = 2 * SD / np.sqrt(30), stats.norm.ppf(0.975)
    assert table["power"][0] == pytest.approx(stats.norm.cdf(2 / error - z), abs=0.1)
    assert table["assurance"][0] == pytest.approx(stats.norm.cdf((2 - z * error) / np.hypot(PRIOR, error)), abs=0.1)


def test_a_sequential_trial_costs_what_it_is_expected_to_enrol(pilot):
    """Against a million trials of two stages drawn by NumPy, each with its exact posterior mean."""
    generator, n = np.random.default_rng(1), 120
    effects = generator.normal(2, PRIOR, 1_000_000)
    first, second = generator.normal(effects, 2 * SD / np.sqrt(n / 2), (2, len(effects)))
    z = first / (2 * SD / np.sqrt(n / 2))
    stops = (z > 2.156999) | (z < (2.200977 + stats.norm.ppf(0.1) * 0.5**0.5) * 0.5**0.5)  # rpact's Pocock boundaries
    sizes, estimates = np.where(stops, n / 2, n), np.where(stops, first, (first + second) / 2)
    posterior = (2 * 40 + estimates * sizes) / (40 + sizes)
    evsi = np.maximum(PER_POINT * posterior - PRICE, 0).mean() - (2 * PER_POINT - PRICE)
    significant = np.where(stops, z > 2.156999, estimates / (2 * SD / np.sqrt(n)) > 2.200977)

    def with_se(trial):
        return z_test(trial) | {"se": 2 * SD / np.sqrt(len(trial))}

    looks = tw.GroupSequential(with_se, spending="pocock", futility=0.1, direction="greater")
    row = tw.trial_value(pilot, DESIGN, looks, benefit, n, draws=800, **COSTS).table.iloc[0]
    assert row["expected_n"] == pytest.approx(sizes.mean(), abs=3 * sizes.std() / 800**0.5)
    assert row["cost"] == pytest.approx(COST * row["expected_n"])
    assert row["evsi"] == pytest.approx(evsi, abs=3 * row["evsi_se"])
    assert row["assurance"] == pytest.approx(significant.mean(), abs=0.05)
