import json
import subprocess
import sys
from importlib.resources import files

import pytest

import trialwright as tw
from trialwright.cli.main import main

EXAMPLE = str(files("trialwright") / "simulated_trial.csv")
STANDARD = ["fit", EXAMPLE, "--score", "score", "--range", "0", "35", "--arm", "arm", "--control", "placebo"]
MODELS = """
import trialwright as tw

@tw.model
def level(m):
    return {"score": tw.Normal(m.parameter("mean", 10), m.parameter("sd", 5, lower=0))}

def bare(m): ...
"""


def result_of(words, capsys):
    assert main([*words, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_examples_interval_covers_the_effect_that_it_was_simulated_with(capsys):
    result = result_of(STANDARD, capsys)
    assert (result["converged"], result["course"], result["errors"]) == (True, "exponential", "adjusted")
    assert result["estimates"]["drug"]["lower"] < -0.2 < result["estimates"]["drug"]["upper"] < 0
    assert result["values"] == tw.standard_fit(tw.example_trial(), "score", 0, 35, control="placebo").fit.values


@pytest.mark.parametrize("scale", [["--score", "SCORE:0:35"], ["--score", "score", "--scale", "IPSS"]])
def test_other_ways_to_give_the_range(scale, capsys):
    quick = ["--course", "step"]
    assert result_of([*STANDARD[:2], *scale, *STANDARD[7:], *quick], capsys) == result_of([*STANDARD, *quick], capsys)


def test_a_real_trial(trial_file, capsys):
    """Both doses lowered the score. A random-intercept fit by nlme puts their average effect at -3.0 points, which is
    -0.09 probits at the middle of this scale."""
    options = "--score twstrs --range 0 87 --subject site,id --time week --arm treat --control 3"
    result = result_of(["fit", str(trial_file("dystonia.csv")), *options.split()], capsys)
    assert (result["converged"], result["subjects"], result["observations"]) == (True, 109, 631)
    for arm in ("drug_1", "drug_2"):
        assert result["estimates"][arm]["lower"] < -0.09 < result["estimates"][arm]["upper"] < 0


def test_the_printout(capsys):
    assert main([*STANDARD, "--course", "exponential", "--nonmem"]) == 0
    text = capsys.readouterr().out
    for part in ("BoundedInteger(latent, noise, low=0, high=35)", "integration error", "sandwich", "OMEGA(2,1)"):
        assert part in text


@pytest.mark.parametrize("name", [":level", ""])
def test_a_users_model(tmp_path, capsys, name):
    (tmp_path / "models.py").write_text(MODELS)
    result = result_of(["fit", EXAMPLE, "--model", f"{tmp_path / 'models.py'}{name}"], capsys)
    assert result["values"]["mean"] == pytest.approx(tw.example_trial().numbers("score").mean(), abs=1e-3)


def test_the_fit_can_be_saved(tmp_path, capsys):
    result = result_of([*STANDARD, "--course", "step", "--save", str(tmp_path / "fit.json")], capsys)
    assert tw.load(tmp_path / "fit.json").values == result["values"]


def test_a_ready_made_model(tmp_path, capsys):
    frame = tw.example_trial().frame
    frame.assign(score=frame["score"] // 3.3).to_csv(tmp_path / "pain.csv", index=False)
    words = ["fit", str(tmp_path / "pain.csv"), "--score", "score", "--model", "pain-ar1", *STANDARD[7:]]
    assert result_of([*words, "--method", "focei"], capsys)["estimates"]["drug"]["upper"] < 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--score", "scroe", "--range", "0", "35"], "Did you mean 'score'"),
        (["--score", "score"], "--range"),
        (["--score", "score", "--range", "0", "20"], "row"),
        (["--score", "score", "--range", "35", "0"], "low < high"),
        (["--score", "score", "--range", "0", "nan"], "whole numbers"),
        (["--score", "score:0:35", "--range", "0", "36"], "disagree"),
        (["--score", "score:0:35", "--score", "SCORE:0:35"], "twice"),
        (["--score", "score:0:35", "--control", "placebo", "--drop", "arm"], "--arm"),
        ([], "Name the scores"),
        (["--model", "missing.py:level"], "no file missing.py"),
        (["--model", "models.py:levle"], "Did you mean 'level'"),
        (["--model", "models.py:bare"], "@tw.model"),
        (["--model", "models.py:level", "--family", "normal"], "Leave out --family"),
        (["--model", "broken.py:level"], "broken.py, line 2: ZeroDivisionError"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models.py").write_text(MODELS)
    (tmp_path / "broken.py").write_text("\n1 / 0\n")
    assert main(["fit", EXAMPLE, *words]) == 2
    output = capsys.readouterr()
    assert message in output.err
    assert (output.out, output.err.count("\n")) == ("", 1)


@pytest.mark.parametrize("words", [["--help"], ["fit", "--help"], ["analyze", "--help"], ["power", "--help"]])
def test_help_loads_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "trialwright", *words]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "trialwright.cli" in imported
    assert not any(f" {name}\n" in imported for name in ("numpy", "pandas", "casadi", "llvmlite", "matplotlib"))
