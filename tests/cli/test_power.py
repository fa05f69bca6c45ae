"""`trialwright power`, on a simulated pilot."""

import json
import shutil
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from trialwright.cli.main import main

MODEL = """
import trialwright as tw

@tw.model
def linear(m, time, arm):
    mean = m.individual("base", 20, sd=3) + m.parameter("drug", 0) * (arm == "active") * (time > 0)
    return {"y": tw.Normal(mean + m.parameter("shift", 0) * (time > 0), m.parameter("sd", 3, lower=0))}
"""


@pytest.fixture
def pilot(tmp_path):
    generator, times = np.random.default_rng(1), np.array([0, 4])
    active = np.arange(60)[:, None] % 2
    scores = generator.normal(generator.normal(20, 4, (60, 1)) - 3 * active * (times > 0), 3).round()
    frame = pd.DataFrame({"id": np.arange(60).repeat(2), "week": np.tile(times, 60), "y": scores.ravel()})
    frame.assign(arm=np.where(active, "active", "placebo").repeat(2)).to_csv(tmp_path / "pilot.csv", index=False)
    (tmp_path / "model.py").write_text(MODEL)
    return ["power", str(tmp_path / "pilot.csv"), "--arm", "arm", "--control", "placebo", "--workers", "1"]


def test_the_plan_has_the_power_of_ancova_at_the_pilots_estimates(pilot, tmp_path, capsys):
    options = ["--model", str(tmp_path / "model.py"), "--null", "drug=0", "--allocation", "placebo=1,active=2"]
    assert main([*pilot, *options, "--n", "60", "--replicates", "150", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    values = result["pilot"]["values"]
    total = values["sd_base"] ** 2 + values["sd"] ** 2
    se = np.sqrt((total - values["sd_base"] ** 4 / total) * (1 / 20 + 1 / 40))
    expected = stats.nct.sf(stats.t.ppf(0.975, 57), 57, abs(values["drug"]) / se)
    assert [row["analysis"] for row in result["sample_size"]] == ["model", "MMRM", "ANCOVA"]
    assert result["table"][2]["power"] == pytest.approx(expected, abs=3.5 * np.sqrt(expected * (1 - expected) / 150))


def test_the_standard_model_with_new_visits_and_smaller_effects(pilot, tmp_path, capsys):
    options = ["--times", "0,2,4", "--dropout", "0.2", "--effect-size", "0.5,1", "--plot", str(tmp_path / "power.png")]
    assert main([*pilot, "--score", "y:0:50", "--n", "30,60", "--replicates", "5", *options]) == 0
    text = capsys.readouterr().out
    assert "0.5 x pilot" in text
    assert "Subjects to randomise for 80% power" in text
    assert (tmp_path / "power.png").stat().st_size


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--power", "80"], "target power"),
        (["--dropout", "0.1"], "--times"),
        (["--allocation", "active=1"], "lacks arm"),
    ],
)
def test_a_mistake_is_one_message(pilot, capsys, options, message):
    assert main([*pilot, "--score", "y:0:50", "--n", "40", *options]) == 2
    assert message in capsys.readouterr().err


def test_a_column_that_nothing_uses_changes_nothing(pilot, capsys):
    words = [*pilot, "--score", "y:0:50", "--n", "30", "--replicates", "5"]
    assert main(words) == 0
    plain = capsys.readouterr().out
    frame = pd.read_csv(pilot[1])
    frame.assign(remarks=np.where(frame["id"] % 3, "seen", "phoned")).to_csv(pilot[1], index=False)
    assert main(words) == 0
    assert capsys.readouterr().out == plain


def test_a_trial_without_a_baseline_visit_still_gets_the_classical_analyses(pilot, capsys):
    assert main([*pilot, "--score", "y:0:50", "--times", "2,4", "--n", "30", "--replicates", "2", "--json"]) == 0
    assert {"MMRM", "ANCOVA"} < {row["analysis"] for row in json.loads(capsys.readouterr().out)["table"]}


def test_a_checkpoint_of_the_first_release_opens_whole_and_is_extended(tmp_path, capsys):
    """That release wrote the file by this command, and printed these powers."""
    shutil.copy(Path(__file__).with_name("power_checkpoint_1.jsonl"), checkpoint := tmp_path / "study.jsonl")
    words = ["power", str(files("trialwright") / "simulated_trial.csv"), "--score", "score:0:35", "--arm", "arm"]
    words += ["--control", "placebo", "--n", "40", "--workers", "1", "--checkpoint", str(checkpoint), "--json"]
    stored = checkpoint.read_bytes()
    assert main([*words, "--replicates", "4"]) == 0
    assert [row["power"] for row in json.loads(capsys.readouterr().out)["table"]] == [1, 1, 0.5, 0.75]
    assert main([*words, "--replicates", "5"]) == 0
    assert checkpoint.read_bytes().startswith(stored)


@pytest.mark.parametrize("model", [False, True])
def test_strata_are_adjusted_for(pilot, tmp_path, capsys, model):
    """Sites that differ at week 4 alone. The standard error expected is that of least squares, by NumPy."""
    frame = pd.read_csv(tmp_path / "pilot.csv").assign(site=lambda own: own["id"] // 2 % 3)
    frame["y"] += 9 * (frame["site"] == 1) * (frame["week"] > 0)
    frame.to_csv(tmp_path / "pilot.csv", index=False)
    options = ["--model", str(tmp_path / "model.py"), "--null", "drug=0"] if model else ["--score", "y:0:50"]
    assert main([*pilot, *options, "--strata", "SITE", "--n", "60", "--replicates", "30", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert any("no term for site" in note for note in result["notes"]) == model
    last = frame.query("week == 4")
    terms = np.column_stack([last["arm"] == "active", frame.query("week == 0")["y"], np.eye(3)[last["site"]]])
    se = np.sqrt(np.linalg.lstsq(terms, last["y"])[1][0] / 55 * np.linalg.inv(terms.T @ terms)[0, 0])
    assert model or [row["median_se"] for row in result["parameters"]] == pytest.approx([se] * 6, rel=0.1)
    assert main([*pilot, *options, "--strata", "week", "--n", "60"]) == 2
    assert "settled before randomisation" in capsys.readouterr().err


def test_the_example_needs_no_options(capsys):
    assert main(["power", "example", "--n", "60", "--replicates", "2", "--workers", "1", "--power", "0.9"]) == 0
    assert "Subjects to randomise for 90% power" in capsys.readouterr().out
