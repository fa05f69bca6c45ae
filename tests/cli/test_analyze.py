import json
import re
import sys

import pytest

import trialwright as tw
from trialwright.cli.main import main

QUICK = ["--permutations", "19", "--replicates", "50", "--workers", "1"]
MODEL = """
import trialwright as tw

@tw.model
def own(m, time, arm):
    change = m.parameter("change", 0.0) + m.parameter("drug", 0.0) * (arm == "active")
    mean = m.individual("base", 15, 4) + change * (time > 0)
    return {"score": tw.Normal(mean, m.parameter("sd", 3, lower=0))}
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_example_is_analysed_and_reported(tmp_path, capsys):
    assert main(["analyze", "example", "--course", "exponential", "--report", "report.html", *QUICK]) == 0
    shown = capsys.readouterr()
    assert "Difference in mean score from arm placebo, in points" in shown.out
    assert "It presumes randomised arms." in shown.out
    assert "These data are simulated." in shown.err
    assert "These data are simulated." in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("option", "p_value"), [(["--null", "drug=0"], 0.05), (["--observational"], None)])
def test_a_model_of_ones_own_as_json(tmp_path, capsys, option, p_value):
    (tmp_path / "own.py").write_text(MODEL)
    assert main(["analyze", "example", "--model", "own.py", "--json", *option, *QUICK]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["p_value"] == p_value
    assert result["effects"]["score"]["average"][0]["estimate"] == pytest.approx(result["values"]["drug"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--report", "trial.csv"], "must end in .html"),
        (["--null", "drug=0"], "It is for --model"),
        (["--visit", "wek"], "Did you mean 'week'"),
        (["--control", "plcebo"], "placebo"),
        (["--seed", "-1"], "whole number from 0"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(capsys, options, message):
    assert main(["analyze", "example", *options]) == 2
    assert message in capsys.readouterr().err


def test_the_report_shows_its_command_without_any_subjects_label(tmp_path, monkeypatch):
    frame = tw.example_trial().frame
    frame.assign(id="P-" + frame["id"].astype(str), name="Smith " + frame["id"].astype(str)).to_csv(
        "t.csv", index=False
    )
    (tmp_path / "own.py").write_text(MODEL)
    private = ["--recode", "id:P-77=1", "--recode=name:Smith 77=0", "--missing", "name:Smith 78", "--missing=Smith 79"]
    words = ["analyze", "t.csv", "--model", "own.py", "--observational", "--report", "r.html", *QUICK]
    for given in (private[:5], private[5:]):
        monkeypatch.setattr("sys.argv", ["trialwright", *words, *given, "--recode", "week:24=26"])
        assert main(sys.argv[1:]) == 0
        page = re.sub('src="[^"]*"', "", (tmp_path / "r.html").read_text("utf-8"))
        assert "--recode week:24=26" in page
        assert "P-77" not in page
        assert "Smith" not in page
