"""`trialwright size`, against rpact 4.4, R's power.t.test and power.prop.test, and generalised least squares."""

import json

import numpy as np
import pytest

import trialwright as tw
from trialwright.cli.main import main

SCORE = "--difference 2.8 --sd 7 --power 0.9"


def size(capsys, options):
    assert main(["size", *options.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (f"{SCORE} --looks 3", {"fixed_n": 264.62, "exact_n": 267.76, "expected_n": 214.73, "n": 268}),
        (f"{SCORE} --looks 3 --futility obrien-fleming", {"exact_n": 264.619 * 1.059393}),
        (
            "--difference -1.5 --sd 4 --allocation 2 --looks 0.3,0.6,1 --spending pocock --futility obrien-fleming",
            {"fixed_n": 253.0993, "exact_n": 312.4241, "expected_n": 202.1402, "expected_n_null": 167.7680},
        ),
        (
            "--rates 0.3,0.45 --allocation 1.5 --power 0.85 --looks 2",
            {"fixed_n": 388.0618, "exact_n": 389.4521, "expected_n": 350.4197},
        ),
        ("--difference 5 --sd 4 --power 0.9", {"exact_n": 28.96197, "n": 30}),
        ("--rates 0.1 0.25 --dropout 0.2", {"exact_n": 199.0803 / 0.8}),
    ],
)
def test_sizes_are_rs(capsys, options, expected):
    found = size(capsys, options)
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize("covariance", ["compound-symmetry", "ar1"])
def test_a_large_trial_has_the_information_of_generalised_least_squares(covariance):
    """Summed over the patterns of dropout, given the baseline."""
    times = np.array([0, 2, 4, 6, 8])
    whole = 0.7 ** (abs(times - times[:, None]) / 2 if covariance == "ar1" else 1 - np.eye(5))
    given, staying = whole[1:, 1:] - np.outer(whole[0, 1:], whole[0, 1:]), np.append(0.7 ** (times[1:] / 8), 0)
    information = sum(
        (staying[k - 1] - staying[k]) * np.pad(np.linalg.inv(given[:k, :k]), (0, 4 - k)) for k in range(1, 5)
    )
    found = tw.sample_size(difference=0.02, sd=1, correlation=0.7, covariance=covariance, visits=times, dropout=0.3)
    assert found.exact_n == pytest.approx(4 * np.linalg.inv(information)[-1, -1] * (2.801585 / 0.02) ** 2, rel=3e-4)


@pytest.mark.parametrize("endpoint", ["--difference 3 --sd 7 --correlation 0.6", "--rates 0.3,0.55"])
def test_simulation_confirms_the_formula_with_late_data(capsys, endpoint):
    found = size(capsys, f"{endpoint} --visits 4,8 --dropout 0.2 --accrual 6 --looks 2 --simulate 100 --workers 1")
    (row,) = found["study"]["table"]
    assert row["power"] == pytest.approx(0.8, abs=0.12)
    assert [row["expected_n"], row["duration"]] == pytest.approx([found["expected_n"], found["duration"]], rel=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--difference 2", "the sd"),
        ("--rates 30,45", "between 0 and 1"),
        (f"{SCORE} --looks 0.7,0.4,1", "out of order"),
        (f"{SCORE} --dropout 20", "20"),
        (f"{SCORE} --correlation 1", "below 1"),
        (f"{SCORE} --futility 0.1", "needs looks"),
        ("--difference 0.0001 --sd 70", "Check the units"),
    ],
)
def test_mistakes_are_named(capsys, options, message):
    assert main(["size", *options.split()]) == 2
    assert message in capsys.readouterr().err
