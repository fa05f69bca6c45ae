"""A column of arms with a usual name needs no naming. The expected results are those with `arm=`."""

import pytest

import trialwright as tw
from trialwright.cli.main import main


@pytest.fixture(scope="module")
def frame():
    return tw.example_trial().frame


@pytest.mark.parametrize("command", ["analyze", "fit"])
def test_commands_find_the_arms_that_describe_shows(frame, command, tmp_path, capsys):
    frame.to_csv(tmp_path / "trial.csv", index=False)
    words = [command, str(tmp_path / "trial.csv"), "--score", "score", "--range", "0", "35"]
    main(words)
    found = capsys.readouterr().out
    main([*words, "--arm", "arm"])
    assert found == capsys.readouterr().out
    assert "arm placebo" in found


def test_functions_find_them_too(frame):
    named = tw.read(frame, arm="arm")
    assert tw.analyze(frame, "score", 0, 35).p_value == tw.analyze(named, "score", 0, 35).p_value
    assert tw.ANCOVA("score")(frame).estimate == tw.ANCOVA("score")(named).estimate
    options = {"family": "normal", "course": "step"}
    assert (
        tw.standard_fit(frame, "score", **options).fit.values == tw.standard_fit(named, "score", **options).fit.values
    )


def test_a_covariate_or_a_single_arm_is_no_comparison(frame):
    options = {"family": "normal", "course": "step"}
    assert tw.standard_fit(frame, "score", covariates=["arm"], **options).terms.arm is None
    assert tw.standard_fit(frame[frame["arm"] == "active"], "score", **options).terms.arm is None
